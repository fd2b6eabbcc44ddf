"""The host's memory behind the L1s, which a worker keeps from one launch to the next. l1_pages.h says why."""

from collections.abc import Iterable

from chipless.machine import poison
from chipless.machine.storage import Bytes
from chipless.tensix.chips import Coordinates
from chipless.tensix.model.library import functions
from chipless.tensix.model.memories import L1

_MOST_KEPT = 24 << 20

_spare: dict[tuple[Coordinates, int], tuple[Bytes, int]] = {}
"""By core and size, an L1 and how much of it is in memory."""


def take(core: Coordinates, size: int) -> Bytes:
    """An L1 that nothing has written."""
    return spare[0] if (spare := _spare.pop((core, size), None)) else poison.filled_when_touched(size)


def give_back(l1s: Iterable[tuple[Coordinates, Bytes, int]]) -> None:
    """Each comes with its core and its place. Nothing may look at them again."""
    room = _MOST_KEPT - sum(kept for _, kept in _spare.values())
    for core, data, place in l1s:
        if (kept := functions["wipe"](place, L1.POISON)) <= room:
            _spare[core, data.size], room = (data, kept), room - kept
