"""How `chipless amd cc` built each code object. It is kept in the build cache, so that a run can build that again."""

import contextlib
import functools
import hashlib
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from chipless.amd.binary import build
from chipless.amd.chips import CHIPS, Chip
from chipless.report.errors import CompileError
from chipless.toolchain import cache, compiler, overlays

TO_BITCODE = ("-g", "-c", "-emit-llvm", "-o", "-")
_FILE = "recipe.json"


def remember(code: bytes, words: Sequence[str], chip: Chip, level: int) -> None:
    """For a code object, or for the bitcode of a unit that is built with -fgpu-rdc."""
    _store(code, {"units": [[words, str(Path.cwd())]], "chip": chip.name, "level": level, "linked": []})


def remember_link(code: bytes, units: Sequence[bytes], chip: Chip, level: int) -> None:
    with contextlib.suppress(LookupError):
        commands = [command for each in units for command in _recipe(each)["units"]]
        _store(code, {"units": commands, "chip": chip.name, "level": level, "linked": list(map(_digest, units))})


@functools.lru_cache(maxsize=16)
def builder_of(code: bytes) -> Callable[[], bytes] | None:
    """None unless the sources, as they are now, still give this code."""

    def compiled(*flags: str) -> list[bytes]:
        output = TO_BITCODE if recipe["linked"] else build.TO_IR
        texts = (compiler.run([*words, *flags, *output], folder=Path(folder)) for words, folder in recipe["units"])
        return [each.encode("latin-1") for each in texts]

    @functools.cache
    def built(*flags: str) -> bytes:
        chip, level, units = CHIPS[recipe["chip"]], recipe["level"], compiled(*flags)
        return (
            linked(units, chip, level)
            if recipe["linked"]
            else build.code_from_ir(units[0].decode("latin-1"), chip, level)
        )

    try:
        recipe = _recipe(code)
        if not all(Path(folder).is_dir() for _, folder in recipe["units"]):
            return None
        # Linked code names the folder that it was linked in, so its parts are compared.
        is_current = list(map(_digest, compiled())) == recipe["linked"] if recipe["linked"] else built() == code
    except (LookupError, CompileError):
        return None
    return (lambda: built(*overlays.flags())) if is_current else None


def linked(units: Sequence[bytes], chip: Chip, level: int) -> bytes:
    with tempfile.TemporaryDirectory(prefix="chipless-") as scratch:
        first, *others = names = [f"unit{number}.bc" for number in range(len(units))]
        for name, bitcode in zip(names, units, strict=True):
            Path(scratch, name).write_bytes(bitcode)
        words = [*build.clang_for(chip), f"-O{level}", "-w", "-mllvm", "-amdgpu-internalize-symbols"]
        words += [word for name in others for word in ("-Xclang=-mlink-bitcode-file", f"-Xclang={name}")]
        ir = compiler.run([*words, "-x", "ir", first, *build.TO_IR], folder=Path(scratch))
    return build.code_from_ir(ir, chip, level)


def _store(code: bytes, recipe: dict[str, Any]) -> None:
    def write(folder: Path) -> list[Path]:
        (folder / _FILE).write_text(json.dumps(recipe))
        return []

    cache.cached(_key(code), write)


def _recipe(code: bytes) -> Any:
    """Raises LookupError."""

    def unknown(_: Path) -> list[Path]:
        raise LookupError

    return json.loads((cache.cached(_key(code), unknown) / _FILE).read_text())


def _key(code: bytes) -> tuple[str, str]:
    return "hip build", _digest(code)


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()
