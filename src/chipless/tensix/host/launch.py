"""One run of a program, inside its worker process."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from chipless.machine import launcher
from chipless.machine.calls import Decoder
from chipless.machine.launcher import Options
from chipless.machine.log import FindingLog
from chipless.machine.memory import Race, Window
from chipless.machine.simulation import Simulation
from chipless.machine.storage import Outcome
from chipless.tensix.diagnostics.deadlock import report_deadlock
from chipless.tensix.diagnostics.errata import report_errata
from chipless.tensix.diagnostics.exits import report_unfinished
from chipless.tensix.diagnostics.outputs import footprints, report_undefined
from chipless.tensix.diagnostics.races import Races
from chipless.tensix.diagnostics.watchpoints import as_numbers
from chipless.tensix.instructions import DEVICE_CALLS
from chipless.tensix.model import library, matrix_unit
from chipless.tensix.model.card import Card
from chipless.tensix.model.configuration import Plan
from chipless.tensix.model.executor import Executor
from chipless.tensix.model.memories import Allocations
from chipless.tensix.model.risc import Risc
from chipless.toolchain import isolation, native
from chipless.toolchain.threads import Program


class Job(NamedTuple):
    plan: Plan
    allocations: Allocations
    options: Options
    records_reads: bool = False


def prepare(build: Callable[[], launcher.Built]) -> tuple[launcher.Built, launcher.Libraries]:
    return launcher.prepare(run, build, library.executor_library)


def run(job: Job) -> Outcome:
    return Launch(job).run()


class Launch(Simulation):
    def __init__(self, job: Job) -> None:
        super().__init__(job.options, FindingLog(), self._judge)
        library.load(job.options.libraries.executor)
        matrix_unit.start(job.plan.matrix_unit, job.options.sharing.cores)
        self.card = Card(self, job.plan, job.allocations)
        self._executor = Executor(self.card, len(job.plan.cores))
        self.races = Races(self.card)
        self.threads: list[Risc] = []
        self._records_reads = job.records_reads
        if vector_unit := max(build.vector_unit for build in job.plan.builds):
            native.load(vector_unit, ctypes.CDLL, ctypes.RTLD_GLOBAL)
        self._programs = [Program(self.runtime, image, ownership, []) for image, ownership, _ in job.plan.builds]
        decoders = [Decoder(DEVICE_CALLS, program) for program in self._programs]
        for logical, plan in job.plan.cores.items():
            core = self.card.core(logical)
            for role, each in plan.threads.items():
                core.threads[role] = thread = Risc(self.card, core, role, each, self._programs[each.build])
                self._executor.add(thread, decoders[each.build])
                self.threads.append(thread)

    def finished(self) -> str:
        running = [core.threads.values() for core in self.card.cores.values() if core.threads]
        return f"{sum(all(thread.ended for thread in each) for each in running)} of {len(running)} cores finished"

    def global_memories(self) -> list[Window]:
        return list(self.card.dram.reached.windows.values())

    def run(self) -> Outcome:
        try:
            self.run_to_rest(self._programs)
        finally:
            errata = matrix_unit.finish()
        report_errata(self.card, errata)
        if not self.cut_short:
            self.races.report_signals()
        if finished := not self.cut_short and all(thread.ended for thread in self.threads):
            report_unfinished(self.card, self.threads, self.races.places)
            report_undefined(self.card, self.races.places)
        elif not self.cut_short:
            self._executor.explain_waits()
            report_deadlock(self.card)
        self.races.withdraw_symptoms()
        self.memories += [core.l1.as_map(core.name) for core in list(self.card.cores.values())[:1]]
        report = self.report()
        report.approximate = sorted(self.card.approximate)
        report.watched = {
            line: [as_numbers(self.card, write) for write in writes] for line, writes in report.watched.items()
        }
        isolation.afterwards.append(self.card.close)
        return Outcome(report, footprints(self.card, reads=self._records_reads), finished)

    def _judge(self, race: Race) -> bool:
        return self.races.judge(race)
