"""Plans: what an instruction does, recorded once for each of its shapes, so that native code can do it again.

A shape is a call stack, the arguments apart from the operands, and the states that the instruction looked at. Each
target says what its plans hold, and runs them in an executor of its own. native/plans.h finds them.
"""

import ctypes
import os
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from chipless.machine.library import functions
from chipless.report.errors import choice

UNNUMBERED, REFUSED = 0, 0xFFFF_FFFF
"""In the place of a state's number: it has none yet, or it will get none."""
EXACT = (1 << 64) - 1
"""The mask of an argument that is no operand."""


_SIZES = ctypes.c_uint64 * 2


class Planning(NamedTuple):
    warm_up: int
    """How many requests of a program run as Python before any is counted. A small launch would not repay a plan."""
    patience: int
    """The sighting at which a shape is planned."""


_CHOICES = {"auto": Planning(300, 2), "always": Planning(0, 1), "never": None}


def planning() -> Planning | None:
    return choice("CHIPLESS_PLANS", os.environ.get("CHIPLESS_PLANS") or "auto", _CHOICES)


class Unplannable(Exception):
    """What an instruction does here depends on more than its shape. It then runs as its Python function."""


class Reader(ctypes.Structure):
    calls: int
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("thread", "record", "cursor", "calls")),
        *((name, ctypes.c_uint32) for name in ("replies", "due")),
        *((name, ctypes.c_uint64) for name in ("shape", "shape_before")),
    )

    def current(self) -> bytes:
        count, depth = _SIZES.from_address(self.record)
        return ctypes.string_at(self.record, 8 * (3 + count + depth))

    def count_calls(self) -> int:
        """Since it was last asked."""
        calls, self.calls = self.calls, 0
        return int(calls)


class Plans:
    """Those of one program."""

    def __init__(self, how: Planning | None) -> None:
        self.address: int = functions.plans_create(*(how or (EXACT, 1)))
        self._is_on = how is not None
        self._masks: dict[int, Sequence[int]] = {}

    def masks_of(self, record: bytes) -> Sequence[int] | None:
        """Those that an earlier plan has fixed for all the requests from this call stack."""
        return self._masks.get(functions.plans_form(self.address, record))

    def reads_of(self, record: bytes) -> int:
        """A bit for each state that any of those plans depends on."""
        return ctypes.c_uint32.from_address(functions.plans_form(self.address, record) + 8).value

    @staticmethod
    def argument_count(record: bytes) -> int:
        return int.from_bytes(record[:8], "little") // 2

    def add(self, record: bytes, masks: Sequence[int], reads: int, states: Sequence[int], plan: int) -> None:
        """`reads` has a bit for each state that the plan depends on, and `plan` is an address."""
        self._masks.setdefault(functions.plans_form(self.address, record), masks)
        functions.plans_add(
            self.address, record, array("Q", masks).tobytes(), reads, array("I", list(states)).tobytes(), plan
        )

    def hasten(self, record: bytes | None = None) -> None:
        """End the warm-up. Given a request that has a plan, plan its other shapes when they are first seen."""
        if self._is_on:
            functions.plans_hasten(self.address, record)

    def refuse(self, record: bytes) -> None:
        functions.plans_add(self.address, record, 0, 0, 0, 0)
