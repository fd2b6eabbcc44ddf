"""reduce_tile, as the instructions that tt-metal's llk_math_reduce.h runs for it.

The first row of a face of the scaler weighs a face of the data, along the reduced axis.
"""

from typing import Any, NamedTuple

import numpy as np

from chipless.machine.data import Data, joined
from chipless.machine.floats import F32
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import FACE, TILE, Role
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.inits import require_setup
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.instructions.unpacker import (
    EITHER,
    first_row,
    floats,
    from_dst,
    hand_over,
    in_source,
    source_bits,
    tile_of_rows,
)
from chipless.tensix.model.coprocessor import Mode, Operation, Pool, Reduce, Section, Setup, overlaid
from chipless.tensix.model.formats import without_specials
from chipless.tensix.model.matrix_unit import LOWEST, MatrixUnit
from chipless.tensix.model.origins import STALE_SRC_B
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.tile_shapes import WHOLE_TILE

_HALVES = (np.s_[:FACE], np.s_[FACE:])
_POOLED_ROWS = 4
_LEFT_FACES, _FIRST_ROW, _FIRST_VALUE = np.s_[:, :, :FACE], np.s_[:, 0, :], np.s_[:, 0, :1]
_FIRST_ROWS_OF_LEFT_FACES = np.s_[:, ::FACE, :FACE]
_WRITTEN: dict[int, Any] = {
    Reduce.ROW: _LEFT_FACES,
    Reduce.COL: np.s_[:, :_POOLED_ROWS, :],
    Reduce.SCALAR: np.s_[:, :_POOLED_ROWS, :FACE],
}


class _Reduction(NamedTuple):
    thread: Risc
    unit: MatrixUnit
    is_maximum: bool
    data: Data
    scaler: Data
    mantissa_bits: tuple[int, int]
    """Of SrcA and SrcB."""

    def of_rows(self, held: Data, start: Data) -> tuple[Data, Any]:
        """A sum is a product with the transposed scaler. A maximum is gathered in a row, and transposed from there."""
        if not self.is_maximum:
            weights = self.scaler.move(lambda each: each[None, :FACE].swapaxes(1, 2))
            sums = self.unit.matmul(
                held.move(lambda each: each[_LEFT_FACES]), self.data.reshape(1, TILE, TILE), weights
            )
            return overlaid(held, _LEFT_FACES, sums), None
        result = joined([self._across(start, down) for down in range(2)], axis=0)
        result = from_dst(self.thread, result, self.mantissa_bits, side=1)
        result = result._replace(values=without_specials(result.values))
        with_column = overlaid(_cleared(held, _LEFT_FACES), np.s_[0, :, 0], result)
        rows, columns = np.indices((1, TILE, TILE))[1:]
        stale = (rows % FACE > 0) & (columns > 0) & (columns < FACE)
        return overlaid(with_column, _FIRST_ROWS_OF_LEFT_FACES, result.reshape(2, FACE)), stale

    def of_columns(self, held: Data, start: Data) -> tuple[Data, Any]:
        result = joined([self._down(start, across) for across in range(2)], axis=0)
        return self._with_first_row(held, _FIRST_ROW, result, Reduce.COL)

    def of_all(self, held: Data, start: Data) -> tuple[Data, Any]:
        """The faces are pooled into one row, which is transposed and pooled again. So the scaler applies twice."""
        row = Data(np.full(FACE, LOWEST if self.is_maximum else 0, F32))
        for down, across in np.ndindex(2, 2):
            row = self._pooled(row, down, across)
        column = from_dst(self.thread, row, self.mantissa_bits, side=0)
        face = column.move(lambda each: np.pad(each[:, None], ((0, 0), (0, FACE - 1))))
        result = self._pool(start.move(lambda each: each[0, 0, :FACE]), face, self._weights(1, 1))
        return self._with_first_row(held, _FIRST_VALUE, result.move(lambda each: each[:1]), Reduce.SCALAR)

    def _with_first_row(self, held: Data, part: Any, result: Data, shape: Reduce) -> tuple[Data, Any]:
        """The pools write four rows. GMPOOL zeroes three of them, and GAPOOL weighs them by more rows of SrcB."""
        stale = np.zeros((1, TILE, TILE), bool)
        stale[_FIRST_ROW if self.is_maximum else np.s_[:]] = True
        written = np.zeros_like(stale)
        written[_WRITTEN[shape]], stale[part] = True, False
        return overlaid(_cleared(held, written) if self.is_maximum else held, part, result), stale & written

    def _down(self, start: Data, across: int) -> Data:
        row = start.move(lambda each: each[0, 0, _HALVES[across]])
        return self._pooled(self._pooled(row, 0, across), 1, across)

    def _across(self, start: Data, down: int) -> Data:
        row = start.move(lambda each: each[0, down * FACE, :FACE])
        for across in range(2):
            row = self._pool(row, self._face(down, across).move(np.transpose), self._weights(down, across))
        return row

    def _pooled(self, row: Data, down: int, across: int) -> Data:
        return self._pool(row, self._face(down, across), self._weights(down, across))

    def _pool(self, row: Data, face: Data, weights: Data) -> Data:
        if self.is_maximum:
            return self.unit.maximum(row, face, weights.move(lambda each: np.repeat(each[:, None], FACE, axis=1)))
        return self.unit.matmul(row, weights.reshape(1, 1, FACE), face.reshape(1, FACE, FACE))

    def _face(self, down: int, across: int) -> Data:
        return self.data.move(lambda each: each[_HALVES[down], _HALVES[across]])

    def _weights(self, down: int, across: int) -> Data:
        return self.scaler.move(lambda each: each[down * FACE, _HALVES[across]])


