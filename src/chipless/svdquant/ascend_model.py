"""The W4A4 product as an Ascend kernel, run on the model with every check on."""

from pathlib import Path

import numpy as np

from chipless import ascend
from chipless.ascend.chips import CHIPS, FRACTAL_ROWS
from chipless.machine.layouts import Array
from chipless.machine.poison import empty
from chipless.report import InputError, Report
from chipless.report.report import Check
from chipless.svdquant.operands import K_BLOCK, Operands

SOURCE = Path(__file__).with_name("gemm_w4a4.cpp")

# These three are the kernel's own.
_TILE_ROWS, _TILE_COLUMNS, _RING_SLOTS = 128, 256, 4
_CHIP = CHIPS["910B3"]
_MOST_RANK = 128
# The copy into L1 takes the length of a packed row as 16 bits.
_MOST_K = 2 * 0xFFFF // K_BLOCK * K_BLOCK


def gemm(operands: Operands) -> Array:
    return launch(operands, SOURCE, check="strict")[0]


def launch(operands: Operands, source: Path, check: Check) -> tuple[Array, Report]:
    """Run the kernel in `source`, which has the parameters and the tiling of ours."""
    m, n, k, rank = operands.m, operands.n, operands.k, operands.rank
    for holds, limit in (
        (n % FRACTAL_ROWS == 0, f"N to be a multiple of {FRACTAL_ROWS}, not {n}"),
        (rank <= _MOST_RANK, f"a rank of at most {_MOST_RANK}, not {rank}"),
        (k <= _MOST_K, f"K to be at most {_MOST_K}, not {k}"),
    ):
        if not holds:
            raise InputError(f"the ascend-model back end needs {limit}")
    tiles = -(-m // _TILE_ROWS) * -(-n // _TILE_COLUMNS)
    blocks = max(1, min(tiles, _CHIP.cube_cores))
    # The cube multiplies like types, and narrowing lora_act_in instead would lose precision and range.
    widened = vars(operands) | {"lora_up": operands.lora_up.astype(np.float32)}
    inputs = [None if array is None else np.ascontiguousarray(array) for array in widened.values()]
    ring = np.zeros((blocks, _RING_SLOTS, _TILE_ROWS, _TILE_COLUMNS), np.int32)
    out = empty((m, n), np.float16)
    kernel = ascend.load(source, "gemm_w4a4", chip=_CHIP.name)
    report = kernel.launch(*inputs, ring, out, m, n, k, rank, blocks=blocks, check=check, timeout=None)
    return out.copy(), report
