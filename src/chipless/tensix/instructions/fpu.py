"""Copies, sums and products of tiles. Unpack reads their operands here, and hands math the arithmetic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32, exponents, truncated
from chipless.machine.layouts import Array
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import FACE, TILE, Role
from chipless.tensix.instructions.dst import note_words
from chipless.tensix.instructions.inits import is_set_up, require_setup
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned, unsupported
from chipless.tensix.instructions.unpacker import (
    EITHER,
    SRC_A,
    SRC_B,
    await_bank,
    bypasses_sources,
    floats,
    from_dst,
    hand_over,
    in_source,
    is_byte,
    is_word,
    require_movable,
    tile_of_rows,
    tiles,
)
from chipless.tensix.model.conversions import from_dst_bits
from chipless.tensix.model.coprocessor import Binary, Broadcast, Combination, Mode, Operation, Section, Setup
from chipless.tensix.model.formats import FLOAT32, UINT16, without_specials
from chipless.tensix.model.integer_unit import IntegerUnit
from chipless.tensix.model.matrix_unit import MatrixUnit
from chipless.tensix.model.recording import only_in_python
from chipless.tensix.model.risc import Risc

_OF_FACES, _WITHIN_FACES = 1, 2
_ZEROS = Data(np.zeros((1, TILE, TILE), F32))


@instruction(None)
@planned
def copy_tile(thread: Risc, mode: Word, index: Word, pointer: Offset, tile: Offset) -> Steps:
    yield from await_bank(thread)
    option = require_setup(thread, Setup(Mode(mode)))
    transposition = _OF_FACES | _WITHIN_FACES if mode == Mode.TRANSPOSE else option
    data = tiles(thread, SRC_A, index, pointer, tile)
    if transposition:
        data = data.move(partial(_transposed, transposition))
    yield from _move(thread, index, data, can_bypass=mode != Mode.UNTILIZE, keeps_denormals=mode == Mode.COPY)


@instruction(None)
def transpose_dest(thread: Risc, whole_words: Word) -> Steps:
    """Unless it is told that DST has 32 bits, it keeps only what SrcB can hold."""
    unit = thread.core.coprocessor
    wide, bits = unit.settings.fp32_dest, tuple(unit.unpacker.mantissa_bits)
    if whole_words and not wide:
        fix = "pass DST_ACCUM_MODE as the first template argument of transpose_dest and of its init."
        thread.warn(Fault(rules.BAD_FORMAT, "transpose_dest is told that DST has 32 bits, but it has 16", fix))

    def work(section: Section, first: int) -> Data:
        require_setup(thread, Setup(Mode.TRANSPOSE_DST), Role.MATH)
        result = section.read(first).move(lambda each: each.swapaxes(1, 2).copy())
        return from_dst(thread, result, bits, side=1) if wide and not whole_words else result

    yield from hand_over(thread, Operation(work))


@instruction(None)
@planned
def tilize_tile(thread: Risc, index: Word, pointer: Offset, tile: Offset, across: Word, fast: Word) -> Steps:
    """The fast form never bypasses SrcA. Blackhole's narrows float32, except in a block of one tile."""
    yield from await_bank(thread)
    require_setup(thread, Setup(Mode.TILIZE))
    data = tile_of_rows(thread, index, pointer, tile, across)
    narrows = thread.core.chip.arithmetic.fast_tilizes_as_bfloat16
    if fast and narrows and across > 1 and thread.core.ring(index).format is FLOAT32:
        data = data._replace(values=truncated(data.values, BFLOAT16_MANTISSA_BITS))
    yield from _move(thread, index, data, can_bypass=narrows or not fast)


@instruction(None)
@planned
def unary_bcast(thread: Risc, shape: Word, index: Word, pointer: Offset, tile: Offset) -> Steps:
    yield from await_bank(thread)
    require_setup(thread, Setup(Mode.BROADCAST, 0, shape))
    data = _broadcast(tiles(thread, EITHER, index, pointer, tile), shape, row=0)
    thread.core.coprocessor.unpacker.filled_b |= bool(shape)
    yield from _move(thread, index, data, adds=shape in (Broadcast.COLS, Broadcast.SCALAR))


