"""mad: the cube's matrix multiply."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from chipless.ascend.chips import BIAS_TABLE, FRACTAL_ROWS, Pipe
from chipless.ascend.instructions.conversions import unpack_nibbles
from chipless.ascend.instructions.fractals import left_matrix, result_matrix, right_matrix
from chipless.ascend.instructions.operands import F16, F32, I32, require_types
from chipless.ascend.instructions.parameters import L0A, L0B, L0C, Switch, Within, u8, u32
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.modes import HF32, HF32_TIES_AWAY
from chipless.ascend.model.step import Pointer, Step
from chipless.ascend.model.unit_flags import units_of
from chipless.machine.data import Data, elementwise, product
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array, contiguous
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Wait
from chipless.toolchain.values import BFLOAT16

# All documented on the Mmad page of the Ascend C API reference.
Size = Annotated[int, Within(0, 4095)]
_RESULT_ALIGNMENT = 1024
_FRACTALS_THAT_NEED_NO_BARRIER = 10
_ACCUMULATORS: dict[np.dtype[Any], np.dtype[Any]] = {F16: F32, BFLOAT16: F32, F32: F32, np.dtype(np.int8): I32}

_HIGH_HALF = 1 << 32
_BITS_THAT_HF32_DROPS = 12
# Sums of this many int8 products stay below 2^24, so float32 holds them exactly.
_EXACT_IN_FLOAT32 = 1024


@instruction(Pipe.M, "mad", "mad_s4")
def mad(
    step: Step, c: L0C, a: L0A, b: L0B, m: Size, k: Size, n: Size,
    unit_flag: u8, align_k_to_16: Switch, from_bias_table: Switch, from_zero: Switch,
) -> Wait | None:  # fmt: skip
    """c = a @ b, plus c or a row of the bias table, whose address is in the high half of c's.

    With m = 1, a is a plain row and only the first row of each fractal is written.
    """
    packed = step.call.name == "mad_s4"
    if not packed:
        require_types(step, _ACCUMULATORS, a, b)
    require_types(step, [I32 if packed else _ACCUMULATORS[a.dtype]], c)
    dtype, stored_k = (BYTE, ceil_div(k, 2)) if packed else (a.dtype, k)

    def matrix(data: Data, height: int) -> Data:
        data = data.reshape(height, -1)
        if dtype == F32 and step.modes.control & HF32:
            data = elementwise(lambda values: _to_hf32(values, step.modes.control & HF32_TIES_AWAY), data)
        return (unpack_nibbles(data) if packed else data).move(lambda array: array[:, :k])

    def factors() -> tuple[Data, Data]:
        k_pitch = round_up(k, FRACTAL_ROWS) if align_k_to_16 and dtype == F32 else None
        left = step.read(a, contiguous(dtype, stored_k) if m == 1 else left_matrix(dtype, m, stored_k, k_pitch))
        right = step.read(b, right_matrix(dtype, n, stored_k))
        return matrix(left, 1 if m == 1 else round_up(m, FRACTAL_ROWS)), matrix(right, round_up(n, FRACTAL_ROWS))

    return multiply_into(step, c, (m, k, n), factors, unit_flag, from_bias_table, from_zero)


def multiply_into(
    step: Step, c: Pointer, sizes: tuple[int, int, int], factors: Callable[[], tuple[Data, Data]],
    unit_flag: int, from_bias_table: bool, from_zero: bool,
) -> Wait | None:  # fmt: skip
    """`factors` reads the left matrix and the transpose of the right one, once L0C is free."""
    bias, address = divmod(c.address, _HIGH_HALF)
    c = c._replace(address=address) if from_bias_table or bias < BIAS_TABLE.size else c
    if not all(sizes):
        return None
    m, _, n = sizes
    column_rows = round_up(m, FRACTAL_ROWS)
    rows = 1 if m == 1 else column_rows
    units = units_of(c.address, m, n, column_rows) if unit_flag else 0
    if unit_flag and (wait := step.core.unit_flags.await_turn(step.engine, step.call, unit_flag, units, writing=True)):
        return wait
    left, right = factors()
    layout = result_matrix(c.dtype, rows, n, column_rows)
    result = product(_multiply_integers if c.dtype == I32 else _multiply_floats, left, right).reshape(*layout.shape)
    if not from_zero:
        if from_bias_table:
            row = step.read(Pointer(BIAS_TABLE, bias, c.dtype), contiguous(c.dtype, math.prod(layout.shape[1:])))
            start = row.reshape(*layout.shape[1:])
        else:
            start = step.read(c, layout, _RESULT_ALIGNMENT)
        result = elementwise(_accumulate, start, result)
    step.write(c, layout, result, _RESULT_ALIGNMENT)
    if (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS) >= _FRACTALS_THAT_NEED_NO_BARRIER:
        step.engine.settle()
    step.core.unit_flags.end_turn(step.engine, step.call, unit_flag, units, writing=True)
    return None


@instruction(Pipe.M, "mad", "mad_s4")
def mad_with_bias(
    step: Step, c: L0C, a: L0A, b: L0B, bias: u32, m: Size, k: Size, n: Size,
    unit_flag: u8, align_k_to_16: Switch, from_bias_table: Switch, from_zero: Switch,
) -> Wait | None:  # fmt: skip
    return mad(step, c.plus(bias * _HIGH_HALF), a, b, m, k, n, unit_flag, align_k_to_16, from_bias_table, from_zero)


def _to_hf32(values: Array, ties_away: int) -> Array:
    """Eleven bits of fraction. The reference calls the second mode NEAREST_ZERO, but PTO's tests round away."""
    bits, dropped = values.view(np.uint32), np.uint32(_BITS_THAT_HF32_DROPS)
    half = (1 << _BITS_THAT_HF32_DROPS - 1) - 1 + (np.uint32(1) if ties_away else bits >> dropped & 1)
    return np.where(np.isnan(values), values, ((bits + half) >> dropped << dropped).view(F32))


def _multiply_floats(left: Array, right: Array) -> Array:
    total: Array = left.astype(F32, copy=False) @ right.astype(F32, copy=False).T
    return total


def _multiply_integers(left: Array, right: Array) -> Array:
    exact: np.dtype[Any] = F32 if left.shape[1] <= _EXACT_IN_FLOAT32 else np.dtype(np.float64)
    total: Array = left.astype(exact) @ right.astype(exact).T
    return total.astype(I32)


def _accumulate(total: Array, addend: Array) -> Array:
    """Integers saturate."""
    limits = np.iinfo(np.int32)
    result: Array = (
        total + addend if total.dtype == F32 else np.clip(total.astype(np.int64) + addend, limits.min, limits.max)
    )
    return result
