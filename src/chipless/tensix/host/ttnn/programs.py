"""Makes a plan of a program, from what stand_in.cpp says of it and from the headers that tt-metal wrote."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from chipless.report import Error
from chipless.tensix.chips import COMPUTE_ROLES, L1_ALIGNMENT, MEMORY_MAP, Coordinates, Role
from chipless.tensix.host import descriptors
from chipless.tensix.host.arguments import Arguments
from chipless.tensix.host.build import Recipe, build_all, saved
from chipless.tensix.model import matrix_unit
from chipless.tensix.model.configuration import (
    Build,
    CircularBuffer,
    ComputeSettings,
    CorePlan,
    PlacedRing,
    Plan,
    ThreadPlan,
)
from chipless.tensix.model.formats import BY_CODE, FLOAT32, RING_FORMAT_NAMES, only_float16
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.memories import Allocation
from chipless.tensix.model.tile_shapes import TileShape
from chipless.toolchain import cache, overlays
from chipless.toolchain.recipes import Source

_ROLES = ((Role.WRITER,), (Role.READER,), COMPUTE_ROLES)
_OWN_HEADER = re.compile(r'^#include "((?:kernel_bindings|kernel_args|named_\w+)_generated\.h)"\n', re.MULTILINE)
_PREAMBLE = re.compile(r'^(?:#define TRISC_MATH|#include "defines_generated\.h"|void kernel_main\(\);)\n', re.MULTILINE)
_KERNEL_FILE = re.compile(r'\s*#include "(/[^"]+)"\s*')
_UNNEEDED = re.compile(r"#pragma once|#include <(?:array|tuple|cstdint)>")
_NO_FORMAT = 0xFF

Described = dict[str, Any]


class _Kernel(NamedTuple):
    name: str
    roles: tuple[Role, ...]
    noc: int
    settings: ComputeSettings
    views: dict[int, CircularBuffer]
    recipe: tuple[Source, str]


class Programs:
    """tt-metal names each kernel's folder by a hash of all that decides its build, so each is read once."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._folder = root, folder
        self._kernels: dict[str, _Kernel] = {}
        self._builds: dict[tuple[str, Role], Build] = {}

    def plan(
        self, grid: Grid, described: list[Described], cores: list[list[Any]], buffers: list[Allocation]
    ) -> tuple[Plan, list[str]]:
        """With the kernels' names, the one that computes first."""
        described = sorted((each for each in described if each["args"]), key=lambda each: -each["processor"])
        kernels = [self._kernel(grid, each) for each in described]
        wanted = [
            (each["folder"], role) for each, kernel in zip(described, kernels, strict=True) for role in kernel.roles
        ]
        built = {} if overlays.edited() else self._builds  # Those of a trial serve only once.
        built |= self._build(grid, [key for key in dict.fromkeys(wanted) if key not in built])
        plans: dict[Coordinates, CorePlan] = {}
        views: dict[Coordinates, dict[int, CircularBuffer]] = {}
        for each, kernel in zip(described, kernels, strict=True):
            corner = min(x for x, _, _ in each["args"]), min(y for _, y, _ in each["args"])
            for x, y, own in each["args"]:
                if max(len(own), len(each["common_args"])) > MEMORY_MAP.argument_words:
                    raise Error(f"{kernel.name} has more than {MEMORY_MAP.argument_words} runtime arguments")
                views[x, y] = kernel.views | views.get((x, y), {})
                tables = tuple(own), tuple(each["common_args"]), ()
                plans.setdefault((x, y), CorePlan()).threads |= {
                    role: ThreadPlan(wanted.index((each["folder"], role)), tables, corner, kernel.noc, kernel.settings)
                    for role in kernel.roles
                }
        in_l1 = [
            range(each.address, each.address + each.paging.bank_bytes) for each in buffers if not each.paging.in_dram
        ]
        for x, y, rings, offsets, values in (each for each in cores if each[2] or each[3]):
            plan = plans.setdefault((x, y), CorePlan())
            plan.semaphores = {MEMORY_MAP.semaphores + at: value for at, value in zip(offsets, values, strict=True)}
            for index, address, pages, page_size in rings:
                known = views.get((x, y), {}).get(index) or CircularBuffer(index, RING_FORMAT_NAMES[_NO_FORMAT], 0)
                view = CircularBuffer(index, known.format, page_size, known._tile)
                plan.rings[index] = PlacedRing(view, address, pages * page_size, any(address in at for at in in_l1))
        semaphores = max((at // L1_ALIGNMENT + 1 for each in cores for at in each[3]), default=0)
        builds = [built[key] for key in wanted]
        return Plan(grid, plans, builds, semaphores, matrix_unit.library()), [kernel.name for kernel in kernels]

    def _build(self, grid: Grid, keys: list[tuple[str, Role]]) -> dict[tuple[str, Role], Build]:
        recipes = [
            Recipe(source, role, grid.chip, header)
            for folder, role in keys
            for source, header in [self._kernels[folder].recipe]
        ]
        builds = {}
        for key, recipe, built in zip(keys, recipes, build_all(recipes), strict=True):
            is_saved = recipe.source.path.is_relative_to(cache.root())  # Then what it includes is no mere library.
            builds[key] = built._replace(ownership=replace(built.ownership, libraries=())) if is_saved else built
        return builds

    def _kernel(self, grid: Grid, described: Described) -> _Kernel:
        if (key := described["folder"]) not in self._kernels:
            self._kernels[key] = self._read(grid, described)
        return self._kernels[key]

    def _read(self, grid: Grid, described: Described) -> _Kernel:
        folder = next((self._folder / "cache").glob(f"*/kernels/{described['folder']}"))
        roles, tables = _ROLES[described["processor"]], (folder / "chlkc_descriptors.h").read_text()
        entry = (folder / ("chlkc_math.cpp" if Role.MATH in roles else "kernel_includes.hpp")).read_text()
        own = _UNNEEDED.sub("", "".join((folder / name).read_text() for name in _OWN_HEADER.findall(entry)))
        if re.search(r"DFBBindingToken\b(?!<)", own):  # Until 0.81, it was no template.
            described["defines"]["CHIPLESS_PLAIN_TOKENS"] = "1"
        path, name = self._source(_PREAMBLE.sub("", _OWN_HEADER.sub("", entry)), described["folder"])
        defines = {macro: re.sub(r"\\?\n", " ", text) for macro, text in described["defines"].items()}
        noc = int(defines.pop("NOC_INDEX", 0))
        include = (self._root, self._root / "ttnn", self._root / "ttnn" / "cpp", *map(self._real, described["include"]))
        views, settings = _views(tables), _settings(tables) if Role.MATH in roles else ComputeSettings()
        constants = Arguments(tuple(described["compile_args"]), dict(sorted(described["named_args"].items())))
        header = descriptors.header(grid, views, noc, settings, constants, own)
        return _Kernel(
            name, roles, noc, settings, views, (Source(path, include, tuple(sorted(defines.items()))), header)
        )

    def _source(self, text: str, key: str) -> tuple[Path, str]:
        """A kernel that was given as text, or whose entry tt-metal writes, needs a file that outlasts the run."""
        if whole := _KERNEL_FILE.fullmatch(text):
            return (path := self._real(whole[1])), path.stem
        name = key.partition("/")[0]
        if first := _KERNEL_FILE.match(text):
            text = f'#line 1 "<generated>"\n#include "{self._real(first[1])}"\n{text[first.end() :]}'
        return saved(text, name), name

    def _real(self, path: str) -> Path:
        return Path(path.replace(str(self._folder / "root"), str(self._root), 1))


def _table(tables: str, name: str) -> list[int]:
    if not (found := re.search(rf"\b{name}\[\d+\] = \{{([^}}]*)", tables)):
        raise Error(f"chipless does not understand this build of ttnn: its kernels have no table {name}")
    return list(map(int, re.findall(r"\d+", found[1])))


def _views(tables: str) -> dict[int, CircularBuffer]:
    names = ("src_format", "tile_face_r_dim", "num_faces_r_dim", "num_faces_c_dim")
    rows = enumerate(zip(*(_table(tables, f"unpack_{name}") for name in names), strict=True))
    return {
        index: CircularBuffer(index, RING_FORMAT_NAMES.get(code, RING_FORMAT_NAMES[_NO_FORMAT]), 0, TileShape(*shape))
        for index, (code, *shape) in rows
        if code != _NO_FORMAT
    }


def _settings(tables: str) -> ComputeSettings:
    if not (fidelity := re.search(r"MATH_FIDELITY = \D*(\d+)", tables)):
        raise Error("chipless does not understand this build of ttnn: its kernels have no MATH_FIDELITY")
    formats = enumerate(zip(_table(tables, "unpack_src_format"), _table(tables, "unpack_dst_format"), strict=True))
    whole = frozenset(index for index, pair in formats if pair == (FLOAT32.code, FLOAT32.code))
    wide, approximate = (f"{name} = true" in tables for name in ("DST_ACCUM_MODE", "APPROX"))
    halves = only_float16(BY_CODE[code] for code in _table(tables, "unpack_dst_format") if code in BY_CODE)
    return ComputeSettings(int(fidelity[1]) or 1, wide, "DstSync::SyncFull" in tables, whole, approximate, halves)
