"""Functions as lookup tables: the entries, and the fields that scale values into and out of them."""

import math
from typing import NamedTuple

import numpy as np

from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.rknpu import patterns
from chipless.rknpu.patterns import TABLE_REACH, Fields

_SILU_REACH = 16
"""Past this, SiLU is x or 0 to within 2e-6."""
_SILU_BITS = 10
_EXP_REACH = 24
"""Below -24, exp is too small for fp16."""
_LARGEST_ENTRY = (1 << 15) - 1


class Table(NamedTuple):
    entries: Array
    fields: Fields


def silu(input_scale: float | None, output_scale: float | None) -> Table:
    """For fp16 with no scales, or for integers that stand for multiples of their scales."""
    factor = TABLE_REACH / _SILU_REACH
    x = patterns.table_points() / factor
    # Past the last entry, the overflow slope carries on as y = x. Both sides of the table count in 2^-10.
    fields = {**patterns.lookup(), "LUT_LO_SLOPE_OFLOW_SCALE": round(2**_SILU_BITS / factor)}
    if input_scale is None or output_scale is None:
        fields |= {**patterns.times("BN", factor), "MINUS_EXP": _SILU_BITS}
    else:
        fields |= patterns.integer_times(factor * input_scale)
        fields |= patterns.requantized(2**-_SILU_BITS / output_scale)
    return Table(_entries(x / (1 + np.exp(-x)), _SILU_BITS), fields)


def root_of_exp(scale: float, upper: float) -> Table:
    """exp(scale * x / 2), for scale * x up to `upper`.

    The entries are 16-bit integers, so a table of exp itself would lose the small terms of a long softmax row. Their
    square roots survive, and one more task squares them.
    """
    if not 0 <= upper <= 11:
        raise InputError(f"upper must be from 0 to 11, not {upper!r}. fp16 cannot hold exp(12)")
    factor = scale * TABLE_REACH / _EXP_REACH
    limits = np.finfo(np.float16)
    if not float(limits.smallest_normal) <= factor <= float(limits.max):
        raise InputError(f"exp's scale must be from 1e-7 to 95, not {scale!r}")
    # The entries follow the factor as fp16 holds it, so its rounding costs nothing.
    factor = float(np.float16(factor))
    bits = math.floor(math.log2(_LARGEST_ENTRY / math.exp(upper / 2)))
    entries = _entries(np.exp(patterns.table_points() / factor * scale / 2), bits)
    return Table(entries, {**patterns.lookup(), **patterns.times("BN", factor), "MINUS_EXP": bits})


def _entries(values: Array, bits: int) -> Array:
    return np.asarray(np.minimum(np.rint(values * 2**bits), _LARGEST_ENTRY), np.int16)
