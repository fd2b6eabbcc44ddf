"""A model of Linux's own driver, rocket. Each open file has its own addresses, and its jobs are one stream.

A submit never waits. A job's end is tied to the buffers that it lists as outputs, and PREP_BO waits for that.
"""

import ctypes
import errno
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chipless.machine.clocks import Clock
from chipless.rknpu.chips import ADDRESS_SPACE
from chipless.rknpu.host import ioctls
from chipless.rknpu.host.buffers import AddressSpace, DmaBuffer, new_file
from chipless.rknpu.host.caches import SyncAdvice
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.fetch import fetch_singly
from chipless.rknpu.host.files import DrmFile, Ioctl, Refusal, map_offset
from chipless.rknpu.host.ioctls import RocketCall
from chipless.rknpu.host.npu import Advice, Job, Npu
from chipless.rknpu.host.shares import Fetching
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.task import Origin
from chipless.runtime.host_lines import HostCall

_TASK_BYTES = 8
_ADVICE = Advice(
    SyncAdvice(
        "call DRM_IOCTL_ROCKET_FINI_BO on the buffer after the CPU's last write.",
        "call DRM_IOCTL_ROCKET_PREP_BO on the buffer after the submit.",
    ),
    waiting="first wait for the job, with DRM_IOCTL_ROCKET_PREP_BO on a buffer that is in its out_bo_handles.\n"
    "PREP_BO on any other buffer does not wait for it.",
    ordering="submit both jobs through one open file, or wait for the first with DRM_IOCTL_ROCKET_PREP_BO.",
)


class _Given(NamedTuple):
    """One job of a submit."""

    header: ioctls.RocketJob
    tasks: list[list[int]]
    """Each one's address and its number of commands."""
    inputs: list[int]
    outputs: list[int]


