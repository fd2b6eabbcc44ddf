"""Carries the original's source lines into the translation, as LLVM's debug metadata."""

import os

from chipless.amd.binary.contents import Lines
from chipless.toolchain.lines import Line

_UNIT, _TYPE = "!0", "!2"
_FIXED = [
    "distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, isOptimized: true, emissionKind: LineTablesOnly)",
    '!DIFile(filename: "transpiled", directory: "/")',
    "!DISubroutineType(types: !{})",
    '!{i32 2, !"Debug Info Version", i32 3}',
    '!{i32 7, !"Dwarf Version", i32 5}',
]


class LineTable:
    """Of one module. Each method gives text to append, which is empty if the original has no lines."""

    def __init__(self, lines: Lines) -> None:
        self._lines, self._function = lines, ""
        self._names = {text: f"!{number}" for number, text in enumerate(_FIXED)}
        self._locations: dict[tuple[Line, int], str] = {}

    def start_function(self, symbol: str) -> str:
        fields = f'name: "{symbol}", file: !1, type: {_TYPE}, unit: {_UNIT}, spFlags: DISPFlagDefinition'
        self._function = self._name(f"distinct !DISubprogram({fields})")
        self._locations = {}
        return f" !dbg {self._function}" if self._lines else ""

    def location(self, address: int) -> str:
        if not (line := self._lines.at(address)):
            return ""
        if (place := (line, int(not self._lines.is_merged(address)))) not in self._locations:
            self._locations[place] = self._location(*place)
        return self._locations[place]

    def _location(self, line: Line, column: int) -> str:
        path = "".join(f"\\{byte:02X}" for byte in os.fsencode(line.file))
        file = self._name(f'!DIFile(filename: "{path}", directory: "")')
        scope = self._name(f"!DILexicalBlockFile(scope: {self._function}, file: {file}, discriminator: 0)")
        return f", !dbg {self._name(f'!DILocation(line: {line.number}, column: {column}, scope: {scope})')}"

    def definitions(self) -> list[str]:
        named = [f"!llvm.dbg.cu = !{{{_UNIT}}}", "!llvm.module.flags = !{!3, !4}"]
        return [*named, *(f"{name} = {text}" for text, name in self._names.items())] if self._lines else []

    def _name(self, text: str) -> str:
        return self._names.setdefault(text, f"!{len(self._names)}")
