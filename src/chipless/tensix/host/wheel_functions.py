"""Puts tt-metal's own code in the place of each SFPU function that it approximates, so that the error is the chip's.

Its headers of the compute API also drive the unpackers and the matrix unit. So only the functions that a kernel names
are taken from them, with the SFPU code that those call. The model's own function still checks the inits.
"""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Set
from pathlib import Path

from chipless.tensix.chips import Role
from chipless.tensix.instructions.sfpu_functions import FUNCTIONS, Method

# One shares its init with exact functions, and the other replays whatever SFPI's compiler emitted.
_KEPT = ("round_tile", "mac_tile")
_APPROXIMATED = [each for each in FUNCTIONS.values() if each.method is Method.APPROXIMATION and each.name not in _KEPT]
ON_MATH = frozenset(name.partition("<")[0] for each in _APPROXIMATED for name in (each.name, each.init))
_NAMES = {
    Role.MATH: ON_MATH,
    Role.PACK: {"exp_packthread_tile", "exp_packthread_tile_init", *(f"{name}_pack" for name in ON_MATH)},
}

_DEFINITION = re.compile(r"^(template\s*<[^{};#]*?>\s*)?ALWI void (\w+)\([^{;]*\{(?:.*\}$|(?s:.*?)^\})", re.MULTILINE)
_CONDITION = re.compile(r"^#\s*(?:if|el|endif).*", re.MULTILINE)
_SFPU_FUNCTION = re.compile(r"^(?:\w+ )*void (\w+)\(", re.MULTILINE)


def replacements(names: Set[str], role: Role, wheel: list[Path]) -> str:
    """Text to follow our headers, for those of these names that the wheel has."""
    headers, includes, definitions, wrappers = _api(wheel[0]), set[Path](), [], {}
    wanted = names & _NAMES.get(role, set()) & headers.keys()
    for header in sorted({headers[name] for name in wanted}):
        for line, text, found in _excerpts(header.read_text(), wanted):
            definitions.append(f"#line {line} {json.dumps(str(header), ensure_ascii=False)}\n{text}\n")
            if found:
                wrappers[found[2]] = f"CHIPLESS_FROM_THE_WHEEL({found[2]}, {'<OPTIONS...>' * bool(found[1])})\n"
                includes.update(*(_sfpu_code(tuple(wheel)).get(word, ()) for word in re.findall(r"\w+", text)))
    if not wrappers:
        return ""
    return "".join(
        (
            *(f"#include <{path}>\n" for path in sorted(includes)),
            "namespace ckernel::wheel {\n",
            *definitions,
            '}\n#line 1 "<generated>"\n',
            *wrappers.values(),
            *(f"#define {name} chipless_wheel_{name}\n" for name in wrappers),
        )
    )


def index(wheel: list[Path]) -> None:
    """Read the wheel's headers now, rather than in the first build that needs them."""
    _api(wheel[0]), _sfpu_code(tuple(wheel))


def _excerpts(text: str, wanted: Set[str]) -> Iterator[tuple[int, str, re.Match[str] | None]]:
    """The wanted definitions, and the conditions around them, each with its line."""
    definitions = list(_DEFINITION.finditer(text))
    conditions = (
        each for each in _CONDITION.finditer(text) if not any(d.start() < each.start() < d.end() for d in definitions)
    )
    for each in sorted([*conditions, *(each for each in definitions if each[2] in wanted)], key=re.Match.start):
        yield text.count("\n", 0, each.start()) + 1, each[0], each if each.re is _DEFINITION else None


@functools.cache
def _api(folder: Path) -> dict[str, Path]:
    """The header of each function."""
    files = (path for part in ("", "eltwise_unary") for path in sorted((folder / "api" / "compute" / part).glob("*.h")))
    return {found[2]: path for path in files for found in _DEFINITION.finditer(path.read_text())}


@functools.cache
def _sfpu_code(wheel: tuple[Path, ...]) -> dict[str, list[Path]]:
    """The headers that define each function on the SFPU."""
    index = defaultdict(list)
    for folder in wheel:
        for path in (*folder.glob("ckernel_sfpu_*.h"), *folder.glob("sfpu/ckernel_sfpu_*.h")):
            for name in _SFPU_FUNCTION.findall(path.read_text()):
                index[name].append(path)
    return dict(index)
