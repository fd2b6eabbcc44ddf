"""Builds the C++ for this machine's instruction set, and loads it."""

import ctypes
import functools
import os
import sys
from ctypes import c_bool, c_int, c_int64, c_void_p
from pathlib import Path

from chipless.report import InputError
from chipless.report.errors import choice
from chipless.toolchain import native

TYPES = {"float32": 0, "float16": 1, "bfloat16": 2}
"""simd.h's `Type`."""

# Best first, with the features that each needs, as /proc/cpuinfo spells them.
_INSTRUCTION_SETS = {
    "avx512-vnni": ("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni", "avx2", "fma", "f16c"),
    "avx2": ("avx2", "fma", "f16c"),
    "portable": (),
}
_POINTERS = {"linear": 3, "gemm": 5, "quantize": 5}


def instruction_sets() -> list[str]:
    """Those that this machine can run, best first."""
    features = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name, needed in _INSTRUCTION_SETS.items() if features.issuperset(needed)]


def instruction_set() -> str:
    usable = instruction_sets()
    name = os.environ.get("CHIPLESS_SIMD") or usable[0]
    choice("CHIPLESS_SIMD", name, _INSTRUCTION_SETS)
    if name not in usable:
        raise InputError(f"CHIPLESS_SIMD is {name!r}, but this CPU runs only {', '.join(usable)}")
    return name


@functools.cache
def library() -> ctypes.CDLL:
    features = _INSTRUCTION_SETS[instruction_set()]
    flags = ["-O3", "-ffp-contract=off", "-fno-strict-aliasing", *(f"-m{each.replace('_', '')}" for each in features)]
    loaded = ctypes.CDLL(str(native.library(Path(__file__).with_name("entry.cpp"), flags=flags)))
    for function, pointers in _POINTERS.items():
        getattr(loaded, function).argtypes = [*[c_void_p] * pointers, c_int, c_int64, c_void_p, c_int]
        getattr(loaded, function).restype = c_bool
    return loaded


def call(function: str, *arguments: int) -> None:
    """Run on PyTorch's threads, or without PyTorch on one for each core."""
    if torch := sys.modules.get("torch"):
        team = _openmp(torch._C.__file__), torch.get_num_threads()
    else:
        team = None, len(os.sched_getaffinity(0))
    if not getattr(library(), function)(*arguments, *team):
        raise MemoryError("no memory for the quantized activations")


@functools.cache
def _openmp(linked_to_it: str) -> int | None:
    return ctypes.cast(ctypes.CDLL(linked_to_it).GOMP_parallel, c_void_p).value
