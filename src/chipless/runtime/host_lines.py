"""Where in its own source a program made a call to the device."""

import bisect
import contextlib
import functools
import inspect
import itertools
import os
import sysconfig
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from chipless.report import Location
from chipless.toolchain.line_programs import files_of, sequences
from chipless.toolchain.lines import Line, source_text

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (_PACKAGE, Path("/usr/include"), Path("/usr/lib"), Path(sysconfig.get_path("stdlib")))
_LINES_SHOWN, _LINES_KEPT = 2, 4
_MOST_PYTHON_FRAMES = 16
_parsing = threading.Lock()


class Mapping(NamedTuple):
    """A line of /proc/PID/maps."""

    start: int
    stop: int
    permissions: str
    offset: int
    inode: int
    path: str


@dataclass(frozen=True)
class HostCall:
    """Its line is looked up only for a finding, since that reads the program's debug information."""

    name: str
    process: int = 0
    stack: tuple[int, ...] = ()
    """Return addresses, innermost first."""
    python: tuple[Line, ...] = ()
    """The interpreter's frames, if the thread runs Python."""

    @staticmethod
    def here(name: str) -> "HostCall":
        """A call from Python in this process."""
        lines: list[Line] = []
        frame = inspect.currentframe()
        while frame and len(lines) < _MOST_PYTHON_FRAMES:
            if not frame.f_globals.get("__name__", "").startswith("chipless."):
                lines.append(Line(Path(frame.f_code.co_filename).absolute(), frame.f_lineno))
            frame = frame.f_back
        return HostCall(name, python=tuple(lines))

    @functools.cached_property
    def _place(self) -> tuple[list[Line], tuple[Path, int] | None]:
        """The author's lines, innermost first, and the innermost instruction in case there are none."""
        lines = [line for line in self.python if line.file.is_file()]
        if lines or not self.stack:
            return ([line for line in lines if _is_own(line)] or lines)[:_LINES_KEPT], None
        code = list(_instructions(self.process, self.stack))
        found = (line for each in code if (line := _line_at(*each)) and _is_own(line))
        return list(itertools.islice(found, _LINES_KEPT)), code[0] if code else None

    @property
    def lines(self) -> tuple[Line, ...]:
        """The author's, innermost first."""
        return tuple(self._place[0])

    @property
    def place(self) -> str:
        """Such as "main.cpp:12"."""
        lines, _ = self._place
        return str(lines[0]) if lines else self.name

    def locate(self, note: str, engine: str = "the host") -> Location:
        lines, instruction = self._place
        if not lines and instruction:
            path, offset = instruction
            return Location(note=f"{note} (build {path.name} with -g for its line)", engine=engine, address=offset)
        if not lines:
            return Location(note=note, engine=engine)
        line, *callers = lines[:_LINES_SHOWN]
        note += "".join(f" (called from {f'line {n}' if file == line.file else Line(file, n)})" for file, n in callers)
        return Location(file=str(line.file), line=line.number, note=note, source=source_text(line), engine=engine)


def mappings(process: int, word: bytes = b"") -> list[Mapping]:
    """Those whose row has this word in it. Empty once the process has ended."""
    try:
        rows = [row.split(maxsplit=5) for row in Path(f"/proc/{process}/maps").read_bytes().splitlines() if word in row]
    except OSError:
        return []
    return [
        Mapping(int(start, 16), int(stop, 16), may.decode(), int(offset, 16), int(inode), os.fsdecode(b"".join(path)))
        for span, may, offset, _, inode, *path in rows
        for start, stop in [span.split(b"-")]
    ]


def own_binaries(process: int) -> set[Path]:
    """Its program and libraries, apart from those that are installed."""
    paths = {Path(each.path) for each in mappings(process) if each.inode and "x" in each.permissions}
    return set(filter(_is_own_file, paths))


def _is_own(line: Line) -> bool:
    return _is_own_file(line.file)


def _is_own_file(path: Path) -> bool:
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))
    return path.is_file() and not installed


def _instructions(process: int, stack: tuple[int, ...]) -> Iterator[tuple[Path, int]]:
    """The file and the offset of each call. Under an emulator, code is mapped as data."""
    code = [each for each in mappings(process) if each.inode]
    for address in stack:
        yield from (
            (Path(each.path), address - 1 - each.start + each.offset)
            for each in code
            if each.start < address <= each.stop
        )


def _line_at(path: Path, offset: int) -> Line | None:
    # The program is anyone's, and pyelftools has many ways to fail on it. A finding is worth more than its line.
    with _parsing, contextlib.suppress(Exception):
        return _debug_information(path, path.stat().st_mtime_ns).line_at(offset)
    return None


class _DebugInformation:
    """Reads a unit's line program only when an address in it is asked for."""

    def __init__(self, path: Path) -> None:
        from elftools.elf.elffile import ELFFile  # Slow to load, and a clean run has no use for it.

        with path.open("rb") as file:
            elf = ELFFile(file)
            self._segments = [each.header for each in elf.iter_segments("PT_LOAD")]
            self._dwarf: Any = elf.get_dwarf_info(follow_links=False) if elf.has_section(".debug_line") else None
        self._units = [(unit, self._extent(unit)) for unit in self._dwarf.iter_CUs()] if self._dwarf else []
        self._rows: dict[int, list[tuple[int, Line | None]]] = {}

    def line_at(self, offset: int) -> Line | None:
        (segment,) = (each for each in self._segments if 0 <= offset - each.p_offset < each.p_filesz)
        address = offset - segment.p_offset + segment.p_vaddr
        for unit, extent in self._units:
            if any(start <= address < stop for start, stop in extent):
                if unit.cu_offset not in self._rows:
                    self._rows[unit.cu_offset] = self._read_rows(unit)
                rows = self._rows[unit.cu_offset]
                return rows[bisect.bisect_right(rows, address, key=lambda row: row[0]) - 1][1]
        return None

    def _extent(self, unit: Any) -> list[tuple[int, int]]:
        attributes = unit.get_top_DIE().attributes
        base = attributes["DW_AT_low_pc"].value if "DW_AT_low_pc" in attributes else 0
        if "DW_AT_ranges" not in attributes:
            high = attributes.get("DW_AT_high_pc")
            return [(base, high.value + base * (high.form != "DW_FORM_addr"))] if high and base else []
        spans = []
        for entry in self._dwarf.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, unit):
            if hasattr(entry, "base_address"):
                base = entry.base_address
            else:
                spans.append([each + base * (not entry.is_absolute) for each in (entry.begin_offset, entry.end_offset)])
        return [(start, stop) for start, stop in spans if start]  # The linker moves a discarded function to 0.

    def _read_rows(self, unit: Any) -> list[tuple[int, Line | None]]:
        program, home = self._dwarf.line_program_for_CU(unit), unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        files = files_of(program, home.value if home else b"")
        rows: list[tuple[int, Line | None]] = []
        for states, end in sequences(program):
            rows += [(state.address, Line(files[state.file], state.line)) for state in states if state.line]
            rows.append((end, None))
        return sorted(rows, key=lambda row: (row[0], row[1] is not None))


@functools.lru_cache(maxsize=16)
def _debug_information(path: Path, _modified: int) -> _DebugInformation:
    return _DebugInformation(path)
