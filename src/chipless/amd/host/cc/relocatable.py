"""Links the device code of objects that were built with -fgpu-rdc. Each carries it as a bundle of bitcode."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from chipless.amd.binary import build, bundles
from chipless.amd.chips import CHIPS
from chipless.amd.host.hip import recipes
from chipless.report.errors import CompileError, InputError
from chipless.toolchain import compiler

_BITCODE = b"BC\xc0\xde"
_SYMBOLS = re.compile(rb"__hip_(fatbin|gpubin_handle)_[0-9a-f]{8,16}(?=\0)")
"""By which each unit's host code finds the one fat binary, and the runtime's handle for it."""


def link(inputs: list[str], level: int, scratch: Path) -> list[str]:
    """An object with the linked code, if any input needs one."""
    units: dict[str, dict[bytes, None]] = defaultdict(dict)
    symbols: dict[bytes, set[bytes]] = defaultdict(set)
    for data in (path.read_bytes() for path in _objects_and_archives(inputs)):
        for processor, bitcode in (found := list(_bitcode_in(data))):
            units[processor][bitcode] = None
        for match in _SYMBOLS.finditer(data) if found else ():
            symbols[match[1]].add(match[0])
    if not symbols:
        return []
    code = {name: _link_units(list(each), name, level) for name, each in units.items()}
    (scratch / "linked.hipfb").write_bytes(bundles.fat_binary(code))
    fat_binary, handle = (
        "".join(f".globl {name}\n.hidden {name}\n{name}:\n" for name in map(bytes.decode, sorted(symbols[kind])))
        for kind in (b"fatbin", b"gpubin_handle")
    )
    text = f'.section .hip_fatbin,"a"\n.p2align 12\n{fat_binary}.incbin "linked.hipfb"\n'
    text += f'.bss\n.p2align 3\n{handle}.zero 8\n.section .note.GNU-stack,""\n'
    output = str(scratch / "linked.o")
    compiler.run(["clang", *build.HOST_TARGET, f"-I{scratch}", "-x", "assembler", "-c", "-", "-o", output], text)
    return [output]


def _objects_and_archives(inputs: list[str]) -> Iterator[Path]:
    folders = [Path(each[2:]) for each in inputs if each.startswith("-L")]
    for each in inputs:
        if each.startswith("-l"):
            yield from [path for folder in folders if (path := folder / f"lib{each[2:]}.a").is_file()][:1]
        elif each.endswith((".o", ".a")) and not each.startswith("-"):
            yield Path(each)


def _bitcode_in(data: bytes) -> Iterator[tuple[str, bytes]]:
    for match in re.finditer(bundles.MAGIC, data):
        with contextlib.suppress(InputError):  # The text may be only a name or a string.
            for entry in next(bundles.unbundle(memoryview(data)[match.start() :], "an object")):
                if entry.processor in CHIPS and entry.contents[: len(_BITCODE)] == _BITCODE:
                    yield entry.processor, bytes(entry.contents)


def _link_units(units: list[bytes], processor: str, level: int) -> bytes:
    try:
        recipes.remember_link(code := recipes.linked(units, chip := CHIPS[processor], level), units, chip, level)
        return code
    except CompileError as error:
        raise CompileError(f"cannot link the device code for {processor}:\n{error}") from None
