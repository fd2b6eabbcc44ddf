"""What a caller says about a build: the source, its include folders and its macros."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from chipless.report.errors import InputError
from chipless.report.files import LARGEST_SOURCE

PathLike = str | os.PathLike[str]
Folders = Iterable[PathLike] | PathLike


@dataclass(frozen=True)
class Source:
    path: Path
    include: tuple[Path, ...]
    defines: tuple[tuple[str, str], ...]
    overlay: Path | None = None
    """See overlays.py."""

    @property
    def overlay_flags(self) -> list[str]:
        return overlay_flags(self.overlay)

    @staticmethod
    def checked(path: PathLike, include: Folders, defines: Mapping[str, object] | None) -> "Source":
        folders = include if isinstance(include, Iterable) and not isinstance(include, str) else [include]
        return Source(
            _existing(path, "source file", folder=False),
            tuple(_existing(folder, "include folder", folder=True) for folder in folders if folder is not None),
            _definitions(defines or {}),
        )


def overlay_flags(overlay: Path | None) -> list[str]:
    return ["-ivfsoverlay", str(overlay)] if overlay else []


def _existing(path: PathLike, role: str, *, folder: bool) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the {role} must be a path, not {path!r}")
    if not (os.path.isdir(path) if folder else os.path.isfile(path)):  # noqa: PTH112, PTH113  These never raise.
        raise InputError(f"there is no {role} at {os.fspath(path)!r}")
    if not folder and Path(path).stat().st_size > LARGEST_SOURCE:
        raise InputError(f"{os.fspath(path)} is larger than the {LARGEST_SOURCE >> 20} MB that a source may have")
    return Path(os.path.abspath(path))  # noqa: PTH100  Unlike resolve(), this keeps the name that the user knows.


def _definitions(defines: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    if not isinstance(defines, Mapping):
        raise InputError(f'defines must be a dict, such as {{"TILE": 256}}, not {defines!r}')
    texts = {
        str(name): str(1 if value is None else int(value) if isinstance(value, bool) else value)
        for name, value in defines.items()
    }
    for name, text in texts.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or not text.isprintable():
            raise InputError(f"cannot define {name!r} as {text!r}: it takes a C name, and a value on one line")
    return tuple(sorted(texts.items()))
