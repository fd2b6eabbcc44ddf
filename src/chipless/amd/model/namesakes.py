"""In a large array, the accesses of one source line count as the first of them that has their opcode.

An unrolled store may give every 16 bytes to another instruction, and a table of that is twice as large as the array.
"""

import numpy as np

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.binary.memo import per_kernel
from chipless.amd.isa.control_flow import reachable
from chipless.amd.isa.instruction import VECTOR_MEMORY
from chipless.amd.isa.locations import line_or_address
from chipless.amd.semantics.values import U32
from chipless.machine.layouts import Array

_LARGE = 1 << 22


def namesakes_in(binary: Binary, kernel: Kernel, size: int) -> Array | None:
    """For every fourth byte of the code, the address that it counts as in an array of this size. None if its own."""
    return _namesakes(binary, kernel) if size >= _LARGE else None


@per_kernel
def _namesakes(binary: Binary, kernel: Kernel) -> Array:
    table: Array = np.arange(0, len(binary.image), 4, dtype=U32)
    first: dict[object, int] = {}
    for address, instruction in reachable(binary, kernel).instructions.items():
        if instruction.encoding in VECTOR_MEMORY:
            table[address // 4] = first.setdefault((line_or_address(binary, address), instruction.name), address)
    return table
