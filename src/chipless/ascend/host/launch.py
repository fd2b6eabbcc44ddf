"""One launch, inside its worker process: places the arrays, runs the blocks and gathers the findings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chipless.ascend.chips import Chip
from chipless.ascend.diagnostics.deadlock import report_deadlock
from chipless.ascend.diagnostics.element_types import ElementTypes
from chipless.ascend.diagnostics.flags import report_unbalanced
from chipless.ascend.diagnostics.outputs import Outputs
from chipless.ascend.diagnostics.races import Races
from chipless.ascend.host.build import Build
from chipless.ascend.host.sharing import SharedBlocks
from chipless.ascend.instructions import INTRINSICS
from chipless.ascend.model.block import Block
from chipless.ascend.model.clues import Clues
from chipless.ascend.model.contention import Contention
from chipless.ascend.model.cross_core import CrossCore
from chipless.ascend.model.data_caches import DataCaches
from chipless.ascend.model.executor import Executor
from chipless.ascend.model.faults import LOCAL
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.global_memory import GlobalMemory
from chipless.ascend.model.library import Library
from chipless.ascend.model.places import Place
from chipless.ascend.model.planner import Planner
from chipless.ascend.model.polling import PolledWords
from chipless.ascend.model.processor import Processor
from chipless.ascend.model.timing.estimate import estimate
from chipless.ascend.model.timing.recorder import Recorder
from chipless.machine.calls import Decoder
from chipless.machine.launcher import Hindsight, Options, RunAgain
from chipless.machine.log import FindingLog
from chipless.machine.memory import Access, Origin, Race, Window
from chipless.machine.parts import ALONE
from chipless.machine.scheduler import Steps, Wait
from chipless.machine.simulation import Simulation
from chipless.machine.storage import Outcome, Placement
from chipless.report import Timing
from chipless.toolchain import isolation
from chipless.toolchain.lines import Site, SourceMap
from chipless.toolchain.threads import Program


class GivenArray(NamedTuple):
    placement: Placement
    element: np.dtype[Any] | None
    on_host: range


@dataclass(frozen=True, kw_only=True)
class Job:
    build: Build
    options: Options
    chip: Chip
    blocks: int
    words: list[bytes]
    arrays: list[GivenArray] | None = None
    """None for a program's launch, which asks the device for each allocation that it reaches."""
    auto_sync: bool | None
    warm_l2: bool = False
    timed: bool = True

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.chip, self.build.task_type, self.blocks, self.build.has_scheduler)

    def timing(self, outcome: Outcome) -> Callable[[], Timing | None] | None:
        """For the report, which works the estimate out when it is first read."""
        if not outcome.recorded:
            return None
        maps = {kind: SourceMap(image.line_table, self.build.ownership) for kind, image in self.build.images.items()}
        return functools.partial(estimate, outcome.recorded, self.geometry, maps, self.auto_sync, warm_l2=self.warm_l2)


def run(job: Job) -> Outcome:
    return Launch(job).run()


