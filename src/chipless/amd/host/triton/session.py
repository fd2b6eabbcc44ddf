"""The server's side of a Triton program: it keeps a device for each process, and runs its launches."""

import json
import os
import socket
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chipless.amd.binary import elf
from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.host.launch import launch
from chipless.amd.host.triton import advice
from chipless.amd.host.triton.addresses import SPACING
from chipless.amd.host.verification import Rebuild, verify_with
from chipless.amd.model.addresses import Arguments, Buffer, loaded
from chipless.amd.model.geometry import Geometry
from chipless.amd.semantics.values import U8
from chipless.amd.semantics.wave import NotModelled
from chipless.machine import ranges
from chipless.machine.clocks import Clock
from chipless.machine.storage import Footprint, Outcome, Use
from chipless.report import InputError, Report, patches
from chipless.report.errors import CompileError
from chipless.runtime.allocations import Allocation
from chipless.runtime.device import Device
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Reply, Request, receive_request, send_reply
from chipless.runtime.services import Run, Session, require_waiting
from chipless.runtime.streams import PendingAccesses, Stream
from chipless.toolchain import overlays
from chipless.toolchain.lines import Line
from chipless.verify.launches import Wanted

_CODE_ADDRESS = 1 << 28
"""Of every code object, since a launch sees only its own."""


class _Module(NamedTuple):
    binary: Binary
    kernel: Kernel
    image: Allocation
    code: bytes


