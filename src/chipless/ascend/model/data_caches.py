"""The scalar units' caches of GM. Copies do not go through them, and no hardware keeps them coherent.

The model's stores reach GM at once, so that a faulty kernel still gives the numbers that its author meant. What is kept
here is which lines each cache holds, and since when, to tell where the chip would lose a store or load an old value.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from chipless.ascend import rules
from chipless.ascend.chips import CACHE_LINE, CACHE_LINES
from chipless.ascend.model.contention import Contention
from chipless.ascend.model.core import Core
from chipless.ascend.model.extents import Extent
from chipless.ascend.model.polling import PolledWords
from chipless.machine.clocks import Clock, Engine
from chipless.machine.faults import Fault
from chipless.machine.log import locate
from chipless.machine.memory import Access
from chipless.machine.simulation import Simulation
from chipless.report.cures import Where, inserting
from chipless.report.findings import Location

_WHOLE_CACHE = "dcci((__gm__ void*)0, ENTIRE_DATA_CACHE);"
_DCCI = "dcci, or DataCacheCleanAndInvalid,"


@dataclass(slots=True)
class _Stores:
    """One core's stores to one line, until they have reached GM."""

    latest: Access
    cached: bool
    bytes: int = 0
    landed: int | None = None
    """The time of the dcci, or for an uncached store of the dsb."""
    awaited_by: list[Access] = field(default_factory=list)

    def precede(self, engine: Engine) -> bool:
        stores = self.latest.engine
        return self.latest.time <= (engine.time if engine.core is stores.core else engine.clock[stores.id])

    def have_landed_by(self, clock: Clock) -> bool:
        return self.landed is not None and clock[self.latest.engine.id] >= self.landed


@dataclass(slots=True)
class _Line:
    filled: int
    clock: Clock
    """What the core knew then."""
    stores: _Stores | None = None


