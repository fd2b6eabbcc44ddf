"""The polling detector: the history of a word that threads signal through, and each thread's view of it.

What a thread learns from the word must not depend on which thread the model ran first. So a thread sees the oldest
value that it could see on the chip, and a newer one only when it has to: its wait is not over, or it spins.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from chipless.machine.clocks import Engine
from chipless.machine.events import Event
from chipless.machine.tallies import Audit, Tally
from chipless.toolchain.lines import Site

_RANGE = 1 << 32
# Every volatile store may turn out to be a signal, so these bound the changes that are kept for a thread's first look.
_KEPT, _KEPT_UNTIL_SEEN = 32, 4096

Condition = Callable[[int], bool]


class Arrival(NamedTuple):
    """One change of a word. It may have come behind writes to the same memory: one engine's, up to a time."""

    event: Event
    behind: tuple[int, int] | None = None
    added: int = 0
    adder: Engine | None = None
    """None if the word was replaced."""


@dataclass
class _Epoch:
    """From one replacement of the word to the next."""

    start: int
    """The number of the change that began it."""
    value: int
    arrival: Arrival | None
    """None for the first value, and for one that some other kind of write left."""
    audit: Audit

    @cached_property
    def tallies(self) -> tuple[Tally, Tally]:
        """Of what was added, and of what was taken away."""
        return Tally(self.audit), Tally(self.audit)

    @cached_property
    def fields(self) -> dict[int, Tally]:
        """Of what was added to each field."""
        return defaultdict(lambda: Tally(self.audit))


class _Change(NamedTuple):
    number: int
    epoch: _Epoch
    arrival: Arrival | None


@dataclass
class PassedWait:
    """A wait that is over, and the changes that nothing orders after it."""

    event: Event
    wanted: str
    holds: Condition
    value: int
    undone_by: Event | None = None
    """The change that a slower thread would have found the word after, with the condition false for good."""


class View:
    value: int
    _epoch: _Epoch
    _unlearnt: Arrival | None
    """The replacement that began the epoch, until the thread has been ordered after it."""
    _sums: list[int]
    _credited: list[int]
    """What the thread has seen added and taken away, and how much of each it has been ordered after."""
    _in_fields: Counter[int]
    _unproven: dict[Engine, deque[Arrival]]
    """The additions that it has seen, but cannot be sure of."""

    def __init__(self, engine: Engine, epoch: _Epoch, following: int) -> None:
        self._engine = engine
        self.following = following
        """The number of the first change that is not in `_unseen` yet."""
        self._looks_at_value = 0
        self.has_spun = False
        self._stepped_last: dict[Site, bool] = {}
        """For each line that polls the word, whether its last look brought news, as that of a spin does."""
        self._unseen: dict[Engine | None, deque[_Change]] = defaultdict(deque)
        self._enter(epoch)

    @property
    def is_behind(self) -> bool:
        return any(self._unseen.values())

    @property
    def is_at_start(self) -> bool:
        """Whether the value is the word's first."""
        return not self._epoch.start

    @property
    def has_waited(self) -> bool:
        """Whether the thread's loads were a wait for the word to change, rather than a read of it too early."""
        return self.has_spun or any(self._stepped_last.values())

    def catch_up(self, changes: Iterator[_Change]) -> None:
        """Take in the changes that the thread has made, or has heard of by other means."""
        for change in changes:
            self._unseen[change.arrival.event.engine if change.arrival else None].append(change)
        clock, known = self._engine.clock, list[_Change]()
        for sender, unseen in self._unseen.items():
            while unseen and (not sender or sender.clock is clock or clock[sender.id] >= _event(unseen[0]).time):
                known.append(unseen.popleft())
        for change in sorted(known, key=lambda change: change.number):
            self._apply(change)

    def look(self, site: Site, *, spinning: bool) -> bool:
        """A load of the word. Returns whether it brings a newer value.

        A value is given twice, so that a second loop which it also ends learns nothing new.
        """
        if stepped := self._looks_at_value >= 2 and self.is_behind:
            self.step()
        self._looks_at_value += 1
        self._stepped_last[site] = stepped
        self.has_spun |= spinning
        return stepped

    def step(self) -> None:
        self._apply(min(filter(None, self._unseen.values()), key=lambda unseen: unseen[0].number).popleft())

    def learn(self, surplus: int = 0, *, by_field: bool = False) -> Iterator[Arrival]:
        """Order the thread after what its value proves, if `surplus` less would have done. Yields what has landed.

        A kernel that tests the value itself may keep a counter in each field, and tell its senders apart by those.
        """
        engine = self._engine
        if replacement := self._unlearnt:
            self._unlearnt = None
            engine.acquire(replacement.event.proof)
            yield replacement
        for each, count in self._in_fields.items() if by_field else ():
            engine.acquire(self._epoch.fields[each].proof_of(count))
        for taken, count in enumerate((0 if by_field else self._sums[0] - surplus, self._sums[1])):
            if count > self._credited[taken]:
                self._credited[taken] = count
                engine.acquire(self._epoch.tallies[taken].proof_of(count))
        for adder, additions in self._unproven.items():
            while additions and engine.clock[adder.id] >= additions[0].event.time:
                yield additions.popleft()

    def _enter(self, epoch: _Epoch) -> None:
        self._epoch, self.value, self._unlearnt = epoch, epoch.value, epoch.arrival
        self._sums, self._credited, self._in_fields = [0, 0], [0, 0], Counter()
        self._unproven = defaultdict(deque)
        for unseen in self._unseen.values():
            while unseen and unseen[0].number <= epoch.start:
                unseen.popleft()

    def _apply(self, change: _Change) -> None:
        self._looks_at_value = 0
        if change.epoch.start > self._epoch.start:
            self._enter(change.epoch)
        if change.epoch is self._epoch and change.arrival and change.arrival.adder:
            taken, amount = _signed(change.arrival.added)
            self._sums[taken] += amount
            if amount and not taken:
                self._in_fields[_field(amount)] += amount
            self.value = (self.value + change.arrival.added) % _RANGE
            self._unproven[change.arrival.adder].append(change.arrival)


