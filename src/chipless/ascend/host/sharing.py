"""Runs the blocks of a long launch on several CPU cores. machine/parts.py has the idea."""

import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from chipless.ascend.chips import CACHE_LINE
from chipless.ascend.model.block import Block
from chipless.ascend.model.core import Core
from chipless.ascend.model.processor import Processor
from chipless.ascend.model.timing.recorder import Run
from chipless.machine import parts
from chipless.machine.log import Count, FindingLog
from chipless.machine.parts import Entangled
from chipless.machine.storage import Footprint, array_at
from chipless.report.rules import Rule, Severity

# A part that gets nowhere for this long may be polling a word that another part writes.
_STALL_SECONDS = 0.5


class Results(NamedTuple):
    footprints: dict[int, Footprint]
    grains: dict[int, int]
    counts: list[Count]
    runs: list[Run | None]


class SharedBlocks:
    def __init__(
        self,
        processor: Processor,
        running: dict[int, Block],
        words: list[bytes],
        foretell: Callable[[FindingLog], None],
    ) -> None:
        """`foretell` logs what the launch would be found to leave behind, if it ended now."""
        self._processor, self._running, self._words, self._foretell = processor, running, words, foretell
        self._simulation, self._part = processor.simulation, processor.simulation.part
        self._causes: list[tuple[Rule, Hashable]] = []
        self._windows = 0
        self._progress, self._next_look = -1, 0.0

    def between_turns(self, unstarted: range) -> None:
        simulation, part = self._simulation, self._part
        if not part.is_whole:
            self._require_nothing_new()
            if (now := time.process_time()) > self._next_look:
                before, self._progress, self._next_look = self._progress, self._how_far(), now + _STALL_SECONDS
                if before == self._progress or part.has_lost_child():
                    raise Entangled
        if not (simulation.may_share and part.is_due):
            return
        left = [*self._running, *unstarted[: 2 * part.share.modulus]]
        simulation.may_share = all(any(map(half.holds, left)) for half in part.halves()) and self._is_ready()
        if simulation.may_share:
            self._fork()

    def gather(self, *, reads: bool) -> Results:
        """Once its own blocks have ended. Only the first process returns. Its caller may have no use for `reads`."""
        simulation, processor, share = self._simulation, self._processor, self._part.share
        self._require_nothing_new()
        if self._running:
            raise Entangled
        for engine in simulation.memory.engines:
            if isinstance(engine.core, Core) and not share.holds(engine.core.block):
                simulation.memory.disown(engine)
        wholes = processor.gm.wholes
        grains = {number: CACHE_LINE for number, (_, whole) in wholes.items() if processor.contention.is_cached(whole)}
        footprints = processor.gm.footprints(reads=reads, shared=True)
        runs = [processor.recorder.finish(share) if processor.recorder else None]
        for theirs in self._part.results(simulation.tell_progress):
            grains |= theirs.grains
            footprints, runs = parts.joined(footprints, theirs.footprints, grains), runs + theirs.runs
            simulation.log.add_counts(theirs.counts)
        self._part.hand_in(results := Results(footprints, grains, simulation.log.counts(), runs))
        return results

    def _how_far(self) -> int:
        copied = sum(core.native.progress for block in self._running.values() for core in block.cores)
        return self._simulation.progress() + int(copied)

    def _require_nothing_new(self) -> None:
        """Which core met a cause first, and so what its finding says, is known only for those met before the fork."""
        simulation = self._simulation
        same = simulation.log.keys() == self._causes and len(self._processor.gm.windows) == self._windows
        if not same or simulation.cut_short or not simulation.transcript.is_empty:
            raise Entangled

    def _is_ready(self) -> bool:
        simulation, processor = self._simulation, self._processor
        if not self._part.is_whole:
            return True
        self._foretell(ending := FindingLog())
        faulty = any(rule.severity == Severity.ERROR for rule, _ in simulation.log.keys())  # noqa: SIM118
        if faulty or ending.keys() or simulation.cut_short or not simulation.transcript.is_empty:
            return False
        # Only this process can ask for an allocation, so it asks now for all that an argument may point to.
        for word in self._words:
            for address in np.frombuffer(word, np.uint64, len(word) // 8).tolist():
                processor.gm.window(array_at(address)[0])
        for window in processor.gm.windows.values():
            processor.contention.area(window)
        self._causes, self._windows = simulation.log.keys(), len(processor.gm.windows)
        return True

    def _fork(self) -> None:
        for unit in (unit for block in self._running.values() for unit in block.units):
            unit.count_repeats()
        if self._part.fork():
            self._simulation.restart_clocks()
            self._simulation.log.forget_counts()
            self._next_look = 0.0
        self._progress = -1
        for number, block in self._running.items():
            if not (self._part.share.holds(number) or block.halted):
                block.abandon()
