"""Each core's L1 and the DRAM banks, with what lies where, and the bounds that an access must keep."""

import bisect
import functools
import pickle
from array import array
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from chipless.machine import poison
from chipless.machine.faults import Fault
from chipless.machine.memory import MemorySystem, Window
from chipless.machine.storage import Placement, Storage
from chipless.machine.windows import Windows
from chipless.report.memory_use import MemoryMap, Span
from chipless.report.text import counted
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, WORD
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.pages import Banks
from chipless.tensix.model.recording import ask, do, look_up, now, only_in_python
from chipless.toolchain.isolation import SharedFile

PLACE_WORDS = 13
"""Of a Place of places.h, which begins with a memory's history and its bytes."""
_START, _STOP, _IS_FREED, _EXTENTS = range(PLACE_WORDS, PLACE_WORDS + 4)
"""The words of a Buffer there."""

_pickled = WeakKeyDictionary[Banks, bytes]()


class Allocation(NamedTuple):
    """What a launch needs to know of a buffer. Its storage holds the banks one after another."""

    name: str
    address: int
    paging: Banks
    """A Paging, if the buffer's shape and format are known."""
    storage: Storage
    freed: bool = False
    """ttnn moves a tensor by freeing it first. Until that has run, reads find its bytes, even under a new buffer."""


class Allocations(Sequence[Allocation]):
    """All that are live. A launch reaches few, so they travel to its worker in a form that is quick to pickle."""

    def __init__(self, file: SharedFile, allocations: Iterable[Allocation]) -> None:
        self._file, self._unpacked, self._places, self._rest = file, dict[int, Allocation](), [], []
        for name, address, paging, (number, _, offset, size, undefined, _), freed in allocations:
            self._places.append((address, paging.bank_bytes, paging.in_dram, freed))
            pickled = _pickled.get(paging) or _pickled.setdefault(paging, pickle.dumps(paging))
            self._rest.append((name, pickled, number, offset, size, undefined[:, :2].tobytes()))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Allocation:  # type: ignore[override]
        if index not in self._unpacked:
            (address, *_, freed), (name, paging, number, offset, size, table) = self._places[index], self._rest[index]
            storage = Storage(number, self._file, offset, size, np.frombuffer(table, np.int64).reshape(-1, 2))
            self._unpacked[index] = Allocation(name, address, pickle.loads(paging), storage, freed)
        return self._unpacked[index]

    @functools.cached_property
    def in_l1(self) -> dict[int, Allocation]:
        """By index."""
        return {index: self[index] for index, (_, _, in_dram, _) in enumerate(self._places) if not in_dram}

    def in_dram(self, *, freed: bool) -> list[tuple[int, int, int]]:
        """In order: the addresses at which each starts and stops in its banks, and its index."""
        return sorted(
            (address, address + size, index)
            for index, (address, size, in_dram, is_freed) in enumerate(self._places)
            if in_dram and is_freed == freed
        )


class L1:
    POISON = int(poison.filled(WORD).view(np.uint32)[0])
    """What a word holds until it is written."""

    def __init__(self, window: Window, regions: list[Span]) -> None:
        """The regions are in order."""
        self.window, self._regions = window, regions

    def as_map(self, core: str) -> MemoryMap:
        return MemoryMap(f"L1 of {core}", self.window.size, tuple(self._regions))

    def region_at(self, address: int) -> Span | None:
        index = bisect.bisect_right(self._regions, address, key=attrgetter("start")) - 1
        return self._regions[index] if index >= 0 and address < self._regions[index].stop else None

    def require_inside(self, address: int, size: int, *, writing: bool, base: int | None = None) -> None:
        """A write stays in the region where it starts. With a `base`, any access stays in that address's region."""
        problem = None
        if address + size > self.window.size:
            problem = f"past its end at {self.window.size:#x}"
        elif region := (writing or base is not None) and self.region_at(address if base is None else base):
            if address + size > region.stop:
                problem = f"{counted(address + size - region.stop, 'byte')} past the end of {region.label}"
        elif writing and (number := MEMORY_MAP.semaphore_at(address)) is not None:
            message = f"semaphore {number} is written, but the program does not create it"
            fix = "call program.semaphore() once for each semaphore, and pass the kernel the .id of each."
            raise Fault(rules.SEMAPHORE_UNDECLARED, message, fix, address=address, cause=("undeclared", number))
        elif writing and address < MEMORY_MAP.first_free:
            problem = "which belongs to the firmware"
        if problem:
            verb = "write" if writing else "read"
            fix = "check the address, the size and any tile index against the pages that were reserved or waited for."
            fix += "\nA missing cb_push_back also does this, as each pack_tile moves on by a page." * writing
            message = f"a {verb} of L1 {address:#x}..{address + size:#x}, {problem}"
            raise Fault(rules.L1_OUT_OF_BOUNDS, message, fix, address=address)


