"""Barriers, fences and atomics: what orders one wave's accesses before another's.

Time counts the instructions that the emulator has run. A vector clock for each wave would cost the square of their
number, so each wave keeps a few times instead. A release and a later acquire then pair up whichever word they use.
A turn is a time and a wave's place in its cohort, which is the order that their atomics take effect in.
"""

import ctypes

import numpy as np

from chipless.amd.semantics.values import U32, U64
from chipless.machine.layouts import Array

_FOR_EVER = 0xFFFFFFFF
_TURN_BITS = 20
_RELEASE = np.dtype([("earlier", U64), ("covered", U64), ("turn", U64)])


class _Order(ctypes.Structure):
    _fields_ = tuple((f"field{index}", ctypes.c_uint64) for index in range(10))


class Ordering:
    def __init__(self, groups: int, waves_per_group: int) -> None:
        waves, self.per_group = groups * waves_per_group, waves_per_group
        self._through_barrier = np.zeros((3, 2, waves), U32)
        self._arrivals = np.zeros((3, waves), U32)
        """What the last signal covers: of global memory, of LDS, and of copies to LDS."""
        self._passed, self._signalled, self._flushed, self._landed = np.zeros((4, waves), U32)
        self._released_to_group, self._released_to_all = np.zeros((2, waves), _RELEASE)
        self._acquired, self._refreshed = np.zeros((2, waves), U64)
        """The turn of a wave's last atomic read. And at a group's first wave, the last that a fence has followed."""
        self._completed = np.zeros(groups, U32)

    def native(self, first_wave: int) -> ctypes.Structure:
        tables = (
            self._through_barrier,
            self._landed,
            self._passed,
            self._released_to_group,
            self._released_to_all,
            self._acquired,
            self._refreshed,
        )
        return _Order(*(table.ctypes.data for table in tables), len(self._passed), self.per_group, first_wave)

    def signal(self, waves: Array, time: int, lds_done_before: int) -> None:
        self._signalled[waves] += 1
        self._arrivals[0, waves], self._arrivals[1, waves] = time, lds_done_before
        self._arrivals[2, waves] = self._landed[waves]
        self._complete(waves)

    def end(self, waves: Array) -> None:
        """A wave that has ended counts as having come to every later barrier."""
        self._signalled[waves] = self._arrivals[:, waves] = _FOR_EVER
        self._complete(waves)

    def may_pass(self, waves: Array) -> Array:
        ready: Array = self._completed[waves // self.per_group] > self._passed[waves]
        return ready

    def pass_barrier(self, waves: Array) -> None:
        self._passed[waves] += 1
        self._acquired[waves] = self._acquired[self._group_of(waves)].max(axis=1)

    def has_signalled(self, wave: int) -> bool:
        return bool(self._signalled[wave] > self._passed[wave])

    def flush(self, waves: Array, time: int) -> None:
        """A write-back, issued at this time, has finished."""
        self._flushed[waves] = time

    def land(self, waves: Array, time: int) -> None:
        """The copies to LDS that were issued up to this time have finished."""
        self._landed[waves] = time + 1

    def acquire(self, waves: Array, time: int) -> None:
        self._acquired[waves] = _turns(waves, time)

    def refresh(self, waves: Array) -> None:
        """The cache that these waves' workgroups read through is invalidated."""
        np.maximum.at(self._refreshed, waves - waves % self.per_group, self._acquired[waves])

    def release(self, waves: Array, time: int) -> None:
        """An atomic write publishes the wave's own past, and what barriers have shown it of its workgroup's."""
        group = self._group_of(waves)
        known = self._through_barrier[0, self._passed[waves, None] % 2, group]
        known[group == waves[:, None]] = time
        flushed = np.minimum(known, self._flushed[group].max(axis=1, keepdims=True))
        members, first, where = np.unique(group, return_index=True, return_inverse=True)
        turns = _turns(waves, time)[first // self.per_group]
        for releases, times in ((self._released_to_group, known), (self._released_to_all, flushed)):
            covered = np.zeros(len(members), U32)
            np.maximum.at(covered, where.ravel(), times.ravel())
            more = covered > releases["covered"][members]
            raised = members[more]
            releases["earlier"][raised] = releases["covered"][raised]
            releases["covered"][raised], releases["turn"][raised] = covered[more], turns[more]

    def _group_of(self, waves: Array) -> Array:
        members: Array = (waves - waves % self.per_group)[:, None] + np.arange(self.per_group)
        return members

    def _complete(self, waves: Array) -> None:
        members = self._group_of(np.unique(waves - waves % self.per_group))
        groups, least = members[:, 0] // self.per_group, self._signalled[members].min(axis=1)
        done = (least > self._completed[groups]) & (least != _FOR_EVER)
        members, groups = members[done], groups[done]
        self._completed[groups] += 1
        self._through_barrier[:, self._completed[groups, None] % 2, members] = self._arrivals[:, members]


def _turns(waves: Array, time: int) -> Array:
    first = time << _TURN_BITS
    return np.arange(first, first + len(waves), dtype=U64)
