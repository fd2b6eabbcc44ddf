"""Cores that signal each other through a word of GM, which one writes and another polls.

Any small write may turn out to be a signal, and any small read a poll, whether by the scalar unit or by a copy. A read
gets the oldest value that it could get on the chip, and a newer one only if its core spins.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, cast

import numpy as np

from chipless.ascend.chips import CACHE_LINE
from chipless.ascend.model.core import Core
from chipless.ascend.model.extents import Extent
from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.events import Event
from chipless.machine.layouts import Layout
from chipless.machine.memory import Access, MemorySystem
from chipless.machine.polling import OwnedWord
from chipless.machine.tallies import Audit
from chipless.toolchain.lines import Site

LARGEST_SIGNAL = 512
LARGEST_POLL = 4096
_LARGEST_BROADCAST = 2048
"""One atomic copy may add to a block for each core, far apart, as GroupBarrier does."""
# These bound what is kept of all the writes that are never polled.
_MOST_LINES = 1 << 14
_MOST_WRITES = 1 << 12
_MOST_WATCHES = 1 << 12
# A loop that works between its looks is no spin, but it must end too.
_LOOKS_WHILE_BUSY = 1024
_LOOKS_BEFORE_WRITE_BACK = 256
_WORD = 4
_WORDS = struct.Struct(f"<{CACHE_LINE // _WORD}I")


def is_signal(layout: Layout, *, atomic: bool) -> bool:
    """Whether a write to GM could be one."""
    broadcasts = atomic and layout.dtype == np.int32 and layout.size * layout.dtype.itemsize <= _LARGEST_BROADCAST
    return broadcasts or layout.high - layout.low <= LARGEST_SIGNAL


class Path(IntEnum):
    """How a read reaches GM."""

    COPY, PAST_CACHE, FROM_CACHE = range(3)


_PATIENCE = {Path.COPY: 2, Path.PAST_CACHE: 2, Path.FROM_CACHE: 64}
"""How often a read gets the same value before it counts as a spin."""


class Look(NamedTuple):
    older: dict[int, int | None]
    """By position, each word that the reader has not seen change. None is a never-written one."""
    news: Event | None
    """A write that the reader has just learnt of."""

    def apply(self, extent: Extent, data: Data, never_written: int) -> Data:
        span, start = extent.span, extent.span.start // _WORD * _WORD
        held = np.frombuffer(extent.window.data[start : span.stop].tobytes() + bytes(_WORD), np.uint8).copy()
        origins, words = data.all_origins().flatten(), extent.positions() // _WORD * _WORD
        for position, value in self.older.items():
            held[position - start :][:_WORD].view("<u4")[0] = value or 0
            origins[words == position] = never_written * (value is None)
        values = extent.layout.load(held, extent.window.start + extent.address - start)
        return Data(values, origins.reshape(values.shape) if origins.any() else None)


NOTHING_NEW = Look({}, None)


@dataclass(slots=True)
class _Write:
    event: Event
    before: bytes
    after: bytes
    was_undefined: bool
    adds: bool
    in_cache: bool
    """Scalar stores to one line leave the cache together, so they are one write."""


@dataclass(slots=True)
class _Line:
    held: bytes
    writes: list[_Write] = field(default_factory=list)
    """Most lines are never polled, so only a poll takes these into the histories of their words."""
    latest: dict[Engine, int] = field(default_factory=dict)
    words: dict[int, OwnedWord] = field(default_factory=dict)
    began_undefined: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Watch:
    """One line of code's reads of one place."""

    span: range
    progress: int = -1
    answers: int = -1
    looks: int = 0
    in_a_row: int = 0
    brought_news: bool = False


