"""How a launch meets device memory, on every target: it maps what it needs, and answers with a footprint.

The mapping is private and copy-on-write. So a launch copies only the pages that it writes, it can start again from its
inputs, and one that is lost half way has changed nothing.
"""

import mmap
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine import ranges
from chipless.machine.ranges import Ranges
from chipless.report import Location, Report
from chipless.report.memory_use import Writers
from chipless.toolchain.isolation import SharedFile
from chipless.toolchain.memory_files import HUGE_PAGE, mapped_for_huge_pages

Bytes = NDArray[np.uint8]

# Allocations lie this far apart, so that any address tells which one its pointer came from.
_SPACING_BITS = 36
_MAP_NORESERVE = 0x4000
# Writes this close together travel as one piece, with the unchanged bytes between them.
PATCH_GAP = 1 << 14


def address_of(index: int) -> int:
    return (index + 1) << _SPACING_BITS


def array_at(address: int) -> tuple[int, int]:
    """The index of the array nearest to an address, and the offset from its start. Index -1 is the null pointer."""
    index = ((address + (1 << _SPACING_BITS - 1)) >> _SPACING_BITS) - 1
    return index, address - address_of(index)


class Storage(NamedTuple):
    """An allocation as it is when a launch starts."""

    number: int
    file: SharedFile | Bytes
    """For a launch that runs in the caller's process, this may be the caller's own bytes."""
    offset: int
    size: int
    undefined: Ranges
    in_place: bool = False
    """Whether the file is a copy that serves only this launch, which writes to it and sends no patches."""

    def view(self) -> Bytes:
        """Only to be read."""
        return self.file if isinstance(self.file, np.ndarray) else self.map()

    def map(self) -> Bytes:
        if isinstance(self.file, np.ndarray):
            return self.file.copy()
        if not self.size:
            return np.zeros(0, np.uint8)
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE if self.in_place else mmap.MAP_PRIVATE | _MAP_NORESERVE
        if self.in_place and self.size >= HUGE_PAGE:
            return mapped_for_huge_pages(self.file.descriptor, self.offset, self.size, flags)
        return np.frombuffer(mmap.mmap(self.file.descriptor, self.size, flags, offset=self.offset), np.uint8)


class Placement(NamedTuple):
    """What a kernel's pointer may reach: an allocation, or one of several arrays that overlap in it."""

    name: str
    storage: Storage
    start: int
    size: int
    itemsize: int = 1


class Use(IntEnum):
    """Two accesses conflict unless both are reads or both are atomic."""

    READ = 0
    ATOMIC = 1
    WRITE = 2


class Footprint(NamedTuple):
    """What one launch did to one allocation."""

    runs: Ranges
    """Rows of start, stop, an index into `places`, and a Use."""
    places: Sequence[Location]
    undefined: Ranges = ranges.NONE
    """The written bytes whose values are undefined."""
    patches: tuple[tuple[int, Bytes], ...] = ()
    """The new contents, each part after its offset."""

    @staticmethod
    def of(
        data: Bytes,
        runs: Ranges,
        places: Sequence[Location],
        undefined: Ranges = ranges.NONE,
        gap: int | None = PATCH_GAP,
    ) -> "Footprint":
        """`data` is the whole allocation, as the launch leaves it. With no gap, there are no patches."""
        written = runs.compress(runs[:, 3] != Use.READ, axis=0)
        pieces = [] if gap is None else ranges.union(written, gap=gap).tolist()
        patches = tuple((start, data[start:stop]) for start, stop in pieces)
        return Footprint(
            runs,
            places,
            ranges.intersection(undefined, ranges.union(written)) if len(undefined) else undefined,
            patches,
        )

    @staticmethod
    def joined(parts: list[tuple[int, "Footprint"]]) -> "Footprint":
        """Each part is moved by its offset."""
        runs, places, undefined, patches = [], list[Location](), [], []
        for offset, part in sorted(parts, key=lambda pair: pair[0]):
            runs.append(part.runs + np.array([offset, offset, len(places), 0]))
            places += part.places
            undefined.append(part.undefined + offset)
            patches += [(start + offset, data) for start, data in part.patches]
        return Footprint(np.concatenate(runs), tuple(places), ranges.union(*undefined), tuple(patches))

    @property
    def writers(self) -> Writers:
        return Writers(self.runs.compress(self.runs[:, 3] != Use.READ, axis=0)[:, :3], tuple(self.places))


class Outcome(NamedTuple):
    report: Report
    footprints: dict[int, Footprint]
    """By the number of each allocation that the launch touched."""
    finished: bool = True
    """False if a fault stopped any part of the kernel."""
    recorded: tuple[Any, ...] = ()
    """What the target can estimate the launch's time from."""
    unplanned: int = 0
    """How many instructions ran as their Python functions, where the target counts that."""
