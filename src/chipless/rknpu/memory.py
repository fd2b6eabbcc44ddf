"""DMA memory: the buffers that a stream may touch, each at its address."""

import bisect
import itertools
from collections.abc import Mapping
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from chipless.machine import poison
from chipless.machine.layouts import Array
from chipless.report import InputError, Location
from chipless.rknpu import rules, stages
from chipless.rknpu.chip import ADDRESS_SPACE, ATOM
from chipless.rknpu.cubes import Cube
from chipless.rknpu.faults import Fault, at, unsupported
from chipless.rknpu.state import State

Bytes = NDArray[np.uint8]
MOST_ELEMENTS = 1 << 26
_ATOM = np.dtype((np.void, ATOM))


class Memory:
    def __init__(self, buffers: Mapping[int, Bytes]) -> None:
        self._buffers = {address: data for address, data in sorted(buffers.items()) if data.size}
        self._starts = list(self._buffers)

    @classmethod
    def of_arrays(cls, arrays: Mapping[int, Array]) -> "Memory":
        if not isinstance(arrays, Mapping):
            raise InputError(f"buffers must map DMA addresses to arrays, not be a {type(arrays).__name__}")
        buffers = {}
        for key, array in arrays.items():
            if not isinstance(key, SupportsIndex) or not 0 <= (address := key.__index__()) < ADDRESS_SPACE:
                raise InputError(f"{key!r} is not a 32-bit DMA address")
            if not isinstance(array, np.ndarray) or not array.flags.c_contiguous or array.dtype.hasobject:
                raise InputError(f"the buffer at {address:#x} must be a contiguous NumPy array of numbers")
            buffers[address] = array.reshape(-1).view(np.uint8)
        ends = [*sorted(buffers), ADDRESS_SPACE]
        for address, limit in itertools.pairwise(ends):
            if address + buffers[address].size > limit:
                what = "the end of the address space" if limit == ADDRESS_SPACE else f"the one at {limit:#x}"
                raise InputError(f"the buffer at {address:#x} runs into {what}")
        return cls(buffers)

    def rest(self, address: int) -> Bytes:
        """From the address to the end of its buffer. Empty if it is in none."""
        index = bisect.bisect_right(self._starts, address) - 1
        if index < 0:
            return np.empty(0, np.uint8)
        return self._buffers[self._starts[index]][address - self._starts[index] :]

    def bytes(self, state: State, base: str, start: int, end: int, *, writing: bool = False) -> Bytes:
        data = self.rest(start)
        if end - start > data.size:
            raise self.outside(at(state, base), "writes" if writing else "reads", start, end)
        if writing and not data.flags.writeable:
            raise InputError(f"task {state.number} writes to {start:#x}, and that array is read-only")
        data = data[: end - start]
        # The vendor's dummy tasks copy memory that nobody wrote, and nobody reads what they give.
        unwritten = None if writing or not stages.computes(state) else poison.unwritten_bytes(data)
        if unwritten is not None and unwritten.size and unwritten.all():
            message, fix = f"nothing has written {start:#x}..{end:#x}", "fill it first, or correct the address."
            raise Fault(rules.UNINITIALIZED, message, [at(state, base)], fix)
        return data

    def outside(self, where: Location, verb: str, start: int, end: int) -> Fault:
        access = f"{where.engine} {verb} {start:#x}..{end:#x}"
        if left := self.rest(start).size:
            message = f"{access}, {end - start - left} bytes past the end of its buffer"
            fix = "make the buffer larger, or check the task's sizes and strides."
        else:
            message = f"{access}, which is outside every buffer"
            nearest = sorted(sorted(self._starts, key=lambda address: abs(address - start))[:3])
            spans = ", ".join(f"{address:#x}..{address + self._buffers[address].size:#x}" for address in nearest)
            fix = f"point {where.register} into a buffer. " + (f"The nearest: {spans}." if spans else "There is none.")
        return Fault(rules.OUT_OF_BOUNDS, message, [where], fix)

    def read(self, state: State, cube: Cube) -> Array:
        """By row, column and channel."""
        atoms, places = self._atoms(state, cube, writing=False)
        return atoms.take(places).view(element(state, cube))[:, :, : cube.channels]

    def write(self, state: State, cube: Cube, values: Array) -> None:
        atoms, places = self._atoms(state, cube, writing=True)
        whole = np.zeros((cube.height, cube.width, cube.surfaces * cube.precision.lanes), element(state, cube))
        whole[:, :, : cube.channels] = values
        atoms[places] = whole.view(_ATOM)

    def _atoms(self, state: State, cube: Cube, *, writing: bool) -> tuple[Array, Array]:
        start, end = cube.span()
        data = self.bytes(state, cube.base, start, end, writing=writing)
        within_limit(state, cube.base, cube.height * cube.width * cube.surfaces * cube.precision.lanes)
        return data.view(_ATOM), cube.atoms() + (cube.address - start) // ATOM


def element(state: State, cube: Cube) -> np.dtype[np.generic]:
    if cube.precision.dtype is None:
        raise unsupported(state, cube.base, f"{cube.precision} data")
    return cube.precision.dtype


def within_limit(state: State, name: str, elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise unsupported(state, name, f"a cube of more than {MOST_ELEMENTS} elements")
