"""The unpack thread's configuration, and its reading of tiles."""

import numpy as np

from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32, TF32_MANTISSA_BITS, flushed, truncated
from chipless.machine.layouts import Layout, strided
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Steps
from chipless.report.cures import Like, Move, Where, inserting
from chipless.tensix import rules
from chipless.tensix.chips import FACE, SOURCE_BANKS, TILE, WORD, Role
from chipless.tensix.instructions.dst import ALL_THREADS_FIX
from chipless.tensix.instructions.inits import wrong_format
from chipless.tensix.instructions.registry import Word, instruction, planned, unsupported
from chipless.tensix.model import float16
from chipless.tensix.model.circular_buffers import Ring
from chipless.tensix.model.coprocessor import Combination, Operation
from chipless.tensix.model.formats import FLOAT16, FLOAT32, BlockFloat, Format, Unmodelled
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.threads import Need
from chipless.tensix.model.tiles import from_faces
from chipless.toolchain.values import BFLOAT16

SRC_A, SRC_B = (0,), (1,)
EITHER = (0, 1)

_TF32_CODE = 4


@instruction(None)
@planned
def configure_source(thread: Risc, side: Word, format_code: Word, register_code: Word) -> None:
    """The formats of the circular buffer, and of the source register."""
    unpacker = thread.core.coprocessor.unpacker
    unpacker.formats[side], unpacker.configured[side] = format_code, thread.mark()
    has_ten = register_code in (_TF32_CODE, FLOAT16.code)
    unpacker.mantissa_bits[side] = TF32_MANTISSA_BITS if has_ten else BFLOAT16_MANTISSA_BITS


@instruction(None)
@planned
def init_operand(thread: Risc, side: Word, index: Word) -> None:
    """The init just made names this circular buffer. Side 2 is either."""
    unpacker, ring = thread.core.coprocessor.unpacker, thread.core.rings.get(index)
    if ring and ring.format.code not in (unpacker.formats[each] for each in (SRC_A, SRC_B, EITHER)[side]):
        unpacker.awaited[index] = thread.mark()


def tiles(
    thread: Risc, sides: tuple[int, ...], index: int, pointer: int, first: int, count: int = 1, step: int = 1,
    *, narrow: bool = False,
) -> Data:  # fmt: skip
    """Some tiles of a circular buffer, counted from a pointer into it, as matrices.

    With `narrow`, bfloat16 is left as it is, in faces. It may then be a view of L1.
    """
    ring = thread.core.ring(index)
    layout = strided(BYTE, (count, step * ring.page_size), (ring.tile.size(ring.format), 1))
    stored = _fetched(thread, sides, ring, pointer, first * ring.page_size, layout)
    stored = ring.tile.widened(ring.format, stored)
    if isinstance(ring.format, BlockFloat):
        return _unpacked(thread, ring, stored).move(from_faces)
    if narrow and ring.format.dtype == BFLOAT16 and stored.origins is None:
        return Data(stored.values.view(BFLOAT16).reshape(count, TILE, TILE))
    # Converting the faces' rows in their new order takes one pass.
    rows = stored.move(lambda each: each.reshape(count, 2, 2, FACE, -1).swapaxes(2, 3))
    return _unpacked(thread, ring, rows).reshape(count, TILE, TILE)


def tile_of_rows(thread: Risc, index: int, pointer: int, first: int, across: int) -> Data:
    """One tile of row-major data that is `across` tiles wide."""
    ring = thread.core.ring(index)
    rows, columns = ring.tile.rows, ring.tile.columns
    stored = _fetched(thread, SRC_A, ring, pointer, *in_rows(ring, columns, first, 1, across))
    data = _unpacked(thread, ring, stored).reshape(1, rows, columns)
    if rows == columns == TILE:
        return data
    return data.move(lambda each: np.pad(each, ((0, 0), (0, TILE - rows), (0, TILE - columns))))


def first_row(thread: Risc, index: int, pointer: int, tile: int) -> Data:
    """Of the first face of a scaler, as SrcB holds it."""
    ring = thread.core.ring(index)
    stored = _fetched(thread, SRC_B, ring, pointer, tile * ring.page_size, in_rows(ring, FACE, 0, 1, 1, rows=1)[1])
    return in_source(thread, index, _unpacked(thread, ring, stored))


def floats(thread: Risc, sides: tuple[int, ...], index: int, *place: int, narrow: bool = False) -> Data:
    """Tiles as operands of the matrix unit."""
    if (stored := thread.core.ring(index).format).is_integer:
        raise unsupported(f"this arithmetic of the matrix unit on {stored.name}")
    data = tiles(thread, sides, index, *place, narrow=narrow)
    return in_source(thread, index, data) if stored is FLOAT32 else data


def bypasses_sources(thread: Risc, index: int) -> bool:
    return index in thread.core.coprocessor.settings.unpack_to_dest and thread.core.ring(index).format is FLOAT32


def source_bits(thread: Risc, index: int) -> int:
    """The source registers hold TF32, and tt-metal uses them for 16 bits unless DST is 32 bits wide."""
    settings = thread.core.coprocessor.settings
    is_tf32 = settings.fp32_dest and thread.core.ring(index).format is FLOAT32
    return TF32_MANTISSA_BITS if is_tf32 or settings.float16 else BFLOAT16_MANTISSA_BITS


