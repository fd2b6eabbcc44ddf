"""The unpack thread's configuration, and its reading of tiles."""

import numpy as np

from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, Layout, strided
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import TILE, Role
from chipless.tensix.coprocessor import Init, Mode, Setup, Work
from chipless.tensix.formats import BY_CODE, F32, FORMATS, Format, truncated
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.rings import Ring
from chipless.tensix.risc import Risc, place_of
from chipless.tensix.tiles import from_faces
from chipless.tensix.waiting import Need

SRC_A, SRC_B = (0,), (1,)
EITHER = (0, 1)
FUNCTIONS = {0: "mul", 2: "add", 3: "sub"}
"""By tt-metal's EltwiseBinaryType."""
BROADCASTS = ("", "cols", "rows", "scalar")

START_UP_FIX = "start the kernel with compute_kernel_hw_startup(in0, in1, out), or mm_init or an _init_common."
_FLOAT32 = FORMATS["float32"]
_UNINITS = {Mode.TILIZE: "tilize_uninit", Mode.UNTILIZE: "untilize_uninit"}


@instruction(None)
def configure_source(thread: Risc, side: Word, format_code: Word) -> None:
    unpacker = thread.core.coprocessor.unpacker
    unpacker.formats[side], unpacker.configured[side] = format_code, thread.event()


@instruction(None)
def init(thread: Risc, mode: Word, function: Word, shape: Word, option: Word) -> None:
    last = thread.core.coprocessor.inits[Role.UNPACK]
    if (uninit := _UNINITS.get(last.setup.mode)) and mode not in (Mode.NOTHING, last.setup.mode):
        also = [place_of(last.event, "it was set up here")] if last.event else []
        message = f"the unpacker is still set up to {last.setup.mode.name.lower()}"
        thread.warn(Fault(rules.MISSING_INIT, message, f"call {uninit} before this.", also=also))
    math_init(thread, mode, function, shape, option)


@instruction(None)
def math_init(thread: Risc, mode: Word, function: Word, shape: Word, option: Word) -> None:
    thread.core.coprocessor.inits[thread.role] = Init(Setup(Mode(mode), function, shape), option, thread.event())


def require_setup(thread: Risc, setup: Setup) -> int:
    """In unpack or in math. Returns the option of the init."""
    last = thread.core.coprocessor.inits[thread.role]
    if is_set_up(thread, setup):
        return last.option
    also = [place_of(last.event, "the last init was here")] if last.event else []
    nothing = "an init that sets up no operation" if last.event else "no init"
    found = nothing if last.setup.mode is Mode.NOTHING else _init_name(last.setup)
    message = f"this operation needs {_init_name(setup)}, but runs after {found}"
    fix = f"call {_init_name(setup)} before {thread.call.site.place}."
    thread.warn(Fault(rules.MISSING_INIT, message, fix, also=also))
    return 0


def is_set_up(thread: Risc, setup: Setup) -> bool:
    """Unpack does the same for a sum as for a product, so only math tells them apart."""
    held = thread.core.coprocessor.inits[thread.role].setup
    if thread.role is Role.UNPACK and setup.mode is Mode.BINARY:
        return (held.mode, held.shape) == (setup.mode, setup.shape)
    return held == setup


def tiles(
    thread: Risc, sides: tuple[int, ...], index: int, pointer: int, first: int, count: int = 1, step: int = 1
) -> Data:
    """Some tiles of a circular buffer, counted from a pointer into it, as matrices."""
    ring = thread.core.ring(index)
    layout = strided(BYTE, (count, step * ring.page_size), (ring.format.tile_bytes, 1))
    return _unpack(thread, sides, ring, pointer, first * ring.page_size, layout).move(from_faces)


