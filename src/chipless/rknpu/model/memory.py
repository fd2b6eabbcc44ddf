"""DMA memory: the buffers that a stream may touch, each at its address, and what is known of their history."""

import bisect
import itertools
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from chipless.machine import poison, ranges
from chipless.machine.arrays import as_array, note_written, require_usable
from chipless.machine.faults import Fault
from chipless.report import InputError, Location
from chipless.report.memory_use import Writers
from chipless.rknpu import rules
from chipless.rknpu.chips import ADDRESS_SPACE
from chipless.rknpu.model.cubes import Cube
from chipless.rknpu.model.faults import unsupported
from chipless.rknpu.model.state import State

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
MOST_ELEMENTS = 1 << 26


@dataclass
class Buffer:
    address: int
    data: Bytes
    unwritten: Mask | None = None
    """The bytes that nothing has written, if that is known. Tasks update it in place."""
    dtype: np.dtype[Any] | None = None
    """The type of the caller's array, unless that is only storage."""
    writes: list[tuple[State, Cube]] = field(default_factory=list)
    asked: int | None = None
    """The size that a program asked its driver for, which has rounded it up."""


class Transfer(NamedTuple):
    """One access by DMA. Its details seldom matter, so they are worked out only on request."""

    buffer: Buffer
    span: slice
    """Of the buffer, from its first byte to its last."""
    runs: Callable[[], ranges.Ranges]
    where: Callable[[], Location]
    writes: bool

    def offsets(self) -> ranges.Ranges:
        return ranges.union(self.runs()) - self.buffer.address


class Observer(Protocol):
    """The driver, which knows more of the buffers than their bytes."""

    def accessed(self, transfer: Transfer) -> None:
        """Before the access."""

    def missed(self, address: int, access: str, where: Location) -> Fault | None:
        """Why no buffer holds this address, if one used to."""


class Memory:
    def __init__(self, buffers: list[Buffer], observer: Observer | None = None) -> None:
        self.observer = observer
        self._buffers = sorted((each for each in buffers if each.data.size), key=lambda each: each.address)
        self._starts = [each.address for each in self._buffers]
        self._identity = object()

    @classmethod
    def of_arrays(cls, arrays: Mapping[int, Any], unwritten: Mapping[int, Mask] | None = None) -> "Memory":
        """`unwritten` has masks for buffers that were cleared only to be safe. `chipless.empty` brings its own."""
        if not isinstance(arrays, Mapping):
            raise InputError(f"buffers must map DMA addresses to arrays, not be a {type(arrays).__name__}")
        buffers = {}
        for key, given in arrays.items():
            if not isinstance(key, SupportsIndex) or not 0 <= (address := key.__index__()) < ADDRESS_SPACE:
                raise InputError(f"{key!r} is not a 32-bit DMA address")
            array = as_array(name := f"the buffer at {address:#x}", given)
            if not isinstance(array, np.ndarray):
                raise InputError(f"{name} must be a NumPy array or a tensor, not a {type(array).__name__}")
            require_usable(name, array)
            mask = unwritten[address] if unwritten and address in unwritten else poison.unwritten_bytes(array)
            storage = array.dtype.kind == "u" or issubclass(array.dtype.type, np.void)
            buffers[address] = Buffer(address, array.reshape(-1).view(np.uint8), mask, None if storage else array.dtype)
        for address, limit in itertools.pairwise([*sorted(buffers), ADDRESS_SPACE]):
            if address + buffers[address].data.size > limit:
                what = "the end of the address space" if limit == ADDRESS_SPACE else f"the one at {limit:#x}"
                raise InputError(f"the buffer at {address:#x} runs into {what}")
        return cls(list(buffers.values()))

    def copy(self) -> "Memory":
        return Memory(deepcopy(self._buffers))

    def unwritten(self) -> dict[int, Mask]:
        return {each.address: each.unwritten for each in self._buffers if each.unwritten is not None}

    def buffer(self, address: int) -> Buffer | None:
        index = bisect.bisect_right(self._starts, address) - 1
        found = index >= 0 and address < self._starts[index] + self._buffers[index].data.size
        return self._buffers[index] if found else None

    def version(self, address: int) -> object:
        """Changes when a task writes to the address's buffer, or to another array over the same bytes."""
        data = self.rest(address)
        written = (each for each in self._buffers if each.writes and np.may_share_memory(each.data, data))
        return self._identity, address, sum(len(each.writes) for each in written)

    def rest(self, address: int) -> Bytes:
        """From the address to the end of its buffer. Empty if it is in none."""
        buffer = self.buffer(address)
        return buffer.data[address - buffer.address :] if buffer else np.empty(0, np.uint8)

    def outside(self, where: Location, verb: str, start: int, end: int) -> Fault:
        access = f"{where.engine} {verb} {start:#x}..{end:#x}"
        if self.observer and not self.buffer(start) and (fault := self.observer.missed(start, access, where)):
            return fault
        if left := self.rest(start).size:
            message = f"{access}, {end - start - left} bytes past the end of its buffer"
            fix = (
                f"check {where.register}, and the sizes and strides that `chipless rknpu decode` shows. Only if they "
                "are right\nis the buffer too small: it must hold whole surfaces, with their padding."
            )
        else:
            message = f"{access}, which is outside every buffer"
            nearest = sorted(self._buffers, key=lambda each: abs(each.address - start))[:3]
            spans = ", ".join(f"{each.address:#x}..{each.address + each.data.size:#x}" for each in nearest)
            fix = f"point {where.register} at the buffer that is meant for it. "
            fix += f"The nearest: {spans}." if spans else "There is none."
        return Fault.at(rules.OUT_OF_BOUNDS, message, [where], fix)

    def note_writes(self) -> None:
        for buffer in self._buffers:
            if buffer.writes:
                note_written(buffer.data)

    def writers(self, locate: Callable[[State, Cube], Location]) -> list[tuple[int, Writers]]:
        """For `Report.writers`. The latest write comes first, since the first match counts."""
        found = []
        for buffer in (each for each in self._buffers if each.writes):
            runs = [cube.runs() - buffer.address for _, cube in reversed(buffer.writes)]
            rows = np.column_stack([np.concatenate(runs), np.repeat(range(len(runs)), [len(each) for each in runs])])
            places = tuple(locate(*write) for write in reversed(buffer.writes))
            found.append((buffer.data.ctypes.data, Writers(rows, places)))
        return found


def element(state: State, cube: Cube) -> np.dtype[np.generic]:
    if cube.precision.dtype is None:
        raise unsupported(state, cube.base, f"{cube.precision} data")
    return cube.precision.dtype


def within_limit(state: State, name: str, elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise unsupported(state, name, f"a cube of more than {MOST_ELEMENTS} elements")
