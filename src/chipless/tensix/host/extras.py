"""What a kernel gets only if it names it. tt-metal's headers bring all this to every kernel, which is slow to build."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from chipless.tensix.chips import Chip, Role
from chipless.tensix.host import wheel_functions
from chipless.tensix.host.headers import shielded
from chipless.tensix.instructions.sfpu_functions import FROM_THE_WHEEL

_LINE_MARKER = re.compile(r'\n# \d+ "([^"]*)".*')
# What the compute API's own headers include, and kernels then call without a header of their own.
_TAKEN_FOR_GRANTED = ("sfpu/ckernel_sfpu_load_config.h", "sfpu/ckernel_sfpu_converter.h")
"""Some of tt-metal's headers use these without including them."""
_UNDER_THE_API = {"calculate_binop_with_scalar": "ckernel_sfpu_binop_with_unary.h"}
_OF_2024 = "chipless/tensix/compute_2024.h"
_WHEEL_CALLS = "chipless/tensix/wheel_calls.h"
_INSTRUCTIONS = re.compile(
    r"\bTTI?_(?!KERNEL)[A-Z]|\bSFPU_\w*ARY_|_sfpu_(?:params|start|init)|\b(?:addr_mod_t|lltt|SfpuType)\b"
)
_SFPI = {"sfpi", "vFloat", "dst_reg"}


class Extras(NamedTuple):
    defines: dict[str, str]
    after_compute: str
    """Text to include after the headers of the compute API."""


def wheel_folders(include: Iterable[Path], chip: Chip) -> list[Path]:
    """Where tt-metal's own SFPU code is, if a folder of headers is the wheel's or a checkout's root."""
    name = chip.name + "_b0" * (chip.name == "wormhole")
    api, llk = Path("hw", "ckernels", name, "metal", "llk_api"), Path("tt-llk", f"tt_llk_{name}")
    metal = next((root / "tt_metal" for root in include if (root / "tt_metal" / api).is_dir()), None)
    parts = (
        Path("hw", "inc"),
        api,
        api / "llk_sfpu",
        llk / "common" / "inc",
        llk / "llk_lib",
        Path("tt-llk", "common"),
        Path("api"),
        Path("hostdevcommon", "api"),
    )
    return [metal / part for part in parts] if metal else []


def wanted(preprocessed: str, ours: Iterable[Path], wheel: list[Path], role: Role) -> Extras:
    _, *pieces = _LINE_MARKER.split(preprocessed)
    skipped = tuple(f"{folder}/" for folder in ours)
    code = "".join(text for file, text in zip(pieces[::2], pieces[1::2], strict=True) if not file.startswith(skipped))
    names, defines, after = set(re.findall(r"\w+", " ".join(set(code.split())))), {}, []
    for family, (header, functions) in FROM_THE_WHEEL.items() if wheel else ():
        if not names.isdisjoint(functions) and (not header or (wheel[0] / header).is_file()):
            defines[f"CHIPLESS_WHEEL_{family}"] = "1"
            after.append(str(wheel[0] / header) if header else _WHEEL_CALLS)
    # Kernels of 2024 call the same names with other arguments.
    replaced = wheel_functions.replacements(names, role, wheel) if wheel and _OF_2024 not in preprocessed else ""
    if after or replaced or names & _SFPI:
        after.insert(0, shielded("sfpi.h"))
        if len(after) > 1 or replaced or any(str(folder) in preprocessed for folder in wheel):
            defines["DISABLE_SFPLOADMACRO"] = "1"  # tt-metal's own switch, for simulators.
            after[1:1] = _TAKEN_FOR_GRANTED
            after += [header for name, header in _UNDER_THE_API.items() if name in names]
    elif _INSTRUCTIONS.search(" ".join(names)):
        after.append(shielded("instructions.h"))
    return Extras(defines, "".join(f"#include <{name}>\n" for name in after) + replaced)
