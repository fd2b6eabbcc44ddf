"""One task: the register writes that end in an enable command."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.faults import Fault
from chipless.report import InputError
from chipless.rknpu.chips import Unit
from chipless.rknpu.model import commands
from chipless.rknpu.model.registers import FIELDS, WORD, find

_LINK = (commands.NEXT_ADDRESS, commands.NEXT_SIZE)
_WAIT = commands.WAIT << 48
_NARROWEST_SIGNED = 16


class Overrun(NamedTuple):
    """An address in a model's file that lies past the end of the tensor which it is relative to."""

    layer: str
    register: int
    tensor: str
    size: int


@dataclass(frozen=True)
class Origin:
    """Where a task was found."""

    address: int | None = None
    guessed: bool = False
    """The file gave no address. This one is worked out from the links."""
    file: str | None = None
    lines: Mapping[int, int] = field(default_factory=dict)
    """The file's line for each register."""
    ends_submit: bool = False
    inherited: Mapping[int, int] = field(default_factory=dict)
    """The registers as earlier tasks left them."""
    submit: int | None = None
    """Which of a running program's submits it is in, counting from 1."""
    core: int | None = None
    """Which core runs it, in a submit to several."""
    layer: str | None = None
    """The layer of a model that it is part of."""
    caveat: Fault | None = None
    """What was amiss with the way to it, and did not stop the PC."""
    overruns: tuple[Overrun, ...] = ()
    exact: bool = False
    """A chain built it for integer arithmetic with no scale and no narrower type, so nothing in it may saturate."""


class Task:
    """An enable mask and the registers to write, by address or by field name. A task never changes; see `replace`."""

    def __init__(self, enable: int, registers: Mapping[int, int] | None = None, /, **fields: int) -> None:
        self._commands: tuple[int, ...] = (0, commands.write(commands.NEXT_SIZE, 0), _WAIT, _enable(enable))
        self._origin = Origin()
        self._commands = self._edited(registers or {}, fields, _units(enable))

    @cached_property
    def enable(self) -> int:
        """The units that it starts: 0xd for a convolution, 0x18 for the DPU alone, 0x60 for pooling."""
        return commands.split(self._commands[-1])[2]

    @property
    def registers(self) -> Mapping[int, int]:
        """The last value that it writes to each register, its link apart."""
        return MappingProxyType(self._decoded.registers)

    @property
    def words(self) -> tuple[int, ...]:
        """Its 64-bit commands."""
        return self._commands

    @property
    def address(self) -> int | None:
        """Where its commands lie in DMA memory, if that is known."""
        return self._origin.address

    @property
    def next_address(self) -> int:
        """The address of the task that it links to, or 0."""
        return self._link.get(commands.NEXT_ADDRESS, 0) & ~0xF

    @property
    def next_size(self) -> int:
        return FIELDS["PC_DATA_AMOUNT"].of(self._link.get(commands.NEXT_SIZE, 0))

    def __getitem__(self, name: str | int) -> int:
        """A field, or a register by name or address. One that it leaves alone reads as earlier tasks left it, or 0."""
        if not isinstance(name, str):
            return self._values().get(_address(name), 0)
        wanted = find(name, _units(self.enable))
        return wanted.of(self._values().get(wanted.address, 0))

    __iter__ = None  # Or `in` and `for` would try the addresses 0, 1, 2 and on.

    def replace(self, registers: Mapping[int, int] | None = None, /, **fields: int) -> "Task":
        """A copy with other values, by address or by name. `enable`, `next_address` and `next_size` are names too."""
        enable = fields.pop("enable", self.enable)
        aliases = {"next_address": "REG_PC_BASE_ADDRESS", "next_size": "PC_DATA_AMOUNT"}
        named = {aliases.get(name, name): value for name, value in fields.items()}
        edited = self._edited(registers or {}, named, _units(enable))
        return from_commands((*edited[:-1], _enable(enable)), self._origin)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self._commands == other._commands

    def __hash__(self) -> int:
        return hash(self._commands)

    def __repr__(self) -> str:
        return f"<Task enable={self.enable:#x}, {len(self.registers)} registers>"

    @cached_property
    def _decoded(self) -> "_Decoded":
        return _decode(self._commands)

    @property
    def _link(self) -> dict[int, int]:
        return self._decoded.link

    def _values(self) -> dict[int, int]:
        return {**self._origin.inherited, **self.registers, **self._link}

    def _edited(
        self, registers: Mapping[int, int], fields: Mapping[str, int], units: frozenset[str]
    ) -> tuple[int, ...]:
        if not isinstance(registers, Mapping):
            raise InputError(f"registers must map addresses to values, not be a {type(registers).__name__}")
        changes = {_address(address): _fitted(f"register {address:#06x}", registers[address]) for address in registers}
        known = {**self._origin.inherited, **dict(commands.writes(self._commands[:-1]))}
        for name, value in fields.items():
            wanted = find(name, units)
            _address(wanted.address)
            word = changes.get(wanted.address, known.get(wanted.address, 0))
            changes[wanted.address] = wanted.into(word, _fitted(name, value, wanted.bits))
        return _rewritten(self._commands, changes)


