"""Data formats: how numbers are stored in a tile or a page. Values go in and come out along the last axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chipless.machine.layouts import Array
from chipless.machine.scalars import BYTE
from chipless.tensix.chips import FACE, TILE_ELEMENTS
from chipless.toolchain.values import BFLOAT16

F32 = np.dtype(np.float32)
FLOAT_MANTISSA_BITS, TF32_MANTISSA_BITS, BFLOAT16_MANTISSA_BITS = 23, 10, 7
_EXPONENT_BIAS = 127
_EXPONENTS = TILE_ELEMENTS // FACE


@dataclass(frozen=True)
class Format:
    name: str
    enumerator: str
    code: int
    """Like the enumerator, as in tt-metal's DataFormat."""
    dtype: np.dtype[Any]

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def tile_bytes(self) -> int:
        return TILE_ELEMENTS * self.dtype.itemsize

    def encode(self, values: Array, *, truncate: bool = False) -> Array:
        if truncate and self.dtype == BFLOAT16:
            values = truncated(values.astype(F32), BFLOAT16_MANTISSA_BITS)
        return values.astype(self.dtype, order="C").view(BYTE)

    def decode(self, stored: Array) -> Array:
        """Floats come out as float32, and integers as their own type."""
        return stored.view(self.dtype).astype(self.dtype if self.is_integer else F32)

    def by_element(self, marks: Array) -> Array:
        """From a mark on each byte, the greatest mark on each element."""
        merged: Array = marks.reshape(*marks.shape[:-1], -1, self.dtype.itemsize).max(axis=-1)
        return merged

    def by_byte(self, marks: Array) -> Array:
        return np.repeat(marks, self.dtype.itemsize, axis=-1)


@dataclass(frozen=True)
class BlockFloat(Format):
    """Each row of a face shares an exponent. A tile holds all its exponents, then a sign and magnitude for each value.

    Documented in tt-isa-documentation, FloatBitPatterns.md. That ties round to even is assumed.
    """

    bits: int

    @property
    def tile_bytes(self) -> int:
        return _EXPONENTS + TILE_ELEMENTS * self.bits // 8

    def encode(self, values: Array, *, truncate: bool = False) -> Array:
        rows = values.astype(F32).reshape(*values.shape[:-1], _EXPONENTS, FACE)
        exponents = (rows.view(np.uint32) >> FLOAT_MANTISSA_BITS).astype(BYTE).max(axis=-1)
        scaled = np.ldexp(np.abs(rows), -self._unit(exponents))
        sign = 1 << self.bits - 1
        magnitudes = np.fmin(np.trunc(scaled) if truncate else np.rint(scaled), sign - 1).astype(BYTE)
        fields = (magnitudes | (np.signbit(rows) & (magnitudes > 0)) * BYTE.type(sign)).reshape(values.shape)
        packed = fields if self.bits == 8 else fields[..., ::2] | fields[..., 1::2] << 4
        return np.concatenate([exponents, packed], axis=-1)

    def decode(self, stored: Array) -> Array:
        exponents, packed = stored[..., :_EXPONENTS], stored[..., _EXPONENTS:]
        fields = packed if self.bits == 8 else np.stack([packed & 0xF, packed >> 4], axis=-1)
        rows, sign = fields.reshape(*exponents.shape, FACE), 1 << self.bits - 1
        with np.errstate(over="ignore"):
            magnitudes = np.ldexp((rows & sign - 1).astype(F32), self._unit(exponents))
        return np.where(rows & sign, -magnitudes, magnitudes).reshape(*stored.shape[:-1], TILE_ELEMENTS)

    def by_element(self, marks: Array) -> Array:
        exponents, own = marks[..., :_EXPONENTS], marks[..., _EXPONENTS:]
        merged: Array = np.maximum(np.repeat(exponents, FACE, axis=-1), np.repeat(own, 8 // self.bits, axis=-1))
        return merged

    def by_byte(self, marks: Array) -> Array:
        groups = (marks.reshape(*marks.shape[:-1], -1, size).max(axis=-1) for size in (FACE, 8 // self.bits))
        return np.concatenate(list(groups), axis=-1)

    def _unit(self, exponents: Array) -> Array:
        """The power of two that the last bit of a magnitude stands for."""
        return exponents[..., None].astype(np.int32) - _EXPONENT_BIAS - (self.bits - 2)


FORMATS = {
    each.name: each
    for each in (
        Format("bfloat16", "Float16_b", 5, BFLOAT16),
        Format("float32", "Float32", 0, F32),
        BlockFloat("bfp8_b", "Bfp8_b", 6, F32, bits=8),
        BlockFloat("bfp4_b", "Bfp4_b", 7, F32, bits=4),
        Format("int32", "Int32", 8, np.dtype(np.int32)),
        Format("uint32", "UInt32", 24, np.dtype(np.uint32)),
        Format("uint16", "UInt16", 9, np.dtype(np.uint16)),
        Format("uint8", "UInt8", 30, BYTE),
    )
}
BY_CODE = {each.code: each for each in FORMATS.values()}


def truncated(values: Array, mantissa_bits: int) -> Array:
    dropped = FLOAT_MANTISSA_BITS - mantissa_bits
    return (values.view(np.uint32) & np.uint32(0xFFFF_FFFF >> dropped << dropped)).view(F32)
