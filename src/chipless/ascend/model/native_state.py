"""The structs of native/state.h, as far as Python reads or writes them, and the executor's functions."""

import ctypes
import functools
from enum import IntEnum
from pathlib import Path
from typing import Any

from chipless.machine import library as libraries
from chipless.machine.plans import Reader
from chipless.toolchain import native

SETTINGS, MOST_OPERANDS, MOST_ACCESSES, MOVES_KEPT = 2, 3, 1024, 8
NO_SITE = -1
ALL_CALLS = 65
"""In the place of a number of calls."""
MODES, TENSORS, IDENTITY = range(3)
"""The states that a plan may depend on."""

_WORD, _DEEPEST, _SPACES = ctypes.c_int64, 64, 16
_ARITIES = {
    "advance": 1, "add_core": 6, "add_pipe": 3, "flag": 4, "remove_core": 1, "begin": 2, "resume": 1,
    "forget_proof": 1, "submit": 1, "barrier": 1, "ask_for_end": 2, "set_flag": 3, "wait_flag": 3, "take": 2, "wake": 1,
    "drain_ready": 1, "outlives": 4, "contests": 6,
}  # fmt: skip


class Action(IntEnum):
    ONLY_STATE, PYTHON, COMPUTE, SET_FLAG, WAIT_FLAG, BARRIER, DRAIN, LOAD, STORE = range(9)
    SIGNAL_CORES, WAIT_FOR_CORES = range(9, 11)


def executor_library() -> Path:
    return libraries.build(Path(__file__).with_name("native") / "executor.cpp")


@functools.cache
def load(library: bytes) -> ctypes.PyDLL:
    libraries.declare(loaded := native.load(library, ctypes.PyDLL), "executor", _ARITIES)
    return loaded


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, _WORD) for name in names.split()]


class _Ring(ctypes.Structure):
    _fields_ = (("items", _WORD), *((name, ctypes.c_uint32) for name in ("size", "capacity", "first")))

    def item(self, kind: Any, index: int) -> Any:
        return kind.from_address(self.items + (self.first + index) % self.capacity * ctypes.sizeof(kind))


class Allocation(ctypes.Structure):
    _fields_ = _words("size copied_to stored_to lines")


class Area(ctypes.Structure):
    _fields_ = _words("data memory start size allocation timeline_start retyped")


class PlannedAccess(ctypes.Structure):
    _fields_ = (
        *_words("area space operand offset alignment low high mode small footprint timeline_footprint"),
        *_words("ordered elements element_size never_written"),
    )


class Plan(ctypes.Structure):
    _fields_ = (
        *_words("action number site pipe target event kind replies reply new_modes new_tensors renews"),
        *_words("move_slot move settles takes_turns tensors_used"),
        ("claims", _WORD * 2 * SETTINGS),
        ("operand_count", _WORD),
        ("operands", _WORD * MOST_OPERANDS),
        *_words("access_count accesses program origin_count if_undefined plans_undefined_at_once"),
    )


class Token(ctypes.Structure):
    _fields_ = _words("proof site sender")


class Flag(ctypes.Structure):
    _fields_ = (
        *_words("source target event taken sets_issued waits_issued last_set first_of_two second_of_two task_waits"),
        ("tokens", _Ring),
        ("waiter", _WORD),
    )

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


class Work(ctypes.Structure):
    _fields_ = (
        *_words("action site issued issuer modes flag plan news"),
        ("settings", _WORD * 2 * SETTINGS),
        ("operands", ctypes.c_uint64 * MOST_OPERANDS),
    )


class Pipe(ctypes.Structure):
    _fields_ = (*_words("is_blocked tolerates_itself races_with_itself"), ("pending", _Ring))


class Moves(ctypes.Structure):
    _fields_ = (("count", _WORD), ("moves", _WORD * 2 * MOVES_KEPT))


class Core(ctypes.Structure):
    _fields_ = (
        ("reader", Reader),
        ("states", ctypes.c_uint32 * 4),
        *_words("number halted site unfenced latest writes progress answers spinning serial"),
        ("stamps", _WORD * SETTINGS),
        ("depth", _WORD),
        ("frames", _WORD * _DEEPEST),
        ("memories", Area * _SPACES),
        ("moves", _WORD),
        *((name, ctypes.c_uint32) for name in ("move_slots", "move_capacity")),
        ("flags", ctypes.POINTER(_WORD)),
        *((name, ctypes.c_uint32) for name in ("flag_count", "flag_capacity")),
        ("finished", Flag),
    )


class Executor(ctypes.Structure):
    _fields_ = (*_words("python times timeline failed stepwise checked exact skipped"), ("ready", _Ring))
