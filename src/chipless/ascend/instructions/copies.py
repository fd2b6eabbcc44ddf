"""Copies in bursts, with and without padding, and the copy from rows in GM to fractals in L1."""

from typing import Annotated, Any

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK, REPEAT, UB, Pipe
from chipless.ascend.instructions.atomics import atomic_type, write_out
from chipless.ascend.instructions.bytewise import COPY
from chipless.ascend.instructions.overlaps import Operand, require_not_fed
from chipless.ascend.instructions.parameters import L1, Bursts, Gm, Length, Ub, Within, u8, u16, u32
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array, Layout, strided
from chipless.machine.scalars import BYTE

# Documented on the DataCopyPad and ND2NZ pages of the Ascend C API reference.
Bytes = Annotated[int, Within(0, (1 << 21) - 1)]
NzCount = Annotated[int, Within(0, 16384)]

_ELEMENT_BYTES = {"b8": 1, "b16": 2, "b32": 4}


@instruction(Pipe.MTE2)
def copy_gm_to_ubuf(
    step: Step, dst: Ub, src: Gm, sid: u8, bursts: Bursts, blocks: Length, src_gap: u16, dst_gap: u16
) -> None:
    _copy_blocks(step, dst, src, bursts, blocks, src_gap, dst_gap)


@instruction(Pipe.MTE3)
def copy_ubuf_to_gm(
    step: Step, dst: Gm, src: Ub, sid: u8, bursts: Bursts, blocks: Length, src_gap: u16, dst_gap: u16
) -> None:
    _copy_blocks(step, dst, src, bursts, blocks, src_gap, dst_gap)


@instruction(Pipe.V)
def copy_ubuf_to_ubuf(
    step: Step, dst: Ub, src: Ub, sid: u8, bursts: Bursts, blocks: Length, src_gap: u16, dst_gap: u16
) -> None:
    """That it moves a repeat's worth at a time, like the rest of its pipe, is assumed."""
    if bursts and blocks:
        operands = (
            Operand(pointer, in_bursts(BYTE, bursts, blocks * BLOCK, (blocks + gap) * BLOCK), REPEAT)
            for pointer, gap in ((dst, dst_gap), (src, src_gap))
        )
        require_not_fed(step, *operands)
    _copy_blocks(step, dst, src, bursts, blocks, src_gap, dst_gap)


@instruction(Pipe.MTE3)
def copy_cbuf_to_gm(
    step: Step, dst: Gm, src: L1, sid: u8, bursts: Bursts, blocks: Length, src_gap: u16, dst_gap: u16
) -> None:
    _copy_blocks(step, dst, src, bursts, blocks, src_gap, dst_gap)


@instruction(Pipe.MTE2)
def copy_gm_to_cbuf(
    step: Step, dst: L1, src: Gm, sid: u8, bursts: Bursts, blocks: Length, src_gap: u16, dst_gap: u16, pad_mode: u8 = 0
) -> None:
    if pad_mode:
        raise unsupported(f"copy_gm_to_cbuf with pad mode {pad_mode}")
    _copy_blocks(step, dst, src, bursts, blocks, src_gap, dst_gap)


