"""Links objects that GCC compiled. They need the system's libstdc++ and C library, while ours need zig's libc++."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from chipless.report.errors import CompileError
from chipless.toolchain import compiler

_GCC_SIGNATURE = b"\0GCC: ("
_DIAGNOSTIC_LINES = 200


def is_needed(inputs: Iterable[bytes]) -> bool:
    """For these objects and archives."""
    return any(_GCC_SIGNATURE in each for each in inputs) and bool(shutil.which("g++"))


def link(flags: list[str], zig_libraries: Path) -> None:
    """libstdc++ comes first, so that one runtime throws and catches for all the code."""
    ours = [str(path) for name in ("libc++.a", "libc++abi.a") for path in [*zig_libraries.glob(f"o/*/{name}")][:1]]
    try:
        compiler.run_program(["g++", *flags, "-lstdc++", *ours, "-lpthread", "-ldl"], most_lines=_DIAGNOSTIC_LINES)
    except CompileError as error:
        raise CompileError(f"cannot link:\n{error}") from None
