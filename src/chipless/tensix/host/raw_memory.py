"""The buffers of a host program that deals in bytes and addresses, as tt-metal's own does."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from chipless.machine import poison, ranges
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Bytes, Footprint, Outcome, Use
from chipless.report import Error, Report
from chipless.report.text import counted
from chipless.runtime import allocations, diagnostics
from chipless.runtime.device import Device
from chipless.runtime.host_lines import HostCall
from chipless.runtime.streams import PendingAccesses, Stream
from chipless.tensix.chips import WORD
from chipless.tensix.host.device import MOST_BYTES
from chipless.tensix.model.memories import Allocation
from chipless.tensix.model.pages import Banks

_DERIVED, _UNWRITTEN = 1, 2


class RawBuffer:
    def __init__(self, device: Device, address: int, banks: Banks, pages: int) -> None:
        name = f"the buffer of {counted(pages, 'page')} at {'DRAM' if banks.in_dram else 'L1'} {address:#x}"
        if (size := len(banks.banks) * banks.bank_bytes) > MOST_BYTES:
            raise Error(f"{name} is larger than the {MOST_BYTES >> 30} GB that the model takes")
        self.address, self.banks = address, banks
        self.memory = device.allocate(size, name)
        self.is_inherited = False
        self.last_launch: HostCall | None = None
        self._device, self._is_blank = device, True

    def inherit(self, freed: "RawBuffer") -> None:
        """ttnn moves a tensor by freeing it and allocating anew, and copies nothing if the address is the same."""
        self._device.arena.copy(self.memory.offset, freed.memory.offset, self.memory.size)
        self.memory.unwritten, self.memory.undefined = freed.memory.unwritten, freed.memory.undefined
        self.is_inherited, self._is_blank = True, freed._is_blank

    def disinherit(self) -> None:
        """It is about to be written, so it was a new buffer after all."""
        if self.is_inherited:
            self.memory.unwritten = self.memory.undefined = ranges.single(0, self.memory.size)
            self.is_inherited = False

    def overlaps(self, other: "RawBuffer") -> bool:
        ends = self.address + self.banks.bank_bytes, other.address + other.banks.bank_bytes
        return self.banks.in_dram == other.banks.in_dram and max(self.address, other.address) < min(ends)

    def for_launch(self, *, freed: bool = False) -> Allocation:
        if self._is_blank:
            self._device.arena.fill(self.memory.offset, self.memory.size, poison.filled(WORD))
            self._is_blank = False
        return Allocation(self.memory.name, self.address, self.banks, self.memory.storage, freed)

    def write(self, call: HostCall, stream: Stream | None, pieces: Ranges, data: Bytes) -> None:
        """`pieces` are ranges of the storage, in the order of the data."""
        self.for_launch()
        self.disinherit()
        whole, done = self.memory.contents(), 0
        for start, stop in pieces.tolist():
            whole[start:stop], done = data[done : done + stop - start], done + stop - start
        self._access(call, stream, whole, pieces, Use.WRITE)

    def read(self, call: HostCall, stream: Stream | None, pieces: Ranges) -> bytes:
        self.for_launch()
        whole = self.memory.contents()
        self._access(call, stream, whole, pieces, Use.READ)
        return _gathered(whole, pieces)

    def marks(self, pieces: Ranges) -> bytes:
        """One for each byte that `read` would give, or none if all are defined."""
        if not len(undefined := ranges.intersection(ranges.union(pieces), self.memory.undefined)):
            return b""
        marks = ranges.to_mask(undefined, self.memory.size) * np.uint8(_DERIVED)
        marks[ranges.to_mask(self.memory.unwritten, self.memory.size)] = 0
        marks[ranges.to_mask(self._unwritten(), self.memory.size)] = _UNWRITTEN
        return _gathered(marks, pieces)

    def report_pages(self, call: HostCall, pieces: Ranges) -> None:
        """For a buffer of no known shape. The start of a page is never padding, but the rest of it may be."""
        firsts = ranges.union(np.column_stack([pieces[:, 0], pieces[:, 0] + 1]))
        if count := ranges.total(ranges.intersection(firsts, self._unwritten())):
            self._report(call, f"the host reads {self.memory.name}, of which nothing has written {count}")

    def report_elements(self, call: HostCall, marks: Array | None) -> None:
        """For a tensor, given the greatest of the `marks` on each of its elements."""
        if marks is None or not (worst := marks.max(initial=0)):
            return
        count, first = np.count_nonzero(marks == worst), list(map(int, np.unravel_index(marks.argmax(), marks.shape)))
        what = "nothing has written" if worst == _UNWRITTEN else "never-written memory has gone into"
        self._report(
            call, f"{what} {count} of the {marks.size} elements of a tensor of shape {list(marks.shape)}, first {first}"
        )

    def _unwritten(self) -> Ranges:
        return self._device.unwritten(allocations.Span(self.memory, 0, self.memory.size))

    def _report(self, call: HostCall, message: str) -> None:
        finding = diagnostics.unwritten_output(self._device.target, call, message)
        if self.last_launch:
            finding = replace(
                finding, locations=(*finding.locations, self.last_launch.locate("this launch wrote it last"))
            )
        self._device.findings.append(finding)

    def _access(self, call: HostCall, stream: Stream | None, whole: Bytes, pieces: Ranges, use: Use) -> None:
        spans = ranges.union(pieces)
        runs = np.column_stack([spans, np.tile([0, use], (len(spans), 1))])
        outcome = Outcome(Report(), {self.memory.number: Footprint.of(whole, runs, ())})
        self._device.launch(call, stream, call.name, outcome)


def _gathered(whole: Bytes, pieces: Ranges) -> bytes:
    return b"".join(whole[start:stop].tobytes() for start, stop in pieces.tolist())


class RawMemory:
    """The host program's own allocator says where each buffer lies."""

    def __init__(self) -> None:
        self.device = Device("tensix")
        self.live: dict[tuple[bool, int], RawBuffer] = {}
        """By whether it is in DRAM, and by address."""
        self._just_freed: list[RawBuffer] = []
        self._last_freed: RawBuffer | None = None

    def allocate(self, address: int, banks: Banks, pages: int) -> RawBuffer:
        """Whatever it overlaps is gone, as when a closing device drops all its buffers at once."""
        buffer = RawBuffer(self.device, address, banks, pages)
        if (last := self._last_freed) and (last.address, vars(last.banks)) == (address, vars(banks)):
            buffer.inherit(last)
        for key in [key for key, other in self.live.items() if other.overlaps(buffer)]:
            self.free(*key)
        self.live[banks.in_dram, address], self._last_freed = buffer, None
        return buffer

    def free(self, in_dram: bool, address: int) -> None:
        if buffer := self.live.pop((in_dram, address), None):
            self._just_freed.append(buffer)
            self._last_freed = buffer

    def for_launch(self, mentioned: Container[int] = ()) -> list[Allocation]:
        """With those that were freed since the last launch, if this one is given their addresses."""
        freed = {(each.banks.in_dram, each.address): each for each in self._just_freed if each.address in mentioned}
        kept = [each.for_launch(freed=True) for key, each in freed.items() if key not in self.live]
        return [*(each.for_launch() for each in self.live.values()), *kept]

    def commit(self, call: HostCall, stream: Stream | None, name: str, outcome: Outcome, *, checked: bool) -> None:
        for buffer in self.live.values():
            if (footprint := outcome.footprints.get(buffer.memory.number)) and footprint.patches:
                buffer.disinherit()
                buffer.last_launch = call
            buffer.is_inherited = False
        self.device.launch(call, stream, name, outcome, checked)
        self.forget_freed()

    def forget_freed(self) -> None:
        """A queue keeps its order, so a free need not wait for it."""
        for buffer in self._just_freed:
            buffer.memory.pending = PendingAccesses()
            self.device.free(HostCall("free"), buffer.memory)
        self._just_freed, self._last_freed = [], None
