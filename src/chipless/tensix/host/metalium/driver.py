"""Compiles and links a host program against our headers. All that is not ours on the command line goes to clang."""

import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from chipless.report.errors import InputError, choice
from chipless.runtime import protocol
from chipless.tensix.chips import CHIPS
from chipless.tensix.model.grid import Grid
from chipless.toolchain import cache, command_lines, compiler

_INCLUDE = Path(__file__).with_name("include")
_CLIENT = Path(__file__).with_name("client.cpp")

_TODAY = """allocator.hpp assert.hpp base_types.hpp bfloat16.hpp buffer.hpp buffer_types.hpp circular_buffer.hpp
circular_buffer_config.hpp command_queue.hpp constants.hpp core_coord.hpp data_types.hpp device.hpp distributed.hpp
event.hpp hal.hpp host_api.hpp kernel_types.hpp math.hpp mesh_buffer.hpp mesh_command_queue.hpp mesh_coord.hpp
mesh_device.hpp mesh_event.hpp mesh_workload.hpp program.hpp runtime_args_data.hpp tensor_accessor_args.hpp
tilize_utils.hpp tt_align.hpp tt_backend_api_types.hpp tt_metal.hpp util.hpp work_split.hpp"""
_OF_2024 = """host_api.hpp detail/tt_metal.hpp detail/util.hpp impl/device/device.hpp impl/dispatch/command_queue.hpp
impl/buffers/buffer.hpp common/assert.hpp common/bfloat16.hpp common/constants.hpp common/core_coord.h
common/logger.hpp common/math.hpp common/tilize_untilize.hpp
third_party/umd/device/tt_xy_pair.h"""
_EVERYTHING = "#include <chipless/metalium/host_api.h>\n"
_OLD_FORM = "#define CHIPLESS_METALIUM_2024\n" + _EVERYTHING
_WORK_SPLIT = "#include <chipless/metalium/work_split.h>\n"
_HEADERS = {
    **{f"tt-metalium/{name}": _EVERYTHING for name in _TODAY.split()},
    **dict.fromkeys(("tt_stl/assert.hpp", "tt-logger/tt-logger.hpp", "umd/device/types/xy_pair.hpp"), _EVERYTHING),
    **{f"tt_metal/{name}": _OLD_FORM for name in _OF_2024.split()},
    **{name: _OLD_FORM for name in _OF_2024.split() if "/" in name},
    # The examples of 2024 bring their own.
    **dict.fromkeys(("tt_metal/common/work_split.hpp", "common/work_split.hpp"), _OLD_FORM + _WORK_SPLIT),
}

# A finding names the line of a host call from its return address. tt-metal's own builds allow narrowing.
_FLAGS = ("-std=c++20", "-g1", "-fno-optimize-sibling-calls", "-Wno-narrowing", "-DFMT_HEADER_ONLY")
# Left alone, zig turns on a sanitizer without -O, and turns off assert with it.
_FOR_ZIG = ("-target", f"{platform.machine()}-linux-gnu", "-fno-sanitize=undefined", "-UNDEBUG")
_WITHOUT_A_PROGRAM = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-shared", "--version"}
_REPLACED = {"-ltt_metal", "-ltt_stl", "-ldevice", "-lfmt"}


def build(arguments: Sequence[str]) -> int:
    """Returns the compiler's status."""
    ours, theirs = {"--chip": "wormhole", "--harvested-rows": "", "--compiler": ""}, []
    for word in command_lines.expanded(arguments):
        name, _, value = word.partition("=")
        if name in ours and not value:
            raise InputError(f"{name} takes its value after an equals sign, as in --chip=blackhole or --compiler=g++")
        if name in ours:
            ours[name] = value
        elif word not in _REPLACED:
            theirs.append(word)
    chip = choice("--chip", ours["--chip"], CHIPS)
    rows = [int(row) if row.isdecimal() else row for row in ours["--harvested-rows"].split(",") if row]
    Grid.harvested(chip, [], rows)  # type: ignore[arg-type]  # It refuses what is not a row.
    if not theirs:
        raise InputError("there is nothing to build. Try: chipless tensix cc main.cpp -o main")
    if ours["--compiler"] and not shutil.which(ours["--compiler"]):
        raise InputError(f"there is no compiler named {ours['--compiler']}")
    tool = [ours["--compiler"]] if ours["--compiler"] else [str(compiler.home() / "zig"), "c++", *_FOR_ZIG]
    client = [] if _WITHOUT_A_PROGRAM.intersection(theirs) else [str(_client(" ".join(map(str, [chip.name, *rows]))))]
    headers = [f"-I{_forwarding_headers()}", "-isystem", str(_INCLUDE)]
    return subprocess.run([*tool, *_FLAGS, *headers, *client, *theirs], check=False).returncode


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
        (scratch := folder / "scratch").mkdir()
        defines = {"CHIPLESS_CHIP": f'"{chip}"', "CHIPLESS_PYTHON": json.dumps(sys.executable, ensure_ascii=False)}
        text = compiler.preprocess(_CLIENT, scratch, include=[protocol.INCLUDE], defines=defines)
        compiler.compile_preprocessed(text, ["-O1", "-funwind-tables", "-c", "-o", str(folder / "client.o")])
        shutil.rmtree(scratch)
        return [_CLIENT, *protocol.INCLUDE.glob("*.h")]

    return cache.cached(("metalium client", _CLIENT, sys.executable, chip), write) / "client.o"
