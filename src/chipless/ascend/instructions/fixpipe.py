"""The FIX pipe, which takes results out of L0C."""

from typing import Annotated, Any

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK, FRACTAL_ROWS, Pipe
from chipless.ascend.instructions.fractals import fractals_for, result_matrix
from chipless.ascend.instructions.operands import F16, F32, I32, require_types, saturate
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
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.step import Pointer, Step, unsupported
from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, strided
from chipless.toolchain.values import BFLOAT16

_NAMES = ("copy_matrix_cc_to_gm", "copy_matrix_cc_to_cbuf")
_NO_QUANTIZATION = 0
_NARROWINGS: dict[int, np.dtype[Any]] = {1: F16, 16: BFLOAT16}
"""By the value of QuantMode_t."""
# Documented on the Fixpipe page of the Ascend C API reference.
_MOST_ND_ROWS = 8192


@instruction(Pipe.FIX, *_NAMES)
def copy_out(
    step: Step, dst: Destination, src: L0C, sid: u8, n: Annotated[int, Within(0, 4095)], m: Length,
    dst_stride: u32, src_stride: u16, unit_flag: u8, quantization: u8, relu: u8,
    split_channels: Switch, to_rows: Switch,
) -> None:  # fmt: skip
    """To rows, dst_stride counts elements. Otherwise the fractal columns are kept, and it counts blocks."""
    name = step.call.name
    for used, feature in (
        (unit_flag, "a unit flag"),
        (quantization != _NO_QUANTIZATION and quantization not in _NARROWINGS, "quantization"),
        (relu > 1, "a leaky ReLU"),
        (split_channels, "channel split"),
    ):
        if used:
            raise unsupported(f"{name} with {feature}")
    require_types(step, (F32, I32) if quantization == _NO_QUANTIZATION else (F32,), src)
    dtype = _NARROWINGS.get(quantization, src.dtype)
    if dst.dtype != dtype:
        message = f"{name} writes {dtype} in this quantization mode, but its destination points to {dst.dtype}"
        raise Fault(rules.PARAMETER_RANGE, message, "NoQuant keeps the type; F322F16 and F322BF16 narrow it.")
    if not (m and n):
        return

    def finish(values: Array) -> Array:
        return saturate(step, (np.maximum(values, 0) if relu else values).astype(dtype, copy=False))

    def result(source: Pointer) -> Data:
        return elementwise(finish, step.read(source, result_matrix(src.dtype, m, n, src_stride)))

    size = dtype.itemsize
    if not to_rows:
        columns = (fractals_for(n), dst_stride * BLOCK), (FRACTAL_ROWS, size)
        step.write(dst, strided(dtype, (m, FRACTAL_ROWS * size), *columns), result(src))
        return
    Within(0, _MOST_ND_ROWS).check(f"the m of {name}", m)
    if (parameters := step.modes.nd_parameters) is None:
        raise Fault(
            rules.REGISTER_UNSET, f"{name} writes rows before their layout is set", "call set_nd_para(1) first."
        )
    matrices, src_pitch, dst_pitch = (bit_field(parameters, start, 16) for start in (0, 16, 32))
    for index in range(matrices):
        source = src.plus(index * src_pitch * FRACTAL_ROWS * FRACTAL_ROWS * src.dtype.itemsize)
        rows = result(source).reshape(m, -1).move(lambda array: array[:, :n])
        step.write(dst.plus(index * dst_pitch * size), strided(dtype, (m, dst_stride * size), (n, size)), rows)


@instruction(Pipe.FIX, *_NAMES)
def copy_out_packed(step: Step, dst: Destination, src: L0C, xm: u64, xt: u64) -> None:
    """The same fields in two words."""
    copy_out(
        step, dst, src, sid=bit_field(xm, 0, 4), n=bit_field(xm, 4, 12), m=bit_field(xm, 16, 16),
        dst_stride=bit_field(xm, 32, 32), src_stride=bit_field(xt, 0, 16), unit_flag=bit_field(xt, 32, 2),
        quantization=bit_field(xt, 34, 5), relu=bit_field(xt, 39, 3),
        split_channels=bool(bit_field(xt, 42, 1)), to_rows=bool(bit_field(xt, 43, 1)),
    )  # fmt: skip
