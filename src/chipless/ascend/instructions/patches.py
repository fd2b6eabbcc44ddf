"""The geometry of img2col. A feature map lies in L1 as [block of channels][row][column][channel]."""

from typing import NamedTuple

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK
from chipless.ascend.model.step import Pointer, Step
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, Scattered, strided


class Axis(NamedTuple):
    size: int
    before: int
    after: int
    taps: int
    stride: int
    dilation: int

    @property
    def places(self) -> int:
        return max(0, (self.before + self.size + self.after - self.dilation * (self.taps - 1) - 1) // self.stride + 1)

    @property
    def plain(self) -> bool:
        return (self.before, self.after, self.taps, self.stride) == (0, 0, 1, 1)

    def source(self, places: Array, taps: Array) -> Array:
        pixels: Array = np.add.outer(places * self.stride, taps * self.dilation) - self.before
        return pixels


def read_patches(step: Step, src: Pointer, down: Axis, across: Axis, rows: range, blocks: range) -> Data:
    """These rows, and these blocks of columns, of the matrix of patches."""
    dtype, pixels = src.dtype, down.size * across.size
    block = (BLOCK // dtype.itemsize, dtype.itemsize)
    boundary = step.modes.feature_boundary
    if down.plain and across.plain and not boundary:  # The usual way into L0A, which must be quick.
        layout = strided(dtype, (len(rows), BLOCK), (len(blocks), pixels * BLOCK), block)
        return step.read(src.plus((blocks.start * pixels + rows.start) * BLOCK), layout).reshape(len(rows), -1)
    place_y, place_x = np.divmod(np.array(rows), across.places)
    plane, tap_y, tap_x = np.unravel_index(np.array(blocks), (blocks.stop, down.taps, across.taps))
    y, x = down.source(place_y, tap_y), across.source(place_x, tap_x)
    inside = (y >= 0) & (y < down.size) & (x >= 0) & (x < across.size)
    values = np.empty((*inside.shape, block[0]), dtype)
    origins = np.zeros(values.shape, np.uint32)
    if not inside.all():
        if (bits := step.modes.feature_padding) is None:
            raise Fault(rules.REGISTER_UNSET, f"{step.call.name} pads with no value set", "call set_padding first.")
        values[:] = np.frombuffer(bits.to_bytes(8, "little"), dtype, 1)
    if inside.any():
        starts = (plane * pixels + y * across.size + x)[inside] * BLOCK
        if boundary:  # Documented on the SetLoadDataBoundary page.
            starts = (src.address + starts) % boundary - src.address
        offsets = np.add.outer(starts, np.arange(0, BLOCK, dtype.itemsize))
        found = step.read(src, Scattered(dtype, offsets.reshape(-1))).reshape(*offsets.shape)
        values[inside], origins[inside] = found.values, 0 if found.origins is None else found.origins
    return Data(values, origins if origins.any() else None).reshape(len(rows), -1)
