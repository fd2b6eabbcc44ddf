"""Decides which waves run next.

The cohort at the lowest address runs, so waves that a branch has parted catch up with each other. One that loops for
long yields its turn, in case it is waiting for another. A slow one runs only when the others wait, and only until it
signals.
"""

import random
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from chipless.amd.isa.banks import banked
from chipless.amd.isa.decoder import Undecodable
from chipless.amd.isa.instruction import Instruction
from chipless.amd.model.cohort import Cohort
from chipless.amd.model.context import Context, Disagreement, Halt, Restart
from chipless.amd.model.fetching import fetch
from chipless.amd.model.lanes import Lanes
from chipless.amd.model.memory import Owner
from chipless.amd.model.skipped_barriers import SkippedBarriers
from chipless.amd.model.spin_waits import STUCK, WAITING
from chipless.amd.semantics import entry, execute
from chipless.amd.semantics.wave import NotModelled, Register
from chipless.machine.layouts import Array
from chipless.machine.progress import Progress
from chipless.machine.watchdog import Watchdog

_LOOPS_IN_A_TURN, _LOOPS_BETWEEN_LOOKS, _LOOPS_COMPARED = 200, 10, 4
_LOOPS_IN_A_WAIT, _SIGNALS_IN_A_TURN = 20, 16
_NOWHERE = np.int64(-1 << 63)
"""Where a wave goes that a finding has stopped. No jump leads there."""


@dataclass
class _Lap:
    """A cohort's state at the end of a loop. If it comes back the same, with no write or barrier since, it spins."""

    cohort: Cohort
    pc: int
    memory: Hashable
    registers: dict[Register, Lanes] = field(repr=False)

    def repeats(self, earlier: "_Lap | None") -> bool:
        if earlier is None or (self.cohort, self.pc, self.memory) != (earlier.cohort, earlier.pc, earlier.memory):
            return False
        before = earlier.registers
        written = [(name, now) for name, now in self.registers.items() if now is not before.get(name)]
        return all(name in before and (now.data == before[name].data).all() for name, now in written)


