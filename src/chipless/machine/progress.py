"""Shows on a terminal that a long launch is getting on."""

import sys
import time
from types import TracebackType
from typing import Self

_QUIET_SECONDS, _INTERVAL = 2.0, 0.25


class Progress:
    """One line on standard error, which appears after a while and is gone at the end."""

    def __init__(self) -> None:
        self.wanted = bool(sys.stderr and sys.stderr.isatty())
        self._started = time.monotonic()
        self._next, self._shown = self._started + _QUIET_SECONDS, False

    def show(self, done: str) -> None:
        if self.wanted and (now := time.monotonic()) >= self._next:
            self._next, self._shown = now + _INTERVAL, True
            print(f"\r\x1b[Kchipless: {done}, {now - self._started:.0f} s", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
