"""Packs arrays into the layouts that the NPU reads, and unpacks what it writes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chipless.machine.arrays import as_array
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.machine.mismatches import traceable
from chipless.report import InputError
from chipless.rknpu.chips import ATOM, BF16, FP16, INT8, INT16, PRECISIONS, Precision

_WEIGHTS = (INT8, INT16, FP16, BF16)


def pack_features(values: ArrayLike) -> Array:
    """A (rows, channels) matrix or a (height, width, channels) image, as surfaces of 16 bytes a pixel.

    The result is flat. Zeros fill the last surface.
    """
    array = checked_array("features", values, (2, 3))
    lanes, channels = ATOM // array.itemsize, array.shape[-1]
    padded = np.zeros((array.size // channels, round_up(channels, lanes)), array.dtype)
    padded[:, :channels] = array.reshape(-1, channels)
    return padded.reshape(len(padded), -1, lanes).swapaxes(0, 1).ravel()


def unpack_features(packed: ArrayLike, shape: Sequence[int], dtype: DTypeLike | None = None) -> Array:
    """The inverse of `pack_features`. With `dtype`, the bytes of `packed` are read as that type."""
    array = _array("packed", packed).ravel()
    sizes = _array("shape", shape)
    if sizes.shape not in ((2,), (3,)) or sizes.dtype.kind not in "iu" or sizes.min() < 1:
        raise InputError(f"shape must be (rows, channels) or (height, width, channels), not {shape!r}")
    precision = precision_of("packed" if dtype is None else "dtype", array.dtype if dtype is None else dtype)
    *extent, channels = sizes.tolist()
    pixels = math.prod(extent)
    size = pixels * round_up(channels, precision.lanes) * precision.bits // 8
    if array.nbytes < size:
        raise InputError(
            f"{precision} features of shape {tuple(shape)} take {size} bytes, and there are {array.nbytes}"
        )
    surfaces = array.view(np.uint8)[:size].view(np.dtype(precision.dtype)).reshape(-1, pixels, precision.lanes)

    def packed_address(offset: int) -> int:
        pixel, channel = divmod(offset // surfaces.itemsize, channels)
        surface, lane = divmod(channel, precision.lanes)
        return int(surfaces[surface, pixel, lane:].ctypes.data)

    return traceable(surfaces.swapaxes(0, 1).reshape(pixels, -1)[:, :channels].reshape(sizes), packed_address)


def pack_weights(weights: ArrayLike) -> Array:
    """Weights of shape (kernels, channels) or (kernels, channels, height, width), as CNA reads them.

    For `a @ b`, pass `b.T`. The result is flat. Zeros pad the channels to a multiple of 16 bytes.
    """
    array = checked_array("weights", weights, (2, 4), _WEIGHTS)
    kernels, channels = array.shape[:2]
    padded = np.zeros((kernels, round_up(channels, ATOM // array.itemsize), array[0, 0].size), array.dtype)
    padded[:, :channels] = array.reshape(kernels, channels, -1)
    packed = np.empty(padded.size, array.dtype)
    for plain, stored in _blocks(padded, packed, precision_of("weights", array.dtype, _WEIGHTS)):
        stored[...] = plain
    return packed


def unpacked_weights(
    packed: Array, kernels: int, channels: int, taps: int, precision: Precision, dtype: DTypeLike
) -> Array:
    """By kernel, position in the window, and channel."""
    weights = np.empty((kernels, taps, channels), dtype)
    for plain, stored in _blocks(weights.swapaxes(1, 2), packed, precision):
        plain[...] = stored
    return weights


def _blocks(weights: Array, packed: Array, precision: Precision) -> Iterator[tuple[Array, Array]]:
    """Matching views of the two layouts.

    Memory holds groups of kernels. A group holds blocks of channels, a block holds each position in the window, and a
    position holds each kernel's channels. The last group and the last block are not padded.
    """
    kernels, channels, taps = weights.shape
    for first, groups, size in _runs(kernels, precision.kernels):
        stored = packed[first * channels * taps :][: groups * size * channels * taps].reshape(groups, -1)
        for start, count, width in _runs(channels, precision.block):
            plain = weights[first : first + groups * size, start : start + count * width]
            block = stored[:, start * size * taps :][:, : count * width * size * taps]
            yield (
                plain.reshape(groups, size, count, width, taps).transpose(0, 2, 4, 1, 3),
                block.reshape(groups, count, taps, size, width),
            )


def _runs(total: int, size: int) -> list[tuple[int, int, int]]:
    """The whole blocks and the rest, each as (start, blocks, size)."""
    whole, rest = divmod(total, size)
    return [run for run in ((0, whole, size), (whole * size, 1, rest)) if run[1] and run[2]]


def precision_of(name: str, dtype: DTypeLike, allowed: Sequence[Precision] = PRECISIONS) -> Precision:
    try:
        wanted = np.dtype(dtype)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a NumPy type, not {dtype!r}") from None
    known = {precision.dtype: precision for precision in reversed(allowed) if precision.dtype is not None}
    if wanted not in known:
        raise InputError(f"{name} must be {' or '.join(map(str, reversed(known)))}, not {wanted}")
    return known[wanted]


def checked_array(
    name: str, values: ArrayLike, dimensions: tuple[int, ...], allowed: Sequence[Precision] = PRECISIONS
) -> Array:
    array = _array(name, values)
    precision_of(name, array.dtype, allowed)
    if array.ndim not in dimensions or not array.size:
        wanted = " or ".join(map(str, dimensions))
        raise InputError(f"{name} must have {wanted} dimensions, none of them empty, not the shape {array.shape}")
    return array


def _array(name: str, values: ArrayLike) -> Array:
    given = as_array(name, values)
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array: {error}") from None
    if array.dtype.hasobject:
        raise InputError(f"{name} must be an array of numbers")
    return array


def nibbles(data: Array) -> Array:
    """The int4 values of each byte along the last axis, with the low one first."""
    packed = data.view(np.int8)
    return np.stack([packed << 4 >> 4, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