class Runner:
    def __init__(self, context: Context, watchdog: Watchdog, progress: Progress, assured: int) -> None:
        """The first `assured` steps count as progress."""
        self._context, self._watchdog, self._progress, self._assured = context, watchdog, progress, assured
        self._waves_ended = 0
        self.decoded: dict[int, Instruction] = {}
        self.executed = 0
        """Instructions, summed over the waves."""
        self.finished = False
        """Whether every wave has run to its end."""
        self._has_stopped_waves = False
        self._ready: list[Cohort] = []
        self._yielded: list[Cohort] = []
        self._parked: list[Cohort] = []
        self._spinning: list[tuple[Cohort, int]] = []
        self._loops = self._barriers = self._groups_left = self._patient_until = 0
        self._lap: _Lap | None = None
        self._fairness = random.Random(0)

    def run(self) -> None:
        context, dispatch = self._context, self._context.dispatch
        try:
            with np.errstate(all="ignore"):
                for first in range(0, dispatch.groups, dispatch.groups_at_once):
                    waves = dispatch.start_groups(first)
                    self._groups_left = max(0, dispatch.groups - first - dispatch.groups_at_once)
                    self._patient_until = context.time + dispatch.schedule.patience
                    context.skipped_barriers = SkippedBarriers(dispatch.ordering, waves)
                    self._current = Cohort(context, waves, dispatch.kernel.entry)
                    self._start(self._current)
                    while self._ready or self._wake():
                        self._take_turn()
                    for skip in () if self._has_stopped_waves else context.skipped_barriers.skips(context.regions):
                        context.observer.skipped_barrier(skip)
            self.finished = not self._has_stopped_waves
        except NotModelled as refusal:
            context.observer.unsupported(self._current.waves, self._current.address, str(refusal))
        except Halt:
            pass

    def _start(self, cohort: Cohort) -> None:
        cohort.switch_on()
        entry.start(cohort, self._context.dispatch.kernel)
        cohort.retire()
        cohort.wait("km", 0)  # Preloaded arguments are there before the wave starts.
        self._yielded, self._parked, self._spinning = [cohort], [], []
        if (slow := self._context.dispatch.slow[cohort.waves]).any():
            self._yielded = [cohort.part(rows) for rows in (~slow, slow) if rows.any()]
            self._yielded[-1].slow = True
        self._ready = []

    def _take_turn(self) -> None:
        lowest = min(cohort.pc for cohort in self._ready)
        first = next(cohort for cohort in self._ready if cohort.pc == lowest)
        state = first.state
        alike = [cohort for cohort in self._ready if cohort.pc == lowest and cohort.state == state]
        self._ready = [cohort for cohort in self._ready if cohort not in alike]
        self._current = cohort = Cohort.joined(alike)
        horizon = min((other.pc for other in self._ready), default=None)
        while self._step(cohort):
            if horizon is not None and cohort.pc >= horizon:
                self._ready.append(cohort)
                return

    def _step(self, cohort: Cohort) -> bool:
        """Run one instruction. Unless this returns True, the cohort has ended or has been put aside."""
        context, instruction = self._context, self.decoded.get(cohort.pc) or self._decode(cohort)
        cohort.address, cohort.pc = cohort.pc, cohort.pc + instruction.size
        context.time += 1
        try:
            execute(cohort, banked(instruction, cohort.banks))
        except Disagreement as disagreement:
            self._divide(cohort, disagreement.numbers)
            return False
        self.executed += len(cohort.waves)
        cohort.retire()
        self._waves_ended += len(cohort.waves) * cohort.ended
        if self._progress.wanted:
            self._progress.show(self._how_far())
        if self._watchdog.expired(self._probe) and self._watchdog.limit:
            context.observer.timeout(cohort.waves, cohort.address, self._watchdog.limit, self._how_far())
            raise Halt
        if cohort.stopped is not None:
            self._has_stopped_waves = True
            cohort.targets = np.where(cohort.stopped, _NOWHERE, cohort.pc if cohort.targets is None else cohort.targets)
        if cohort.targets is not None:
            for target in np.unique(cohort.targets).tolist():
                cohort.pc = target
                self._ready += [cohort.part(cohort.targets == target)] if target != _NOWHERE else []
            return False
        if (cohort.looked or cohort.signalled) and self._gives_way(cohort):
            self._yielded.append(cohort)
            return False
        if cohort.at_barrier:
            self._parked.append(cohort)
        return not (cohort.ended or cohort.at_barrier or (cohort.pc <= cohort.address and self._yields(cohort)))

    def _divide(self, cohort: Cohort, numbers: Array) -> None:
        cohort.pc = cohort.address
        for number in np.unique(numbers).tolist():
            self._ready.append(cohort.part(numbers == number))
            self._ready[-1].apart = cohort.apart, number

    def _gives_way(self, cohort: Cohort) -> bool:
        """After an atomic. Now and then any signal does, or a loop that takes a lock could keep it from the others."""
        schedule, looked, signalled = self._context.dispatch.schedule, cohort.looked, cohort.signalled
        cohort.looked = cohort.signalled = False
        after_looks = schedule.in_turns or (cohort.slow and schedule.prompt)
        # A spin must be seen to be one.
        if looked and after_looks and not self._context.spin_waits.looks(cohort.waves):
            return True
        if cohort.slow and not schedule.prompt:
            return signalled
        others_wait = self._spinning or self._yielded
        return bool(signalled and others_wait and not self._fairness.randrange(_SIGNALS_IN_A_TURN))

    def _how_far(self) -> str:
        return self._context.dispatch.how_far(self._waves_ended, self.executed)

    def _probe(self) -> tuple[int, list[Array]]:
        """The history of global memory starts as zeros, and fills as it is first read and written."""
        regions = [each for each in self._context.dispatch.memory.regions if each.owner == Owner.LAUNCH]
        histories = (each.readers if each.cells is None else each.cells for each in regions)
        touched = sum(int(np.count_nonzero(each)) for each in histories if each is not None)
        steps = min(self._context.time, self._assured)
        return self._waves_ended + touched + steps, [each.data.reshape(-1) for each in regions]

    def _decode(self, cohort: Cohort) -> Instruction:
        try:
            instruction = fetch(self._context.dispatch.binary, self._context.dispatch.kernel, cohort.pc)
        except Undecodable:
            cohort.address = cohort.pc
            raise NotModelled("an instruction that the decoder does not know") from None
        if not instruction:
            self._context.observer.crash(cohort.waves, cohort.address, "runs out of its code")
            raise Halt
        self.decoded[cohort.pc] = instruction
        return instruction

    def _yields(self, cohort: Cohort) -> bool:
        # Several laps are compared with the one that was kept, since a spin loop may have several branches back.
        memory, phase = self._context.dispatch.memory, self._loops % _LOOPS_BETWEEN_LOOKS
        lap = _Lap(cohort, cohort.pc, (memory.changes, memory.scratch_digest, self._barriers), cohort.registers)
        self._loops += 1
        if phase == 0:
            self._lap = replace(lap, registers=dict(cohort.registers))
        if 0 < phase <= _LOOPS_COMPARED and lap.repeats(self._lap):
            self._spinning.append((cohort, memory.changes))
        elif self._loops < _LOOPS_IN_A_TURN and (self._loops != _LOOPS_IN_A_WAIT or self._looks(cohort) < WAITING):
            return False
        else:
            self._yielded.append(cohort)
        self._loops = 0
        return True

    def _wake(self) -> bool:
        ordering, changes = self._context.dispatch.ordering, self._context.dispatch.memory.changes
        self._ready, self._yielded = self._yielded + [c for c, seen in self._spinning if seen != changes], []
        self._spinning = [(cohort, seen) for cohort, seen in self._spinning if seen == changes]
        alike: dict[Hashable, list[Cohort]] = defaultdict(list)
        for cohort in self._parked:
            alike[cohort.state].append(cohort)
        self._parked = []
        for cohort in map(Cohort.joined, alike.values()):
            passing = ordering.may_pass(cohort.waves)
            if not passing.all():
                self._parked.append(cohort.part(~passing))
                cohort = cohort.part(passing)
            if passing.any():
                ordering.pass_barrier(cohort.waves)
                self._barriers += 1
                cohort.at_barrier = False
                self._ready.append(cohort)
        if self._is_stuck():
            return False
        if len(self._ready) > 1 and self._context.time < self._patient_until and any(c.slow for c in self._ready):
            self._hold_back()
        return bool(self._ready)

    def _looks(self, cohort: Cohort) -> int:
        last, waiting = self.decoded.get(cohort.address), self._context.spin_waits
        return waiting.looks(cohort.waves, at_barrier=bool(last and "barrier" in last.name)) if waiting.any else 0

    def _hold_back(self) -> None:
        """Slow waves run when the others wait. Those that wait run when nothing else can."""
        ranks = [2 if self._looks(cohort) >= WAITING else int(cohort.slow) for cohort in self._ready]
        self._yielded = [cohort for cohort, rank in zip(self._ready, ranks, strict=True) if rank > min(ranks)]
        self._ready = [cohort for cohort in self._ready if cohort not in self._yielded]

    def _is_stuck(self) -> bool:
        """Whether the batch is given up. Waves may be waiting for those that a finding has stopped."""
        context = self._context
        if not (self._ready or self._spinning or self._parked):
            return False
        idle = all(self._looks(cohort) >= STUCK for cohort in self._ready)
        if self._has_stopped_waves:
            return idle
        if self._groups_left and (self._ready or self._spinning):
            self._start_again_if_waiting(idle)
            if not self._ready:
                cohort, _ = self._spinning[0]
                context.observer.not_resident(cohort.waves, cohort.address, self._groups_left)
                raise Halt
        if not self._ready:
            waiting = [(cohort.waves, cohort.address) for cohort in self._parked]
            context.observer.deadlock(waiting, [(cohort.waves, cohort.address) for cohort, _ in self._spinning])
            raise Halt
        return False

    def _start_again_if_waiting(self, idle: bool) -> None:
        """For workgroups that have yet to start. Out of the usual order, a slow batch may be waiting too."""
        context, dispatch = self._context, self._context.dispatch
        overdue = dispatch.is_reordered and context.time > self._patient_until + dispatch.schedule.patience
        if idle or (overdue and (dispatch.schedule.seed is None or context.spin_waits.ever)):
            if not context.hints.together:
                raise Restart(context.hints._replace(together=True))
            if dispatch.is_reordered:
                raise Restart(context.hints._replace(in_order=True))
