"""The arguments that one plan serves for every value of: addresses, and the scalars of arithmetic."""

from typing import Any, NoReturn

from chipless.machine.plans import Unplannable
from chipless.machine.programs import ARGUMENTS, Program, View
from chipless.machine.symbols import Symbol
from chipless.toolchain.values import Value


class Address:
    """An operand plus a constant. An instruction that does anything else with it has no plan."""

    def __init__(self, slot: int, example: int, alignments: dict[int, int], added: int = 0) -> None:
        """`alignments` gains, by slot, what the plan relies on."""
        self.slot, self.example, self.added, self._alignments = slot, example, added, alignments

    def __add__(self, size: int) -> "Address":
        if type(size) is not int:
            raise Unplannable
        return Address(self.slot, self.example, self._alignments, self.added + size)

    def __mod__(self, alignment: int) -> int:
        """The plan then holds only for aligned addresses."""
        if alignment & alignment - 1 or self.added % alignment:
            raise Unplannable
        self._alignments[self.slot] = max(self._alignments.get(self.slot, 1), alignment)
        return 0

    def __eq__(self, *_: object) -> NoReturn:
        raise Unplannable

    __bool__ = __hash__ = __eq__


class Number:
    """In the place of a Value whose bytes are all defined."""

    unset_bytes = origin = 0

    def __init__(self, program: Program, slot: int, example: Value) -> None:
        self._program, self.slot, self.type, self.dtype = program, slot, example.type, example.dtype

    def array(self) -> Any:
        return Symbol(self._program, View(ARGUMENTS, 8 * self.slot, self.dtype, (1,), (self.dtype.itemsize,)))
