"""Builds chipless's own small C++ libraries for this machine, on first use."""

import ctypes
import functools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from chipless.toolchain import cache, compiler, sources
from chipless.toolchain.memory_files import memory_file

_FLAGS = ["-O2", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-stack-protector", "-c"]
_LIBRARY = "library.so"

HALVES = Path(__file__).with_name("runtime") / "halves.cpp"
"""The source of the conversions that clang calls for 16-bit floats."""

Loaded = TypeVar("Loaded", bound=ctypes.CDLL)


def library(*files: Path, flags: Sequence[str] = (), link: Sequence[str] = ()) -> Path:
    """A shared library of these sources, which may use libc but not libc++. `flags` override the compiler's."""

    def build(folder: Path) -> set[str]:
        scratch = folder / "scratch"
        scratch.mkdir()
        inputs: set[str] = set()
        for file in files:
            text = compiler.preprocess(file, language=flags)
            inputs |= sources.inputs(text, [])
            compiler.compile_preprocessed(text, [*_FLAGS, *flags, "-o", str(scratch / f"{file.stem}.o")])
        compiler.link(sorted(scratch.glob("*.o")), folder / _LIBRARY, ["-Bsymbolic", "--eh-frame-hdr", *link])
        shutil.rmtree(scratch)
        return inputs

    return cache.cached(("native", files, tuple(flags), tuple(link)), build) / _LIBRARY


def cpu_features() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


@functools.cache
def vector_flags() -> tuple[str, ...]:
    """For this processor's vector instructions. Every aarch64 has those that matter."""
    features = cpu_features()
    wanted = ("avx2", "f16c", "fma", "bmi2")
    return (*(f"-m{each}" for each in wanted if features.issuperset(wanted)), "-ffp-contract=off")


@functools.cache
def _loaded(contents: bytes, loader: Any, mode: int) -> object:
    descriptor = memory_file("chipless")  # It stays open, since the loader tells libraries apart by their paths.
    with open(descriptor, "wb", closefd=False) as file:
        file.write(contents)
    return loader(f"/proc/self/fd/{descriptor}", mode)


def load(contents: bytes, loader: type[Loaded], mode: int = ctypes.DEFAULT_MODE) -> Loaded:
    """Load a library from memory, once. A mapped file would crash this process if the cache were damaged later."""
    return cast(Loaded, _loaded(contents, cast(Any, loader), mode))
