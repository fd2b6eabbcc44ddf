"""CNA and CORE: fetch features and weights, and accumulate their products."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, signed
from chipless.machine.layouts import Array
from chipless.rknpu import rules
from chipless.rknpu.chips import (
    BF16,
    CBUF_BANK_BYTES,
    DEPTHWISE,
    DEPTHWISE_BLOCK,
    FP16,
    INT4,
    INT8,
    INT16,
    TF32,
    Precision,
)
from chipless.rknpu.instructions import kernels
from chipless.rknpu.instructions.arithmetic import requantized, saturated, shifted
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.instructions.products import add_products
from chipless.rknpu.model import cubes, stages
from chipless.rknpu.model.cbuf import Cbuf, not_held
from chipless.rknpu.model.dma import Dma
from chipless.rknpu.model.faults import at, refuse_modes, unsupported
from chipless.rknpu.model.memory import element, within_limit
from chipless.rknpu.model.state import State

_MODES = {
    "FC_SKIP_EN": "zero skipping",
    "DECOMP_CONTROL": "weight decompression",
    "NN_MODE": "sharing one convolution between cores",
    "SURF_MODE": "a serial surface mode",
    "CSC_WO_EN": "a convolution with no weight scan",
    "CSC_DO_EN": "a convolution with no data scan",
}
_SIZES = ("DATAIN_WIDTH", "DATAIN_HEIGHT", "DATAIN_CHANNEL", "WEIGHT_WIDTH", "WEIGHT_HEIGHT", "WEIGHT_KERNELS")
_CONVERTERS = 4
_MOST_PRODUCTS = 1 << 36
_GATHERED = 1 << 19
"""How many inputs are laid out for one matmul."""


class Accumulated(NamedTuple):
    values: Array
    window_sums: Array
    """Each window's inputs added up, which the DPU multiplies by the weights' zero point. Zeros if it has none."""
    faults: tuple[Fault, ...]


def convolve(state: State, dma: Dma, cbuf: Cbuf) -> Accumulated:
    _refuse(state)
    cube, precision = cubes.features(state), state.precision("CNA_PROC_PRECISION")
    if not state["DATA_REUSE"]:
        cbuf.features = _converted(state, _features(state, dma, cube), precision)
        cbuf.evict(range(min(ceil_div(cube.height * cubes.row_bytes(state), CBUF_BANK_BYTES), state["DATA_BANK"])))
    held = kernels.held(state, dma, cbuf)
    if cbuf.features is None or cbuf.features.shape != (cube.height, cube.width, cube.channels):
        raise not_held(state, "DATA_REUSE", loaded=cbuf.features is not None)
    weights = held.values[..., : cube.channels]
    shape = state["DATAOUT_HEIGHT"] + 1, state["CORE_DATAOUT_WIDTH"] + 1, state["DATAOUT_CHANNEL"] + 1
    within_limit(state, "DATAOUT_HEIGHT", shape[0] * shape[1] * max(shape[2], cube.channels))
    if shape[0] * shape[1] * weights.size > _MOST_PRODUCTS:
        raise unsupported(state, "DATAOUT_HEIGHT", f"a task of more than {_MOST_PRODUCTS} products")
    windows = _windows(state, kernels.operands(cast(cbuf.features, weights.dtype), precision), shape)
    depthwise, dtype = cubes.is_depthwise(state), np.float32 if precision.floating else np.int64
    values, sums = np.zeros(shape, dtype), np.zeros(shape if depthwise else (*shape[:2], 1), dtype)
    summed = any(step.action == "zero point" for step in stages.steps(state))
    if depthwise:
        _by_channel(windows[..., : shape[2]], weights[0, :, : shape[2]], values, sums if summed else None)
    else:
        _by_kernel(windows, weights[: shape[2]], values, sums if summed else None)
    return Accumulated(values if precision.floating else clipped(state, values), sums, held.faults)


def _by_kernel(windows: Array, weights: Array, values: Array, sums: Array | None) -> None:
    """As a matmul of each window's inputs, a few rows at a time."""
    factors = weights[:, 0] if weights.shape[1] == 1 else np.ascontiguousarray(weights).reshape(len(weights), -1)
    rows = max(_GATHERED // windows[0].size, 1)
    for top in range(0, len(windows), rows):
        inputs = np.ascontiguousarray(windows[top : top + rows]).reshape(-1, factors.shape[1])
        add_products(values[top : top + rows].reshape(len(inputs), -1)[:, : len(factors)], inputs, factors)
        if sums is not None:
            add_products(sums[top : top + rows].reshape(-1, 1), inputs, np.ones_like(factors[:1]))


def _by_channel(windows: Array, weights: Array, values: Array, sums: Array | None) -> None:
    taps = [windows[:, :, row, column] for row, column in np.ndindex(windows.shape[2:4])]
    total, used = np.zeros_like(taps[0], order="C"), windows.shape[-1]
    for tap, factors in zip(taps, weights, strict=True):
        total += tap * factors
    values[..., :used] = total
    if sums is not None:
        sums[..., :used] = sum(taps)


def clipped(state: State, values: Array) -> Array:
    """Drop CLIP_TRUNCATE's bits, in place. Mesa's layers show that the zero point's term loses them too."""
    return shifted(values, state["CLIP_TRUNCATE"], halves_up=bool(state["CORE_ROUND_TYPE"]))


def _refuse(state: State) -> None:
    refuse_modes(state, _MODES)
    precision = state.precision("CNA_PROC_PRECISION")
    if precision not in (INT4, INT8, INT16, FP16, BF16, TF32):
        raise unsupported(state, "CNA_PROC_PRECISION", f"a convolution in {precision}")
    if state["CNA_CONV_MODE"] not in (0, DEPTHWISE):
        raise unsupported(state, "CNA_CONV_MODE", "this convolution mode")
    for name in (*_SIZES, "CONV_X_STRIDE", "CONV_Y_STRIDE", "WEIGHT_BYTES"):
        if not state[name] and not _broadcasts(state, name):
            raise Fault.at(
                rules.GEOMETRY, f"{name} is 0", [at(state, name)], "set it from the layer's shape. It counts from 1."
            )
    if precision in (INT4, INT8) and state["CVT_BYPASS"] and not state["DATA_SIGN"]:
        raise unsupported(state, "DATA_SIGN", "unsigned input with no converter")
    if precision in (INT4, TF32) and (cubes.is_depthwise(state) or cubes.packed_channels(state)):
        raise unsupported(state, "CNA_PROC_PRECISION", f"a depthwise convolution or a packed input in {precision}")
    if not state["DATA_ENTRIES"] and state["DATAIN_HEIGHT"] > 1 and not cubes.packed_channels(state):
        raise unsupported(state, "DATA_ENTRIES", "broadcasting by rows that take no room in CBUF")
    if cubes.packed_channels(state) > min(state["DATAIN_CHANNEL"], 4):
        raise unsupported(state, "ARGB_IN", "this packed input")
    if precision.floating and state["CLIP_TRUNCATE"]:
        raise unsupported(state, "CLIP_TRUNCATE", "truncating a floating-point accumulator")


def _broadcasts(state: State, stride: str) -> bool:
    """The vendor repeats one row or column with a stride of 0. A row that takes no entries in CBUF repeats too."""
    if stride == "CONV_X_STRIDE":
        return not state[stride] and state["DATAIN_WIDTH"] == state["WEIGHT_WIDTH"] == 1
    repeats = stride == "CONV_Y_STRIDE" and not (state[stride] and state["DATA_ENTRIES"])
    return repeats and state["DATAIN_HEIGHT"] == state["WEIGHT_HEIGHT"] == 1 and not cubes.packed_channels(state)


def _features(state: State, dma: Dma, cube: cubes.Cube) -> Array:
    if not cubes.packed_channels(state):
        return dma.read(cube)
    dtype = element(state, cube)
    pixel = cube.channels * dtype.itemsize
    size = ((cube.height - 1) * cube.line + cube.width) * pixel
    data = dma.read_bytes(cube.base, size, dtype)
    strides = cube.line * pixel, pixel, dtype.itemsize
    return np.ndarray((cube.height, cube.width, cube.channels), dtype, data, strides=strides).copy()


def _converted(state: State, features: Array, precision: Precision) -> Array:
    """The input converter has a scale and an offset for each channel of a packed pixel."""
    if state["CVT_BYPASS"]:
        return features
    if precision is not INT8 or state.precision("CNA_IN_PRECISION") is not INT8:
        raise unsupported(state, "CVT_BYPASS", "CNA's input converter on anything but 8 bits")
    settings = [
        (state.signed(f"CVT_SCALE{each}"), state[f"CVT_TRUNCATE_{each}"], state.signed(f"CVT_OFFSET{each}"))
        for each in range(cubes.packed_channels(state) or _CONVERTERS)
    ]
    if not cubes.packed_channels(state) and len(set(settings)) > 1:
        raise unsupported(state, "CVT_SCALE0", "converters that differ, for an input that is not packed,")
    values = (features if state["DATA_SIGN"] else features.view(np.uint8)).astype(np.int64)
    for first, setting_of in enumerate(settings):
        lanes = values[:, :, first :: len(settings)]
        requantized(lanes, *setting_of, state["CNA_CVT_TYPE"], state["CNA_ROUND_TYPE"])
    enabled = state["PER_CHANNEL_CVT_EN"] >> np.arange(features.shape[2]) % precision.lanes & 1
    return np.where(enabled, saturated(values, features.dtype), features)


def _windows(state: State, features: Array, shape: tuple[int, int, int]) -> Array:
    """By output row and column, then the window's, then channel. The output's size implies the far padding."""
    if state["DECONV"]:
        features = _spread(state, features)
    strides, gaps, padding = [], [], []
    for index, (axis, side, extent) in enumerate((("Y", "TOP", "HEIGHT"), ("X", "LEFT", "WIDTH"))):
        count, size = shape[index], features.shape[index]
        stride, gap = state[f"CONV_{axis}_STRIDE"], state[f"ATROUS_{axis}_DILATION"] + 1
        if _broadcasts(state, f"CONV_{axis}_STRIDE"):
            features, size, stride = features.repeat(count, index), count, 1
        starts = range(0, state[f"WEIGHT_{extent}"] * gap, gap)
        strides.append(stride)
        gaps.append(gap)
        before = state[f"CNA_PAD_{side}"]
        after = starts[-1] + (count - 1) * stride + 1 - before - size
        if after > max(starts[-1], before) + state["DECONV"] * state[f"DECONV_{axis}_STRIDE"]:
            name = "DATAOUT_HEIGHT" if axis == "Y" else "CORE_DATAOUT_WIDTH"
            places = [at(state, name), at(state, f"DATAIN_{extent}")]
            message = f"the output's {extent.lower()} needs more input than there is"
            fix = (
                f"the output has {count} and the input {size}, with a window of {len(starts)}, a stride of {stride}, "
                f"a dilation of {gap}\nand {before} of padding before. Correct the one that differs from the layer's."
            )
            raise Fault.at(rules.GEOMETRY, message, places, fix)
        padding.append((before, max(after, 0)))
    if any(map(any, padding)):
        (top, _), (left, _), (height, width, channels) = *padding, features.shape
        padded = np.empty((height + sum(padding[0]), width + sum(padding[1]), channels), features.dtype)
        padded[...] = np.tile(_padding(state, channels).astype(padded.dtype), (padded.shape[1], 1))
        padded[top : top + height, left : left + width] = features
        features = padded
    extents = *shape[:2], state["WEIGHT_HEIGHT"], state["WEIGHT_WIDTH"], features.shape[2]
    steps = [step * features.strides[index % 2] for index, step in enumerate([*strides, *gaps])]
    return as_strided(features, extents, [*steps, features.strides[2]], writeable=False)


def _spread(state: State, features: Array) -> Array:
    """A deconvolution puts padding between the pixels of its input."""
    (height, width, channels), down, across = features.shape, state["DECONV_Y_STRIDE"] + 1, state["DECONV_X_STRIDE"] + 1
    within_limit(state, "DECONV", features.size * down * across)
    shape = (height - 1) * down + 1, (width - 1) * across + 1, channels
    spread = np.full(shape, _padding(state, channels), features.dtype)
    spread[::down, ::across] = features
    return spread


def _padding(state: State, channels: int) -> Array:
    """For each channel."""
    precision, word = state.precision("CNA_PROC_PRECISION"), state["CNA_PAD_VALUE"]
    values = np.full(channels, signed(word, precision.bits), f"i{ceil_div(precision.bits, 8)}")
    if precision is INT8 and cubes.is_depthwise(state):
        # In rocket-userspace's capture from a board, the odd channels of a block's first half take the next byte.
        place = np.arange(channels) % DEPTHWISE_BLOCK
        values[(place % 2 == 1) & (place < DEPTHWISE_BLOCK // 2)] = signed(word >> 8, 8)
    return values.view(np.dtype(precision.dtype)) if precision.floating else values
