"""Lists what our device headers define, as the preprocessor shows them to a kernel, for the reference page."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chipless.tensix.host import headers
from chipless.toolchain import compiler, sources

_LINE_MARKER = re.compile(r'^# \d+ "([^"]*)".*$', re.M)
_ON_DEMAND = ("instructions.h", "sfpi.h")
_INTERNAL = ("chipless", "chipless::printing", "internal", "tensor_accessor::detail")
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(?:[^<>]|<[^<>]*>)*>|\brequires\([^;{}]*?\)\)")
_SCOPE = re.compile(r"\b(namespace|class|struct)\s+([\w:]+)\s*(?::\s*(?:public\s+)?([\w:]+))?\s*$")
_FUNCTION = re.compile(r"[^=(]*?[\w>&*]\s+(?<!operator )(?!operator\b|requires\b)(\w+)\(")


class Catalogue(NamedTuple):
    functions: dict[str, set[str]]
    """By the name of the header."""
    methods: dict[str, set[str]]
    """The public ones, by class."""


def provided() -> Catalogue:
    functions, methods, internal = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set), set()
    for header, text in (part for thread in ("COMPILE_FOR_NCRISC", "COMPILE_FOR_TRISC") for part in _parts(thread)):
        scopes: list[tuple[str, str]] = []
        for head, opens in _statements(text):
            ours = any(name in _INTERNAL for _, name in scopes)
            kind, owner = scopes[-1] if scopes else ("namespace", "")
            if "private:" in head or "protected:" in head:
                scopes[-1] = kind, owner = "hidden", owner
            if not opens:
                scopes = scopes[: len(scopes) - head.endswith("}")]
            elif kind != "hidden" and "enum " not in head and (scope := _SCOPE.search(head)):
                scopes.append((scope[1], scope[2]))
                methods[scope[2]] |= methods.get((scope[3] or "").rpartition(":")[2], set())
                internal |= {scope[2]} if ours else set()
            else:
                function = _FUNCTION.match(head)
                if function and kind in ("class", "struct") and function[1] != owner:
                    methods[owner].add(function[1])
                elif function and kind == "namespace" and not ours and not function[1].startswith("chipless"):
                    functions[header].add(function[1])
                scopes.append(("hidden", ""))
    return Catalogue(dict(functions), {name: each for name, each in methods.items() if each and name not in internal})


def _parts(thread: str) -> list[tuple[str, str]]:
    """The text of each header of ours, with its macros expanded."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "everything.cpp"
        source.write_text(
            "".join(f"#include <chipless/tensix/{ours}>\n" for ours in headers.ALIASES if ours not in _ON_DEMAND)
        )
        defines = {thread: "1", "CHIPLESS_STANDARD_LIBRARY": "1"}
        text = compiler.preprocess(source, include=headers.folders(), defines=defines, language=[headers.STANDARD])
    _, *pieces = _LINE_MARKER.split(text)
    parts: dict[str, str] = defaultdict(str)
    for path, piece in zip(map(Path, pieces[::2]), pieces[1::2], strict=True):
        if path.is_relative_to(headers.INCLUDE) and path.name != "riscv.h":
            parts[path.name] += piece
    return list(parts.items())


def _statements(text: str) -> Iterator[tuple[str, bool]]:
    """Each stretch up to a brace or a semicolon outside parentheses, and whether it opens a block."""
    text, depth, start = _TEMPLATE_HEAD.sub("", re.sub(sources.LITERAL, "0", text)), 0, 0
    for mark in re.finditer(r"[(){};]", text):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if not depth and mark[0] != ")":
            yield text[start : mark.end() - (mark[0] == "{")].strip(), mark[0] == "{"
            start = mark.end()
