"""The part of the cache where zig keeps the C and C++ libraries that it has built. zig trusts what it finds there."""

import contextlib
import fcntl
import json
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from chipless.toolchain import cache, compiler

# Left alone, zig turns on a sanitizer without -O, and turns off assert with it.
HOST_FLAGS = ("-target", f"{platform.machine()}-linux-gnu", "-fno-sanitize=undefined", "-UNDEBUG", "-fPIC")
"""For host programs. A link with other flags for the CPU would build the libraries all over again."""
FIRST_LINK_OF_CPP = "first link of C++: building its standard library, once. This takes a minute or two"

_BUILT = "o/*/*"


@contextlib.contextmanager
def system_libraries() -> Iterator[Path]:
    """The folder, emptied if it is damaged. One process links at a time, so that none empties it under another."""
    with contextlib.ExitStack() as stack:
        folder = cache.root() / "zig"
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, lock := os.open(folder.parent, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError as error:
            raise cache.unusable(error) from None
        if not (known := _intact(folder)):
            shutil.rmtree(folder, ignore_errors=True)
        stack.callback(_record, folder, known)
        yield folder


def has_built(folder: Path, name: str) -> bool:
    return any(folder.glob(f"o/*/{name}"))


def caching_in(folder: Path) -> dict[str, str]:
    """The variables that make zig keep what it builds there."""
    return dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(folder))


def announce(message: str) -> None:
    """Before a build that takes long."""
    print("chipless:", message, file=sys.stderr, flush=True)


def _intact(folder: Path) -> dict[str, str | None]:
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        identity, files = json.loads((folder / "built.json").read_text())
        if identity == compiler.identity() and cache.are_intact(folder, files):
            return dict(files)
    return {}


def _record(folder: Path, known: dict[str, str | None]) -> None:
    if len(list(folder.glob(_BUILT))) != len(known):
        (folder / "built.json").write_text(json.dumps([compiler.identity(), cache.digests(folder, _BUILT)]))
