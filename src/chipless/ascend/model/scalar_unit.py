"""A core's scalar unit. It runs the kernel's own code, and hands instructions to the queues of the other pipes.

The queues are the executor's. An instruction with no plan holds its place in one, and is called back in its turn.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from chipless.ascend.chips import GM, Pipe
from chipless.ascend.model import native_state
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import Event, PipeFlag
from chipless.ascend.model.native_state import MOST_ACCESSES, Action
from chipless.ascend.model.planner import Planner, is_costly
from chipless.ascend.model.processor import Processor
from chipless.ascend.model.recorded_plans import RecordedPlan
from chipless.ascend.model.step import Pointer, Step
from chipless.machine.calls import Call
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous
from chipless.machine.memory import OutOfBounds
from chipless.machine.native_clocks import NativeEngine
from chipless.machine.scalars import BYTE, answer_load, stored_data
from chipless.machine.scheduler import Signal, Steps, Wait
from chipless.report.rules import Rule
from chipless.toolchain.lines import Site
from chipless.toolchain.values import Value

Behaviour = Callable[..., Wait | None]


class PipeUnit:
    def __init__(self, functions: Any, core: Core, pipe: Pipe, engine: NativeEngine) -> None:
        self.engine, self._wake = engine, functions.executor_wake
        self.address: int = functions.executor_add_pipe(core.address, pipe, engine.address)
        self.native = native_state.Pipe.from_address(self.address)
        self.unplanned: deque[tuple[Step, Behaviour, tuple[object, ...]]] = deque()
        self.held_by: Wait | None = None
        """What the latest instruction that Python ran had to wait for."""
        self.repeated: Rule | None = None
        """The rule that the executor counts this pipe's races with itself under."""

    def hold(self, wait: Wait) -> None:
        self.held_by, wait.signal.waiter = wait, self

    def wake(self) -> None:
        self._wake(self.address)


