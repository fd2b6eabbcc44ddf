"""The FIX pipe, which takes results out of L0C."""

import functools
import operator
from typing import Annotated

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK, FRACTAL_ROWS, GM, Pipe
from chipless.ascend.instructions.atomics import write_out
from chipless.ascend.instructions.fractals import result_matrix
from chipless.ascend.instructions.operands import F32
from chipless.ascend.instructions.parameters import (
    L0C,
    Destination,
    Length,
    Switch,
    Within,
    bit_field,
    u8,
    u16,
    u32,
    u64,
)
from chipless.ascend.instructions.quantization import checked_mode, convert
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.ascend.model.unit_flags import units_of
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.integers import round_up
from chipless.machine.layouts import strided
from chipless.machine.scheduler import Wait

_NAMES = ("copy_matrix_cc_to_gm", "copy_matrix_cc_to_cbuf")
# Documented on the Fixpipe page of the Ascend C API reference.
_MOST_ND_ROWS = 8192


@instruction(Pipe.FIX, *_NAMES)
def copy_out(
    step: Step, dst: Destination, src: L0C, sid: u8, n: Annotated[int, Within(0, 4095)], m: Length,
    dst_stride: u32, src_stride: u16, unit_flag: u8, quantization: u8, relu: u8,
    split_channels: Switch, to_rows: Switch,
) -> Wait | None:  # fmt: skip
    """To rows, dst_stride counts elements. Otherwise the fractal columns are kept, and it counts blocks."""
    name, size = step.call.name, dst.dtype.itemsize
    if relu > 1:
        raise unsupported(f"{name} with a leaky ReLU")
    mode = checked_mode(step, quantization, dst, src)
    if split_channels and (dst.dtype != F32 or dst.space is not GM or to_rows):
        fix = "split only float32 on its way to GM as fractals."
        raise Fault(rules.PARAMETER_RANGE, f"{name} cannot split channels here", fix)
    if not (m and n):
        return None
    matrices, src_pitch, dst_pitch = _row_parameters(step, m) if to_rows else (1, 0, 0)
    sources = [src.plus(index * src_pitch * FRACTAL_ROWS**2 * src.dtype.itemsize) for index in range(matrices)]
    units = functools.reduce(
        operator.or_, (units_of(each.address, m, n, src_stride) for each in sources if unit_flag), 0
    )
    if unit_flag and (wait := step.core.unit_flags.await_turn(step.engine, step.call, unit_flag, units, writing=False)):
        return wait
    for index, source in enumerate(sources):
        matrix = step.read(source, result_matrix(src.dtype, m, n, src_stride)).reshape(m, -1)
        matrix = convert(step, mode, matrix, dst.dtype, relu=bool(relu), columns=n)
        if to_rows:
            rows = strided(dst.dtype, (m, dst_stride * size), (n, size))
            write_out(step, dst.plus(index * dst_pitch * size), rows, matrix.move(lambda array: array[:, :n]))
        else:
            _write_columns(step, dst, matrix, n, dst_stride * BLOCK, split=split_channels)
    step.core.unit_flags.end_turn(step.engine, step.call, unit_flag, units, writing=False)
    return None


@instruction(Pipe.FIX, *_NAMES)
def copy_out_packed(step: Step, dst: Destination, src: L0C, xm: u64, xt: u64) -> Wait | None:
    """The same fields in two words."""
    return copy_out(
        step, dst, src, sid=bit_field(xm, 0, 4), n=bit_field(xm, 4, 12), m=bit_field(xm, 16, 16),
        dst_stride=bit_field(xm, 32, 32), src_stride=bit_field(xt, 0, 16), unit_flag=bit_field(xt, 32, 2),
        quantization=bit_field(xt, 34, 5), relu=bit_field(xt, 39, 3),
        split_channels=bool(bit_field(xt, 42, 1)), to_rows=bool(bit_field(xt, 43, 1)),
    )  # fmt: skip


def _row_parameters(step: Step, m: int) -> tuple[int, ...]:
    Within(0, _MOST_ND_ROWS).check(f"the m of {step.call.name}", m)
    if (parameters := step.modes.nd_parameters) is None:
        message = f"{step.call.name} writes rows before their layout is set"
        raise Fault(rules.REGISTER_UNSET, message, "call set_nd_para(1) first.")
    return tuple(bit_field(parameters, start, 16) for start in (0, 16, 32))


def _write_columns(step: Step, dst: Pointer, matrix: Data, n: int, pitch: int, *, split: bool) -> None:
    """A column is 16 elements wide, or 8 if split. Columns of bytes merge in pairs, and an odd last one stays."""
    size, rows = dst.dtype.itemsize, len(matrix.values)
    width = BLOCK // size if split or size == 1 else FRACTAL_ROWS
    unit = min(width, FRACTAL_ROWS)
    columns, odd = divmod(round_up(n, unit), width)

    def write(first: int, count: int, across: int) -> None:
        layout = strided(dst.dtype, (rows, across * size), (count, pitch), (across, size))
        part = matrix.move(lambda array: array[:, first * width :][:, : count * across])
        write_out(step, dst.plus(first * pitch), layout, part.reshape(*layout.shape))

    if columns:
        write(0, columns, width)
    if odd:
        write(columns, 1, odd)
