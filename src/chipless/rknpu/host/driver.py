"""A model of Rockchip's rknpu kernel driver. Each core's queue of jobs is a stream."""

import ctypes
import errno
from collections.abc import Sequence
from dataclasses import replace

from chipless.rknpu.host import ioctls
from chipless.rknpu.host.buffers import AddressSpace, DmaBuffer, new_file
from chipless.rknpu.host.caches import SyncAdvice
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.fences import Fences
from chipless.rknpu.host.fetch import fetch
from chipless.rknpu.host.files import DrmFile, Ioctl, Refusal, map_offset, unsupported
from chipless.rknpu.host.ioctls import Action, Call
from chipless.rknpu.host.npu import Advice, Job, Npu
from chipless.rknpu.host.shares import Fetching
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.task import Origin

_CORE_MASKS = (0, 1, 2, 3, 4, 7)
"""rknpu_job_commit starts no core for 5 or 6."""
_OBJECTS = 0xFFFF_0000_0000_0000
# Version 0.9.8, at 1 GHz, with an IOMMU and no SRAM. The hardware's version spells "FIRE".
_ANSWERS = {
    Action.GET_HW_VERSION: 0x46495245,
    Action.GET_DRV_VERSION: 908,
    Action.GET_FREQ: 1_000_000_000,
    Action.GET_IOMMU_EN: 1,
    Action.GET_TOTAL_SRAM_SIZE: 0,
    Action.GET_FREE_SRAM_SIZE: 0,
    Action.GET_IOMMU_DOMAIN_ID: 0,
}
_NO_EFFECT = (Action.SET_PROC_NICE, Action.POWER_ON, Action.POWER_OFF)
_OR_UNCACHED = ".\nOr allocate the buffer uncached."
_ADVICE = Advice(
    SyncAdvice(
        "call MEM_SYNC with RKNPU_MEM_SYNC_TO_DEVICE after the CPU's last write, or DMA_BUF_IOCTL_SYNC with _END"
        + _OR_UNCACHED,
        "call MEM_SYNC with RKNPU_MEM_SYNC_FROM_DEVICE after the submit, or DMA_BUF_IOCTL_SYNC with _START"
        + _OR_UNCACHED,
    ),
    waiting="first wait for the job: submit it with RKNPU_JOB_FENCE_OUT and poll its fence_fd, or leave out "
    "RKNPU_JOB_NONBLOCK.",
    ordering="give both jobs the same core in core_mask, or poll the first one's fence before the second submit.\n"
    "RKNPU_JOB_FENCE_IN is no help: the driver does not wait for a fence of its own.",
)


class Driver:
    """What all its open files share."""

    def __init__(self, npu: Npu, layers: Sequence[str] = ()) -> None:
        """`layers` names each op_idx of the model that is running."""
        self.space, self.fences, self.layers = AddressSpace(from_top=True), Fences(), layers
        self.queues = [npu.device.create_stream(f"core {core.index}") for core in npu.cores]


