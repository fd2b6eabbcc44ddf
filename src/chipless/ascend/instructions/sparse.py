"""The product with a right matrix that keeps two of every four elements. Documented on the MmadWithSparse page."""

import numpy as np

from chipless.ascend.chips import FRACTAL, FRACTAL_ROWS, SPARSE_INDICES, Pipe
from chipless.ascend.instructions.fractals import left_matrix, right_matrix
from chipless.ascend.instructions.matmul import Size, multiply_into
from chipless.ascend.instructions.operands import I32, require_types
from chipless.ascend.instructions.parameters import L0A, L0B, L0C, L1, Repeats, Switch, u8, u16
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step
from chipless.machine.data import Data
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array, contiguous, strided
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Wait

_INT8 = np.dtype(np.int8)
_PER_BYTE = 4
"""Each kept element has an index of two bits."""
_INDEX_FRACTAL = FRACTAL // _PER_BYTE


@instruction(Pipe.MTE1)
def load_cbuf_to_cb_sp(step: Step, dst: L0B, src: L1, first: u16, repeats: Repeats) -> None:
    """Fractals of kept elements, and their indices, whose address is in the high half of src's."""
    indices, address = divmod(src.address, 1 << 32)
    if repeats:
        for target, source, size in ((dst, address, FRACTAL), (_indices_of(dst), indices, _INDEX_FRACTAL)):
            layout = contiguous(BYTE, repeats * size)
            step.write(target, layout, step.read(Pointer(src.space, source + first * size, BYTE), layout))


@instruction(Pipe.M)
def mad_sp(
    step: Step, c: L0C, a: L0A, b: L0B, m: Size, k: Size, n: Size,
    unit_flag: u8, from_bias_table: Switch, from_zero: Switch,
) -> Wait | None:  # fmt: skip
    """As mad, of int8. k is that of a, and b holds half as many."""
    require_types(step, [_INT8], a, b)
    require_types(step, [I32], c)

    def factors() -> tuple[Data, Data]:
        kept, rows = ceil_div(k, 4) * 2, round_up(n, FRACTAL_ROWS)
        layout = right_matrix(_INT8, n, kept)
        row_fractals, _, column_fractals, _ = layout.shape
        row = _INDEX_FRACTAL // FRACTAL_ROWS
        places = (row_fractals, _INDEX_FRACTAL), (FRACTAL_ROWS, row), (column_fractals, row_fractals * _INDEX_FRACTAL)
        packed = step.read(_indices_of(b), strided(BYTE, *places, (row, 1))).reshape(rows, -1)
        right = _spread(step.read(b, layout).reshape(rows, -1), packed)
        left = step.read(a, left_matrix(_INT8, m, k)).reshape(round_up(m, FRACTAL_ROWS), -1)
        return left.move(lambda array: array[: 1 if m == 1 else None, :k]), right.move(lambda array: array[:, :k])

    return multiply_into(step, c, (m, k, n), factors, unit_flag, from_bias_table, from_zero)


def _indices_of(matrix: Pointer) -> Pointer:
    return Pointer(SPARSE_INDICES, matrix.address // _PER_BYTE, BYTE)


def _spread(kept: Data, packed: Data) -> Data:
    """The whole matrix. A pair's first index counts from the first of four places, and its second from the second."""
    rows, width = kept.values.shape
    indices = (packed.values[..., None] >> np.arange(0, 8, 2) & 3).reshape(rows, width)
    column = np.arange(width)
    places = np.minimum(indices + column % 2, 3) + column // 2 * 4
    values: Array = np.zeros((rows, 2 * width), np.int16)
    np.add.at(values, (np.arange(rows)[:, None], places), kept.values)
    origins = np.maximum(kept.all_origins(), packed.all_origins().repeat(_PER_BYTE, axis=1)).repeat(2, axis=1)
    return Data(values, origins if origins.any() else None)
