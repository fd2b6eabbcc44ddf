"""A launch on the caller's arrays, which change only once it is over. Arrays that overlap stay overlapped."""

import ctypes
from collections.abc import Sequence

import numpy as np

from chipless.machine import poison, ranges
from chipless.machine.arrays import note_written
from chipless.machine.layouts import Array
from chipless.machine.storage import Bytes, Outcome, Placement, Storage
from chipless.report import InputError, Report
from chipless.runtime.arena import Arena

MOST_BYTES = 8 << 30


class ArrayLaunch:
    def __init__(self, arrays: Sequence[tuple[str, Array]], arena: Arena | None = None) -> None:
        """A worker cannot reach the caller's private memory, so it is sent the arrays, or copies in an arena."""
        self._arrays, self._arena = [array for _, array in arrays], arena
        self._copies: list[tuple[int, Bytes]] = []
        groups = _overlapping(self._arrays)
        if (total := sum(len(span) for span, _ in groups)) > MOST_BYTES:
            raise InputError(f"the arrays hold {total:,} bytes, and a launch takes at most {MOST_BYTES >> 30} GB")
        placed = {}
        for number, (span, members) in enumerate(groups, 1):
            starts, unwritten = {index: self._arrays[index].ctypes.data - span.start for index in members}, []
            for index, start in starts.items():
                if (mask := poison.unwritten_bytes(self._arrays[index])) is not None:
                    unwritten.append(ranges.from_mask(mask) + start)
            contents = _bytes_at(span, [self._arrays[index] for index in members])
            storage = Storage(number, contents, 0, len(span), ranges.union(*unwritten))
            if arena:
                storage = storage._replace(file=arena.file, offset=arena.reserve(len(span)), in_place=True)
                self._copies.append((storage.offset, contents))
            for index, start in starts.items():
                name, array = arrays[index]
                placed[index] = Placement(name, storage, start, array.nbytes, array.itemsize)
        self.placements = [placed[index] for index in range(len(arrays))]
        """In the order of the arrays."""
        self.host_addresses = [range(each.ctypes.data, each.ctypes.data + each.nbytes) for each in self._arrays]

    @property
    def storages(self) -> list[Storage]:
        return [each.storage for each in self.placements]

    def fill_arena(self) -> None:
        """Before each run, since a run changes it."""
        for offset, contents in self._copies:
            assert self._arena
            self._arena.write(offset, contents)

    def finish(self, outcome: Outcome) -> Report:
        """Update the arrays that the kernel wrote, all of them or none."""
        written = {number: each.writers for number, each in outcome.footprints.items()}
        written = {number: writers for number, writers in written.items() if len(writers.runs)}
        updates = [
            pair for pair in zip(self._arrays, self.placements, strict=True) if pair[1].storage.number in written
        ]
        writable = {place.storage.number for array, place in updates if array.flags.writeable}
        for _, place in updates:
            if place.storage.number not in writable:
                raise InputError(f"the kernel wrote to {place.name}, which is a read-only array. No array was changed")
        for array, place in (pair for pair in updates if pair[0].flags.writeable):
            footprint, contents = outcome.footprints[place.storage.number], _bytes_of(array)
            for start, data in footprint.patches:
                inside = data[max(place.start - start, 0) : max(place.start + place.size - start, 0)]
                contents[max(start - place.start, 0) :][: inside.size] = inside
            if self._arena:
                runs = written[place.storage.number].runs
                start, stop = max(int(runs[0, 0]), place.start), max(int(runs[-1, 1]), place.start)
                self._arena.read(place.storage.offset + start, contents[start - place.start : stop - place.start])
            note_written(array)
            if poison.is_tracked(array):
                untouched = ranges.difference(place.storage.undefined, written[place.storage.number].runs)
                whole = ranges.single(place.start, place.start + place.size)
                undefined = ranges.intersection(ranges.union(untouched, footprint.undefined), whole)
                poison.mark_unwritten(array, ranges.to_mask(undefined - place.start, place.size))
        outcome.report.writers = [(array.ctypes.data - at.start, written[at.storage.number]) for array, at in updates]
        return outcome.report


def _bytes_at(span: range, arrays: list[Array]) -> Bytes:
    """The memory under some arrays, which it keeps alive."""
    memory = (ctypes.c_uint8 * len(span)).from_address(span.start)
    memory.arrays = arrays  # type: ignore[attr-defined]
    return np.frombuffer(memoryview(memory), np.uint8)


def _overlapping(arrays: Sequence[Array]) -> list[tuple[range, list[int]]]:
    """The addresses under each group of arrays, and which arrays those are."""
    groups: list[tuple[range, list[int]]] = []
    for index, array in sorted(enumerate(arrays), key=lambda item: item[1].ctypes.data):
        start = array.ctypes.data
        span, members = groups.pop() if groups and start in groups[-1][0] else (range(start, start), [])
        groups.append((range(span.start, max(span.stop, start + array.nbytes)), [*members, index]))
    return groups


def _bytes_of(array: Array) -> Bytes:
    return np.asarray(array).reshape(-1).view(np.uint8)
