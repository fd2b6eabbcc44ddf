"""Preprocesses a source file as the Ascend compiler would, on Huawei's AscendC headers if there are any, or on ours."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from chipless.ascend.chips import CoreKind, TaskType
from chipless.ascend.host import address_spaces, library, operators, tiling_definitions
from chipless.ascend.host.library import INCLUDE, TOOLKIT
from chipless.ascend.host.units import Unit
from chipless.ascend.instructions import INTRINSICS
from chipless.report.errors import CompileError
from chipless.toolchain import cache, compiler, sources

HEADER_FOLDERS = (INCLUDE, compiler.INCLUDE)
LANGUAGE = ("-Wno-missing-template-arg-list-after-template-kw", "-Wno-c++11-narrowing", *address_spaces.FLAGS)
"""The maker's compiler is an older clang, which accepts what those two warnings refuse."""

_PREDEFINED = {"__CCE__": "1", "__CCE_AICORE__": "220", "__NPU_ARCH__": "2201"}
_PREDEFINED_BY_CORE = {
    CoreKind.CUBE: {"__DAV_C220_CUBE__": "1", "__DAV_CUBE__": "1"},
    CoreKind.VECTOR: {"__DAV_C220_VEC__": "1", "__DAV_VEC__": "1"},
}
_PARTS_OF_SUBSET = (
    *library.ENTRANCES[1:],
    *("kernel_tensor.h", "kernel_tpipe.h", "kernel_common.h", "kernel_utils.h", "kernel_operator_intf.h"),
)
_RUNTIME_HEADERS = (
    *("acl/acl.h", "acl/acl_base.h", "acl/acl_rt.h", "acl/acl_mdl.h", "acl/acl_rt_compile.h"),
    *("runtime/rt.h", "runtime/rt_ffts.h"),
)
_NAMES_THE_CUBE = re.compile(
    r"\b(?:Mmad\w*|Fixpipe|LoadData\w*|MatmulImpl|KfcCommClient|MatmulType|mad|asc_mmad\w*)\s*[(<]"
)
_BEYOND_SUBSET = re.compile(
    r"'(?:lib/|adv_api/|basic_api/|c_api/|tiling/|kernel_)[^']*' file not found|in namespace 'AscendC'"
    r"|(?:undeclared identifier|unknown type name|no template named) '(?:[A-Z]+[a-z]|matmul')"
)


def added_headers(root: Path | None) -> Path:
    """A folder of the headers that come before all others. Its path is in precompiled headers, so it must last."""
    generated = "\n".join([*address_spaces.declarations(), *INTRINSICS.declarations(), ""])

    def build(folder: Path) -> list[Path]:
        _write_added(folder, root)
        (folder / "cce_generated.h").write_text(generated)
        ours = (__file__, library.__file__, tiling_definitions.__file__)
        return [*map(Path, ours), *(library.decisive_files(root) if root else ())]

    names = root and (library.header_names(root), sorted(TOOLKIT.rglob("*.h")))
    return cache.cached(("ascend added headers", INCLUDE, root, names, generated), build)


