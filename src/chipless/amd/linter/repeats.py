"""Keeps what has been worked out about an instruction, since kernels have most of theirs in common."""

import functools
from collections.abc import Callable
from typing import TypeVar

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.instruction import Instruction

Result = TypeVar("Result")
_MOST_REMEMBERED = 1 << 16


def per_encoding(work: Callable[[Instruction], Result]) -> Callable[[Binary, Instruction], Result]:
    """For an instruction just as it was decoded, and work that does not depend on its address."""
    known: dict[tuple[str, bytes], Result] = {}

    @functools.wraps(work)
    def remembered(binary: Binary, instruction: Instruction) -> Result:
        key = binary.chip.name, bytes(binary.image[instruction.address : instruction.address + instruction.size])
        if (result := known.get(key)) is None:
            if len(known) >= _MOST_REMEMBERED:
                known.clear()
            result = known[key] = work(instruction)
        return result

    return remembered
