"""The DPU's roundings, and the bit patterns of its operands."""

import numpy as np

from chipless.machine.layouts import Array
from chipless.rknpu.instructions.library import library

_WIDEST_SHIFT = 62


def shifted(values: Array, shift: int, *, halves_up: bool = False) -> Array:
    """Divide integers by a power of two, in place, to the nearest. Halves go to the even one unless `halves_up`."""
    return requantized(values, 1, shift, 0, False, halves_up)


def requantized(values: Array, scale: int, shift: int, offset: int, add_first: int, halves_up: int) -> Array:
    """In place."""
    if scale != 1 or shift or offset:
        whole, (before, after) = np.require(values, np.int64, ("C", "W")), (offset, 0) if add_first else (0, offset)
        library().requantize(whole.ctypes.data, whole.size, before, scale, min(shift, _WIDEST_SHIFT), halves_up, after)
        if whole is not values:
            values[...] = whole
    return values


def fit_32_bits(values: Array) -> bool:
    whole = np.ascontiguousarray(values, np.int64)
    return bool(library().fit_32_bits(whole.ctypes.data, whole.size))


def saturated(values: Array, dtype: np.dtype[np.generic]) -> Array:
    limits = np.iinfo(dtype.str)
    if values.dtype.kind == "f":
        values = np.rint(np.nan_to_num(values.astype(np.float64)))
    return np.clip(values, limits.min, limits.max, np.empty(values.shape, dtype), casting="unsafe")


def float_bits(value: float, size: int) -> int:
    return int(np.array(value, f"<f{size}").view(f"<u{size}"))
