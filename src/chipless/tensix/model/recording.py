"""Records a plan, by running an instruction's own Python function with no effect.

The function computes on Numbers, which know both their present value and how it came about. Each branch on one leaves
a guard. The plan checks all its guards first, and only then has the effects that the function asked for.
"""

import ctypes
import operator
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import IntEnum
from typing import Any, TypeVar, cast

import numpy as np

from chipless.machine.layouts import Array, Layout, contiguous
from chipless.machine.plans import Unplannable
from chipless.machine.programs import Loop, Loops, Program
from chipless.machine.scalars import BYTE
from chipless.machine.symbols import Symbol
from chipless.tensix.model.library import addresses, functions
from chipless.toolchain.values import Value

Owner = TypeVar("Owner")

WORD_BYTES = 8
_MOST_BASES = 32
_WORD_AT = ctypes.c_int64.from_address


class _Code(IntEnum):
    """As in executor.cpp."""

    ARGUMENT, LOAD, STORE, ADD, SUBTRACT, MULTIPLY, DIVIDE, SHIFT, MASK, LARGER, BASE, CALL = range(12)
    IF_HOLDS, IF_EQUAL, IF_UNEQUAL, IF_LESS, IF_NOT_LESS = range(12, 17)


def _arithmetic(code: _Code, compute: Callable[[int, int], int], *, swapped: bool = False) -> Any:
    def apply(number: "Number", other: "Number | int") -> "Number":
        if code is _Code.ADD and not isinstance(other, Number) and other == 0:
            return number
        first, second = (other, number) if swapped else (number, other)
        return number.recorder.compute(code, first, second, compute(_value(first), _value(second)))

    return apply


