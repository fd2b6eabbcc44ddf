"""What a program and its build expect of ROCm: hipcc, CMake's files, the headers and the runtime library."""

import json
import os
import shutil
import sys
from collections.abc import MutableMapping
from pathlib import Path

from chipless.amd.binary.build import HOST_TARGET, INCLUDE
from chipless.amd.chips import CHIPS, GFX942
from chipless.runtime import protocol
from chipless.toolchain import cache, compiler, native
from chipless.toolchain.command_lines import write_compiler

LIBRARY = Path("lib", "libamdhip64.so.7")
HALVES = Path("lib", "halves.o")
"""Converts 16-bit floats in host code, which older releases of libgcc cannot."""
TARGET_VARIABLE = "HCC_AMDGPU_TARGET"
"""Where hipcc looks for the chip, if no flag names one."""
USUAL_ROCM = Path("/opt/rocm")

_STAND_IN = Path(__file__).with_name("stand_in") / "library.cpp"
_HALVES = compiler.INCLUDE.with_name("runtime") / "halves.cpp"
_ALIASES = {
    "libamdhip64.so.5": "libamdhip64.so.5",
    "libamdhip64.so.6": "libamdhip64.so.6",
    "plain.so": "libamdhip64.so",
    "libhiprtc.so.6": "libhiprtc.so.6",
    "libhiprtc.so.7": "libhiprtc.so.7",
    "libhiprtc.so": "libhiprtc.so",
}
"""Empty libraries, and the name that each answers to. Each leads on to the stand-in."""
_VERSIONS = _STAND_IN.with_name("versions.map")
_CMAKE, _HIPCONFIG = Path(__file__).with_name("cmake"), Path(__file__).with_name("hipconfig")
_CLANG = Path("llvm", "bin", "clang++")
"""hipcc again. CMake refuses a compiler of that name."""


def folder() -> Path:
    """It is in the cache, since a build system remembers its compiler's path from one run to the next."""

    def build(draft: Path) -> list[Path]:
        (lib := draft / LIBRARY.parent).mkdir()
        flags = [f"-I{INCLUDE}", f"-I{protocol.INCLUDE}", f"-DCHIPLESS_PYTHON={json.dumps(sys.executable)}"]
        link = [f"--version-script={_VERSIONS}", "-znodelete", "-rpath=$ORIGIN"]
        stand_in = native.library(
            _STAND_IN, _HALVES, flags=[*flags, "-O1", "-fvisibility=hidden"], link=[*link, f"-soname={LIBRARY.name}"]
        )
        shutil.copyfile(stand_in, draft / LIBRARY)
        for name, soname in _ALIASES.items():
            compiler.link([draft / LIBRARY], lib / name, [*link, f"-soname={soname}"])
        freestanding = f"-resource-dir={compiler.home() / 'lib'}", "-ffreestanding", "-fvisibility=hidden", "-fPIC"
        compiler.run(["clang", *HOST_TARGET, *freestanding, "-O2", "-c", str(_HALVES), "-o", str(draft / HALVES)])
        (lib / "libamdhip64.so").symlink_to(LIBRARY.name)
        shutil.copytree(INCLUDE, draft / "include", copy_function=shutil.copyfile)
        shutil.copytree(_CMAKE, lib / "cmake", copy_function=shutil.copyfile)
        _write_programs(draft)
        sources = [*_STAND_IN.parent.iterdir(), _STAND_IN.parent.with_name("image_size.h"), *protocol.INCLUDE.iterdir()]
        return [Path(__file__), _HALVES, *sources, _HIPCONFIG, *_CMAKE.rglob("*.cmake"), *INCLUDE.rglob("*.h")]

    return cache.cached(("hip toolkit", _STAND_IN, sys.executable), build)


def _write_programs(home: Path) -> None:
    (home / _CLANG.parent).mkdir(parents=True)
    for script in (home / "bin" / "hipcc", home / _CLANG):
        write_compiler(script, "amd")
    enumerator = f'#!/bin/sh\necho "${{{TARGET_VARIABLE}:-{GFX942.name}}}" | tr , "\\n"\n'
    for name, text in (("hipconfig", _HIPCONFIG.read_text()), ("rocm_agent_enumerator", enumerator)):
        (script := home / "bin" / name).write_text(text)
        script.chmod(0o755)


def libraries() -> list[Path]:
    home = folder()
    return [home / LIBRARY, *(home / LIBRARY.with_name(name) for name in _ALIASES)]


def offer(environment: MutableMapping[str, str], chip: str | None) -> None:
    """Whatever the user has comes first."""
    home, path = folder(), environment.get("PATH", os.defpath)
    if chip in CHIPS:
        environment.setdefault(TARGET_VARIABLE, chip)
    if not (shutil.which("hipcc", path=path) or (USUAL_ROCM / "bin" / "hipcc").exists()):
        environment.setdefault("HIPCXX", str(home / _CLANG))
        environment.setdefault("HIP_PATH", str(home))
    environment["PATH"] = os.pathsep.join([path, str(home / "bin")])
    environment["LIBRARY_PATH"] = os.pathsep.join(filter(None, [environment.get("LIBRARY_PATH"), str(home / "lib")]))
