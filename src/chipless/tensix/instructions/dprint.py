"""DPRINT, in its stream form and its format-string form."""

import codecs
import re
from typing import Any

import numpy as np

from chipless.machine.calls import Scalar
from chipless.machine.data import Data
from chipless.tensix.chips import TILE
from chipless.tensix.instructions.registry import Word, instruction
from chipless.tensix.model.printer import Style
from chipless.tensix.model.risc import POLLS, Risc
from chipless.tensix.model.tiles import from_faces

_FIELD = re.compile(r"\{\{|\}\}|\{(\d*)(?::([^{}]*))?\}")


def take_spelt(thread: Risc) -> str:
    return thread.transcript.take_spelt(_speaker(thread))


@instruction(POLLS)
def spell(thread: Risc, characters: Word) -> None:
    thread.transcript.spell(_speaker(thread), characters)


@instruction(POLLS)
def print_text(thread: Risc, is_literal: Word) -> None:
    """With `is_literal`, the text is a string literal as the source has it."""
    text = take_spelt(thread)
    if is_literal:
        escaped = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', text))
        text = (
            codecs.decode(escaped.encode(), "unicode_escape", "replace")
            .encode("latin-1", "replace")
            .decode(errors="replace")
        )
    _put(thread, text)


@instruction(POLLS)
def print_number(thread: Risc, value: Scalar) -> None:
    number = value.number()
    _put(thread, int(number) if number.dtype.kind in "iub" else float(number))


@instruction(POLLS)
def print_style(thread: Risc, style: Word, value: Word) -> None:
    thread.printing.style[style] = value


@instruction(POLLS)
def print_fields(thread: Risc) -> None:
    thread.printing.fields = []


@instruction(POLLS)
def print_formatted(thread: Risc) -> None:
    """The first of the fields is the format string."""
    state = thread.printing
    template, *fields = state.fields or [""]
    state.fields, in_turn = None, iter(range(len(str(template))))

    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]
        try:
            value = fields[int(match[1]) if match[1] else next(in_turn)]
            return format(value, match[2] or "g" * isinstance(value, float))
        except (IndexError, ValueError):
            return match[0]

    _put(thread, _FIELD.sub(fill, str(template)))


@instruction(POLLS)
def print_tile(
    thread: Risc, index: Word, address: Word,
    row: Word, row_end: Word, row_step: Word, column: Word, column_end: Word, column_step: Word, has_faces: Word,
) -> None:  # fmt: skip
    """It looks without counting as an access, so that adding a print changes no finding."""
    ring, l1 = thread.core.ring(index), thread.core.l1
    l1.require_inside(address, size := ring.tile.size(ring.format), writing=False)
    stored = Data(thread.core.l1_bytes(address, address + size)[None])
    values = ring.format.decode(ring.tile.widened(ring.format, stored).values)
    tile = (from_faces(values) if has_faces else values).reshape(TILE, TILE)
    part = np.asarray(tile[row : row_end : row_step or 1, column : column_end : column_step or 1])
    _put(thread, "".join(" ".join(f"{each:g}" for each in line) + "\n" for line in part.tolist()))


def _speaker(thread: Risc) -> str:
    return f"{thread.core.name} {thread.role}"


def _put(thread: Risc, value: Any) -> None:
    state = thread.printing
    if state.fields is None:
        thread.transcript.put(_speaker(thread), _styled(value, state.style))
    else:
        state.fields.append(value)


def _styled(value: Any, style: dict[int, int]) -> str:
    if isinstance(value, float):
        value = f"{value:.{style[Style.PRECISION]}{'f' if style.get(Style.FIXED) else 'g'}}"
    elif isinstance(value, int):
        value = format(value, {8: "o", 16: "x"}.get(style[Style.BASE], "d"))
    return str(value).rjust(style.pop(Style.WIDTH, 0))
