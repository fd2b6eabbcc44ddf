"""Builds and loads executor.cpp."""

import ctypes
import functools
from pathlib import Path
from typing import Any

from chipless.machine import library
from chipless.toolchain import native

_ARITIES = {
    "start": 5, "add": 5, "advance": 1, "select": 1, "end": 0, "move_on": 0, "reply": 1, "recall": 3, "remember": 4,
    "reach": 2, "forget": 2, "learn": 2, "knows": 2, "now": 0, "issue": 1, "await": 2,
    "compute": 1, "finds_any": 3, "zero": 2,
    "tick": 0, "park": 1, "open": 1,
    "add_buffer": 1, "buffer_at": 1, "preload": 4, "take_in": 3,
    "word": 2, "is_defined": 3, "has_landed": 4, "read": 5, "may_write": 5, "write": 5,
    "multicast": 3, "may_land": 5, "land": 1, "wipe": 2,
    "history": 2, "signal_word": 2, "expect": 2, "view": 2, "learn_from": 4, "reaches": 4, "learn_from_wait": 3,
    "pass_wait": 5, "park_for_word": 2, "open_for_word": 2, "send": 5, "arrive": 4, "keep_store": 4,
}  # fmt: skip

functions: dict[str, Any] = {}
"""By name, once this process has loaded them."""
addresses: dict[str, int] = {}


def executor_library() -> Path:
    return library.build(Path(__file__).with_name("executor.cpp"))


@functools.cache
def load(contents: bytes) -> None:
    declare(native.load(contents, ctypes.PyDLL), "executor", _ARITIES)


def declare(loaded: ctypes.PyDLL, prefix: str, arities: dict[str, int]) -> None:
    """Let Python and plans call these by name. Each takes words, and returns one."""
    for name, arity in arities.items():
        functions[name] = function = loaded[f"{prefix}_{name}"]
        function.argtypes, function.restype = [ctypes.c_int64] * arity, ctypes.c_int64
        addresses[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
