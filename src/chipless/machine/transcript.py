"""Keeps what kernels print, as lines."""

from collections import defaultdict

MOST_LINES = 100_000
_LONGEST_LINE = 1 << 16


class Transcript:
    """Each speaker, a core or one of its threads, is known by the name that its lines begin with."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._unfinished: dict[str, str] = defaultdict(str)
        self._spelt: dict[str, bytearray] = defaultdict(bytearray)

    @property
    def is_empty(self) -> bool:
        return not self._unfinished

    def spell(self, speaker: str, characters: int) -> None:
        """A kernel hands a string over in words of eight bytes."""
        self._spelt[speaker] += characters.to_bytes(8, "little").rstrip(b"\0")

    def take_spelt(self, speaker: str) -> str:
        return self._spelt.pop(speaker, b"").decode(errors="replace")

    def put(self, speaker: str, text: str) -> None:
        lines = (self._unfinished[speaker] + text).split("\n")
        *whole, self._unfinished[speaker] = (line[:_LONGEST_LINE] for line in lines)
        for line in whole:
            if len(self._lines) < MOST_LINES:
                self._lines.append(f"{speaker}: {line}")
            elif len(self._lines) == MOST_LINES:
                self._lines.append(f"(only the first {MOST_LINES} lines are kept)")

    def finish(self) -> list[str]:
        for speaker, rest in self._unfinished.items():
            self.put(speaker, "\n" if rest else "")
        return self._lines
