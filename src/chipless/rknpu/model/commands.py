"""The 64-bit command: a target in bits 63-48, a value in bits 47-16, and a register in bits 15-0."""

from collections.abc import Iterable

from chipless.rknpu.model.registers import FIELDS, REGISTERS, WORD, Field

BYTES = 8
TAIL = 4
"""The commands that end a task: the next task's address and size, the wait, and the enable."""
WAIT = 0x0041
ENABLE = 0x0081
PC = 0x0101
IDLE = (0x0000, 0x0001, WAIT)
"""Targets that write no register. Programs that pass on a board pad with the first two."""

NEXT_ADDRESS = FIELDS["PC_SOURCE_ADDR"].address
NEXT_SIZE = FIELDS["PC_DATA_AMOUNT"].address
OPERATION_ENABLE = FIELDS["PC_OP_EN"].address
MEETING = Field("cores that meet, less one", NEXT_SIZE, 16, 2)
"""The manual calls these bits of a link reserved. The vendor sets them after each task that it splits over cores."""
SHARING = Field("how the cores share a convolution", FIELDS["FEATURE_GRAINS"].address, 28, 3)
"""These are reserved too. On three cores the vendor writes 2 for a split by rows, and 5 for one by kernels."""
_TARGETS = {0: PC, 1: 0x0201, 3: 0x0801, 4: 0x1001, 5: 0x2001, 6: 0x4001, 7: 0x8001}
_ROUTE = 0xFFFF << 48 | 0xF000
"""A command's target, and its register's block."""
_ROUTES = {target << 48 | block << 12 for block, target in _TARGETS.items()}
_KNOWN = {_TARGETS[address >> 12] << 48 | address for address in REGISTERS if address >> 12 in _TARGETS}


def block(address: int) -> int:
    """Each unit has 4 KB of registers."""
    return address >> 12


def target_of(address: int) -> int | None:
    return _TARGETS.get(block(address))


def write(address: int, value: int) -> int:
    return _TARGETS[block(address)] << 48 | value << 16 | address


def enable(mask: int) -> int:
    return ENABLE << 48 | mask << 16 | OPERATION_ENABLE


def is_enable(command: int) -> bool:
    return command & ~(WORD << 16) == enable(0)


def split(command: int) -> tuple[int, int, int]:
    """Its target, register and value."""
    return command >> 48, command & 0xFFFF, command >> 16 & WORD


def written(command: int) -> int | None:
    """The register that it writes, if its target is that register's unit."""
    target, address, _ = split(command)
    return address if target == target_of(address) else None


def writes(commands: Iterable[int]) -> list[tuple[int, int]]:
    """The register and the value of each command that `written` accepts."""
    return [(each & 0xFFFF, each >> 16 & WORD) for each in commands if each & _ROUTE in _ROUTES]


def strays(commands: Iterable[int]) -> list[int]:
    """Those that neither idle nor write a known register."""
    return [each for each in commands if each & ~(WORD << 16) not in _KNOWN and each >> 48 not in IDLE]


def fetch_size(commands: int) -> int:
    """The PC_DATA_AMOUNT that fetches this many commands: it counts pairs, less one."""
    return (commands + 1) // 2 - 1
