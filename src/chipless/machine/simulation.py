"""What every launch of compiled kernels has inside its worker: a deadline, memories, a scheduler and a log."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from chipless.machine import stops
from chipless.machine.calls import Call, Decoder
from chipless.machine.clocks import Engine
from chipless.machine.launching import Options
from chipless.machine.log import FindingLog
from chipless.machine.memory import MemorySystem, Race
from chipless.machine.scheduler import Scheduler
from chipless.machine.shadow import Shadow
from chipless.machine.transcript import Transcript
from chipless.machine.watch import Watcher
from chipless.report import Report
from chipless.report.memory_use import MemoryMap
from chipless.toolchain import isolation
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Program, Runtime, Status, Thread

_REPLIES_PER_TURN = 1024
_SECONDS_BETWEEN_WORDS = 0.25


class _OutOfTime(Exception):
    """Ends the whole launch."""


class Simulation:
    def __init__(self, options: Options, log: FindingLog, on_race: Callable[[Race], bool]) -> None:
        self._options = options
        self._deadline = time.monotonic() + (options.timeout or math.inf)
        self.runtime = Runtime(options.libraries.runtime, options.timeout)
        self.log = log
        self.scheduler = Scheduler()
        self.times = itertools.count(1)
        self.memory = MemorySystem(Shadow(options.libraries.shadow), self.runtime.sites, on_race)
        self.transcript = Transcript()
        self.memories: list[MemoryMap] = []
        self._calls_made, self._next_word = 0, 0.0
        self.cut_short = False
        """Whether a fault stopped some program. What it then failed to do is no finding."""

    def run_to_rest(self, programs: Iterable[Program]) -> None:
        """Run what the scheduler holds until nothing can move, or time is up."""
        if self._options.watch:
            code = set().union(*(program.source_map.lines() for program in programs))
            self.memory.watcher = Watcher(self._options.watch, code)
        try:
            with np.errstate(all="ignore"):
                self.scheduler.run()
        except _OutOfTime:
            self.cut_short = True
        self.runtime.stop_clock()

    def calls(self, thread: Thread, decoder: Decoder, engine: Engine) -> Iterator[Call | None]:
        """A thread's calls, to its end. None says that the others are due a turn."""
        for replies in itertools.count(1):
            for record in thread.advance():
                call = decoder[record]
                # A thread that the clock stopped says where, in its last record.
                if time.monotonic() > self._deadline and thread.status != Status.OUT_OF_TIME:
                    self._run_out_of_time(engine, call.site)
                self._calls_made += 1
                yield call
            if (now := time.monotonic()) > self._next_word:
                self._next_word = now + _SECONDS_BETWEEN_WORDS
                isolation.tell(f"{self._calls_made:,} device calls run")
            if thread.status == Status.FINISHED:
                return
            if thread.status == Status.BATCH_FULL or replies % _REPLIES_PER_TURN == 0:
                yield None

    def report_stop(self, thread: Thread, engine: Engine, site: Site) -> None:
        """Report why a thread's own code stopped. If time is up, that ends the launch."""
        if thread.status == Status.OUT_OF_TIME:
            self._run_out_of_time(engine, site)
        stops.report_crash(self.log, engine, site, thread)

    def report(self) -> Report:
        watched, printed = self.memory.watcher.writes if self.memory.watcher else {}, self.transcript.finish()
        return Report(findings=self.log.findings(), watched=watched, printed=printed, memories=self.memories)

    def _run_out_of_time(self, engine: Engine, site: Site) -> None:
        stops.report_timeout(self.log, engine, site, self._options.timeout or 0)
        raise _OutOfTime
