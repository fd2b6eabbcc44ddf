"""Loads executor.cpp, which is built on first use."""

import ctypes
import functools
from pathlib import Path

from chipless import toolchain
from chipless.amd.semantics.wave import NotModelled
from chipless.toolchain import native

_FLAGS = ["-std=gnu++20", "-fno-strict-aliasing", "-fno-math-errno", "-fomit-frame-pointer", "-foptimize-sibling-calls"]


@functools.cache
def library() -> ctypes.CDLL:
    sources = Path(__file__).with_name("executor.cpp"), Path(toolchain.__file__).with_name("runtime") / "halves.cpp"
    flags = [*_FLAGS, *native.vector_flags()]
    loaded = native.load(native.library(*sources, flags=flags).read_bytes(), ctypes.CDLL)
    pointer, count = ctypes.c_void_p, ctypes.c_uint64
    loaded.find_step.argtypes, loaded.find_step.restype = [ctypes.c_char_p], pointer
    loaded.open_worker.argtypes, loaded.open_worker.restype = [pointer], pointer
    loaded.close_worker.argtypes = [pointer]
    loaded.run_worker.argtypes, loaded.run_worker.restype = [pointer, count], count
    loaded.find_reads.argtypes, loaded.find_reads.restype = [pointer, pointer], count
    loaded.fill_bitmap.argtypes = [pointer, count, pointer]
    return loaded


@functools.cache
def step(name: str) -> int:
    """The address of its function."""
    if not (address := library().find_step(name.encode())):
        raise NotModelled(f"the step {name}")
    return int(address)
