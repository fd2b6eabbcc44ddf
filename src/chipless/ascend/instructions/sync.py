"""Flags, barriers and cross-core signals."""

from typing import Annotated

from chipless.ascend import rules
from chipless.ascend.chips import CROSS_CORE_FLAGS, EVENT_IDS, CoreKind, Pipe
from chipless.ascend.instructions.parameters import PipeId, Within, u64
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.flags import ALL_OF_A_KIND, BOTH_VECTORS, CUBE_AND_VECTORS, Event, parse_message
from chipless.ascend.model.scalar_unit import ScalarStep
from chipless.ascend.model.step import Step
from chipless.machine.faults import Fault
from chipless.machine.scheduler import Steps


class _EventNumber(Within):
    if_unset = 0
    """An unset ID is an error, but any ID serves if its set and its wait agree, as catlass's do. So it goes on."""


EventId = Annotated[int, _EventNumber(0, EVENT_IDS - 1)]


@instruction(None)
def set_flag(step: ScalarStep, source: PipeId, target: PipeId, event: EventId) -> None:
    step.unit.set_flag(_event(source, target, event))


@instruction(None)
def wait_flag(step: ScalarStep, source: PipeId, target: PipeId, event: EventId) -> Steps | None:
    return step.unit.wait_flag(_event(source, target, event), step.call.site)


@instruction(None)
def pipe_barrier(step: ScalarStep, pipe: PipeId) -> Steps | None:
    if pipe not in (Pipe.S, Pipe.ALL):
        step.unit.barrier(pipe)
    return step.unit.drain() if pipe is Pipe.ALL else None


@instruction(None)
def ffts_cross_core_sync(step: ScalarStep, pipe: PipeId, message: u64) -> None:
    """The signal leaves when the pipe has finished its earlier work."""
    if pipe in (Pipe.S, Pipe.ALL):
        fix = "send it from the pipe whose work it announces, after a flag from any other."
        raise Fault(rules.PARAMETER_RANGE, f"a cross-core signal cannot be sent from PIPE_{pipe.name}", fix)
    step.unit.signal_cores_after(pipe, step.call, *signal_of(step, message))


def signal_of(step: Step, message: int) -> tuple[int, int]:
    """The mode and the flag of a message that this core may send."""
    core, (mode, flag) = step.core, parse_message(message)
    if not core.geometry.has_scheduler:
        vector = core.kind is CoreKind.VECTOR
        wanted = "KERNEL_TYPE_MIX_AIV_1_0, or __mix__(0, 1)" if vector else "KERNEL_TYPE_MIX_AIC_1_0, or __mix__(1, 0)"
        problem = f"a cross-core flag is sent in a {core.kind}-only task, which starts no scheduler to deliver it"
        step.warn(Fault(rules.NO_SCHEDULER, problem, f"state the task type {wanted}.", cause="task type"))
    allowed = {
        ALL_OF_A_KIND: True,
        BOTH_VECTORS: core.kind is CoreKind.VECTOR and core.geometry.mixed,
        CUBE_AND_VECTORS: core.geometry.mixed,
    }
    if not allowed.get(mode):
        fix = "use mode 0 among all cores of one kind. Modes 1 (between vector cores) and 2 need a mixed kernel."
        raise Fault(rules.PARAMETER_RANGE, f"{core.name} cannot send a cross-core signal in mode {mode}", fix)
    return mode, flag


@instruction(None)
def wait_flag_dev(step: ScalarStep, flag: u64) -> Steps:
    """Holds the scalar unit. Instructions that are already issued go on."""
    return step.unit.wait_for_cores(flag % CROSS_CORE_FLAGS, step.call.site)


def _event(source: Pipe, target: Pipe, number: int) -> Event:
    if Pipe.ALL in (source, target):
        raise Fault(rules.PARAMETER_RANGE, "a flag joins two single pipes, not PIPE_ALL", "use pipe_barrier(PIPE_ALL).")
    return source, target, number
