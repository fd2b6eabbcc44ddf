"""The tables of a 64-bit ELF file, with every offset checked.

pyelftools reads the debug information. These few tables are read here because each load needs them, and that way
they take a fraction of a millisecond and a damaged one can be named.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from chipless.machine.integers import round_up
from chipless.report.errors import InputError

MAGIC = b"\x7fELF"
SIZE_LIMIT = 256 << 20
"""The most bytes in one code object, in its loaded image, or in one bundle once it is decompressed."""

EM_AMDGPU = 224
ET_REL, ET_DYN = 1, 3
PT_LOAD, PT_NOTE = 1, 4
PF_W = 2
SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_DYNSYM = 2, 4, 8, 11
SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 0x2, 0x4, 0x800
STT_OBJECT, STT_FUNC = 1, 2
SHN_UNDEF, SHN_ABS = 0, 0xFFF1

_LITTLE_ENDIAN_64 = b"\x02\x01"
_HEADER = struct.Struct("<7xBB7xHH12xQQI4xH2xHH")
_SECTION = struct.Struct("<IIQQQQI20x")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_NOTE = struct.Struct("<III")


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


class SymbolEntry(NamedTuple):
    name: str
    type: int
    section: int
    address: int
    size: int


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: SymbolEntry
    addend: int


class Reader:
    """Bytes from a named file, which may be cut short or damaged."""

    def __init__(self, data: bytes | memoryview, name: str) -> None:
        self.data = memoryview(data)
        self.name = name

    def damaged(self, problem: str) -> InputError:
        return InputError(f"{self.name} is damaged: {problem}")

    def part(self, offset: int, size: int, what: str) -> memoryview:
        if offset + size > len(self.data):
            raise InputError(
                f"{self.name} is truncated or damaged: {what} should end at byte {offset + size:,}, "
                f"but there are only {len(self.data):,}"
            )
        return self.data[offset : offset + size]

    def unpack(self, shape: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return shape.unpack(self.part(offset, shape.size, what))


class Elf(Reader):
    def __init__(self, data: bytes | memoryview, name: str) -> None:
        super().__init__(data, name)
        if self.data[:4] != MAGIC:
            raise InputError(f"{name} is not an ELF file")
        header = self.unpack(_HEADER, 0, "the ELF header")
        if self.data[4:6] != _LITTLE_ENDIAN_64:
            raise InputError(f"{name} is not a 64-bit little-endian ELF file")
        self.os_abi, self.abi_version, self.type, self.machine, segments_at, sections_at, self.flags = header[:7]
        segment_count, section_count, names_index = header[7:]
        self.segments = [Segment(*row) for row in self._rows(_SEGMENT, segments_at, segment_count, "the segment table")]
        rows = list(self._rows(_SECTION, sections_at, section_count, "the section table"))
        if rows and names_index >= len(rows):
            raise self.damaged("its section names are missing")
        names = bytes(self.contents(Section("names", *rows[names_index][1:]))) if rows else b""
        self.sections = [Section(self._string(names, row[0]), *row[1:]) for row in rows]

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> memoryview:
        if section.type == SHT_NOBITS:
            return self.data[:0]
        return self.part(section.offset, section.size, f"section {section.name}")

    def symbols(self, table: Section) -> list[SymbolEntry]:
        names = bytes(self.contents(self._linked(table)))
        return [
            SymbolEntry(self._string(names, name), info & 0xF, section, address, size)
            for name, info, section, address, size in self._entries(_SYMBOL, table)
        ]

    def relocations(self, table: Section) -> Iterator[Relocation]:
        symbols = self.symbols(self._linked(table))
        for address, kind, symbol, addend in self._entries(_RELOCATION, table):
            if symbol >= len(symbols):
                raise self.damaged(f"the relocation at {address:#x} names a symbol that does not exist")
            yield Relocation(address, kind, symbols[symbol], addend)

    def notes(self) -> Iterator[tuple[bytes, int, memoryview]]:
        """Each note's owner, type and contents."""
        for segment in (segment for segment in self.segments if segment.type == PT_NOTE):
            at = segment.offset
            while at + _NOTE.size <= segment.offset + segment.file_size:
                owner_size, size, kind = self.unpack(_NOTE, at, "a note")
                owner = bytes(self.part(at + _NOTE.size, owner_size, "a note")).rstrip(b"\0")
                at += _NOTE.size + round_up(owner_size, 4)
                yield owner, kind, self.part(at, size, "a note")
                at += round_up(size, 4)

    def _rows(self, shape: struct.Struct, offset: int, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        return shape.iter_unpack(self.part(offset, count * shape.size, what))

    def _entries(self, shape: struct.Struct, table: Section) -> Iterator[tuple[Any, ...]]:
        return self._rows(shape, table.offset, table.size // shape.size, f"section {table.name}")

    def _linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise self.damaged(f"section {section.name} refers to a section that does not exist")
        return self.sections[section.link]

    def _string(self, table: bytes, offset: int) -> str:
        end = table.find(b"\0", offset)
        if end < 0:
            raise self.damaged("a name lies outside its string table")
        return table[offset:end].decode(errors="backslashreplace")
