"""The types of an intrinsic's parameters. Each converts what the kernel passed, and knows its limits."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from chipless.ascend import chips, rules
from chipless.ascend.model.step import Pointer
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.scalars import BYTE
from chipless.toolchain.values import Value


@dataclass(frozen=True)
class PointerTo:
    space: chips.Space

    def convert(self, role: str, value: Value) -> tuple[Pointer, None]:
        dtype, space = value.type
        if space != self.space.number:
            given = f"a {chips.SPACES[space].qualifier} pointer" if space in chips.SPACES else "something else"
            message = f"{role} must be a {self.space.qualifier} pointer, but is {given}"
            raise Fault(rules.WRONG_UNIT, message, "check the order of the arguments, and their qualifiers.")
        return Pointer(self.space, value.bits, BYTE if dtype is None else dtype), None


class NamedDestination:
    """A pointer into the memory that the intrinsic's name gives last, as `cb` in load_cbuf_to_cb."""

    def convert(self, role: str, value: Value) -> tuple[Pointer, None]:
        by_word = {space.qualifier.strip("_"): space for space in chips.SPACES.values()}
        word = next(word for word in reversed(role.split("_")) if word in by_word)
        return PointerTo(by_word[word]).convert(role, value)


@dataclass(frozen=True)
class Unsigned:
    """A value that is too wide loses its high bits, as in C++."""

    bits: int

    def convert(self, role: str, value: Value) -> tuple[int, Fault | None]:
        number = _integer(value)
        kept = number % (1 << self.bits)
        if kept == number or self.bits == 64:
            return kept, None
        message = f"{role} is {number}, which does not fit in {self.bits} bits and becomes {kept}"
        return kept, Fault(rules.PARAMETER_TRUNCATED, message, "split the work into instructions with smaller strides.")


@dataclass(frozen=True)
class Narrowed:
    """A parameter that the maker's own headers pass a wider word to, and so rely on its losing the high bits."""

    bits: int

    def convert(self, role: str, value: Value) -> tuple[int, None]:
        return _integer(value) % (1 << self.bits), None


@dataclass(frozen=True)
class Within:
    low: int
    high: int

    def convert(self, role: str, value: Value) -> tuple[int, None]:
        return self.check(role, _integer(value)), None

    def check(self, role: str, number: int) -> int:
        if not self.low <= number <= self.high:
            limits = f"{self.low} to {self.high}"
            too_much_work = number > self.high >= 255  # Smaller limits are those of modes and IDs.
            how = ": split the work into several instructions" if too_much_work else ""
            raise Fault(rules.PARAMETER_RANGE, f"{role} is {number}, outside {limits}", f"keep it from {limits}{how}.")
        return number


class Truth:
    def convert(self, role: str, value: Value) -> tuple[bool, None]:
        return bool(value.number()), None


class PipeName:
    def convert(self, role: str, value: Value) -> tuple[chips.Pipe, None]:
        number = _integer(value)
        if number not in set(chips.Pipe):
            raise Fault(
                rules.PARAMETER_RANGE, f"{role} is {number}, which is no pipe of this chip", "pass a PIPE_ name."
            )
        return chips.Pipe(number), None


def operand_as(dtype: np.dtype[Any], value: Value) -> Data:
    """A scalar operand, converted as C++ would convert it to the instruction's element type."""
    origins = np.array([value.origin], np.uint32) if value.unset_bytes else None
    return Data(value.array().astype(dtype), origins)


def bit_field(word: int, start: int, width: int) -> int:
    return word >> start & (1 << width) - 1


@functools.lru_cache(maxsize=4096)
def _integer(value: Value) -> int:
    number = value.number()
    return int(number if number.dtype.kind in "iub" else np.nan_to_num(float(number)))


Gm = Annotated[Pointer, PointerTo(chips.GM)]
Ub = Annotated[Pointer, PointerTo(chips.UB)]
L1 = Annotated[Pointer, PointerTo(chips.L1)]
L0A = Annotated[Pointer, PointerTo(chips.L0A)]
L0B = Annotated[Pointer, PointerTo(chips.L0B)]
L0C = Annotated[Pointer, PointerTo(chips.L0C)]
Destination = Annotated[Pointer, NamedDestination()]

u8 = Annotated[int, Unsigned(8)]
u16 = Annotated[int, Unsigned(16)]
u32 = Annotated[int, Unsigned(32)]
u64 = Annotated[int, Unsigned(64)]
low8 = Annotated[int, Narrowed(8)]
low16 = Annotated[int, Narrowed(16)]
Switch = Annotated[bool, Truth()]
Answered = Annotated[None, int]
"""A result that the instruction sends itself, with its origin."""
PipeId = Annotated[chips.Pipe, PipeName()]

# Documented on each instruction's page of the Ascend C API reference.
Repeats = Annotated[int, Within(0, 255)]
Bursts = Annotated[int, Within(0, 4095)]
Length = Annotated[int, Within(0, 65535)]
