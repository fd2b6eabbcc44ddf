"""Compiles and links a host program against our headers. All that is not ours on the command line goes to clang."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from chipless.report.errors import InputError, choice
from chipless.runtime import protocol
from chipless.tensix.chips import CHIPS
from chipless.tensix.model.grid import Grid
from chipless.toolchain import cache, command_lines, compiler
from chipless.toolchain.system_libraries import (
    FIRST_LINK_OF_CPP,
    HOST_FLAGS,
    announce,
    caching_in,
    has_built,
    system_libraries,
)

_INCLUDE = Path(__file__).with_name("include")
_CLIENT = Path(__file__).with_name("client.cpp")

_TODAY = """allocator.hpp assert.hpp base_types.hpp bfloat16.hpp buffer.hpp buffer_types.hpp circular_buffer.hpp
circular_buffer_config.hpp command_queue.hpp constants.hpp core_coord.hpp data_types.hpp device.hpp distributed.hpp
event.hpp hal.hpp host_api.hpp kernel_types.hpp math.hpp mesh_buffer.hpp mesh_command_queue.hpp mesh_coord.hpp
mesh_device.hpp mesh_event.hpp mesh_workload.hpp persistent_kernel_cache.hpp program.hpp runtime_args_data.hpp
tensor_accessor_args.hpp tilize_utils.hpp tt_align.hpp tt_backend_api_types.hpp tt_metal.hpp tt_metal_profiler.hpp
util.hpp work_split.hpp"""
_OF_2024 = """host_api.hpp detail/tt_metal.hpp detail/util.hpp impl/device/device.hpp impl/dispatch/command_queue.hpp
impl/buffers/buffer.hpp common/assert.hpp common/bfloat16.hpp common/constants.hpp common/core_coord.h
common/logger.hpp common/math.hpp common/tilize_untilize.hpp
third_party/umd/device/tt_xy_pair.h"""
_EVERYTHING = "#include <chipless/metalium/host_api.h>\n"
_OLD_FORM = "#define CHIPLESS_METALIUM_2024\n" + _EVERYTHING
_WORK_SPLIT = "#include <chipless/metalium/work_split.h>\n"
_HEADERS = {
    **{f"tt-metalium/{name}": _EVERYTHING for name in _TODAY.split()},
    **dict.fromkeys(
        ("tt_stl/assert.hpp", "tt_stl/span.hpp", "tt-logger/tt-logger.hpp", "umd/device/types/xy_pair.hpp"), _EVERYTHING
    ),
    **{f"tt_metal/{name}": _OLD_FORM for name in _OF_2024.split()},
    **{name: _OLD_FORM for name in _OF_2024.split() if "/" in name},
    # The examples of 2024 bring their own.
    **dict.fromkeys(("tt_metal/common/work_split.hpp", "common/work_split.hpp"), _OLD_FORM + _WORK_SPLIT),
}

# A finding names the line of a host call from its return address. tt-metal's own builds allow narrowing.
_FLAGS = ("-std=c++20", "-g1", "-fno-optimize-sibling-calls", "-Wno-narrowing", "-DFMT_HEADER_ONLY")
_WITHOUT_A_LINK = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--version"}
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_JOINED = re.compile(r"-[ILlo]")
_APART = re.compile(r"-([DUxz]|include(-pch)?|imacros|isystem|iquote|idirafter|M[FTQ]|mllvm|Xclang|Xlinker)")
_FOR_LINKER = re.compile(r"-([Llo].+|Wl,.*|Xlinker|z|shared|rdynamic|pie|no-pie)")
_REPLACED = re.compile(r"-l(tt_metal|tt_stl|device|fmt)|(.*/)?lib(tt_metal|tt_stl|device)\.so")
_OF_TT_METAL = re.compile(r"-l(yaml-cpp|hwloc|numa|spdlog|tracy|TracyClient|uv|nng|boost_\w+)")
"""Its own dependencies, which Makefiles name for its sake. One that is installed stays, in case the program uses it."""
# zig has one C++ library. To strip, it would build that all over again.
_NOT_FOR_ZIG = re.compile(r"-stdlib=.*|-l(std)?c\+\+(fs|abi)?|-s")
_MULTIARCH = f"{platform.machine()}-linux-gnu"
# Given a target, zig looks only in its own folders. Programs use the system's fmt, and its libraries in C.
_SYSTEM_HEADERS = ("/usr/local/include", f"/usr/include/{_MULTIARCH}", "/usr/include")
_SYSTEM_LIBRARIES = ("/usr/local/lib", f"/usr/lib/{_MULTIARCH}", "/usr/lib64", "/usr/lib")


def build(arguments: Sequence[str]) -> int:
    """Returns the compiler's status."""
    ours, theirs = {"--chip": "wormhole", "--harvested-rows": "", "--compiler": ""}, []
    for option in _options(command_lines.expanded(arguments)):
        name, _, value = option[0].partition("=")
        if name in ours and not value:
            raise InputError(f"{name} takes its value after an equals sign, as in --chip=blackhole or --compiler=g++")
        if name in ours:
            ours[name] = value
        else:
            theirs.append(option)
    chip, installed = choice("--chip", ours["--chip"], CHIPS), ours["--compiler"]
    rows = [int(row) if row.isdecimal() else row for row in ours["--harvested-rows"].split(",") if row]
    Grid.harvested(chip, [], rows)  # type: ignore[arg-type]  # It refuses what is not a row.
    if not theirs:
        raise InputError("there is nothing to build. Try: chipless tensix cc main.cpp -o main")
    if installed and not shutil.which(installed):
        raise InputError(f"there is no compiler named {installed}")
    firsts = [option[0] for option in theirs]
    theirs = [option for option in theirs if _is_kept(option[0], firsts, installed)]
    flags = [*_FLAGS, *(f"-I{folder}" for folder in _header_folders(firsts)), "-isystem", str(_INCLUDE)]
    links = _WITHOUT_A_LINK.isdisjoint(firsts)
    client = [str(_client(" ".join(map(str, [chip.name, *rows]))))] if links and "-shared" not in firsts else []
    if installed:
        return subprocess.run([installed, *flags, *client, *_words(theirs)], check=False).returncode
    flags += [f"-idirafter{folder}" for folder in _SYSTEM_HEADERS]
    with tempfile.TemporaryDirectory(prefix="chipless-") as scratch:
        if links:
            return _compile_and_link(flags, client, theirs, Path(scratch))
        return _zig([*flags, *_words(theirs)], Path(scratch))


