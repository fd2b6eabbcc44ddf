"""One launch, inside its worker process: places the arrays, runs the blocks and gathers the findings."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chipless.ascend.build import Build
from chipless.ascend.chips import Chip
from chipless.ascend.core import Block, Decoder, OutOfTime
from chipless.ascend.diagnosis.deadlock import report_deadlock
from chipless.ascend.diagnosis.outputs import Outputs
from chipless.ascend.diagnosis.races import Races
from chipless.ascend.flags import CrossCore
from chipless.machine.arrays import Placement, Segment
from chipless.machine.log import FindingLog
from chipless.machine.memory import MemorySystem
from chipless.machine.scheduler import Scheduler, Steps, Wait
from chipless.machine.shadow import Shadow
from chipless.machine.watch import Watcher
from chipless.report import Report
from chipless.toolchain.lines import Line
from chipless.toolchain.threads import Program, Runtime


class Libraries(NamedTuple):
    runtime: Path
    shadow: Path


@dataclass(frozen=True, kw_only=True)
class Job:
    build: Build
    libraries: Libraries
    chip: Chip
    blocks: int
    words: list[bytes]
    segments: list[Segment]
    placements: list[Placement]
    auto_sync: bool
    timeout: float | None
    watch: dict[str, Line]


def run(job: Job) -> tuple[Report, dict[int, Segment]]:
    """The report, and the segments that the kernel wrote."""
    with np.errstate(all="ignore"):
        return Launch(job).run()


class Launch:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.deadline = time.monotonic() + (job.timeout or math.inf)
        self.runtime = Runtime(job.libraries.runtime, job.timeout)
        self.log = FindingLog()
        self.scheduler = Scheduler()
        self.times = itertools.count(1)
        self.races = Races(self.log)
        self.memory = MemorySystem(Shadow(job.libraries.shadow), self.runtime.sites, self.races.report)
        self.outputs = Outputs(self.memory, job.segments, job.placements)
        self.cross_core = CrossCore(self)
        self.running: dict[int, Block] = {}
        self.cut_short = False
        """Whether a fault stopped some block. What it then failed to do is no finding."""
        programs = {
            kind: Program(self.runtime, image, job.build.ownership, job.words)
            for kind, image in job.build.images.items()
        }
        self.decoders = {kind: Decoder(program) for kind, program in programs.items()}
        self.watcher = None
        if job.watch:
            self.watcher = Watcher(job.watch, set().union(*(each.source_map.lines() for each in programs.values())))

    @property
    def blocks_at_once(self) -> int:
        return self.job.build.task_type.blocks_at_once(self.job.chip)

    def run(self) -> tuple[Report, dict[int, Segment]]:
        waiting = iter(range(self.job.blocks))
        for _ in range(min(self.blocks_at_once, self.job.blocks)):
            self.scheduler.start(self._run_blocks(waiting))
        try:
            self.scheduler.run()
        except OutOfTime:
            self.cut_short = True
        self.runtime.stop_clock()
        if self.running and not self.cut_short:
            report_deadlock(self)
        elif not self.cut_short:
            self.cross_core.report_unanswered()
            self.outputs.report(self.log, self.races)
        self.races.withdraw_symptoms()
        report = Report(findings=self.log.findings(), watched=self.watcher.writes if self.watcher else {})
        return report, self.outputs.written_segments()

    def _run_blocks(self, waiting: Iterator[int]) -> Steps:
        """One place on the chip, which takes the next block whenever it is free."""
        for number in waiting:
            block = self.running[number] = Block(self, number)
            yield Wait(block.ended, block.cores[0].scalar, None)
            self.running.pop(number).close()
