"""Fills a kernel's struct from a dict, by the layout that the compiler gave it."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chipless.ascend.host.units import Unit
from chipless.machine.arguments import describe, number
from chipless.machine.arrays import as_array
from chipless.report.errors import InputError
from chipless.toolchain import cache, compiler
from chipless.toolchain.values import BFLOAT16

_FLAGS = ("-fsyntax-only", "-Xclang", "-fdump-record-layouts-complete", "-Xclang", "-fdump-record-layouts-canonical")
_LIBRARY_STRUCT = re.compile(r"using AscendC::tiling::(\w+);")
_RECORD = re.compile(r"(?m)^\*\*\* Dumping AST Record Layout\n +0 \| \w+ (.*)\n((?:.+\n)*?) +\| \[sizeof=(\d+)")
_MEMBER = re.compile(r"(?m)^ *(\d+) \|   (\S.*) (\w+|\(base\))$")
_TILING = re.compile(r"chipless::Tiling<(\d+), ")
_LIVE_USE = re.compile(r"@_ZN8chipless11read_tilingILi(\d+)E")
_ARRAY = re.compile(r"(.*?)\[(\d+)\](.*)")
_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_NUMBERS: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(f"i{size}") for name, size in (_INTEGERS | {"signed char": 1}).items()},
    **{f"unsigned {name}": np.dtype(f"u{size}") for name, size in _INTEGERS.items()},
    **{"_Bool": np.dtype(bool), "bool": np.dtype(bool), "_Float16": np.dtype(np.float16), "__bf16": BFLOAT16},
    **{"float": np.dtype(np.float32), "double": np.dtype(np.float64)},
}

Place = Callable[[str, Any], int]
"""The address for a field that is a pointer."""


def live_tilings(ir: str) -> list[str]:
    """The numbers of the uses of GET_TILING_DATA, and of its like, that can run."""
    return sorted(set(_LIVE_USE.findall(ir)))


def compressed(unit: Unit) -> bytes:
    """What `Structs.of` needs. The author's text must be standard C++ by now."""
    return zlib.compress(json.dumps(astuple(unit)).encode(), 1)


class Structs(NamedTuple):
    layouts: dict[str, tuple[int, dict[str, tuple[int, str]]]]
    """Each struct's size, and each field's offset and type."""
    tilings: list[str]
    """Those that the kernel reads with GET_TILING_DATA or its like."""

    @staticmethod
    def of(compressed_text: bytes, live: list[str]) -> "Structs":
        """It takes another run of the compiler, so it waits until a launch is given a dict."""

        def write(folder: Path) -> list[Path]:
            unit = Unit(*json.loads(zlib.decompress(compressed_text)))
            # A struct of a precompiled header is laid out only if something asks for its size.
            names = (name for run in unit.runs for name in _LIBRARY_STRUCT.findall(run) if name in unit.own)
            asked = unit.own + "".join(f"\nstatic_assert(sizeof(AscendC::tiling::{name}));" for name in names)
            dump = unit.compile(asked, lambda text, flags: compiler.compile_preprocessed(text, [*flags, *_FLAGS]))
            (folder / "layouts").write_text(dump, "latin-1")
            return []

        folder = cache.cached(("ascend structs", hashlib.sha256(compressed_text).hexdigest(), _FLAGS), write)
        structs, dump = Structs({}, []), (folder / "layouts").read_text("latin-1")
        for name, body, size in _RECORD.findall(dump):
            fields: dict[str, tuple[int, str]] = {}
            for offset, kind, field in _MEMBER.findall(body):
                kind = re.sub(r"^(?:const |volatile |struct |class |union )+", "", kind)
                inherited = structs.layouts.get(kind, (0, {}))[1] if field == "(base)" else {field: (0, kind)}
                fields |= {each: (int(offset) + at, its) for each, (at, its) in inherited.items()}
            if use := _TILING.match(name):
                structs.tilings.extend(kind for _, kind in fields.values() if use[1] in live)
            elif fields and not name.startswith(("std::", "chipless::")):
                structs.layouts[name] = int(size), fields
        return structs

    def pack(self, name: str, values: Mapping[str, Any], size: int | None, place: Place) -> bytes:
        """As the tiling struct, or else as the struct that has these fields. `size` is that of a struct by value."""
        tilings = [each for each in self.tilings if each in self.layouts and size is None]
        sized = [each for each, (its, _) in self.layouts.items() if size in (None, its)]
        fitting = [each for each in tilings or sized if values.keys() <= self.layouts[each][1].keys()]
        fitting = [each for each in fitting if values.keys() == self.layouts[each][1].keys()] or fitting
        if not (fitting or tilings):
            raise InputError(
                f"{name} is a dict, but the kernel has no struct with the fields {', '.join(map(str, values))}"
            )
        packed = {each: self._bytes(name, each, values, place) for each in fitting or tilings}
        longest = max(packed.values(), key=len)
        if not all(map(longest.startswith, packed.values())):
            raise InputError(f"{name} fits each of {', '.join(packed)}. Give all the fields of the one that you mean")
        return longest

    def _bytes(self, name: str, kind: str, value: Any, place: Place) -> bytes:
        value = as_array(name, value)
        if array := _ARRAY.fullmatch(kind):
            element, length = array[1] + array[3], int(array[2])
            if not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) > length:
                raise InputError(f"{name} is an array of {length}. Pass a list of at most that many values")
            filled = b"".join(self._bytes(f"{name}[{at}]", element, each, place) for at, each in enumerate(value))
            return filled + bytes(len(filled) // len(value) * (length - len(value))) if len(value) else b""
        if kind.endswith("*"):
            return np.uint64(place(name, value)).tobytes()
        if kind in _NUMBERS:
            return number(name, _NUMBERS[kind], value)
        if kind in self.layouts:
            return self._struct(name, kind, value, place)
        if isinstance(value, np.generic):
            return value.tobytes()
        raise InputError(f"{name} has type {kind}. Pass a NumPy number of that size, such as np.int32(1)")

    def _struct(self, name: str, kind: str, values: Any, place: Place) -> bytes:
        size, fields = self.layouts[kind]
        if not isinstance(values, Mapping):
            raise InputError(f"{name} is a {kind}. Pass a dict of its fields, not {describe(values)}")
        packed = bytearray(size)
        for field, value in values.items():
            if field not in fields:
                raise InputError(f"{name} is a {kind}, which has no field {field!r}. It has: {', '.join(fields)}")
            offset, its = fields[field]
            data = self._bytes(f"{name}[{field!r}]", its, value, place)
            if offset + len(data) > min((at for at, _ in fields.values() if at > offset), default=size):
                raise InputError(f"{name}[{field!r}] has type {its}, which is smaller than the {len(data)} bytes given")
            packed[offset : offset + len(data)] = data
        return bytes(packed)
