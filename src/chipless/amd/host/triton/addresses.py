"""The server tells a Triton program where to place its tensors."""

SPACING = 1 << 32
"""Between the addresses of two tensors."""
