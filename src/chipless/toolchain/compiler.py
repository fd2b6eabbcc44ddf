"""Runs clang and lld, which the ziglang package carries."""

import functools
import importlib.util
import itertools
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from chipless.report.errors import CompileError, Error, OutOfMemory
from chipless.report.text import printable

INCLUDE = Path(__file__).with_name("include")

_DIAGNOSTIC_LINES = 60
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_OUT_OF_MEMORY = re.compile(
    rb"^(?:LLVM ERROR: out of memory|error: .*OutOfMemory)|: Cannot allocate memory$", re.MULTILINE
)
_DISK_FULL = re.compile(rb": (?:No space left on device|Disk quota exceeded|NoSpaceLeft)$", re.MULTILINE)
_LANGUAGE = ["-std=gnu++17", "-fPIC", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-ferror-limit=5"]
_LIBCPP_HAS = (
    "THREADS MONOTONIC_CLOCK TERMINAL MUSL_LIBC=0 VENDOR_AVAILABILITY_ANNOTATIONS=0 FILESYSTEM RANDOM_DEVICE "
    "LOCALIZATION UNICODE WIDE_CHARACTERS NO_STD_MODULES TIME_ZONE_DATABASE"
)
_STANDARD_MACROS = (
    *("_LIBCPP_ABI_VERSION", "_LIBCPP_ABI_NAMESPACE=__1", "_LIBCPP_PSTL_BACKEND_SERIAL"),
    *(f"_LIBCPP_HAS_{feature}" for feature in _LIBCPP_HAS.split()),
    *("_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS", "_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS"),
    "_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)
"""Those with which zig's own driver configures the standard headers."""


@functools.cache
def home() -> Path:
    """The folder that holds the compiler and the standard headers."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise Error(f"chipless runs kernels on Linux (x86_64 or aarch64), not on {sys.platform} {platform.machine()}")
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise Error("the ziglang package, which holds the compiler, is not installed")
    return Path(spec.origin).resolve().parent


def identity() -> str:
    """Changes whenever the compiler does."""
    status = (home() / "zig").stat()
    return f"{platform.machine()} {home()} {status.st_size} {status.st_mtime_ns}"


def search_path() -> list[Path]:
    """The header folders that the environment adds. An empty item stands for the current folder."""
    lists = filter(None, map(os.environ.get, _SEARCH_VARIABLES))
    return [Path(folder).absolute() for each in lists for folder in each.split(os.pathsep)]


def environment() -> object:
    """Changes with whatever in the environment changes a build."""
    return search_path(), [os.environ.get(name) for name in (*_SEARCH_VARIABLES, "CCC_OVERRIDE_OPTIONS")]


def standard_folders(machine: str = platform.machine()) -> list[Path]:
    """Where zig's own driver has clang look for the standard headers of a C++ file."""
    family = {"x86_64": "x86"}.get(machine, machine)
    libc = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
    parts = ("libcxx/", "libcxxabi/", "")
    folders = (*(f"{part}include" for part in parts), *(f"libc/include/{name}" for name in libc), "libunwind/include")
    return [home() / "lib" / folder for folder in folders]


def preprocess(
    source: Path,
    *,
    include: Iterable[Path] = (),
    defines: Mapping[str, str] | None = None,
    language: Iterable[str] = (),
) -> str:
    """The source with its headers and line markers. Latin-1 carries any encoding through unchanged.

    `language` may name another target.
    zig's own driver would be slower, would name its headers by relative paths, and would trust a cache of its own.
    """
    language = [*_target(), *language]
    *_, machine = (triple.partition("-")[0] for flag, triple in itertools.pairwise(language) if flag == "-target")
    macros = (*_STANDARD_MACROS, f"__GLIBC_MINOR__={34 if machine == 'arm' else 31}")
    flags = [*(f"-isystem{folder}" for folder in standard_folders(machine)), *(f"-D{each}" for each in macros)]
    flags += [*language, *(f"-I{folder}" for folder in include)]
    flags += [f"-D{name}={value}" for name, value in (defines or {}).items()]
    return run(["clang", *_LANGUAGE, "-w", "-nostdinc", *flags, "-E", "-x", "c++", str(source)])


def compile_preprocessed(source: str | Path, flags: list[str]) -> str:
    file, text = (str(source), "") if isinstance(source, Path) else ("-", source)
    return run(["clang", *_target(), *_LANGUAGE, "-w", *flags, "-x", "c++-cpp-output", file], text)


def compile_ir(text: str, flags: list[str]) -> None:
    run(["clang", *_target(), "-fPIC", "-w", *flags, "-x", "ir", "-"], text)


def link(objects: Iterable[Path], library: Path, flags: Iterable[str] = ()) -> None:
    """Link with no libraries. The process that loads the result already has libc and libm."""
    run(["ld.lld", "-shared", "--gc-sections", *flags, *map(str, objects), "-o", str(library)])


def _target() -> list[str]:
    return ["-target", f"{platform.machine()}-linux-gnu"]


def run(
    arguments: list[str], text: str = "", environment: Mapping[str, str] | None = None, folder: Path | None = None
) -> str:
    """Run one of zig's tools, such as "clang" or "ld.lld", with `text` as its input, and return what it prints."""
    return run_program([home() / "zig", *arguments], text, environment, folder)


def run_program(
    command: Sequence[str | Path],
    text: str = "",
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
    *,
    most_lines: int = _DIAGNOSTIC_LINES,
) -> str:
    """The same for any compiler. If it fails, the error holds what it said."""
    variables = environment and {**os.environ, **environment}
    result = subprocess.run(
        command, input=text.encode("latin-1"), cwd=folder, capture_output=True, env=variables or None, check=False
    )
    if result.returncode == -signal.SIGKILL or (result.returncode and _OUT_OF_MEMORY.search(result.stderr)):
        raise OutOfMemory("the compiler ran out of memory, or was killed")
    if result.returncode and _DISK_FULL.search(result.stderr):
        raise Error("the disk is full, so the compiler cannot write. Free some space, or set CHIPLESS_CACHE")
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()[:most_lines]
        raise CompileError("\n".join(printable(line) for line in lines) or "the compiler failed and gave no reason")
    return result.stdout.decode("latin-1")
