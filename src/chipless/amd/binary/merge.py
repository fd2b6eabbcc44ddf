"""Joins the code objects of a program's translation units into one.

Code objects are position-independent, so each keeps its own layout and moves as a whole.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from chipless.amd.binary import bundles
from chipless.amd.binary.contents import Binary, Bounds, Kernel, Lines, Symbol
from chipless.amd.binary.dwarf import NO_LINE
from chipless.toolchain.lines import Line

_PAGE = 4096


def join(parts: Sequence[Binary]) -> Binary:
    """Its `file` is those code objects as bundles in a row, as in a .hip_fatbin section, which `read` accepts."""
    image = bytearray()
    writable: list[range] = []
    relocations: dict[int, int] = {}
    kernels: dict[str, Kernel] = {}
    symbols: list[Symbol] = []
    tables: dict[int, Mapping[int, Line]] = {}
    bounds: dict[int, Bounds] = {}
    atomics: set[int] = set()
    for number, part in enumerate(parts, start=1):
        image += bytes(-len(image) % _PAGE)
        base = len(image)
        image += part.image
        writable += (range(base + span.start, base + span.stop) for span in part.writable)
        relocations |= {base + place: base + target for place, target in part.relocations.items()}
        symbols += (replace(symbol, address=base + symbol.address) for symbol in part.symbols)
        tables[base] = part.lines
        bounds |= {base + address: array for address, array in part.bounds.items()}
        atomics |= {base + address for address in part.atomics}
        for name, kernel in part.kernels.items():
            # Static kernels, and instances of a template, can have one symbol in several units.
            name = f"{name}.{number}" if name in kernels else name
            entry, descriptor = base + kernel.entry, base + kernel.descriptor_address
            kernels[name] = replace(kernel, name=name, entry=entry, descriptor_address=descriptor)
    return Binary(
        chip=parts[0].chip,
        file=b"".join(bundles.fat_binary({part.chip.name: part.file}) for part in parts),
        image=bytes(image),
        writable=tuple(writable),
        relocations=relocations,
        kernels=kernels,
        symbols=tuple(symbols),
        metadata={**parts[0].metadata, "amdhsa.kernels": [kernel.metadata for kernel in kernels.values()]},
        lines=Lines(functools.partial(_moved, tables)),
        bounds=bounds,
        atomics=frozenset(atomics),
    )


def _moved(tables: Mapping[int, Mapping[int, Line]]) -> dict[int, Line]:
    return {base + address: line for base, table in tables.items() for address, line in {0: NO_LINE, **table}.items()}
