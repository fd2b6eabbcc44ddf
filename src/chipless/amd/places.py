"""Names an instruction for a finding."""

import bisect

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.decoder import Undecodable, decode
from chipless.amd.isa.printing import text
from chipless.report import Location
from chipless.toolchain.lines import Line, source_text


def line_at(binary: Binary, address: int) -> Line | None:
    starts = list(binary.lines)
    index = bisect.bisect_right(starts, address) - 1
    line = binary.lines[starts[index]] if index >= 0 else None
    return line if line and line.number else None


def disassembled(binary: Binary, address: int) -> str:
    try:
        return text(binary.chip, decode(binary.chip, binary.image, address))
    except Undecodable:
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
    line, instruction = line_at(binary, address), disassembled(binary, address)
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
