"""Answers the shim from the models of the drivers. All the processes of a run share one NPU, as on a board."""

import errno
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chipless.machine.faults import Fault
from chipless.machine.storage import Use
from chipless.rknpu.host import guests
from chipless.rknpu.host.driver import Driver, RknpuFile
from chipless.rknpu.host.files import Heap, Ioctl, OpenFile, Refusal
from chipless.rknpu.host.npu import Npu, OnWrite
from chipless.rknpu.host.rocket import RocketFile
from chipless.rknpu.host.stream import Stream
from chipless.rknpu.model.faults import record
from chipless.rknpu.model.task import Task
from chipless.runtime import protocol
from chipless.runtime.device import Refused
from chipless.runtime.ledger import Ledger
from chipless.runtime.protocol import Code, Guard, Reply, Request
from chipless.runtime.services import Session

_IOCTL, _MAP, _DESCRIBE = range(Code.FIRST_OWN, Code.FIRST_OWN + 3)


class Kernel:
    def __init__(self, ledger: Ledger, captures: Path | None, layers: Sequence[str], on_write: OnWrite) -> None:
        self._captures, self._lock = captures, threading.Lock()
        self.npu = Npu(ledger, self._save, on_write)
        self._driver = Driver(self.npu, layers)
        self._guards: dict[int, list[Guard]] = {}
        self._displacements: dict[int, tuple[int, int]] = {}
        """For each emulated process, where it sees the shim, and how much higher qemu holds its memory."""

    def open(self, node: int, path: str) -> OpenFile:
        with self._lock:
            if path.startswith("/dev/dma_heap/"):
                return Heap(self.npu, node, path)
            if path.startswith("/dev/accel/"):
                return RocketFile(self.npu, node)
            return RknpuFile(self.npu, node, self._driver)

    def answer(self, file: OpenFile, request: Request) -> Reply:
        with self._lock:
            shift, process = self._displacement(request), request.call.process
            call = replace(request.call, stack=tuple(address + shift for address in request.call.stack))
            reply = Reply()
            try:
                self._carry_out(file, request._replace(call=call), shift, reply)
            except OSError as error:
                reply.status = error.errno or errno.EINVAL
            except Refused as refusal:
                self.npu.device.findings.append(refusal.finding)
                reply.status = errno.EINVAL
            except Fault as fault:
                fault.also = (*fault.also, call.locate("the call is here"))
                record(fault, self.npu.log)
                reply.status = fault.error if isinstance(fault, Refusal) else errno.EINVAL
            self.npu.report_call(call)
            before = self._guards.pop(process, [])
            guards = [Guard(start - shift, stop - shift, may) for start, stop, may in self.npu.buffers.guards(process)]
            if guards:
                self._guards[process] = guards
            reply.guards = protocol.guards_to_send(request, before, guards)
            return reply

    def release(self, file: OpenFile) -> None:
        with self._lock:
            file.close()

    def _carry_out(self, file: OpenFile, request: Request, shift: int, reply: Reply) -> None:
        first, second, third, _ = request.numbers
        if request.code == Code.TOUCH:
            addresses = range(first + shift, first + shift + second)
            reply.values = self.npu.buffers.touch(request.call, addresses, Use.WRITE if third else Use.READ), 0
        elif request.code == Code.WAIT_FOR_EVENT:
            if event := self._driver.fences.event(request.file):
                self.npu.device.wait(None, event)
        elif request.code == _DESCRIBE:
            reply.values, reply.data = (file.node, 0), file.description()
        elif request.code == _MAP:
            reply.file, offset = file.map(first)
            reply.values = offset, 0
        elif request.code == _IOCTL:
            payload = bytearray(request.data)
            try:
                reply.file = file.control(Ioctl(request.call, first & 0xFFFF, payload, request.file))
            finally:
                reply.data = bytes(payload[: len(request.data)])

    def _displacement(self, request: Request) -> int:
        process, shim = request.call.process, request.numbers[3]
        if shim and (request.code == Code.HELLO or self._displacements.get(process, (0, 0))[0] != shim):
            self._displacements[process] = shim, guests.displacement(process, shim)
        elif not shim and request.code != Code.TOUCH:
            self._displacements.pop(process, None)
        return self._displacements.get(process, (0, 0))[1]

    def _save(self, number: int, tasks: list[Task]) -> None:
        if self._captures and tasks:
            Stream(tasks, link=False).save(self._captures / f"submit-{number:04}.dump")


class Connection(Session):
    """One open file of a program."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._file = kernel, OpenFile(kernel.npu)

    def answer(self, request: Request) -> Reply:
        if request.code == Code.HELLO:
            self._file = self._kernel.open(request.numbers[0], os.fsdecode(request.data))
        return self._kernel.answer(self._file, request)

    def close(self) -> None:
        self._kernel.release(self._file)