def in_source(thread: Risc, index: int, data: Data) -> Data:
    """Floats of a circular buffer, as a source register holds them."""
    ring = thread.core.ring(index)
    if ring.format is not FLOAT32:
        return data
    if bypasses_sources(thread, index):
        if thread.core.coprocessor.settings.fp32_dest:
            message = f"{ring.name} is in unpack_to_dest, but this operation needs it in a source register"
            fix = "take it out of unpack_to_dest, or give its memory a second index that is not in that list."
        else:
            message, fix = f"{ring.name} is in unpack_to_dest, but DST has 16 bits", "pass fp32_dest=True."
        thread.warn(Fault(rules.BAD_FORMAT, message, fix, cause=("unpack_to_dest", index)))
    if thread.core.coprocessor.settings.float16:
        return data._replace(values=float16.narrowed(data.values))
    return data._replace(values=truncated(flushed(data.values), source_bits(thread, index)))


def from_dst(thread: Risc, held: Data, bits: tuple[int, ...], *, side: int, through_b: bool = True) -> Data:
    """What a source register keeps of DST, given the mantissa bits of SrcA and SrcB. Documented in MOVD2B.md."""
    if thread.core.coprocessor.settings.float16 and thread.core.coprocessor.settings.fp32_dest:
        raise unsupported("a move from a 32-bit DST to a source register of float16")
    moved = bits[through_b and not thread.core.chip.arithmetic.moves_as_src_a]
    return held._replace(values=truncated(held.values, min(moved, bits[side])))


def in_rows(ring: Ring, columns: int, first: int, count: int, across: int, rows: int = 0) -> tuple[int, Layout]:
    """The offset and layout of some tiles side by side, in row-major data that is `across` tiles wide."""
    if isinstance(ring.format, BlockFloat):
        raise unsupported(f"row-major data in {ring.format.name}")
    rows, width, (down, along) = rows or ring.tile.rows, columns * ring.format.dtype.itemsize, divmod(first, across)
    return (down * across * rows + along) * width, strided(BYTE, (rows, across * width), (count * width, 1))


def require_format(thread: Risc, stored: Format) -> None:
    if isinstance(stored, Unmodelled):
        raise unsupported(f"DataFormat::{stored.enumerator} in a compute kernel")
    if stored is FLOAT16 and not thread.core.coprocessor.settings.float16:
        raise unsupported("float16 beside bfloat16 or block floats in one compute kernel, which tt-metal refuses too,")


def require_movable(thread: Risc, stored: Format) -> None:
    """A byte takes 32 bits in DST. Other integers are moved as they are."""
    if is_byte(stored) and not thread.core.coprocessor.settings.fp32_dest:
        raise unsupported(f"{stored.name} in a 16-bit DST (fp32_dest=False)")


def is_byte(stored: Format) -> bool:
    return stored.is_integer and stored.dtype.itemsize == 1


def is_word(stored: Format) -> bool:
    return stored.is_integer and stored.dtype.itemsize == WORD


def await_bank(thread: Risc) -> Steps:
    """Unpack can be only as many operations ahead of math as there are banks of source registers.

    A planned instruction waits here first, so that `hand_over` need not. It learns nothing from math until then.
    """
    unit = thread.core.coprocessor

    def need() -> Need:
        return Need("math to use its operands", thread.core.threads[Role.MATH], ALL_THREADS_FIX)

    return unit.used_banks.await_total(thread, unit.operands.total + 1 - SOURCE_BANKS, need)


def hand_over(thread: Risc, operation: Operation | Combination) -> Steps:
    unit = thread.core.coprocessor
    yield from await_bank(thread)
    unit.used_banks.learn(freed := unit.operands.total + 1 - SOURCE_BANKS)
    unit.used_banks.forget(freed)
    unit.banks[unit.operands.total % SOURCE_BANKS].fill(operation)
    unit.operands.advance()


def _fetched(thread: Risc, sides: tuple[int, ...], ring: Ring, pointer: int, offset: int, layout: Layout) -> Data:
    unpacker = thread.core.coprocessor.unpacker
    if ring.format.code not in (unpacker.formats[side] for side in sides):
        _report_format(thread, sides[0], ring)
    elif init := unpacker.awaited.pop(ring.index, None):
        message = f"the init for {ring.name} comes before the unpacker has its format, {ring.format.name}"
        changed = (unpacker.configured[side] for side in sides if unpacker.formats[side] == ring.format.code)
        marks = [mark for mark in changed if mark][:1]
        also = [thread.locate(mark, "the format is changed here") for mark in marks]
        cures = [(Move(mark.site.own_lines, Where.BEFORE, init.site.own_lines),) for mark in marks]
        thread.warn(
            Fault(rules.INIT_BEFORE_RECONFIG, message, "reconfigure first, then init.", also=also, cures=cures),
            init.site,
        )
    return thread.read(pointer + offset, layout, base=pointer)


def _unpacked(thread: Risc, ring: Ring, fetched: Data) -> Data:
    stored = ring.format
    require_format(thread, stored)
    data = fetched.convert(stored.unpack, stored.by_element)
    return data._replace(values=data.values.astype(np.int32).view(F32)) if stored.is_integer else data


def _report_format(thread: Risc, side: int, ring: Ring) -> None:
    unpacker, register = thread.core.coprocessor.unpacker, "AB"[side]
    fix = f"call reconfig_data_format_src{register.lower()}({ring.index}) before this operation's init."
    init, call = thread.core.coprocessor.last[thread.role].init.mark, f"reconfig_data_format_src{register.lower()}"
    at, like = (init or thread.call).site.own_lines, Like(r"_(?:tiles?|block)\w*", thread.call.site.own_lines)
    cures = [
        cure
        for operand in (side, 1 - side)
        for cure in inserting(f"{call}({{{operand}}});", at, Where.BEFORE, like=like)
    ]
    cures += inserting(f"{call}({ring.index});", at, Where.BEFORE)
    thread.warn(
        wrong_format(thread, f"Src{register}", unpacker.formats[side], unpacker.configured[side], ring, fix, cures)
    )
