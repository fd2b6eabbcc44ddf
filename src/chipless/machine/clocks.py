"""Engines and their vector clocks.

Every instruction gets a time when it is issued. A clock maps an engine to the time up to which that engine's work is
known to be complete. Clocks are sparse, so their cost follows who signals whom, not how many engines there are.
"""

from collections.abc import Mapping
from typing import Protocol

Clock = Mapping[int, int]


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
        self.clock: dict[int, int] = {}

    def begin(self, time: int) -> None:
        if self.in_order:
            self.clock[self.id] = self.time
        self.time = time

    def settle(self) -> None:
        """Order this engine's later work after all that it has started."""
        self.clock[self.id] = self.time

    def release(self) -> Clock:
        """What a signal sent now proves to be complete."""
        return {**self.clock, self.id: self.time}

    def acquire(self, proof: Clock) -> None:
        merge(self.clock, proof)


def merge(clock: dict[int, int], proof: Clock) -> None:
    for engine, time in proof.items():
        if clock.get(engine, 0) < time:
            clock[engine] = time
