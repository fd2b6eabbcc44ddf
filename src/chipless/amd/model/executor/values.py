"""A value whose operations are recorded as steps. Those on constants are worked out at once, by the model."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from chipless.amd.model import lanes
from chipless.amd.model.executor.lowering import Operand, Words, lowered
from chipless.amd.model.executor.slots import Constant, constant
from chipless.amd.model.executor.steps import ALL, Steps
from chipless.amd.model.float_uses import ARITHMETIC, MOVES
from chipless.amd.model.lanes import Lanes
from chipless.amd.semantics.values import BOOL, F16, F32, F64, U32, U64, Type, Value, unsigned

FLOAT_BITS: dict[Type, int] = {F16: 1, F32: 2, F64: 4}
"""As in made.h."""


class Planned(Value):
    __slots__ = ("_words", "known", "made", "steps", "type")

    def __init__(
        self, steps: Steps, type: Type, words: Words = (), known: Lanes | None = None, made: int | None = None
    ) -> None:
        """`made` is the slot that tells what last set these bits, in a plan that follows that."""
        self.steps, self.type, self._words, self.known, self.made = steps, type, words, known, made

    @property
    def words(self) -> Words:
        if not self._words:
            assert self.known is not None
            self._words = _constants(self.known)
        return self._words

    def with_bits(self, bits: int, type: Type) -> "Planned":
        made = None if self.made is None else constant(0)
        return Planned(self.steps, type, known=lanes.constant(bits, type), made=made)

    def apply(self, operation: str, type: Type, *others: Value) -> "Planned":
        operands = cast(Sequence[Planned], (self, *others))
        made = None if self.made is None else self._made(operation, type, operands)
        if self.known is not None and None not in (known := [each.known for each in operands[1:]]):
            return Planned(self.steps, type, (), self.known.apply(operation, type, *cast(list[Lanes], known)), made)
        words = lowered(self.steps, operation, type, [Operand(each.type, each.words) for each in operands])
        if operation == "div_fmas" and type == F64:  # The step would round a denormal quotient twice.
            is_denormal = abs(Planned(self.steps, type, words, made=made)) <= float(np.finfo(F64).tiny)
            self.steps.do("expect", sources=planned(~(is_denormal & others[2])).words)
        return Planned(self.steps, type, words, None, made)

    def _made(self, operation: str, type: Type, operands: Sequence["Planned"]) -> int | None:
        if operation in MOVES or (operation == "convert" and type.kind == self.type.kind == "u"):
            return operands[operation == "select"].made
        if operation not in ARITHMETIC:
            return constant(0)
        for each in operands:
            if each.type.kind == "f" and each.made and not isinstance(each.made, Constant):
                self.steps.do("used", FLOAT_BITS[each.type], each.made)
        return constant(0, FLOAT_BITS.get(type, 0))


def planned(value: Value) -> Planned:
    return cast(Planned, value)


def _constants(value: Lanes) -> Words:
    bits = value.data.view(unsigned(value.type))[0]
    shifts = (0, 32) if value.type.itemsize == 8 else (0,)
    if len(bits) == 1 or (bits == bits[0]).all():
        number = int(bits[0]) * (ALL if value.type == BOOL else 1)
        return [constant(number >> shift & ALL) for shift in shifts]
    wide = bits.astype(U64) * (ALL if value.type == BOOL else 1)
    return [Constant.of((wide >> shift).astype(U32)) for shift in shifts]
