"""The matrix unit's instructions on numbers, to the bit. Sums and products are in matrix_unit.cpp.

Each takes what DST holds, and returns what it holds afterwards. A product with zero is zero whatever the other factor,
so it is defined even if that is not.
"""

import ctypes
import functools
import struct
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chipless.machine.data import Data
from chipless.machine.floats import (
    BFLOAT16_MANTISSA_BITS,
    EXPONENT_BIAS,
    F32,
    FLOAT_MANTISSA_BITS,
    SIGN,
    TF32_MANTISSA_BITS,
    exponents,
    truncated,
)
from chipless.machine.layouts import Array
from chipless.machine.programs import Loop
from chipless.tensix.model.configuration import ComputeSettings
from chipless.tensix.model.library import declare, functions
from chipless.tensix.model.recording import now, prepare
from chipless.tensix.model.tiles import from_faces
from chipless.toolchain import native
from chipless.toolchain.channel import LastingBytes
from chipless.toolchain.values import BFLOAT16

LOWEST = np.uint32(0xFFFF_FFFF).view(F32)
"""What a maximum starts from. It is a NaN to the host, and minus infinity once it is added or packed."""

_VECTOR_FEATURES = ("avx2", "fma", "avx512f")
_ADD, _MULTIPLY, _MATMUL = range(3)
_MISNORMALIZED_BY = 4
_LEFT_OUT = -(1 << 40)
_ERRATUM = struct.Struct("4q")


@functools.cache
def library() -> bytes:
    """Built for this machine's vector instructions. The results are the same with any."""
    present = native.cpu_features()
    flags = ["-O3", "-fno-strict-aliasing", *(f"-m{feature}" for feature in _VECTOR_FEATURES if feature in present)]
    return LastingBytes(native.library(Path(__file__).with_suffix(".cpp"), flags=flags).read_bytes())


class Erratum(NamedTuple):
    """An instruction of math's, in which a sum came to minus one in its last bit."""

    engine: int
    """By its address."""
    site: int
    value: float
    """What Wormhole would have made of that sum."""


class InDst(Data):
    """A result that is in DST already, or will be once the unit has settled."""

    __slots__ = ()


@functools.cache
def _loaded(library: bytes) -> ctypes.PyDLL:
    loaded = native.load(library, ctypes.PyDLL)
    declare(loaded, "matrix_unit", {"begin": 2, "settle": 2, "finish": 1})
    return loaded


def start(library: bytes, cores: int) -> None:
    """Before a launch, whose products of tiles may use this many of the host's cores."""
    _loaded(library).matrix_unit_start(ctypes.c_int64(cores))


def begin(engine: int, site: int) -> None:
    """Before each of math's instructions, to say whose errata follow."""
    prepare("begin", engine, site)


def settle(address: int, tiles: int) -> None:
    """Before anything but `add_products` touches these tiles of DST."""
    prepare("settle", address, tiles)


def finish() -> list[Erratum]:
    """Before DST is freed. The errata come in order, with the worst of each instruction."""
    count = ctypes.c_int64()
    address = functions["finish"](ctypes.addressof(count))
    rows = sorted(_ERRATUM.iter_unpack(ctypes.string_at(address, count.value * _ERRATUM.size)))
    return [
        Erratum(engine, site, -(2.0 ** (exponent - EXPONENT_BIAS + _MISNORMALIZED_BY)))
        for _, engine, site, exponent in {row[0]: row for row in rows}.values()
    ]


