"""DMA memory: the buffers that a stream may touch, each at its address."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from chipless.machine import poison
from chipless.machine.arrays import require_usable
from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.report import InputError, Location
from chipless.report.memory_use import Writers
from chipless.rknpu import rules, stages
from chipless.rknpu.chip import ADDRESS_SPACE, ATOM
from chipless.rknpu.cubes import Cube
from chipless.rknpu.faults import Fault, at, unsupported
from chipless.rknpu.state import State

Bytes = NDArray[np.uint8]
MOST_ELEMENTS = 1 << 26
_ATOM = np.dtype((np.void, ATOM))


class _Write(NamedTuple):
    state: State
    cube: Cube


class Memory:
    def __init__(self, buffers: Mapping[int, Bytes], blank: Iterable[int] = ()) -> None:
        """The buffers at `blank` were cleared only to be safe, so their zeros count as never written."""
        self._buffers = {address: data for address, data in sorted(buffers.items()) if data.size}
        self._starts = list(self._buffers)
        self._blank = frozenset(blank)
        self._writes: dict[int, list[_Write]] = {}

    @classmethod
    def of_arrays(cls, arrays: Mapping[int, Array], blank: Iterable[int] = ()) -> "Memory":
        if not isinstance(arrays, Mapping):
            raise InputError(f"buffers must map DMA addresses to arrays, not be a {type(arrays).__name__}")
        buffers = {}
        for key, array in arrays.items():
            if not isinstance(key, SupportsIndex) or not 0 <= (address := key.__index__()) < ADDRESS_SPACE:
                raise InputError(f"{key!r} is not a 32-bit DMA address")
            if not isinstance(array, np.ndarray):
                raise InputError(f"the buffer at {address:#x} must be a NumPy array, not a {type(array).__name__}")
            require_usable(f"the buffer at {address:#x}", array)
            buffers[address] = array.reshape(-1).view(np.uint8)
        ends = [*sorted(buffers), ADDRESS_SPACE]
        for address, limit in itertools.pairwise(ends):
            if address + buffers[address].size > limit:
                what = "the end of the address space" if limit == ADDRESS_SPACE else f"the one at {limit:#x}"
                raise InputError(f"the buffer at {address:#x} runs into {what}")
        return cls(buffers, blank)

    def copy(self) -> "Memory":
        return Memory({address: data.copy() for address, data in self._buffers.items()}, self._blank)

    def rest(self, address: int) -> Bytes:
        """From the address to the end of its buffer. Empty if it is in none."""
        if (start := self._start_below(address)) is None:
            return np.empty(0, np.uint8)
        return self._buffers[start][address - start :]

    def read_bytes(self, state: State, base: str, start: int, end: int) -> Bytes:
        data = self._bytes(state, base, start, end, "reads")
        # The vendor's dummy tasks copy memory that nobody wrote, and nobody reads what they give.
        if stages.computes(state) and self._never_written(start, data):
            message = f"nothing has written {start:#x}..{end:#x}"
            fix = "fill it first, from the host or in an earlier task, or correct the address."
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
        start, end = cube.span()
        atoms = self.read_bytes(state, cube.base, start, end).view(_ATOM)
        return atoms.take(_places(state, cube, start)).view(element(state, cube))[:, :, : cube.channels]

    def write(self, state: State, cube: Cube, values: Array) -> None:
        start, end = cube.span()
        atoms, places = self._writable(state, cube, start, end).view(_ATOM), _places(state, cube, start)
        whole = np.zeros((cube.height, cube.width, cube.surfaces * cube.precision.lanes), element(state, cube))
        whole[:, :, : cube.channels] = values
        atoms[places] = whole.view(_ATOM)
        self._record(state, cube)

    def write_unaligned(self, state: State, cube: Cube, values: Array) -> None:
        """From the cube's address on, with no strides or padding."""
        data = values.ravel().view(np.uint8)
        self._writable(state, cube, cube.address, cube.address + data.size)[:] = data
        self._record(state, replace(cube, height=1, width=ceil_div(data.size, ATOM), channels=1))

    def writers(self, locate: Callable[[State, Cube], Location]) -> list[tuple[int, Writers]]:
        """For `Report.writers`. The latest write comes first, since the first match counts."""
        found = []
        for start, writes in self._writes.items():
            runs = [cube.runs() - start for _, cube in reversed(writes)]
            rows = np.column_stack([np.concatenate(runs), np.repeat(range(len(runs)), [len(each) for each in runs])])
            places = tuple(locate(*write) for write in reversed(writes))
            found.append((self._buffers[start].ctypes.data, Writers(rows, places)))
        return found

    def _start_below(self, address: int) -> int | None:
        index = bisect.bisect_right(self._starts, address)
        return self._starts[index - 1] if index else None

    def _bytes(self, state: State, base: str, start: int, end: int, verb: str) -> Bytes:
        data = self.rest(start)
        if end - start > data.size:
            raise self.outside(at(state, base), verb, start, end)
        return data[: end - start]

    def _writable(self, state: State, cube: Cube, start: int, end: int) -> Bytes:
        data = self._bytes(state, cube.base, start, end, "writes")
        if not data.flags.writeable:
            raise InputError(f"task {state.number} writes to {start:#x}, and that array is read-only")
        return data

    def _record(self, state: State, cube: Cube) -> None:
        start = self._start_below(cube.address)
        assert start is not None
        self._writes.setdefault(start, []).append(_Write(state, cube))

    def _never_written(self, address: int, data: Bytes) -> bool:
        start = self._start_below(address)
        if start in self._blank and start not in self._writes:
            return not self._buffers[start].any()
        unwritten = poison.unwritten_bytes(data)
        return unwritten is not None and bool(unwritten.size and unwritten.all())


def _places(state: State, cube: Cube, start: int) -> Array:
    """Where each atom is, counted from the start of the cube's span."""
    within_limit(state, cube.base, cube.height * cube.width * cube.surfaces * cube.precision.lanes)
    return cube.atoms() + (cube.address - start) // ATOM


def element(state: State, cube: Cube) -> np.dtype[np.generic]:
    if cube.precision.dtype is None:
        raise unsupported(state, cube.base, f"{cube.precision} data")
    return cube.precision.dtype


def within_limit(state: State, name: str, elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise unsupported(state, name, f"a cube of more than {MOST_ELEMENTS} elements")
