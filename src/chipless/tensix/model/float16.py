"""The chip's float16, whose largest exponent is an ordinary one. So it has no infinity and no NaN, and reaches 131008.

The model holds each as the float32 that the SFPU would load, which keeps an exponent of zero as it is. Documented in
tt-isa-documentation, FloatBitPatterns.md and SFPLOAD.md. The ends of its range are as in ttsim.
"""

import numpy as np

from chipless.machine.floats import F32, FLOAT_MANTISSA_BITS, SIGN, TF32_MANTISSA_BITS, exponents, flushed
from chipless.machine.layouts import Array

_DROPPED = FLOAT_MANTISSA_BITS - TF32_MANTISSA_BITS
_REBIAS, _LEAST_NORMAL, _LARGEST = 112 << TF32_MANTISSA_BITS, 1 << TF32_MANTISSA_BITS, 0x7FFF
_CANCELS_BADLY = 2.0**15


def from_bits(bits: Array) -> Array:
    words = bits.astype(np.uint32)
    magnitudes = words & _LARGEST
    values: Array = (
        words >> 15 << 31 | np.where(magnitudes < _LEAST_NORMAL, 0, np.uint32(_REBIAS)) + magnitudes << _DROPPED
    )
    return values.view(F32)


def to_bits(values: Array) -> Array:
    """Of values that are float16s already."""
    words = values.view(np.uint32)
    magnitudes = (words % SIGN >> _DROPPED) - np.where(exponents(values), np.uint32(_REBIAS), 0)
    bits: Array = (words >> 31 << 15 | magnitudes).astype(np.uint16, order="C")
    return bits


def narrowed(values: Array) -> Array:
    """The unpacker and the packer truncate and saturate. Just below the least normal, they drop the leading one."""
    words = values.view(np.uint32)
    magnitudes = np.clip((words % SIGN >> _DROPPED).astype(np.int32) - _REBIAS, 0, _LARGEST)
    return from_bits(words >> 31 << 15 | magnitudes.astype(np.uint32))


def stored_by_sfpu(values: Array) -> Array:
    return flushed(narrowed(values))


def accumulated(values: Array, earlier: Array) -> Array:
    """Into L1, with ties to even. A sum that is far too small saturates, and so do large terms that cancel."""
    total = flushed(earlier) + flushed(values)
    words = total.view(np.uint32)
    rounded = (words + (words >> _DROPPED & 1) + (1 << _DROPPED - 1) - 1).view(F32)
    size, least = np.abs(total), F32.type(2.0**-14)
    saturates = np.where(size, size < least / 2, np.abs(earlier) >= _CANCELS_BADLY)
    small = np.copysign(np.where(saturates, F32.type(np.inf), F32.type(0)), total)
    return narrowed(np.where(size < least, small, rounded))
