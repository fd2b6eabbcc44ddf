"""What every launch of compiled kernels has inside its worker: a deadline, memories, a scheduler and a log."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from chipless.machine import stops
from chipless.machine.clocks import Engine
from chipless.machine.launcher import Hindsight, Options, RunAgain
from chipless.machine.layouts import Array
from chipless.machine.log import FindingLog
from chipless.machine.memory import MemorySystem, Race, Window
from chipless.machine.native_clocks import Times
from chipless.machine.parts import ALONE, Entangled, Part
from chipless.machine.scheduler import Scheduler
from chipless.machine.shadow import Shadow
from chipless.machine.tallies import Audit
from chipless.machine.transcript import Transcript
from chipless.machine.watchdog import Watchdog
from chipless.machine.watchpoints import Watcher
from chipless.report import Report
from chipless.report.memory_use import MemoryMap
from chipless.toolchain import isolation
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Program, Runtime, Status, Thread

_SECONDS_BETWEEN_WORDS = 0.25


class _OutOfTime(Exception):
    """Ends the whole launch."""


class Simulation(ABC):
    def __init__(self, options: Options, log: FindingLog, on_race: Callable[[Race], bool]) -> None:
        self.options = options
        self._watchdog = Watchdog(options.limit, self._set_alarm)
        self.runtime = Runtime(options.libraries.runtime, afresh=options.lists_lines)
        self._set_alarm()
        self.log = log
        self.scheduler = Scheduler(options.shuffler)
        self.times = Times()
        self._shadow = Shadow(options.libraries.machine, checked=options.checked)
        self.audit, self.flags = Audit(options.hindsight.proofs), set(options.hindsight.flags)
        self.memory = MemorySystem(self._shadow, self.runtime.sites, on_race)
        self.transcript = Transcript()
        self.memories: list[MemoryMap] = []
        self._calls_made, self.threads_ended, self._next_word = 0, 0, time.monotonic() + _SECONDS_BETWEEN_WORDS
        self.unplanned = 0
        self.part = Part(options.sharing)
        # A second run would take a limit on the clock twice over.
        hurried = options.limit and not options.limit.since_progress
        self.may_share = not (ALONE in self.flags or hurried or options.shuffler or options.watch)
        self.cut_short = False
        """Whether a fault stopped some program. What it then failed to do is no finding."""

    @abstractmethod
    def finished(self) -> str:
        """Such as "3 of 40 blocks finished"."""

    @abstractmethod
    def global_memories(self) -> Iterable[Window]:
        """The caller's arrays or buffers, by their names."""

    def run_to_rest(self, programs: Iterable[Program]) -> None:
        """Run what the scheduler holds until nothing can move, or time is up."""
        if self.options.watch:
            code = set().union(*(program.source_map.lines() for program in programs))
            self.memory.watcher = Watcher(self.options.watch, code)
        try:
            with np.errstate(all="ignore"):
                self.scheduler.run()
        except _OutOfTime:
            self.cut_short = True
        else:
            self._review()
        self.runtime.clear_alarm()

    def take_stock(self, thread: Thread, engine: Engine, site: int, calls: int, *, ended: bool = False) -> None:
        """Whenever a thread's turn ends. It has made these calls since the last time."""
        self._calls_made += calls
        self.threads_ended += ended
        if not ended and self._watchdog.expired(self._probe) and thread.status != Status.OUT_OF_TIME:
            self._run_out_of_time(engine, self.runtime.sites[site])
        self.tell_progress()
        if not ended:
            self.between_turns()

    def between_turns(self) -> None:  # noqa: B027
        """For a target that has something to do then."""

    def entangle(self) -> None:
        """The blocks have to do with each other, so they must all run in one process."""
        if not self.part.is_whole:
            raise Entangled
        self.may_share = False

    def progress(self) -> int:
        """A count that grows for as long as the launch gets on."""
        return self.threads_ended + self._shadow.first_touches()

    def restart_clocks(self) -> None:
        """In a process that has just been forked, which has no alarm and has used no CPU time."""
        self._watchdog.restart()
        self._set_alarm()

    def report_stop(self, thread: Thread, engine: Engine, site: Site) -> None:
        """Report why a thread's own code stopped. If time is up, that ends the launch."""
        if thread.status == Status.OUT_OF_TIME:
            self._run_out_of_time(engine, site)
        stops.report_crash(self.log, engine, site, thread)

    def report(self) -> Report:
        """The last step, after which no thread can run."""
        watched, printed = self.memory.watcher.writes if self.memory.watcher else {}, self.transcript.finish()
        findings, advice = self.log.findings(), self.log.advice()
        sites = self.runtime.new_sites() if self.options.lists_lines else []
        self.runtime.clear_alarm()
        isolation.afterwards.append(self.runtime.discard_threads)
        if self.cut_short:
            isolation.spoilt.set()
        return Report(
            findings=findings,
            advice=advice,
            watched=watched,
            printed=printed,
            memories=self.memories,
            reached={line for site in sites for line in site.own_lines},
        )

    def tell_progress(self) -> None:
        if (now := time.monotonic()) > self._next_word:
            self._next_word = now + _SECONDS_BETWEEN_WORDS
            isolation.tell(self._how_far())

    def _review(self) -> None:
        if self.flags != self.options.hindsight.flags:
            raise RunAgain(Hindsight(flags=self.flags))
        if (proofs := self.audit.corrected()) is not None:
            raise RunAgain(Hindsight(proofs, self.flags))

    def _probe(self) -> tuple[int, list[Array]]:
        arrays = [window.data[window.start :][: window.size] for window in self.global_memories()]
        return self.progress(), arrays

    def _set_alarm(self) -> None:
        """A thread that spins in its own code makes no call, so only a signal can stop it."""
        if limit := self.options.limit:
            self.runtime.set_alarm(
                limit.seconds + limit.between_looks * limit.since_progress, of_cpu=limit.since_progress
            )

    def _how_far(self) -> str:
        return f"{self.finished()} and {self._calls_made:,} device calls run"

    def _run_out_of_time(self, engine: Engine, site: Site) -> None:
        shares = [
            f"{written / window.size:.0%} of {window.name}"
            for window in self.global_memories()
            if (written := self.memory.bytes_written(window))
        ]
        how_far = self._how_far() + f". It had written {', '.join(shares)}" * bool(shares)
        assert self.options.limit
        stops.report_timeout(self.log, engine, site, self.options.limit, how_far)
        raise _OutOfTime
