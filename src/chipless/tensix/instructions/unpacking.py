"""The unpack thread's configuration, and its reading of tiles."""

import numpy as np

from chipless.machine.data import Data
from chipless.machine.layouts import Layout, strided
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import TILE, Role
from chipless.tensix.coprocessor import Work
from chipless.tensix.formats import (
    BFLOAT16_MANTISSA_BITS,
    F32,
    FORMATS,
    TF32_MANTISSA_BITS,
    BlockFloat,
    Format,
    truncated,
)
from chipless.tensix.instructions.dst import ALL_THREADS_FIX
from chipless.tensix.instructions.inits import wrong_format
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.rings import Ring
from chipless.tensix.risc import Risc
from chipless.tensix.tiles import from_faces
from chipless.tensix.waiting import Need

SRC_A, SRC_B = (0,), (1,)
EITHER = (0, 1)

_FLOAT32 = FORMATS["float32"]


@instruction(None)
def configure_source(thread: Risc, side: Word, format_code: Word) -> None:
    unpacker = thread.core.coprocessor.unpacker
    unpacker.formats[side], unpacker.configured[side] = format_code, thread.event()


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
    return _unpack(thread, SRC_A, ring, pointer, *in_rows(ring.format, first, 1, across)).reshape(1, TILE, TILE)


def in_rows(stored: Format, first: int, count: int, across: int) -> tuple[int, Layout]:
    """The offset and layout of some tiles side by side, in row-major data that is `across` tiles wide."""
    if isinstance(stored, BlockFloat):
        raise unsupported(f"row-major data in {stored.name}")
    width, (down, along) = TILE * stored.dtype.itemsize, divmod(first, across)
    return (down * across * TILE + along) * width, strided(BYTE, (TILE, across * width), (count * width, 1))


def hand_over(thread: Risc, work: Work, *, rounds: bool = True) -> Steps:
    """Unpack can be only as many operations ahead of math as there are banks of source registers."""
    unit = thread.core.coprocessor
    if unit.unpacker.spare_banks:
        unit.unpacker.spare_banks -= 1
    else:
        math = thread.core.threads[Role.MATH]
        yield from unit.used_banks.take(thread, lambda: Need("math to use its operands", math, ALL_THREADS_FIX))
    unit.operands.put(thread, (work, rounds))


def _unpack(thread: Risc, sides: tuple[int, ...], ring: Ring, pointer: int, offset: int, layout: Layout) -> Data:
    unit, stored = thread.core.coprocessor, ring.format
    if stored.code not in (unit.unpacker.formats[side] for side in sides):
        _report_format(thread, sides[0], ring)
    data = thread.read(pointer + offset, layout, base=pointer).convert(stored.decode, stored.by_element)
    if stored.is_integer:
        if stored.dtype.itemsize == F32.itemsize and not unit.settings.fp32_dest:
            raise unsupported(f"{stored.name} in a 16-bit DST (fp32_dest=False)")
        return data._replace(values=data.values.astype(np.int32).view(F32))
    if stored is _FLOAT32 and ring.index not in unit.settings.unpack_to_dest:
        # The source registers hold TF32, and tt-metal uses them for bfloat16 unless DST is 32 bits wide.
        kept = TF32_MANTISSA_BITS if unit.settings.fp32_dest else BFLOAT16_MANTISSA_BITS
        return data._replace(values=truncated(data.values, kept))
    return data


def _report_format(thread: Risc, side: int, ring: Ring) -> None:
    unpacker, register = thread.core.coprocessor.unpacker, "AB"[side]
    fix = f"call reconfig_data_format_src{register.lower()}({ring.index}) before this operation's init."
    thread.warn(wrong_format(f"Src{register}", unpacker.formats[side], unpacker.configured[side], ring, fix))
