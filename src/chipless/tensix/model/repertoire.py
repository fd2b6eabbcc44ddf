"""The plans that a worker keeps from one launch to the next, with all that they refer to.

A plan holds nothing else of the launch that recorded it, so it serves whenever its kernel runs on a core of that kind.
"""

from array import array
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from chipless.machine.plans import Plans
from chipless.tensix.chips import NOC_COORDINATE_BITS
from chipless.tensix.model.cells import Numberings
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.recording import WORD_BYTES, Recorder
from chipless.tensix.model.signals import SignalSites

_MOST_VARIANTS = 160
_MOST_PLANS, _MOST_KINDS = 1500, 10_000


class Variants:
    """The plans of one shape, which differ in their guards."""

    def __init__(self, patience: int) -> None:
        self.shared = array("q", [0, 0, patience, 0])
        self.kept: list[object] = []
        self.set_up: Callable[[Any], None] | None = None
        """What a thread of this kind lacks, before its request can have a plan."""

    def add(self, recorded: Recorder | None) -> bool:
        """Returns whether it did. If not, the next try comes much later."""
        self.shared[1] = 0
        if recorded is None or len(self.kept) == _MOST_VARIANTS:
            self.shared[2] *= 4
            return False
        self.kept.append((plan := recorded.encode(), recorded.kept))
        plan[0], self.shared[0] = self.shared[0], plan.buffer_info()[0]
        return True


class Repertoire:
    def __init__(self, grid: Grid) -> None:
        self.plans: dict[Hashable, Plans] = {}
        """For each kernel."""
        self.variants: dict[int, Variants] = {}
        """By address."""
        self.numberings, self.sites = Numberings(), SignalSites()
        self.cells_at = array("q", bytes(WORD_BYTES << 2 * NOC_COORDINATE_BITS))
        """By packed coordinates, where the cells of each core of the present launch begin."""
        self.outgoing = np.empty(grid.chip.l1_size, np.uint8)
        """Room for the bytes of a multicast."""
        self.is_full, self._recorded = False, 0

    def review(self, variants: Variants) -> None:
        """After it has got a plan. Too many would cost memory, and leave none for a later launch's guards."""
        self._recorded += 1
        self.is_full |= self._recorded > _MOST_PLANS or len(variants.kept) > _MOST_VARIANTS // 2


_kept: dict[Grid, Repertoire] = {}


def for_launch(grid: Grid) -> Repertoire:
    if not (kept := _kept.get(grid)) or kept.is_full or len(kept.numberings[None]) > _MOST_KINDS:
        kept = _kept[grid] = Repertoire(grid)
    kept.sites.clear()
    np.frombuffer(kept.cells_at, np.int64).fill(0)
    return kept
