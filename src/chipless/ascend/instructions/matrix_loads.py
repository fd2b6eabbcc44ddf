"""Moves of whole fractals into L0A, L0B and L1, and fills of those memories."""

import numpy as np

from chipless.ascend import chips, rules
from chipless.ascend.chips import BLOCK, FRACTAL, FRACTAL_ROWS, Pipe
from chipless.ascend.instructions.copies import in_bursts
from chipless.ascend.instructions.fractals import left_matrix, right_matrix
from chipless.ascend.instructions.operands import F16, U16, U32
from chipless.ascend.instructions.parameters import (
    L1,
    Destination,
    Gm,
    Length,
    Repeats,
    Switch,
    bit_field,
    low8,
    low16,
    operand_as,
    u8,
    u16,
    u64,
)
from chipless.ascend.instructions.patches import Axis, read_patches
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.machine.calls import Scalar
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array, strided
from chipless.toolchain.values import BFLOAT16

_L0 = ("ca", "cb")


@instruction(Pipe.MTE1, *(f"load_cbuf_to_{memory}{suffix}" for memory in _L0 for suffix in ("", "_s4")))
def load_from_l1(
    step: Step, dst: Destination, src: L1, first: u16, repeats: Repeats, src_stride: u16, dst_gap: u16,
    sid: u8, transpose: Switch, descending: Switch,
) -> None:  # fmt: skip
    """One fractal for each repeat. The index, stride and gap count fractals."""
    if transpose and dst.dtype.itemsize != F16.itemsize:
        message = f"{step.call.name} can transpose only 16-bit elements, not {dst.dtype}"
        raise Fault(rules.PARAMETER_RANGE, message, f"use {step.call.name}_transpose.")
    _load(step, dst, src.plus(first * FRACTAL), repeats, -src_stride if descending else src_stride, dst_gap, transpose)


@instruction(Pipe.MTE1, *(f"load_cbuf_to_{memory}" for memory in _L0))
def load_from_l1_without_gap(
    step: Step, dst: Destination, src: L1, first: u16, repeats: Repeats, src_stride: u16, sid: u8, transpose: Switch
) -> None:
    load_from_l1(step, dst, src, first, repeats, src_stride, 0, sid, transpose, False)


@instruction(Pipe.MTE2, *(f"load_gm_to_{memory}" for memory in (*_L0, "cbuf")))
def load_from_gm(
    step: Step, dst: Destination, src: Gm, first: u16, repeats: Repeats, src_stride: u16, dst_gap: u16,
    sid: u8, descending: Switch,
) -> None:  # fmt: skip
    _load(step, dst, src.plus(first * FRACTAL), repeats, -src_stride if descending else src_stride, dst_gap, False)


