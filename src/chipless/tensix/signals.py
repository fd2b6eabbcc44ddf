"""The words of one L1 that threads signal through, and what a thread learns by seeing one change."""

from collections import defaultdict, deque
from typing import TYPE_CHECKING, NamedTuple

from chipless.machine.clocks import Clock
from chipless.tensix.waiting import Event, Gate

if TYPE_CHECKING:
    from chipless.tensix.risc import Risc


class Arrival(NamedTuple):
    """One change of a word. It may have come behind writes to this L1: a lane's, up to a time."""

    value: int
    event: Event
    behind: tuple[int, int] | None = None
    promised: bool = True
    """Whether the NoC's documentation says that it cannot overtake them."""


class _Sighting(NamedTuple):
    lane_time: int
    observer: int
    time: int


class Signals:
    def __init__(self) -> None:
        self.changed = Gate()
        self.latest: dict[int, Arrival] = {}
        self.received: dict[int, Event] = {}
        """For each word, the latest signal that came over the NoC."""
        self.awaited: set[int] = set()
        self._unseen: dict[int, deque[Arrival]] = defaultdict(deque)
        self._seen: dict[int, Event] = {}
        """For each word, the latest look that took arrivals off its queue."""
        self._sightings: dict[tuple[int, bool], list[_Sighting]] = defaultdict(list)

    def arrive(self, address: int, arrival: Arrival, *, replaces: bool) -> None:
        if replaces:
            self._unseen.pop(address, None)
            self._seen.pop(address, None)
        self._unseen[address].append(arrival)
        self.latest[address] = arrival
        if arrival.event.thread.core.signals is not self:
            self.received[address] = arrival.event
        self.changed.open()

    def observe(self, thread: "Risc", address: int, at_least: int | None = None) -> None:
        """Order the thread after the changes that made the word what it is, or that first took it to `at_least`."""
        if (seen := self._seen.get(address)) and seen.thread is not thread:
            thread.engine.acquire(seen.proof)
        if not (unseen := self._unseen.get(address)):
            return
        enough = at_least is not None and unseen[0].value > at_least and address in self._seen
        while unseen and not enough:
            arrival = unseen.popleft()
            thread.engine.acquire(arrival.event.proof)
            if arrival.behind:
                lane, lane_time = arrival.behind
                self._sightings[lane, arrival.promised].append(
                    _Sighting(lane_time, thread.engine.id, thread.engine.time)
                )
            enough = at_least is not None and arrival.value >= at_least
        self._seen[address] = thread.event()

    def has_landed(self, lane: int, time: int, clock: Clock, *, promised: bool = True) -> bool:
        """Whether the clock is after a sight of some signal that came to this L1 behind that write."""
        for sighting in reversed(self._sightings.get((lane, promised), ())):
            if sighting.lane_time < time:
                break
            if clock[sighting.observer] >= sighting.time:
                return True
        return False
