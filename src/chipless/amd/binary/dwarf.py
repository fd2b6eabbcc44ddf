"""Source lines and parameters from a code object's DWARF, version 4 or 5.

A kernel runs without either, so debug information that cannot be read counts as absent.
"""

import bisect
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from chipless.amd.binary.contents import SharedLine
from chipless.amd.binary.mangling import SCALAR_CLASSES, pointer_to
from chipless.toolchain.line_programs import files_of, sequences
from chipless.toolchain.lines import Line

NO_LINE = Line(Path(), 0)

_LIBRARY = re.compile(
    r"/include/hip/|/lib/clang/|/include/c\+\+/|/ziglang/lib/|/triton/language/|/amd/device-libs/|^/usr/include/"
)
"""Files whose code, once inlined, belongs to the line that called it."""
_ENCODINGS = {2: "bool", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint"}
"""DW_ATE_boolean, float, signed, signed_char, unsigned and unsigned_char."""
_SCALARS = {"float16", "float32", "float64", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))}
ALIASES = {"DW_TAG_typedef", *(f"DW_TAG_{kind}_type" for kind in ("const", "volatile", "restrict", "enumeration"))}
_DEEPEST_ALIAS = 32


class Parameter(NamedTuple):
    name: str
    type: str


class _Call(NamedTuple):
    """Code that was inlined at a line of the author's."""

    start: int
    stop: int
    line: Line


def lines(file: bytes) -> dict[int, Line]:
    try:
        return _read_lines(open_info(file))
    except Exception:  # pyelftools has no one error for damaged input.
        return {}


def parameters(file: bytes) -> dict[int, list[Parameter]]:
    """The parameters of each function, by its address."""
    try:
        return {
            entry.attributes["DW_AT_low_pc"].value: [
                _parameter(child) for child in entry.iter_children() if child.tag == "DW_TAG_formal_parameter"
            ]
            for unit in open_info(file).iter_CUs()
            for entry in unit.iter_DIEs()
            if entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes
        }
    except Exception:  # As above.
        return {}


def open_info(file: bytes) -> Any:
    from elftools.elf.elffile import ELFFile  # Slow to import, and many files have no DWARF.

    return ELFFile(io.BytesIO(file)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)


def _parameter(entry: Any) -> Parameter:
    if "DW_AT_abstract_origin" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
    return Parameter(_name(entry), _type(entry, _DEEPEST_ALIAS)[1])


def _type(entry: Any, depth: int) -> tuple[str, str]:
    """Its C++ name, and its NumPy type."""
    if not depth or "DW_AT_type" not in entry.attributes:
        return "", ""
    entry = entry.get_DIE_from_attribute("DW_AT_type")
    if entry.tag in ALIASES:
        return _type(entry, depth - 1)
    if entry.tag == "DW_TAG_pointer_type":
        return "", pointer_to(*_type(entry, depth - 1))
    return _name(entry), _scalar(entry)


def _scalar(entry: Any) -> str:
    if entry.tag != "DW_TAG_base_type":
        return SCALAR_CLASSES.get(_name(entry), "")
    kind = _ENCODINGS.get(entry.attributes["DW_AT_encoding"].value)
    sized = f"{kind}{8 * entry.attributes['DW_AT_byte_size'].value}"
    if _name(entry) in ("__bf16", "bfloat"):
        return "bfloat16"
    return "bool" if kind == "bool" else sized if sized in _SCALARS else ""


def _name(entry: Any) -> str:
    attribute = entry.attributes.get("DW_AT_name")
    return str(attribute.value.decode(errors="backslashreplace")) if attribute else ""


def _read_lines(dwarf: Any) -> dict[int, Line]:
    if not dwarf.has_debug_info:
        # Assembly with only .file and .loc has no unit that leads to its table, and pyelftools no public way to it.
        program = dwarf._parse_line_program_at_offset(0, dwarf.structs)
        return dict(sorted(_program_rows(program, files_of(program, b"")).items()))
    rows: dict[int, Line] = {}
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            home = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
            files = files_of(program, home.value if home else b"")
            libraries = {file for file in files.values() if _LIBRARY.search(str(file))}
            own = _program_rows(program, files)
            if any(line.file in libraries for line in own.values()):
                own = _moved_to_callers(own, list(_calls(dwarf, unit, files, libraries)), libraries)
            rows |= {address: line for address, line in own.items() if line.number or address not in rows}
    return dict(sorted(rows.items()))


def _program_rows(program: Any, files: dict[int, Path]) -> dict[int, Line]:
    rows: dict[int, Line] = {}
    for states, end in sequences(program):
        has_columns = any(state.column for state in states)
        for state in states:
            kind = SharedLine if has_columns and not state.column else Line
            rows[state.address] = kind(files[state.file], state.line) if state.line else NO_LINE
        rows.setdefault(end, NO_LINE)
    return rows


def _calls(dwarf: Any, unit: Any, files: dict[int, Path], libraries: set[Path]) -> Iterator[_Call]:
    """Outer calls come before the calls inside them."""
    for entry in unit.iter_DIEs():
        found = entry.attributes
        if entry.tag == "DW_TAG_inlined_subroutine" and "DW_AT_call_file" in found and "DW_AT_call_line" in found:
            line = Line(files[found["DW_AT_call_file"].value], found["DW_AT_call_line"].value)
            if line.file not in libraries:
                yield from (_Call(start, stop, line) for start, stop in _spans(dwarf, unit, found))


def _spans(dwarf: Any, unit: Any, found: Any) -> Iterator[tuple[int, int]]:
    if "DW_AT_low_pc" in found:
        low, high = found["DW_AT_low_pc"].value, found["DW_AT_high_pc"]
        yield low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low)
    elif "DW_AT_ranges" in found:
        attribute = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = attribute.value if attribute else 0
        for span in dwarf.range_lists().get_range_list_at_offset(found["DW_AT_ranges"].value, unit):
            if hasattr(span, "base_address"):
                base = span.base_address
            else:
                start = 0 if span.is_absolute else base
                yield start + span.begin_offset, start + span.end_offset


def _moved_to_callers(rows: dict[int, Line], calls: list[_Call], libraries: set[Path]) -> dict[int, Line]:
    """Give a library's code the innermost line of the author's that called it."""
    starts = sorted(rows)
    # Two calls in a row can share one row of the table, so the edges of calls become rows too.
    edges = {edge for call in calls for edge in call[:2] if edge >= starts[0]}
    addresses = sorted(edges.union(starts))
    original = {address: rows[starts[bisect.bisect_right(starts, address) - 1]] for address in addresses}
    moved = dict(original)
    for start, stop, line in calls:
        inside = addresses[bisect.bisect_left(addresses, start) : bisect.bisect_left(addresses, stop)]
        moved |= {address: line for address in inside if original[address].file in libraries}
    return moved