@instruction(Pipe.MTE1, *(f"load_cbuf_to_{memory}_transpose" for memory in _L0))
def load_transposed(
    step: Step, dst: Destination, src: L1, first: u16, repeats: Repeats, src_stride: u16, dst_gap: u16,
    descending: Switch, dst_fractal_gap: u16,
) -> None:  # fmt: skip
    """Transpose one square for each repeat: two stacked fractals of 8 bits, one of 16, or two side by side of 32.

    The index and the source's stride count squares. The gaps count fractals.
    """
    if not repeats:
        return
    dtype, per_block = dst.dtype, BLOCK // dst.dtype.itemsize
    side = max(per_block, FRACTAL_ROWS)
    square = side * side * dtype.itemsize

    def squares(pitch: int, fractal_pitch: int) -> tuple[tuple[int, int], ...]:
        rows = (side // FRACTAL_ROWS, fractal_pitch), (FRACTAL_ROWS, BLOCK)
        return (repeats, pitch), *rows, (side // per_block, fractal_pitch), (per_block, dtype.itemsize)

    pitch = (-src_stride if descending else src_stride) * square
    data = step.read(src.plus(first * square), strided(dtype, *squares(pitch, FRACTAL)))
    layout = strided(dtype, *squares((dst_gap + 1) * FRACTAL, (dst_fractal_gap + 1) * FRACTAL))
    step.write(dst, layout, data.reshape(repeats, side, side).move(_swap_last_axes).reshape(*layout.shape))


@instruction(Pipe.MTE1, *(f"img2colv2_cbuf_to_{memory}" for memory in _L0))
def img2col(
    step: Step, dst: Destination, src: L1, columns: low16, rows: low16, first_column: low16, first_row: low16,
    stride_w: low8, stride_h: low8, filter_w: low8, filter_h: low8, dilation_w: low8, dilation_h: low8,
    filter_w_high: Switch, filter_h_high: Switch, transpose: Switch, use_fmatrix_b: Switch, channels: Length,
) -> None:  # fmt: skip
    """Cut a part out of the matrix of a feature map's patches. The way into L0B always transposes.

    A row is one place of the filter, ordered [block of channels][filter row][filter column][channel].
    """
    feature_map = step.modes.feature_map_b if use_fmatrix_b else step.modes.feature_map
    if feature_map is None:
        setter = "set_fmatrix_b" if use_fmatrix_b else "set_fmatrix"
        raise Fault(
            rules.REGISTER_UNSET, f"{step.call.name} runs before its feature map is set", f"call {setter} first."
        )
    dtype, per_block = dst.dtype, BLOCK // dst.dtype.itemsize
    if step.modes.feature_repeats > 1:
        raise unsupported(f"{step.call.name} with repeats from set_l3d_rpt")
    if channels % per_block or first_column % per_block:
        raise unsupported(f"{step.call.name} with channels that do not fill whole blocks")
    if (transpose or dst.space is chips.L0B) and dtype.itemsize == 1:
        message = f"{step.call.name} cannot transpose 8-bit elements"
        raise Fault(rules.PARAMETER_RANGE, message, "use load_cbuf_to_ca_transpose or load_cbuf_to_cb_transpose.")
    left, right, top, bottom = (bit_field(feature_map, start, 8) for start in (32, 40, 48, 56))
    down = Axis(bit_field(feature_map, 16, 16), top, bottom, filter_h | filter_h_high << 8, stride_h, dilation_h)
    across = Axis(bit_field(feature_map, 0, 16), left, right, filter_w | filter_w_high << 8, stride_w, dilation_w)
    taps = down.taps * across.taps
    if not (columns and rows and down.size and across.size and channels and taps and step.modes.feature_repeats):
        return
    if not (stride_w and stride_h):
        raise unsupported(f"{step.call.name} with a stride of 0")
    height, width = down.places * across.places, channels * taps
    if first_row >= height or first_column >= width:
        message = f"{step.call.name} starts at ({first_row}, {first_column}), outside its {height}x{width} source"
        raise Fault(rules.PARAMETER_RANGE, message, "check the start against set_fmatrix and the channel count.")
    first_block = first_column // per_block
    blocks = range(first_block, first_block + ceil_div(min(columns, width - first_column), per_block))
    matrix = read_patches(step, src._replace(dtype=dtype), down, across, range(height)[first_row:][:rows], blocks)
    if dst.space is chips.L0B or transpose:
        matrix, rows, columns = matrix.move(_swap_last_axes), columns, round_up(rows, FRACTAL_ROWS)
    target = (right_matrix if dst.space is chips.L0B else left_matrix)(dtype, rows, columns)
    shape = (target.shape[0] * target.shape[1], target.shape[2] * target.shape[3])
    step.write(dst, target, _grown(step, dst, matrix, shape).reshape(*target.shape))


@instruction(Pipe.MTE2, *(f"create_cbuf_matrix{suffix}" for suffix in ("", "_h", "_ui", "_bf16")))
@instruction(Pipe.MTE1, *(f"create_{memory}_matrix{suffix}" for memory in _L0 for suffix in ("", "_h", "_ui", "_bf16")))
def fill(step: Step, dst: Destination, config: u64, value: Scalar) -> None:
    """Lengths and gaps count blocks in L1, and fractals in L0. The value is 16 or 32 bits wide."""
    repeats, length, gap = (bit_field(config, start, 15) for start in (0, 16, 32))
    unit = BLOCK if dst.space is chips.L1 else FRACTAL
    suffix = step.call.name.rpartition("_")[2]
    given = value.number().dtype
    # Observed: PTO's test of an int16_t fill expects the value in every 16 bits.
    by_type = F16 if given.kind not in "iub" else U16 if given.itemsize == U16.itemsize else U32
    dtype = {"h": F16, "bf16": BFLOAT16, "ui": U32}.get(suffix, by_type)
    if repeats and length:
        step.write(dst, in_bursts(dtype, repeats, length * unit, (length + gap) * unit), operand_as(dtype, value))


def _load(step: Step, dst: Pointer, src: Pointer, repeats: int, src_stride: int, dst_gap: int, transpose: bool) -> None:
    if repeats:
        fractal = (FRACTAL_ROWS, BLOCK), (BLOCK // dst.dtype.itemsize, dst.dtype.itemsize)
        data = step.read(src, strided(dst.dtype, (repeats, src_stride * FRACTAL), *fractal))
        layout = strided(dst.dtype, (repeats, (dst_gap + 1) * FRACTAL), *fractal)
        step.write(dst, layout, data.move(_swap_last_axes) if transpose else data)


def _swap_last_axes(array: Array) -> Array:
    return array.swapaxes(-1, -2)


def _grown(step: Step, dst: Pointer, matrix: Data, shape: tuple[int, int]) -> Data:
    """Fill a matrix out to whole fractals. No document says with what, so that part counts as undefined."""
    if matrix.values.shape == shape:
        return matrix
    margins = [(0, wanted - size) for wanted, size in zip(shape, matrix.values.shape, strict=True)]
    origins = matrix.all_origins()
    return Data(np.pad(matrix.values, margins), np.pad(origins, margins, constant_values=step.filler(dst)))
