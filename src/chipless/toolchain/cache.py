"""The build cache. An entry is found by its recipe, and is valid while its inputs and its own files are unchanged.

Entries appear by one rename and never change, so any number of processes can share the cache without locks. Any of
them may evict an entry that has not been used for a while, so a caller reads what it needs at once.
"""

import contextlib
import functools
import hashlib
import json
import os
import secrets
import shutil
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs

from chipless.report.errors import Error
from chipless.toolchain import compiler, eviction
from chipless.toolchain.sources import UNNAMED

_MANIFEST = "manifest.json"
_FOLDER = "folder"
_COARSEST_FILE_TIME = 2.0
"""In seconds. A file that changed more recently than this could change again, and keep its times."""

_turns: dict[tuple[int, Path], threading.Lock] = defaultdict(threading.Lock)
"""So that two threads of one process do not build the same thing."""
_digests: dict[tuple[int, ...], str] = {}

Digest = Callable[[str], str | None]
Build = Callable[[Path], Iterable[Path | str]]
"""Fills a folder, and returns every path whose contents, or absence, decided the result."""


def root() -> Path:
    if chosen := os.environ.get("CHIPLESS_CACHE"):
        return Path(chosen).absolute()
    with contextlib.suppress(RuntimeError):
        if (usual := platformdirs.user_cache_path("chipless")).is_absolute():
            return usual
    raise Error("there is no home folder to keep builds in. Set CHIPLESS_CACHE to a folder that you can write")


def unusable(error: OSError) -> Error:
    return Error(f"cannot build in {root()}: {error}. Set CHIPLESS_CACHE to a folder that you can write")


def cached(recipe: object, build: Build, digest_of_input: Digest | None = None) -> Path:
    """The folder that `build` fills, built now unless a valid one exists. `recipe` is identified by its repr.

    Lookups that are made together may share a `digest_of_input` that remembers its answers.
    """
    key = repr((recipe, compiler.identity(), compiler.environment(), _toolchain_digest()))
    shelf = root() / hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:32]
    try:
        with _turns[os.getpid(), shelf]:
            for manifest in shelf.glob(f"entry-*/{_MANIFEST}"):
                if _is_valid(manifest, digest_of_input or digest):
                    eviction.mark_used(manifest.parent)
                    return manifest.parent
            entry = _build_entry(shelf, build)
    except OSError as error:
        raise unusable(error) from None
    eviction.make_room(entry)
    return entry


def inputs_of(entry: Path) -> dict[str, str | None] | None:
    """With the digest that each must have for the entry to be valid. None if it serves only once."""
    try:
        inputs: dict[str, str | None] = json.loads((entry / _MANIFEST).read_text())["inputs"]
    except (OSError, ValueError):
        return None
    return inputs


def digest(path: str | Path) -> str | None:
    """Identifies a file's contents. None stands for no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116  A Path for each of a thousand headers triples the lookup.
        if stat.S_ISDIR(status.st_mode):
            return _FOLDER
        version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if known := _digests.get(version):
            return known
        is_settled = time.time() - status.st_ctime > _COARSEST_FILE_TIME
        with open(path, "rb") as file:  # noqa: PTH123
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
    if is_settled:
        _digests[version] = found
    return found


def digests(folder: Path, pattern: str) -> dict[str, str | None]:
    """Of the files in a folder, by their names within it."""
    return {str(file.relative_to(folder)): digest(file) for file in folder.glob(pattern) if file.is_file()}


def are_intact(folder: Path, recorded: dict[str, str | None]) -> bool:
    return all(digest(f"{folder}/{name}") == expected for name, expected in recorded.items())


def _build_entry(shelf: Path, build: Build) -> Path:
    started, token = time.time(), secrets.token_hex(8)
    draft = shelf / f"draft-{token}"
    draft.mkdir(parents=True)
    try:
        paths = set(map(str, build(draft)))
        inputs = {path: digest(path) for path in paths - {UNNAMED}}
        saved = (os.path.getmtime(path) for path, found in inputs.items() if found not in (None, _FOLDER))  # noqa: PTH204
        # A file saved during the build may not be the file that was compiled. Such an entry serves only this once.
        if UNNAMED not in paths and not any(started <= moment <= time.time() for moment in saved):
            (draft / _MANIFEST).write_text(json.dumps({"inputs": inputs, "outputs": digests(draft, "**/*")}))
        return draft.rename(shelf / f"entry-{token}")
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_valid(manifest: Path, digest_of_input: Digest) -> bool:
    """A damaged entry is removed, so that it is built again."""
    try:
        recorded = json.loads(manifest.read_text())
        if any(digest_of_input(path) != expected for path, expected in recorded["inputs"].items()):
            return False
        if are_intact(manifest.parent, recorded["outputs"]):
            return True
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    shutil.rmtree(manifest.parent, ignore_errors=True)
    return False


@functools.cache
def _toolchain_digest() -> list[str | None]:
    return [digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
