"""Builds a kernel for one of a core's five threads."""

import functools
import os
import re
import shutil
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from chipless.report.errors import CompileError
from chipless.tensix.chips import COMPUTE_ROLES, Chip, Role
from chipless.tensix.host import c_library, extras, headers, riscv, wheel_functions
from chipless.tensix.model import matrix_unit, vector_unit
from chipless.tensix.model.configuration import Build
from chipless.toolchain import cache, compiler, images, overlays, precompiled, sources
from chipless.toolchain.images import Image
from chipless.toolchain.lines import Ownership
from chipless.toolchain.recipes import Source

# Pointers and size_t have 32 bits on the chip, so kernels cast and narrow them to uint32_t freely.
_LANGUAGE = [headers.STANDARD, "-fms-extensions", "-Wno-c++11-narrowing"]
_AS_LENIENT_AS_GCC = ["-Wno-invalid-constexpr", "-Wno-missing-template-arg-list-after-template-kw"]
# Full debug information holds the values of template arguments, and clang cannot read back those that are structs.
_LINES_ONLY = ["-gline-tables-only", "-gno-column-info"]
_FRONT_END = (*_LANGUAGE, *_AS_LENIENT_AS_GCC, *_LINES_ONLY)
# tt-metal's headers bring these to every kernel.
_STANDARD_HEADERS = (
    *("algorithm", "array", "cstddef", "cstdint", "cstring", "limits", "optional", "string_view", "sys/types.h"),
    *("tuple", "type_traits", "utility"),
)
_STANDARD_MACROS = {
    "_LIBCPP_REMOVE_TRANSITIVE_INCLUDES": "1",
    "_LIBCPP_VERBOSE_ABORT(...)": "__builtin_trap()",  # There is no libc++ to link with.
}
_MOVER_MACROS = {Role.READER: "COMPILE_FOR_NCRISC", Role.WRITER: "COMPILE_FOR_BRISC"}
_ORDERING_INSTRUCTION = re.compile(r'"\s*(fence|nop)\b[^"]*"')
_ORDERING_ASSEMBLY = re.compile(
    rf"(\b(?:asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(\s*){_ORDERING_INSTRUCTION.pattern}"
)
_EARLY_ATTRIBUTE = re.compile(r"\[\] __attribute__\(\(always_inline\)\)(?= \()")
"""gcc takes one before a lambda's parameters."""
_IMAGE = "kernel"
_MOST_RECENT, _MOST_TEXTS = 256, 64
# With more builds than cores under way, a launch's last builds end together, and no core idles meanwhile.
_BUILDS_PER_CORE = 3
_CONSTANT = re.compile(r"(?m)^constexpr [^(\n]*$")
_NUMBERS = re.compile(r"(?<=[{< ])\d+(?:u|ull)?(?:, \d+u?)*(?=[,}>])")
_PLACE_OF_NUMBERS = re.compile(r"chipless_numbers_(\d+)")


class Recipe(NamedTuple):
    source: Source
    role: Role
    chip: Chip
    descriptors: str


class _Text(NamedTuple):
    """A kernel, preprocessed with placeholders for the numbers in its descriptors."""

    shared: str
    own: str
    whole: str
    inputs: set[str]


_texts: dict[Hashable, tuple[_Text, dict[str, str | None]]] = {}
"""Each with the digests of its inputs. A kernel is often built again with only other compile-time arguments."""
_recent: dict[Hashable, tuple[Build, dict[str, str | None]]] = {}
"""The builds that this process has read, each with the digests of its inputs apart from our own headers."""


def build_all(recipes: Sequence[Recipe]) -> list[Build]:
    digest, where = functools.cache(cache.digest), (cache.root(), repr(compiler.environment()))

    def key_of(recipe: Recipe) -> Hashable:
        return recipe.source, recipe.role, recipe.chip.name, recipe.descriptors, where

    def may_read_an_edit(recipe: Recipe) -> bool:
        names, plain = tuple(f"/{path.name}" for path in overlays.edited()), _recent.get(key_of(recipe))
        return bool(names) and (not plain or any(path.endswith(names) and found for path, found in plain[1].items()))

    recipes = [
        each._replace(source=overlays.overlaid(each.source)) if may_read_an_edit(each) else each for each in recipes
    ]
    keys = list(map(key_of, recipes))
    known = {
        key: found[0]
        for key in keys
        if (found := _recent.get(key)) and all(digest(path) == expected for path, expected in found[1].items())
    }
    if missing := {key: recipe for key, recipe in zip(keys, recipes, strict=True) if key not in known}:
        if len(_recent) > _MOST_RECENT:
            _recent.clear()
        build = functools.partial(_build, headers.folders(), digest)
        with ThreadPoolExecutor(_BUILDS_PER_CORE * len(os.sched_getaffinity(0))) as pool:
            pool.submit(matrix_unit.library)
            for key, (built, inputs) in zip(missing, pool.map(build, missing.values()), strict=True):
                known[key] = built
                if inputs is not None:
                    _recent[key] = built, inputs
    return [known[key] for key in keys]


