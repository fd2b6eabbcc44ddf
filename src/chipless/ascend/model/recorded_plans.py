"""Python's half of a plan: what keeps the native half alive, and what is needed when that meets a fault."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chipless.ascend.chips import Space
from chipless.ascend.model import native_state
from chipless.machine.calls import Call, Decoder
from chipless.machine.memory import Window

FIRST_VALUE = 5
"""The index of the first argument's value among a record's words. Each argument has two."""


class Turn(NamedTuple):
    """An instruction's use of the unit flags."""

    mode: int = 0
    units: int = 0
    writing: bool = False


@dataclass
class RecordedPlan:
    native: native_state.Plan
    decoder: Decoder
    record: bytes
    call: Call
    masks: Sequence[int]
    states: dict[int, int] = field(default_factory=dict)
    """The number of each state that it depends on."""
    reads_origins: bool = False
    failures: int = 0
    accesses: list[tuple[Window | Space, bool]] = field(default_factory=list)
    """Where each one is, and whether it writes."""
    turn: Turn = field(default_factory=Turn)
    kept: list[object] = field(default_factory=list)

    def call_with(self, operands: Sequence[int]) -> Call:
        words = array("Q", self.record)
        for slot in range(self.native.operand_count):
            words[FIRST_VALUE + 2 * self.native.operands[slot]] = operands[slot]
        return self.decoder[words.tobytes()]