class RknpuFile(DrmFile):
    name, version, date = "rknpu", (0, 9, 8), "20240828"

    def __init__(self, npu: Npu, node: int, driver: Driver) -> None:
        super().__init__(npu, node, driver.space)
        self._driver = driver

    def control(self, ioctl: Ioctl) -> int | None:
        match ioctl.number:
            case Call.ACTION:
                self._act(ioctl.argument(ioctls.Pair))
            case Call.SUBMIT:
                return self._submit(ioctl, ioctl.argument(ioctls.Submit))
            case Call.MEM_CREATE:
                self._create(ioctl.argument(ioctls.Create))
            case Call.MEM_MAP:
                place = ioctl.argument(ioctls.Handle)
                place.value = map_offset(self.buffer(place.handle))
            case Call.MEM_DESTROY:
                call, handle = replace(ioctl.call, name=Call.MEM_DESTROY.name), ioctl.argument(ioctls.Pair).first
                # Programs often both close a handle and destroy its buffer, which is harmless.
                destroyed = (each for each in self.space.freed if each.handle == handle and _was_destroyed(each))
                self.free(call, next(destroyed, None) or self.buffer(handle))
            case Call.MEM_SYNC:
                sync = ioctl.argument(ioctls.Sync)
                self.npu.caches.sync(
                    self.buffer(sync.obj_addr - _OBJECTS).inode,
                    range(sync.offset, sync.offset + sync.size),
                    to_device=bool(sync.flags & ioctls.SYNC_TO_DEVICE),
                    from_device=bool(sync.flags & ioctls.SYNC_FROM_DEVICE),
                )
            case _:
                return super().control(ioctl)
        return None

    def _act(self, action: ioctls.Pair) -> None:
        if action.first == Action.RESET:
            for core in self.npu.cores:
                core.reset()
        elif action.first in _ANSWERS:
            action.second = _ANSWERS[action.first]
        elif action.first not in _NO_EFFECT:
            raise unsupported(f"the driver's action {action.first}")

    def _create(self, created: ioctls.Create) -> None:
        if not (buffer := self.space.buffers.get(created.handle)):  # Otherwise it asks about an imported buffer.
            file = new_file(created.size, cacheable=bool(created.flags & ioctls.CACHEABLE))
            buffer = self.npu.buffers.add(self.space, self, file)
            buffer.asked = created.size
        buffer.flags |= created.flags
        created.handle, created.obj_addr = buffer.handle, _OBJECTS + buffer.handle
        created.size, created.dma_addr, created.sram_size = buffer.data.size, buffer.address, 0

    def _submit(self, ioctl: Ioctl, job: ioctls.Submit) -> int | None:
        device, blocking = self.npu.device, not job.flags & ioctls.JOB_NONBLOCK
        listed, cores = self._accept(ioctl, job), self._cores(job.core_mask)
        # The first entries serve one or two cores, and the last three serve all three.
        entries = {core: core.index + 2 * (len(cores) == ioctls.CORES) for core in cores}
        shares = {core: _descriptors(listed, job.subcore_task[entry], entry) for core, entry in entries.items()}

        def chains(memory: Memory, submit: int) -> dict[Core, Fetching]:
            found = {core: Origin(submit=submit, core=core.index if len(cores) > 1 else None) for core in cores}
            return {
                core: fetch(memory, shares[core], job.task_base_addr, found[core], self._driver.layers)
                for core in cores
            }

        # A job starts when it has reached the head of each of its cores' queues, and ends on all of them together.
        queue, *others = (self._driver.queues[core.index] for core in cores)
        for other in others:
            device.wait(queue, device.record(other))
        ends = self.npu.run(Job(ioctl.call, self.space, chains, queue, _ADVICE, blocking))
        for other in others:
            device.wait(other, device.record(queue))
        if blocking or not ends:
            device.synchronize(queue)
        if not ends:
            raise OSError(errno.ETIMEDOUT, "the job would hang")
        if blocking:
            job.task_counter = job.task_number
            shares[cores[-1]][-1].int_status = ioctls.raised_interrupt(ends[0].task.enable, ends[0].group)
        if job.flags & ioctls.JOB_FENCE_IN:
            job.fence_fd = -1
        return self._driver.fences.create(device.record(queue)) if job.flags & ioctls.JOB_FENCE_OUT else None

    def _accept(self, ioctl: Ioctl, job: ioctls.Submit) -> DmaBuffer:
        """The buffer of descriptors, unless the driver would refuse the job."""
        listed = self.space.buffers.get(job.task_obj_addr - _OBJECTS)
        if not job.flags & ioctls.JOB_PC:
            message, fix = "the submit lacks RKNPU_JOB_PC", "set that flag. The driver starts no job without it."
        elif listed is None or not listed.flags & ioctls.KERNEL_MAPPING:
            message = "task_obj_addr is not a buffer that the kernel can read"
            fix = "create the descriptors' buffer with RKNPU_MEM_KERNEL_MAPPING, and pass its obj_addr."
        elif not job.task_number or job.core_mask not in _CORE_MASKS:
            message = f"the submit has task_number {job.task_number} and core_mask {job.core_mask:#x}"
            fix = "give it at least one task, and a core_mask of 0 to 4 or 7, with each core's tasks in subcore_task."
        elif job.flags & ioctls.JOB_FENCE_IN and self._driver.fences.event(ioctl.file) is None:
            message = f"the submit has RKNPU_JOB_FENCE_IN, and its fence_fd {job.fence_fd} is no fence"
            fix = "pass the fence_fd that an earlier job returned, or leave the flag out."
        elif not job.timeout and not job.flags & ioctls.JOB_NONBLOCK:
            message = "the submit has a timeout of 0, so the driver gives up before the job has run"
            raise Refusal(errno.ETIMEDOUT, message, "give a timeout in milliseconds, such as 6000.")
        else:
            return listed
        raise Refusal(errno.EINVAL, message, fix)

    def _cores(self, mask: int) -> list[Core]:
        """With no mask, the driver takes the core with the least work. Ours has ended once the host has waited."""
        if mask:
            return [core for core in self.npu.cores if mask >> core.index & 1]
        return [min(self.npu.cores, key=lambda core: self.npu.device.backlog(self._driver.queues[core.index]))]


def _was_destroyed(buffer: DmaBuffer) -> bool:
    return bool((call := buffer.allocation.freed_by) and call.name == Call.MEM_DESTROY.name)


def _descriptors(listed: DmaBuffer, share: ioctls.Pair, entry: int) -> Sequence[ioctls.Descriptor]:
    """They are the buffer's own bytes, so a change to one reaches the program."""
    size = ctypes.sizeof(ioctls.Descriptor)
    room = listed.data.size // size
    if not share.second or share.first + share.second > room:
        message = f"subcore_task[{entry}] has {share.second} tasks from {share.first}, in a buffer of {room}"
        raise Refusal(errno.EINVAL, message, "give each core in core_mask its first task and at least one task.")
    return list((ioctls.Descriptor * share.second).from_buffer(listed.data.data, share.first * size))