def _options(words: Iterator[str]) -> Iterator[list[str]]:
    """Each file, and each flag with its value."""
    for word in words:
        if _JOINED.fullmatch(word):
            yield [word + next(words, "")]
        else:
            yield [word, next(words, "")] if _APART.fullmatch(word) else [word]


def _words(options: Iterable[list[str]]) -> list[str]:
    return [word for option in options for word in option]


def _is_kept(word: str, all_words: list[str], installed: str) -> bool:
    if _OF_TT_METAL.fullmatch(word):
        names = f"lib{word[2:]}.so", f"lib{word[2:]}.a"
        if any(Path(each[2:], name).exists() for each in all_words if each.startswith("-L") for name in names):
            return True
        asked = [[installed, f"-print-file-name={name}"] for name in names] if installed else []
        return any(subprocess.run(each, capture_output=True, check=False).stdout.startswith(b"/") for each in asked)
    if word.startswith("-L"):  # tt-metal's folders are often named and absent.
        return Path(word[2:]).is_dir()
    return not (_REPLACED.fullmatch(word) or (not installed and _NOT_FOR_ZIG.fullmatch(word)))


def _header_folders(words: Iterable[str]) -> list[Path]:
    """A program that names one of tt-metal's inner folders includes its headers by their bare names."""
    home, named = _forwarding_headers(), {Path(word[2:]).name for word in words if word.startswith("-I")}
    return [home, *[home / name for name in ("tt-metalium", "tt_metal") if name in named][:1]]


def _compile_and_link(flags: list[str], client: list[str], options: list[list[str]], scratch: Path) -> int:
    """In two steps, so that a mistake is told at once, and the libraries are built once whatever the flags."""
    flags = flags + _words(each for each in options if each[0].startswith("-") and not _FOR_LINKER.fullmatch(each[0]))
    inputs = []
    for number, option in enumerate(options):
        if not option[0].startswith("-") and option[0].endswith(_SOURCES):
            inputs.append(str(scratch / f"{number}.o"))
            if status := _zig([*flags, "-c", *option, "-o", inputs[-1]], scratch):
                return status
        elif not option[0].startswith("-") or _FOR_LINKER.fullmatch(option[0]):
            inputs += option
    if any(word.startswith("-l") for word in inputs):
        inputs += [f"-L{folder}" for folder in _SYSTEM_LIBRARIES if Path(folder).is_dir()]
    with system_libraries() as folder:
        if not has_built(folder, "libc++.a"):
            announce(FIRST_LINK_OF_CPP)
        return _zig([*client, *inputs], folder)


def _zig(words: list[str], folder: Path) -> int:
    command = [str(compiler.home() / "zig"), "c++", *HOST_FLAGS, *words]
    return subprocess.run(command, env=os.environ | caching_in(folder), check=False).returncode


def _forwarding_headers() -> Path:
    def write(folder: Path) -> list[Path]:
        for name, text in _HEADERS.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return []

    return cache.cached(("metalium headers", _HEADERS), write)


def _client(chip: str) -> Path:
    """`chip` is its name, and then its harvested rows."""

    def write(folder: Path) -> list[Path]:
        defines = {"CHIPLESS_CHIP": f'"{chip}"', "CHIPLESS_PYTHON": json.dumps(sys.executable, ensure_ascii=False)}
        text = compiler.preprocess(_CLIENT, include=[protocol.INCLUDE], defines=defines)
        compiler.compile_preprocessed(text, ["-O1", "-funwind-tables", "-c", "-o", str(folder / "client.o")])
        return [_CLIENT, *protocol.INCLUDE.glob("*.h")]

    return cache.cached(("metalium client", _CLIENT, sys.executable, chip), write) / "client.o"


if __name__ == "__main__":  # For cmake/tt-metalium-config.cmake.
    print(_client("wormhole"), _forwarding_headers(), _INCLUDE, sep="\n")