def _build(ours: tuple[Path, ...], digest: cache.Digest, recipe: Recipe) -> tuple[Build, dict[str, str | None] | None]:
    source, role, chip, descriptors = recipe
    wheel = extras.wheel_folders(source.include, chip)
    builders = __file__, riscv.__file__, c_library.__file__, extras.__file__, wheel_functions.__file__
    digests = [cache.digest(file) for file in (source.path, *builders)]
    key = ("tensix", source, role, chip.name, descriptors, ours, digests, headers.STANDARD)

    template, numbers = _without_numbers(descriptors)
    text_key, texts = (source, role, chip.name, template, ours, repr(compiler.environment())), list[_Text]()

    def build_into(folder: Path) -> set[str]:
        known = _texts.get(text_key)
        if known and all(cache.digest(path) == expected for path, expected in known[1].items()):
            texts.append(known[0])
        else:
            texts.append(_preprocessed(recipe._replace(descriptors=template), ours, wheel, folder / "scratch"))
        _compile(texts[0], numbers, folder / _IMAGE)
        return texts[0].inputs

    try:
        folder = cache.cached(key, build_into, digest)
    except CompileError as error:
        if str(error).startswith(images.ENTRY_FILE):
            raise CompileError(f"{source.path.name} defines no kernel_main(), and no MAIN in NAMESPACE") from None
        raise CompileError(f"cannot build {source.path.name} for the {role} thread:\n{error}") from None
    image = Image.open(folder / _IMAGE)
    ownership = Ownership.of(source.path, (*source.include, *wheel), (*ours, compiler.home()))
    inputs, fixed = cache.inputs_of(folder), tuple(f"{each}/" for each in ours)
    if texts and inputs:
        if len(_texts) > _MOST_TEXTS:
            _texts.clear()
        _texts[text_key] = texts[0], inputs
    built = Build(image, ownership, vector_unit.library() if vector_unit.ENTRY_POINTS in image.library else b"")
    return built, inputs and {path: found for path, found in inputs.items() if not path.startswith(fixed)}


def _without_numbers(descriptors: str) -> tuple[str, list[str]]:
    """Only on lines that call no macro, so that the preprocessor could do nothing with them."""
    numbers: list[str] = []

    def set_aside(run: re.Match[str]) -> str:
        numbers.append(run[0])
        return f"chipless_numbers_{len(numbers) - 1}"

    return _CONSTANT.sub(lambda line: _NUMBERS.sub(set_aside, line[0]), descriptors), numbers


def _preprocessed(recipe: Recipe, ours: tuple[Path, ...], wheel: list[Path], scratch: Path) -> _Text:
    source, role, chip, descriptors = recipe
    scratch.mkdir()
    search, library = (*ours, *source.include, *wheel), _standard_library()
    (prelude := scratch / "descriptors.h").write_text(descriptors)

    def preprocess(added: extras.Extras) -> str:
        (scratch / headers.EXTRAS).write_text(added.after_compute)
        defines = _predefined(role, chip) | added.defines | dict(source.defines)
        flags = [headers.STANDARD, *source.overlay_flags, "-include", str(prelude)]
        flags += [f"-I{each}" for each in (scratch, *search)]
        return library.preprocess(source.path, [*flags, *(f"-D{name}={text}" for name, text in defines.items())])

    text = preprocess(extras.Extras({}, ""))
    if any(added := extras.wanted(text, (*ours, compiler.home()), wheel, role)):
        text = preprocess(added)
    ignored = (str(scratch), str(library.macros))
    inputs = {path for path in sources.inputs(text, search) if not path.startswith(ignored)}
    shutil.rmtree(scratch)
    text = _EARLY_ATTRIBUTE.sub("[]", text)
    if _ORDERING_INSTRUCTION.search(text):  # It is much the quicker search.
        text = _ORDERING_ASSEMBLY.sub(_without_assembly, text)
    text += riscv.helpers_for(text)
    folders = tuple(f"{folder}/" for folder in (*ours, compiler.home()))
    return _Text(*precompiled.hoist(text, lambda file: file.startswith(folders)), text, inputs)


def shared_parts() -> None:
    """Build what every program needs."""
    _standard_library()
    headers.generated()
    matrix_unit.library()


def _standard_library() -> precompiled.Standard:
    return precompiled.standard(_STANDARD_HEADERS, _STANDARD_MACROS, _FRONT_END)


def _compile(text: _Text, numbers: list[str], stem: Path) -> None:
    def compile_with(template: str, header: Iterable[str]) -> None:
        filled = _PLACE_OF_NUMBERS.sub(lambda place: numbers[int(place[1])], template)
        images.build(filled, "kernel_main", stem, language=[*_FRONT_END, *header], by_value=True, lower=riscv.lower)

    library = _standard_library()
    try:
        compile_with(text.own, precompiled.header(text.shared, [*_FRONT_END, *library.flags]))
    except CompileError:  # A macro may have put the kernel's own names into our headers. An error reads better too.
        compile_with(text.whole, library.flags)


def saved(text: str, name: str) -> Path:
    """A file for a kernel that was given as text. It is in the cache, so that its build is found again."""

    def write(folder: Path) -> list[Path]:
        (folder / f"{name}.cpp").write_text(text, errors="surrogateescape")
        return []

    return cache.cached(("tensix source", text, name), write) / f"{name}.cpp"


def _without_assembly(statement: re.Match[str]) -> str:
    """A fence invalidates the cache. Unlike an `if`, a `switch` cannot take over the kernel's next `else`."""
    return "switch (chipless_fence(), 0) default: " * (statement[2] == "fence") + statement[1] + '""'


def _predefined(role: Role, chip: Chip) -> dict[str, str]:
    macros = dict.fromkeys((f"ARCH_{chip.name.upper()}", "KERNEL_BUILD", "TENSIX_FIRMWARE"), "1")
    if role in _MOVER_MACROS:
        return macros | {_MOVER_MACROS[role]: "1"}
    thread = role.upper()
    return macros | {
        f"UCK_CHLKC_{thread}": "1",
        f"TRISC_{thread}": "1",
        "COMPILE_FOR_TRISC": str(COMPUTE_ROLES.index(role)),
    }
