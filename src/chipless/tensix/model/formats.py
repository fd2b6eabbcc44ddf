"""Data formats: how numbers are stored in a tile or a page. Values go in and come out along the last axis.

The host encodes and decodes them, and the chip packs and unpacks them. For block floats, the two differ.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from chipless.machine.floats import (
    BFLOAT16_MANTISSA_BITS,
    EXPONENT_BIAS,
    EXPONENT_FIELD,
    F32,
    FLOAT_MANTISSA_BITS,
    SIGN,
    Rounding,
    exponents,
    to_float,
    truncated,
)
from chipless.machine.layouts import Array
from chipless.machine.scalars import BYTE
from chipless.report import InputError
from chipless.tensix.chips import FACE, TILE_ELEMENTS
from chipless.tensix.model import float16
from chipless.toolchain.values import BFLOAT16

_LEADING_ONE = 1 << FLOAT_MANTISSA_BITS
_BFP8_MAGNITUDE_BITS = 7
_BYTE_MAGNITUDE = 0x7F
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

    def pack(self, values: Array) -> Array:
        """Of values that the packer has already narrowed, so nothing is rounded. A uint8 saturates."""
        if self.dtype == BFLOAT16:
            return (values.view(np.uint32) >> 16).astype(np.uint16, order="C").view(BYTE)
        return self.encode(np.clip(values, 0, np.iinfo(BYTE).max) if self.dtype == BYTE else values)

    def unpack(self, stored: Array) -> Array:
        return self.decode(stored)

    def by_element(self, marks: Array) -> Array:
        """From a mark on each byte, the greatest mark on each element."""
        size = self.dtype.itemsize
        return functools.reduce(np.maximum, (marks[..., byte::size] for byte in range(size)))

    def by_byte(self, marks: Array) -> Array:
        return np.repeat(marks, self.dtype.itemsize, axis=-1)


@dataclass(frozen=True)
class Half(Format):
    """To the host it is IEEE 754's float16, and to the chip that of float16.py."""

    def encode(self, values: Array, *, truncate: bool = False) -> Array:
        rounding = Rounding.TOWARD_ZERO if truncate else Rounding.NEAREST_EVEN
        return super().encode(to_float(values, self.dtype, rounding))

    def pack(self, values: Array) -> Array:
        return float16.to_bits(values).view(BYTE)

    def unpack(self, stored: Array) -> Array:
        return float16.from_bits(stored.view(np.uint16))


@dataclass(frozen=True)
class SignedByte(Format):
    """A sign and seven bits of magnitude. In DST the sign is the top bit of a word."""

    def encode(self, values: Array, *, truncate: bool = False) -> Array:
        if (least := values.min()) < -_BYTE_MAGNITUDE:
            raise InputError(f"{self.name} has a sign and a magnitude on the chip, so it cannot hold {least}")
        return self._joined(values < 0, np.abs(values))

    def decode(self, stored: Array) -> Array:
        magnitudes = (stored & _BYTE_MAGNITUDE).view(self.dtype)
        return np.where(stored > _BYTE_MAGNITUDE, -magnitudes, magnitudes)

    def pack(self, values: Array) -> Array:
        return self._joined(values < 0, np.minimum(values & SIGN - 1, _BYTE_MAGNITUDE))

    def unpack(self, stored: Array) -> Array:
        numbers = self.decode(stored)
        return np.where(numbers < 0, np.int32(-SIGN), np.int32(0)) | np.abs(numbers)

    @staticmethod
    def _joined(negative: Array, magnitudes: Array) -> Array:
        return np.ascontiguousarray(magnitudes.astype(BYTE) | negative.astype(BYTE) << 7)


