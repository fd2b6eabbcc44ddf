"""Reads preprocessed C++: which files it came from, and where its brackets close."""

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path

from chipless.toolchain import compiler

LITERAL = r""""(?:[^"\\\n]|\\.)*"|(?<![0-9A-Fa-f])'(?:[^'\\\n]|\\.)*'"""
"""Matches a string or character literal, so that a scan can step over it. A digit separator is neither."""

_LINE_MARKER = re.compile(r'^# \d+ "([^<].*)"', re.MULTILINE)
_HEADER_NAME = re.compile(rb'(?:#\s*include|__has_include\s*\()\s*[<"]([^>"\n\0]+)[>"]')
_BRACKET = re.compile(LITERAL + r"|[(){}\[\]]")


def inputs(preprocessed: str, include: Iterable[Path]) -> set[Path]:
    """The files behind this text, and every place where a new file would shadow one of them."""
    files = {_unescape(name) for name in set(_LINE_MARKER.findall(preprocessed))}
    files = {file for file in files if not file.is_relative_to(compiler.home()) and file.is_file()}
    folders = list(include)
    candidates = {
        folder / os.fsdecode(name)
        for file in files
        for name in _HEADER_NAME.findall(file.read_bytes())
        for folder in (file.parent, *folders)
    }
    return files | candidates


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
    parts, depth, start = [], 0, 0
    for match in re.finditer(LITERAL + r"|[(){}\[\]<>,]", text):
        depth += (match[0] in "({[<") - (match[0] in ")}]>")
        if match[0] == "," and depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def _unescape(name: str) -> Path:
    return Path(os.fsdecode(codecs.decode(name.encode("latin-1"), "unicode_escape").encode("latin-1")))
