"""The FIX pipe's conversions, and the buffers beside it: the bias table and the table of quantization parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import BIAS_TABLE, BLOCK, FIXPIPE_BUFFER, Pipe
from chipless.ascend.instructions.bytewise import COPY
from chipless.ascend.instructions.copies import in_bursts
from chipless.ascend.instructions.operands import F16, F32, I16, I32, require_types, saturate
from chipless.ascend.instructions.parameters import L1, Bursts, Length, Switch, bit_field, u16, u64
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, contiguous
from chipless.machine.scalars import BYTE
from chipless.toolchain.values import BFLOAT16

_WORD = np.dtype(np.uint64)
_BYTES = (np.dtype(np.int8), BYTE)
# The fields of a parameter are documented in the Ascend C API reference, under quantization on the way out of L0C.
_SCALE_BITS = 0xFFFF_E000
_SHIFT, _SHIFT_FIRST, _OFFSET, _SIGNED = (32, 4), (36, 1), (37, 9), (46, 1)


def _field(words: Array, field: tuple[int, int]) -> Array:
    start, width = field
    return (words >> np.uint64(start)).astype(np.int64) & (1 << width) - 1


def _shifted(values: Array, words: Array) -> Array:
    """The arithmetic of this mode is observed: PTO's tests expect it."""
    limits = np.iinfo(np.int16)
    result: Array = np.clip(values >> _field(words, _SHIFT) + 1, limits.min, limits.max)
    return result


def _scaled(values: Array, words: Array) -> Array:
    """The scale has only ten bits of fraction."""
    if values.dtype == I32:
        values = np.where(_field(words, _SHIFT_FIRST), _shifted(values, words), values)
    result: Array = values.astype(F32) * (words.astype(np.uint32) & np.uint32(_SCALE_BITS)).view(F32)
    return result


def _to_half(values: Array, words: Array) -> Array:
    result: Array = np.clip(_scaled(values, words), np.finfo(np.float16).min, np.finfo(np.float16).max)
    return result


def to_byte(values: Array, words: Array) -> Array:
    """The scaled value and the offset are each a signed 9-bit number."""
    half = 1 << _OFFSET[1] - 1
    total = np.rint(np.clip(np.nan_to_num(_scaled(values, words)), -half, half - 1)).astype(np.int64)
    total += (_field(words, _OFFSET) ^ half) - half
    lowest = np.iinfo(np.int8).min * _field(words, _SIGNED)
    result: Array = np.clip(total, lowest, lowest + np.iinfo(np.uint8).max)
    return result


class Mode(NamedTuple):
    name: str
    sources: tuple[np.dtype[Any], ...]
    targets: tuple[np.dtype[Any], ...] | None
    """None keeps the source's type."""
    quantize: Callable[[Array, Array], Array] | None = None

    @property
    def by_column(self) -> bool:
        return self.name.startswith("V")


_MODES = {
    0: Mode("NoQuant", (F32, I32), None),
    1: Mode("F322F16", (F32,), (F16,)),
    8: Mode("VREQ8", (I32,), _BYTES, to_byte),
    9: Mode("REQ8", (I32,), _BYTES, to_byte),
    10: Mode("VDEQF16", (I32,), (F16,), _to_half),
    11: Mode("DEQF16", (I32,), (F16,), _to_half),
    12: Mode("VSHIFTS322S16", (I32,), (I16,), _shifted),
    13: Mode("SHIFTS322S16", (I32,), (I16,), _shifted),
    16: Mode("F322BF16", (F32,), (BFLOAT16,)),
    23: Mode("VQF322B8_PRE", (F32,), _BYTES, to_byte),
    24: Mode("QF322B8_PRE", (F32,), _BYTES, to_byte),
}
"""By the value of QuantMode_t."""


