"""Tensors on the device: their pages, and the banks of DRAM or L1 that hold them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chipless.machine import poison
from chipless.machine.arrays import Segment
from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.report.findings import Location
from chipless.tensix import tiles
from chipless.tensix.chips import L1_ALIGNMENT, TILE, Coordinates
from chipless.tensix.formats import BlockFloat, Format
from chipless.tensix.grid import Grid, core_list

# Bits of the first compile-time argument of tt-metal's TensorAccessorArgs.
_SHARDED, _IN_DRAM = 1, 2


@dataclass(frozen=True)
class Shard:
    """Cuts a tensor, seen as one matrix, into blocks that go to `cores` in turn, row after row.

    `shape` counts elements. Without it each core gets an equal share of whole rows. In DRAM, a core is (bank, 0).
    """

    cores: Iterable[Coordinates]
    shape: Sequence[int] | None = None


class Allocation(NamedTuple):
    """What a launch needs to know of a buffer. Its segment holds the banks one after another."""

    name: str
    format: Format
    in_dram: bool
    address: int
    banks: tuple[Coordinates, ...]
    bank_bytes: int
    used_bytes: tuple[int, ...]
    segment: Segment
    meaningful: Array
    """Which bytes hold elements, rather than padding."""


class Buffer:
    """A tensor in DRAM or L1. A Device makes one.

    `address` is the same in every bank. `accessor_args` are the compile-time arguments of its TensorAccessorArgs.
    """

    address: int

    def __init__(
        self, grid: Grid, shape: tuple[int, ...], stored: Format, *, tiled: bool, in_dram: bool, shard: Shard | None
    ) -> None:
        if isinstance(stored, BlockFloat) and not tiled:
            raise InputError(f"{stored.name} exists only as tiles")
        self.shape, self.format, self.memory = shape, stored.name, "dram" if in_dram else "l1"
        self._format, self._tiled, self._in_dram = stored, tiled, in_dram
        self._banks = tuple((bank, 0) for bank in range(len(grid.chip.dram_banks))) if in_dram else tuple(grid.physical)
        count, down, across = tiles.tile_counts(shape)
        matrix = (count * down * TILE, across * TILE) if tiled else (math.prod(shape[:-1]), shape[-1])
        block = self._take_shard(grid, shard, matrix) if shard else None
        page = (TILE, TILE) if tiled else (1, (block or matrix)[1])
        self._page_width = page[1]
        self._grid_of_pages = _covering(matrix, page)
        self._shard_pages = _covering(block, page) if block else None
        self.pages = math.prod(self._grid_of_pages)
        self.page_size = stored.tile_bytes if tiled else page[1] * stored.dtype.itemsize
        self._pitch = self.page_size + -self.page_size % (grid.chip.dram_alignment if in_dram else L1_ALIGNMENT)
        self.accessor_args = self._accessor_args(grid)
        unit = self._shard_pages or (1, 1)
        units = math.prod(_covering(self._grid_of_pages, unit))
        turns = [-((bank - units) // len(self._banks)) for bank in range(len(self._banks))]
        self._used_bytes = tuple(turn * math.prod(unit) * self._pitch for turn in turns)
        self._segment: Segment | None = None

    def __repr__(self) -> str:
        return f"<{self._name}>"

    def numpy(self) -> Array:
        """A copy of the tensor, without padding. Floats come as float32, and what nothing has written as NaN."""
        segment = self._contents()
        values = self._format.decode(self._by_page(segment.data))
        if segment.unwritten is not None and not self._format.is_integer:
            values[self._format.by_element(self._by_page(segment.unwritten))] = np.nan
        if self._tiled:
            return tiles.from_tiles(values, self.shape)
        return values.reshape(self._grid_of_pages[0], -1)[:, : self.shape[-1]].reshape(self.shape)

    def free(self) -> None:
        """Give the memory back to the device. Until then, every run carries the buffer along."""
        self._segment = None

    @property
    def _name(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"the {shape} {self.format} buffer at {self.memory.upper()} {self.address:#x}"

    def _last_write(self, index: tuple[int, ...]) -> Location | None:
        """For `assert_close`."""
        marked, writers = np.zeros(self.shape, bool), self._contents().writers
        marked[index] = True
        # A block format's element also has a shared exponent, which comes first.
        offset = np.flatnonzero(self._by_bank(self._format.by_byte(self._to_pages(marked))))[-1]
        return writers.at(int(offset)) if writers else None

    def _fill(self, values: Array | None, *, truncate: bool) -> None:
        """Give the buffer its first contents. With no values, nothing counts as written."""
        size = len(self._banks) * self._used_bytes[0]
        if values is None:
            self._segment = Segment(poison.filled(size), np.ones(size, bool))
        else:
            self._segment = Segment(self._by_bank(self._format.encode(self._to_pages(values), truncate=truncate)), None)

    def _allocation(self) -> Allocation:
        meaningful = self._by_bank(self._format.by_byte(self._to_pages(np.ones(self.shape, bool))))
        where = (self._in_dram, self.address, self._banks, self._used_bytes[0], self._used_bytes)
        return Allocation(self._name, self._format, *where, self._contents(), meaningful)

    def _contents(self) -> Segment:
        if self._segment is None:
            raise InputError(f"{self._name} has been freed")
        return self._segment

    def _to_pages(self, values: Array) -> Array:
        if self._tiled:
            return tiles.to_tiles(values)
        rows = values.reshape(-1, self.shape[-1])
        return np.pad(rows, ((0, 0), (0, -self.shape[-1] % self._page_width))).reshape(self.pages, -1)

    def _by_bank(self, pages: Array) -> Array:
        banks = np.zeros((len(self._banks), self._used_bytes[0] // self._pitch, self._pitch), pages.dtype)
        banks[*self._slots(), : self.page_size] = pages
        return banks.reshape(-1)

    def _by_page(self, banks: Array) -> Array:
        pages: Array = banks.reshape(len(self._banks), -1, self._pitch)[*self._slots(), : self.page_size]
        return np.ascontiguousarray(pages)

    def _slots(self) -> tuple[Array, Array]:
        """Each page's bank, and its place among that bank's pages. Interleaving is sharding into single pages."""
        height, width = unit = self._shard_pages or (1, 1)
        row, column = np.divmod(np.arange(self.pages), self._grid_of_pages[1])
        shard = row // height * _covering(self._grid_of_pages, unit)[1] + column // width
        turn, bank = np.divmod(shard, len(self._banks))
        return bank, (turn * height + row % height) * width + column % width

    def _take_shard(self, grid: Grid, shard: Shard, matrix: tuple[int, int]) -> tuple[int, int]:
        cores = core_list(shard.cores)
        if not self._in_dram:
            grid.require(cores, "the shard")
        elif not set(cores) <= set(self._banks):
            raise InputError(f"a shard in DRAM names its banks as (0, 0) to {self._banks[-1]}, not {shard.cores!r}")
        self._banks = cores
        step = TILE if self._tiled else 1
        if shard.shape is None:
            return -(-matrix[0] // (step * len(cores))) * step, matrix[1]
        shape = tiles.checked_shape(shard.shape)
        if len(shape) != 2 or shape[0] % step or shape[1] % step:
            raise InputError(f"a shard's shape is (rows, columns), in multiples of {step} here, not {shard.shape!r}")
        return shape[0], shape[1]

    def _accessor_args(self, grid: Grid) -> list[int]:
        configuration = _IN_DRAM * self._in_dram
        if not self._shard_pages:
            return [configuration, self._pitch]
        places = self._banks if self._in_dram else [grid.physical[core] for core in self._banks]
        halves = [x << 8 | y for x, y in places] + [0]
        words = [low | high << 16 for low, high in zip(halves[::2], halves[1::2], strict=False)]
        rank_and_banks = (len(self._grid_of_pages), len(places))
        return [
            configuration | _SHARDED,
            self._pitch,
            *rank_and_banks,
            *self._grid_of_pages,
            *self._shard_pages,
            *words,
        ]


def _covering(whole: tuple[int, int], part: tuple[int, int]) -> tuple[int, int]:
    return -(-whole[0] // part[0]), -(-whole[1] // part[1])
