"""DPRINT, in its stream form and its format-string form."""

import codecs
import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from chipless.machine.calls import Scalar
from chipless.tensix.chips import TILE
from chipless.tensix.instructions.registry import Word, instruction
from chipless.tensix.risc import POLLS, Risc
from chipless.tensix.tiles import from_faces

MOST_LINES = 100_000
_LONGEST_LINE = 1 << 16
_FIELD = re.compile(r"\{\{|\}\}|\{(\d*)(?::([^{}]*))?\}")


class Style(IntEnum):
    """print.h numbers them alike."""

    BASE = 0
    WIDTH = 1
    PRECISION = 2
    FIXED = 3


@dataclass
class _Stream:
    line: str = ""
    text: bytes = b""
    """A string that is still being spelt out."""
    fields: list[Any] | None = None
    """The arguments so far, while a format string waits for them."""
    style: dict[int, int] = field(default_factory=lambda: {Style.BASE: 10, Style.PRECISION: 6})


class Printer:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._streams: dict[Risc, _Stream] = {}

    def stream(self, thread: Risc) -> _Stream:
        return self._streams.setdefault(thread, _Stream())

    def take_back(self, thread: Risc) -> str:
        stream = self.stream(thread)
        text, stream.text = stream.text, b""
        return text.decode(errors="replace")

    def put(self, thread: Risc, value: Any) -> None:
        stream = self.stream(thread)
        if stream.fields is not None:
            stream.fields.append(value)
            return
        text = stream.line + _styled(value, stream.style)
        *whole, stream.line = (line[:_LONGEST_LINE] for line in text.split("\n"))
        for line in whole:
            self._add(thread, line)

    def finish(self) -> list[str]:
        for thread, stream in self._streams.items():
            if stream.line:
                self._add(thread, stream.line)
        return self._lines

    def _add(self, thread: Risc, line: str) -> None:
        if len(self._lines) < MOST_LINES:
            self._lines.append(f"{thread.core.name} {thread.role}: {line}")
        elif len(self._lines) == MOST_LINES:
            self._lines.append(f"(only the first {MOST_LINES} lines are kept)")


@instruction(POLLS)
def spell(thread: Risc, characters: Word) -> None:
    thread.launch.printer.stream(thread).text += characters.to_bytes(8, "little").rstrip(b"\0")


@instruction(POLLS)
def print_text(thread: Risc, is_literal: Word) -> None:
    """With `is_literal`, the text is a string literal as the source has it."""
    text = thread.launch.printer.take_back(thread)
    if is_literal:
        escaped = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', text))
        text = (
            codecs.decode(escaped.encode(), "unicode_escape", "replace")
            .encode("latin-1", "replace")
            .decode(errors="replace")
        )
    thread.launch.printer.put(thread, text)


@instruction(POLLS)
def print_number(thread: Risc, value: Scalar) -> None:
    number = value.number()
    thread.launch.printer.put(thread, int(number) if number.dtype.kind in "iub" else float(number))


@instruction(POLLS)
def print_style(thread: Risc, style: Word, value: Word) -> None:
    thread.launch.printer.stream(thread).style[style] = value


@instruction(POLLS)
def print_fields(thread: Risc) -> None:
    thread.launch.printer.stream(thread).fields = []


@instruction(POLLS)
def print_formatted(thread: Risc) -> None:
    """The first of the fields is the format string."""
    stream = thread.launch.printer.stream(thread)
    template, *fields = stream.fields or [""]
    stream.fields, in_turn = None, iter(range(len(str(template))))

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        try:
            value = fields[int(match[1]) if match[1] else next(in_turn)]
            return format(value, match[2] or "g" * isinstance(value, float))
        except (IndexError, ValueError):
            return match[0]

    thread.launch.printer.put(thread, _FIELD.sub(fill, str(template)))


@instruction(POLLS)
def print_tile(
    thread: Risc, index: Word, address: Word,
    row: Word, row_end: Word, row_step: Word, column: Word, column_end: Word, column_step: Word, has_faces: Word,
) -> None:  # fmt: skip
    """It looks without counting as an access, so that adding a print changes no finding."""
    stored, l1 = thread.core.ring(index).format, thread.core.l1
    l1.require_inside(address, stored.tile_bytes, writing=False)
    values = stored.decode(l1.window.data[address : address + stored.tile_bytes])
    tile = (from_faces(values) if has_faces else values).reshape(TILE, TILE)
    part = np.asarray(tile[row : row_end : row_step or 1, column : column_end : column_step or 1])
    thread.launch.printer.put(thread, "".join(" ".join(f"{each:g}" for each in line) + "\n" for line in part.tolist()))


def _styled(value: Any, style: dict[int, int]) -> str:
    if isinstance(value, float):
        value = f"{value:.{style[Style.PRECISION]}{'f' if style.get(Style.FIXED) else 'g'}}"
    elif isinstance(value, int):
        value = format(value, {8: "o", 16: "x"}.get(style[Style.BASE], "d"))
    return str(value).rjust(style.pop(Style.WIDTH, 0))
