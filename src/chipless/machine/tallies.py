"""Counters that several senders add to, and what a wait on one proves.

A wait for a count proves only what every way of reaching that count has in common. Some of those ways use signals that
the model sends later. So a run first credits each wait with the earliest signals, and is audited when it ends. If a
wait was credited with too much, the launch runs again with that wait's true proof.
"""

import bisect
import itertools
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from chipless.machine import native_clocks
from chipless.machine.clocks import Clock
from chipless.machine.layouts import Array

Proofs = dict[Hashable, Array]
"""For a wait, the time up to which it proves each engine's work complete."""


class _Wait(NamedTuple):
    """The same in a later run, unless that has taken another path."""

    tally: int
    total: int
    time: int
    """Of the signal that completed it."""


class Audit:
    def __init__(self, known: Proofs) -> None:
        self.known = known
        self.serials = itertools.count()
        self.doubtful: dict[Tally, None] = {}

    def corrected(self) -> Proofs | None:
        """What the next run should know. None if this one credited no wait with too much."""
        proofs: Proofs = {}
        faults = [tally.audit(proofs) for tally in self.doubtful]
        return proofs if any(faults) else None


class Tally:
    def __init__(self, audit: Audit) -> None:
        self._audit, self._serial = audit, next(audit.serials)
        self._sender: Hashable = None
        self._shared = False
        self.total = 0
        self._proofs: list[Clock] = []
        self._times: list[int] = []
        self._totals: list[int] = []
        self._joined: list[Clock] = []
        """The first proof, the first two together, and so on, as far as a wait has needed."""
        self._counts: set[int] = set()
        self._least_count = 1 << 64

    def add(self, sender: Hashable, time: int, proof: Clock, amount: int = 1) -> None:
        """Each of one sender's proofs must include its earlier ones."""
        self._shared |= bool(self._proofs) and sender != self._sender
        self._sender = sender
        self.total += amount
        self._totals.append(self.total)
        self._proofs.append(proof)
        self._times.append(time)
        if self._shared:
            self._doubt()
        else:
            self._joined.append(proof)

    def pass_on(self, sender: Hashable, time: int, proof: Clock) -> Clock:
        """Add one, and wait for the new total."""
        self.add(sender, time, proof)
        return self.proof_of(self.total)

    def proof_of(self, count: int) -> Clock:
        """What is certain once the total is at least `count`, as it must be now."""
        last = bisect.bisect_left(self._totals, count)
        while len(self._joined) <= last:
            proof = self._proofs[len(self._joined)]
            self._joined.append(joined := self._joined[-1].copy())
            joined.merge(proof)
            native_clocks.take_marks(joined, proof)
        proof = self._joined[last]
        self._counts.add(count)
        if count < self._least_count:
            self._least_count = count
        if self._shared:
            self._doubt()
        known = self._audit.known.get(self._wait(count)) if self._audit.known else None
        return proof if known is None else native_clocks.limited(proof, known)

    def audit(self, proofs: Proofs) -> bool:
        """Add the true proof of each wait that the earliest signals overstate. Returns whether this run lacked one.

        Take one engine, and order the signals by how much of its work they prove. The count can be reached with the
        first ones alone, so the last of those tells what is certain. A signal that was sent because of the wait proves
        at least as much as the wait did, so it does no harm here.
        """
        times = native_clocks.table(self._proofs)
        order = np.argsort(times, axis=0)
        reached = np.diff(self._totals, prepend=0)[order].cumsum(axis=0)
        ranked, earliest = np.take_along_axis(times, order, axis=0), np.maximum.accumulate(times)
        engines, counts, lacked = range(times.shape[1]), sorted(self._counts), False
        certain = np.column_stack([ranked[np.searchsorted(reached[:, each], counts), each] for each in engines])
        for count, proof in zip(counts, certain, strict=True):
            credited = earliest[bisect.bisect_left(self._totals, count)]
            if (known := self._audit.known.get(wait := self._wait(count))) is not None:
                known = np.pad(known, (0, max(0, len(engines) - known.size)))[: len(engines)]
                proof, credited = np.minimum(proof, known), np.minimum(credited, known)
            if known is not None or (proof < credited).any():
                proofs[wait] = proof
                lacked |= bool((proof < credited).any())
        return lacked

    def _wait(self, count: int) -> _Wait:
        return _Wait(self._serial, count, self._times[bisect.bisect_left(self._totals, count)])

    def _doubt(self) -> None:
        if self._least_count < self.total:
            self._audit.doubtful[self] = None
