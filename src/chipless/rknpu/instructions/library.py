"""Loads integers.cpp, which is built on first use."""

import ctypes
import functools
from pathlib import Path

from chipless.machine.library import build
from chipless.toolchain import native


@functools.cache
def library() -> ctypes.CDLL:
    loaded = native.load(build(Path(__file__).with_name("integers.cpp")).read_bytes(), ctypes.CDLL)
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    loaded.add_products.argtypes = [pointer] * 3 + [count] * 5
    loaded.requantize.argtypes = [pointer] + [count] * 6
    loaded.fit_32_bits.argtypes = [pointer, count]
    return loaded
