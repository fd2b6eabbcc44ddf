"""Reads preprocessed C++: which files it came from, and where its brackets close."""

import codecs
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from chipless.toolchain import compiler

LITERAL = r""""(?:[^"\\\n]|\\.)*"|(?<![0-9A-Fa-f])'(?:[^'\\\n]|\\.)*'"""
"""Matches a string or character literal, so that a scan can step over it. A digit separator is neither."""

_LINE_MARKER = re.compile(r'\n# \d+ "([^<].*)"')
_HEADER_NAME = rb'(?:include|embed)(?:_next)?\s*\(?\s*[<"]([^>"\n\0]+)[>"]'
_INCLUDED_NAME, _TESTED_NAME = re.compile(rb"#\s*" + _HEADER_NAME), re.compile(b"__has_" + _HEADER_NAME)
_COMPUTED_INCLUDE = re.compile(rb'#\s*(?:include|import)(?:_next)?\b\s*[^<"\s]')
_COMPUTED_TEST = re.compile(rb'__has_include(?<!define __has_include)(?:_next)?\s*\(\s*[^<"\s]')
_STANDARD_FOLDER = re.compile(r".*?/lib/(?:libc/include/[^/]+|(?:libcxx/|libcxxabi/|libunwind/)?include)/")
_BRACKET = re.compile(LITERAL + r"|[(){}\[\]]")
_NESTING = re.compile(r"""["'(){}\[\]<>]""")
_TEXTS_REMEMBERED = 1024

UNNAMED = "/<unnamed>"
"""Among a build's inputs, this says that they cannot all be named."""


def files(preprocessed: str) -> set[Path]:
    """The files behind this text, apart from the compiler's own."""
    return set(map(Path, _files(_marked(preprocessed))))


def inputs(preprocessed: str, include: Iterable[Path]) -> set[str]:
    """The files behind this text, and every place where a new file would shadow one of them.

    There are thousands of such places, which is too many to make a Path of each.
    """
    marked, folders = _marked(preprocessed), list(map(str, (*include, *compiler.search_path())))
    includes = {file: _includes(Path(file).read_bytes()) for file in _files(marked)}
    candidates = {(os.path.dirname(file), name) for file, each in includes.items() for name in each.names}  # noqa: PTH120
    names = {name for _, name in candidates}
    # No text shows the name behind `#include MACRO`, but the file that was found does. So it is with standard headers.
    names |= {_STANDARD_FOLDER.sub("", file, 1) for file in marked if file.startswith(f"{compiler.home()}/")}
    exists = functools.cache(functools.partial(os.access, mode=os.F_OK))
    continued = any(each.continues_a_search for each in includes.values())
    for name in names:
        for folder in folders:
            candidates.add((folder, name))
            if not continued and _first_missing(folder, name, exists) in includes:
                break
    if computing := [str(Path(file).parent) for file, each in includes.items() if each.computes_a_name]:
        folders += computing
        names = {file[len(each) + 1 :] for file in includes for each in folders if file.startswith(f"{each}/")}
        candidates |= set(itertools.product(folders, names))
    found = {_first_missing(folder, name, exists) for folder, name in candidates} | includes.keys()
    return found | ({UNNAMED} if any(each.computes_a_test for each in includes.values()) else set())


class _Includes(NamedTuple):
    names: tuple[str, ...]
    computes_a_name: bool
    computes_a_test: bool
    continues_a_search: bool


@functools.lru_cache(_TEXTS_REMEMBERED)
def _includes(text: bytes) -> _Includes:
    names = tuple(map(os.fsdecode, _INCLUDED_NAME.findall(text) + _TESTED_NAME.findall(text)))
    return _Includes(
        names, bool(_COMPUTED_INCLUDE.search(text)), bool(_COMPUTED_TEST.search(text)), b"include_next" in text
    )


def _files(marked: Iterable[str]) -> list[str]:
    standard = f"{compiler.home()}/"
    return [file for file in marked if not file.startswith(standard) and os.path.isfile(file)]  # noqa: PTH113


def _marked(preprocessed: str) -> set[str]:
    return set(map(unescaped, set(_LINE_MARKER.findall(f"\n{preprocessed}"))))


def _first_missing(folder: str, name: str, exists: Callable[[str], bool]) -> str:
    """One absent folder stands for all that could be in it, which keeps a lookup short."""
    if name.startswith("/"):
        folder = ""
    for part in filter(None, name.split("/")):
        if not exists(folder := f"{folder}/{part}"):
            break
    return folder


def end_of_brackets(text: str, opening: int) -> int:
    """The position after the bracket that closes the one at `opening`, or the end of an unbalanced text."""
    depth = 0
    for match in _BRACKET.finditer(text, opening):
        depth += (match[0] in "({[") - (match[0] in ")}]")
        if depth == 0:
            return match.end()
    return len(text)


def split_arguments(text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    if not _NESTING.search(text):
        return list(map(str.strip, text.split(",")))
    parts, depth, start = [], 0, 0
    for match in re.finditer(LITERAL + r"|[(){}\[\]<>,]", text):
        depth += (match[0] in "({[<") - (match[0] in ")}]>")
        if match[0] == "," and depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def unescaped(name: str) -> str:
    """The absolute path that a line marker names."""
    if name.isascii() and name.startswith("/") and "\\" not in name:
        return name
    return str(Path(os.fsdecode(codecs.decode(name.encode("latin-1"), "unicode_escape").encode("latin-1"))).absolute())
