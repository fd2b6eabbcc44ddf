"""HIP's kinds of memory: the device's, pinned, managed and registered."""

import struct
from enum import IntEnum

import numpy as np

from chipless.amd.chips import GFX942
from chipless.amd.host.hip.properties import BOARDS
from chipless.amd.host.hip.requests import AWAITED, Failed, HipCode, Status, bad_call, unsupported
from chipless.amd.host.hip.streams import StreamSession
from chipless.amd.host.rules import COPY_DIRECTION
from chipless.amd.model.addresses import Buffer
from chipless.machine.storage import array_at
from chipless.runtime.allocations import Allocation, Span
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Code, Reply, Request
from chipless.runtime.services import Run
from chipless.runtime.sessions import LARGEST_ALLOCATION, THE_HOST

_LOCATED = struct.Struct("=3Q")
_DIRECTIONS = {0: ("Host", "Host"), 1: ("Host", "Device"), 2: ("Device", "Host"), 3: ("Device", "Device")}
"""By hipMemcpyKind, the source and the destination."""


class _Kind(IntEnum):
    """hipMemoryType."""

    PAGEABLE, HOST, DEVICE, MANAGED = range(4)


class MemorySession(StreamSession):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.registered: dict[Allocation, int] = {}
        """Copies of the program's own memory, with its addresses. Only kernels use them."""
        self._managed: set[Allocation] = set()

    @property
    def used_bytes(self) -> int:
        return sum(each.size for each in self.device.allocations.values() if not each.on_host)

    def carry_out(self, request: Request) -> Reply:
        call, (first, second, third, fourth) = request.call, request.numbers
        match request.code:
            case Code.COPY if (kind := int.from_bytes(request.data, "little")) in _DIRECTIONS:
                self._check_direction(call, kind, first, second)
            case Code.ALLOCATE:
                self._require_room(call, first)
            case Code.PIN:
                self._require_room(call, first)
                offset = self.pin(call, first, second)
                if third and (span := self.span(call, second, 0)):
                    span.allocation.name = f"managed buffer {span.allocation.number}"
                    self._managed.add(span.allocation)
                return Reply(values=(offset, 0))
            case Code.FREE:
                return Reply(values=(self._free(call, first, fourth), 0))
            case HipCode.FILL_PATTERN:
                self._fill(call, first, second, request.data, fourth)
                return Reply()
            case HipCode.LOCATE:
                return Reply(data=_LOCATED.pack(*self._locate(call, first)))
            case HipCode.REGISTER:
                return Reply(values=(self._register(call, first, second), 0))
            case HipCode.UNREGISTER:
                self._unregister(call, first)
                return Reply()
        return super().carry_out(request)

    def reach(self, call: HostCall, address: int) -> Span | None:
        """What a kernel finds at an address."""
        inside = (Span(each, address - start, 0) for each, start in self.registered.items())
        found = self.span(call, address, 0) if address else None
        return found or next((span for span in inside if 0 <= span.start < span.allocation.size), None)

    def buffer_at(self, call: HostCall, address: int) -> Buffer | None:
        if not (span := self.reach(call, address)):
            return None
        allocation = span.allocation
        return Buffer(allocation.name, allocation.storage, address - span.start, freed_by=allocation.freed_by)

    def allocate_for_runtime(self, call: HostCall, size: int) -> tuple[Allocation, int]:
        allocation = self.allocation(array_at(address := self.allocate(call, size, padding=0))[0])
        assert allocation
        return allocation, address

    def _check_direction(self, call: HostCall, kind: int, to: int, from_: int) -> None:
        """Pinned, managed and registered memory may be called either."""
        source, target = _DIRECTIONS[kind]
        wrong = []
        for role, side, address in (("destination", target, to), ("source", source, from_)):
            span = self.reach(call, address)
            if side == "Device" and address and not span:
                wrong.append(f"its {role} is host memory")
            elif side == "Host" and span and not span.allocation.on_host:
                wrong.append(f"its {role} is device memory")
        if wrong:
            message = f"{call.name} has hipMemcpy{source}To{target}, but {' and '.join(wrong)}"
            fix = "the destination comes first. Pass a device pointer itself, not its address, or correct the kind."
            self.device.findings.append(COPY_DIRECTION.finding(message, fix, call.locate("here")))

    def _require_room(self, call: HostCall, size: int) -> None:
        # A small allocation cannot fill a device that the host's own memory has held so far.
        if size > 1 << 20 and size + self.used_bytes > BOARDS[GFX942.name].memory_bytes:
            raise Failed(Status.OUT_OF_MEMORY)
        if size >= LARGEST_ALLOCATION:
            raise unsupported(call, f"chipless does not model an allocation of {LARGEST_ALLOCATION >> 30} GB or more")

    def _free(self, call: HostCall, address: int, handle: int) -> int:
        """Returns the size of what the program has mapped."""
        span = self.span(call, address, 0)
        pinned = bool(span and span.allocation.on_host)
        if handle == THE_HOST:
            self.device.synchronize()
        return self.free(call, address, self.stream(call, handle), pinned=pinned) * pinned

    def _fill(self, call: HostCall, address: int, count: int, pattern: bytes, handle: int) -> None:
        if not (span := self.span(call, address, count * len(pattern))):
            if self.reach(call, address):
                raise unsupported(call, "chipless does not model a fill of registered memory", "use memset.")
            raise bad_call(call, "this is neither device memory nor pinned memory")
        # hipMemset does not wait, unless ROCm sees host memory or a pointer into the middle of an allocation.
        waits = span.allocation.on_host or span.start
        self.device.copy(call, self.stream(call, handle if waits else handle & ~AWAITED), span, None)
        self.device.arena.fill(span.offset, span.size, np.frombuffer(pattern, np.uint8))

    def _locate(self, call: HostCall, address: int) -> tuple[_Kind, int, int]:
        span = self.reach(call, address)
        if not span or span.allocation.freed_by or not 0 <= span.start < span.allocation.size:
            return _Kind.PAGEABLE, 0, 0
        allocation = span.allocation
        kind = _Kind.MANAGED if allocation in self._managed else _Kind.HOST if allocation.on_host else _Kind.DEVICE
        return kind, address - span.start, allocation.size

    def _register(self, call: HostCall, address: int, size: int) -> int:
        """Returns the offset of the copy in the arena."""
        if not address or not 0 < size < LARGEST_ALLOCATION:
            raise bad_call(call, f"cannot register {size} bytes at {address:#x}")
        if self._locate(call, address)[0] != _Kind.PAGEABLE:
            raise Failed(Status.ALREADY_REGISTERED)
        self.registered[allocation := self.device.pin(size)] = address
        allocation.name = f"registered buffer {allocation.number}"
        return allocation.offset

    def _unregister(self, call: HostCall, address: int) -> None:
        if not (found := [each for each, start in self.registered.items() if start == address]):
            raise bad_call(call, "this memory is not registered", Status.NOT_REGISTERED)
        self.device.synchronize()
        self.device.free(call, found[0])
        del self.registered[found[0]]
