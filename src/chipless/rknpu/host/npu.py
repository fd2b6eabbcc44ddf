"""The NPU under a running program, whichever driver it uses: three cores on the device of `runtime`."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.machine.log import FindingLog
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Footprint, Outcome, Use
from chipless.report import Finding, Location, Report
from chipless.rknpu import rules
from chipless.rknpu.host import cures, lockstep
from chipless.rknpu.host.buffers import AddressSpace, Buffers, DmaBuffer
from chipless.rknpu.host.caches import Caches, SyncAdvice
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.ioctls import CORES
from chipless.rknpu.host.shares import Fetching, Share
from chipless.rknpu.model import commands
from chipless.rknpu.model.dma import Output
from chipless.rknpu.model.faults import task_name
from chipless.rknpu.model.memory import Buffer, Memory, Transfer
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import Task, origin
from chipless.runtime import diagnostics
from chipless.runtime.device import Device
from chipless.runtime.host_lines import HostCall
from chipless.runtime.ledger import Ledger
from chipless.runtime.streams import Stream

Where = Callable[[], Location]
OnWrite = Callable[[Memory, Core, State, Output], None]
_LARGE_BLOCK = 16 << 20
"""Once malloc has freed such a block, it keeps smaller ones. Otherwise each task's arrays fault on every page."""


class Advice(NamedTuple):
    """A driver's fixes for the host's mistakes."""

    syncs: SyncAdvice
    waiting: str
    ordering: str


class Job(NamedTuple):
    call: HostCall
    space: AddressSpace
    chains: Callable[[Memory, int], Mapping[Core, Fetching]]
    """Fetches each core's tasks, given the submit's number."""
    stream: Stream
    advice: Advice
    blocking: bool


class Npu:
    def __init__(self, ledger: Ledger, on_submit: Callable[[int, list[Task]], None], on_write: OnWrite) -> None:
        self.device, self.log = Device("rknpu", cures.JobWaits()), FindingLog()
        self.cores = [Core(self.log, index) for index in range(CORES)]
        self.caches = Caches(self.log)
        np.empty(_LARGE_BLOCK, np.uint8)
        self.buffers = Buffers(self.device, self.caches)
        self._ledger, self._on_submit, self._on_write, self._submits = ledger, on_submit, on_write, 0
        self._advice: Advice | None = None

    def run(self, job: Job) -> list[State]:
        """Each core's last task, or none if a board would hang. The job stays unfinished until the host waits."""
        self._submits, self._advice = self._submits + 1, job.advice
        name = f"submit {self._submits}"
        # With nothing else unfinished, a job that the host waits for can race with nothing.
        observer = _Observer(job, self.caches, keeping=not job.blocking or bool(self.device.busy))
        buffers = [Buffer(each.address, each.data, asked=each.asked) for each in job.space.buffers.values()]
        memory = Memory(buffers, observer)
        chains = job.chains(memory, self._submits)
        shares = {core: Share(core, chain, partial(observer.fetched, memory)) for core, chain in chains.items()}
        try:
            sound = [share.fetch() for share in shares.values()]
            finished = all(sound) and lockstep.run(shares, memory, after=partial(self._on_write, memory))
        finally:
            self.caches.end_submit()
        self._on_submit(self._submits, [state.task for share in shares.values() for state in share.states])
        approximate = dict.fromkeys(each for core in self.cores for each in core.approximate)
        found = [
            replace(each, cures=tuple(cures.sync_before(job.call, "TO")))
            if each.rule == rules.CACHE_SYNC.name
            else each
            for each in self._take()
        ]
        report = Report(findings=found, approximate=list(approximate))
        self._ledger.add_launch(job.call, [name], report, finished)
        outcome = Outcome(report, observer.footprints(), finished)
        self.device.launch(job.call, job.stream, name, outcome, self._ledger.checks(name))
        return [share.states[-1] for share in shares.values()] if finished else []

    def report_call(self, call: HostCall) -> None:
        """Hand in what has been found of the host, in the terms of its driver."""
        found, self.device.findings = self.device.findings, []
        if advice := self._advice:
            fixes = {rules.HOST_RACE.name: advice.waiting, rules.STREAM_RACE.name: advice.ordering}
            fixes[rules.USE_AFTER_FREE.name] = advice.waiting
            found = [replace(each, fix=fixes.get(each.rule, each.fix)) for each in found]
        self._ledger.add([*found, *self._take()], call)

    def _take(self) -> list[Finding]:
        findings = self.log.findings()
        self.log.clear()
        return findings


class _Observer:
    """Sees each DMA of a job."""

    def __init__(self, job: Job, caches: Caches, *, keeping: bool) -> None:
        self._job, self._caches, self._keeping = job, caches, keeping
        self._buffers = {each.address: each for each in job.space.buffers.values()}
        self._accesses: dict[DmaBuffer, list[tuple[Ranges, Where, Use]]] = defaultdict(list)

    def accessed(self, transfer: Transfer) -> None:
        whole = self._buffers[transfer.buffer.address]
        if whole.inode in self._caches:
            self._caches.npu_access(whole.inode, transfer, self._job.advice.syncs)
        if self._keeping:
            use = Use.WRITE if transfer.writes else Use.READ
            self._accesses[whole].append((transfer.offsets(), transfer.where, use))

    def fetched(self, memory: Memory, state: State) -> None:
        """The PC reads its commands by DMA too."""
        start, size = state.task.address or 0, len(state.task.words) * commands.BYTES
        if buffer := memory.buffer(start):
            span = slice(start - buffer.address, start - buffer.address + size)
            runs, where = partial(ranges.single, start, start + size), partial(_at_commands, state.number, state.task)
            self.accessed(Transfer(buffer, span, runs, where, writes=False))

    def missed(self, address: int, access: str, where: Location) -> Fault | None:
        if not (allocation := self._job.space.freed_at(address)) or not allocation.freed_by:
            return None
        use = replace(where, note=access)
        found = diagnostics.used_after_free("rknpu", allocation.name, allocation.freed_by, "a task", use)
        return Fault.at(rules.USE_AFTER_FREE, found.message, found.locations, found.fix)

    def footprints(self) -> dict[int, Footprint]:
        return {buffer.handle: _footprint(accesses) for buffer, accesses in self._accesses.items()}


def _at_commands(number: int, task: Task) -> Location:
    source = f"{task_name(number, origin(task))}: its commands"
    return Location(source=source, engine="PC", task=number, address=task.address, register="PC_BASE_ADDRESS")


def _footprint(accesses: list[tuple[Ranges, Where, Use]]) -> Footprint:
    """Each byte goes to its last write, or else to its last read."""
    rows, places, covered = [np.zeros((0, 4), np.int64)], list[Location](), ranges.NONE
    for used, where, use in reversed(sorted(accesses, key=lambda access: access[2])):  # noqa: C413  It must be stable.
        if len(new := ranges.difference(used, covered)):
            rows.append(np.column_stack([new, np.broadcast_to([len(places), use], (len(new), 2))]))
            places.append(replace(where(), note=""))
            covered = ranges.union(covered, new)
    runs = np.concatenate(rows)
    return Footprint(runs[runs[:, 0].argsort()], tuple(places))
