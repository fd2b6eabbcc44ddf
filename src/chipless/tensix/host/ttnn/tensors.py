"""Tells a tensor's elements from its padding, in the bytes that the host has read."""

import math
from typing import NamedTuple

import numpy as np

from chipless.machine.layouts import Array
from chipless.tensix.chips import TILE_ELEMENTS
from chipless.tensix.model.formats import FORMATS
from chipless.tensix.model.tiles import from_tiles

_BY_TILE_BYTES = {each.tile_bytes: each for each in FORMATS.values()}


class Tensor(NamedTuple):
    shape: list[int]
    padded: list[int]
    is_tiled: bool
    pages: int

    def elements(self, marks: Array) -> Array | None:
        """From a mark on each byte, the greatest on each element. None for smaller tiles, or if the sizes disagree."""
        volume, padded = math.prod(self.padded), (1, 1, *self.padded)
        if (
            self.is_tiled
            and volume == self.pages * TILE_ELEMENTS
            and (stored := _BY_TILE_BYTES.get(marks.size // self.pages))
        ):
            whole = from_tiles(stored.by_element(marks.reshape(self.pages, -1)), padded)
        elif not self.is_tiled and volume and not marks.size % volume:
            whole = marks.reshape(*padded, -1).max(axis=-1)
        else:
            return None
        shape = [1] * (len(padded) - len(self.shape)) + self.shape
        inside = whole[tuple(map(slice, shape))] if len(shape) == whole.ndim else np.empty(0)
        return inside.reshape(self.shape) if inside.size == math.prod(self.shape) else None
