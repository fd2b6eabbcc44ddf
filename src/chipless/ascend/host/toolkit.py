"""What a program's own build expects of Huawei's toolkit: the compilers, the ACL headers and the libraries."""

import json
import os
import shutil
import sys
from collections.abc import MutableMapping
from pathlib import Path

from chipless.ascend.host.cc.command import VENDOR_LIBRARIES
from chipless.ascend.host.front_end import INCLUDE
from chipless.runtime import protocol
from chipless.toolchain import cache, command_lines, compiler, native

STAND_IN = Path(__file__).with_name("acl.cpp")
LIBRARY = Path("lib64", "libascendcl.so")

_HEADERS = ("acl", "runtime")
_COMPILERS = ("bisheng", "ccec")
HALVES = compiler.INCLUDE.with_name("runtime") / "halves.cpp"


def stand_in_flags(settings: dict[str, object]) -> list[str]:
    """Outside `chipless run`, the stand-in starts this Python as its server."""
    defines = {"CHIPLESS_PYTHON": json.dumps(sys.executable), "CHIPLESS_SETTINGS": json.dumps(json.dumps(settings))}
    return [f"-I{INCLUDE}", f"-I{protocol.INCLUDE}", *(f"-D{name}={value}" for name, value in defines.items())]


def stand_in_sources() -> list[Path]:
    return [STAND_IN, *protocol.INCLUDE.iterdir(), *(path for each in _HEADERS for path in (INCLUDE / each).iterdir())]


def folder() -> Path:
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
        return [Path(__file__), HALVES, *stand_in_sources()]

    return cache.cached(("ascend toolkit", STAND_IN, sys.executable), build)


def offer(environment: MutableMapping[str, str]) -> None:
    """Whatever the user has comes first."""
    home = folder()
    environment.setdefault("ASCEND_HOME_PATH", str(home))
    for variable, default, ours in (("PATH", os.defpath, home / "bin"), ("LIBRARY_PATH", "", home / LIBRARY.parent)):
        environment[variable] = os.pathsep.join(filter(None, [environment.get(variable, default), str(ours)]))
