"""Edits of source files, and the unified diff that makes them."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from chipless.report.files import LARGEST_SOURCE, read_whole
from chipless.report.findings import Edit

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def text_of(path: Path) -> str:
    """Whatever its encoding and its ends of line, it gives the same bytes again."""
    return read_whole(path, LARGEST_SOURCE).decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def edits_between(path: Path, old: str, new: str) -> list[Edit]:
    after = lines_of(new)
    changes = difflib.SequenceMatcher(None, lines_of(old), after, autojunk=False).get_opcodes()
    return [
        Edit(file=str(path), line=start + 1, removed=stop - start, added="".join(after[first:last]))
        for kind, start, stop, first, last in changes
        if kind != "equal"
    ]


def edited(text: str, edits: Iterable[Edit]) -> str:
    lines = lines_of(text)
    for edit in sorted(edits, key=lambda each: (each.line, each.removed), reverse=True):
        lines[edit.line - 1 : edit.line - 1 + edit.removed] = [edit.added]
    return "".join(lines)


def command_for(diff: str) -> str:
    """git leaves a file outside the current folder alone, unless it is told."""
    return "git apply" + " --unsafe-paths" * bool(re.search(r"^\+\+\+ b/\.\./", diff, re.MULTILINE))


def unified(edits: Iterable[Edit]) -> str:
    """For `git apply` in the current folder."""
    edits, lines = list(dict.fromkeys(edits)), list[str]()
    for file in dict.fromkeys(edit.file for edit in edits):
        old, name = text_of(Path(file)), os.path.relpath(os.path.realpath(file))
        new = edited(old, (edit for edit in edits if edit.file == file))
        end = "\t" * (" " in name)
        lines += difflib.unified_diff(lines_of(old), lines_of(new), f"a/{name}{end}", f"b/{name}{end}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
