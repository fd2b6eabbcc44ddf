"""The PPU: maximum, minimum and average pooling."""

import functools

import numpy as np

from chipless.machine.faults import Fault
from chipless.rknpu import rules
from chipless.rknpu.chips import FP16, INT8, INT16, POOLING_METHODS
from chipless.rknpu.instructions.arithmetic import saturated
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.model import cubes
from chipless.rknpu.model.dma import Dma, Output
from chipless.rknpu.model.faults import at, refuse_modes, unsupported
from chipless.rknpu.model.memory import within_limit
from chipless.rknpu.model.state import State

_MODES = {
    "INDEX_EN": "writing the pooling's indices",
    "PPU_NONALIGN": "unaligned pooling output",
    "PPU_MC_SURF_OUT": "writing surfaces in series",
}
_COMBINE = {"average": (np.add, 0.0), "maximum": (np.maximum, -np.inf), "minimum": (np.minimum, np.inf)}


def pool(state: State, dma: Dma) -> Output:
    refuse_modes(state, _MODES)
    method = POOLING_METHODS[state["PPU_POOLING_METHOD"]]
    source, result = cubes.pooling_input(state), cubes.pooling_result(state)
    if method not in _COMBINE:
        raise unsupported(state, "PPU_POOLING_METHOD", "this pooling method")
    if source.precision not in (INT8, INT16, FP16) or source.channels != result.channels:
        raise unsupported(state, "PPU_PROC_PRECISION", f"this pooling of {source.precision}")
    values = dma.read(source)
    within_limit(state, "CUBE_OUT_HEIGHT", result.height * result.width * result.channels)
    combine, fill = _COMBINE[method]
    floating = source.precision.floating
    if method == "average":
        fill = state.signed("PAD_VALUE_0")
        if floating and state["PAD_VALUE_0"]:
            raise unsupported(state, "PAD_VALUE_0", "a floating-point padding value")
    (rows, above), (columns, left) = _taps(state, "HEIGHT", "TOP"), _taps(state, "WIDTH", "LEFT")
    padded = np.pad(
        cast(values, np.float64 if method == "average" else np.float32), [above, left, (0, 0)], constant_values=fill
    )
    pooled = functools.reduce(combine, (padded[row, column] for row in rows for column in columns))
    if method == "average":
        for name in ("RECIP_KERNEL_HEIGHT", "RECIP_KERNEL_WIDTH"):
            pooled = pooled * (_fp17(state[name]) if floating else state[name] / 2**16)
    values = cast(pooled, values.dtype) if floating else saturated(pooled, values.dtype)
    return Output(result, values, result.channels)


def _taps(state: State, extent: str, side: str) -> tuple[list[slice], tuple[int, int]]:
    """Along one axis, the input that each position of the window meets, and the padding that this takes."""
    size, count = state[f"PPU_RDMA_CUBE_IN_{extent}"] + 1, state[f"CUBE_OUT_{extent}"] + 1
    kernel, stride = state[f"PPU_KERNEL_{extent}"] + 1, state[f"PPU_KERNEL_STRIDE_{extent}"] + 1
    before, last = state[f"PPU_PAD_{side}"], (count - 1) * stride
    if last >= before + size:
        places = [at(state, f"CUBE_OUT_{extent}"), at(state, f"PPU_RDMA_CUBE_IN_{extent}")]
        message = f"the pooled {extent.lower()} needs more input than there is"
        fix = f"the output has {count} and the input {size}, with a stride of {stride} and {before} of padding before."
        raise Fault.at(rules.GEOMETRY, message, places, f"{fix}\nCorrect the one that differs from the layer's.")
    taps = [slice(tap, tap + last + 1, stride) for tap in range(kernel)]
    return taps, (before, max(last + kernel - before - size, 0))


def _fp17(bits: int) -> float:
    """NVDLA's format: a sign, 6 bits of exponent and 10 of fraction."""
    sign, exponent, fraction = bits >> 16, bits >> 10 & 0x3F, bits & 0x3FF
    return float((-1) ** sign * (fraction / 1024 + bool(exponent)) * 2.0 ** (max(exponent, 1) - 31))
