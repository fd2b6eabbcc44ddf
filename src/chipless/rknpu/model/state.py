"""The registers that a task runs with: its own writes, over what earlier tasks left.

Each unit has two groups of registers. With POINTER_PP_EN, its tasks use them in turn. So the vendor's compiler writes
a unit in full twice, and after that only what differs from the task before last.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from chipless.machine.integers import signed
from chipless.rknpu.chips import PRECISIONS, Precision, Unit
from chipless.rknpu.model import commands
from chipless.rknpu.model.registers import FIELDS, REGISTERS
from chipless.rknpu.model.task import Task, writes

_POINTERS = {unit.value: FIELDS[f"{name}_POINTER"].address for name, unit in Unit.__members__.items()}
_BLOCKS = {commands.block(address): address for address in _POINTERS.values()}
_PING_PONG, _CLEAR = FIELDS["DPU_POINTER_PP_EN"], FIELDS["DPU_POINTER_PP_CLEAR"]
_UNGROUPED = {*_POINTERS.values(), FIELDS["LUT_ADDR"].address, FIELDS["LUT_ACCESS_DATA"].address}
# Nothing sets these in allbilly's elementwise.py, which passes on a board, so a stage that is never set does nothing.
_NEVER_SET = {FIELDS[name].address: FIELDS[name].into(0, 1) for name in ("BS_BYPASS", "BN_BYPASS", "EW_BYPASS")}
_PLACES = {name: (each.address, each.low, (1 << each.bits) - 1) for name, each in FIELDS.items()}
_MOST_REMEMBERED = 1 << 10
_Derived = TypeVar("_Derived")


@dataclass(frozen=True)
class State:
    number: int
    task: Task
    values: dict[int, int]
    """The registers of the enabled units that anything has written."""
    borrowed: list[int]
    """Those that only the other group holds. The model lends them, and the lint warns."""
    group: int = 0
    """Which of the two its last unit runs from."""

    @functools.cached_property
    def derived(self) -> dict[object, Any]:
        """For `remembered`. Tasks that are alike share it, since a program submits the same ones again and again."""
        return _derived(self.task.words, tuple(self.values.items()), tuple(self.borrowed))

    def __getitem__(self, name: str) -> int:
        address, low, mask = _PLACES[name]
        return (self.values[address] if address in self.values else _NEVER_SET.get(address, 0)) >> low & mask

    def word(self, address: int) -> int:
        return self.values.get(address, _NEVER_SET.get(address, 0))

    def signed(self, name: str) -> int:
        return signed(self[name], FIELDS[name].bits)

    def precision(self, name: str) -> Precision:
        return PRECISIONS[self[name]]

    def has(self, *names: str) -> bool:
        return self.values.keys() >= _addresses(names)

    def changed(self, name: str, value: int) -> "State":
        wanted = FIELDS[name]
        return replace(self, values=self.values | {wanted.address: wanted.into(self.word(wanted.address), value)})

    def runs(self, units: Unit) -> bool:
        return not int(units) & ~self.task.enable


@functools.lru_cache(_MOST_REMEMBERED)
def _derived(*_key: Hashable) -> dict[object, Any]:
    return {}


@functools.cache
def _addresses(names: tuple[str, ...]) -> frozenset[int]:
    return frozenset(FIELDS[name].address for name in names)


def remembered(function: Callable[[State], _Derived]) -> Callable[[State], _Derived]:
    """For what follows from the registers alone, which the checks and the units ask for many times."""

    @functools.wraps(function)
    def once(state: State) -> _Derived:
        if function not in state.derived:
            state.derived[function] = function(state)
        result: _Derived = state.derived[function]
        return result

    return once


@dataclass
class _Groups:
    ping_pong: bool
    current: dict[int, int] = field(default_factory=dict)
    other: dict[int, int] = field(default_factory=dict)
    swapped: bool = False

    def swap(self) -> None:
        self.current, self.other, self.swapped = self.other, self.current, not self.swapped


class RegisterFile:
    def __init__(self) -> None:
        # The driver turns ping-pong on for CNA and CORE at each submit. The stream does it for the others.
        self._units = {
            commands.block(address): _Groups(unit in (Unit.CNA, Unit.CORE)) for unit, address in _POINTERS.items()
        }

    def load(self, number: int, task: Task) -> State:
        for block, pointer, written in _by_unit(task):
            groups = self._units[block]
            if pointer is not None:
                groups.ping_pong = bool(_PING_PONG.of(pointer))
                if _CLEAR.of(pointer) and groups.swapped:
                    groups.swap()
            groups.current |= written
        values: dict[int, int] = {}
        borrowed: list[int] = []
        group = 0
        for unit, address in _POINTERS.items():
            if task.enable & unit:
                groups = self._units[commands.block(address)]
                lent = {key: groups.other[key] for key in sorted(groups.other.keys() - groups.current.keys())}
                values |= groups.current | lent
                borrowed += [address for address, value in lent.items() if value and address in REGISTERS]
                group = int(groups.swapped) if unit in (Unit.DPU, Unit.PPU) else group
                if groups.ping_pong:
                    groups.swap()
        return State(number, task, values, borrowed, group)


@functools.lru_cache(_MOST_REMEMBERED)
def _by_unit(task: Task) -> list[tuple[int, int | None, dict[int, int]]]:
    """Its writes in runs, each with its unit's block and any value of that unit's pointer that comes before it."""
    runs, latest = list[tuple[int, int | None, dict[int, int]]](), dict[int, dict[int, int]]()
    for address, value in writes(task):
        if (block := commands.block(address)) in _BLOCKS:
            if address == _BLOCKS[block] or block not in latest:
                latest[block] = {}
                runs.append((block, value if address == _BLOCKS[block] else None, latest[block]))
            if address not in _UNGROUPED:
                latest[block][address] = value
    return runs


def states(tasks: Iterable[tuple[int, Task]]) -> Iterator[State]:
    registers = RegisterFile()
    return (registers.load(number, task) for number, task in tasks)