@instruction(None)
@planned
def binary_tiles(
    thread: Risc, function: Word, shape: Word, row: Word,
    index_a: Word, pointer_a: Offset, tile_a: Offset, index_b: Word, pointer_b: Offset, tile_b: Offset,
) -> Steps:  # fmt: skip
    """A product always adds into DST, because its fidelity phases do. Documented in ELWMUL.md."""
    yield from await_bank(thread)
    setup, unit = Setup(Mode.BINARY, function, shape), thread.core.coprocessor
    require_setup(thread, setup)
    reported = not is_set_up(thread, setup, thread.role)
    operands, arithmetic = _arithmetic(thread, index_a, index_b)
    a = operands(thread, SRC_A, index_a, pointer_a, tile_a)
    if thread.core.ring(index_b).format is UINT16 and not (unit.settings.fp32_dest or unit.settings.float16):
        operands = _as_bfloat16
    b = _broadcast(operands(thread, SRC_B, index_b, pointer_b, tile_b), shape, row)
    _binary_function(arithmetic, function)
    unit.unpacker.filled_b = True
    yield from hand_over(thread, Combination(_combined, (setup, reported, index_a, index_b), (a, b)))


def _as_bfloat16(thread: Risc, *place: Any) -> Data:
    """SrcA's format decides how the matrix unit reads both operands. Documented in ELWMUL.md."""
    only_in_python()
    data = tiles(thread, *place)
    return data._replace(values=from_dst_bits(data.values.view(np.uint32)))


def _combined(
    math: Risc, section: Section, first: int, setup: Setup, reported: bool, index_a: int, index_b: int, a: Data, b: Data
) -> Data:
    into_dst = not reported and require_setup(math, setup)
    combine = _binary_function(_unit_for(math, section, range(first, first + 1), index_a, index_b), setup.function)
    return combine(section.read(first) if into_dst or setup.function == Binary.MUL else _ZEROS, a, b)


@instruction(None)
def subtract_split_mean(thread: Risc, index: Word, pointer: Word, tile: Word, mean_index: Word, mean: Word) -> Steps:
    """The mean's first column is an anchor. DST starts as column 16, which is that anchor less the mean."""
    require_setup(thread, Setup(Mode.BINARY, Binary.SUB, Broadcast.COLS))
    unit = thread.core.coprocessor
    data, split = floats(thread, SRC_A, index, pointer, tile), floats(thread, SRC_B, mean_index, mean, 0)
    anchor = _broadcast(split, Broadcast.COLS, row=0)
    correction = _broadcast(split.move(lambda each: np.roll(each, FACE, axis=2)), Broadcast.COLS, row=0)
    subtract = _binary_function(unit.matrix_unit, Binary.SUB)
    unit.unpacker.filled_b = True
    yield from hand_over(thread, Operation(lambda _section, _first: subtract(correction, data, anchor)))