def tile_of_rows(thread: Risc, index: int, pointer: int, first: int, across: int) -> Data:
    """One tile of row-major data that is `across` tiles wide."""
    ring = thread.core.ring(index)
    width = row_bytes(ring.format)
    offset = (first // across * across * TILE + first % across) * width
    return _unpack(thread, SRC_A, ring, pointer, offset, strided(BYTE, (TILE, across * width), (width, 1))).reshape(
        1, TILE, TILE
    )


def row_bytes(stored: Format) -> int:
    if stored.tile_bytes != TILE * TILE * stored.dtype.itemsize:
        raise unsupported(f"row-major data in {stored.name}")
    return TILE * stored.dtype.itemsize


def hand_over(thread: Risc, work: Work, *, rounds: bool = True) -> Steps:
    """Unpack can be only as many operations ahead of math as there are banks of source registers."""
    unit = thread.core.coprocessor
    if unit.unpacker.spare_banks:
        unit.unpacker.spare_banks -= 1
    else:
        fix = "run each operation in all three threads, not under UNPACK() or MATH()."
        yield from unit.used_banks.take(
            thread, lambda: Need("math to use its operands", thread.core.threads[Role.MATH], fix)
        )
    unit.operands.put(thread, (work, rounds))


def format_name(code: int | None) -> str:
    return BY_CODE[code].name if code in BY_CODE else "an undeclared circular buffer"


def _unpack(thread: Risc, sides: tuple[int, ...], ring: Ring, pointer: int, offset: int, layout: Layout) -> Data:
    unit, stored = thread.core.coprocessor, ring.format
    if stored.code not in (unit.unpacker.formats[side] for side in sides):
        _report_format(thread, sides[0], ring)
    data = thread.read(pointer + offset, layout, base=pointer).convert(stored.decode, stored.by_element)
    if stored.is_integer:
        if stored.dtype.itemsize == F32.itemsize and not unit.settings.fp32_dest:
            raise unsupported(f"{stored.name} in a 16-bit DST (fp32_dest=False)")
        return data._replace(values=_as_bits(data.values))
    if stored is _FLOAT32 and ring.index not in unit.settings.unpack_to_dest:
        # The source registers hold TF32, and tt-metal uses them for bfloat16 unless DST is 32 bits wide.
        return data._replace(values=truncated(data.values, 10 if unit.settings.fp32_dest else 7))
    return data


def _as_bits(integers: Array) -> Array:
    return integers.astype(np.int32).view(F32)


def _report_format(thread: Risc, side: int, ring: Ring) -> None:
    unpacker, register = thread.core.coprocessor.unpacker, "AB"[side]
    if not (configured := unpacker.configured[side]):
        thread.warn(Fault(rules.MISSING_INIT, "the hardware was never configured", START_UP_FIX, cause="start-up"))
        return
    stale = format_name(unpacker.formats[side])
    message = f"Src{register} is configured for {stale}, but {ring.name} holds {ring.format.name}"
    fix = f"call reconfig_data_format_src{register.lower()}({ring.index}) before this operation's init."
    thread.warn(Fault(rules.STALE_FORMAT, message, fix, also=[place_of(configured, "configured here")]))


def _init_name(setup: Setup) -> str:
    mode, function, shape = setup
    if mode is Mode.BINARY:
        return (
            f"{FUNCTIONS.get(function)}_bcast_{BROADCASTS[shape]}_init" if shape else f"{FUNCTIONS.get(function)}_init"
        )
    if mode in (Mode.DST_AS_A, Mode.DST_AS_B):
        return f"{FUNCTIONS.get(function)}_reuse_dest_init<DEST_TO_SRC{mode.name[-1]}>"
    if mode is Mode.REDUCE:
        return f"reduce_init<{('SUM', 'AVG', 'MAX', 'MIN')[function]}, REDUCE_{('ROW', 'COL', 'SCALAR')[shape]}>"
    if mode is Mode.BROADCAST:
        return f"unary_bcast_init for {BROADCASTS[shape] or 'a copy'}"
    return "transpose_dest_init" if mode is Mode.TRANSPOSE_DST else f"{mode.name.lower()}_init"
