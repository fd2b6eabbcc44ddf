"""Builds a kernel once for each kind of core that runs it."""

import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from chipless.ascend.chips import CoreKind, TaskType
from chipless.ascend.host import address_spaces, arithmetic, dialect, divisions, library, operators, structs
from chipless.ascend.host.front_end import HEADER_FOLDERS, FrontEnd, added_headers
from chipless.ascend.host.structs import Structs
from chipless.ascend.host.units import Unit
from chipless.report.errors import CompileError, InputError
from chipless.toolchain import cache, compiler, images, local_variables
from chipless.toolchain.channel import Lasting
from chipless.toolchain.images import Image
from chipless.toolchain.lines import Ownership
from chipless.toolchain.recipes import Source

DEVICE_LANGUAGE = (*local_variables.FLAGS, images.TELL_CALLS_APART)
_FACTS, _TEXT = "kernel.json", "kernel.z"


@dataclass(frozen=True)
class Recipe:
    source: Source
    name: str | None
    default_task_type: TaskType | None


@dataclass(frozen=True, eq=False)
class Build(Lasting):
    name: str
    task_type: TaskType
    has_scheduler: bool
    parameter_names: list[str]
    images: dict[CoreKind, Image]
    ownership: Ownership
    library: Path | None
    """The root of Huawei's AscendC headers, if it was built on them."""


@dataclass(frozen=True)
class Interface:
    """What only a launch from Python needs to know."""

    compressed_text: bytes
    live_tilings: list[str]
    untold_keys: list[str]

    @cached_property
    def structs(self) -> Structs:
        return Structs.of(self.compressed_text, self.live_tilings)


def ownership_of(source: Path, include: Iterable[Path], root: Path | None, generated: Iterable[str]) -> Ownership:
    headers = [root / "include", root / "impl"] if root else []
    return Ownership.of(source, [*include, *headers], (*HEADER_FOLDERS, compiler.home(), *map(Path, generated)))


def lowered(ir: str) -> str:
    return divisions.guard(local_variables.check(arithmetic.count(address_spaces.renumber(ir))))


def build(recipe: Recipe) -> tuple[Build, Interface]:
    source = recipe.source
    root = library.find(source.include)
    decisive_files = (source.path, *sorted(Path(__file__).parent.glob("*.py")))
    generated = added_headers(root), operators.definitions(source.path)
    key = ("ascend", recipe, generated, HEADER_FOLDERS, [cache.digest(file) for file in decisive_files])
    folder = cache.cached(key, lambda folder: _build_into(folder, recipe))
    facts = json.loads((folder / _FACTS).read_text())
    task_type = TaskType[facts["task_type"]]
    built = Build(
        facts["name"],
        task_type,
        facts["has_scheduler"],
        facts["parameter_names"],
        {kind: Image.open(folder / kind) for kind in task_type.kinds},
        ownership_of(source.path, source.include, root, facts["generated"]),
        root,
    )
    return built, Interface((folder / _TEXT).read_bytes(), facts["live_tilings"], facts["untold_keys"])


def _build_into(folder: Path, recipe: Recipe) -> set[str]:
    source, scratch = recipe.source, folder / "scratch"
    front_end = FrontEnd(source.path, source.include, dict(source.defines), scratch, source.overlay_flags)
    live: dict[CoreKind, list[str]] = {}

    def build_for(kind: CoreKind) -> set[str]:
        is_first = kind is first_kind and task_type is not TaskType.MIX_1_1
        unit = first if is_first else front_end.preprocess(kind, task_type)
        cpp = dialect.to_cpp(unit.own)

        def lower(ir: str) -> str:
            live[kind] = structs.live_tilings(ir)
            return lowered(ir)

        def compile_(text: str, flags: list[str]) -> None:
            images.build(text, name, folder / kind, language=[*DEVICE_LANGUAGE, *flags], lower=lower)

        unit.compile(cpp, compile_, front_end.shared)
        if kind is task_type.kinds[-1]:
            (folder / _TEXT).write_bytes(structs.compressed(replace(unit, own=cpp)))
        return set() if is_first else front_end.inputs(unit)

    guess, name = recipe.default_task_type or TaskType.VECTOR, recipe.name or "a kernel"
    try:
        first = front_end.preprocess(first_kind := guess.kinds[-1], guess)
        definition = _choose(recipe, first)
        task_type = definition.task_type or recipe.default_task_type or front_end.usual_task_type(first)
        name = recipe.name or definition.name
        with ThreadPoolExecutor() as pool:
            inputs = front_end.inputs(first).union(*pool.map(build_for, task_type.kinds))
    except CompileError as error:
        if str(error).startswith(images.ENTRY_FILE):
            raise InputError(_not_an_instance(name, definition)) from None
        raise CompileError(f"cannot build {name} from {source.path.name}:\n{front_end.explained(error)}") from None
    facts = {
        "name": name,
        "task_type": task_type.name,
        "has_scheduler": definition.has_scheduler,
        "parameter_names": definition.parameter_names,
        "live_tilings": live[task_type.kinds[-1]],
        "untold_keys": operators.untold_keys(first.own[definition.span], dict(source.defines).get("TILING_KEY_VAR")),
        "generated": [str(scratch), str(front_end.added)],
    }
    (folder / _FACTS).write_text(json.dumps(facts))
    shutil.rmtree(scratch)
    return inputs


def _not_an_instance(name: str, definition: dialect.Definition) -> str:
    if "<" in name:
        return f"{name} is no instance of the kernel {definition.name}. Check its template arguments and namespace"
    return f'{name} is a template, is overloaded or is in a namespace. Name one function, as in "ops::{name}<float>"'


def _choose(recipe: Recipe, unit: Unit) -> dialect.Definition:
    defined = {definition.name: definition for definition in dialect.kernels(unit.own)}
    if recipe.name is None and len(defined) == 1:
        return next(iter(defined.values()))
    wanted = (recipe.name or "").partition("<")[0].rpartition("::")[2].strip()
    if wanted in defined:
        return defined[wanted]
    # A syntax error can hide a kernel, and is then the thing to report.
    unit.compile(
        dialect.to_cpp(unit.own), lambda text, flags: compiler.compile_preprocessed(text, [*flags, "-fsyntax-only"])
    )
    offered = f"It defines: {', '.join(defined)}" if defined else "It defines no __global__ function"
    problem = f"has no kernel named {recipe.name!r}" if recipe.name else "needs the name of a kernel"
    raise InputError(f"{recipe.source.path.name} {problem}. {offered}")
