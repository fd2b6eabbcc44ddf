"""The transfers of one task. Each is checked against its buffer's bounds, and listed for the checks that follow."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.rknpu import rules
from chipless.rknpu.chips import ATOM
from chipless.rknpu.model.cubes import ATOM_TYPE, Cube
from chipless.rknpu.model.faults import at
from chipless.rknpu.model.layouts import nibbles
from chipless.rknpu.model.memory import Buffer, Bytes, Memory, Transfer, within_limit
from chipless.rknpu.model.state import State

Runs = NDArray[np.int64]
"""Stretches of addresses, each a start and an end."""


class Output(NamedTuple):
    """What a task has computed, and is to write."""

    cube: Cube
    values: Array
    """By row, column and channel."""
    real_channels: int
    """The others are padding."""
    unaligned: bool = False
    """Whether it goes from the cube's address on, with no strides or padding."""
    faults: tuple[Fault, ...] = ()
    """What is wrong with the values. A board would write them all the same."""

    @property
    def real(self) -> Array:
        return self.values[:, :, : self.real_channels]


class Access(NamedTuple):
    base: str
    """The field that holds its address."""
    start: int
    end: int
    cube: Cube | None
    """None if it takes every byte from start to end."""
    dtype: np.dtype[Any] | None
    """None for records of several types."""
    writes: bool = False

    def runs(self) -> Runs:
        return self.cube.runs() if self.cube else np.array([[self.start, self.end]])


class Dma:
    def __init__(self, memory: Memory, state: State, stand_in: tuple[str, int] | None = None) -> None:
        """`stand_in` is an address field and a byte, which that transfer reads in place of each never-written one."""
        self._memory, self._state, self._stand_in = memory, state, stand_in
        self.accesses: list[Access] = []

    def read(self, cube: Cube) -> Array:
        """By row, column and channel."""
        dtype = cube.precision.dtype
        (atoms,) = self._views(cube, self._read(Access(cube.base, *cube.span, cube, dtype)))
        atoms = atoms.copy()
        return (nibbles(atoms) if dtype is None else atoms.view(dtype))[:, :, : cube.channels]

    def read_bytes(self, base: str, size: int, dtype: np.dtype[Any] | None = None) -> Bytes:
        start = self._state[base]
        return self._read(Access(base, start, start + size, None, dtype))

    def version(self, base: str) -> object:
        """Equal for two reads at this address, unless the bytes there may differ."""
        return object() if self._stand_in and self._stand_in[0] == base else self._memory.version(self._state[base])

    def write(self, output: Output) -> tuple[Fault, ...]:
        """Returns what is wrong with the place, if that is not enough to stop it."""
        cube, values = output.cube, output.values
        if output.unaligned:
            access = Access(cube.base, cube.address, cube.address + values.nbytes, None, values.dtype, writes=True)
            cube = replace(cube, height=1, width=ceil_div(values.nbytes, ATOM), channels=1)
        else:
            access = Access(cube.base, *cube.span, cube, values.dtype, writes=True)
        buffer, span = self._locate(access)
        if not buffer.data.flags.writeable:
            raise InputError(f"task {self._state.number} writes to {access.start:#x}, and that array is read-only")
        if output.unaligned:
            buffer.data[span] = values.ravel().view(np.uint8)
            if buffer.unwritten is not None:
                buffer.unwritten[span] = False
        else:
            views, stored = self._views(cube, buffer.data[span]), values[:, :, : cube.channels]
            if missing := cube.surfaces * cube.precision.lanes - cube.channels:
                stored = np.concatenate([stored, np.zeros((cube.height, cube.width, missing), values.dtype)], 2)
            atoms = np.ascontiguousarray(stored).view(ATOM_TYPE)
            for within, view in enumerate(views):
                view[...] = atoms[:, :, within :: cube.group]
            for view in () if buffer.unwritten is None else cube.views(buffer.unwritten[span].view(np.uint8)):
                view[...] = np.zeros((), ATOM_TYPE)
        buffer.writes.append((self._state, cube))
        if buffer.asked is None or span.stop <= buffer.asked:
            return ()
        end = (
            access.end if output.unaligned else replace(cube, channels=min(output.real_channels, cube.channels)).span[1]
        )
        if (beyond := end - buffer.address - round_up(buffer.asked, ATOM)) <= 0:
            return ()
        where = at(self._state, cube.base, f"writes {cube}, to {beyond} bytes past the {buffer.asked} asked for")
        fix = "check the output's strides against the layout that the program reads, or create a larger buffer."
        return (
            Fault.at(rules.PAST_SIZE, "a result ends past the size that its buffer was created with", [where], fix),
        )

    def _read(self, access: Access) -> Bytes:
        buffer, span = self._locate(access)
        if self._stand_in and self._stand_in[0] == access.base and buffer.unwritten is not None:
            return np.where(buffer.unwritten[span], np.uint8(self._stand_in[1]), buffer.data[span])
        return buffer.data[span]

    def _locate(self, access: Access) -> tuple[Buffer, slice]:
        buffer = self._memory.buffer(access.start)
        if buffer is None or access.end > buffer.address + buffer.data.size:
            verb = "writes" if access.writes else "reads"
            raise self._memory.outside(at(self._state, access.base), verb, access.start, access.end)
        span = slice(access.start - buffer.address, access.end - buffer.address)
        if observer := self._memory.observer:
            state = self._state
            observer.accessed(Transfer(buffer, span, access.runs, lambda: at(state, access.base), access.writes))
        self.accesses.append(access)
        return buffer, span

    def _views(self, cube: Cube, span: Bytes) -> list[NDArray[np.void]]:
        within_limit(self._state, cube.base, cube.height * cube.width * cube.surfaces * cube.precision.lanes)
        return cube.views(span)


def overlapping(runs: Runs, others: Runs) -> NDArray[np.bool_]:
    """For each of the runs, whether it shares a byte with any of the others."""
    starts, ends = others[others[:, 0].argsort()].T
    furthest = np.concatenate([[-1], np.maximum.accumulate(ends)])
    return np.asarray(furthest[starts.searchsorted(runs[:, 1])] > runs[:, 0])
