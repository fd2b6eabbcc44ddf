"""Finds Huawei's own AscendC headers, and supplies the files that their installation would have added."""

import itertools
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from chipless.ascend.host import tiling_definitions

INCLUDE = Path(__file__).parents[1] / "include"
TOOLKIT = INCLUDE / "toolkit"
"""Our stand-ins for the headers of CANN that Huawei's library includes."""
_ROOTS = ("", "asc", f"{platform.machine()}-linux/asc", "compiler/asc")
_PARTS = ("include", "impl", "tikcpp", "ascendc")
_SEARCHED = (
    *("impl/adv_api", "impl/basic_api", "impl/c_api", "impl/utils", "", "include", "include/adv_api"),
    *("include/basic_api", "include/c_api", "include/utils"),
)
_LINKS = "impl/adv_api/cmake/kernel_headers.cmake"
_LINK = re.compile(r"CREATE_LINK\s+(\S+)\s+\S*/asc/include/adv_api/(\S+)")
ENTRANCES = ("kernel_operator.h", "kernel_basic_intf.h", "kernel_vec_intf.h", "kernel_cube_intf.h")
TEMPLATE_KEYS = "ascendc/host_api/tiling/template_argument.h"
TILING_STRUCTS = "kernel_tiling/kernel_tiling.h"


def find(include: Iterable[Path]) -> Path | None:
    home = [Path(folder).absolute() for folder in [os.environ.get("ASCEND_HOME_PATH")] if folder]
    return root_of([*include, *home])


def root_of(folders: Iterable[Path]) -> Path | None:
    """The root of a checkout or an installation that one of these folders is, or is a header folder of."""
    for folder in folders:
        bases = [folder, *(each.parent for each in (folder, *folder.parents[:2]) if each.name in _PARTS)]
        for root in (base / part for base in bases for part in _ROOTS):
            if os.path.isfile(root / "include/kernel_operator.h") and os.path.isdir(root / "impl/basic_api"):  # noqa: PTH112, PTH113  These never raise.
                return root.resolve()
    return None


def search_path(root: Path) -> list[Path]:
    return [root / part for part in _SEARCHED]


def header_names(root: Path) -> list[str]:
    """With the contents of `decisive_files`, these decide the added files."""
    walks = (*os.walk(root / "include/adv_api"), *itertools.islice(os.walk(root / "impl/basic_api"), 1))
    return sorted(f"{folder}/{name}" for folder, _, names in walks for name in names)


def decisive_files(root: Path) -> list[Path]:
    return [root / _LINKS, *(root / "include/adv_api").rglob("*tilingdata.h")]


def added_files(root: Path) -> dict[str, str]:
    """The text of each. An installation has most of them as links, which a checkout only lists."""
    advanced = root / "include" / "adv_api"
    real = {str(path.relative_to(advanced)): path for path in advanced.rglob("*.h")}
    aliases: dict[str, Path] = {}
    for listing in root.glob(_LINKS):
        for target, name in _LINK.findall(listing.read_text("latin-1")):
            target = os.path.normpath(Path(name).parent / target)
            inside = (key for key in real if key == target or key.startswith(f"{target}/"))
            aliases |= {name + key[len(target) :]: real[key] for key in inside}
    paths = {f"lib/{name}": path for name, path in (real | aliases).items()}
    paths |= {f"tiling/{name}": path for name, path in real.items() if "tiling" in path.name}
    paths |= {prefix + name: path for prefix in ("", "adv_api/") for name, path in aliases.items()}
    basic = root / "impl" / "basic_api"
    paths |= {f"impl/{path.relative_to(basic)}": path for path in (*basic.glob("*.h"), *basic.glob("dav_c220/*.h"))}
    paths[TEMPLATE_KEYS] = root / "include/utils/tiling/template_argument.h"
    files = {name: f'#include "{path}"\n' for name, path in paths.items()}
    for name in (*ENTRANCES, *(f"basic_api/{each}" for each in ENTRANCES[1:])):
        files[name] = f'#include_next <{name}>\n#include "ascendc/operator_macros.h"\n'
    structs = tiling_definitions.read(sorted(advanced.rglob("*tilingdata.h"))).structs
    defined = tiling_definitions.to_cpp(structs, structs)
    exported = "".join(f"using AscendC::tiling::{name};\n" for name in structs)
    files[TILING_STRUCTS] = f"#pragma once\nnamespace AscendC::tiling {{ {defined} }}\n{exported}"
    files["kernel_tiling.h"] = f'#include "{TILING_STRUCTS}"\n'
    return files
