"""The W4A4 product by the Ascend kernel that expands its operands to float16, which rounds each of them once."""

from pathlib import Path

import numpy as np

from chipless import ascend
from chipless.machine.layouts import Array
from chipless.machine.poison import empty
from chipless.report import InputError, Report
from chipless.report.report import Check
from chipless.svdquant import ascend_model
from chipless.svdquant.ascend_model import CHIP, RING_SLOTS, TILE_COLUMNS, TILE_ROWS
from chipless.svdquant.operands import Operands

SOURCE = Path(__file__).with_name("gemm_w4a4_expanded.cpp")

_STEP = 256  # The kernel's own.
_LARGEST_SCALE = np.finfo(np.float16).max / 8

quantize = ascend_model.quantize


def gemm(operands: Operands) -> Array:
    """The baseline kernel takes the operands that this one cannot."""
    return ascend_model.gemm(operands) if _obstacle(operands) else launch(operands, SOURCE, check="strict")[0]


def launch(operands: Operands, source: Path, check: Check) -> tuple[Array, Report]:
    """Run the kernel in `source`, which has the parameters and the tiling of ours."""
    ascend_model.require_sizes(operands)
    if obstacle := _obstacle(operands):
        raise InputError(f"the kernel that expands to float16 cannot take {obstacle}")
    m, n, blocks = operands.m, operands.n, ascend_model.blocks_for(operands)
    main = operands.act, operands.wgt, operands.ascales, operands.wscales
    inputs = ascend_model.contiguous(*main, operands.lora_act_in, operands.lora_up.astype(np.float32), operands.bias)
    ring = empty((blocks, RING_SLOTS, TILE_ROWS + TILE_COLUMNS, _STEP), np.float16)
    out = empty((m, n), np.float16)
    kernel = ascend.load(source, "gemm_w4a4_expanded", include=[SOURCE.parent], chip=CHIP.name)
    sizes = m, n, operands.k, operands.rank
    report = kernel.launch(*inputs, ring, out, *sizes, blocks=blocks, check=check, timeout=None)
    return out.copy(), report


def _obstacle(operands: Operands) -> str | None:
    if operands.lora_up.dtype != np.float16:
        return "bfloat16, which the vector cores do not multiply"
    if operands.wcscales is not None:
        return "wcscales, since the cube stores its sums as they are"
    if operands.act_unsigned:
        return "unsigned activations, whose correction would magnify the rounding"
    if not operands.k:
        return "K = 0"
    if not all((np.abs(scales) <= _LARGEST_SCALE).all() for scales in (operands.ascales, operands.wscales)):
        return f"a scale above {_LARGEST_SCALE:.0f}"
    return None
