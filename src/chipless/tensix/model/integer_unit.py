"""The matrix unit on int8 and uint8. DST holds its results as a sign and 31 bits of magnitude, and they saturate.

Documented in tt-isa-documentation, ELWMUL.md and MVMUL.md. As in matrix_unit.py, each takes what DST holds.
"""

import numpy as np

from chipless.machine.data import Data, elementwise
from chipless.machine.floats import F32, SIGN
from chipless.machine.layouts import Array
from chipless.tensix.chips import FACE, TILE

# The bits of a magnitude that each phase of fidelity multiplies: of SrcA, and of SrcB.
_PHASES = ((0xE0, 0xF0), (0x1F, 0xF0), (0xE0, 0x0F), (0x1F, 0x0F))


class IntegerUnit:
    def __init__(self, phases: int) -> None:
        self._phases = phases

    def add(self, dst: Data, a: Data, b: Data) -> Data:
        return elementwise(lambda held, x, y: _added(held, _numbers(x) + _numbers(y)), dst, a, b)

    def multiply(self, dst: Data, a: Data, b: Data) -> Data:
        values = dst.values
        for of_a, of_b in _PHASES[: self._phases]:
            values = _added(values, _numbers(a.values, of_a) * _numbers(b.values, of_b))
        return _marked(values, dst, _of_products(a, b))

    def matmul(self, dst: Data, left: Data, right: Data, phases: int = 0) -> Data:
        """Every tile of `left`, in SrcB, times every one of `right`."""
        left, right, values = left.reshape(-1, 1, TILE, TILE), right.reshape(1, -1, TILE, TILE), dst.values
        for of_a, of_b in _PHASES[: phases or self._phases]:
            x, y = _numbers(left.values, of_b), _numbers(right.values, of_a)
            for face in (np.s_[:FACE], np.s_[FACE:]):
                values = _added(values, (x[..., face] @ y[..., face, :]).reshape(values.shape))
        if left.origins is None and right.origins is None:
            return Data(values, dst.origins)
        terms = _of_products(left.move(lambda each: each[..., None]), right.move(lambda each: each[:, :, None]))
        return _marked(values, dst, terms.max(axis=3).reshape(values.shape))


def _numbers(held: Array, bits: int = SIGN - 1) -> Array:
    magnitudes = (held.view(np.uint32) & bits).astype(np.int64)
    return np.where(np.signbit(held), -magnitudes, magnitudes)


def _added(held: Array, terms: Array) -> Array:
    total = _numbers(held) + terms
    words: Array = (np.minimum(np.abs(total), SIGN - 1) + SIGN * (total < 0)).astype(np.uint32)
    return words.view(F32)


def _of_products(a: Data, b: Data) -> Array:
    """A product with zero is defined, whatever the other factor."""
    counts_a, counts_b = ((each.all_origins() != 0) | (_numbers(each.values) != 0) for each in (a, b))
    origins: Array = np.maximum(a.all_origins(), b.all_origins()) * (counts_a & counts_b)
    return origins


def _marked(values: Array, dst: Data, terms: Array) -> Data:
    origins = np.maximum(dst.all_origins(), terms)
    return Data(values, origins if origins.any() else None)