@instruction(None)
def reduce_tile(
    thread: Risc, function: Word, shape: Word,
    index: Word, pointer: Word, tile: Word, scaler_index: Word, scaler_pointer: Word, scaler_tile: Word,
) -> Steps:  # fmt: skip
    """Some of what it writes beside the result comes from rows of SrcB that it did not load. They start as zeros."""
    require_setup(thread, Setup(Mode.REDUCE, function, shape))
    if function == Pool.MIN:
        raise unsupported("a reduction with PoolType::MIN")
    data = floats(thread, EITHER, index, pointer, tile)
    scaler = floats(thread, EITHER, scaler_index, scaler_pointer, scaler_tile).reshape(TILE, TILE)
    yield from _reduce(thread, function, shape, index, data, scaler_index, scaler)


@instruction(None)
def pool_tile(
    thread: Risc, index: Word, pointer: Word, tile: Word, across: Word,
    scaler_index: Word, scaler_pointer: Word, scaler_tile: Word,
) -> Steps:  # fmt: skip
    """As reduce_tile, of row-major data, and with one row of the scaler for every face. The init says which."""
    _, function, shape = thread.core.coprocessor.last[Role.UNPACK].init.setup
    require_setup(thread, Setup(Mode.REDUCE, function, shape))
    data = in_source(thread, index, tile_of_rows(thread, index, pointer, tile, across))
    scaler = first_row(thread, scaler_index, scaler_pointer, scaler_tile).move(lambda each: np.tile(each, (TILE, 2)))
    yield from _reduce(thread, function, shape, index, data, scaler_index, scaler)


def _reduce(thread: Risc, function: int, shape: int, index: int, data: Data, scaler_index: int, scaler: Data) -> Steps:
    unit, is_maximum, tile = thread.core.coprocessor, function == Pool.MAX, thread.core.ring(index).tile
    data = data.reshape(TILE, TILE)
    if is_maximum and tile != WHOLE_TILE:
        data = data._replace(values=np.where(tile.covers(), data.values, -F32.type(np.inf)))
    bits = source_bits(thread, index), source_bits(thread, scaler_index)
    reduction = _Reduction(thread, unit.matrix_unit, is_maximum, data, scaler, bits)
    reduce = (reduction.of_rows, reduction.of_columns, reduction.of_all)[shape]
    leftovers = unit.unpacker.filled_b or (unit.unpacker.transposed_b and shape == Reduce.SCALAR)
    unit.unpacker.transposed_b |= shape != Reduce.COL
    unit.unpacker.filled_b |= shape == Reduce.ROW and not is_maximum

    def work(section: Section, first: int) -> Data:
        held = section.read(first)
        start = held._replace(values=np.where(section.unwritten(first), LOWEST, held.values)) if is_maximum else held
        result, stale = reduce(held, start)
        section.reduced = True
        if leftovers and stale is not None:
            return dst.undefined(thread.core.threads[Role.MATH], result, stale, STALE_SRC_B, first)
        return result

    yield from hand_over(thread, Operation(work, _WRITTEN[shape]))


def _cleared(tile: Data, part: Any) -> Data:
    return overlaid(tile, part, Data(np.zeros((), F32)))