class Launch(Simulation):
    def __init__(self, job: Job) -> None:
        self.job = job
        super().__init__(job.options, FindingLog(), self._judge)
        clues, polled_words = Clues(), PolledWords(self.audit, self.memory)
        self.races: Races = Races(self.log, clues, polled_words, auto_sync=job.auto_sync)
        given = dict(enumerate(job.arrays or ()))
        placements = {index: each.placement for index, each in given.items()}
        find = isolation.ask if job.arrays is None else placements.get
        gm = GlobalMemory(self.memory, find, {index: each.on_host for index, each in given.items()})
        windows = [window for index in given if (window := gm.window(index))]
        gm.types = self.element_types = ElementTypes(windows, [each.element for each in given.values()])
        library = Library(job.build.library)
        self.outputs = Outputs(self.memory, gm, library)
        geometry, recorder = job.geometry, Recorder() if job.timed else None
        timeline = recorder.timeline if recorder else None
        executor = Executor(self, job.options.libraries.executor, timeline)
        contention = Contention(self, executor, timeline)
        self.processor = Processor(
            simulation=self,
            memory=self.memory,
            geometry=geometry,
            gm=gm,
            cross_core=CrossCore(self, geometry, library),
            polled_words=polled_words,
            caches=DataCaches(self, polled_words, contention),
            recorder=recorder,
            executor=executor,
            contention=contention,
            plans=[],
            clues=clues,
            ordered_vector_pipe=bool(job.auto_sync),
            library=library,
        )
        self.running: dict[int, Block] = {}
        self._blocks_started = self._blocks_finished = 0
        self._shared = SharedBlocks(self.processor, self.running, job.words, self._foretell)
        self._programs = {
            kind: Program(self.runtime, image, job.build.ownership, job.words)
            for kind, image in job.build.images.items()
        }
        for program in self._programs.values():
            program.origin_of_local = self._origin_of_local
        self._planners = {
            kind: Planner(self.processor, Decoder(INTRINSICS, each)) for kind, each in self._programs.items()
        }

    def _judge(self, race: Race) -> bool:
        first, second, processor = race.first, race.second, self.processor
        if first.engine.core is not second.engine.core and {first.site, second.site} & processor.polled_words.polls:
            processor.contention.contest()
        return self.races.judge(race)

    def _origin_of_local(self, site: Site) -> int:
        any_engine = next(iter(self.running.values())).cores[0].scalar
        return self.memory.origin_number(Origin(Access(any_engine, site, 0, False), LOCAL, 0, None))

    def finished(self) -> str:
        """In a launch that is shared among processes, the others are taken to keep up with this one."""
        return f"{min(self._blocks_finished, self.job.blocks):,} of {self.job.blocks:,} blocks finished"

    def global_memories(self) -> list[Window]:
        return list(self.processor.gm.windows.values())

    def between_turns(self) -> None:
        self._shared.between_turns(range(self._blocks_started, self.job.blocks))

    def run(self) -> Outcome:
        try:
            self._run_and_diagnose()
            if self.part.is_whole:
                finished, recorder = not (self.running or self.cut_short), self.processor.recorder
                runs = [recorder.finish(self.part.share) if recorder and finished else None]
                footprints = self.processor.gm.footprints(reads=self.job.arrays is None)
            else:
                finished, (footprints, _, _, runs) = True, self._shared.gather(reads=self.job.arrays is None)
        except BaseException:
            if self.part.is_whole:
                raise
            self.part.give_up()
            raise RunAgain(Hindsight(flags={*self.flags, ALONE})) from None
        return Outcome(self.report(), footprints, finished, tuple(runs) if all(runs) else (), self.unplanned)

    def _foretell(self, log: FindingLog) -> None:
        self.element_types.report(log)
        self.outputs.report(log, self.races)

    def _run_and_diagnose(self) -> None:
        for place in range(min(self.processor.geometry.blocks_at_once, self.job.blocks)):
            self.scheduler.start(self._run_blocks(Place(place)))
        self.run_to_rest(self._programs.values())
        for unit in (unit for block in self.running.values() for unit in block.units):
            unit.count_repeats()
            unit.core.flags.note_events()
        self.element_types.report(self.log)
        self.races.report_unawaited_polls(() if self.cut_short else None)
        if self.running and not self.cut_short:
            report_deadlock(self.running.values(), self.processor.cross_core, self.log, self._last_stores)
        elif not self.cut_short:
            self.processor.cross_core.report_unanswered()
            self.outputs.report(self.log, self.races)
        self.races.withdraw_symptoms()
        for core in self.running[0].cores if 0 in self.running else ():
            self.memories += core.memory_maps()

    def _last_stores(self) -> list[Access]:
        windows = (each for each in self.processor.gm.windows.values() if each.size)
        return [store for window in windows for store in self.memory.last_writes(window, 0, window.size)]

    def _run_blocks(self, place: Place) -> Steps:
        """One place on the chip, which takes the next block whenever it is free."""
        while (number := self._blocks_started) < self.job.blocks:
            self._blocks_started += 1
            if not self.part.share.holds(number):
                continue
            block = self.running[number] = Block(self.processor, number, place, self._planners)
            yield Wait(block.ended, block.cores[0].scalar, None)
            self.races.report_unawaited_polls(() if block.halted else block.cores)
            for core in () if block.halted else block.cores:
                report_unbalanced(core, self.log, self.races, self.processor.library)
            self.running.pop(number).close()
            self._blocks_finished += self.part.share.modulus * self.part.share.holds(number)
            self.between_turns()
