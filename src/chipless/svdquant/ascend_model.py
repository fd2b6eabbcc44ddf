"""The two operators as Ascend kernels, run on the model with every check on."""

from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np

from chipless import ascend
from chipless.ascend.chips import CHIPS, FRACTAL_ROWS
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array
from chipless.machine.poison import empty
from chipless.report import InputError, Report
from chipless.report.report import Check
from chipless.svdquant.operands import K_BLOCK, Activations, Operands, Quantized, levels
from chipless.svdquant.reference import unpack_nibbles

SOURCE = Path(__file__).with_name("gemm_w4a4.cpp")
"""The baseline, which drains L0C for each K-block and takes any operands."""
_QUANTIZE = Path(__file__).with_name("quantize_w4a4.cpp")

# These three are the kernels' own.
TILE_ROWS, TILE_COLUMNS, RING_SLOTS = 128, 256, 4
CHIP = CHIPS["910B3"]
_MOST_RANK = 128
# The copy into L1 takes the length of a packed row as 16 bits.
_MOST_K = 2 * 0xFFFF // K_BLOCK * K_BLOCK
_MOST_FLOATS = 0xFFFF // 4
_HALVES = {
    "float16": {"HALF": "half", "WIDEN": "vconv_f162f32", "NARROW": "vconv_f322f16r"},
    "bfloat16": {"HALF": "bfloat16_t", "WIDEN": "vconv_bf162f32", "NARROW": "vconv_f322bf16r"},
}


def gemm(operands: Operands) -> Array:
    return launch(operands, SOURCE, check="strict")[0]


def quantize(inputs: Activations) -> Quantized:
    """Two launches: the vector cores quantize, and the product's kernel with K = 0 projects down."""
    m, k, half = inputs.m, inputs.k, inputs.lora_down.dtype
    _require(k <= _MOST_FLOATS or not inputs.rank, f"K to be at most {_MOST_FLOATS} to project it down, not {k}")
    x = np.ascontiguousarray(inputs.x, np.float32)
    smooth = np.ones(k, np.float32) if inputs.smooth is None else inputs.smooth.astype(np.float32)
    act, ascales, _ = (empty(shape, dtype) for shape, dtype in inputs.results())
    limits = *map(float, levels(inputs.act_unsigned)), float(ml_dtypes.finfo(half).max)
    kernel = ascend.load(_QUANTIZE, "quantize_w4a4", defines=_HALVES[half.name], chip=CHIP.name)
    arguments = x, smooth, act, ascales, m, k, float(inputs.shift), *limits
    kernel.launch(*arguments, blocks=CHIP.cube_cores, check="strict", timeout=None)
    return act.copy(), ascales.copy(), _project(x, inputs.lora_down)


def _project(x: Array, lora_down: Array) -> Array:
    """x @ lora_down in float32, as the low-rank part of a product whose K is 0."""
    rank, half = lora_down.shape[1], lora_down.dtype
    m, n = len(x), round_up(rank, FRACTAL_ROWS)
    act, wgt = np.empty((m, 0), np.uint8), np.empty((n, 0), np.uint8)
    ascales, wscales = np.empty((0, m), half), np.empty((0, n), half)
    padded = np.pad(lora_down.T, ((0, n - rank), (0, 0)))
    projected, _ = _run(Operands(act, wgt, ascales, wscales, x, padded), x, padded, SOURCE, "strict", float_out=True)
    return projected[:, :rank].copy()


def launch(operands: Operands, source: Path, check: Check) -> tuple[Array, Report]:
    """Run the kernel in `source`, which has the parameters and the tiling of the baseline."""
    require_sizes(operands)
    if not operands.act_unsigned:
        return _run(operands, operands.lora_act_in, operands.lora_up, source, check)
    # The cube's 4-bit values are signed. So it gets act - 8, and each block's missing term is one more rank.
    sums = unpack_nibbles(operands.wgt).reshape(operands.n, operands.k // K_BLOCK, K_BLOCK).sum(axis=2)
    lora_up = np.hstack([operands.lora_up.astype(np.float32), 8 * sums * operands.wscales.T.astype(np.float32)])
    lora_act = np.hstack([operands.lora_act_in, operands.ascales.T.astype(np.float32)])
    return _run(replace(operands, act=operands.act ^ 0x88), lora_act, lora_up, source, check)


def blocks_for(operands: Operands) -> int:
    tiles = ceil_div(operands.m, TILE_ROWS) * ceil_div(operands.n, TILE_COLUMNS)
    return max(1, min(tiles, CHIP.cube_cores))


def contiguous(*arrays: Array | None) -> list[Array | None]:
    return [None if array is None else np.ascontiguousarray(array) for array in arrays]


def require_sizes(operands: Operands) -> None:
    _require(operands.n % FRACTAL_ROWS == 0, f"N to be a multiple of {FRACTAL_ROWS}, not {operands.n}")
    _require(operands.rank <= _MOST_RANK, f"a rank of at most {_MOST_RANK}, not {operands.rank}")
    _require(operands.k <= _MOST_K, f"K to be at most {_MOST_K}, not {operands.k}")


def _require(holds: bool, limit: str) -> None:
    if not holds:
        raise InputError(f"the Ascend back ends need {limit}")


def _run(
    operands: Operands, lora_act: Array, lora_up: Array, source: Path, check: Check, *, float_out: bool = False
) -> tuple[Array, Report]:
    """The low-rank pair is given apart from the operands, since it may be wider than their contract allows."""
    m, n, half, blocks = operands.m, operands.n, operands.lora_up.dtype, blocks_for(operands)
    # The cube multiplies like types, and narrowing lora_act_in instead would lose precision and range.
    low_rank = lora_act, lora_up.astype(np.float32)
    given = operands.act, operands.wgt, operands.ascales, operands.wscales, *low_rank, operands.bias, operands.wcscales
    ring = np.zeros((blocks, RING_SLOTS, TILE_ROWS, TILE_COLUMNS), np.int32)
    out = empty((m, n), np.float32 if float_out else half)
    defines = _HALVES[half.name] | ({"FLOAT_OUT": "1"} if float_out else {})
    kernel = ascend.load(source, "gemm_w4a4", include=[SOURCE.parent], defines=defines, chip=CHIP.name)
    sizes = m, n, operands.k, lora_up.shape[1]
    report = kernel.launch(*contiguous(*given), ring, out, *sizes, blocks=blocks, check=check, timeout=None)
    return out.copy(), report