def checked_mode(step: Step, number: int, dst: Pointer, src: Pointer) -> Mode:
    name = step.call.name
    if number not in _MODES:
        raise unsupported(f"{name} with quantization mode {number}")
    mode = _MODES[number]
    require_types(step, mode.sources, src)
    if dst.dtype not in (targets := mode.targets or (src.dtype,)):
        message = f"{name} writes {targets[0]} in this quantization mode, but its destination points to {dst.dtype}"
        raise Fault(rules.PARAMETER_RANGE, message, f"choose another mode than {mode.name}, or cast the destination.")
    return mode


def convert(step: Step, mode: Mode, matrix: Data, dtype: np.dtype[Any], *, relu: bool, columns: int) -> Data:
    """The matrix is [m, n], with n rounded up to whole fractals. Only `columns` of them have a parameter."""
    if relu:
        matrix = elementwise(lambda values: np.maximum(values, 0), matrix)
    if mode.quantize:
        words = _parameters(step, mode, columns)
        if mode.by_column:
            words = words.move(lambda array: np.pad(array, (0, matrix.values.shape[1] - columns)))
        matrix = elementwise(mode.quantize, matrix, words)
    return elementwise(lambda values: saturate(step, values.astype(dtype, copy=False)), matrix)


def _parameters(step: Step, mode: Mode, columns: int) -> Data:
    setter, word = ("set_fpc", step.modes.fixpipe) if mode.by_column else ("set_quant_pre", step.modes.quantization)
    if word is None:
        message = f"{step.call.name} runs in mode {mode.name} before its parameters are set"
        raise Fault(rules.REGISTER_UNSET, message, f"call {setter} first.")
    if not mode.by_column:
        return Data(np.array([word], _WORD))
    table = Pointer(FIXPIPE_BUFFER, bit_field(word, 8, 8) * FIXPIPE_BUFFER.alignment, _WORD)
    return step.read(table, contiguous(_WORD, columns))


@instruction(None)
def set_quant_pre(step: Step, parameter: u64) -> None:
    step.core.modes = step.modes._replace(quantization=parameter)


@instruction(None)
def set_fpc(step: Step, config: u64) -> None:
    """The top bit clears every unit flag of L0C. cce.h has the FIX pipe do that, in its turn."""
    step.core.modes = step.modes._replace(fixpipe=config)


@instruction(Pipe.FIX)
def clear_unit_flags(step: Step) -> None:
    """A part of set_fpc. That it follows the FIX pipe's earlier work is assumed."""
    step.core.unit_flags.clear(step.engine, step.call)


@instruction(Pipe.FIX)
def copy_cbuf_to_fbuf(
    step: Step, dst: u64, src: L1, bursts: Bursts, length: Length, src_gap: u16, dst_gap: u16
) -> None:
    """The length and dst's gap count 128 bytes."""
    if bursts and length:
        unit = FIXPIPE_BUFFER.alignment
        written = in_bursts(_WORD, bursts, length * unit, (length + dst_gap) * unit)
        read = in_bursts(_WORD, bursts, length * unit, length * unit + src_gap * BLOCK)
        COPY.run(step, (Pointer(FIXPIPE_BUFFER, dst, _WORD), written), (src, read))


@instruction(Pipe.MTE1)
def copy_cbuf_to_bt(
    step: Step, dst: u64, src: L1, widen: Switch, bursts: Bursts, length: Length, src_gap: u16, dst_gap: u16
) -> None:
    """The length, which is the source's, and dst's gap count 64 bytes. `widen` turns float16 into float32."""
    if bursts and length:
        unit = BIAS_TABLE.alignment
        source, target = (F16, F32) if widen else (F32, F32) if src.dtype == F32 else (I32, I32)
        data = step.read(src, in_bursts(source, bursts, length * unit, length * unit + src_gap * BLOCK))
        size = data.values.shape[1] * target.itemsize
        written = in_bursts(target, bursts, size, size + dst_gap * unit)
        step.write(Pointer(BIAS_TABLE, dst, target), written, data)
