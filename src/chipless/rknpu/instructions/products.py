"""The matrix products of a convolution. Those of 8-bit integers are made by integers.cpp, and the rest by NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.machine.parts import sharing
from chipless.rknpu.instructions.library import library

_WORTH_A_THREAD = 1 << 26
"""Products. They take about a millisecond."""


def add_products(totals: Array, inputs: Array, weights: Array) -> None:
    """Add `inputs @ weights.T` to zeros.

    Factors of int16 must fit 8 bits, and their totals are int64. The inputs, and the others' rows, are contiguous.
    """
    if inputs.dtype == totals.dtype:
        np.matmul(inputs, weights.T, out=totals)
        totals += 0  # A sum that starts at 0 is never -0.
    elif inputs.dtype != np.int16:
        totals += (inputs @ weights.T).astype(totals.dtype)
    elif (threads := min(sharing().cores, inputs.size * len(weights) // _WORTH_A_THREAD)) < 2:
        _add(totals, inputs, weights)
    else:
        step = ceil_div(len(weights), threads)
        parts = [slice(first, first + step) for first in range(0, len(weights), step)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: _add(totals[:, part], inputs, weights[part]), parts))


def _add(totals: Array, inputs: Array, weights: Array) -> None:
    pointers = (each.ctypes.data for each in (inputs, weights, totals))
    strides = (each.strides[0] // each.itemsize for each in (weights, totals))
    library().add_products(*pointers, len(inputs), *weights.shape, *strides)
