"""The CCE intrinsics, one typed function each. Importing a module here registers its instructions."""

from chipless.ascend.instructions import (  # noqa: F401
    conversions,
    copies,
    elementwise,
    fixpipe,
    matmul,
    matrix_loads,
    reductions,
    registers,
    scalar,
    sync,
    unmodelled,
)
from chipless.ascend.instructions.registry import INTRINSICS

__all__ = ["INTRINSICS"]
