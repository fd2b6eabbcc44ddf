"""Conversions between float16 and float32, which NumPy does without the processor's own instructions."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chipless.machine import library
from chipless.machine.layouts import Array
from chipless.toolchain import native

_LOOPS = {(np.dtype("f2"), np.dtype("f4")): "cast_f2_f4", (np.dtype("f4"), np.dtype("f2")): "cast_f4_f2"}
_WORTH_A_CALL = 1 << 12
_Pair = ctypes.c_int64 * 2


def cast(values: Array, dtype: DTypeLike) -> Array:
    """A new array with the bytes that `astype` gives."""
    if values.size < _WORTH_A_CALL or not (name := _LOOPS.get((values.dtype, np.dtype(dtype)))):
        return values.astype(dtype)
    source, result = np.ascontiguousarray(values), np.empty(values.shape, dtype)
    _loop(name)(None, _Pair(source.ctypes.data, result.ctypes.data), _Pair(1, source.size), _Pair(), None)
    return result


@functools.cache
def _loop(name: str) -> Any:
    loaded = native.load(library.loops_library().read_bytes(), ctypes.CDLL)
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(ctypes.c_void_p.in_dll(loaded, name).value or 0)
