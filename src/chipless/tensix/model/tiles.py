"""Between matrices and tiles. A tile is 32x32, and is stored as four 16x16 faces, each row after row."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from chipless.machine.arguments import is_float
from chipless.machine.arrays import as_array
from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.machine.scalars import BYTE
from chipless.report import InputError
from chipless.report.errors import choice
from chipless.tensix.chips import FACE, TILE, TILE_ELEMENTS
from chipless.tensix.model.formats import FORMATS, Format
from chipless.toolchain.values import BFLOAT16

TRUNCATES = {"nearest": False, "truncate": True}


def tilize(x: ArrayLike, format: str | None = None, *, rounding: str = "nearest") -> Array:
    """The elements in the order of tiles and faces, as a flat array. The last two axes are padded with zeros.

    With a format, the result is the bytes that the device holds. `rounding` is "nearest" or "truncate".
    """
    if format is None:
        return to_tiles(numbers(x)).reshape(-1)
    stored = choice("format", format, FORMATS)
    return stored.encode(to_tiles(numbers(x, stored)), truncate=choice("rounding", rounding, TRUNCATES)).reshape(-1)


def untilize(tiles: ArrayLike, shape: Sequence[int], format: str | None = None) -> Array:
    """The array of this shape that `tilize` turned into these elements or, with a format, these bytes."""
    flat, shape = numbers(tiles).reshape(-1), checked_shape(shape)
    stored = None if format is None else choice("format", format, FORMATS)
    if stored and flat.dtype != stored.dtype and flat.dtype.kind != "u":
        raise InputError(f"tiles of {stored.name} are bytes or unsigned words, not {flat.dtype}")
    flat, size = (flat.view(BYTE), stored.tile_bytes) if stored else (flat, TILE_ELEMENTS)
    if flat.size != (expected := math.prod(tile_counts(shape)) * size):
        raise InputError(f"tiles of shape {shape} take {expected} {'bytes' if stored else 'elements'}, not {flat.size}")
    return from_tiles(stored.decode(flat.reshape(-1, size)) if stored else flat, shape)


def tile_counts(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """How many matrices there are, and how many tiles down and across each."""
    *batch, rows, columns = (1, *shape)
    return math.prod(batch), ceil_div(rows, TILE), ceil_div(columns, TILE)


def to_tiles(x: Array) -> Array:
    """One row for each tile."""
    count, down, across = tile_counts(x.shape)
    rows, columns = (1, *x.shape)[-2:]
    padded = x
    if rows % TILE or columns % TILE:
        padded = np.zeros((count, down * TILE, across * TILE), x.dtype)
        padded[:, :rows, :columns] = x.reshape(count, rows, columns)
    moved = _face_rows(padded).reshape(-1, 2, FACE, across, 2).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(moved).view(x.dtype).reshape(-1, TILE_ELEMENTS)


def from_tiles(tiles: Array, shape: tuple[int, ...]) -> Array:
    count, down, across = tile_counts(shape)
    rows, columns = (1, *shape)[-2:]
    moved = _face_rows(tiles).reshape(-1, across, 2, 2, FACE).transpose(0, 2, 4, 1, 3)
    padded = np.ascontiguousarray(moved).view(tiles.dtype).reshape(count, down * TILE, -1)
    return np.ascontiguousarray(padded[:, :rows, :columns]).reshape(shape)


def _face_rows(elements: Array) -> Array:
    """Each row of a face as one element, since NumPy is slow to move short runs."""
    return np.ascontiguousarray(elements).reshape(-1).view(BYTE).view(f"V{FACE * elements.itemsize}")


def to_faces(matrices: Array) -> Array:
    return matrices.reshape(-1, 2, FACE, 2, FACE).swapaxes(2, 3).reshape(-1, TILE_ELEMENTS)


def from_faces(tiles: Array) -> Array:
    return tiles.reshape(-1, 2, 2, FACE, FACE).swapaxes(2, 3).reshape(-1, TILE, TILE)


def numbers(x: ArrayLike, stored: Format | None = None) -> Array:
    """A caller's array, which the format must be able to hold."""
    x = as_array("the array", x)
    try:
        array = np.ascontiguousarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"expected an array of numbers: {error}") from None
    if not np.can_cast(array.dtype, np.longdouble) or not array.size:
        raise InputError(f"expected an array of real numbers, not one of {array.dtype} with shape {array.shape}")
    if stored and not _is_in_range(array, stored):
        with np.errstate(all="ignore"):
            held = array.astype(stored.dtype)
            lost = held != array if stored.is_integer else np.isinf(held) & np.isfinite(array)
        if lost.any():
            raise InputError(f"{stored.name} cannot hold {array[lost][0]}")
    return array


def _is_in_range(array: Array, stored: Format) -> bool:
    """A quick answer for the usual case."""
    if stored.is_integer or array.dtype not in (np.float32, np.float64):
        return False
    return max(float(array.max()), -float(array.min())) <= float(ml_dtypes.finfo(stored.dtype).max)


def default_format(values: Array) -> str:
    """bfloat16, as in ttnn. Integers are meant exactly, so they are not rounded unless the caller names a format."""
    if not is_float(values.dtype) and (rounded := values[values.astype(BFLOAT16).astype(np.float64) != values]).size:
        raise InputError(
            f'bfloat16 would round the integer {rounded[0]}. Pass the format "int32" to keep integers, or convert '
            "the array to floats"
        )
    return "bfloat16"


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        sizes = ()
    if not sizes or min(sizes) < 1:
        raise InputError(f"a shape is one or more positive integers, not {shape!r}")
    return sizes