class DataCaches:
    def __init__(self, simulation: Simulation, polled_words: PolledWords, contention: Contention) -> None:
        self._simulation, self._polled_words, self._contention = simulation, polled_words, contention
        self._caches: dict[Core, dict[tuple[int, int], _Line]] = {}
        """By memory and line, the one used longest ago first."""
        self._stores: dict[int, dict[int, dict[Core, _Stores]]] = {}
        self._uncached: dict[Core, list[_Stores]] = {}
        self._only_writer: dict[int, Engine | None] = {}
        """For each memory that a scalar unit has stored to. None if several have."""

    def holds(self, core: Core, extent: Extent) -> bool:
        return (extent.window.history, extent.lines.start) in self._caches.get(core, ())

    def fill(self, access: Access, extent: Extent) -> list[_Line]:
        core = _core(access)
        cache, lines = self._caches.setdefault(core, {}), []
        for number in extent.lines:
            key = extent.window.history, number
            lines.append(cache.pop(key) if key in cache else _Line(access.time, core.scalar.release()))
            cache[key] = lines[-1]
        while len(cache) > CACHE_LINES:
            self._drop(core, next(iter(cache)))
        return lines

    def check_read(self, read: Access, extent: Extent, *, scalar: bool) -> None:
        """Bytes that a scalar unit has stored must have left it. A read that does not follow the store is a race."""
        core, history = _core(read), extent.window.history
        if scalar and self._is_private(core, extent):
            return
        for line, stores in self._stores_under(extent):
            own = _core(stores.latest) is core
            if (own and (scalar or not stores.cached)) or stores.have_landed_by(read.engine.clock):
                continue
            if not (stores.precede(read.engine) and (shared := stores.bytes & extent.bytes_in(line))):
                continue
            position = line * CACHE_LINE + (shared & -shared).bit_length() - 1
            if not self._polled_words.is_waiting(core, history, position):
                self._report_unlanded(stores, read, f"{extent.window.name} {position - extent.window.start:#x}")
            elif stores.cached and not stores.awaited_by:
                stores.awaited_by.append(read)

    def check_cached_load(self, load: Access, extent: Extent) -> None:
        if not self._is_private(_core(load), extent):
            line = self._caches[_core(load)][extent.window.history, extent.lines.start]
            for write in self._simulation.memory.last_writes(extent.window, extent.address, extent.size):
                ordered = write.engine.core is load.engine.core or load.engine.clock[write.engine.id] >= write.time
                if ordered and _is_missed(line, load, write):
                    self.report_stale(load, extent, _at(write, "wrote it"))

    def report_stale(self, load: Access, extent: Extent, written: Location) -> None:
        message = f"a scalar load of {extent.window.name} {extent.address:#x} gets the older value in its core's cache"
        fix = f"call {_DCCI} on this address just before {load.site.place}, or load it with ld_dev."
        cures = inserting(_WHOLE_CACHE, load.site.own_lines, Where.BEFORE)
        self._report(Fault(rules.STALE_CACHE, message, fix, note="loaded here", also=[written], cures=cures), load)

    def store(self, store: Access, extent: Extent, *, cached: bool) -> None:
        """Before the store itself is made."""
        core, history = _core(store), extent.window.history
        self._note_writer(history, store.engine)
        lines = self.fill(store, extent) if cached else [None] * len(extent.lines)
        for number, line in zip(extent.lines, lines, strict=True):
            others = self._stores.setdefault(history, {}).setdefault(number, {})
            stores = line.stores if line else others.get(core)
            if stores is None or stores.landed is not None or stores.cached != cached:
                stores = _Stores(store, cached)
                if line and not self._is_private(core, extent):
                    self._check_line_is_own(line, number, store, extent)
                if line:
                    line.stores = stores
                else:
                    self._uncached.setdefault(core, []).append(stores)
            others[core], stores.latest = stores, store
            stores.bytes |= extent.bytes_in(number)

    def check_copy(self, write: Access, extent: Extent) -> None:
        """A line that is written back later undoes a copy into any part of it."""
        for line, stores in self._stores_under(extent):
            if not stores.cached or stores.have_landed_by(write.engine.clock) or not (touched := extent.bytes_in(line)):
                continue
            own = _core(stores.latest) is _core(write)
            if stores.precede(write.engine) or not (own or touched & stores.bytes):
                self._report_shared(stores.latest, write, extent, line)

    def clean(self, core: Core, place: tuple[int, int] | None) -> None:
        """dcci of one line, by its memory and position, or of the whole cache."""
        cache = self._caches.get(core, {})
        for key in [(place[0], place[1] // CACHE_LINE)] if place else list(cache):
            if key in cache:
                self._drop(core, key)

    def fence(self, core: Core) -> None:
        for stores in self._uncached.pop(core, ()):
            stores.landed = core.scalar_stores.time = next(self._simulation.times)

    def close(self, core: Core) -> None:
        """The compiler ends every kernel with a dcci of the whole cache."""
        self.clean(core, None)
        self._caches.pop(core, None)

    def _note_writer(self, history: int, engine: Engine) -> None:
        if self._only_writer.setdefault(history, engine) is not engine:
            self._only_writer[history] = None

    def _is_private(self, core: Core, extent: Extent) -> bool:
        """Whether nothing but this core's scalar unit has written the memory."""
        history, own = extent.window.history, core.scalar_stores
        return self._only_writer.get(history, own) is own and not self._contention.is_copied_to(history)

    def _drop(self, core: Core, key: tuple[int, int]) -> None:
        if stores := self._caches[core].pop(key).stores:
            stores.landed = core.scalar_stores.time = next(self._simulation.times)
            self._polled_words.written_back(*key, core)
            for read in stores.awaited_by:
                if core.scalar.clock[read.engine.id] >= read.time:  # This core has waited for the one that waits.
                    self._report_unlanded(stores, read, "a word that it waits for")

    def _stores_under(self, extent: Extent) -> Iterator[tuple[int, _Stores]]:
        if lines := self._stores.get(extent.window.history):
            for line in extent.lines_among(lines):
                for stores in lines[line].values():
                    yield line, stores

    def _check_line_is_own(self, line: _Line, number: int, store: Access, extent: Extent) -> None:
        """Writes to the same bytes that nothing orders are left to the race check."""
        window, memory, own_bytes = extent.window, self._simulation.memory, extent.bytes_in(number)
        others = self._stores[window.history][number]
        for core, stores in list(others.items()):
            if core is _core(store) or stores.have_landed_by(line.clock):
                del others[core]
            elif stores.precede(store.engine) or not stores.bytes & own_bytes:
                self._report_shared(store, stores.latest, extent, number)
                return
        start = number * CACHE_LINE
        writes = memory.last_writes(window, start - window.start, min(CACHE_LINE, len(window.data) - start))
        missed = [
            each for each in writes if each.engine is not _core(each).scalar_stores and _is_missed(line, store, each)
        ]
        if missed and missed[0] not in memory.last_writes(window, extent.address, extent.size):
            self._report_shared(store, missed[0], extent, number)

    def _report_shared(self, store: Access, other: Access, extent: Extent, line: int) -> None:
        where = f"{extent.window.name} {max(line * CACHE_LINE - extent.window.start, 0):#x}"
        who = other.engine.name if other.engine.core is store.engine.core else other.engine.core.name
        message = (
            f"{_core(store).name} writes back the whole {CACHE_LINE}-byte line at {where}, over what {who} puts there"
        )
        fix = (
            f"give each core whole lines of {CACHE_LINE} bytes, or gather the values in UB and copy them out.\n"
            f"To take turns on a line, call {_DCCI} before a turn's first access and after its last store."
        )
        also = [_at(other, "writes the same line")]
        self._report(Fault(rules.SHARED_CACHE_LINE, message, fix, note="the scalar unit stores here", also=also), store)

    def _report_unlanded(self, stores: _Stores, read: Access, where: str) -> None:
        store = stores.latest
        reader = read.engine.name if read.engine.core is store.engine.core else read.engine.core.name
        if stores.cached:
            rule, state, call = (
                rules.UNFLUSHED_STORE,
                f"is still in the cache of {_core(store).name}",
                f"{_DCCI} on this address",
            )
        else:
            rule, state, call = rules.MISSING_DSB, "may not have landed", "dsb(DSB_DDR), or DataSyncBarrier,"
        fix = f"call {call} after {store.site.place}, before whatever lets {read.site.place} run."
        message = f"{reader} reads {where} while a scalar store to it {state}"
        cures = inserting(_WHOLE_CACHE if stores.cached else "dsb(DSB_DDR);", store.site.own_lines, Where.AFTER)
        self._report(Fault(rule, message, fix, note="stored here", also=[_at(read, "reads it")], cures=cures), store)

    def _report(self, fault: Fault, access: Access) -> None:
        fault.report(self._simulation.log, access.engine, access.site)


def _core(access: Access) -> Core:
    return cast(Core, access.engine.core)


def _at(access: Access, action: str) -> Location:
    return locate(access.engine, access.site, f"{access.engine.name} of {access.engine.core.name} {action} here")


def _is_missed(line: _Line, access: Access, write: Access) -> bool:
    """Whether a write may have come after the line was filled."""
    if write.engine.core is access.engine.core:
        return write.engine is not _core(access).scalar_stores and line.filled < write.time < access.time
    return line.clock[write.engine.id] < write.time
