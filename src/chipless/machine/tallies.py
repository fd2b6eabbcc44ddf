"""Counters that several senders add to, and what a wait on one proves.

A wait for a count proves only what every way of reaching that count has in common. Some of those ways use signals that
the model sends later. So a run first credits each wait with the earliest signals, and is audited when it ends. If a
wait was credited with too much, the launch runs again with that wait's true proof.
"""

import ctypes
import struct
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from chipless.machine import native_clocks
from chipless.machine.clocks import Clock
from chipless.machine.layouts import Array
from chipless.machine.library import functions
from chipless.machine.native_clocks import NativeClock

_SIGNAL_WORDS = 4


class _Wait(NamedTuple):
    """The same in a later run, unless that has taken another path."""

    tally: int
    total: int
    time: int
    """Of the signal that completed it."""


Proofs = dict[_Wait, Array]
"""For a wait, the time up to which it proves each engine's work complete."""


class _List(ctypes.Structure):
    _fields_ = (("items", ctypes.c_uint64), ("size", ctypes.c_uint32), ("room", ctypes.c_uint32))

    def words(self, each: int = 1) -> Array:
        return np.frombuffer(ctypes.string_at(self.items, 8 * each * self.size), np.int64)


class _Fields(ctypes.Structure):
    """Of a Tally of native/tallies.h."""

    _fields_ = (("serial", ctypes.c_uint64), ("total", ctypes.c_uint64), ("signals", _List), ("counts", _List))


class Audit:
    def __init__(self, known: Proofs) -> None:
        self._known, self.address = known, functions.audit_create()
        for wait, times in known.items():
            functions.audit_know(self.address, struct.pack("3Q", *wait), times.tobytes(), times.size)

    def corrected(self) -> Proofs | None:
        """What the next run should know. None if this one credited no wait with too much."""
        proofs: Proofs = {}
        doubtful = _List.from_address(self.address).words().tolist()
        faults = [self._audit(_Fields.from_address(tally), proofs) for tally in doubtful]
        return proofs if any(faults) else None

    def _audit(self, tally: _Fields, proofs: Proofs) -> bool:
        """Add the true proof of each wait that the earliest signals overstate. Returns whether this run lacked one.

        Take one engine, and order the signals by how much of its work they prove. The count can be reached with the
        first ones alone, so the last of those tells what is certain. A signal that was sent because of the wait proves
        at least as much as the wait did, so it does no harm here.
        """
        totals, sent_at, clocks, _ = tally.signals.words(_SIGNAL_WORDS).reshape(-1, _SIGNAL_WORDS).T
        times = native_clocks.table(clocks.tolist())
        order = np.argsort(times, axis=0)
        reached = np.diff(totals, prepend=0)[order].cumsum(axis=0)
        ranked, earliest = np.take_along_axis(times, order, axis=0), np.maximum.accumulate(times)
        engines, counts, lacked = range(times.shape[1]), tally.counts.words().tolist(), False
        certain = np.column_stack([ranked[np.searchsorted(reached[:, each], counts), each] for each in engines])
        for count, last, proof in zip(counts, np.searchsorted(totals, counts), certain, strict=True):
            credited = earliest[last]
            if (known := self._known.get(wait := _Wait(tally.serial, count, int(sent_at[last])))) is not None:
                known = np.pad(known, (0, max(0, len(engines) - known.size)))[: len(engines)]
                proof, credited = np.minimum(proof, known), np.minimum(credited, known)
            if known is not None or (proof < credited).any():
                proofs[wait] = proof
                lacked |= bool((proof < credited).any())
        return lacked


class Tally:
    def __init__(self, audit: Audit) -> None:
        self._address = functions.tally_make(audit.address)
        self._senders: dict[Hashable, int] = {}
        self.total = 0

    def __del__(self) -> None:
        functions.tally_discard(self._address)

    def add(self, sender: Hashable, time: int, proof: Clock, amount: int = 1) -> None:
        """Each of one sender's proofs must include its earlier ones."""
        number = self._senders.setdefault(sender, len(self._senders))
        functions.tally_add(self._address, number, time, native_clocks.address_of(proof), amount)
        self.total += amount

    def pass_on(self, sender: Hashable, time: int, proof: Clock) -> Clock:
        """Add one, and wait for the new total."""
        self.add(sender, time, proof)
        return self.proof_of(self.total)

    def proof_of(self, count: int) -> Clock:
        """What is certain once the total is at least `count`, as it must be now."""
        return NativeClock(functions.tally_proof_of(self._address, count))
