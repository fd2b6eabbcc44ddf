"""Where WMMA and MFMA keep their matrices in registers, and their product.

A and B lie alike: lane l holds a share of row, or column, l % side. The next lanes hold the other blocks, if there are
several, and then the next share.
"""

from collections.abc import Sequence
from functools import cache

import ml_dtypes
import numpy as np

from chipless.amd.model.lanes import Lanes
from chipless.amd.semantics.values import F32, F64, I32, I64, U8, U32
from chipless.amd.semantics.wave import Product
from chipless.machine.layouts import Array

_MFMA_ROWS_TOGETHER = 4
_DEEPEST = 128
"""At this depth A and B may differ in width, and have scales. Only there does the order within a row matter."""
_RUNS = {8: 16, 6: 32, 4: 32}
"""By their bits, how many elements of such a row a lane holds before the other lane has its turn."""


def multiply(
    shape: Product,
    size: tuple[int, int],
    a: Sequence[Lanes],
    b: Sequence[Lanes],
    c: Sequence[Lanes],
    scales: Sequence[Sequence[Lanes]],
) -> list[Lanes]:
    """The sum is taken in float64, and rounded once. The chips do not say how they round."""
    left, right = (_factor(shape, size, *each) for each in zip((a, b), shape.types, scales, strict=True))
    block, row, column = places(shape, size[1])
    product = (left @ right.swapaxes(2, 3))[:, block, row, column]
    addends = _stacked([word.data for word in c], size).view(shape.output)
    total = (product.astype(I64) if shape.output == I32 else product) + addends
    words = np.ascontiguousarray(np.ascontiguousarray(total, shape.output).view(U32).transpose(2, 0, 1))
    inputs = (*a, *b, *c, *scales[0], *scales[1])
    if all(word.undefined is None for word in inputs):
        return [Lanes(word) for word in words]
    bad_rows, bad_columns = (_undefined_rows(shape, size, *each) for each in zip((a, b), scales, strict=True))
    undefined = bad_rows[:, block, row] | bad_columns[:, block, column]
    undefined |= _stacked([word.mask for word in c], size).view(f"u{shape.output.itemsize}") != 0
    masks = -undefined.repeat(shape.output.itemsize // 4, axis=2).transpose(2, 0, 1).astype(U32)
    origin = next((word.origin for word in inputs if word.origin), None)
    return [Lanes(word, mask, origin) for word, mask in zip(words, masks, strict=True)]


def _stacked(words: Sequence[Array], size: tuple[int, int]) -> Array:
    """By wave, lane and register."""
    stack = np.empty((*size, len(words)), words[0].dtype)
    for index, word in enumerate(words):
        stack[:, :, index] = word
    return stack


def _factor(shape: Product, size: tuple[int, int], words: Sequence[Lanes], type: str, scales: Sequence[Lanes]) -> Array:
    """By wave, block, row and depth."""
    rows = by_rows(shape, _elements(_stacked([word.data for word in words], size), type), type)
    if scales:
        by_block = _stacked([scale.data for scale in scales], size)[:, None, : shape.side]
        rows *= by_block.repeat(shape.depth // len(scales), axis=3)
    return rows


def by_rows(shape: Product, elements: Array, type: str) -> Array:
    """From wave, lane and element, to wave, block, row and depth."""
    run = _RUNS[ml_dtypes.finfo(type).bits] if shape.depth == _DEEPEST else elements.shape[-1]
    shares = elements.reshape(len(elements), -1, shape.blocks, shape.side, elements.shape[-1] // run, run)
    return shares.transpose(0, 2, 3, 4, 1, 5).reshape(len(elements), shape.blocks, shape.side, shape.depth)


def _elements(words: Array, type: str) -> Array:
    if not type.startswith(("float8", "float6_", "float4")):
        elements = words.view(type)
        return (elements.astype(F32) if type == "bfloat16" else elements).astype(F64)
    bits, codes = ml_dtypes.finfo(type).bits, words.view(U8)
    if bits < 8:
        single = np.unpackbits(codes, axis=-1, bitorder="little").reshape(*codes.shape[:-1], -1, bits)
        codes = np.packbits(single, axis=-1, bitorder="little")[..., 0]
    values: Array = _values(type).take(codes)
    return values


@cache
def _values(type: str) -> Array:
    return np.arange(1 << ml_dtypes.finfo(type).bits, dtype=U8).view(type).astype(F64)


def _undefined_rows(shape: Product, size: tuple[int, int], words: Sequence[Lanes], scales: Sequence[Lanes]) -> Array:
    lanes = _stacked([word.mask for word in (*words, *scales)], size).any(axis=2)
    return np.asarray(np.reshape(lanes, (size[0], -1, shape.blocks, shape.side)).any(axis=1))


@cache
def places(shape: Product, lanes: int) -> tuple[Array, Array, Array]:
    """The block, row and column of each result, by lane and by its number in the lane."""
    side, count = shape.side, shape.blocks * shape.side**2 // lanes
    together = count if lanes == 32 else 1 if shape.output == F64 else _MFMA_ROWS_TOGETHER
    group, column = np.divmod(np.arange(lanes)[:, None], side)
    number = np.arange(count)
    if count == 1:  # Four blocks of float64 share a register, and take turns by row.
        row, block = np.divmod(group, shape.blocks)
    else:
        block, row = np.divmod((number // together * (lanes // side) + group) * together + number % together, side)
    return block, row, column
