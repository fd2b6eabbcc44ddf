"""The build cache. An entry is found by its recipe, and is valid while every file that went into it is unchanged.

Entries appear by one rename and never change, so any number of processes can share the cache without locks.
"""

import functools
import hashlib
import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from chipless.report.errors import Error
from chipless.toolchain import compiler

_INPUTS = "inputs.json"

Build = Callable[[Path], Iterable[Path]]
"""Fills a folder, and returns every path whose contents, or absence, decided the result."""


def root() -> Path:
    return Path(os.environ.get("CHIPLESS_CACHE") or platformdirs.user_cache_dir("chipless")).absolute()


def cached(recipe: object, build: Build) -> Path:
    """The folder that `build` fills, built now unless a valid one exists. `recipe` is identified by its repr."""
    key = repr((recipe, compiler.identity(), _toolchain_digest()))
    shelf = root() / hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:32]
    for inputs in shelf.glob(f"entry-*/{_INPUTS}"):
        if _unchanged(inputs):
            return inputs.parent
    try:
        shelf.mkdir(parents=True, exist_ok=True)
        return _build_entry(shelf, build)
    except OSError as error:
        raise Error(f"cannot build in {root()}: {error}. Set CHIPLESS_CACHE to a folder that you can write") from None


def digest(path: str | Path) -> str | None:
    """Identifies a file's contents. None stands for no such file."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123  A Path for each of a thousand headers triples the lookup.
            return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return None


def _build_entry(shelf: Path, build: Build) -> Path:
    started = time.time()
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=shelf))
    try:
        inputs = {str(path): digest(path) for path in build(draft)}
        # A file saved during the build may not be the file that was compiled. Such an entry serves only this once.
        if not any(started <= Path(path).stat().st_mtime <= time.time() for path, found in inputs.items() if found):
            (draft / _INPUTS).write_text(json.dumps(inputs))
        return draft.rename(shelf / f"entry-{secrets.token_hex(8)}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _unchanged(inputs: Path) -> bool:
    try:
        recorded = json.loads(inputs.read_text())
    except (OSError, ValueError):
        return False
    return all(digest(path) == expected for path, expected in recorded.items())


@functools.cache
def _toolchain_digest() -> list[str | None]:
    return [digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
