"""One NPU core. It checks each task of a chain, and runs it if it has memory to run on."""

import time
from collections.abc import Iterable, Sequence

import numpy as np

from chipless.machine import stops
from chipless.machine.layouts import Array
from chipless.machine.log import FindingLog
from chipless.report import Report, Watched
from chipless.report.rules import Severity
from chipless.rknpu import checks, cubes, dpu, pooling, stages
from chipless.rknpu.chip import CONVOLUTION, POOLING, Unit
from chipless.rknpu.convolution import Cbuf, convolve
from chipless.rknpu.faults import Fault, at_enable, unsupported
from chipless.rknpu.handoffs import Handoffs
from chipless.rknpu.links import Links
from chipless.rknpu.lookup import Tables
from chipless.rknpu.memory import Memory
from chipless.rknpu.state import RegisterFile, State
from chipless.rknpu.task import Task


class Core:
    """What stays from one submit to the next: the registers, the lookup tables and CBUF."""

    def __init__(self, log: FindingLog, index: int = 0) -> None:
        self._log, self._index = log, index
        self._registers, self._tables, self._cbuf = RegisterFile(), Tables(), Cbuf()
        self.approximate: dict[str, None] = {}
        self.watched: dict[str, list[Watched]] = {}

    def reset(self) -> None:
        """The tables and CBUF are memories. We assume that a reset leaves them alone."""
        self._registers = RegisterFile()

    def check(self, chain: Iterable[tuple[int, Task]]) -> tuple[list[State], bool]:
        """Each task's registers, and whether the chain is free of errors."""
        states = [self._registers.load(number, task) for number, task in chain]
        handoffs = Handoffs()
        return states, self.record(
            [fault for state in states for fault in (*checks.check(state), *handoffs.check(state))]
        )

    def record(self, faults: Sequence[Fault]) -> bool:
        for fault in faults:
            fault.record(self._log, self._index)
        return all(fault.rule.severity != Severity.ERROR for fault in faults)

    def run(self, states: Iterable[State], memory: Memory, timeout: float | None = None, started: float = 0) -> bool:
        """Stops at the first fault, with memory as the earlier tasks left it."""
        try:
            with np.errstate(all="ignore"):
                for state in states:
                    if timeout is not None and time.monotonic() - started > timeout:
                        message = f"the stream was still running after {timeout:g} s"
                        raise Fault(stops.TIMEOUT, message, [at_enable(state)], "raise timeout=.")
                    cube, values = self._execute(state, memory)
                    if (writes := self.watched.get(f"task {state.number}")) is not None:
                        core = str(self._index)
                        writes.append(
                            Watched(core=core, pass_number=0, memory="DMA", address=cube.address, values=values)
                        )
        except Fault as fault:
            return self.record([fault])
        return True

    def _execute(self, state: State, memory: Memory) -> tuple[cubes.Cube, Array]:
        self._tables.load(state.task)
        if state.runs(Unit.PPU) and (state.runs(Unit.DPU) or not state.runs(POOLING)):
            raise unsupported(state, "PPU_FLYING_MODE", "pooling the DPU's output in the same task")
        if state.runs(POOLING):
            if pooling.METHODS[state["PPU_POOLING_METHOD"]] == "average":
                self.approximate["average pooling"] = None
            return cubes.pooling_result(state), pooling.pool(state, memory)
        accumulated = convolve(state, memory, self._cbuf) if state.runs(CONVOLUTION) else None
        values = dpu.process(state, memory, self._tables, accumulated)
        if accumulated and accumulated.values.dtype.kind == "f":
            self.approximate["fp16 convolution"] = None
        self.approximate |= {step.action: None for step in stages.steps(state) if step.action in ("lookup", "divide")}
        return cubes.result(state), values


def examine(
    tasks: Sequence[Task], memory: Memory | None = None, timeout: float | None = None, watch: Iterable[str] = ()
) -> Report:
    """Lint a stream. With memory, also run it, unless the lint predicts a hang or a wrong result."""
    log, links, started = FindingLog(), Links(tasks), time.monotonic()
    core = Core(log)
    core.watched = {name: [] for name in watch}
    sound = core.record(links.faults)
    chains = [core.check((number, tasks[number]) for number in chain) for chain in links.chains]
    if memory is not None and sound and all(clean for _, clean in chains):
        core.run((state for states, _ in chains for state in states), memory, timeout, started)
    return Report(findings=log.findings(), approximate=list(core.approximate), watched=core.watched)