class MatrixUnit:
    def __init__(self, library: bytes, settings: ComputeSettings, *, misnormalizes: bool = False) -> None:
        """With `misnormalizes`, element-wise results have Wormhole's erratum. Matrix products never do."""
        self._apply, self._misnormalizes = _loaded(library).matrix_unit_apply, int(misnormalizes)
        self._phases, self._formats = settings.phases, settings.fp32_dest + 2 * settings.float16

    def add(self, dst: Data, a: Data, b: Data) -> Data:
        """ELWADD."""
        values = self._run(_ADD, dst, a, b)
        return Data(values, _latest(dst.origins, a.origins, b.origins))

    def multiply(self, dst: Data, a: Data, b: Data) -> Data:
        """ELWMUL, once for each phase of fidelity."""
        values = self._run(_MULTIPLY, dst, a, b)
        return Data(values, _latest(dst.origins, _of_products(a, b)))

    def add_products(self, dst: Data, left: Data, right: Data, phases: int) -> InDst:
        """As `matmul`, for whole tiles, and in place. A plan goes on before the sums are there.

        Tiles of bfloat16 are in faces.
        """
        if left.origins is not None or right.origins is not None:
            left, right = (each._replace(values=_in_rows(each.values)) for each in (left, right))
        return InDst(*self.matmul(dst, left, right, phases, in_place=True))

    def matmul(self, dst: Data, left: Data, right: Data, phases: int = 0, *, in_place: bool = False) -> Data:
        """MVMUL and GAPOOL. Both operands are stacks of matrices, and DST has one for each pair. `left` is SrcB."""
        (lefts, rows, depth), (rights, _, columns) = left.values.shape, right.values.shape
        shape = lefts, rights, rows, depth, columns
        values = self._run(_MATMUL, dst, left, right, shape, phases=phases, in_place=in_place)
        if left.origins is None and right.origins is None:
            return Data(values, dst.origins)
        terms = _of_products(left.reshape(lefts, 1, rows, depth, 1), right.reshape(1, rights, 1, depth, columns))
        return Data(values, _latest(dst.origins, None if terms is None else terms.max(axis=3).reshape(values.shape)))

    def maximum(self, dst: Data, a: Data, scalers: Data) -> Data:
        """GMPOOL, down the first axis of `a`. Only a scaler's exponent counts, and a zero leaves its element out.

        The comparison is of sign and magnitude, and a scaled exponent wraps around. Documented in GMPOOL.md.
        """
        held = truncated(dst.values, TF32_MANTISSA_BITS if self._formats else BFLOAT16_MANTISSA_BITS)
        scales = exponents(scalers.values)
        scaled = np.where(exponents(a.values), _comparable(a.values, scales), 0)
        best = np.maximum(_comparable(held, np.uint32(EXPONENT_BIAS)), np.where(scales, scaled, _LEFT_OUT).max(axis=0))
        unscaled = (np.abs(best) - (EXPONENT_BIAS << FLOAT_MANTISSA_BITS)) % SIGN
        values = np.where(best, unscaled + SIGN * (best < 0), 0).astype(np.uint32).view(F32)
        terms = _latest(scalers.origins, None if a.origins is None else a.origins * (scales != 0))
        return Data(values, _latest(dst.origins, None if terms is None else terms.max(axis=0)))

    def _run(
        self, kind: int, dst: Data, first: Data, second: Data, shape: tuple[int, ...] = (0,) * 5,
        *, phases: int = 0, in_place: bool = False,
    ) -> Array:  # fmt: skip
        narrow = (each.values.dtype == BFLOAT16 for each in (first, second))
        operation = (kind, self._formats, self._misnormalizes, phases or self._phases, dst.values.size, *narrow, *shape)
        if recorder := now.recorder:
            loop = Loop(ctypes.cast(self._apply, ctypes.c_void_p).value or 0)
            return recorder.call(loop, [dst.values, first.values, second.values], operation, in_place=in_place)
        result = dst.values if in_place else np.empty(dst.values.shape, F32)
        arrays = *(np.ascontiguousarray(each.values) for each in (dst, first, second)), result
        self._apply(None, struct.pack("4Q", *(each.ctypes.data for each in arrays)), array("q", operation).tobytes())
        if in_place:
            settle(result.ctypes.data, len(result))
        return result


def _in_rows(tiles: Array) -> Array:
    return from_faces(tiles).astype(F32) if tiles.dtype == BFLOAT16 else tiles


def _comparable(values: Array, scales: Array | np.uint32) -> Array:
    bits = values.view(np.uint32).astype(np.int64)
    magnitudes = bits % SIGN + (scales.astype(np.int64) << FLOAT_MANTISSA_BITS)
    return np.where(bits & SIGN, -magnitudes, magnitudes)


def _of_products(a: Data, b: Data) -> Array | None:
    if a.origins is None and b.origins is None:
        return None
    counts_a, counts_b = ((each.all_origins() != 0) | (exponents(each.values) != 0) for each in (a, b))
    return _latest(np.maximum(a.all_origins(), b.all_origins()) * (counts_a & counts_b))


def _latest(*origins: Array | None) -> Array | None:
    undefined = [each for each in origins if each is not None and each.any()]
    return functools.reduce(np.maximum, undefined) if undefined else None