def _write_added(folder: Path, root: Path | None) -> None:
    """A real installation's runtime would not match ours."""
    files = library.added_files(root) if root else _added_to_subset()
    ours = {name: INCLUDE / name for name in _RUNTIME_HEADERS}
    ours |= {str(path.relative_to(TOOLKIT)): path for path in TOOLKIT.rglob("*.h") if root}
    for name, text in (files | {name: f'#include "{path}"\n' for name, path in ours.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8", "surrogateescape")


@dataclass
class FrontEnd:
    source: Path
    include: tuple[Path, ...]
    defines: Mapping[str, str]
    scratch: Path
    overlay_flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.library = library.find(self.include)
        self._library_folders = tuple(f"{self.library}/{part}/" for part in ("include", "impl") if self.library)
        self.host_structs = operators.definitions(self.source)
        self.defines = operators.type_macros(self.defines) | dict(self.defines)
        self.added = added_headers(self.library)
        self.scratch.mkdir(exist_ok=True)
        (self.scratch / "chipless_defines.h").write_text(self._macros(), "utf-8")

    @property
    def _search(self) -> tuple[Path, ...]:
        if not self.library:
            return (*HEADER_FOLDERS, *self.include, TOOLKIT)
        return (*self.include, *library.search_path(self.library), *HEADER_FOLDERS)

    @property
    def _provided(self) -> tuple[str, ...]:
        """The folders of what comes with the maker's compiler."""
        return (*(f"{each}/" for each in (*HEADER_FOLDERS, compiler.home(), self.added)), *self._library_folders)

    @property
    def shared(self) -> tuple[str, ...]:
        """The folders whose headers other kernels are likely to include too."""
        return (*self._provided, *(f"{each}/" for each in self.include if not self.source.is_relative_to(each)))

    def preprocess(
        self,
        kind: CoreKind,
        task_type: TaskType,
        *,
        prelude: Iterable[Path] = (),
        macros: Iterable[str] = (),
        parsing: Iterable[str] = (),
    ) -> Unit:
        """The caller's macros follow our headers, so that one named T or A leaves their templates alone."""
        headers = [INCLUDE / "cce.h", *prelude, *[INCLUDE / "ascendc" / "library.h"] * bool(self.library)]
        forced = [word for each in (*headers, self.scratch / "chipless_defines.h") for word in ("-include", str(each))]
        defines = _PREDEFINED | _PREDEFINED_BY_CORE[kind]
        if self.library and self.source.suffix == ".asc":
            defines["__NPU_DEVICE__"] = "1"
        if task_type is TaskType.MIX_1_1:
            defines["__MIX_CORE_AIC_RATION__"] = "1"
        parsing, search = [*LANGUAGE, *parsing], (self.added, *self._search)
        flags = [*forced, *parsing, *macros, *self.overlay_flags]
        text = compiler.preprocess(self.source, include=search, defines=defines, language=flags)
        unit = Unit.split(text, self._provided, bool(self.library), parsing)
        own = operators.with_tiling_structs(unit.own, unit.runs, self.source, self.host_structs, self.defines)
        return replace(unit, own=operators.with_workspaces(own))

    def inputs(self, unit: Unit) -> set[str]:
        """What decided the text. To try each of the library's includes in each folder would take many seconds."""
        files = {os.path.normpath(file) if file.startswith(self._library_folders) else file for file in unit.files}
        theirs = {file for file in files if file.startswith(self._library_folders)}
        ours = sources.inputs("".join(f'# 1 "{file}"\n' for file in files - theirs), self._search)
        names = {"impl", "include", "utils", *(file.rpartition("/")[2] for file in theirs)} if theirs else ()
        shadows = {f"{folder}/{name}" for folder in self.include for name in names}
        found = ours | shadows | set(map(sources.unescaped, theirs))
        return {path for path in found if not path.startswith((f"{self.scratch}/", f"{self.added}/"))}

    def usual_task_type(self, unit: Unit) -> TaskType:
        """For a kernel that states none. On a vector core, Huawei's headers would skip the cube's work in silence."""
        return TaskType.MIX_1_2 if self.library and _NAMES_THE_CUBE.search(unit.own) else TaskType.VECTOR

    def explained(self, error: CompileError) -> str:
        text = address_spaces.named(str(error))
        if macro := re.search(r"(?:identifier|type name) '(DTYPE_\w+)'", text):
            return (
                f"{text}\nAn operator's build defines {macro[1]} as that array's type. Define it, as half for example."
            )
        if "that its source does not define" in text:
            return f"{text}\nIf another file defines them, build both with `chipless ascend cc -dc`."
        if not self.library and _BEYOND_SUBSET.search(text):
            return (
                f"{text}\nIf that is a part of AscendC, it lies beyond chipless's own subset. Clone "
                "https://gitcode.com/cann/asc-devkit, and set ASCEND_HOME_PATH to its folder, or pass it with "
                "include= or -I."
            )
        return text

    def _macros(self) -> str:
        lines = [f"#define {name} {text}" for name, text in self.defines.items()]
        lines += ["#ifndef TILING_KEY_VAR", f"#define TILING_KEY_VAR {operators.NO_KEY}", "#endif"]
        if any(text.startswith("DT_") for text in self.defines.values()):
            lines.append('#include "kernel_type.h"')
        if self.host_structs.structs:
            lines += [f'#include "{library.TILING_STRUCTS}"', operators.STRUCTS_GO_HERE]
        return "\n".join(lines) + "\n"


def _added_to_subset() -> dict[str, str]:
    """The library's tiling structs serve only its high-level API, so we have none."""
    included = dict.fromkeys(_PARTS_OF_SUBSET, "kernel_operator.h")
    included |= {library.TEMPLATE_KEYS: "ascendc/template_keys.h", "kernel_type.h": "ascendc/data_types.h"}
    return {name: f'#include "{INCLUDE / target}"\n' for name, target in included.items()} | {
        library.TILING_STRUCTS: ""
    }
