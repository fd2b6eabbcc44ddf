"""How CNA gets a convolution's weights, from memory or from CBUF."""

from collections.abc import Iterator

import numpy as np

from chipless.machine import floats
from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array
from chipless.rknpu import rules
from chipless.rknpu.chips import CBUF_BANK_BYTES, DEPTHWISE_BLOCK, FP16, INT4, INT8, INT16, TF32, Precision
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.model import cubes
from chipless.rknpu.model.cbuf import Cbuf, Weights, not_held
from chipless.rknpu.model.dma import Dma
from chipless.rknpu.model.faults import at, unsupported
from chipless.rknpu.model.layouts import nibbles, unpacked_weights
from chipless.rknpu.model.state import State

_BASE = "DECOMPRESS_ADDR0"
_AT_ONCE = 1 << 16


def held(state: State, dma: Dma, cbuf: Cbuf) -> Weights:
    precision, first = state.precision("CNA_PROC_PRECISION"), state["DATA_BANK"]
    size, taps, kernels = state["WEIGHT_BYTES"], state["WEIGHT_HEIGHT"] * state["WEIGHT_WIDTH"], state["WEIGHT_KERNELS"]
    layout = precision, cubes.is_depthwise(state), size, taps, kernels
    if not state["WEIGHT_REUSE"]:
        stored, version = dma.read_bytes(_BASE, size, precision.dtype), dma.version(_BASE)
        banks = range(first, first + max(min(ceil_div(size, CBUF_BANK_BYTES), state["WEIGHT_BANK"]), 1))
        # The tasks of one layer read the same weights, and unpacking can cost more than a task's products.
        same = next((each for each in cbuf.weights if (each.layout, each.version) == (layout, version)), None)
        cbuf.evict(banks)
        place, unpack = (state[_BASE], layout), lambda: operands(_unpacked(state, stored, precision), precision)
        values = same.values if same else cbuf.earlier.unpacked(place, stored, unpack)
        faults = () if same else tuple(_unpadded(state, stored, values))
        cbuf.weights += (Weights(banks, layout, version, values, faults),)
    weights = next((each for each in cbuf.weights if each.banks.start == first), None)
    if not weights or weights.layout != layout:
        raise not_held(state, "WEIGHT_REUSE", loaded=bool(weights))
    if weights.values.shape[2] >= state["DATAIN_CHANNEL"]:  # The vendor's recurrent layers store more.
        return weights._replace(faults=()) if state["WEIGHT_REUSE"] else weights
    if not cubes.is_depthwise(state):
        raise unsupported(state, "WEIGHT_BYTES", "a size that is not that of whole kernels")
    needed = taps * state["DATAIN_CHANNEL"] * precision.bits // 8
    fix = f"it must be {needed}, if WEIGHT_HEIGHT, WEIGHT_WIDTH and DATAIN_CHANNEL are the layer's."
    raise Fault.at(rules.GEOMETRY, "WEIGHT_BYTES is too small for the channels", [at(state, "WEIGHT_BYTES")], fix)


def operands(values: Array, precision: Precision) -> Array:
    """rocket-userspace's results on a board match truncation to tf32."""
    return floats.truncated(values, floats.TF32_MANTISSA_BITS) if precision is TF32 else values


def _unpacked(state: State, stored: Array, precision: Precision) -> Array:
    taps, kernels = state["WEIGHT_HEIGHT"] * state["WEIGHT_WIDTH"], state["WEIGHT_KERNELS"]
    dtype = np.dtype(np.int8) if precision.dtype is None else precision.dtype
    wide = np.float64 if precision is INT16 else np.float32  # float64 holds every sum of int16 products exactly.
    stored = nibbles(stored) if precision is INT4 else stored
    values = stored[: stored.size - stored.size % (taps * dtype.itemsize)].view(dtype)
    if cubes.is_depthwise(state):
        block = taps * DEPTHWISE_BLOCK // dtype.itemsize
        blocks = np.split(values, range(block, values.size, block))
        return np.concatenate([each.reshape(1, taps, each.size // taps) for each in blocks], 2).astype(wide)
    channels, rest = divmod(values.size, kernels * taps)
    if rest or not channels:
        raise unsupported(state, "WEIGHT_BYTES", "a size that is not that of whole kernels")
    if precision is FP16:
        return _widened(values.reshape(kernels, -1), taps)
    return unpacked_weights(values, kernels, channels, taps, precision, np.int16 if precision in (INT4, INT8) else wide)


def _widened(halves: Array, taps: int) -> Array:
    """Unpacks a few groups of kernels at a time, so that no second copy of them all is made."""
    kernels, size = halves.shape
    weights, step = np.empty((kernels, taps, size // taps), np.float32), round_up(_AT_ONCE // size + 1, FP16.kernels)
    for first in range(0, kernels, step):
        part = halves[first : first + step]
        unpacked = unpacked_weights(part.ravel(), len(part), size // taps, taps, FP16, part.dtype)
        weights[first : first + step] = cast(unpacked, np.float32)
    return weights


def _unpadded(state: State, stored: Array, values: Array) -> Iterator[Fault]:
    """Weights that were packed with no padding channels end early, and have data where the padding should be."""
    real, padded = cubes.features(state).channels, values.shape[2]
    end, padding = ceil_div(stored.size * real, max(padded, 1)), values[..., real:]
    if stored.size - end < stored.size // max(values[..., 0:1].size, 1) or not padding.size:
        return
    if not stored[end:].any() and (padding != padding[..., :1]).any():
        message = f"the weights seem to be packed for {real} channels, and CNA reads {padded} at each tap"
        places = [
            at(state, _BASE, f"all but the first {end} of their {stored.size} bytes are 0"),
            at(state, "DATAIN_CHANNEL"),
        ]
        yield Fault.at(
            rules.WEIGHT_PADDING, message, places, f"pad the weights to {padded} channels before packing them."
        )
