"""Writes the header that tells a kernel what tt-metal's build would: the chip, formats, arguments and bindings."""

import functools
import json
from collections.abc import Iterable
from typing import Any

from chipless.report import InputError
from chipless.tensix.chips import L1_ALIGNMENT, MEMORY_MAP, NOC_ADDRESS_BITS, NOC_COORDINATE_BITS, Coordinates
from chipless.tensix.host.arguments import Arguments
from chipless.tensix.host.buffers import Buffer
from chipless.tensix.host.headers import shielded
from chipless.tensix.host.program import Kernel
from chipless.tensix.model.configuration import CircularBuffer, ComputeSettings
from chipless.tensix.model.formats import RING_FORMATS
from chipless.tensix.model.grid import Grid

_UNDECLARED = CircularBuffer(0, "Invalid", 0)
_VARARGS = """
inline uint32_t get_vararg(uint32_t index) { return get_arg_val<uint32_t>(index); }
inline uint32_t get_common_vararg(uint32_t index) { return get_common_arg_val<uint32_t>(index); }
"""

Bindings = dict[tuple[str, str], Any]


def describe(
    kernel: Kernel, grid: Grid, views: dict[int, CircularBuffer], bindings: Bindings
) -> tuple[str, dict[Coordinates, tuple[int, ...]]]:
    """The header, and each core's table of named runtime arguments, in the order that the header gives them."""
    names = _runtime_names(kernel)
    words = list(kernel.compile_args.words)
    addresses: list[int] = []
    tokens = [("args", name, f"Constant{{{value}u}}") for name, value in kernel.compile_args.named.items()]
    tokens += [("args", name, f"Named{{{slot}}}") for slot, name in enumerate(names)]

    def tensor(buffer: Buffer) -> str:
        # The address is a runtime argument, so that a new buffer needs no new build.
        token = f"Tensor<{len(words)}, {len(names) + len(addresses)}>"
        words.extend(buffer.accessor_args)
        addresses.append(buffer.address)
        return token

    for (namespace, name), bound in bindings.items():
        if isinstance(bound, tuple):
            token = f"sequence_tuple<{', '.join(f'chipless::{tensor(each)}' for each in bound)}>{{}}"
        elif namespace == "tensor":
            token = f"{tensor(bound)}{{}}"
        elif namespace == "sem":
            token = f"SemaphoreId{{{bound.id}}}"
        else:
            token = f"Ring{{{bound}}}"
        tokens.append((namespace, name, token))
    declarations = "".join(
        f"namespace {space} {{ constexpr auto {name} = chipless::{token}; }}\n" for space, name, token in tokens
    )
    constants = Arguments(tuple(words), kernel.compile_args.named)
    text = header(grid, views, kernel.noc, kernel.compute, constants, declarations + _VARARGS)
    named = {core: kernel.common_args.named | own.named for core, own in kernel.args.items()}
    return text, {core: (*(values[name] for name in names), *addresses) for core, values in named.items()}


def header(
    grid: Grid, views: dict[int, CircularBuffer], noc: int, settings: ComputeSettings, constants: Arguments, own: str
) -> str:
    """All that precedes a kernel's source. `own` declares its named arguments and its bindings."""
    return (
        _header(grid, tuple(views.items()), noc, settings, constants.words, tuple(constants.named.items())) + f"{own}\n"
    )


@functools.lru_cache(maxsize=256)
def _header(
    grid: Grid,
    declared_rings: tuple[tuple[int, CircularBuffer], ...],
    noc: int,
    settings: ComputeSettings,
    words: tuple[int, ...],
    named_words: tuple[tuple[str, int], ...],
) -> str:
    views = dict(declared_rings)
    rings = [views.get(index, _UNDECLARED) for index in range(grid.chip.circular_buffers)]
    formats = [RING_FORMATS[ring.format] for ring in rings]
    macros = _chip_macros(grid) | {
        "NOC": noc,
        "PHASES": settings.phases,
        "FP32_DEST": int(settings.fp32_dest),
        "FLOAT16": int(settings.float16),
        "FULL_SYNC": int(settings.full_sync),
        "APPROXIMATE": int(settings.approximate),
    }
    sizes = (ring._tile.size(stored) * (ring is not _UNDECLARED) for ring, stored in zip(rings, formats, strict=True))
    named = "".join(f"{{{json.dumps(name)}, {value}u}}, " for name, value in named_words)
    tables = {
        "bool chipless::fp32_dest": int(settings.fp32_dest),
        "uint64_t chipless::unpack_to_dest": f"{sum(1 << index for index in settings.unpack_to_dest & set(views))}ull",
        "uint8_t chipless::formats[]": _listed(each.code for each in formats),
        "uint32_t chipless::tile_bytes[]": _listed(sizes),
        "ckernel::TensorShape chipless::tile_shapes[]": "".join(
            "{{{}, 16, {}, {}}}, ".format(*each._tile) for each in rings
        ),
        "uint32_t chipless_positional[]": _listed((*words, 0)),
        "chipless::NamedConstant chipless_named[]": named + "{}",
        "const uint32_t* chipless::positional": "chipless_positional",
        "const chipless::NamedConstant* chipless::named": "chipless_named",
        "chipless::Words kernel_compile_time_args": f"chipless::positional, {len(words)}",
    }
    defines = "".join(f"#define CHIPLESS_{name} {value}\n" for name, value in macros.items())
    definitions = "".join(f"constexpr {declared}{{{value}}};\n" for declared, value in tables.items())
    return f'#line 1 "<generated>"\n{defines}#include <{shielded("prelude.h")}>\n{definitions}'


def _runtime_names(kernel: Kernel) -> list[str]:
    own = sorted({name for arguments in kernel.args.values() for name in arguments.named})
    for core, arguments in kernel.args.items():
        if missing := [name for name in own if name not in arguments.named]:
            raise InputError(f"{kernel.source.path.name} is missing the argument {missing[0]!r} on core {core}")
    names = [*own, *kernel.common_args.named]
    every = [*names, *kernel.compile_args.named]
    if twice := [name for name in every if every.count(name) > 1]:
        raise InputError(f"{kernel.source.path.name} is given two arguments named {twice[0]!r}")
    return names


def _chip_macros(grid: Grid) -> dict[str, object]:
    chip = grid.chip
    banks = (
        y << NOC_ADDRESS_BITS + NOC_COORDINATE_BITS | x << NOC_ADDRESS_BITS | offset
        for (x, y), offset in chip.dram_banks
    )
    return {
        "L1_BANKS": _listed(x << 8 | y for x, y in map(grid.physical.__getitem__, grid.l1_banks)),
        "TRANSLATED_ORIGIN": chip.translated_origin[0] if chip.translated_origin else 0,
        "DRAM_BANKS": _listed(banks),
        "DRAM_ALIGNMENT": chip.dram_alignment,
        "L1_ALIGNMENT": L1_ALIGNMENT,
        "L1_SIZE": chip.l1_size,
        "NOC_BURST": chip.noc_burst,
        "CIRCULAR_BUFFERS": chip.circular_buffers,
        "ZEROS": MEMORY_MAP.zeros,
        "ZEROS_SIZE": MEMORY_MAP.zeros_size,
        "SEMAPHORES": MEMORY_MAP.semaphores,
    }


def _listed(numbers: Iterable[int]) -> str:
    return "".join(f"{number}u, " for number in numbers)