@dataclass
class SignalWord:
    latest: Event | None = None
    received: Event | None = None
    """The latest signal that came over the NoC."""
    lost: Event | None = None
    """The latest of those that was overwritten before any thread had seen it."""
    lost_to: Event | None = None
    views: dict[Engine, View] = field(default_factory=dict)
    passed: list[PassedWait] = field(default_factory=list)
    """Each thread's last wait, and those that were undone."""
    _changes: deque[_Change] = field(default_factory=deque)
    _value: int | None = None

    def hold(self, value: int, audit: Audit) -> None:
        """Note what the word holds, which differs from its history if some other kind of write has changed it."""
        if value != self._value:
            self._replace(value, None, audit)

    def change(self, arrival: Arrival, value: int, audit: Audit) -> None:
        """`value` is the word's new one."""
        if arrival.adder:
            epoch, (taken, amount) = self._changes[-1].epoch, _signed(arrival.added)
            if amount:
                epoch.tallies[taken].add(arrival.adder, arrival.event.time, arrival.event.proof, amount)
            if amount and not taken:
                epoch.fields[_field(amount)].add(arrival.adder, arrival.event.time, arrival.event.proof, amount)
            self._changes.append(_Change(self._following, epoch, arrival))
            self._value = value
        else:
            if self.latest and self.latest is self.received and not any(map(self._has_seen_all, self.views.values())):
                self.lost, self.lost_to = self.received, arrival.event
            self._replace(value, arrival, audit)
        self.latest = arrival.event
        for wait in self.passed:
            if arrival.event.proof[wait.event.engine.id] < wait.event.time:
                wait.value = (wait.value + arrival.added) % _RANGE if arrival.adder else value
                wait.undone_by = None if wait.holds(wait.value) else wait.undone_by or arrival.event

    def view(self, engine: Engine) -> View:
        first, view = self._changes[0], self.views.get(engine)
        if view is None or view.following < first.number:
            view = self.views[engine] = View(engine, first.epoch, first.number + 1)
        news, view.following = [*islice(reversed(self._changes), self._following - view.following)], self._following
        view.catch_up(reversed(news))
        return view

    def pass_wait(self, event: Event, wanted: str, holds: Condition) -> None:
        assert self._value is not None
        wait = PassedWait(event, wanted, holds, self._value, None if holds(self._value) else self.latest)
        earlier = (each for each in self.passed if each.event.engine is not event.engine or each.undone_by)
        self.passed = [*{(each.event.engine, each.event.site): each for each in earlier}.values(), wait]

    @property
    def _following(self) -> int:
        return self._changes[-1].number + 1 if self._changes else 0

    def _has_seen_all(self, view: View) -> bool:
        return view.following == self._following and not view.is_behind

    def _replace(self, value: int, arrival: Arrival | None, audit: Audit) -> None:
        number, changes, self._value = self._following, self._changes, value
        changes.append(_Change(number, _Epoch(number, value, arrival, audit), arrival))
        needed = min((view.following for view in self.views.values()), default=0)
        oldest = max(min(needed, number - _KEPT), number - _KEPT_UNTIL_SEEN)
        if oldest > changes[0].number:  # Whole epochs go, so that the first change is always a replacement.
            for _ in range(changes[oldest - changes[0].number].epoch.start - changes[0].number):
                changes.popleft()


def _event(change: _Change) -> Event:
    assert change.arrival
    return change.arrival.event


def _field(amount: int) -> int:
    """Which four bits of the word an addition starts in."""
    return ((amount & -amount).bit_length() - 1) // 4


def _signed(added: int) -> tuple[bool, int]:
    """Whether an addition takes away, and how much it changes the word by."""
    return (True, _RANGE - added) if added >= _RANGE // 2 else (False, added)
