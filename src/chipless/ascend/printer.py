"""Formats what the cores print, and keeps it as lines."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from chipless.toolchain.values import Value

MOST_LINES = 100_000
UNDEFINED = "?"
_LONGEST_LINE = 1 << 16
_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh?|ll?|z)?(.?)", re.DOTALL)


class BadFormat(Exception):
    """Its message says how the format and the arguments disagree."""


@dataclass
class _Stream:
    text: bytearray = field(default_factory=bytearray)
    arguments: list[Value | str] = field(default_factory=list)
    line: str = ""


class Printer:
    """Each core has a stream, by its name."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self.streams: dict[str, _Stream] = defaultdict(_Stream)

    def take_text(self, core: str) -> str:
        stream = self.streams[core]
        text, stream.text = stream.text, bytearray()
        return text.decode(errors="replace")

    def put(self, core: str, text: str) -> None:
        stream = self.streams[core]
        *whole, rest = (stream.line + text).split("\n")
        stream.line = rest[:_LONGEST_LINE]
        for line in whole:
            if len(self._lines) < MOST_LINES:
                self._lines.append(f"{core}: {line}")
            elif len(self._lines) == MOST_LINES:
                self._lines.append(f"(only the first {MOST_LINES} lines are kept)")

    def finish(self) -> list[str]:
        for core, stream in self.streams.items():
            self.put(core, "\n" if stream.line else "")
        return self._lines


def formatted(template: str, arguments: list[Value | str]) -> str:
    """As in AscendC, an argument keeps its own width whatever the format says."""
    remaining = iter(arguments)

    def convert(match: re.Match[str]) -> str:
        style, letter = match.groups()
        if letter == "%":
            return "%"
        if (argument := next(remaining, None)) is None:
            raise BadFormat(f"no argument for {match[0]}")
        if (text := _shown(style, letter, argument)) is None:
            raise BadFormat(f"an argument that {match[0]} cannot print")
        return text

    return _CONVERSION.sub(convert, template)


def _shown(style: str, letter: str, argument: Value | str) -> str | None:
    if isinstance(argument, str):
        return f"%{style}s" % argument if letter == "s" else None
    if argument.unset_bytes:
        return UNDEFINED
    number = argument.number()
    size: int = number.itemsize
    if letter == "p":
        return f"{argument.bits:#x}"
    if number.dtype.kind not in "iub":
        return f"%{style}{letter}" % float(number) if letter in set("fFeEgG") else None
    if letter in set("uxXo"):
        return f"%{style}{letter}" % (int(number) % (1 << 8 * size))
    if letter == "c":
        return chr(int(number) % 256)
    return f"%{style}d" % int(number) if letter in set("di") else None
