"""The inits that set unpack and math up for an operation, and the findings for one that runs without them."""

from collections.abc import Sequence

from chipless.machine.faults import Fault
from chipless.report.cures import Cure, Like, Where, inserting
from chipless.tensix import rules
from chipless.tensix.chips import Role
from chipless.tensix.instructions.registry import Word, instruction, planned
from chipless.tensix.model.circular_buffers import Ring
from chipless.tensix.model.coprocessor import Binary, Broadcast, Init, Mode, Pool, Reduce, Setup
from chipless.tensix.model.formats import BY_CODE
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.threads import Mark, Thread

_START_UP_FIX = "start the kernel with compute_kernel_hw_startup(in0, in1, out), or mm_init or an _init_common."
_UNINITS = {Mode.TILIZE: "tilize_uninit", Mode.UNTILIZE: "untilize_uninit"}


@instruction(None)
@planned
def init(thread: Risc, mode: Word, function: Word, shape: Word, option: Word) -> None:
    last = thread.core.coprocessor.last[Role.UNPACK].init
    if (uninit := _UNINITS.get(last.setup.mode)) and mode not in (Mode.NOTHING, last.setup.mode):
        also = [thread.locate(last.mark, "it was set up here")] if last.mark else []
        message = f"the unpacker is still set up to {last.setup.mode.name.lower()}"
        like = Like(uninit.replace("_uninit", r"_init\w*"), last.mark.site.own_lines if last.mark else ())
        code = f"{uninit}({{0}}{', {2}' * (last.setup.mode is Mode.TILIZE)});"
        cures = inserting(code, thread.call.site.own_lines, Where.BEFORE, like=like)
        thread.warn(Fault(rules.MISSING_INIT, message, f"call {uninit} before this.", also=also, cures=cures))
    thread.core.coprocessor.unpacker.awaited.clear()
    math_init(thread, mode, function, shape, option)


@instruction(None)
@planned
def math_init(thread: Risc, mode: Word, function: Word, shape: Word, option: Word) -> None:
    thread.core.coprocessor.last[thread.role].init = Init(Setup(Mode(mode), function, shape), option, thread.mark())


def require_setup(thread: Risc, setup: Setup, role: Role | None = None) -> int:
    """Of this thread, or of math for the work that unpack hands it. Returns the option of the init."""
    role = role or thread.role
    last, runner = thread.core.coprocessor.last[role].init, thread.core.threads[role]
    if is_set_up(thread, setup, role):
        return last.option
    also = [thread.locate(last.mark, "the last init was here")] if last.mark else []
    nothing = "an init that sets up no operation" if last.mark else "no init"
    found = nothing if last.setup.mode is Mode.NOTHING else _init_name(last.setup)
    message = f"this operation needs {_init_name(setup)}, but runs after {found}"
    cures = _init_cures(thread, setup)
    runner.warn(Fault(rules.MISSING_INIT, message, call_first(runner, _init_name(setup)), also=also, cures=cures))
    return 0


def is_set_up(thread: Risc, setup: Setup, role: Role) -> bool:
    """Unpack does the same for a sum as for a product, so only math tells them apart."""
    held = thread.core.coprocessor.last[role].init.setup
    if role is Role.UNPACK and setup.mode is Mode.BINARY:
        return (held.mode, held.shape) == (setup.mode, setup.shape)
    return held == setup


def call_first(thread: Thread, init: str) -> str:
    return f"call {init} before {thread.call.site.place}."


def sfpu_init_cures(thread: Thread, init: str) -> list[Cure]:
    """An init takes the template arguments of its function, where it has any."""
    at, like = thread.call.site.own_lines, Like(r"_tile\w*")
    return inserting(f"{init}{{template}}();", at, Where.BEFORE, like=like) + inserting(f"{init}();", at, Where.BEFORE)


def _init_cures(thread: Thread, setup: Setup) -> list[Cure]:
    """The circular buffers of an operation come first among its arguments. Other inits need more than those."""
    operands = {Mode.COPY: "{0}", Mode.TRANSPOSE: "{0}", Mode.BINARY: "{0}, {1}", Mode.MATMUL: "{0}, {1}"}
    if setup.mode not in operands:
        return []
    code, like = f"{_init_name(setup)}({operands[setup.mode]});", Like(r"_(?:tiles?|block)\w*")
    return inserting(code, thread.call.site.own_lines, Where.BEFORE, like=like)


def wrong_format(
    thread: Thread, unit: str, code: int | None, configured: Mark | None, ring: Ring, fix: str, cures: Sequence[Cure]
) -> Fault:
    """For an unpacker or the packer, whose format is not that of the circular buffer."""
    if not configured:
        start_up = f"compute_kernel_hw_startup({ring.index}, {ring.index}, {ring.index});"
        cures = inserting(start_up, thread.call.site.own_lines, Where.KERNEL_START)
        return Fault(
            rules.MISSING_INIT, "the hardware was never configured", _START_UP_FIX, cause="start-up", cures=cures
        )
    stale = BY_CODE[code].name if code in BY_CODE else "an undeclared circular buffer"
    message = f"{unit} is configured for {stale}, but {ring.name} holds {ring.format.name}"
    return Fault(rules.STALE_FORMAT, message, fix, also=[thread.locate(configured, "configured here")], cures=cures)


def _init_name(setup: Setup) -> str:
    mode, function, shape = setup
    match mode:
        case Mode.BINARY if shape:
            return f"{Binary(function).name}_bcast_{Broadcast(shape).name}_init".lower()
        case Mode.BINARY:
            return f"{Binary(function).name.lower()}_init"
        case Mode.DST_AS_A | Mode.DST_AS_B:
            return f"{Binary(function).name.lower()}_reuse_dest_init<DEST_TO_SRC{mode.name[-1]}>"
        case Mode.REDUCE:
            return f"reduce_init<{Pool(function).name}, REDUCE_{Reduce(shape).name}>"
        case Mode.BROADCAST:
            return f"unary_bcast_init for {Broadcast(shape).name.lower() if shape else 'a copy'}"
        case Mode.TRANSPOSE_DST:
            return "transpose_dest_init"
    return f"{mode.name.lower()}_init"
