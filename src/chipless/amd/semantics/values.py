"""A typed number in each lane. Instructions are written in these operations alone."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

Type: TypeAlias = np.dtype[Any]
BOOL, U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64 = map(
    np.dtype, ("?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
)
TYPES: dict[str, Type] = {f"{each.kind}{8 * each.itemsize}": each for each in (U8, U16, U32, U64, I8, I16, I32, I64)}
TYPES |= {"f16": F16, "f32": F32, "f64": F64, "b16": U16, "b32": U32, "b64": U64}

Number: TypeAlias = "Value | int | float"
_UNSIGNED: dict[int, Type] = {1: U8, 2: U16, 4: U32, 8: U64}


def unsigned(type: Type) -> Type:
    return type if type.kind == "b" else _UNSIGNED[type.itemsize]


def width(type: Type) -> int:
    return 1 if type.kind == "b" else 8 * type.itemsize


def bits_of(number: float, type: Type) -> int:
    if type.kind == "f":
        return int(np.array(number, type).view(unsigned(type)))
    return int(number) & (1 << width(type)) - 1


class Value(ABC):
    __slots__ = ()
    type: Type

    @abstractmethod
    def with_bits(self, bits: int, type: Type) -> "Value":
        """A constant."""

    @abstractmethod
    def apply(self, operation: str, type: Type, *others: "Value") -> "Value":
        """One primitive operation on this and the others, which gives `type`."""

    def like(self, number: Number) -> "Value":
        return number if isinstance(number, Value) else self.with_bits(bits_of(number, self.type), self.type)

    def call(self, operation: str, *others: Number) -> "Value":
        return self.apply(operation, self.type, *map(self.like, others))

    def to(self, type: Type) -> "Value":
        """Integers wrap. Floats round to nearest even, or truncate and saturate to an integer."""
        return self if type == self.type else self.apply("convert", type)

    def view(self, type: Type) -> "Value":
        return self if type == self.type else self.apply("view", type)

    def choose(self, yes: Number, no: Number) -> "Value":
        model = yes if isinstance(yes, Value) else no if isinstance(no, Value) else self.with_bits(0, U32)
        return self.apply("select", model.type, model.like(yes), model.like(no))

    def join(self, high: "Value") -> "Value":
        """Twice as wide and unsigned, with this as the low half."""
        return self.view(unsigned(self.type)).apply(
            "join", _UNSIGNED[2 * self.type.itemsize], high.view(unsigned(high.type))
        )

    def half(self, high: bool | int) -> "Value":
        return self.view(unsigned(self.type)).apply("high" if high else "low", _UNSIGNED[self.type.itemsize // 2])

    def field(self, offset: int, size: int) -> "Value":
        """Some bits of an integer, extended as its type says."""
        above = width(self.type) - offset - size
        return self << above >> offset + above if self.type.kind == "i" else self >> offset & (1 << size) - 1

    def eq(self, other: Number) -> "Value":
        return self.apply("eq", BOOL, self.like(other))

    def ne(self, other: Number) -> "Value":
        return ~self.eq(other)

    def __lt__(self, other: Number) -> "Value":
        return self.apply("lt", BOOL, self.like(other))

    def __le__(self, other: Number) -> "Value":
        return self.apply("le", BOOL, self.like(other))

    def __gt__(self, other: Number) -> "Value":
        return self.like(other) < self

    def __ge__(self, other: Number) -> "Value":
        return self.like(other) <= self

    def __add__(self, other: Number) -> "Value":
        return self.call("add", other)

    def __sub__(self, other: Number) -> "Value":
        return self.call("sub", other)

    def __mul__(self, other: Number) -> "Value":
        return self.call("mul", other)

    def __and__(self, other: Number) -> "Value":
        return self.call("and", other)

    def __or__(self, other: Number) -> "Value":
        return self.call("or", other)

    def __xor__(self, other: Number) -> "Value":
        return self.call("xor", other)

    def __invert__(self) -> "Value":
        return self.call("not")

    def __neg__(self) -> "Value":
        return self.call("neg") if self.type.kind == "f" else self.like(0) - self

    def __abs__(self) -> "Value":
        return self.call("abs") if self.type.kind == "f" else self.call("max", -self)

    def __lshift__(self, count: "Value | int") -> "Value":
        return self._shift("shl", count)

    def __rshift__(self, count: "Value | int") -> "Value":
        return self._shift("shr", count)

    def _shift(self, operation: str, count: "Value | int") -> "Value":
        """As on the chip, only the count's low bits matter."""
        if isinstance(count, int):
            return self.call(operation, count) if count else self
        return self.call(operation, (count & width(self.type) - 1).to(self.type))

    def __bool__(self) -> bool:
        raise TypeError("a value differs from lane to lane, so use choose")
