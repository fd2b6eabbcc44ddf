"""The operations of the matrix unit. Unpack reads their operands here, and hands math the arithmetic."""

from collections.abc import Callable
from functools import partial

import numpy as np

from chipless.machine.data import Data, elementwise, product
from chipless.machine.layouts import Array
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import FACE, TILE, Role
from chipless.tensix.coprocessor import REDUCED_PART, Binary, Broadcast, Mode, Pool, Reduce, Section, Setup, overlaid
from chipless.tensix.formats import F32, TF32_MANTISSA_BITS, truncated
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.inits import is_set_up, require_setup
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.instructions.unpacking import EITHER, SRC_A, SRC_B, hand_over, tile_of_rows, tiles
from chipless.tensix.risc import Risc

_OF_FACES, _WITHIN_FACES = 1, 2
# The mantissa bits that the multipliers take in a first phase, and of SrcA in all. Documented in SrcASrcB.md.
_HIGH_OF_A, _HIGH_OF_B, _WHOLE_OF_A = 4, 6, 9

Multiply = Callable[[Array, Array], Array]


@instruction(None)
def copy_tile(thread: Risc, mode: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    option = require_setup(thread, Setup(Mode(mode)))
    transposition = _OF_FACES | _WITHIN_FACES if mode == Mode.TRANSPOSE else option
    data = tiles(thread, SRC_A, index, pointer, tile)
    if transposition:
        data = data.move(partial(_transposed, transposition))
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
        return _added(result, section, first) if into_dst or function == Binary.MUL else result

    yield from hand_over(thread, work)


@instruction(None)
def binary_reuse_dest_tiles(thread: Risc, mode: Word, function: Word, index: Word, pointer: Word, tile: Word) -> Steps:
    require_setup(thread, Setup(Mode(mode), function))
    operand, combine = _floats(thread, EITHER, index, pointer, tile), _binary_function(thread, function)

    def work(section: Section, first: int) -> Data:
        held = section.read(first)
        held = held._replace(values=truncated(held.values, TF32_MANTISSA_BITS))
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
    if function == Pool.MIN:
        raise unsupported("a reduction with PoolType::MIN")
    data = _floats(thread, EITHER, index, pointer, tile).reshape(TILE, TILE)
    scaler = _floats(thread, EITHER, scaler_index, scaler_pointer, scaler_tile).reshape(TILE, TILE)
    along_rows = scaler.move(lambda each: np.repeat(each[::FACE], FACE, axis=0))
    along_columns = scaler.move(
        lambda each: np.repeat(each[::FACE].reshape(2, 2, FACE).swapaxes(0, 1).reshape(2, TILE), FACE, axis=0)
    )
    fold, gather = (_greatest, np.maximum) if function == Pool.MAX else (partial(_sum, thread), np.add)
    result = fold(data, along_rows) if shape == Reduce.ROW else fold(data.move(np.transpose), along_columns)
    if shape == Reduce.SCALAR:
        result = fold(result.reshape(1, TILE), along_rows.move(lambda each: each[:1]))

    def work(section: Section, first: int) -> Data:
        held, part = section.read(first), REDUCED_PART[shape]
        total = elementwise(gather, result, held.move(lambda each: each[part])) if section.written[first] else result
        section.reduced = True
        return overlaid(held, part, total)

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
    parts = {
        Broadcast.COLS: np.s_[:, :, :1],
        Broadcast.ROWS: np.s_[:, row : row + 1],
        Broadcast.SCALAR: np.s_[:, :1, :1],
    }
    return data.move(lambda each: np.broadcast_to(each[parts[Broadcast(shape)]], each.shape))


def _binary_function(thread: Risc, function: int) -> Multiply:
    match function:
        case Binary.ADD:
            return np.add
        case Binary.SUB:
            return np.subtract
        case Binary.MUL:
            return partial(_at_fidelity, thread, np.multiply)
    raise unsupported(f"EltwiseBinaryType {function}")


def _at_fidelity(thread: Risc, multiply: Multiply, a: Array, b: Array) -> Array:
    """Each phase multiplies one part of SrcA's mantissa by one of SrcB's. Documented in SrcASrcB.md."""
    phases, whole_a = thread.core.coprocessor.settings.phases, truncated(a, _WHOLE_OF_A)
    if phases == 4:
        return multiply(whole_a, b)
    high_b = truncated(b, _HIGH_OF_B)
    result = multiply(whole_a if phases > 1 else truncated(a, _HIGH_OF_A), high_b)
    return result + multiply(truncated(a, _HIGH_OF_A), np.nan_to_num(b - high_b)) if phases == 3 else result
