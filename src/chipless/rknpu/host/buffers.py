"""The drivers' buffers: allocations of the device, each at its DMA address and mapped by the program."""

import errno
import mmap
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chipless.machine import ranges
from chipless.machine.integers import round_up
from chipless.machine.storage import Use
from chipless.rknpu.chips import ADDRESS_SPACE, PAGE
from chipless.rknpu.host.caches import Caches
from chipless.rknpu.model.memory import Bytes
from chipless.runtime.allocations import Allocation, Span
from chipless.runtime.device import Device
from chipless.runtime.host_lines import HostCall, mappings
from chipless.runtime.protocol import Guard, guards_over
from chipless.toolchain.memory_files import memory_file

_CACHEABLE_FILE = "rknpu-cacheable"
_LOWEST = 1 << 28
_FREED_KEPT = 256


@dataclass(eq=False)
class DmaBuffer:
    allocation: Allocation
    address: int
    inode: int
    data: Bytes
    owner: object
    flags: int = 0
    asked: int | None = None
    """Its size before it was rounded up."""

    @property
    def handle(self) -> int:
        return self.allocation.number

    def export(self) -> int:
        """A new descriptor of its file."""
        return os.dup(self.allocation.arena.file.descriptor)


class AddressSpace:
    """An IOMMU's. The rknpu driver gives out the highest free addresses, and rocket the lowest."""

    def __init__(self, *, from_top: bool) -> None:
        self.buffers: dict[int, DmaBuffer] = {}
        """By handle."""
        self.freed: deque[DmaBuffer] = deque(maxlen=_FREED_KEPT)
        self._from_top = from_top

    def room_for(self, size: int) -> int:
        taken = ranges.union(*(ranges.single(each.address, _end(each)) for each in self.buffers.values()))
        free = ranges.difference(ranges.single(_LOWEST * self._from_top, ADDRESS_SPACE), taken)
        whole = round_up(size, PAGE)
        if not size or not len(fitting := free[free[:, 1] - free[:, 0] >= whole]):
            raise OSError(errno.ENOMEM, "no room")
        return int(fitting[-1, 1] - whole if self._from_top else fitting[0, 0])

    def freed_at(self, address: int) -> Allocation | None:
        return next((each.allocation for each in reversed(self.freed) if each.address <= address < _end(each)), None)


class Buffers:
    """All that the run has, and the host's own loads and stores to them."""

    def __init__(self, device: Device, caches: Caches) -> None:
        self._device, self._caches = device, caches
        self._by_inode: dict[int, list[DmaBuffer]] = {}

    def add(self, space: AddressSpace, owner: object, file: int, *, imported: bool = False) -> DmaBuffer:
        """Takes over the descriptor."""
        try:
            status = os.fstat(file)
            address = space.room_for(status.st_size)
            # A file that is imported again keeps its one mapping, so that its two addresses show as the same bytes.
            same = (each.data for each in self._by_inode.get(status.st_ino, ()) if each.data.size == status.st_size)
            if (data := next(same, None)) is None:
                data = np.frombuffer(mmap.mmap(file, status.st_size), np.uint8)
        except OSError:
            os.close(file)
            raise
        buffer = DmaBuffer(self._device.adopt(file, "a buffer"), address, status.st_ino, data, owner)
        buffer.allocation.name = f"buffer {buffer.handle} (at {address:#x})"
        space.buffers[buffer.handle] = buffer
        self._by_inode.setdefault(buffer.inode, []).append(buffer)
        if _CACHEABLE_FILE in str(Path(f"/proc/self/fd/{file}").readlink()):
            self._caches.add(buffer.inode, data, new=not imported)
        return buffer

    def free(self, call: HostCall, space: AddressSpace, buffer: DmaBuffer) -> None:
        self._device.free(call, buffer.allocation)
        space.freed.append(space.buffers.pop(buffer.handle))
        buffer.data = np.empty(0, np.uint8)
        self._by_inode[buffer.inode].remove(buffer)
        if not self._by_inode[buffer.inode]:
            del self._by_inode[buffer.inode]
            self._caches.remove(buffer.inode)

    def guards(self, process: int) -> list[Guard]:
        """Over what unfinished work touches, and what the CPU's cache may hold as it was before."""
        if not self._device.busy and not self._caches.has_stale():
            return []
        guards = []
        for buffers, mapped, shift in self._mapped(process):
            pending = (each.allocation for each in buffers if each.allocation.pending)
            restrictions = [pair for allocation in pending for pair in allocation.restrictions()]
            for offsets, protection in (*restrictions, (self._caches.stale(buffers[0].inode), 0)):
                if len(offsets):
                    guards += guards_over(ranges.intersection(offsets, mapped) + shift, protection)
        return sorted(guards, key=lambda guard: not guard.protection)

    def touch(self, call: HostCall, addresses: range, use: Use) -> bool:
        """Returns whether that is in a buffer."""
        known = False
        for buffers, mapped, shift in self._mapped(call.process):
            used = ranges.intersection(ranges.single(addresses.start - shift, addresses.stop - shift), mapped)
            for start, stop in used.tolist():
                known, findings = True, len(self._device.findings)
                for allocation in (each.allocation for each in buffers if start < each.allocation.size):
                    self._device.touch(call, Span(allocation, start, min(stop, allocation.size) - start), use)
                raced = len(self._device.findings) > findings
                self._caches.cpu_access(call, buffers[0].inode, used, writing=use is Use.WRITE, excused=raced)
        return known

    def _mapped(self, process: int) -> Iterator[tuple[list[DmaBuffer], ranges.Ranges, int]]:
        """Each part of a file that the process has mapped, and what turns its offsets into addresses."""
        for each in mappings(process, b"memfd:"):
            if each.inode in self._by_inode and each.permissions.endswith("s"):
                offsets = ranges.single(each.offset, each.offset + each.stop - each.start)
                yield self._by_inode[each.inode], offsets, each.start - each.offset


def new_file(size: int, *, cacheable: bool) -> int:
    """Its name says whether it is cacheable, since a heap's buffer reaches the driver only as a file."""
    if not 0 < size < ADDRESS_SPACE:
        raise OSError(errno.EINVAL, "bad size")
    file = memory_file(_CACHEABLE_FILE if cacheable else "rknpu")
    os.ftruncate(file, round_up(size, PAGE))
    return file


def _end(buffer: DmaBuffer) -> int:
    return buffer.address + round_up(buffer.allocation.size, PAGE)
