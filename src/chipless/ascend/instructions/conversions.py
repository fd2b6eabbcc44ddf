"""The vconv family, and the packing of 4-bit integers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import Pipe
from chipless.ascend.instructions.operands import F16, F32, I32, Vector, apply, saturate
from chipless.ascend.instructions.parameters import Repeats, Switch, Ub, u8, u16
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.modes import WRAP_INTEGERS
from chipless.ascend.model.step import Step
from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.floats import Rounding, to_float, to_integer, to_whole
from chipless.machine.layouts import Array
from chipless.machine.scalars import BYTE
from chipless.machine.symbols import look_up
from chipless.toolchain.values import BFLOAT16

_NIBBLE = "s4"
_NIBBLE_PAIRS = (np.arange(256, dtype=np.uint8).view(np.int8)[:, None] << np.array([4, 0], np.int8) >> 4).view(np.int16)
"""By byte, its two values as int8."""
_TYPES: dict[str, np.dtype[Any]] = {
    "f16": F16,
    "f32": F32,
    "bf16": BFLOAT16,
    _NIBBLE: BYTE,
    "u8": BYTE,
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
}
# The suffixes that each pair has. "-" is the plain name, which rounds to nearest even.
_PAIRS = {
    "f32": {"f16": "-rafczo", "bf16": "rafcz", "f32": "rafcz", "s16": "rafcz", "s32": "rafcz", "s64": "rafcz"},
    "f16": {"f32": "-", "s32": "rafcz", "s16": "rafcz", "s8": "-rafcz", "u8": "-rafcz", "s4": "-rafcz"},
    "bf16": {"f32": "-", "s32": "rafcz"},
    "s64": {"f32": "rafcz", "s32": "-"},
    "s32": {"f32": "-rafcz", "s16": "-", "s64": "-"},
    "s16": {"f16": "-rafcz", "f32": "-"},
    "s8": {"f16": "-"},
    "u8": {"f16": "-"},
    "s4": {"f16": "-"},
}
CONVERSIONS = {
    f"vconv_{source}2{target}{suffix.strip('-')}": (source, target, Rounding(suffix.replace("-", "r")))
    for source, targets in _PAIRS.items()
    for target, suffixes in targets.items()
    for suffix in suffixes
}


@instruction(Pipe.V, *CONVERSIONS)
def vconv(
    step: Step, dst: Ub, src: Ub, repeats: Repeats,
    dst_block_stride: u16, src_block_stride: u16, dst_repeat_stride: u16, src_repeat_stride: u16,
) -> None:  # fmt: skip
    """The wider of the two types decides how many lanes a repeat has."""
    source, target, mode = CONVERSIONS[step.call.name]

    def convert(data: Data) -> Data:
        data = unpack_nibbles(data) if source == _NIBBLE else data
        data = elementwise(lambda values: _convert(step, values, source, target, mode), data)
        return data.reshape(-1, 2).reduce(pack_nibbles) if target == _NIBBLE else data

    apply(
        step,
        repeats,
        convert,
        Vector(dst._replace(dtype=_TYPES[target]), dst_block_stride, dst_repeat_stride, target == _NIBBLE),
        Vector(src._replace(dtype=_TYPES[source]), src_block_stride, src_repeat_stride, source == _NIBBLE),
    )


@instruction(Pipe.V)
def vconv_deq(
    step: Step, dst: Ub, src: Ub, repeats: Repeats,
    dst_block_stride: u16, src_block_stride: u16, dst_repeat_stride: u16, src_repeat_stride: u16,
) -> None:  # fmt: skip
    """int32 times the scale of set_deqscale, as float16."""
    if (scale := step.modes.dequantize_scale) is None:
        raise Fault(rules.REGISTER_UNSET, "vconv_deq runs before its scale is set", "call set_deqscale first.")

    def scaled(values: Array, factor: Array) -> Array:
        return saturate(step, (values.astype(F32) * factor).astype(F16))

    target = Vector(dst._replace(dtype=F16), dst_block_stride, dst_repeat_stride)
    source = Vector(src._replace(dtype=I32), src_block_stride, src_repeat_stride)
    apply(step, repeats, lambda data: elementwise(scaled, data, scale), target, source)


_FUSED: dict[str, Callable[[Array, Array], Array]] = {
    **{f"vaddreluconv_{pair}": lambda a, b: np.maximum(a + b, 0) for pair in ("f322f16", "f162s8", "s162s8")},
    **{f"vsubreluconv_{pair}": lambda a, b: np.maximum(a - b, 0) for pair in ("f322f16", "f162s8", "s162s8")},
    **dict.fromkeys(("vmulconv_f162s8", "vmulconv_f162u8"), np.multiply),
}


@instruction(Pipe.V, *_FUSED)
def fused_conversion(
    step: Step, dst: Ub, src0: Ub, src1: Ub, repeats: Repeats,
    dst_block_stride: u8, src0_block_stride: u8, src1_block_stride: u8,
    dst_repeat_stride: u8, src0_repeat_stride: u8, src1_repeat_stride: u8, unused_half_block: Switch = False,
) -> None:  # fmt: skip
    """The result is rounded to the sources' type, and then converted to nearest even."""
    pair = step.call.name.rpartition("_")[2]
    source, target = pair[:3], pair[4:]

    def compute(a: Array, b: Array) -> Array:
        return _convert(step, _FUSED[step.call.name](a, b), source, target, Rounding("r"))

    apply(
        step,
        repeats,
        lambda *operands: elementwise(compute, *operands),
        Vector(dst._replace(dtype=_TYPES[target]), dst_block_stride, dst_repeat_stride),
        Vector(src0._replace(dtype=_TYPES[source]), src0_block_stride, src0_repeat_stride),
        Vector(src1._replace(dtype=_TYPES[source]), src1_block_stride, src1_repeat_stride),
    )


def unpack_nibbles(packed: Data) -> Data:
    """Two signed 4-bit values from each byte along the last axis, the low one first."""

    def unpack(pairs: Array) -> Array:
        return look_up(_NIBBLE_PAIRS, pairs.view(np.uint8)).view(np.int8)

    return packed.convert(unpack, lambda origins: origins.repeat(2, axis=-1))


def pack_nibbles(pairs: Array) -> Array:
    packed: Array = pairs[:, 0] & 0xF | pairs[:, 1] << 4
    return packed


def _convert(step: Step, values: Array, source: str, target: str, mode: Rounding) -> Array:
    dtype = _TYPES[target]
    if source == target:
        return to_whole(values, mode).astype(dtype)
    if "f" in target:
        return saturate(step, to_float(values, dtype, mode))
    whole = to_whole(values, mode) if "f" in source else values
    saturating = not step.modes.control & WRAP_INTEGERS
    return to_integer(whole, int(target[1:]), signed=target[0] == "s", saturate=saturating).astype(dtype)
