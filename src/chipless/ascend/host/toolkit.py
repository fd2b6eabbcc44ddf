"""What a program's own build expects of Huawei's toolkit: compilers, CMake files, ACL headers and libraries."""

import json
import os
import platform
import shutil
import sys
from collections.abc import MutableMapping
from pathlib import Path

from chipless.ascend.host import library
from chipless.ascend.host.cc.command import VENDOR_LIBRARIES
from chipless.ascend.host.library import INCLUDE, TOOLKIT
from chipless.runtime import protocol
from chipless.toolchain import cache, command_lines, compiler, native

STAND_IN = Path(__file__).with_name("acl.cpp")
LIBRARY = Path("lib64", "libascendcl.so")

_HEADERS = ("acl", "runtime")
_COMPILERS = ("bisheng", "ccec")
_CMAKE = Path(__file__).with_name("cmake")
_PARTS = ("acl_compilation.h", "acl_arguments.h", "acl_graphs.h")
_KERNEL_CMAKE = Path("tikcpp", "ascendc_kernel_cmake")
_KERNEL_CMAKE_PARENTS = ("", "tools", "compiler", f"{platform.machine()}-linux")
"""Releases of CANN differ, and projects look in one or another."""
_TILING_HEADERS = ("tiling/tiling_api.h", library.TILING_STRUCTS)
_ONLY_FOR_BISHENG = (
    '#error "chipless: only its own compiler has the tiling API. Build with CXX=bisheng in the environment, and with '
    'ASCEND_HOME_PATH set to a checkout of asc-devkit"\n'
)
_SET_UP_SCRIPTS = ("set_env.sh", "bin/setenv.bash")
_OTHER_NAMES_OF_HOME = ("ASCEND_TOOLKIT_HOME", "ASCEND_INSTALL_PATH")
HALVES = compiler.INCLUDE.with_name("runtime") / "halves.cpp"


def stand_in_flags(settings: dict[str, object]) -> list[str]:
    """Outside `chipless run`, the stand-in starts this Python as its server."""
    defines = {"CHIPLESS_PYTHON": json.dumps(sys.executable), "CHIPLESS_SETTINGS": json.dumps(json.dumps(settings))}
    return [f"-I{INCLUDE}", f"-I{protocol.INCLUDE}", *(f"-D{name}={value}" for name, value in defines.items())]


def stand_in_sources() -> list[Path]:
    headers = (path for each in _HEADERS for path in (INCLUDE / each).iterdir())
    return [STAND_IN, *map(STAND_IN.with_name, _PARTS), *protocol.INCLUDE.iterdir(), *headers]


def folder(checkout: Path | None = None) -> Path:
    """It is in the cache, since a build system remembers its compiler's path from one run to the next."""

    def build(draft: Path) -> list[Path]:
        flags, link = [*stand_in_flags({}), "-fvisibility=hidden"], [f"-soname={LIBRARY.name}"]
        (draft / LIBRARY.parent).mkdir()
        shutil.copyfile(native.library(STAND_IN, HALVES, flags=flags, link=link), draft / LIBRARY)
        for name in VENDOR_LIBRARIES - {"ascendcl"}:
            (draft / LIBRARY.with_name(f"lib{name}.so")).symlink_to(LIBRARY.name)
        for name in _HEADERS:
            shutil.copytree(INCLUDE / name, draft / "include" / name, copy_function=shutil.copyfile)
        (draft / "bin").mkdir()
        for script in (draft / "bin" / name for name in _COMPILERS):
            command_lines.write_compiler(script, "ascend")
        # CMake looks here, beside each bin folder on the PATH, and before it would find the checkout's own files.
        shutil.copytree(_CMAKE, draft / "cmake", copy_function=shutil.copyfile)
        for parent in _KERNEL_CMAKE_PARENTS:
            (place := draft / parent / _KERNEL_CMAKE).mkdir(parents=True)
            ours = os.path.relpath(draft / "cmake" / "ascendc.cmake", place)
            (place / "ascendc.cmake").write_text(f'include("${{CMAKE_CURRENT_LIST_DIR}}/{ours}")\n')
        # Not in include, where they would come before a checkout's own.
        shutil.copytree(TOOLKIT, draft / "host_include", copy_function=shutil.copyfile)
        for header in (draft / "host_include" / name for name in _TILING_HEADERS):
            header.parent.mkdir(exist_ok=True)
            header.write_text(_ONLY_FOR_BISHENG)
        for name in _SET_UP_SCRIPTS:
            (draft / name).write_text("# Projects source this. `chipless run` has set the variables already.\n")
        if checkout:
            (draft / "asc").symlink_to(checkout)
        return [Path(__file__), HALVES, *stand_in_sources(), *_CMAKE.iterdir(), *TOOLKIT.rglob("*.h")]

    return cache.cached(("ascend toolkit", STAND_IN, sys.executable, checkout), build)


def offer(environment: MutableMapping[str, str]) -> None:
    """Whatever the user has comes first. A checkout of asc-devkit is no installation, so it becomes a part of ours."""
    theirs = environment.get("ASCEND_HOME_PATH")
    checkout = (
        library.root_of([Path(theirs).absolute()]) if theirs and not Path(theirs, "include/acl").is_dir() else None
    )
    home = folder(checkout)
    environment["ASCEND_HOME_PATH"] = theirs if theirs and not checkout else str(home)
    if checkout or not theirs:
        for variable in _OTHER_NAMES_OF_HOME:
            environment.setdefault(variable, str(home))
        environment.setdefault("ASCENDC_CMAKE_DIR", str(home / _KERNEL_CMAKE))
    for variable, default, ours in (("PATH", os.defpath, home / "bin"), ("LIBRARY_PATH", "", home / LIBRARY.parent)):
        environment[variable] = os.pathsep.join(filter(None, [environment.get(variable, default), str(ours)]))
