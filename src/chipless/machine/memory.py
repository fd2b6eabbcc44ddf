"""Memories, and the checks that every read and write passes through: bounds, races and definedness."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine import poison, ranges
from chipless.machine.clocks import Clock, Engine, Owner
from chipless.machine.data import Data
from chipless.machine.layouts import Layout, Strided, contiguous
from chipless.machine.native_clocks import NativeClock, NativeEngine
from chipless.machine.ranges import Ranges
from chipless.machine.scalars import BYTE
from chipless.machine.shadow import NEVER_WRITTEN, Conflict, Origins, Shadow, Writing, Written
from chipless.machine.storage import PATCH_GAP, Bytes, Footprint, Storage
from chipless.machine.watchpoints import Watcher
from chipless.report.memory_use import Writers
from chipless.toolchain.lines import Site

_HOST = (0, 0, 0)
_CHUNK = 1 << 22
_LARGE = 500_000


class Window(NamedTuple):
    """A named range of a memory. An access through it must stay inside it."""

    name: str
    data: NDArray[np.uint8]
    history: int
    """The memory's handle in the shadow."""
    start: int
    size: int


class Access(NamedTuple):
    engine: Engine
    site: Site
    time: int
    wrote: bool


class Race(NamedTuple):
    """Two accesses that nothing orders, in the order they ran, and an address in the window that both touch."""

    first: Access
    second: Access
    window: Window
    address: int
    readers: frozenset[Owner] = frozenset()
    """The cores that have read the bytes that the second access writes."""


class Origin(NamedTuple):
    """Where an undefined value arose: a read of never-written bytes, or a write of unspecified padding."""

    access: Access
    memory: str
    address: int
    neighbour: Access | None
    """The latest write to the other bytes of the same read, which often should have covered these too."""


class OutOfBounds(Exception):
    def __init__(self, window: Window, span: range, writing: bool) -> None:
        self.window, self.span, self.writing = window, span, writing