@instruction(Pipe.MTE2, *(f"copy_gm_to_ubuf_align_{width}" for width in _ELEMENT_BYTES))
def copy_in_padded(
    step: Step, dst: Ub, src: Gm, sid: u8, bursts: Bursts, size: Bytes,
    left_padding: u8, right_padding: u8, src_gap_bytes: u32, dst_gap: u32,
) -> None:  # fmt: skip
    """Each burst fills whole blocks of UB. Padding counts elements."""
    dtype = _element(step, dst)
    for padding in (left_padding, right_padding):
        Within(0, BLOCK // dtype.itemsize).check(f"the padding of {step.call.name}", padding)
    if size % dtype.itemsize:
        message = f"{step.call.name} moves {size} bytes, which is not a whole number of its elements"
        raise Fault(rules.PARAMETER_RANGE, message, "give the size in bytes, or use the _b8 form.")
    if not bursts or not size:
        return
    rows = step.read(src, in_bursts(dtype, bursts, size, size + src_gap_bytes))
    padded = round_up(size + (left_padding + right_padding) * dtype.itemsize, BLOCK)
    if padded > size:
        rows = _pad(step, dst, rows, left_padding, padded // dtype.itemsize, asked=bool(left_padding or right_padding))
    step.write(dst, in_bursts(dtype, bursts, padded, padded + dst_gap * BLOCK), rows)


@instruction(Pipe.MTE3, *(f"copy_ubuf_to_gm_align_{width}" for width in _ELEMENT_BYTES))
def copy_out_unpadded(
    step: Step, dst: Gm, src: Ub, sid: u8, bursts: Bursts, size: Bytes,
    left_padding: u8, right_padding: u8, src_gap: u32, dst_gap_bytes: u32,
) -> None:  # fmt: skip
    """Each burst starts on a block of UB, and only its own bytes reach GM."""
    if left_padding or right_padding:
        raise unsupported(f"{step.call.name} with padding")
    if bursts and size:
        dtype = src.dtype if size % src.dtype.itemsize == 0 else BYTE
        _copy(step, dst, src, dtype, bursts, size, size + dst_gap_bytes, round_up(size, BLOCK) + src_gap * BLOCK)


@instruction(Pipe.MTE2, *(f"copy_gm_to_cbuf_multi_nd2nz_{width}" for width in ("b8", "b16", "b32s")))
def copy_in_as_fractals(
    step: Step, dst: L1, src: Gm, sid: u8, matrices: Bursts, rows: NzCount, columns: Length,
    src_matrix_stride: u16, src_row_stride: Length, dst_column_stride: NzCount, dst_row_stride: NzCount,
    dst_matrix_stride: u16,
) -> None:  # fmt: skip
    """Cut rows into blocks, and lay out each column of blocks together. A last, partial block is filled with zeros.

    The destination's column and row strides count blocks. The other strides count elements.
    """
    if not (matrices and rows and columns):
        return
    dtype = _element(step, dst)
    size, per_block = dtype.itemsize, BLOCK // dtype.itemsize
    data = step.read(
        src, strided(dtype, (matrices, src_matrix_stride * size), (rows, src_row_stride * size), (columns, size))
    )
    if columns % per_block:
        data = data.move(lambda array: np.pad(array, ((0, 0), (0, 0), (0, -columns % per_block))))
    layout = strided(
        dtype,
        (matrices, dst_matrix_stride * size),
        (rows, dst_row_stride * BLOCK),
        (ceil_div(columns, per_block), dst_column_stride * BLOCK),
        (per_block, size),
    )
    step.write(dst, layout, data.reshape(*layout.shape))


def _copy_blocks(step: Step, dst: Pointer, src: Pointer, bursts: int, blocks: int, src_gap: int, dst_gap: int) -> None:
    if bursts and blocks:
        dtype = src.dtype if dst.dtype == BYTE else dst.dtype
        _copy(step, dst, src, dtype, bursts, blocks * BLOCK, (blocks + dst_gap) * BLOCK, (blocks + src_gap) * BLOCK)


def _copy(
    step: Step, dst: Pointer, src: Pointer, dtype: np.dtype[Any], bursts: int, size: int, dst_pitch: int, src_pitch: int
) -> None:
    atomic = atomic_type(step, dst)
    if atomic is not None and (src.space is not UB or size % atomic.itemsize):
        raise unsupported(f"{step.call.name} of {size} bytes with the atomic type {atomic}")
    dtype = dtype if atomic is None else atomic
    written, read = in_bursts(dtype, bursts, size, dst_pitch), in_bursts(dtype, bursts, size, src_pitch)
    if atomic is None:
        COPY.run(step, (dst, written), (src, read))
    else:
        write_out(step, dst, written, step.read(src, read))


def in_bursts(dtype: np.dtype[Any], count: int, size: int, pitch: int) -> Layout:
    """The size and the pitch count bytes."""
    return strided(dtype, (count, pitch), (size // dtype.itemsize, dtype.itemsize))


def _element(step: Step, pointer: Pointer) -> np.dtype[Any]:
    """A type of the width in the instruction's name: the pointer's own if it fits, so that a watch shows numbers."""
    size = _ELEMENT_BYTES[step.call.name.rpartition("_")[2].removesuffix("s")]
    return pointer.dtype if pointer.dtype.itemsize == size else np.dtype(f"u{size}")


def _pad(step: Step, dst: Pointer, rows: Data, left: int, width: int, *, asked: bool) -> Data:
    """Padding that was asked for takes the value of set_mov_pad_val. Any other is a dummy: the row's first element."""
    values = rows.values
    fill, origin = values[:, :1], 0
    if asked and (bits := step.modes.pad_value) is not None:
        fill = np.frombuffer(bits.to_bytes(8, "little"), values.dtype, 1)
    else:
        origin = step.filler(dst.plus(0 if left else values[0].nbytes))

    def surround(middle: Array, border: Array) -> Array:
        margins = (np.broadcast_to(border, (len(middle), count)) for count in (left, width - left - middle.shape[1]))
        return np.concatenate([next(margins), middle, next(margins)], axis=1)

    if not origin and rows.origins is None:
        return Data(surround(values, fill))
    return Data(surround(values, fill), surround(rows.all_origins(), np.array(origin, np.uint32)))