class RocketFile(DrmFile):
    name, version, date = "rocket", (0, 0, 0), "0"

    def __init__(self, npu: Npu, node: int) -> None:
        super().__init__(npu, node, AddressSpace(from_top=False))
        self._stream = npu.device.create_stream("the NPU")
        self._written_by: dict[DmaBuffer, Clock] = {}
        self._hung: set[DmaBuffer] = set()
        self._held: dict[DmaBuffer, int] = {}
        """When the last job that lists each buffer ends. Until then the driver keeps the buffer."""
        self._closed: dict[DmaBuffer, HostCall] = {}

    def control(self, ioctl: Ioctl) -> int | None:
        match ioctl.number:
            case RocketCall.CREATE_BO:
                created = ioctl.argument(ioctls.RocketCreate)
                buffer = self.npu.buffers.add(self.space, self, new_file(created.size, cacheable=True))
                buffer.asked = created.size
                created.handle, created.dma_address, created.offset = buffer.handle, buffer.address, map_offset(buffer)
            case RocketCall.SUBMIT:
                for job in _jobs(bytes(ioctl.payload)):
                    self._run(ioctl.call, job)
                ioctl.payload.clear()
            case RocketCall.PREP_BO | RocketCall.FINI_BO:
                self._hand_over(ioctl.argument(ioctls.Pair), to_device=ioctl.number == RocketCall.FINI_BO)
            case _:
                return super().control(ioctl)
        return None

    def buffer(self, handle: int, error: int = errno.EINVAL) -> DmaBuffer:
        if (buffer := super().buffer(handle, error)) in self._closed:
            raise OSError(error, "no such buffer")
        return buffer

    def free(self, call: HostCall, buffer: DmaBuffer) -> None:
        self._closed[buffer] = replace(call, name="GEM_CLOSE")
        self._release()

    def close(self) -> None:
        self.npu.device.synchronize(self._stream)
        super().close()
        self.npu.device.destroy_stream(self._stream)

    def _release(self) -> None:
        ended = self._stream.time - self.npu.device.backlog(self._stream)
        for buffer in [each for each in self._closed if self._held.get(each, 0) <= ended]:
            self._held.pop(buffer, None)
            self._written_by.pop(buffer, None)
            super().free(self._closed.pop(buffer), buffer)

    def _hand_over(self, asked: ioctls.Pair, *, to_device: bool) -> None:
        if asked.second:
            raise Refusal(errno.EINVAL, "the call's reserved field is not 0", "clear the whole argument first.")
        buffer = self.buffer(asked.first, errno.ENOENT)
        if not to_device and (end := self._written_by.pop(buffer, None)):
            self.npu.device.wait(None, end)
            self._release()
        # Both sync with DMA_BIDIRECTIONAL. On arm64, one only cleans the cache, and the other only invalidates it.
        self.npu.caches.sync(buffer.inode, range(ADDRESS_SPACE), to_device=to_device, from_device=not to_device)
        if not to_device and buffer in self._hung:
            self._hung.remove(buffer)
            raise OSError(errno.ETIMEDOUT, "the job would hang")

    def _run(self, call: HostCall, job: _Given) -> None:
        device, core = self.npu.device, self.npu.cores[0]
        listed = self._accept(job)

        def chains(memory: Memory, submit: int) -> dict[Core, Fetching]:
            return {core: fetch_singly(memory, job.tasks, Origin(submit=submit))}

        finished = self.npu.run(Job(call, self.space, chains, self._stream, _ADVICE, blocking=False))
        outputs = listed[len(job.inputs) :]
        self._held |= dict.fromkeys(listed, self._stream.time)
        self._written_by |= dict.fromkeys(outputs, device.record(self._stream))
        if not finished:
            self._hung.update(outputs)
            device.synchronize(self._stream)

    def _accept(self, job: _Given) -> list[DmaBuffer]:
        """The buffers that it lists, unless the driver would drop the job."""
        handles = [*job.inputs, *job.outputs]
        if not job.tasks or job.header.task_struct_size < _TASK_BYTES or not all(count for _, count in job.tasks):
            message = "a job has no task, a task with no commands, or too small a task_struct_size"
            fix = "give each job its tasks, each with its regcmd_count, and set task_struct_size to 8."
        elif unknown := [
            each for each in handles if each not in self.space.buffers or self.space.buffers[each] in self._closed
        ]:
            message, fix = f"a job lists the handle {unknown[0]}, which is not open", "list only this file's buffers."
        elif len(set(handles)) < len(handles):
            message = "a job lists one buffer twice, so the driver cannot lock its buffers, and drops it"
            fix = "list each buffer once. One that the job both reads and writes goes in out_bo_handles alone."
        else:
            return [self.space.buffers[each] for each in handles]
        raise Refusal(errno.EINVAL, message, fix)


def _jobs(data: bytes) -> Iterator[_Given]:
    """As shim.cpp gathers them."""
    submit = ioctls.RocketSubmit.from_buffer_copy(data.ljust(offset := ctypes.sizeof(ioctls.RocketSubmit), b"\0"))
    if submit.job_count and (submit.job_struct_size < ctypes.sizeof(ioctls.RocketJob) or submit.reserved):
        message = (
            f"the submit has job_struct_size {submit.job_struct_size}, and {submit.reserved} in its reserved field"
        )
        raise Refusal(errno.EINVAL, message, "set the first to the size of drm_rocket_job, and the second to 0.")
    if submit.job_count and len(data) == offset:
        raise OSError(errno.EINVAL, "not rocket's own request")
    for _ in range(submit.job_count):
        job = ioctls.RocketJob.from_buffer_copy(data, offset)
        counts = np.cumsum([2 * job.task_count, job.in_bo_handle_count, job.out_bo_handle_count])
        words = np.frombuffer(data, "<u4", counts[-1], offset := offset + ctypes.sizeof(job))
        tasks, inputs, outputs = np.split(words, counts[:-1])
        yield _Given(job, tasks.reshape(-1, 2).tolist(), inputs.tolist(), outputs.tolist())
        offset += words.nbytes
