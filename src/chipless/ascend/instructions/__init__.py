"""The CCE intrinsics, one typed function each. Importing a module here registers its instructions."""

from chipless.ascend.instructions import (  # noqa: F401
    atomics,
    comparisons,
    conversions,
    copies,
    elementwise,
    fixpipe,
    gathers,
    library_queues,
    matmul,
    matrix_loads,
    nibble_loads,
    printf,
    quantization,
    queues,
    reductions,
    registers,
    requantization,
    scalar,
    sort,
    sparse,
    sync,
    tensors,
    transposes,
    unmodelled,
)
from chipless.ascend.instructions.registry import INTRINSICS

__all__ = ["INTRINSICS"]
