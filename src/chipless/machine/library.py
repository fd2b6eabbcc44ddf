"""Builds and loads the C++ in native/."""

import ctypes
import functools
from pathlib import Path

from chipless.toolchain import native

_SOURCES = Path(__file__).with_name("native")
_ARITIES = {
    "shadow": {
        "create": 1, "destroy": 1, "add": 5, "add_engine": 3, "remove": 1, "retire": 2, "disown": 2,
        "first_touches": 1, "only_read": 1, "census": 2, "runs": 3,
    },
    "clock": {"make": 0, "discard": 1, "clear": 1, "at": 2, "advance": 3, "merge": 2, "including": 3, "spread": 2},
    "audit": {"create": 0, "know": 4},
    "tally": {"make": 1, "discard": 1, "add": 5, "proof_of": 2},
    "word": {"make": 2, "change": 3, "discard": 1, "view": 2, "find_view": 2, "kept": 2},
    "view": {"is_at_start": 1, "has_waited": 1, "look": 3, "step": 1, "learn": 1},
    "engine": {"settle": 1, "release": 1},
    "timeline": {"create": 1, "add_track": 2, "record": 4, "transfer": 5},
    "plans": {"create": 2, "form": 2, "hasten": 2, "add": 6},
}  # fmt: skip


class _Functions:
    def __getattr__(self, name: str) -> "ctypes._NamedFuncPointer":
        raise AssertionError(f"{name} is needed before the machine's library is loaded")


functions = _Functions()
"""Those of machine.cpp, once this process has loaded it."""


def build(*sources: Path) -> Path:
    """A library that includes the headers in native/."""
    optimized = ("-fomit-frame-pointer", "-foptimize-sibling-calls", "-fno-strict-aliasing")
    return native.library(*sources, flags=(*optimized, *native.vector_flags()))


def machine_library() -> Path:
    return build(_SOURCES / "machine.cpp")


def loops_library() -> Path:
    return build(_SOURCES / "loops.cpp", native.HALVES)


def declare(library: ctypes.CDLL, prefix: str, arities: dict[str, int]) -> None:
    """Each function takes words or bytes, and returns a word."""
    for name, arity in arities.items():
        function = getattr(library, f"{prefix}_{name}")
        function.argtypes, function.restype = [ctypes.c_void_p] * arity, ctypes.c_uint64


@functools.cache
def machine(library: bytes) -> ctypes.PyDLL:
    loaded = native.load(library, ctypes.PyDLL)
    for prefix, arities in _ARITIES.items():
        declare(loaded, prefix, arities)
        vars(functions).update({f"{prefix}_{name}": getattr(loaded, f"{prefix}_{name}") for name in arities})
    return loaded
