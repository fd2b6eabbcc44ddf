"""The table of requests that our device headers make, and the types of their parameters."""

import inspect
from typing import Annotated

from chipless.machine.calls import Action, InstructionSet, Scalar
from chipless.machine.faults import Fault
from chipless.tensix import rules
from chipless.tensix.model.risc import PLANNED, Risc
from chipless.toolchain.values import Value


class _Bits:
    def convert(self, role: str, value: Value) -> tuple[int, None]:
        return value.bits, None


Word = Annotated[int, _Bits()]
"""The headers give each argument its C++ type, so only the bits are needed."""
Offset = Annotated[int, _Bits()]
"""An address or a tile's number. One plan serves for many of its values, and for one value of each Word."""


def planned(action: Action) -> Action:
    """Let the function be recorded. What it touches must be in cells or constant, or follow `only_in_python()`."""
    _, *parameters = inspect.signature(action).parameters.values()
    PLANNED[action] = frozenset(
        index for index, each in enumerate(parameters) if each.annotation is Offset or each.annotation is Scalar
    )
    return action


def unsupported(what: str) -> Fault:
    fix = "the kernel may well be right. To run it here, use only what docs/tensix-api.md lists."
    return Fault(rules.UNSUPPORTED, f"{what} is not modelled", fix, cause=what)


DEVICE_CALLS = InstructionSet(unsupported, Risc.uninitialized_decision)
instruction, runtime_request = DEVICE_CALLS.instruction, DEVICE_CALLS.runtime_request
