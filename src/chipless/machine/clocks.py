"""Engines and their vector clocks.

Every instruction gets a time when it is issued. A clock maps an engine to the time up to which that engine's work is
known to be complete.
"""

from typing import Protocol, Self


class Clock:
    """As the host and its streams have them. A launch's engines have faster ones, in native_clocks.py."""

    __slots__ = ("_times",)

    def __init__(self) -> None:
        self._times: dict[int, int] = {}

    def __getitem__(self, engine: int) -> int:
        return self._times.get(engine, 0)

    def advance(self, engine: int, time: int) -> None:
        if self[engine] < time:
            self._times[engine] = time

    def copy(self) -> Self:
        return self.including(0, 0)

    def including(self, engine: int, time: int) -> Self:
        copy = type(self)()
        copy._times = self._times.copy()
        copy.advance(engine, time)
        return copy

    def merge(self, proof: "Clock") -> None:
        for engine, time in proof._times.items():
            self.advance(engine, time)

    def clear(self) -> None:
        self._times.clear()


class Owner(Protocol):
    """The core that an engine belongs to."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> str: ...


class Engine:
    __slots__ = ("clock", "core", "id", "in_order", "name", "time")

    def __init__(self, number: int, core: Owner, name: str, *, in_order: bool) -> None:
        self.id = number
        self.core = core
        self.name = name
        self.in_order = in_order
        """Whether each instruction completes before the next starts. If not, only `settle` orders them."""
        self.time = 0
        self.clock = Clock()

    def settle(self) -> None:
        """Order this engine's later work after all that it has started."""
        self.clock.advance(self.id, self.time)

    def release(self) -> Clock:
        """What a signal sent now proves to be complete."""
        return self.clock.including(self.id, self.time)

    def acquire(self, proof: Clock) -> None:
        self.clock.merge(proof)
