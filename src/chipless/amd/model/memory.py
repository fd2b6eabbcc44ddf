"""Every memory of a launch, in one address space. Each has 4 GB to itself, so an overrun hits nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from chipless.amd.model.float_uses import FloatUses
from chipless.amd.model.library import library
from chipless.amd.model.ordering import Ordering
from chipless.amd.model.pools import Pool
from chipless.amd.semantics.values import U8, U32, U64, Type
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges
from chipless.runtime.host_lines import HostCall

LARGEST_ARRAY = 1 << 31
MARGIN = 1 << 30
"""An array starts this far into its 4 GB, so a negative index still names it."""
NOWHERE, LDS, SCRATCH, KERNARG, DISPATCH, CONSTANTS = range(6)
ACTIONS = (
    *("load", "store", "xchg", "cmpxchg", "add", "sub", "min", "max", "umin", "umax", "and", "or", "xor"),
    *("uinc_wrap", "udec_wrap", "fadd", "fmin", "fmax", "fmin ieee", "fmax ieee", "fadd half", "fadd bfloat"),
    *("usub_cond", "usub_sat"),
)
CONFLICT = np.dtype([("lane", U32), ("wave", U32), ("place", U32), ("clash", U32)])
"""The lane of the later access, counted through all its waves, and then the earlier access."""
_CELL_WORDS, _SIGNAL_WORDS, _HISTORY_WORDS = 8, 4, 18
_WRITER, _PLACE = range(2)
"""The words of a cell that tell its last write."""
_ONLY_READ = 1 << 31
_REGION_WORDS, _WRITTEN, _HIGHEST = 16, 13, 15
_RUN = np.dtype([("row", np.int64, 4)])
_INDEX_MASK = 0xFFFFF
_LARGE = 1 << 20
"""An array of this size is taken to be only read, until the kernel writes it."""
_MOST_READERS = 255


class Clash(IntEnum):
    WITH_READ = 0
    WITH_WRITE = 1
    LOST_UPDATE = 2


class WrittenAfterAll(Exception):
    """A region was read with no cells to record it, so the launch must start again."""

    def __init__(self, index: int) -> None:
        self.index = index


class Owner(IntEnum):
    LAUNCH = 0
    WORKGROUP = 1
    LANE = 2


@dataclass
class Region:
    name: str
    data: Array
    """A row for each owner."""
    size: int
    undefined: Array | None = None
    """For each byte, the bits that nothing has written."""
    owner: Owner = Owner.LAUNCH
    writable_from: int = 0
    """The bytes before this are constant."""
    element: Type | None = None
    float_uses: FloatUses | None = None
    """Of an array whose pointer has no known type."""
    freed_by: HostCall | None = None
    start: int = 0
    shift: int = 2
    """Each cell is for 2**shift bytes. It narrows when an access needs that."""
    cells: Array | None = field(init=False, default=None)
    signals: Array | None = field(init=False, default=None)
    histories: Array | None = field(init=False, default=None)
    records: Pool | None = field(init=False, default=None)

    readers: Array | None = field(init=False, default=None)
    """In place of cells, which take eight times the room, while nothing has written."""

    def clear_cells(self, shift: int) -> None:
        self.shift, self.readers = shift, None
        self.cells = np.zeros(((self.data.size // 4 + 1) << 2 - shift, _CELL_WORDS), U32)

    def narrow(self, shift: int) -> None:
        times, self.shift = 1 << self.shift - shift, shift
        self.cells, self.signals, self.histories = (
            None if each is None else each.repeat(times, axis=0) for each in (self.cells, self.signals, self.histories)
        )
        if self.histories is not None and self.records:
            library().separate_histories(self.histories.ctypes.data, len(self.histories), times, self.records.address)

    def last_write(self, offset: int) -> tuple[int, int] | None:
        """The wave, and the address of its instruction."""
        cell = [0, 0] if self.cells is None else self.cells[offset >> self.shift].tolist()
        return (cell[_WRITER], cell[_PLACE]) if 0 < cell[_PLACE] < _ONLY_READ else None


class Outcome(NamedTuple):
    strays: Array
    """For each wave, how many of its lanes are out of bounds."""
    conflicts: Array | None
    outside: int
    first_outside: int
    any_undefined: int
    scratch_digest: int
    changed: int
    changed_globally: int
    signalled: int
    """An atomic changed something."""
    suspect: int
    """The start of a memory in which the quick test could not rule out a race."""
    contested: int
    """What an atomic gives some wave may depend on the order of waves."""
    writable: int
    exact: int
    """A memory that keeps its whole history was touched."""
    computed: int
    """What was read there had been worked out from loads, or from other lanes."""


class Request(NamedTuple):
    addresses: Array
    enabled: Array
    waves: Array
    words: Array
    undefined: Array
    size: int
    action: str
    atomic: bool
    asynchronous: bool
    answered: bool
    """The wave gets what memory held."""
    narrow: bool
    widened: bool = False
    """It may be an atomic on 8 or 16 bits, which a compiler does on their whole word."""
    may_update: bool = False
    computed: bool = False
    updates: Array | None = None
    """These three tell where the stored words come from. See provenance.py."""


def start_of(index: int) -> int:
    """LDS and scratch start at their apertures."""
    return index << 32 | MARGIN * (index > SCRATCH)


def index_of(addresses: Array) -> Array:
    return addresses >> 32 & _INDEX_MASK


def fresh(name: str, owner: Owner, owners: int, size: int) -> Region:
    data = np.zeros((owners, round_up(size, 16)), U8)
    return Region(name, data, size, ~data, owner)


class Memory:
    def __init__(
        self, ordering: Ordering, exact: frozenset[int], written: frozenset[int], shuffling: np.random.Generator | None
    ) -> None:
        """The indices of the regions that keep their whole history, and of those that are known to be written."""
        self._ordering, self._exact, self._written, self._shuffling = ordering, exact, written, shuffling
        self._readers: dict[int, int] = {}
        """A number for the address of each load."""
        self._only_read: set[int] = set()
        self._conflicts = Pool()
        self.on_access: Callable[[Request, Array], None] | None = None
        """Is also given how many barriers each wave has passed."""
        self.regions: list[Region] = []
        self.changes = self.scratch_digest = 0
        """How many writes have changed memory that waves share, and a checksum of the rest."""
        self._table = np.zeros((0, _REGION_WORDS), U64)

    def place(self, index: int, region: Region) -> int:
        if index == len(self.regions):
            self.regions.append(region)
            self._table = np.concatenate([self._table, np.zeros((1, _REGION_WORDS), U64)])
        region.start = start_of(index)
        if region.writable_from < region.size and region.owner != Owner.LANE:
            if region.owner == Owner.LAUNCH and region.size >= _LARGE and index not in self._written | self._exact:
                region.readers = np.zeros(region.size, U8)
                self._only_read.add(index)
            else:
                self._give_cells(index, region, region.shift)
        self.regions[index], self._table[index, _WRITTEN:] = region, (0, region.size, 0)
        self._describe(index)
        return region.start

    def _give_cells(self, index: int, region: Region, shift: int) -> None:
        region.clear_cells(shift)
        assert region.cells is not None
        if self._exact:
            region.signals = np.zeros((len(region.cells), _SIGNAL_WORDS), U32)
        if index in self._exact:
            region.histories, region.records = np.zeros((len(region.cells), _HISTORY_WORDS), U32), Pool()

    def region_at(self, address: int) -> Region:
        index = address >> 32 & _INDEX_MASK
        return self.regions[index if index < len(self.regions) else NOWHERE]

    def was_written(self, index: int) -> bool:
        return bool(self._table[index, _WRITTEN])

    def runs(self, index: int, *, with_reads: bool) -> Ranges:
        """Rows of start, stop, an instruction's address and a `Use`, in the first owner's bytes."""
        found = Pool()
        if self.regions[index].cells is not None:
            library().find_runs(self._table[index].ctypes.data, with_reads, found.address)
        elif with_reads and index in self._only_read:
            library().find_reads(self._table[index].ctypes.data, found.address)
        found.require_room()
        runs = np.zeros((0, 4), np.int64) if (rows := found.take(_RUN)) is None else rows["row"].copy()
        if index in self._only_read:
            runs[:, 2] = np.array([0, *self._readers])[runs[:, 2]]
        return runs

    def suspects(self, start: int) -> set[int]:
        """A memory that may hold a race, and the written arrays that are no larger, each of which may save a run."""
        suspect = self.region_at(start)
        alike = (index for index, each in enumerate(self.regions) if each.owner == suspect.owner)
        return {start >> 32, *(i for i in alike if self.was_written(i) and self.regions[i].size <= suspect.size)}

    def access(self, request: Request, time: int, place: int) -> Outcome:
        if self.on_access:
            self.on_access(request, self._ordering.passed)
        self._refine(request)
        (rows, lanes), strays = request.addresses.shape, np.zeros(len(request.waves), U32)
        orders = [
            self._shuffling.permutation(count).astype(U32) if self._shuffling else None for count in (rows, lanes)
        ]
        fields = [*map(_address, (*request[:5], request.updates, *orders, strays)), self._conflicts.address]
        fields += [rows, lanes, request.size, ACTIONS.index(request.action), time, place, request.atomic]
        fields += [request.asynchronous, lanes == 1, request.answered, request.may_update, request.computed]
        fields += [request.narrow, request.widened]
        fields += [self._reader(place) if self._only_read and request.action == "load" else 0]
        packed, out = np.array(fields, U64), np.zeros(len(Outcome._fields) - 2, U64)
        library().access_memory(
            self._table.ctypes.data, len(self.regions), self._ordering.address, packed.ctypes.data, out.ctypes.data
        )
        outcome = Outcome(strays, self._conflicts.take(CONFLICT) if self._exact else None, *out.tolist())
        if self._exact:
            for pool in (self._conflicts, *self._ordering.pools, *(each.records for each in self.regions)):
                if pool:
                    pool.require_room()
        self.changes += outcome.changed
        self.scratch_digest = (self.scratch_digest + outcome.scratch_digest) % (1 << 64)
        return outcome

    def _reader(self, place: int) -> int:
        """Any more loads than a byte can tell apart are put down to the last."""
        if place not in self._readers and len(self._readers) < _MOST_READERS:
            self._readers[place] = len(self._readers) + 1
        return self._readers.get(place, _MOST_READERS)

    def _refine(self, request: Request) -> None:
        """Give the regions that it reaches cells, and ones that are small enough."""
        needs_cells = self._only_read and (request.action != "load" or request.atomic)
        if not needs_cells and not (request.size | int(np.bitwise_or.reduce(request.addresses, axis=None))) & 3:
            return
        if not (used := request.addresses[request.enabled]).size:
            return
        low_bits = request.size | int(np.bitwise_or.reduce(used)) | 4
        shift, first = (low_bits & -low_bits).bit_length() - 1, int(used.min()) >> 32
        for index in [first & _INDEX_MASK] if first == int(used.max()) >> 32 else np.unique(index_of(used)).tolist():
            region = self.region_at(index << 32)
            if needs_cells and index in self._only_read:
                if self._table[index, _HIGHEST]:
                    raise WrittenAfterAll(index)
                self._only_read.remove(index)
            elif region.cells is None or shift >= region.shift:
                continue
            if self._table[index, _HIGHEST]:
                region.narrow(shift)
            else:
                self._give_cells(index, region, shift)
            self._describe(index)

    def _describe(self, index: int) -> None:
        region = self.regions[index]
        pointers = [*map(_address, (region.data, region.undefined, region.cells, region.signals, region.histories))]
        pointers += [region.records.address if region.records else 0, _address(region.readers)]
        layout = (region.start, region.size, region.data.shape[-1], region.owner, region.shift, region.writable_from)
        self._table[index, :_WRITTEN] = np.array([*pointers, *layout], U64)


def _address(array: Array | None) -> int:
    return 0 if array is None else array.ctypes.data
