"""What the packer does to a number between DST and L1, in the modes that tt-metal selects.

Documented in tt-isa-documentation, Packers/FormatConversion.md and ReLU.md. Accumulation is as in Tenstorrent's
simulator, ttsim.
"""

from enum import IntEnum

import numpy as np

from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32, TF32_MANTISSA_BITS, flushed, rounded_away, truncated
from chipless.machine.layouts import Array
from chipless.tensix.model import float16
from chipless.tensix.model.formats import FLOAT16, FLOAT32, BlockFloat, Format, without_specials

_BLOCK_MANTISSA_BITS = 6
_BEYOND_FLOAT32 = 1e300


class Relu(IntEnum):
    """tt-metal's ReluType."""

    NONE = 0
    ZERO = 1
    MIN_THRESHOLD = 2
    MAX_THRESHOLD = 3


def narrowed(values: Array, stored: Format, *, fp32_dest: bool, from_float16: bool = False) -> Array:
    """The early conversion, which rounds ties away from zero. A block float is rounded here, and again in `pack`."""
    if stored is FLOAT32 and fp32_dest:
        return values
    if from_float16:
        return without_specials(values)
    kept = _BLOCK_MANTISSA_BITS if isinstance(stored, BlockFloat) else BFLOAT16_MANTISSA_BITS
    # A 32-bit denormal can still round up to a normal number.
    before = np.where(np.isnan(values), np.copysign(np.inf, values), values) if fp32_dest else without_specials(values)
    return without_specials(rounded_away(before, kept))


def rectified(values: Array, kind: Relu, threshold_bits: int, *, from_float16: bool = False) -> Array:
    """It compares bits, so the sign alone says what becomes of a NaN."""
    bits, given = np.maximum(values.view(np.int32), 0), np.array([threshold_bits], np.uint32)
    threshold = (float16.from_bits(given) if from_float16 else given << 16).view(np.int32)
    if kind is Relu.MIN_THRESHOLD:
        bits = np.where(bits > threshold, bits, 0)
    elif kind is Relu.MAX_THRESHOLD:
        bits = np.where(truncated(bits, TF32_MANTISSA_BITS).view(np.int32) > threshold, threshold, bits)
    rectified: Array = bits.view(F32)
    return rectified


def accumulated(stored: Format, values: Array, earlier: Array) -> Array:
    """Unlike the rest of the packer, this rounds ties to even. In bfloat16, a NaN in L1 is only a large number."""
    if stored is FLOAT16:
        return float16.accumulated(values, earlier)
    total = flushed(earlier).astype(np.float64)
    if stored is not FLOAT32:
        total = np.where(np.isnan(earlier), np.where(np.signbit(earlier), -_BEYOND_FLOAT32, _BEYOND_FLOAT32), total)
    total = flushed((total + flushed(values)).astype(F32))
    return np.where(np.isnan(total), F32.type(np.nan), total).astype(stored.dtype).astype(F32)


def dst_bits(values: Array) -> Array:
    """How a 16-bit DST, and a source register, lay out a bfloat16. Documented in Dst.md."""
    halves = values.view(np.uint32) >> 16
    bits: Array = halves & 0x8000 | (halves & 0x7F) << 8 | halves >> 7 & 0xFF
    return bits


def from_dst_bits(bits: Array) -> Array:
    values: Array = (bits & 0x8000 | (bits & 0xFF) << 7 | bits >> 8 & 0x7F) << 16
    return values.view(F32)
