"""Reads and writes users' files, whole or not at all."""

import functools
import os
import secrets
import stat
from pathlib import Path

from chipless.report.errors import InputError

LARGEST_SOURCE = 16 << 20


def read_whole(path: Path, most: int) -> bytes:
    try:
        if path.stat().st_size <= most:
            with path.open("rb") as file:
                # A pipe or a device has no size, and may have no end.
                contents = file.read() if path.is_file() else file.read(most + 1)
            if len(contents) <= most:
                return contents
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    raise InputError(f"{path} is larger than the {most >> 20} MB that chipless reads")


def write_whole(path: Path, contents: str | bytes) -> None:
    data = contents.encode() if isinstance(contents, str) else contents
    try:
        if path.exists() and not path.is_file():  # A rename would replace /dev/null or a pipe itself.
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def source_lines(path: Path) -> list[str]:
    """None at all if the file has gone, or cannot be a source: a report or a code object may name any path."""
    try:
        if stat.S_ISREG((status := path.stat()).st_mode) and status.st_size <= LARGEST_SOURCE:
            return _lines(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        pass
    return []


@functools.lru_cache(maxsize=16)
def _lines(path: Path, *version: int) -> list[str]:
    return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
