"""Layouts: which bytes an instruction touches, relative to an address, and the array that they form."""

import functools
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class Layout(ABC):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    low: int
    high: int
    """Every byte touched has an offset in [low, high)."""
    footprint: bytes
    """The bytes touched, as shadow.cpp reads them, in the order that is fastest to walk."""
    ordered_footprint: bytes
    """The same, in the order of the array's elements."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def load(self, memory: NDArray[np.uint8], address: int) -> Array: ...

    @abstractmethod
    def store(self, memory: NDArray[np.uint8], address: int, values: Array) -> None: ...

    @abstractmethod
    def offsets(self) -> NDArray[np.int64]:
        """The offset of each element, in a flat array."""

    def offset_of(self, index: int) -> int:
        return int(self.offsets()[index])


class Strided(Layout):
    """Strides count bytes, and may be zero or negative. No dimension is empty."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.dtype, self.shape = np.dtype(dtype), shape
        self.strides = tuple(stride * (count > 1) for count, stride in zip(shape, strides, strict=True))
        dimensions = [(count, stride) for count, stride in zip(shape, strides, strict=True) if count > 1]
        self.low = sum((count - 1) * stride for count, stride in dimensions if stride < 0)
        self.high = sum((count - 1) * stride for count, stride in dimensions if stride > 0) + self.dtype.itemsize
        self.ordered_footprint = self._describe(dimensions)
        self.footprint = self._describe(sorted((pair for pair in dimensions if pair[1]), key=lambda pair: -pair[1]))

    def __reduce__(self) -> tuple[object, ...]:
        return strided, (self.dtype, *zip(self.shape, self.strides, strict=True))

    def _describe(self, dimensions: list[tuple[int, int]]) -> bytes:
        run, outer = self.dtype.itemsize, list(dimensions)
        while outer and outer[-1][1] == run:
            run *= outer.pop()[0]
        return _words([run, len(outer), *(number for pair in outer for number in pair)])

    def load(self, memory: NDArray[np.uint8], address: int) -> Array:
        return np.ndarray(self.shape, self.dtype, memory, address, self.strides)

    def store(self, memory: NDArray[np.uint8], address: int, values: Array) -> None:
        np.ndarray(self.shape, self.dtype, memory, address, self.strides)[...] = values

    def offsets(self) -> NDArray[np.int64]:
        flat: NDArray[np.int64] = np.asarray(self.strides) @ np.indices(self.shape).reshape(len(self.shape), -1)
        return flat

    def offset_of(self, index: int) -> int:
        return int(np.dot(np.unravel_index(index, self.shape), self.strides))


class Scattered(Layout):
    """Elements at any offsets, such as those that a mask leaves. There is at least one."""

    def __init__(self, dtype: DTypeLike, offsets: NDArray[np.int64]) -> None:
        self.dtype, self.shape, self._offsets = np.dtype(dtype), offsets.shape, offsets
        self.low, self.high = int(offsets.min()), int(offsets.max()) + self.dtype.itemsize
        self.footprint = self.ordered_footprint = _words([self.dtype.itemsize, -offsets.size]) + offsets.tobytes()

    def _at_every_byte(self, memory: NDArray[np.uint8]) -> Array:
        return np.ndarray((memory.size - self.dtype.itemsize + 1,), self.dtype, memory, 0, (1,))

    def load(self, memory: NDArray[np.uint8], address: int) -> Array:
        values: Array = self._at_every_byte(memory)[self._offsets + address]
        return values

    def store(self, memory: NDArray[np.uint8], address: int, values: Array) -> None:
        self._at_every_byte(memory)[self._offsets + address] = values

    def offsets(self) -> NDArray[np.int64]:
        return self._offsets.reshape(-1)


@functools.lru_cache(maxsize=4096)
def strided(dtype: np.dtype[Any], *dimensions: tuple[int, int]) -> Strided:
    """The layout with these (count, stride in bytes) dimensions, outermost first."""
    return Strided(dtype, *zip(*dimensions, strict=True))


def contiguous(dtype: np.dtype[Any], count: int) -> Strided:
    return strided(dtype, (count, dtype.itemsize))


def _words(numbers: Iterable[int]) -> bytes:
    return b"".join(struct.pack("q", number) for number in numbers)
