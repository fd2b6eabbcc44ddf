"""The CPU's cache, which the NPU does not see, over the buffers that are mapped as cacheable.

The program and the model share one copy of each buffer, so the data is always right. What a board would get wrong is
found from a second copy, which holds the bytes as of their last sync, and from guards on what the NPU has written.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.log import FindingLog, Story
from chipless.machine.ranges import Ranges
from chipless.report import Location
from chipless.rknpu import rules
from chipless.rknpu.chips import CPU_CACHE_LINE, PAGE
from chipless.rknpu.host import cures
from chipless.rknpu.model.faults import record
from chipless.rknpu.model.memory import Bytes, Transfer
from chipless.runtime.host_lines import HostCall

_PAGES_AT_ONCE = 256

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class SyncAdvice(NamedTuple):
    """What a driver offers, as a fix."""

    to_device: str
    from_device: str


@dataclass
class _Cached:
    data: Bytes
    synced: Bytes
    stale: Ranges = field(default_factory=lambda: ranges.NONE)
    """What the NPU has written, and the CPU may still hold as it was before."""
    writer: tuple[Callable[[], Location], SyncAdvice] | None = None


@dataclass
class _InUse:
    """What the running submit has learnt of a buffer. It compares each page once, before its first access."""

    compared: bytearray
    """A flag for each page."""
    dirty: Ranges = field(default_factory=lambda: ranges.NONE)
    written: list[Ranges] = field(default_factory=list)


class Caches:
    """Holds the cacheable buffers, by the inodes of their files."""

    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self._buffers: dict[int, _Cached] = {}
        self._in_use: dict[int, _InUse] = {}

    def __contains__(self, inode: int) -> bool:
        return inode in self._buffers

    def add(self, inode: int, data: Bytes, *, new: bool) -> None:
        """Mapping an imported buffer for the device writes its cache lines back."""
        cached = self._buffers.setdefault(inode, _Cached(data, np.zeros(data.size, np.uint8)))
        if not new:
            cached.synced[:] = data

    def remove(self, inode: int) -> None:
        self._buffers.pop(inode, None)

    def has_stale(self) -> bool:
        return any(len(cached.stale) for cached in self._buffers.values())

    def stale(self, inode: int) -> Ranges:
        return self._buffers[inode].stale if inode in self._buffers else ranges.NONE

    def sync(self, inode: int, span: range, *, to_device: bool, from_device: bool) -> None:
        if (cached := self._buffers.get(inode)) and span:
            start = min(span.start - span.start % CPU_CACHE_LINE, cached.data.size)
            stop = min(round_up(span.stop, CPU_CACHE_LINE), cached.data.size)
            if to_device:
                cached.synced[start:stop] = cached.data[start:stop]
            if from_device:
                cached.stale = ranges.difference(cached.stale, ranges.single(start, stop))

    def npu_access(self, inode: int, transfer: Transfer, advice: SyncAdvice) -> None:
        """Before it happens."""
        cached, address = self._buffers[inode], transfer.buffer.address
        if not (use := self._in_use.get(inode)):
            use = self._in_use[inode] = _InUse(bytearray(ceil_div(cached.data.size, PAGE)))
        _compare(cached, use, transfer.span)
        if len(use.dirty) and len(dirty := ranges.intersection(use.dirty, transfer.offsets())):
            message = (
                f"the NPU {'overwrites' if transfer.writes else 'reads'} bytes that the CPU wrote and did not sync"
            )
            place = replace(transfer.where(), note=f"the first such byte is at {address + dirty[0, 0]:#x}")
            record(Fault.at(rules.CACHE_SYNC, message, [place], advice.to_device), self._log)
            # As if the sync were there, so that one cause is reported once.
            cached.synced[:], use.dirty = cached.data, ranges.NONE
        if transfer.writes:
            use.written.append(transfer.runs() - address)
            cached.writer = transfer.where, advice

    def end_submit(self) -> None:
        for inode, use in self._in_use.items():
            if use.written:
                cached, written = self._buffers[inode], ranges.union(*use.written)
                for start, stop in written.tolist():
                    cached.synced[start:stop] = cached.data[start:stop]
                cached.stale = ranges.union(cached.stale, written)
        self._in_use.clear()

    def cpu_access(self, call: HostCall, inode: int, used: Ranges, *, writing: bool, excused: bool) -> None:
        """It is excused if it has been reported as a race."""
        if not (cached := self._buffers.get(inode)):
            return
        _, rows, _ = ranges.overlaps(cached.stale, used)
        if writing:  # Only the first store to a page is seen, so the CPU is taken to replace all of that result.
            cached.stale = np.delete(cached.stale, rows, axis=0)
        elif len(rows) and cached.writer:
            cached.stale, (where, advice) = ranges.NONE, cached.writer
            if not excused:
                message = "the CPU reads bytes that the NPU wrote, with no sync in between"
                places = [call.locate("the CPU reads it here"), replace(where(), note="the NPU wrote it")]
                story = Story(message, places, advice.from_device, cures.sync_before(call, "FROM"))
                self._log.add_many(rules.CACHE_SYNC, message, 1, [0], story.itself)


def _compare(cached: _Cached, use: _InUse, span: slice) -> None:
    page, end = span.start // PAGE, ceil_div(span.stop, PAGE)
    while (first := use.compared.find(0, page, end)) >= 0:
        page = min(first + _PAGES_AT_ONCE, end)
        page = page if (known := use.compared.find(1, first, page)) < 0 else known
        use.compared[first:page], part = b"\1" * (page - first), slice(first * PAGE, page * PAGE)
        if not _same_bytes(now := cached.data[part], synced := cached.synced[part]):
            use.dirty = ranges.union(use.dirty, ranges.from_mask(now != synced) + part.start)


def _same_bytes(ours: Bytes, theirs: Bytes) -> bool:
    """Both must be contiguous. NumPy would write a third array as large."""
    return ours.size == theirs.size and not _memcmp(ours.ctypes.data, theirs.ctypes.data, ours.size)
