"""Builds the C++ for this machine's instruction set, and loads it."""

import ctypes
import functools
import os
import struct
import sys
from ctypes import c_int, c_int64, c_void_p
from pathlib import Path

from chipless.report import InputError
from chipless.report.errors import choice
from chipless.toolchain import native

# Best first, with the features that each needs, as /proc/cpuinfo spells them.
_INSTRUCTION_SETS = {
    "avx512-vnni": ("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512_vnni", "avx2", "fma", "f16c"),
    "avx2": ("avx2", "fma", "f16c"),
    "portable": (),
}
_LINEAR_ARGUMENTS = struct.Struct("4Pq2iPi0P")
_NO_MEMORY = 1


def instruction_sets() -> list[str]:
    """Those that this machine can run, best first."""
    features = native.cpu_features()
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
    loaded = native.load(native.library(Path(__file__).with_name("entry.cpp"), flags=flags).read_bytes(), ctypes.CDLL)
    for operator in (loaded.gemm, loaded.quantize):
        operator.argtypes = [*[c_void_p] * 5, c_int, c_int64, c_void_p, c_int]
    return loaded


def call(operator: str, *arguments: int) -> None:
    """Five addresses, the type of the operator's matrix, and the number of rows."""
    if status := getattr(library(), operator)(*arguments, *_team()):
        _fail(status)


def linear(header: bytes, *arguments: int) -> None:
    """The arguments are the first seven of entry.cpp's LinearArguments."""
    if status := library().linear(header, _LINEAR_ARGUMENTS.pack(*arguments, *_team())):
        _fail(status)


def _team() -> tuple[int, int]:
    """PyTorch's threads, or without PyTorch one for each core."""
    if torch := sys.modules.get("torch"):
        return _openmp(), torch.get_num_threads()
    return 0, len(os.sched_getaffinity(0))


def _fail(status: int) -> None:
    if status == _NO_MEMORY:
        raise MemoryError("no room for the quantized activations")
    raise InputError("the layer's `packed` holds other bytes than its own. Fill it with load_state_dict")


@functools.cache
def _openmp() -> int:
    return ctypes.cast(ctypes.CDLL(sys.modules["torch"]._C.__file__).GOMP_parallel, c_void_p).value or 0
