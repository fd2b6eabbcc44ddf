"""How `chipless amd cc` built each code object. It is kept in the build cache, so that a run can build that again."""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from chipless.amd.binary import build
from chipless.amd.chips import CHIPS, Chip
from chipless.report.errors import CompileError
from chipless.toolchain import cache, compiler, overlays

_FILE = "recipe.json"


def remember(code: bytes, words: Sequence[str], chip: Chip, level: int) -> None:
    def write(folder: Path) -> list[Path]:
        (folder / _FILE).write_text(json.dumps([words, str(Path.cwd()), chip.name, level]))
        return []

    cache.cached(_key(code), write)


@functools.lru_cache(maxsize=16)
def builder_of(code: bytes) -> Callable[[], bytes] | None:
    """None unless the sources, as they are now, still give this code."""

    def unknown(_: Path) -> list[Path]:
        raise LookupError

    @functools.cache
    def built(*flags: str) -> bytes:
        ir = compiler.run([*words, *flags, *build.TO_IR], folder=Path(folder))
        return build.code_from_ir(ir, CHIPS[chip], level)

    try:
        words, folder, chip, level = json.loads((cache.cached(_key(code), unknown) / _FILE).read_text())
        is_current = Path(folder).is_dir() and built() == code
    except (LookupError, CompileError):
        return None
    return (lambda: built(*overlays.flags())) if is_current else None


def _key(code: bytes) -> tuple[str, str]:
    return "hip recipe", hashlib.sha256(code).hexdigest()
