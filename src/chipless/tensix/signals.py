"""The words of one L1 that threads signal through, and what a thread learns by seeing one change."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from chipless.machine.clocks import Clock
from chipless.tensix.waiting import Event, Gate

if TYPE_CHECKING:
    from chipless.tensix.risc import Risc


class Arrival(NamedTuple):
    """One change of a word. It may have come behind writes to this L1: a lane's, up to a time."""

    event: Event
    added: int | None = None
    """None if the word was replaced."""
    behind: tuple[int, int] | None = None

    @property
    def gain(self) -> int:
        return self.added if self.added and self.added < 1 << 31 else 0


@dataclass
class SignalWord:
    latest: Event | None = None
    received: Event | None = None
    """The latest signal that came over the NoC."""
    lost: Event | None = None
    """The latest of those that was overwritten before any thread had seen it."""
    lost_to: Event | None = None
    awaited: bool = False
    unseen: deque[Arrival] = field(default_factory=deque)
    unseen_gain: int = 0
    seen: Event | None = None
    """The latest look that took arrivals off the queue."""


class _Sighting(NamedTuple):
    lane_time: int
    observer: int
    time: int


class Signals:
    def __init__(self) -> None:
        self.changed = Gate()
        self.words: dict[int, SignalWord] = defaultdict(SignalWord)
        self._sightings: dict[tuple[int, bool], list[_Sighting]] = defaultdict(list)

    def arrive(self, address: int, arrival: Arrival) -> None:
        word = self.words[address]
        if arrival.added is None:
            if word.unseen and word.unseen[-1].event is word.received:
                word.lost, word.lost_to = word.received, arrival.event
            word.unseen.clear()
            word.unseen_gain, word.seen = 0, None
        word.unseen.append(arrival)
        word.unseen_gain += arrival.gain
        word.latest = arrival.event
        if arrival.event.thread.core.signals is not self:
            word.received = arrival.event
        self.changed.open()

    def observe(self, thread: "Risc", address: int, surplus: int = 0) -> None:
        """Order the thread after the changes to a word, but for the last additions that it could have done without."""
        word, engine = self.words[address], thread.engine
        if word.seen and word.seen.thread is not thread:
            engine.acquire(word.seen.proof)
        if not word.unseen:
            return
        while word.unseen and (not surplus or word.unseen_gain > surplus or word.unseen[0].added is None):
            arrival = word.unseen.popleft()
            word.unseen_gain -= arrival.gain
            engine.acquire(arrival.event.proof)
            if arrival.behind:
                lane, lane_time = arrival.behind
                # The NoC's documentation promises that a write stays behind another, but not that an addition does.
                self._sightings[lane, arrival.added is None].append(_Sighting(lane_time, engine.id, engine.time))
        word.seen = thread.event()

    def has_landed(self, lane: int, time: int, clock: Clock, *, promised: bool = True) -> bool:
        """Whether the clock is after a sight of some signal that came to this L1 behind that write."""
        for sighting in reversed(self._sightings.get((lane, promised), ())):
            if sighting.lane_time < time:
                break
            if clock[sighting.observer] >= sighting.time:
                return True
        return False
