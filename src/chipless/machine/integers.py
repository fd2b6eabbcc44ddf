"""The integer arithmetic of sizes and of bit fields."""


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return count + -count % unit


def signed(value: int, bits: int) -> int:
    """The low bits, as two's complement."""
    return (value & (1 << bits) - 1) - ((value >> bits - 1 & 1) << bits)