@dataclass(frozen=True)
class BlockFloat(Format):
    """Each row of a face shares an exponent. A tile holds all its exponents, then a sign and magnitude for each value.

    Documented in tt-isa-documentation, FloatBitPatterns.md and Packers/FormatConversion.md, and for the host in
    tt-metal's blockfloat_common.cpp. The shared exponent is the largest, and a magnitude that rounds past it saturates.
    """

    bits: int

    @property
    def tile_bytes(self) -> int:
        return _EXPONENTS + TILE_ELEMENTS * self.bits // 8

    def encode(self, values: Array, *, truncate: bool = False) -> Array:
        """The host rounds ties to even, after dropping the bits that alignment shifts out of a float32."""
        shared, negative, aligned = _aligned(values.astype(F32))
        scaled = aligned / (1 << FLOAT_MANTISSA_BITS + 2 - self.bits)
        return self._joined(shared, negative, np.trunc(scaled) if truncate else np.rint(scaled))

    def pack(self, values: Array) -> Array:
        """The packer rounds to bfp8 with ties away from zero, and truncates from there."""
        shared, negative, aligned = _aligned(values)
        rounded = (aligned >> FLOAT_MANTISSA_BITS - _BFP8_MAGNITUDE_BITS) + 1 >> 1
        return self._joined(shared, negative, rounded >> 8 - self.bits)

    def decode(self, stored: Array) -> Array:
        """What is too small for a normal float32 is zero."""
        signs, magnitudes, scale = self._split(stored)
        normal = (magnitudes != 0) & (exponents(magnitudes).astype(np.int32) + scale > 0)
        return self._values(signs | _scaled(magnitudes, scale) * normal)

    def unpack(self, stored: Array) -> Array:
        """The exponent of such a number wraps around instead, and a sign alone is minus infinity."""
        signs, magnitudes, scale = self._split(stored)
        return self._values(signs | np.where(magnitudes, _scaled(magnitudes, scale), (signs >> 31) * EXPONENT_FIELD))

    def by_element(self, marks: Array) -> Array:
        shared, own = marks[..., :_EXPONENTS], marks[..., _EXPONENTS:]
        merged: Array = np.maximum(np.repeat(shared, FACE, axis=-1), np.repeat(own, 8 // self.bits, axis=-1))
        return merged

    def by_byte(self, marks: Array) -> Array:
        groups = (marks.reshape(*marks.shape[:-1], -1, size).max(axis=-1) for size in (FACE, 8 // self.bits))
        return np.concatenate(list(groups), axis=-1)

    def _joined(self, shared: Array, negative: Array, magnitudes: Array) -> Array:
        sign = 1 << self.bits - 1
        fields = np.minimum(magnitudes, sign - 1).astype(BYTE) | (negative & (magnitudes > 0)) * BYTE.type(sign)
        fields = fields.reshape(*shared.shape[:-1], TILE_ELEMENTS)
        packed = fields if self.bits == 8 else fields[..., ::2] | fields[..., 1::2] << 4
        return np.concatenate([shared.astype(BYTE), packed], axis=-1)

    def _split(self, stored: Array) -> tuple[Array, Array, Array]:
        """By row: float32's sign bits, the magnitudes as float32, and the exponent of their last bit."""
        shared, packed = stored[..., :_EXPONENTS], stored[..., _EXPONENTS:]
        fields = packed if self.bits == 8 else np.stack([packed & 0xF, packed >> 4], axis=-1)
        rows, sign = fields.reshape(*shared.shape, FACE), 1 << self.bits - 1
        scale = shared[..., None].astype(np.int32) - EXPONENT_BIAS - (self.bits - 2)
        return (rows & sign).astype(np.uint32) << 32 - self.bits, (rows & sign - 1).astype(F32), scale

    @staticmethod
    def _values(rows: Array) -> Array:
        return rows.view(F32).reshape(*rows.shape[:-2], TILE_ELEMENTS)


def _aligned(values: Array) -> tuple[Array, Array, Array]:
    """By row: the largest exponent, the signs, and the 24-bit significands shifted to it. A denormal is zero."""
    rows = values.reshape(*values.shape[:-1], _EXPONENTS, FACE)
    own = exponents(rows)
    shared, significands = own.max(axis=-1), (rows.view(np.uint32) % _LEADING_ONE + _LEADING_ONE) * (own != 0)
    return shared, np.signbit(rows), significands >> np.minimum(shared[..., None] - own, 31)


def _scaled(magnitudes: Array, scale: Array) -> Array:
    """The bits of float32s, with this added to their exponents modulo 256."""
    bits: Array = (magnitudes.view(np.uint32) + (scale << FLOAT_MANTISSA_BITS).view(np.uint32)) % SIGN
    return bits


@dataclass(frozen=True)
class Unmodelled(Format):
    """A circular buffer may have it, as long as only data movement uses that buffer."""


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
        Half("float16", "Float16", 1, np.dtype(np.float16)),
        SignedByte("int8", "Int8", 14, np.dtype(np.int8)),
    )
}
BY_CODE = {each.code: each for each in FORMATS.values()}
_UNMODELLED = {"Bfp8": (2, 1), "Bfp4": (3, 1), "Tf32": (4, 4), "Lf8": (10, 1)}
_UNMODELLED |= {"Bfp2": (11, 1), "Bfp2_b": (15, 1), "Fp8_e4m3": (26, 1), "Invalid": (0xFF, 1)}
_UNMODELLED |= {"RawUInt8": (0xF0, 1), "RawUInt16": (0xF1, 2), "RawUInt32": (0xF2, 4)}
RING_FORMATS = FORMATS | {
    name: Unmodelled(name, name, code, np.dtype(f"u{size}")) for name, (code, size) in _UNMODELLED.items()
}
"""What tt-metal's own host code may give a circular buffer."""
RING_FORMAT_NAMES = {each.code: name for name, each in RING_FORMATS.items()}
FLOAT32, FLOAT16, UINT16 = FORMATS["float32"], FORMATS["float16"], FORMATS["uint16"]


def only_float16(formats: Iterable[Format], *, by_default: bool = False) -> bool:
    """Whether a compute kernel with circular buffers of these formats has float16 in its registers.

    tt-metal decides that for the whole kernel. float32 follows the others. Documented in its data_format.cpp.
    """
    floats = {each for each in formats if not (each.is_integer or each is FLOAT32 or isinstance(each, Unmodelled))}
    return floats == {FLOAT16} if floats else by_default


def without_specials(values: Array) -> Array:
    """A denormal or a negative zero becomes zero, and a NaN the infinity of its sign."""
    bits, field = values.view(np.uint32), values.view(np.uint32) & EXPONENT_FIELD
    return np.where(field == EXPONENT_FIELD, bits & (SIGN | EXPONENT_FIELD), bits * (field != 0)).view(F32)