class TritonSession(Session):
    """A request is a line of JSON with a list of calls, and then any code object. Its reply is the last call's answer.

    The program holds the true contents of its tensors. Each reply brings it the file of the device's memory. It writes
    the tensors that have changed to that before a launch, and afterwards reads what the kernel wrote. It also picks all
    addresses and handles, so that few calls have to wait for an answer.
    """

    def __init__(self, run: Run, connection: socket.socket) -> None:
        self._ledger, self._device, self._connection = run.ledger, Device("amd", advice.WAITS), connection
        self._memory: dict[int, Allocation] = {}
        self._addresses: dict[int, int] = {}
        """By the number of each live allocation."""
        self._modules: dict[int, _Module] = {}
        self._can_rebuild: dict[int, bool] = {}
        self._rebuilt: dict[int, tuple[list[str], Binary]] = {}
        self._streams: dict[int, Stream] = {}
        self._events: dict[int, Clock] = defaultdict(Clock)
        self._incoming = b""

    def answer(self, request: Request) -> Reply:
        end = request.data.index(b"\n")
        self._incoming, result = bytes(request.data[end + 1 :]), None
        for name, *arguments in json.loads(request.data[:end]):
            try:
                result = getattr(self, f"on_{name}")(*arguments)
            except (InputError, NotModelled) as error:  # Only the last call of a request can be refused.
                result = {"error": f"{error}{' is not modelled' * isinstance(error, NotModelled)}"}
        found, self._device.findings = self._device.findings, []
        self._ledger.add(map(advice.for_the_host, found))
        return Reply(data=json.dumps(result).encode(), file=os.dup(self._device.arena.file.descriptor))

    def on_allocate(self, address: int, size: int) -> None:
        self._memory[address] = allocation = self._device.allocate(size, f"a tensor of {size} bytes")
        self._addresses[allocation.number] = address

    def on_write(self, tensors: list[tuple[int, list[int]]]) -> list[int]:
        """Each has its address and the edges of what is never written. Gives their offsets in the device's file."""
        for address, unwritten in tensors:
            allocation = self._memory[address]
            allocation.unwritten = allocation.undefined = np.array(unwritten, np.int64).reshape(-1, 2)
        return [self._memory[address].offset for address, _ in tensors]

    def on_free(self, address: int, lines: list[Any]) -> None:
        self._free(allocation := self._memory[address], _call("PyTorch", lines))
        del self._addresses[allocation.number]

    def on_record(self, event: int, stream: int) -> None:
        self._events[event] = self._device.record(self._stream(stream))

    def on_wait(self, stream: int | None, event: int) -> None:
        self._device.wait(None if stream is None else self._stream(stream), self._events[event])

    def on_forget(self, event: int) -> None:
        self._events.pop(event, None)

    def on_synchronize(self, stream: int | None) -> None:
        self._device.synchronize(None if stream is None else self._stream(stream))

    def on_operate(self, name: str, stream: int, uses: list[tuple[int, Any, bool]], lines: list[Any]) -> None:
        """One of PyTorch's own operators, which can race with a kernel on another stream."""
        footprints = {}
        for address, runs, writes in sorted(uses, key=lambda use: use[2]):
            spans = ranges.union(np.array(runs, np.int64).reshape(-1, 2))
            labels = np.full_like(spans, [0, Use.WRITE if writes else Use.READ])
            footprints[self._memory[address].number] = Footprint(np.hstack([spans, labels]), ())
        self._device.launch(_call(name, lines), self._stream(stream), name, Outcome(Report(), footprints))

    def on_read_unwritten(self, read: dict[str, Any]) -> None:
        if self._ledger.checks(read["kernel"]):
            reader, launcher = _call(read["reader"], read["lines"]), _call(read["kernel"], read["launched"])
            self._ledger.add([advice.unwritten_output(read, reader, launcher)])

    def on_load(self, handle: int, name: str) -> dict[str, int]:
        code = self._incoming
        binary = elf.parse(code, f"Triton's code object for {name}", with_parameters=False)
        image, kernel = self._device.allocate(len(binary.image), "the code object"), binary.kernels[name]
        self._device.arena.write(image.offset, loaded(binary, _CODE_ADDRESS))
        image.unwritten = image.undefined = ranges.NONE
        self._modules[handle] = _Module(binary, kernel, image, code)
        return {
            "registers": kernel.metadata.get(".vgpr_count", 0),
            "scratch_bytes": kernel.descriptor["PRIVATE_SEGMENT_FIXED_SIZE"],
            "largest_block": kernel.largest_block,
        }

    def on_unload(self, handle: int) -> None:
        if module := self._modules.pop(handle, None):
            self._free(module.image, HostCall("Triton"))

    def on_launch(self, order: dict[str, Any]) -> dict[str, Any]:
        binary, kernel, image, _ = self._modules[order["module"]]
        geometry = Geometry.checked(binary.chip, kernel, order["grid"], order["block"], order["shared_bytes"])
        call, parameters = _call(kernel.name, order["lines"]), [advice.Parameter(*each) for each in order["tensors"]]
        buffers = [self._buffer(address, name) for address, name in advice.names_by_address(parameters).items()]
        code = Buffer(image.name, image.storage, _CODE_ADDRESS)
        arguments = Arguments(_kernarg(kernel, order["values"]), code, buffers, self._find)
        checked, reprieve = self._ledger.checks(kernel.name), partial(require_waiting, self._connection)
        launched = launch(binary, kernel, geometry, arguments, on_reprieve=reprieve, checked=checked)
        outcome, report = launched.outcome(), launched.report
        report.findings = [advice.for_a_kernel(each, parameters, order["test"]) for each in report.findings]
        if any(wanted := Wanted.by_run(self._ledger, report).if_(checked)):
            verify_with(wanted, launched, outcome, self._rebuilder(order["module"]))
        self._ledger.add_launch(call, [kernel.name], report, outcome.finished)
        for buffer in buffers:
            self._memory[buffer.address].name = buffer.name
        self._device.launch(call, self._stream(order["stream"]), kernel.name, outcome, checked)
        return {
            "written": self._written(outcome),
            "output": _text(each.text for each in launched.printed if not each.to_standard_error),
            # Every lane tells of a failed assertion.
            "errors": _text(dict.fromkeys(each.text for each in launched.printed if each.to_standard_error)),
            "stopped": None if outcome.finished else advice.why_stopped(report.findings),
        }

    def _rebuilder(self, handle: int) -> Rebuild | None:
        """None unless the program can compile this very code again."""

        def rebuild() -> Binary:
            if self._rebuilt.get(handle, [None])[0] != overlays.flags():  # A run's patch is tried on every launch.
                if not (code := self._compiled_again(overlays.edited())):
                    raise CompileError("Triton refuses the edit")
                self._rebuilt[handle] = overlays.flags(), elf.parse(code, "Triton's code object", with_parameters=False)
            return self._rebuilt[handle][1]

        if handle not in self._can_rebuild:
            self._can_rebuild[handle] = self._compiled_again({}) == self._modules[handle].code
        return rebuild if self._can_rebuild[handle] else None

    def _compiled_again(self, edited: Mapping[Path, str]) -> bytes:
        """Only the program has Triton. It is waiting for the answer to a launch, and gets this question first."""
        texts = {str(path): (patches.text_of(path), text) for path, text in edited.items()}
        send_reply(self._connection, Reply(data=json.dumps({"compile": texts}).encode()))
        return receive_request(self._connection).data

    def _free(self, allocation: Allocation, call: HostCall) -> None:
        allocation.pending = PendingAccesses()  # PyTorch's allocator lets a stream's unfinished work keep its memory.
        self._device.free(call, allocation)

    def _written(self, outcome: Outcome) -> list[Any]:
        """For each tensor, its address, its offset in the device's file, its new parts, and what is never written."""
        written = []
        for number, footprint in outcome.footprints.items():
            if footprint.patches and (address := self._addresses.get(number)):
                allocation, parts = self._memory[address], [(start, data.size) for start, data in footprint.patches]
                written.append((address, allocation.offset, parts, allocation.undefined.ravel().tolist()))
        return written

    def _buffer(self, address: int, name: str) -> Buffer:
        """Its element says only that a tensor has no padding, which the model would excuse."""
        allocation = self._memory[address]
        return Buffer(name, allocation.storage, address, U8, freed_by=allocation.freed_by)

    def _find(self, address: int) -> Buffer | None:
        """For a pointer that the kernel has read from a table, or was given as a number."""
        start = (address + SPACING // 4) // SPACING * SPACING
        return self._buffer(start, f"the tensor at {start:#x}") if start in self._memory else None

    def _stream(self, handle: int) -> Stream:
        if handle not in self._streams:
            self._streams[handle] = self._device.create_stream(f"stream {handle}" if handle else "the default stream")
        return self._streams[handle]


def _kernarg(kernel: Kernel, values: list[str]) -> list[tuple[int, bytes]]:
    """The values end with two pointers to scratch, of which an older Triton's kernels take fewer."""
    declared = [argument for argument in kernel.arguments if not argument.is_hidden]
    pairs = [(argument, bytes.fromhex(value)) for argument, value in zip(declared, values, strict=False)]
    if not 0 <= len(values) - len(declared) <= 2 or any(len(value) < argument.size for argument, value in pairs):
        raise InputError(f"this version of Triton passes the arguments of {kernel.name} in a way that is not modelled")
    return [(argument.offset, value[: argument.size]) for argument, value in pairs]


def _text(parts: Iterable[bytes]) -> str:
    return os.fsdecode(b"".join(parts))


def _call(name: str, lines: list[Any]) -> HostCall:
    return HostCall(name, python=tuple(Line(Path(file), number) for file, number in lines))
