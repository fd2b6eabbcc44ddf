"""Shares the blocks of a long launch among processes, on the bet that they have nothing to do with each other.

A part that has run for a while forks, and each half goes on with every other one of its blocks. The bet is lost if two
parts touch the same bytes and one of them writes, or if a part meets anything that one process might have met in
another way. The launch then runs again in one process. So sharing changes no result and no finding.
"""

import ctypes
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from chipless.machine import ranges
from chipless.machine.storage import Footprint, Use
from chipless.report.errors import InputError
from chipless.toolchain import isolation
from chipless.toolchain.channel import Channel

FIRST_FORK_SECONDS = 0.03
"""A fork costs about a quarter of this."""

ALONE = "alone"
"""Among the flags of a launch's hindsight, this says that the bet has been lost."""

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.1
# A part that takes this much longer than its twin may never end, and one process would tell why.
_PATIENCE_FACTOR, _LEAST_PATIENCE_SECONDS = 20, 5.0


class Sharing(NamedTuple):
    cores: int
    after_seconds: float


def sharing() -> Sharing:
    chosen = os.environ.get("CHIPLESS_CORES")
    if chosen and not (chosen.isdecimal() and int(chosen)):
        raise InputError(f"CHIPLESS_CORES must be a positive number of CPU cores, not {chosen!r}")
    return Sharing(int(chosen or len(os.sched_getaffinity(0))), FIRST_FORK_SECONDS)


class Share(NamedTuple):
    """The blocks whose numbers leave this remainder."""

    modulus: int = 1
    remainder: int = 0

    def holds(self, block: Any) -> Any:
        return block % self.modulus == self.remainder


class Entangled(Exception):
    """The bet is lost."""


class Part:
    def __init__(self, how: Sharing) -> None:
        self.share, self._how = Share(), how
        self._started = time.monotonic()
        self._parent: Channel | None = None
        self._children: list[tuple[int, Channel]] = []

    @property
    def is_whole(self) -> bool:
        return self.share.modulus == 1

    @property
    def is_due(self) -> bool:
        """Each fork waits longer than the last, so that a launch gets only the processes that it can repay."""
        modulus = self.share.modulus
        has_core = modulus + self.share.remainder < self._how.cores
        return has_core and time.monotonic() - self._started >= self._how.after_seconds * modulus

    def halves(self) -> tuple[Share, Share]:
        modulus, remainder = self.share
        return Share(2 * modulus, remainder), Share(2 * modulus, remainder + modulus)

    def fork(self) -> bool:
        """Returns whether this is the new process."""
        (ours, theirs), (lower, upper), libc = socket.socketpair(), self.halves(), ctypes.CDLL(None)
        libc.fflush(None)
        isolation.spoilt.set()  # Half of its pages are now shared with another process.
        if child := os.fork():
            theirs.close()
            self.share = lower
            self._children.append((child, Channel(ours)))
            return False
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for channel in (self._parent, *(each for _, each in self._children), *(each for each, _ in isolation.callers)):
            if channel:
                channel.socket.close()
        ours.close()
        isolation.callers.clear()
        self.share, self._parent, self._children = upper, Channel(theirs), []
        return True

    def has_lost_child(self) -> bool:
        """Whether one has given up, so that there is no point in going on."""
        ended = (os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) for child, _ in self._children)
        return any(each and each.si_status for each in ended)

    def results(self, while_waiting: Callable[[], None]) -> Iterator[Any]:
        """What each child hands in."""
        now = time.monotonic()
        deadline = now + max(_PATIENCE_FACTOR * (now - self._started), _LEAST_PATIENCE_SECONDS)
        for _, channel in self._children:
            while not channel.poll(_POLL_SECONDS):
                while_waiting()
                if time.monotonic() > deadline:
                    raise Entangled
            try:
                yield channel.receive()
            except (EOFError, OSError):
                raise Entangled from None

    def hand_in(self, result: object) -> None:
        """Only the first process returns."""
        if self._parent:
            ctypes.CDLL(None).fflush(None)
            self._parent.send(result)
            os._exit(0)

    def give_up(self) -> None:
        """Only the first process returns."""
        for child, _ in self._children:
            os.kill(child, signal.SIGKILL)
        if self._parent:
            os._exit(1)


def joined(
    first: Mapping[int, Footprint], second: Mapping[int, Footprint], grains: Mapping[int, int]
) -> dict[int, Footprint]:
    """The footprints of two parts. In some allocations, they must also keep to different units of these sizes."""
    both = {**first, **second}
    for number in first.keys() & second.keys():
        ours, theirs = first[number], second[number]
        for one, other in ((ours, theirs), (theirs, ours)):
            written = one.runs[:, :2].compress(one.runs[:, 3] != Use.READ, axis=0)
            if (grain := grains.get(number, 1)) > 1:
                written = ranges.union((written + np.array([0, grain - 1])) // grain * grain)
            if ranges.meet(written, other.runs):
                raise Entangled
        added = ranges.difference(theirs.runs, ours.runs) if ranges.meet(theirs.runs, ours.runs) else theirs.runs
        runs = np.concatenate([ours.runs, added])
        runs[len(ours.runs) :, 2] += len(ours.places)
        both[number] = Footprint(
            runs.take(runs[:, 0].argsort(kind="stable"), axis=0),
            (*ours.places, *theirs.places),
            ranges.union(ours.undefined, theirs.undefined),
            ours.patches + theirs.patches,
        )
    return both
