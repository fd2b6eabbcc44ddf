"""Names an instruction for a finding."""

from collections.abc import Hashable, Sequence
from typing import Any

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.decoder import Undecodable, decode
from chipless.amd.isa.printer import text
from chipless.report import Location
from chipless.report.cures import ASSEMBLY, Cure, Where, inserting
from chipless.toolchain.lines import source_text


def line_or_address(binary: Binary, address: int) -> Hashable:
    """What makes two instructions one place. An unrolled loop has many for one mistake."""
    return binary.lines.at(address) or address


def in_assembly(binary: Binary, address: int, instructions: str, *wheres: Where) -> list[Cure]:
    """The edits that put these lines beside an instruction, if that is what its author wrote. By default, before it."""
    line = binary.lines.at(address)
    return inserting(instructions, [line], *wheres or [Where.BEFORE]) if line and line.file.suffix in ASSEMBLY else []


def in_hip(binary: Binary, address: int, statement: str, where: Where, apart_from: int | None = None) -> list[Cure]:
    line, other = binary.lines.at(address), None if apart_from is None else binary.lines.at(apart_from)
    if not line or line.file.suffix in (*ASSEMBLY, ".py"):
        return []
    return inserting(statement, [line], where, apart_from=[other] if other else [])


def disassembled(binary: Binary, address: int) -> str:
    try:
        return text(binary.chip, decode(binary.chip, binary.image, address))
    except Undecodable:
        return as_data(binary, address)


def opcode(binary: Binary, address: int) -> str:
    return disassembled(binary, address).split()[0]


def as_data(binary: Binary, address: int) -> str:
    return f".long {int.from_bytes(binary.image[address : address + 4], 'little'):#010x}"


def locate(
    binary: Binary,
    address: int,
    note: str,
    register: str | None = None,
    core: str | None = None,
    engine: str | None = None,
) -> Location:
    """With a line table the source is the author's line, and otherwise the instruction."""
    line, instruction = binary.lines.at(address), disassembled(binary, address)
    source = source_text(line) if line else None
    if source and not source.startswith(instruction.split()[0].removesuffix("_e32").removesuffix("_e64")):
        note += f" ({instruction}, at {address:#x})"
    return Location(
        file=str(line.file) if line else None,
        line=line.number if line else None,
        note=note,
        source=source or instruction,
        core=core,
        engine=engine,
        address=address,
        register=register,
    )


class Places(Sequence[Location]):
    """Some instructions, located only when asked for. That reads the line table, which most launches never need."""

    def __init__(self, binary: Binary, addresses: list[int]) -> None:
        self._binary, self._addresses = binary, addresses

    def __len__(self) -> int:
        return len(self._addresses)

    def __getitem__(self, index: Any) -> Any:
        return locate(self._binary, self._addresses[index], "")
