"""Turns the Python arguments of a launch into the kernel's own, as Triton's launcher for HIP does."""

import math
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .link import GPU
from .memory import UNDECIDED, Memory, device, mark_of, memory_of, put_on_gpu

_FLOATS = {"fp16": "<e", "fp32": "<f", "f32": "<f", "fp64": "<d"}
_DESCRIPTOR_BYTES = 80
# The first bit of each field of gfx1250's tensor descriptor, from the innermost dimension outwards.
_SIZES_AT, _TILE_AT, _STRIDES_AT = (176, 208, 384, 416, 560), (240, 256, 272, 496, 592), (288, 336, 448, 512)
_ADDRESS_AT, _KIND_AT, _ELEMENT_AT, _PADDED_AT, _INTERVAL_AT, _PADDING_AT = 64, 126, 144, 148, 150, 153
_IS_TENSOR = 2


class Arguments:
    def __init__(self, metadata: Any) -> None:
        self.values: list[bytes] = []
        self.tensors: list[tuple[str, Memory, str]] = []
        """Each with its parameter and its layout in words."""
        self._warps = metadata.num_warps
        self._descriptors: Iterator[Any] = iter(getattr(metadata, "tensordesc_meta", None) or ())

    def add(self, name: str, kind: Any, value: Any) -> None:
        if isinstance(kind, tuple):
            labels = [f".{field}" for field in getattr(value, "_fields", ())] or [f"[{at}]" for at in range(len(kind))]
            for label, inner, item in zip(labels, kind, value, strict=True):
                self.add(name + label, inner, item)
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind.startswith("*"):
            self.values.append(_integer(self._pointer(name, value)))
        elif kind == "bf16":
            self.values.append(_float("<f", value)[2:])
        elif kind != "constexpr":
            self.values.append(_float(_FLOATS[kind], value) if kind in _FLOATS else _integer(value))

    def hold_tensors(self) -> None:
        """For a graph, which launches with these addresses later."""
        self._held = [memory.storage for _, memory, _ in self.tensors]

    def _pointer(self, name: str, value: Any) -> int:
        if value is None:
            return 0
        if not isinstance(value, int) and not hasattr(value, "data_ptr"):
            raise TypeError(f"Pointer argument {name} must be either uint64 or have data_ptr method")
        tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
        if isinstance(tensor, torch.Tensor) and mark_of(tensor) is UNDECIDED:
            put_on_gpu(tensor)
        address = value if isinstance(value, int) else int(value.data_ptr())
        if memory := device.exposed.get(address - address % GPU["spacing"]):
            self.tensors.append((name, memory, _layout(tensor, memory)))
        elif address and not isinstance(value, int) and not (isinstance(tensor, torch.Tensor) and memory_of(tensor)):
            raise ValueError(
                f"Pointer argument (at {len(self.values)}) cannot be accessed from Triton (cpu tensor?): {name}"
            )
        return address

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        address, sizes = self._pointer(name, descriptor.base), [*descriptor.shape, *descriptor.strides]
        if layout := next(self._descriptors, None):
            self.values.append(_packed(address, descriptor.shape, descriptor.strides, layout, self._warps))
        else:  # The compiler has turned it into pointers.
            flags = [descriptor.padding == "nan"] if hasattr(descriptor, "padding") else []
            flags += [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
            self.values += map(_integer, [address, *sizes, *flags])
        self.values += map(_integer, sizes)


def _integer(value: Any) -> bytes:
    """The server keeps as many bytes as the parameter has."""
    return (operator.index(value) % (1 << 64)).to_bytes(8, "little")


def _float(layout: str, value: Any) -> bytes:
    try:
        return struct.pack(layout, value)
    except OverflowError:
        return struct.pack(layout, math.copysign(math.inf, value))


def _layout(tensor: Any, memory: Memory) -> str:
    if not isinstance(tensor, torch.Tensor):
        return f"an address in a tensor of {memory.size} bytes"
    dtype, start = str(tensor.dtype).removeprefix("torch."), tensor.storage_offset() * tensor.element_size()
    view = f", a view from byte {start} of its storage" if tensor.numel() * tensor.element_size() < memory.size else ""
    return f"{dtype} of shape {tuple(tensor.shape)} and strides {tensor.stride()}{view}"


def _packed(address: int, shape: Sequence[int], strides: Sequence[int], layout: Mapping[str, Any], warps: int) -> bytes:
    """The descriptor of one warp's share of a block."""
    tile, bits = list(layout["block_size"]), layout["elem_bits"]
    for axis, size in enumerate(tile):
        sharers = warps if len(tile) == 1 else min(warps, 1 << size.bit_length() - 1)
        tile[axis], warps = -(-size // sharers), warps // sharers
    fields = [(0, 1), (_ADDRESS_AT, address), (_KIND_AT, _IS_TENSOR), (_ELEMENT_AT, (bits // 8).bit_length() - 1)]
    for places, values in ((_SIZES_AT, shape), (_TILE_AT, tile), (_STRIDES_AT, strides[:-1])):
        fields += zip(places, reversed(values), strict=False)
    for pair in layout.get("interval_padding_pairs") or ():
        interval, padding = (elements * bits // 32 for elements in pair)
        if interval and padding:
            fields += [(_PADDED_AT, 1), (_INTERVAL_AT, interval.bit_length() - 2), (_PADDING_AT, padding - 1)]
    return sum(int(value) << at for at, value in fields).to_bytes(_DESCRIPTOR_BYTES, "little")
