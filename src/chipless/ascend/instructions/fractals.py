"""How matrices lie in the cube's memories. A fractal is 16 rows of one block each.

Each layout's array has the shape [row fractal, row, column fractal, column], so it reshapes to the padded matrix.
"""

from typing import Any

import numpy as np

from chipless.ascend.chips import BLOCK, FRACTAL, FRACTAL_ROWS
from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Layout, strided


def fractals_for(rows: int) -> int:
    return ceil_div(rows, FRACTAL_ROWS)


def left_matrix(dtype: np.dtype[Any], m: int, k: int, k_pitch: int | None = None) -> Layout:
    """[m, k] in L0A, a row of fractals at a time. `k_pitch` is a row's length, if it is padded further."""
    per_block = BLOCK // dtype.itemsize
    row_bytes = ceil_div(k_pitch or k, per_block) * FRACTAL
    columns = (ceil_div(k, per_block), FRACTAL), (per_block, dtype.itemsize)
    return strided(dtype, (fractals_for(m), row_bytes), (FRACTAL_ROWS, BLOCK), *columns)


def right_matrix(dtype: np.dtype[Any], n: int, k: int) -> Layout:
    """The transpose, [n, k], of the matrix in L0B, which holds all of n for one block of k at a time."""
    per_block = BLOCK // dtype.itemsize
    columns = (ceil_div(k, per_block), fractals_for(n) * FRACTAL), (per_block, dtype.itemsize)
    return strided(dtype, (fractals_for(n), FRACTAL), (FRACTAL_ROWS, BLOCK), *columns)


def result_matrix(dtype: np.dtype[Any], m: int, n: int, column_rows: int) -> Layout:
    """[m, n] in L0C, as columns of 16 elements that are `column_rows` rows apart. Rows are not padded."""
    row_bytes = FRACTAL_ROWS * dtype.itemsize
    return strided(dtype, (m, row_bytes), (fractals_for(n), column_rows * row_bytes), (FRACTAL_ROWS, dtype.itemsize))
