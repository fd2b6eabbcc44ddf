"""Walks the DWARF line programs that pyelftools has parsed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def files_of(program: Any, home: bytes) -> dict[int, Path]:
    """DWARF 5 numbers files and folders from 0. Before it, files began at 1 and folder 0 was implied."""
    old = program["version"] < 5
    folders = [home] * old + list(program["include_directory"])
    return {
        index: Path(os.path.normpath(Path(*map(os.fsdecode, (home, folders[entry.dir_index], entry.name)))))
        for index, entry in enumerate(program["file_entry"], start=int(old))
    }


def sequences(program: Any) -> Iterator[tuple[list[Any], int]]:
    """Each run of code: its rows, with an address, a file and a line, and the address where it ends."""
    rows: list[Any] = []
    for state in (entry.state for entry in program.get_entries() if entry.state):
        if not state.end_sequence:
            rows.append(state)
            continue
        if rows and rows[0].address:  # The linker moves a discarded function to address 0.
            yield rows, state.address
        rows = []