class Dram:
    def __init__(self, memory: MemorySystem, grid: Grid, allocations: Allocations) -> None:
        self._banks_at, self._offsets = grid.banks_at, grid.bank_offsets
        self._buffers: dict[int, array[int]] = {}
        """Those that have been reached, by index, as native code has them."""
        self._indices: dict[int, int] = {}
        self.located = 0
        """The place of the buffer that `locate` last found."""
        self.reached = Windows(memory, self._placement)
        self._placed, self._freed = allocations.in_dram(freed=False), allocations.in_dram(freed=True)
        self._starts, self._allocations = [start for start, _, _ in self._placed], allocations

    def bank_at(self, coordinates: int) -> tuple[int, int] | None:
        """By packed coordinates: its number, and the address at which it begins."""
        if not (number := look_up(self._banks_at.buffer_info()[0], coordinates)):
            return None
        return (bank := number - 1), look_up(self._offsets.buffer_info()[0], bank)

    def has_buffer_before(self, address: int) -> bool:
        return bisect.bisect_right(self._starts, address) > 0

    def locate(self, bank: int, address: int, size: int, *, writing: bool) -> tuple[Window, int]:
        """The buffer that holds these bytes of a bank, and their place in its window."""
        if now.recorder and (buffer := ask("buffer_at", address)) and not (writing and look_up(buffer, _IS_FREED)):
            index = now.recorder.owner_of(buffer, self._indices)
        else:
            only_in_python()
            if (index := self._index_at(address, writing=writing)) < 0:
                fix = (
                    "check that the kernel is given the buffer's .address, and reads its arguments in the right order."
                )
                raise _outside(bank, address, size, "in no buffer", fix)
            buffer = self._buffer(index).buffer_info()[0]
        offset, self.located = address - look_up(buffer, _START), buffer
        if offset + size > look_up(buffer, _EXTENTS + 2 * bank + 1):
            only_in_python()
            fix = "check the page number against the buffer's pages, and the page size against its format."
            raise _outside(bank, address, size, f"past the end of {self._allocations[index].name}", fix)
        return self.reached.windows[index], look_up(buffer, _EXTENTS + 2 * bank) + offset

    def _index_at(self, address: int, *, writing: bool) -> int:
        position = bisect.bisect_right(self._starts, address) - 1
        found = self._placed[position][2] if position >= 0 else -1
        for start, stop, index in () if writing else self._freed:
            found = index if start <= address < stop else found
        return found

    def _buffer(self, index: int) -> "array[int]":
        """Plans find it by its addresses from now on, unless another buffer has some of those too."""
        if index not in self._buffers:
            (_, start, paging, _, freed), window = self._allocations[index], self.reached.window(index)
            assert window
            extents, stop = [0, 0] * len(self._offsets), start + paging.bank_bytes
            for slot, (bank, _) in reversed([*enumerate(paging.banks)]):
                extents[2 * bank : 2 * bank + 2] = slot * paging.bank_bytes, paging.used_bytes[slot]
            place = window.history, window.data.ctypes.data, *[0] * (PLACE_WORDS - 2)
            self._buffers[index] = buffer = array("q", [*place, start, stop, freed, *extents])
            if not any(start < end and at < stop and other != index for at, end, other in self._placed + self._freed):
                self._indices[buffer.buffer_info()[0]] = index
                do("add_buffer", buffer.buffer_info()[0])
        return self._buffers[index]

    def _placement(self, index: int) -> Placement:
        name, _, _, storage, _ = self._allocations[index]
        return Placement(name, storage, 0, storage.size)


def _outside(bank: int, address: int, size: int, where: str, fix: str) -> Fault:
    message = f"{address:#x}..{address + size:#x} in DRAM bank {bank} is {where}"
    return Fault(rules.DRAM_OUT_OF_BOUNDS, message, fix, address=address)
