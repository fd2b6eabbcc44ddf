"""The operations of the matrix unit. Unpack reads their operands here, and hands math the arithmetic."""

from collections.abc import Callable
from functools import partial

import numpy as np

from chipless.machine.data import Data, elementwise, product
from chipless.machine.layouts import Array
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import FACE, TILE, Role
from chipless.tensix.coprocessor import Mode, Section, Setup
from chipless.tensix.formats import F32, truncated
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.instructions.unpacking import (
    EITHER,
    FUNCTIONS,
    SRC_A,
    SRC_B,
    hand_over,
    is_set_up,
    require_setup,
    tile_of_rows,
    tiles,
)
from chipless.tensix.risc import Risc

_MAX, _MIN = 2, 3
_ROW, _COLUMN, _SCALAR = range(3)
_BROADCAST_COLUMNS, _BROADCAST_ROWS = 1, 2
_OF_FACES, _WITHIN_FACES = 1, 2

Multiply = Callable[[Array, Array], Array]


@instruction(None)
def copy_tile(thread: Risc, mode: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    option = require_setup(thread, Setup(Mode(mode)))
    data = tiles(thread, SRC_A, index, pointer, tile)
    if option := _OF_FACES | _WITHIN_FACES if mode == Mode.TRANSPOSE else option:
        data = data.move(partial(_transposed, option))
    yield from _move(thread, index, data)


@instruction(None)
def transpose_dest(thread: Risc, tile: Word) -> Steps:
    require_setup(thread, Setup(Mode.TRANSPOSE_DST))
    section = yield from dst.maths_section(thread)
    dst.store(thread, section, tile, section.read(tile).move(lambda each: each.swapaxes(1, 2).copy()), rounds=False)


@instruction(None)
def tilize_tile(thread: Risc, index: Word, pointer: Word, tile: Word, across: Word) -> Steps:
    require_setup(thread, Setup(Mode.TILIZE))
    yield from _move(thread, index, tile_of_rows(thread, index, pointer, tile, across))


@instruction(None)
def unary_bcast(thread: Risc, shape: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    require_setup(thread, Setup(Mode.BROADCAST, 0, shape))
    yield from _move(thread, index, _broadcast(tiles(thread, EITHER, index, pointer, tile), shape, row=0))


@instruction(None)
def binary_tiles(
    thread: Risc, function: Word, shape: Word, row: Word,
    index_a: Word, pointer_a: Word, tile_a: Word, index_b: Word, pointer_b: Word, tile_b: Word,
) -> Steps:  # fmt: skip
    """A product always adds into DST, because its fidelity phases do. Documented in ELWMUL.md."""
    setup = Setup(Mode.BINARY, function, shape)
    require_setup(thread, setup)
    reported = not is_set_up(thread, setup)
    a = _floats(thread, SRC_A, index_a, pointer_a, tile_a)
    b = _broadcast(_floats(thread, SRC_B, index_b, pointer_b, tile_b), shape, row)
    result = elementwise(_binary_function(thread, function), a, b)

    def work(section: Section, first: int) -> Data:
        into_dst = not reported and require_setup(thread.core.threads[Role.MATH], setup)
        return _added(result, section, first) if into_dst or FUNCTIONS[function] == "mul" else result

    yield from hand_over(thread, work)


@instruction(None)
def binary_reuse_dest_tiles(thread: Risc, mode: Word, function: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    require_setup(thread, Setup(Mode(mode), function))
    operand, combine = _floats(thread, EITHER, index, pointer, tile), _binary_function(thread, function)

    def work(section: Section, first: int) -> Data:
        held = section.read(first)
        held = held._replace(values=truncated(held.values, 10))
        return elementwise(combine, held, operand) if mode == Mode.DST_AS_A else elementwise(combine, operand, held)

    yield from hand_over(thread, work)


@instruction(None)
def matmul(
    thread: Risc, rows: Word, columns: Word, inner: Word,
    index_0: Word, pointer_0: Word, tile_0: Word, index_1: Word, pointer_1: Word, tile_1: Word,
) -> Steps:  # fmt: skip
    """DST += a column of tiles, which lie `inner` apart, times a row of tiles."""
    transposed = require_setup(thread, Setup(Mode.MATMUL))
    if not rows * columns:
        raise unsupported("a matmul of no tiles")
    left = _floats(thread, SRC_B, index_0, pointer_0, tile_0, rows, inner).reshape(-1, TILE)
    right = _floats(thread, SRC_A, index_1, pointer_1, tile_1, columns)
    right = (right if transposed else right.move(lambda each: each.swapaxes(1, 2))).reshape(-1, TILE)
    result = product(lambda b, a: _at_fidelity(thread, lambda a, b: b @ a.T, a, b), left, right)
    by_tile = result.move(lambda each: each.reshape(rows, TILE, columns, TILE).swapaxes(1, 2).reshape(-1, TILE, TILE))
    yield from hand_over(thread, partial(_added, by_tile))


@instruction(None)
def reduce_tile(
    thread: Risc, function: Word, shape: Word,
    index: Word, pointer: Word, tile: Word, scaler_index: Word, scaler_pointer: Word, scaler_tile: Word,
) -> Steps:  # fmt: skip
    """The first row of each of the scaler's faces weighs that face along the reduced axis.

    Reducing to one value is a reduction of columns and then of that row, so the scaler applies twice.
    """
    require_setup(thread, Setup(Mode.REDUCE, function, shape))
    if function == _MIN:
        raise unsupported("a reduction with PoolType::MIN")
    data = _floats(thread, EITHER, index, pointer, tile).reshape(TILE, TILE)
    scaler = _floats(thread, EITHER, scaler_index, scaler_pointer, scaler_tile).reshape(TILE, TILE)
    along_rows = scaler.move(lambda each: np.repeat(each[::FACE], FACE, axis=0))
    along_columns = scaler.move(
        lambda each: np.repeat(each[::FACE].reshape(2, 2, FACE).swapaxes(0, 1).reshape(2, TILE), FACE, axis=0)
    )
    fold = _greatest if function == _MAX else partial(_sum, thread)
    place: tuple[int | slice, ...]
    if shape == _ROW:
        result, place = fold(data, along_rows), np.s_[0, :, 0]
    else:
        result, place = fold(data.move(np.transpose), along_columns), np.s_[0, 0, :]
    if shape == _SCALAR:
        result, place = fold(result.reshape(1, TILE), along_rows.move(lambda each: each[:1])), np.s_[0, 0, :1]

    def work(section: Section, first: int) -> Data:
        held = section.read(first)
        combined = result
        if section.written[first]:
            combined = elementwise(
                np.maximum if function == _MAX else np.add, result, held.move(lambda each: each[place])
            )
        values = held.values.copy()
        origins = np.zeros(values.shape, np.uint32) if held.origins is None else held.origins.copy()
        values[place], origins[place] = combined.values, 0 if combined.origins is None else combined.origins
        section.reduced = True
        return Data(values, origins if origins.any() else None)

    yield from hand_over(thread, work)


def _sum(thread: Risc, data: Data, weights: Data) -> Data:
    return _weighed(partial(_at_fidelity, thread, np.multiply), data, weights, 0).reduce(lambda each: each.sum(axis=-1))


def _greatest(data: Data, weights: Data) -> Data:
    """Only a weight's exponent counts. Documented in GMPOOL.md; that a zero leaves its element out is assumed."""
    scaled = _weighed(lambda values, weight: values * np.abs(truncated(weight, 0)), data, weights, -np.inf)
    return scaled.reduce(lambda each: each.max(axis=-1))


def _weighed(multiply: Multiply, data: Data, weights: Data, neutral: float) -> Data:
    """Kernels give padding a weight of zero, to leave it out."""
    used = weights.values != 0
    kept = data.move(lambda each: np.where(used, each, each.dtype.type(0)))
    return elementwise(
        lambda values, weight: np.where(used, multiply(values, weight), F32.type(neutral)), kept, weights
    )


def _move(thread: Risc, index: int, data: Data) -> Steps:
    return hand_over(thread, lambda section, first: data, rounds=not thread.core.ring(index).format.is_integer)


def _floats(
    thread: Risc, sides: tuple[int, ...], index: int, pointer: int, first: int, count: int = 1, step: int = 1
) -> Data:
    if (stored := thread.core.ring(index).format).is_integer:
        raise unsupported(f"arithmetic on {stored.name} in the matrix unit")
    return tiles(thread, sides, index, pointer, first, count, step)


def _transposed(option: int, tile: Array) -> Array:
    faces = tile.reshape(2, FACE, 2, FACE)
    faces = faces.swapaxes(0, 2) if option & _OF_FACES else faces
    return (faces.swapaxes(1, 3) if option & _WITHIN_FACES else faces).reshape(tile.shape)


def _added(result: Data, section: Section, first: int) -> Data:
    return elementwise(np.add, section.read(first, len(result.values)), result)


def _broadcast(data: Data, shape: int, row: int) -> Data:
    if not shape:
        return data
    if row >= TILE:
        raise unsupported(f"a broadcast of row {row}")
    part = {_BROADCAST_COLUMNS: np.s_[:, :, :1], _BROADCAST_ROWS: np.s_[:, row : row + 1, :]}.get(
        shape, np.s_[:, :1, :1]
    )
    return data.move(lambda each: np.broadcast_to(each[part], each.shape))


def _binary_function(thread: Risc, function: int) -> Multiply:
    functions: dict[str, Multiply] = {
        "add": np.add,
        "sub": np.subtract,
        "mul": partial(_at_fidelity, thread, np.multiply),
    }
    if function not in FUNCTIONS:
        raise unsupported(f"EltwiseBinaryType {function}")
    return functions[FUNCTIONS[function]]


def _at_fidelity(thread: Risc, multiply: Multiply, a: Array, b: Array) -> Array:
    """Each phase multiplies one part of SrcA's mantissa by one of SrcB's. Documented in SrcASrcB.md."""
    phases, whole_a = thread.core.coprocessor.settings.phases, truncated(a, 9)
    if phases == 4:
        return multiply(whole_a, b)
    high_b = truncated(b, 6)
    result = multiply(whole_a if phases > 1 else truncated(a, 4), high_b)
    return result + multiply(truncated(a, 4), np.nan_to_num(b - high_b)) if phases == 3 else result
