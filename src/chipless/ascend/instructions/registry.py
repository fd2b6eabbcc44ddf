"""The table of intrinsics. Each names the pipe that runs it, or None for the scalar unit."""

from chipless.ascend.diagnosis.faults import uninitialized_decision
from chipless.ascend.step import unsupported
from chipless.machine.calls import InstructionSet

INTRINSICS = InstructionSet(unsupported, uninitialized_decision)
instruction, runtime_request = INTRINSICS.instruction, INTRINSICS.runtime_request
