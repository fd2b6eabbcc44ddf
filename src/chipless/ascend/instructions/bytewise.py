"""Copies and bitwise logic. Kernels run them on bytes as wider elements, so an element may be only partly defined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chipless.ascend.model.step import Pointer, Step
from chipless.machine.data import Data, elementwise
from chipless.machine.layouts import Array, Layout, Scattered, Strided, strided
from chipless.machine.scalars import BYTE

Region = tuple[Pointer, Layout]


class Bytewise(NamedTuple):
    """A function in which each byte of the result depends only on the same byte of each source."""

    function: Callable[..., Array]

    def run(self, step: Step, dst: Region, *sources: Region) -> None:
        """The element type is kept unless it would lose track of a byte, so that a watch shows numbers."""
        target, written = dst
        operands = [step.read(*source) for source in sources]
        if (size := written.dtype.itemsize) > 1 and (undefined := _count_undefined(operands)):
            by_byte = [step.read(pointer, _as_bytes(layout)) for pointer, layout in sources]
            del step.touched[-len(sources) :]  # The chip reads them once.
            if _count_undefined(by_byte) < undefined * size:
                operands, written = by_byte, _as_bytes(written)
        step.write(target, written, elementwise(self.function, *[each.reshape(*written.shape) for each in operands]))


COPY = Bytewise(lambda values: values)


def _count_undefined(operands: list[Data]) -> int:
    """A plan holds only for elements that are undefined as a whole, so origins that are being planned count as none."""
    return sum(int(np.count_nonzero(each.origins)) for each in operands if isinstance(each.origins, np.ndarray))


def _as_bytes(layout: Layout) -> Layout:
    size = layout.dtype.itemsize
    if isinstance(layout, Strided):
        return strided(BYTE, *zip(layout.shape, layout.strides, strict=True), (size, 1))
    return Scattered(BYTE, np.add.outer(layout.offsets(), np.arange(size)).reshape(-1))
