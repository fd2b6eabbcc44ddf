"""Walks the DWARF line programs whose headers pyelftools has parsed."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN = range(6)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class Row(NamedTuple):
    address: int
    file: int
    line: int
    column: int


def files_of(program: Any, home: bytes) -> dict[int, Path]:
    """DWARF 5 numbers files and folders from 0. Before it, files began at 1 and folder 0 was implied."""
    old = program["version"] < 5
    folders = [home] * old + list(program["include_directory"])
    return {
        index: Path(os.fsdecode(os.path.normpath(os.path.join(home, folders[entry.dir_index], entry.name))))  # noqa: PTH118
        for index, entry in enumerate(program["file_entry"], start=int(old))
    }


def sequences(program: Any) -> Iterator[tuple[list[Row], int]]:
    """Each run of code: its rows, and the address where it ends. pyelftools takes ten times as long over this."""
    program.stream.seek(program.program_start_offset)
    code = iter(program.stream.read(program.program_end_offset - program.program_start_offset))
    first_special, least, lines = program["opcode_base"], program["line_base"], program["line_range"]
    unit, operands = program["minimum_instruction_length"], program["standard_opcode_lengths"]
    rows, address, file, line, column = list[Row](), 0, 1, 1, 0
    for opcode in code:
        if opcode >= first_special:
            address += (opcode - first_special) // lines * unit
            line += least + (opcode - first_special) % lines
        elif opcode == _EXTENDED:
            kind, *operand = bytes(islice(code, _number(code))) or b"\0"
            if kind == _SET_ADDRESS:
                address = int.from_bytes(operand, "little")
            elif kind == _END_SEQUENCE:
                if rows and rows[0].address:  # The linker moves a discarded function to address 0.
                    yield rows, address
                rows, address, file, line, column = [], 0, 1, 1, 0
        elif opcode == _ADVANCE_PC:
            address += _number(code) * unit
        elif opcode == _CONST_ADD_PC:
            address += (0xFF - first_special) // lines * unit
        elif opcode == _FIXED_ADVANCE_PC:
            address += int.from_bytes(islice(code, 2), "little")
        elif opcode == _ADVANCE_LINE:
            line += _number(code, signed=True)
        elif opcode == _SET_FILE:
            file = _number(code)
        elif opcode == _SET_COLUMN:
            column = _number(code)
        else:
            for _ in range(operands[opcode - 1]):
                _number(code)
        if opcode >= first_special or opcode == _COPY:
            rows.append(Row(address, file, line, column))


def _number(code: Iterator[int], *, signed: bool = False) -> int:
    """A LEB128."""
    value = bits = 0
    for byte in code:
        value, bits = value | (byte & 0x7F) << bits, bits + 7
        if byte < 0x80:
            return value - (1 << bits) if signed and byte & 0x40 else value
    return value