class PolledWords:
    def __init__(self, audit: Audit, memory: MemorySystem) -> None:
        self._audit, self._memory = audit, memory
        self._lines: dict[int, dict[int, _Line]] = {}
        self._watches: dict[Core, dict[tuple[Site, int, int], _Watch]] = {}
        self._awaited: dict[tuple[Core, int], set[range]] = {}
        self.polls: set[Site] = set()
        self.signals: set[Site] = set()
        """The reads and the writes that are small enough."""
        self.spins: set[Site] = set()
        """The reads that have been repeated for long."""

    @property
    def has_signalled(self) -> bool:
        return bool(self._awaited)

    def awaits(self, core: Core, history: int, position: int) -> bool:
        """Whether the core has spun on this byte until it changed."""
        return any(position in span for span in self._awaited.get((core, history), ()))

    def is_waiting(self, core: Core, history: int, position: int) -> bool:
        """The same, or that it may be doing so now."""
        watches = (each for (_, memory, _), each in self._watches.get(core, {}).items() if memory == history)
        return self.awaits(core, history, position) or any(
            each.brought_news and position in each.span for each in watches
        )

    def before_write(self, site: Site, extent: Extent, *, atomic: bool) -> dict[int, bytes] | None:
        """What `wrote` needs, or None if the write is too large to be a signal."""
        if not is_signal(extent.layout, atomic=atomic):
            return None
        is_short = len(extent.span) <= LARGEST_SIGNAL
        lines: Iterable[int] = extent.lines if is_short else np.unique(extent.positions() // CACHE_LINE).tolist()
        self.signals.add(site)
        return {line: extent.line_bytes(line) for line in lines}

    def wrote(
        self, event: Event, extent: Extent, before: dict[int, bytes], *, was_undefined: bool, adds: bool, cached: bool
    ) -> bool:
        """Returns whether it changed anything."""
        lines, changed = self._lines.setdefault(extent.window.history, {}), False
        for number, old in before.items():
            line, new = lines.pop(number, None), extent.line_bytes(number)
            if line is None or line.held != old or len(line.writes) > _MOST_WRITES:
                line = _Line(old)
            lines[number], line.held, line.latest[event.engine] = line, new, event.time
            changed |= new != old
            if cached and (last := _in_cache_of(line, event.engine)):
                last.event, last.after = event, new
            else:
                line.writes.append(_Write(event, old, new, was_undefined, adds, cached))
        while len(lines) > _MOST_LINES:
            del lines[next(iter(lines))]
        return changed

    def written_back(self, history: int, number: int, core: Core) -> None:
        if line := self._lines.get(history, {}).get(number):
            for write in line.writes:
                if write.in_cache and write.event.engine is core.scalar_stores:
                    write.event, write.in_cache = write.event._replace(proof=core.scalar_proof()), False

    def look(self, read: Access, extent: Extent, path: Path) -> Look:
        core, history = cast(Core, read.engine.core), extent.window.history
        self.polls.add(read.site)
        watch = self._watch(core, read.site, extent, path)
        lines = self._lines.get(history)
        unseen = [each for each in extent.lines_among(lines) if _has_news(lines, each, read, extent)] if lines else ()
        if not (lines and unseen):
            return NOTHING_NEW
        spun = watch.in_a_row > _PATIENCE[path]
        older: dict[int, int | None] = {}
        news, positions = None, extent.positions()
        wanted = {*(positions // _WORD).tolist(), *((positions + extent.layout.dtype.itemsize - 1) // _WORD).tolist()}
        for number in unseen:
            line, first = lines[number], number * CACHE_LINE // _WORD
            self._take_writes(line, read.engine, everything=max(watch.in_a_row, watch.looks) > _LOOKS_BEFORE_WRITE_BACK)
            held = _WORDS.unpack(line.writes[0].before if line.writes else line.held)
            for index, value in enumerate(held):
                if first + index not in wanted:
                    continue
                undefined = bool(line.writes) and line.writes[0].was_undefined and _changes(line.writes[0], index)
                if word := line.words.get(index):
                    view = word.view(read.engine)
                    if (spun or watch.looks > _LOOKS_WHILE_BUSY) and view.step():
                        news = word.latest
                        view.learn()
                    value, undefined = view.value, view.is_at_start and index in line.began_undefined
                if undefined or value != _WORDS.unpack(line.held)[index]:
                    older[(first + index) * _WORD] = None if undefined else value
        if news:
            watch.brought_news, watch.in_a_row, watch.looks = spun, 1, 0
            if spun and path is not Path.COPY:
                self._await(core, history, watch)
        return Look(older, news)

    def close(self, core: Core) -> None:
        for (_, history, _), watch in self._watches.pop(core, {}).items():
            if watch.brought_news:
                self._await(core, history, watch)

    def _watch(self, core: Core, site: Site, extent: Extent, path: Path) -> _Watch:
        """A loop may copy the same data again for other reasons. So a spin by copies counts only if it ends on news."""
        watches, history = self._watches.setdefault(core, {}), extent.window.history
        watch = watches.get(key := (site, history, extent.window.start + extent.address))
        if watch is None:
            if len(watches) > _MOST_WATCHES:
                self.close(core)
                watches = self._watches[core] = {}
            watch = watches[key] = _Watch(extent.span)
        progress = core.native.progress if path is Path.COPY else core.native.writes
        spinning = watch.progress == progress and (path is not Path.COPY or watch.answers != core.native.answers)
        if watch.brought_news and not spinning:
            self._await(core, history, watch)
        watch.progress, watch.answers, watch.brought_news = progress, core.native.answers, False
        watch.looks += 1
        watch.in_a_row = watch.in_a_row * spinning + 1
        if watch.in_a_row > _LOOKS_BEFORE_WRITE_BACK:
            self.spins.add(site)
        core.native.spinning |= watch.in_a_row % _PATIENCE[path] == 0
        return watch

    def _await(self, core: Core, history: int, watch: _Watch) -> None:
        self._awaited.setdefault((core, history), set()).add(watch.span)

    def _take_writes(self, line: _Line, reader: Engine, *, everything: bool) -> None:
        """Stores wait in their cache. A long spin gets them all the same, and data_caches.py judges that."""
        while line.writes:
            event = (write := line.writes[0]).event
            if write.in_cache and not (everything or _knows(reader, event.engine, event.time)):
                return
            del line.writes[0]
            for index, (old, new) in enumerate(
                zip(_WORDS.unpack(write.before), _WORDS.unpack(write.after), strict=True)
            ):
                if old == new:
                    continue
                if index not in line.words:
                    line.words[index] = OwnedWord(old, self._audit, self._memory)
                    line.began_undefined |= {index} if write.was_undefined else set()
                line.words[index].change(event, new, (new - old) % (1 << 32) if write.adds else None)


def _in_cache_of(line: _Line, stores: Engine) -> _Write | None:
    last = line.writes[-1] if line.writes else None
    return last if last and last.in_cache and last.event.engine is stores else None


def _changes(write: _Write, index: int) -> bool:
    return write.before[index * _WORD :][:_WORD] != write.after[index * _WORD :][:_WORD]


def _knows(reader: Engine, writer: Engine, time: int) -> bool:
    return writer.core is reader.core or reader.clock[writer.id] >= time


def _has_news(lines: dict[int, _Line], number: int, read: Access, extent: Extent) -> bool:
    """A line that a large write has changed has no history."""
    line = lines[number]
    for writer, time in line.latest.items():
        if not _knows(read.engine, writer, time):
            return line.held == extent.line_bytes(number)
    return False
