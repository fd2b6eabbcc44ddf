"""Finds the lanes of one wave that exchange data through memory with no barrier between.

That is no race on the chip, whose lanes run in step. It is one in HIP and in Triton, whose compilers may reorder a
thread's accesses or keep them in registers. So a barrier between such accesses is never spare.
"""

import numpy as np

from chipless.amd.model.memory import SCRATCH, Request, index_of
from chipless.machine.layouts import Array

_WAVES, _WORD = 64, 4
"""Only the first waves are followed."""


class Exchanges:
    def __init__(self) -> None:
        self._rows = [np.zeros((0, 5), np.int64)]
        """A wave, an address, how many barriers the wave has passed, a lane, and whether it wrote."""

    def note(self, request: Request, passed: Array) -> None:
        if request.atomic:
            return
        counted = request.enabled & (request.waves < _WAVES)[:, None] & (index_of(request.addresses) != SCRATCH)
        rows, lanes = np.nonzero(counted)
        waves, wrote = request.waves[rows], np.full(len(rows), request.action != "load")
        for offset in range(0, request.size, _WORD):
            addresses = request.addresses[rows, lanes].astype(np.int64) + offset
            self._rows.append(np.column_stack([waves, addresses, passed[waves], lanes, wrote]).astype(np.int64))

    def found(self) -> set[tuple[int, int]]:
        """Each wave and address."""
        rows = np.concatenate(self._rows)
        rows = rows[np.lexsort(rows[:, :4].T[::-1])]
        is_first = np.r_[True, (rows[1:, :3] != rows[:-1, :3]).any(axis=1)][: len(rows)]
        group = np.cumsum(is_first) - 1
        other_lanes = np.bincount(group, rows[:, 3] != rows[is_first, 3][group])
        shared = (other_lanes > 0) & (np.bincount(group, rows[:, 4]) > 0)
        return set(map(tuple, rows[is_first][shared, :2].tolist()))