class Number:
    """An integer of 64 bits that differs from one run of a plan to the next. It is no key: see `fixed`."""

    __slots__ = ("recorder", "register", "value")

    def __init__(self, recorder: "Recorder", register: int, value: int) -> None:
        self.recorder, self.register, self.value = recorder, register, value

    __add__ = __radd__ = _arithmetic(_Code.ADD, operator.add)
    __mul__ = __rmul__ = _arithmetic(_Code.MULTIPLY, operator.mul)
    __and__ = __rand__ = _arithmetic(_Code.MASK, operator.and_)
    __sub__ = _arithmetic(_Code.SUBTRACT, operator.sub)
    __rsub__ = _arithmetic(_Code.SUBTRACT, operator.sub, swapped=True)
    __hash__ = None  # type: ignore[assignment]

    def __rshift__(self, bits: int) -> "Number":
        return self.recorder.compute(_Code.SHIFT, self, fixed(bits), self.value >> bits)

    def __floordiv__(self, divisor: int) -> "Number":
        if (divisor := fixed(divisor)) <= 0 or self < 0:
            raise Unplannable
        return self.recorder.compute(_Code.DIVIDE, self, divisor, self.value // divisor)

    def __mod__(self, divisor: int) -> "Number":
        divisor = fixed(divisor)
        return cast(Number, self & divisor - 1 if divisor.bit_count() == 1 else self - self // divisor * divisor)

    def __divmod__(self, divisor: int) -> tuple["Number", "Number"]:
        return self // divisor, self % divisor

    def __eq__(self, other: Any) -> bool:
        equal = self.value == _value(other)
        self.recorder.guard(_Code.IF_EQUAL if equal else _Code.IF_UNEQUAL, self, other)
        return equal

    def __lt__(self, other: "Number | int") -> bool:
        return self.recorder.is_less(self, other)

    def __gt__(self, other: "Number | int") -> bool:
        return self.recorder.is_less(other, self)

    def __le__(self, other: "Number | int") -> bool:
        return not self > other

    def __ge__(self, other: "Number | int") -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.recorder.guard(_Code.IF_EQUAL, self, self.value)
        return self.value


fixed: Callable[[int], int] = operator.index
"""The number as a plain int. A plan then serves for that value alone."""


def larger(first: int, second: int) -> int:
    """Unlike `max`, it is no branch."""
    if not (recorder := now.recorder):
        return max(first, second)
    return cast(int, recorder.compute(_Code.LARGER, first, second, max(_value(first), _value(second))))


def look_up(table: int, index: int) -> int:
    """One of the words at this address, which never changes once it is not 0. The index must be one of theirs."""
    if not (recorder := now.recorder):
        return _WORD_AT(table + index * WORD_BYTES).value
    return recorder.look_up(table + index * WORD_BYTES)


def _value(number: Number | int) -> int:
    return number.value if isinstance(number, Number) else operator.index(number)


class Recorder:
    def __init__(self, blocks: Sequence[range], loops: Loops) -> None:
        """`blocks` holds the addresses of the core's cells and of the thread's. Others like them share the plan."""
        self._blocks, self._program = dict(enumerate(blocks)), Program(loops)
        self._registers = [block.start for block in blocks]
        self._constants: dict[int, int] = {}
        self._computed: dict[tuple[int, int, int], Number] = {}
        self._guarded: set[tuple[int, ...]] = set()
        self._guards: list[int] = []
        self._effects: list[int] = []
        self._cells: dict[int, Number | int] = {}
        self._has_acted = self._has_arrays = False
        self.kept: list[object] = [self._program]
        """What must last as long as the plan."""

    def argument(self, index: int, value: int | Value) -> Number | Value:
        if isinstance(value, Value):
            return value._replace(bits=cast(int, self.argument(index, value.bits)))
        number = self._new(value)
        self._guards += (_Code.ARGUMENT, number.register, index, 0)
        if not 0 <= value < 1 << 62:
            raise Unplannable
        return number

    def compute(self, code: _Code, first: Number | int, second: Number | int, value: int) -> Number:
        key = code, self._register(first), self._register(second)
        if (result := self._computed.get(key)) is None:
            result = self._computed[key] = self._new(value)
            self._guards += (code, result.register, *key[1:])
        return result

    def guard(self, code: _Code, first: Number | int, second: Number | int) -> None:
        if (operation := (code, 0, self._register(first), self._register(second))) not in self._guarded:
            self._guarded.add(operation)
            self._guards += operation

    def is_less(self, first: Number | int, second: Number | int) -> bool:
        less = _value(first) < _value(second)
        self.guard(_Code.IF_LESS if less else _Code.IF_NOT_LESS, first, second)
        return less

    def load(self, address: int, value: int, *, fix: bool = False) -> int:
        """A cell, which holds this value unless the instruction has stored to it."""
        if address not in self._cells:
            self._cells[address] = loaded = value if fix else self._new(value)
            check = (_Code.LOAD, loaded.register) if isinstance(loaded, Number) else (_Code.IF_HOLDS, value)
            self._guards += (*check, *self._located(address))
        return cast(int, self._cells[address])

    def store(self, address: int, value: int) -> None:
        self._cells[address] = value
        self._effects += (_Code.STORE, self._register(value), *self._located(address))

    def look_up(self, address: Number | int) -> int:
        number = self._new(_WORD_AT(_value(address)).value)
        self._guards += (_Code.LOAD, number.register, self._register(address), 0)
        return cast(int, number)

    def owner_of(self, address: int, owners: Mapping[int, Owner]) -> Owner:
        """For the present run of the function. The plan must not depend on which one it is."""
        return owners[_value(address)]

    def reach(self, start: int, owners: Mapping[int, Owner], block_of: Callable[[Owner], range]) -> Owner:
        """The owner of the cells that begin there. The plan then serves for all whose blocks are of that kind."""
        number, owner = cast(Number, start), self.owner_of(start, owners)
        if number != Number(self, 0, self._registers[0]):
            self._blocks[number.register] = block_of(owner)
            self.load(number.value, _WORD_AT(number.value).value, fix=True)
        return owner

    def address(self, address: int) -> int:
        base, offset = self._located(address)
        return cast(int, Number(self, base, self._registers[base]) + offset)

    def ask(self, name: str, arguments: Sequence[int]) -> int:
        if self._has_acted:  # The answer might depend on that.
            raise Unplannable
        answer = self._new(functions[name](*map(_value, arguments)))
        self._guards += self._call(name, answer.register, arguments)
        return cast(int, answer)

    def prepare(self, name: str, arguments: Sequence[int]) -> None:
        self._guards += self._call(name, self._new(0).register, arguments)

    def do(self, name: str, arguments: Sequence[int]) -> None:
        self._has_acted = True
        self._effects += self._call(name, self._new(0).register, arguments)

    def read(self, memory: Hashable, address: int, layout: Layout) -> Array:
        """The values at an address of the host's."""
        return cast(Array, Symbol.read(self._program, self._base(memory, address), layout))

    def write(self, memory: Hashable, address: int, layout: Layout, values: Array) -> None:
        self._has_arrays = True
        Symbol.write(self._program, self._base(memory, address), layout, values)

    def bytes_of(self, bits: int, size: int) -> Array:
        address = self.keep(array("q", [0]))
        self._guards += (_Code.STORE, self._register(bits), self._register(address), 0)
        return self.read("a register", address, contiguous(BYTE, size))

    def call(self, loop: Loop, inputs: Sequence[Array], sizes: tuple[int, ...], *, in_place: bool) -> Array:
        """Of a loop that takes whole, contiguous arrays, and gives one like the first, or changes that one."""
        self._has_arrays |= in_place
        program = self._program
        places = [
            each.place if isinstance(each, Symbol) else program.constant(each) for each in cast(list[Any], inputs)
        ]
        return cast(Array, Symbol(program, program.call(loop, places, sizes, in_place=in_place)))

    def require_zeros(self, words: Array) -> None:
        """A guard on values, which nothing may have written yet."""
        if self._has_arrays:
            raise Unplannable
        program, found = self._program.fork(), np.empty(words.shape, np.uint32)
        program.assign(program.constant(found), cast(Symbol, words).place)
        answer = self._new(0)
        self._guards += self._call(
            "finds_any", answer.register, (self.keep(program.encode()), found.ctypes.data, found.size)
        )
        self.guard(_Code.IF_EQUAL, answer, 0)
        self.kept += (program, found)

    def keep(self, words: "array[int]") -> int:
        self.kept.append(words)
        return words.buffer_info()[0]

    def encode(self) -> "array[int]":
        """A Plan of executor.cpp's."""
        if self._has_arrays:
            self.prepare("compute", [self.keep(self._program.encode())])
        operations = self._guards + self._effects
        return array("q", [0, 0, self.keep(array("q", self._registers)), len(operations) // 4, *operations])

    def _base(self, memory: Hashable, address: int) -> int:
        if (base := self._program.access(memory, None)) >= _MOST_BASES:
            raise Unplannable
        self._guards += (_Code.BASE, 0, self._register(address), base)
        return base

    def _call(self, name: str, result: int, arguments: Sequence[int]) -> list[int]:
        return [_Code.CALL, result, addresses[name], *map(self._register, arguments), *[0] * (5 - len(arguments))]

    def _located(self, address: int) -> tuple[int, int]:
        """A register, and an offset from it."""
        for register, block in self._blocks.items():
            if address in block:
                return register, address - block.start
        return self._register(address), 0

    def _new(self, value: int) -> Number:
        self._registers.append(value)
        return Number(self, len(self._registers) - 1, value)

    def _register(self, number: Number | int) -> int:
        if isinstance(number, Number):
            return number.register
        if (register := self._constants.get(number)) is None:
            register = self._constants[number] = len(self._registers)
            self._registers.append(operator.index(number))
        return register


class _Now:
    recorder: Recorder | None = None


now = _Now()


def ask(name: str, *arguments: int) -> int:
    """Call a function of executor.cpp that may be repeated."""
    answer: int = now.recorder.ask(name, arguments) if now.recorder else functions[name](*arguments)
    return answer


def prepare(name: str, *arguments: int) -> None:
    """Call a function that may be repeated, and that must come before a plan's arithmetic."""
    if now.recorder:
        now.recorder.prepare(name, arguments)
    else:
        functions[name](*arguments)


def do(name: str, *arguments: int) -> None:
    """Call a function of executor.cpp for its effect."""
    if now.recorder:
        now.recorder.do(name, arguments)
    else:
        functions[name](*arguments)


def word_of(bits: int) -> Array:
    """As an array of one uint32."""
    return now.recorder.bytes_of(bits, 4).view(np.uint32) if now.recorder else np.array([bits], np.uint32)


def any_set(words: Array) -> bool:
    """Whether any of these uint32s is not zero. Only the case that none is has a plan."""
    if now.recorder and isinstance(cast(object, words), Symbol):
        now.recorder.require_zeros(words)
        return False
    return bool(words.any())


class NotSetUp(Unplannable):
    """Its argument sets up a thread. That must change the kind of its block."""


def set_up(thread: object, action: Callable[[Any], None]) -> None:
    """For state that is made on first use. The threads that come this way later need only the action, and a plan."""
    if now.recorder:
        raise NotSetUp(action)
    action(thread)


def only_in_python() -> None:
    """Call this before touching state that is in no cell."""
    if now.recorder:
        raise Unplannable