class _Decoded(NamedTuple):
    writes: list[tuple[int, int]]
    registers: dict[int, int]
    link: dict[int, int]


@lru_cache(1 << 10)
def _decode(words: tuple[int, ...]) -> _Decoded:
    registers = dict(written := commands.writes(words[:-1]))
    return _Decoded(written, registers, {address: registers.pop(address) for address in _LINK if address in registers})


def from_commands(words: Iterable[int], origin: Origin) -> Task:
    task = Task.__new__(Task)
    task._commands, task._origin = tuple(words), origin
    return task


def origin(task: Task) -> Origin:
    return task._origin


def with_origin(task: Task, **changes: Any) -> Task:
    return from_commands(task.words, replace(origin(task), **changes))


def sure_address(task: Task) -> int | None:
    return None if origin(task).guessed else task.address


def meeting_cores(task: Task) -> int:
    """How many cores meet after it, itself included."""
    return commands.MEETING.of(task._link.get(commands.NEXT_SIZE, 0)) + 1


def link_size(task: Task, size: int) -> int:
    """The value of PC_REGISTER_AMOUNTS with another size, and with the task's mark for several cores."""
    return commands.MEETING.into(size, meeting_cores(task) - 1)


def writes(task: Task) -> Sequence[tuple[int, int]]:
    """Each register write in order. The order matters to the lookup table."""
    return task._decoded.writes


def with_writes(task: Task, extra: Iterable[tuple[int, int]]) -> Task:
    """With more writes after its own, for a register that is written many times."""
    body, tail = _body_and_tail(task.words)
    return from_commands([*body, *(commands.write(*write) for write in extra), *tail], origin(task))


def linked(task: Task, address: int, size: int) -> Task:
    """With the vendor's four-command tail, which has an empty word for a link to nothing."""
    link = commands.write(commands.NEXT_ADDRESS, address) if address else 0
    tail = (link, commands.write(commands.NEXT_SIZE, link_size(task, size)), _WAIT, task.words[-1])
    return from_commands([*_body_and_tail(task.words)[0], *tail], origin(task))


def _body_and_tail(words: Sequence[int]) -> tuple[list[int], list[int]]:
    end = len(words) - 1
    while end and (words[end - 1] >> 48 in commands.IDLE or commands.written(words[end - 1]) in _LINK):
        end -= 1
    return list(words[:end]), list(words[end:])


def _rewritten(words: Sequence[int], changes: Mapping[int, int]) -> tuple[int, ...]:
    present = [commands.written(word) for word in words]
    known = set(present)
    edited = [
        commands.write(address, changes[address]) if address is not None and address in changes else word
        for word, address in zip(words, present, strict=True)
    ]
    body, tail = _body_and_tail(edited)
    for address in (address for address in changes if address not in known):
        command = commands.write(address, changes[address])
        if address not in _LINK:
            body.append(command)
        elif tail[0] == 0:
            tail[0] = command
        else:
            tail.insert(0, command)
    return (*body, *tail)


def _units(enable: int) -> frozenset[str]:
    mask = _fitted("enable", enable)
    return frozenset(name for name, unit in Unit.__members__.items() if mask & unit.value)


def _enable(mask: int) -> int:
    return commands.enable(_fitted("enable", mask))


def _address(address: object) -> int:
    if not isinstance(address, int | np.integer) or commands.target_of(int(address)) is None:
        shown = f"{address:#x}" if isinstance(address, int) else repr(address)
        raise InputError(f"{shown} is not the address of a register that a command can write")
    return int(address)


def _fitted(name: str, value: object, bits: int = WORD.bit_length()) -> int:
    """A negative value is stored in two's complement, as offsets and some strides are."""
    if not isinstance(value, int | np.integer):
        raise InputError(f"{name} must be an integer, not {value!r}")
    number = int(value)
    lowest = -(1 << bits - 1) if bits >= _NARROWEST_SIGNED else 0
    if not lowest <= number < 1 << bits:
        raise InputError(f"{name} has {bits} bits, which cannot hold {number:#x}")
    return number & (1 << bits) - 1