@instruction(None)
def binary_reuse_dest_tiles(thread: Risc, mode: Word, function: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    require_setup(thread, Setup(Mode(mode), function))
    unit, as_b = thread.core.coprocessor, mode == Mode.DST_AS_B
    operand, combine = floats(thread, EITHER, index, pointer, tile), _binary_function(unit.matrix_unit, function)
    bits = tuple(unit.unpacker.mantissa_bits)
    unit.unpacker.filled_b = True

    def work(section: Section, first: int) -> Data:
        held = from_dst(thread, section.read(first), bits, side=as_b, through_b=as_b)
        return combine(_ZEROS, operand, held) if as_b else combine(_ZEROS, held, operand)

    yield from hand_over(thread, Operation(work))


@instruction(None)
@planned
def matmul(
    thread: Risc, rows: Word, columns: Word, inner: Word,
    index_0: Word, pointer_0: Offset, tile_0: Offset, index_1: Word, pointer_1: Offset, tile_1: Offset,
    step: Word, phases: Word,
) -> Steps:  # fmt: skip
    """DST += a column of tiles, which lie `inner` apart, times a row of tiles, which lie `step` apart."""
    yield from await_bank(thread)
    transposed, unit = require_setup(thread, Setup(Mode.MATMUL)), thread.core.coprocessor
    if not rows * columns:
        raise unsupported("a matmul of no tiles")
    operands, _ = _arithmetic(thread, index_0, index_1)
    left = operands(thread, SRC_B, index_0, pointer_0, tile_0, rows, inner, narrow=True)
    right = operands(thread, SRC_A, index_1, pointer_1, tile_1, columns, step, narrow=not transposed)
    right = right.move(lambda each: each.swapaxes(1, 2)) if transposed else right
    unit.unpacker.filled_b = True
    yield from hand_over(thread, Combination(_multiplied, (phases, index_0, index_1), (left, right)))


def _multiplied(
    math: Risc, section: Section, first: int, phases: int, index_0: int, index_1: int, left: Data, right: Data
) -> Data:
    count = len(left.values) * len(right.values)
    held, unit = section.lend(first, count), _unit_for(math, section, range(first, first + count), index_0, index_1)
    if isinstance(unit, IntegerUnit):
        return unit.matmul(section.read(first, count), left, right, phases)
    return unit.add_products(held, left, right, phases)


def _unit_for(math: Risc, section: Section, results: range, *indices: int) -> MatrixUnit | IntegerUnit:
    """Arithmetic on bytes gives 32 bits whatever DST's mode. Documented in ELWADD.md and MVMUL.md."""
    unit = _arithmetic(math, *indices)[1]
    if isinstance(unit, IntegerUnit) and not math.core.coprocessor.settings.fp32_dest:
        for tile in results:
            note_words(math.call.site, section, tile)
    return unit


def _arithmetic(thread: Risc, *indices: int) -> tuple[Callable[..., Data], MatrixUnit | IntegerUnit]:
    """How the operands in these circular buffers are read, and what combines them."""
    unit = thread.core.coprocessor
    if all(is_byte(thread.core.ring(index).format) for index in indices):
        return tiles, IntegerUnit(unit.settings.phases)
    return floats, unit.matrix_unit


def _move(
    thread: Risc, index: int, data: Data, *, can_bypass: bool = True, keeps_denormals: bool = False, adds: bool = False
) -> Steps:
    """A float reaches a 32-bit DST by having zero added to it, unless it bypasses the source registers."""
    stored, wide = thread.core.ring(index).format, thread.core.coprocessor.settings.fp32_dest
    require_movable(thread, stored)
    if not stored.is_integer and not (wide and can_bypass and bypasses_sources(thread, index)):
        data = in_source(thread, index, data)
        if wide or adds:
            data = data._replace(values=without_specials(data.values))
        elif not keeps_denormals:
            data = data._replace(values=np.where(exponents(data.values), data.values, F32.type(0)))
    return hand_over(thread, Combination(_moved, (index,), (data,)))


def _moved(math: Risc, section: Section, first: int, index: int, data: Data) -> Data:
    stored, wide = math.core.ring(index).format, math.core.coprocessor.settings.fp32_dest
    if wide and stored is UINT16:
        section.copied_uint16[first] = math.call.site
    else:
        section.copied_uint16.pop(first, None)
    if is_word(stored) and not wide:
        note_words(math.call.site, section, first)
    return data


def _transposed(option: int, tile: Array) -> Array:
    faces = tile.reshape(2, FACE, 2, FACE)
    faces = faces.swapaxes(0, 2) if option & _OF_FACES else faces
    return (faces.swapaxes(1, 3) if option & _WITHIN_FACES else faces).reshape(tile.shape)


def _broadcast(data: Data, shape: int, row: int) -> Data:
    if not shape:
        return data
    if row >= TILE:
        raise unsupported(f"a broadcast of row {row}")
    parts = {
        Broadcast.COLS: np.s_[:, :, :1],
        Broadcast.ROWS: np.s_[:, row : row + 1],
        Broadcast.SCALAR: np.s_[:, :1, :1],
    }
    return data.move(lambda each: np.broadcast_to(each[parts[Broadcast(shape)]], each.shape))


def _binary_function(unit: MatrixUnit | IntegerUnit, function: int) -> Callable[[Data, Data, Data], Data]:
    match function:
        case Binary.ADD:
            return unit.add
        case Binary.SUB:
            return lambda held, a, b: unit.add(held, a, b._replace(values=-b.values))
        case Binary.MUL:
            return unit.multiply
    raise unsupported(f"EltwiseBinaryType {function}")
