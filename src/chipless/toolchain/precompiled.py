"""Precompiled headers for preprocessed C++. Most of a small kernel's build is otherwise spent on its headers."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chipless.toolchain import cache, compiler, images

_HEADER, _MACROS = "header.pch", "macros.h"
_LINE_MARKER = re.compile(r'\n# (\d+) "(.*)"((?: \d)*)(?=\n)')
_DEFINITION = re.compile(r"^#(?:define|undef) .*", re.MULTILINE)
_ENTERS, _RETURNS, _IS_SYSTEM = "1", "2", "3"


class Standard(NamedTuple):
    """Some of the standard library. Its macros include its guards, so the preprocessor passes over its files."""

    macros: Path
    flags: tuple[str, ...]
    """For the front end."""

    def preprocess(self, source: Path, flags: Iterable[str]) -> str:
        return compiler.preprocess(source, language=["-include", str(self.macros), *flags])


def standard(names: Sequence[str], defines: Mapping[str, str], language: Sequence[str]) -> Standard:
    """`language` starts with the flag that names the C++ standard."""

    def build(folder: Path) -> list[Path]:
        (source := folder / "standard.cpp").write_text("".join(f"#include <{name}>\n" for name in names))
        text, macros = (
            compiler.preprocess(source, defines=defines, language=[language[0], *flags]) for flags in ([], ["-dM"])
        )
        (folder / _MACROS).write_text("\n".join(_DEFINITION.findall(macros)) + "\n", "latin-1")
        _write(text, language, folder)
        return []

    folder = cache.cached(("standard library", tuple(names), tuple(defines.items()), tuple(language)), build)
    return Standard(folder / _MACROS, use(folder / _HEADER))


def header(text: str, language: Sequence[str]) -> tuple[str, ...]:
    """The flags that put this text before what the front end reads. They replace any such flags in `language`."""
    digest = hashlib.sha256(text.encode("latin-1")).hexdigest()
    folder = cache.cached(("header", digest, tuple(language)), lambda folder: _write(text, language, folder))
    return use(folder / _HEADER)


def hoist(preprocessed: str, is_shared: Callable[[str], bool]) -> tuple[str, str]:
    """The text of the files that many builds share, and the rest. Every line keeps its file and number.

    A shared file depends only on what it includes. So once one has included another kind, all that follows stays.
    """
    _, *pieces = _LINE_MARKER.split(f"\n{preprocessed}")
    shared, rest, including, hoisting = list[str](), list[str](), [False], True
    for line, file, flags, text in zip(pieces[::4], pieces[1::4], pieces[2::4], pieces[3::4], strict=True):
        if _RETURNS in flags:
            including.pop()
        if _ENTERS in flags:
            including.append(False)
        including[-1] = is_shared(file)
        if text and not text.isspace():
            hoisting &= including[-1] or not any(including)
            (shared if hoisting and including[-1] else rest).append(_plain_marker(line, file, flags) + text)
    return "".join(shared), "".join(rest)


def preamble(preprocessed: str, folders: tuple[str, ...]) -> tuple[str, int]:
    """The text that comes from these folders before any other does, and where the rest starts."""
    pieces, start, markers = list[str](), 0, _LINE_MARKER.finditer(preprocessed)
    for marker, following in itertools.pairwise(markers):
        if text := preprocessed[marker.end() : following.start()].rstrip():
            if not marker[2].startswith(folders):
                return "".join(pieces), marker.start()
            pieces.append(_plain_marker(*marker.groups()) + text)
        start = following.start()
    return "".join(pieces), start


def _plain_marker(line: str, file: str, flags: str) -> str:
    """One that neither enters nor leaves a file."""
    return f'\n# {line} "{file}"{f" {_IS_SYSTEM}" * (_IS_SYSTEM in flags)}'


def write(compile_: Callable[[Path, list[str]], object], text: str, flags: Iterable[str], header: Path) -> None:
    """From a file, since clang sometimes crashes on a header that came from standard input, as the kernel does."""
    (source := header.with_suffix(".ii")).write_text(text, "latin-1")
    compile_(source, [*flags, "-Xclang", "-emit-pch", "-Xclang", "-fmodules-embed-all-files", "-o", str(header)])
    source.unlink()


def _write(text: str, language: Iterable[str], folder: Path) -> list[Path]:
    write(images.to_ir, text, [*language, "-Xclang", "-fpch-instantiate-templates"], folder / _HEADER)
    return []


def use(file: Path) -> tuple[str, ...]:
    """The flags that put a precompiled header first. The cache has checked its contents."""
    return "-Xclang", "-include-pch", "-Xclang", str(file), "-Xclang", "-fno-validate-pch"