class ScalarUnit:
    def __init__(self, processor: Processor, core: Core, planner: Planner, halt_block: Callable[[], None]) -> None:
        self._planner = planner
        self.core, self.thread = core, core.thread
        self.transcript = processor.simulation.transcript
        self.times = processor.simulation.times
        self.pipes: dict[Pipe, PipeUnit] = {}
        self._processor, self._halt_block = processor, halt_block
        self._executor, self._functions = processor.executor, processor.executor.functions
        self._awaited: Signal | None = None
        self._executor.answers[core.address] = (
            self._perform, self._await_turn, self._end_turn, self._judge, self._wake, self._contest, self._allocate,
            self._add_pipe, self._signal, self._take_signal, self._plan_for_undefined,
        )  # fmt: skip

    def close(self) -> None:
        self.count_repeats()
        del self._executor.answers[self.core.address]

    def submit(self, pipe: Pipe, call: Call, action: Behaviour, *arguments: object) -> None:
        """Queue `action(step, *arguments)` on a pipe. It keeps the current modes, and follows the scalar's waits."""
        unit = self._pipe(pipe)
        step = Step(self._processor, self.core, unit.engine, call)
        if self.core.buffers.strays:
            step.frames = self.core.frames
        unit.unplanned.append((step, action, arguments))
        self._functions.executor_submit(unit.address)

    def set_flag(self, event: Event) -> None:
        flag, source = self._functions.executor_flag(self.core.address, *event), event[0]
        if source is Pipe.S:
            self._fence()
        else:
            self._pipe(source)
        self._functions.executor_set_flag(self.core.address, source, flag)

    def wait_flag(self, event: Event, site: Site) -> Steps | None:
        """Only the target pipe stalls, so the set may come later in the program."""
        flag, target = self._functions.executor_flag(self.core.address, *event), event[1]
        if target is not Pipe.S:
            self._pipe(target)
        self._functions.executor_wait_flag(self.core.address, target, flag)
        if target is not Pipe.S:
            return None
        return self._take(signal := PipeFlag(self._processor.simulation, flag), signal.native, site)

    def barrier(self, pipe: Pipe) -> None:
        self._functions.executor_barrier(self._pipe(pipe).address)

    def access(self, call: Call, engine: NativeEngine, *, cached: bool | None) -> Step:
        """A load or store by the scalar unit."""
        engine.time = next(self.times)
        self._functions.executor_forget_proof(self.core.address)
        step = ScalarStep(self._processor, self.core, engine, call)
        step.cached = cached
        return step

    def load(self, call: Call, pointer: Pointer, size: int, *, cached: bool) -> None:
        access = self.access(call, self.core.scalar, cached=cached)
        self.core.native.answers += 1
        answer_load(self.thread, access.read(pointer, contiguous(BYTE, size), alignment=1))
        self._record_transfers(access, self.core.native.latest)
        if access.look and access.look.news:
            self._functions.executor_resume(self.core.address)

    def store(self, call: Call, pointer: Pointer, size: int, element: int, value: Value) -> None:
        self._store(call, pointer, stored_data(size, element, value), cached=True)

    def store_past_cache(self, call: Call, pointer: Pointer, data: Data) -> None:
        self.core.native.unfenced = True
        self._store(call, pointer, data, cached=False)

    def count_instructions(self) -> int:
        """Those of the whole launch."""
        self._processor.simulation.entangle()
        return next(self.times)

    def signal_cores(self, step: Step, mode: int, flag: int) -> None:
        """Send a cross-core signal from the engine that runs the step."""
        self._processor.cross_core.send(self.core, step.engine, step.call.site, mode, flag)

    def signal_cores_after(self, pipe: Pipe, call: Call, mode: int, flag: int) -> None:
        """The same, once a pipe has finished its earlier work."""
        self.submit(pipe, call, self.signal_cores, mode, flag)

    def wait_for_cores(self, flag: int, site: Site) -> Steps:
        """Hold the scalar unit, and so every later instruction, until the signal comes."""
        while not self._take_signal(flag):
            yield Wait(self.core.flags.core_flag(flag), self.core.scalar, site)

    def wait_for_pipes(self, call: Call, *pipes: Pipe) -> Steps:
        return self._wait_for_pipes(call.site.index, pipes)

    def drain(self, site: int | None = None) -> Steps:
        """Wait until every pipe has finished."""
        self.land_stores()
        return self._wait_for_pipes(self.core.native.site if site is None else site, tuple(self.pipes))

    def clean_cache(self, address: int | None) -> None:
        """One line of GM, or all. That later instructions wait for it is assumed: the maker's samples add no dsb."""
        if address is None:
            self._processor.caches.clean(self.core, None)
        elif found := self._processor.gm.locate(address):
            _, window, offset = found
            self._processor.caches.clean(self.core, (window.history, window.start + offset))
        self._settle_stores()

    def land_stores(self) -> None:
        self._fence()
        self._settle_stores()

    def fail(self, step: Step, fault: Fault | OutOfBounds) -> None:
        step.warn(step.explain(fault) if isinstance(fault, OutOfBounds) else fault)
        self._halt_block()

    def stop(self, site: Site) -> None:
        """The kernel's own code has crashed, or run out of time."""
        self._processor.simulation.report_stop(self.thread, self.core.scalar, site)
        self._halt_block()

    def waits(self) -> list[Wait]:
        """What each pipe that is stuck waits for."""
        flags, waits = {flag.address: flag for flag in self.core.flags.between_pipes}, []
        for pipe in (pipe for pipe in self.pipes.values() if pipe.native.is_blocked):
            work = pipe.native.pending.item(native_state.Work, 0)
            site = self._processor.simulation.runtime.sites[work.site]
            wait = Wait(flags[work.flag], pipe.engine, site) if work.action == Action.WAIT_FLAG else pipe.held_by
            assert wait
            waits.append(wait)
        return waits

    def count_repeats(self) -> None:
        """Add the races that the executor has only counted to their findings."""
        for pipe in self.pipes.values():
            if pipe.repeated:
                self._processor.simulation.log.count_again(pipe.repeated, None, pipe.native.races_with_itself)
                pipe.native.races_with_itself = 0

    def _pipe(self, pipe: Pipe) -> PipeUnit:
        if pipe not in self.pipes:
            processor = self._processor
            in_order = pipe is Pipe.V and processor.ordered_vector_pipe
            engine = processor.memory.add_engine(self.core, pipe.name, in_order=in_order)
            if processor.recorder:
                processor.recorder.add_track(engine, self.core.block)
            self.pipes[pipe] = PipeUnit(self._functions, self.core, pipe, engine)
        return self.pipes[pipe]

    def _store(self, call: Call, pointer: Pointer, data: Data, *, cached: bool) -> None:
        access = self.access(call, self.core.scalar_stores, cached=cached)
        access.write(pointer, contiguous(data.values.dtype, data.values.size), data, alignment=1)
        self._record_transfers(access, self.core.native.latest)

    def _record_transfers(self, step: Step, operation: int) -> None:
        for (space, at, _), layout, wrote in step.touched:
            if space is GM and (recorder := self._processor.recorder):
                recorder.timeline.transfer(operation, *step.locate(at)[1:], layout, writes=wrote)

    def _fence(self) -> None:
        self._processor.caches.fence(self.core)
        self.core.native.unfenced = False

    def _settle_stores(self) -> None:
        self.core.scalar_stores.settle()
        self._functions.executor_forget_proof(self.core.address)

    def _wait_for_pipes(self, site: int, pipes: tuple[Pipe, ...]) -> Steps:
        finished = Signal(self._processor.simulation.scheduler, "the end of its pipes' work")
        for pipe in pipes:
            self._functions.executor_ask_for_end(self._pipe(pipe).address, site)
        for _ in pipes:
            yield from self._take(finished, self.core.native.finished, None)

    def _take(self, signal: Signal, flag: native_state.Flag, site: Site | None) -> Steps:
        while not self._functions.executor_take(self.core.address, flag.address):
            self._awaited, flag.task_waits = signal, True
            yield Wait(signal, self.core.scalar, site)

    # The executor's questions, in the order of their numbers.

    def _perform(self, number: Any, address: int, _: int) -> bool:
        """Run the first instruction of a queue, which has no plan or one that failed. False if it must wait."""
        pipe, work = self.pipes[number], native_state.Work.from_address(address)
        step, action, arguments = self._unplan(pipe, work) if work.plan else pipe.unplanned[0]
        step.work = work
        try:
            wait = action(step, *arguments)
        except (Fault, OutOfBounds) as fault:
            self.fail(step, fault)
            return True
        if wait:
            pipe.hold(wait)
            return False
        if work.plan:
            self._planner.learn_from(self.core, self._plan(native_state.Plan.from_address(work.plan).number))
        else:
            pipe.unplanned.popleft()
            if is_costly(step.touched):
                self._planner.plans.hasten()
        if recorder := self._processor.recorder:
            kind = recorder.kind_of(number, step.call, step.touched)
            self._record_transfers(step, recorder.timeline.record(pipe.engine, kind, work.issuer))
        return True

    def _unplan(self, pipe: PipeUnit, work: native_state.Work) -> tuple[Step, Behaviour, tuple[object, ...]]:
        plan = self._plan(native_state.Plan.from_address(work.plan).number)
        self._processor.simulation.unplanned += 1
        call = plan.call_with(work.operands)
        step = Step(self._processor, self.core, pipe.engine, call)
        step.modes = self._executor.modes.shared(work.modes)
        return step, call.action, call.arguments

    def _await_turn(self, number: int, *_: int) -> bool:
        call, turn = (plan := self._plan(number)).call, plan.turn
        pipe = self.pipes[call.unit]
        if wait := self.core.unit_flags.await_turn(pipe.engine, call, turn.mode, turn.units, writing=turn.writing):
            pipe.hold(wait)
        return not wait

    def _end_turn(self, number: int, *_: int) -> None:
        call, turn = (plan := self._plan(number)).call, plan.turn
        self.core.unit_flags.end_turn(self.pipes[call.unit].engine, call, turn.mode, turn.units, writing=turn.writing)

    def _judge(self, number: int, which: int, conflicts: int) -> None:
        plan, log = self._plan(which // MOST_ACCESSES), self._processor.simulation.log
        place, wrote = plan.accesses[which % MOST_ACCESSES]
        window = place if isinstance(place, tuple) else self.core.memory(place)
        pipe = self.pipes.get(number)  # type: ignore[call-overload]
        engine = pipe.engine if pipe else self.core.scalar_stores if wrote else self.core.scalar
        self._processor.clues.storing, log.latest, settled = None, None, engine.clock[engine.id]
        self._processor.memory.judge(conflicts, engine, plan.call.site, window, wrote=wrote)
        if pipe and log.latest and log.latest[1] is None and number == Pipe.V and engine.clock[engine.id] > settled:
            self.count_repeats()
            pipe.repeated, pipe.native.tolerates_itself = log.latest[0], plan.native.tensors_used

    def _wake(self, *_: int) -> None:
        assert self._awaited
        self._awaited.wake()

    def _contest(self, *_: int) -> None:
        self._processor.contention.contest()

    def _allocate(self, space: int, *_: int) -> None:
        self.core.memory(self._executor.spaces[space])

    def _add_pipe(self, number: int, *_: int) -> None:
        self._pipe(Pipe(number))

    def _signal(self, number: int, *_: int) -> None:
        native, site = (plan := self._plan(number)).native, plan.call.site
        self._processor.cross_core.send(self.core, self.pipes[native.pipe].engine, site, native.target, native.event)

    def _take_signal(self, number: int, *_: int) -> bool:
        flag, scalar = self.core.flags.core_flag(number), self.core.scalar
        if not flag.tokens:
            return False
        scalar.acquire(flag.take_proof())
        self._functions.executor_resume(self.core.address)
        time = scalar.time = next(self.times)
        flag.waited_at.append(time)
        return True

    def _plan_for_undefined(self, number: int, *_: int) -> None:
        (plan := self._plan(number)).native.plans_undefined_at_once = False
        plan.failures += 1
        self._planner.plan_for_undefined(self.core, plan)

    def _plan(self, number: int) -> RecordedPlan:
        return self._processor.plans[number]


class ScalarStep(Step):
    """What an instruction sees if the scalar unit runs it. Only these can issue, wait, or answer the kernel."""

    unit: ScalarUnit

    @property
    def frames(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.core.frames