class MemorySystem:
    def __init__(self, shadow: Shadow, sites: list[Site], on_race: Callable[[Race], bool]) -> None:
        """`on_race` returns True if the target has an order between the accesses that no clock shows."""
        self.watcher: Watcher | None = None
        self._shadow = shadow
        self._sites = sites
        self._on_race = on_race
        self.engines: list[NativeEngine] = []
        """Each one's number is one more than its index."""
        self._origins: list[Origin] = []
        self._origin_numbers: dict[tuple[Site, str], int] = {}

    def add_engine(self, core: Owner, name: str, *, in_order: bool, clock: Clock | None = None) -> NativeEngine:
        """It may share another's clock."""
        number = len(self.engines) + 1
        address = self._shadow.add_engine(number, in_order=in_order)
        self.engines.append(engine := NativeEngine(address, number, core, name, in_order=in_order))
        engine.clock = clock or NativeClock()
        return engine

    def retire(self, engine: Engine, *, may_be_followed: bool) -> None:
        """Forget what only a running engine needs. Its accesses stay on record.

        Of several ended engines that no signal can lead from, one is enough to show a race.
        """
        engine.clock.clear()
        if not may_be_followed:
            self._shadow.retire(engine.id)

    def disown(self, engine: Engine) -> None:
        """Another process runs it, so footprints are to leave it out."""
        self._shadow.disown(engine.id)

    def allocate(self, name: str, size: int, *, holds_results: bool = True) -> Window:
        """A memory that nothing has written. An unchecked launch keeps no record of one that holds no results."""
        data = (poison.filled_when_touched if size > _LARGE else poison.filled)(size)
        return self.allocate_in(name, data, holds_results=holds_results)

    def allocate_in(self, name: str, data: Bytes, *, holds_results: bool) -> Window:
        """The same, in bytes that are full of poison."""
        history = self._shadow.add(data.size, ranges.single(0, data.size), holds_results=holds_results)
        return Window(name, data, history, 0, data.size)

    def adopt(self, storage: Storage) -> Window:
        """An allocation of the device. Only the pages that are touched cost anything."""
        return Window("", storage.map(), self._shadow.add(storage.size, storage.undefined), 0, storage.size)

    def preload(self, window: Window, address: int, data: Bytes, undefined: Ranges = ranges.NONE) -> None:
        """Put the host's data into an on-chip memory, before anything runs."""
        at = window.start + address
        window.data[at : at + data.size] = data
        origins = ranges.to_mask(undefined, data.size) * np.uint32(NEVER_WRITTEN) if len(undefined) else None
        self._shadow.write(window.history, at, contiguous(BYTE, data.size), _HOST, origins)

    def free(self, window: Window) -> None:
        self._shadow.remove(window.history)

    def read(self, engine: Engine, site: Site, window: Window, address: int, layout: Layout) -> Data:
        """The values may be a view, which the next write to the same bytes changes."""
        at = _inside(window, address, layout, writing=False)
        writes, undefined = self._shadow.read(window.history, at, layout, (engine.id, engine.time, site.index))
        if writes:
            self._check_order(writes, engine, site, window, wrote=False)
        values = layout.load(window.data, at)
        return Data(values, self._origins_of(engine, site, window, address, layout, writes) if undefined else None)

    def peek(self, engine: Engine, site: Site, window: Window, address: int, layout: Layout) -> Data:
        """The read that is part of an atomic write. It leaves no record."""
        at = _inside(window, address, layout, writing=True)
        origins = self._origins_of(engine, site, window, address, layout, [])
        return Data(layout.load(window.data, at), origins if origins.any() else None)

    def write(
        self,
        engine: Engine,
        site: Site,
        window: Window,
        address: int,
        layout: Layout,
        data: Data,
        how: Writing = Writing.ALONE,
    ) -> bool:
        """Returns whether any of the bytes was undefined before."""
        at, by = _inside(window, address, layout, writing=True), (engine.id, engine.time, site.index)
        origins = None if data.origins is None else np.broadcast_to(data.origins, layout.shape)
        earlier, was_undefined = self._shadow.write(window.history, at, layout, by, origins, how)
        if earlier:
            self._check_order(earlier, engine, site, window, wrote=True)
        layout.store(window.data, at, data.values)
        if self.watcher:
            self.watcher.record(site, engine.core.name, window.name, address, layout.load(window.data, at))
        return was_undefined

    def judge(self, conflicts: int, engine: Engine, site: Site, window: Window, *, wrote: bool) -> None:
        """For an access that native code has just recorded, and found unordered."""
        self._check_order(self._shadow.conflicts(conflicts), engine, site, window, wrote)

    def last_writes(self, window: Window, address: int, size: int) -> list[Access]:
        """Each engine's latest write to these bytes, which must lie in the window's memory."""
        writes = self._shadow.last_writes(window.history, window.start + address, contiguous(BYTE, size))
        return [self.access(*each[:4]) for each in writes]

    def never_written(
        self, engine: Engine, site: Site, window: Window, address: int, neighbour: Access | None = None
    ) -> int:
        """The mark for what this engine finds at an address that nothing has written."""
        return self.origin_number(Origin(Access(engine, site, engine.time, False), window.name, address, neighbour))

    def origin_number(self, origin: Origin) -> int:
        """The mark for undefined values. All that arise at one site share the first one's."""
        key = (origin.access.site, origin.memory)
        if key not in self._origin_numbers:
            self._origins.append(origin)
            self._origin_numbers[key] = len(self._origins)
        return self._origin_numbers[key]

    def known_origin(self, site: Site, memory: str) -> int:
        """The mark that undefined values have got there, or 0 if none has arisen yet."""
        return self._origin_numbers.get((site, memory), 0)

    def origin(self, number: int) -> Origin:
        return self._origins[number - 1]

    def census(self, window: Window) -> list[Written]:
        """Of what the engines have left in the window's whole memory, at least what is undefined or was read back."""
        return self._shadow.census(window.history)

    def writers(self, window: Window) -> Writers:
        """Its places are bare lines."""
        which, accesses = self._accessors(runs := self._runs(window))
        return Writers(np.column_stack([runs[:, :2], which]), tuple(site.bare_location for _, site in accesses))

    def footprint(self, window: Window, *, reads: bool, gap: int | None = PATCH_GAP) -> Footprint:
        """Counted from the window's start. Reads matter only where other work may be under way."""
        if not len(runs := self._runs(window, reads=reads)):
            return Footprint(runs[:, :4], ())
        which, accesses = self._accessors(runs)
        places = tuple(site.locate("", engine.core.name, engine.name) for engine, site in accesses)
        data, undefined = window.data[window.start :][: window.size], runs[runs[:, 5] != 0, :2]
        return Footprint.of(data, np.column_stack([runs[:, :2], which, runs[:, 4]]), places, undefined, gap)

    def was_only_read(self, window: Window) -> bool:
        """Of the window's whole memory."""
        return self._shadow.was_only_read(window.history)

    def bytes_written(self, window: Window) -> int:
        return ranges.total(self._runs(window))

    def access(self, engine: int, time: int, site: int, wrote: int) -> Access:
        """From the numbers that native code has for them."""
        return Access(self.engines[engine - 1], self._sites[site], time, bool(wrote))

    def writer_of(self, written: Written) -> Access:
        return self.access(written.writer, written.time, written.site, True)

    def reader_of(self, written: Written) -> Access | None:
        return self.access(written.reader, 0, written.read_site, False) if written.reader else None

    def origins(self, window: Window) -> Iterator[tuple[int, Origins]]:
        """The origin of each byte, a part at a time, with the address of that part."""
        for start in range(0, window.size, _CHUNK):
            layout = Strided(BYTE, (min(_CHUNK, window.size - start),), (1,))
            yield start, self._shadow.origins(window.history, window.start + start, layout)

    def _runs(self, window: Window, *, reads: bool = False) -> Ranges:
        whole = self._shadow.runs(window.history, reads=reads)
        if window.size == window.data.size:
            return whole
        runs = ranges.intersection(whole, ranges.single(window.start, window.start + window.size))
        runs[:, :2] -= window.start
        return runs

    def _accessors(self, runs: Ranges) -> tuple[ranges.Indices, list[tuple[Engine, Site]]]:
        keys = runs[:, 2] << 32 | runs[:, 3]
        numbers = sorted(set(keys.tolist()))
        which = np.array(numbers, np.int64).searchsorted(keys)
        return which, [(self.engines[(key >> 32) - 1], self._sites[key & 0xFFFFFFFF]) for key in numbers]

    def _origins_of(
        self, engine: Engine, site: Site, window: Window, address: int, layout: Layout, writes: list[Conflict]
    ) -> Origins:
        origins = self._shadow.origins(window.history, window.start + address, layout)
        if (never := origins == NEVER_WRITTEN).any():
            latest = max(writes, key=_time, default=None)
            neighbour = self.access(*latest[:4]) if latest else None
            first = address + layout.offset_of(int(never.argmax()))
            origins[never] = self.never_written(engine, site, window, first, neighbour)
        return origins

    def _check_order(self, earlier: list[Conflict], engine: Engine, site: Site, window: Window, wrote: bool) -> None:
        clock, itself = engine.clock, engine.id if engine.in_order else 0
        for other, time, other_site, other_wrote, at in sorted(earlier, key=_time, reverse=True):
            if other == itself or clock[other] >= time:
                continue
            first = self.access(other, time, other_site, other_wrote)
            readers = frozenset(self.engines[each[0] - 1].core for each in earlier if not each[3])
            if self._on_race(Race(first, Access(engine, site, engine.time, wrote), window, at - window.start, readers)):
                continue
            # Go on as if the missing signal were there, so that one cause is reported once.
            if first.engine is engine:
                clock.advance(other, engine.time - 1)
            else:
                engine.acquire(first.engine.release())


def _inside(window: Window, address: int, layout: Layout, *, writing: bool) -> int:
    if address + layout.low < 0 or address + layout.high > window.size:
        raise OutOfBounds(window, range(address + layout.low, address + layout.high), writing)
    return window.start + address


def _time(conflict: Conflict) -> int:
    return conflict[1]
