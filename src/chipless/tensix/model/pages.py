"""How a tensor is cut into pages, and the bank of DRAM or L1 that each page lies in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array
from chipless.machine.scalars import BYTE
from chipless.report import InputError
from chipless.tensix.chips import L1_ALIGNMENT, TILE, Coordinates
from chipless.tensix.model import tiles
from chipless.tensix.model.formats import BlockFloat, Format
from chipless.tensix.model.grid import Grid, core_list

# Bits of the first compile-time argument of tt-metal's TensorAccessorArgs.
_SHARDED, _IN_DRAM = 1, 2

Extent = tuple[int, int]
"""Rows and columns."""


@dataclass(frozen=True)
class Shard:
    """Cuts a tensor, seen as one matrix, into blocks that go to `cores` in turn, row after row.

    `shape` counts elements. Without it each core gets an equal share of whole rows. In DRAM, a core is (bank, 0).
    """

    cores: Iterable[Coordinates]
    shape: Sequence[int] | None = None


@dataclass(eq=False)
class Banks:
    """Where a buffer lies, whatever it holds. In DRAM, a bank is (number, 0)."""

    in_dram: bool
    banks: tuple[Coordinates, ...]
    bank_bytes: int
    """What the buffer takes in every bank, whether that one uses it all or not."""
    used_bytes: tuple[int, ...]
    pitch: int
    """From one page to the next in a bank. It is 0 if whole pages may be padding."""

    def unpadded(self) -> Array:
        """A mask of the bytes that are certain to be part of the tensor."""
        mask = np.zeros(len(self.banks) * self.bank_bytes, bool)
        mask[:: self.pitch or None] = bool(self.pitch)
        return mask


class Paging(Banks):
    """Shards go to the banks in turn. Interleaving is the same, with every bank and shards of a single page."""

    def __init__(
        self,
        grid: Grid,
        shape: tuple[int, ...],
        stored: Format,
        *,
        tiled: bool,
        in_dram: bool,
        shard: Shard | None,
        width: int | None = None,
    ) -> None:
        """`width` is that of a row-major page, if it is less than a shard's."""
        if isinstance(stored, BlockFloat) and not tiled:
            raise InputError(f"{stored.name} exists only as tiles")
        self.shape, self.format, self.in_dram, self._tiled = shape, stored, in_dram, tiled
        self.banks = _banks(grid, shard, in_dram=in_dram)

        count, down, across = tiles.tile_counts(shape)
        matrix = (count * down * TILE, across * TILE) if tiled else (math.prod(shape[:-1]), shape[-1])
        block = _block(shard, matrix, len(self.banks), TILE if tiled else 1) if shard else None
        self._page = (TILE, TILE) if tiled else (1, width or (block or matrix)[1])
        self._in_pages = _covering(matrix, self._page)
        self._shard_in_pages = _covering(block, self._page) if block else (1, 1)
        self._in_shards = _covering(self._in_pages, self._shard_in_pages)

        self.pages = math.prod(self._in_pages)
        self.page_size = stored.tile_bytes if tiled else self._page[1] * stored.dtype.itemsize
        self.pitch = round_up(self.page_size, grid.chip.dram_alignment if in_dram else L1_ALIGNMENT)
        rounds, left_over = divmod(math.prod(self._in_shards), len(self.banks))
        shard_bytes = math.prod(self._shard_in_pages) * self.pitch
        self.used_bytes = tuple((rounds + (bank < left_over)) * shard_bytes for bank in range(len(self.banks)))
        self.bank_bytes = self.used_bytes[0]
        self.accessor_args = self._sharded_accessor_args(grid) if shard else [_IN_DRAM * in_dram, self.pitch]

    def to_pages(self, values: Array) -> Array:
        """One row of elements for each page."""
        if self._tiled:
            return tiles.to_tiles(values)
        rows = values.reshape(-1, self.shape[-1])
        return np.pad(rows, ((0, 0), (0, -self.shape[-1] % self._page[1]))).reshape(self.pages, -1)

    def from_pages(self, pages: Array) -> Array:
        if self._tiled:
            return tiles.from_tiles(pages, self.shape)
        return pages.reshape(self._in_pages[0], -1)[:, : self.shape[-1]].reshape(self.shape)

    def encode(self, values: Array, *, truncate: bool) -> Array:
        """The banks' bytes. Where elements are stored one by one, they are narrowed before they are moved."""
        if isinstance(self.format, BlockFloat):
            return self.to_banks(self.format.encode(self.to_pages(values), truncate=truncate))
        return self.to_banks(self.to_pages(self.format.encode(values, truncate=truncate).view(self._word)).view(BYTE))

    def decode(self, banks: Array) -> Array:
        if isinstance(self.format, BlockFloat):
            return self.from_pages(self.format.decode(self.from_banks(banks)))
        return self.format.decode(
            np.ascontiguousarray(self.from_pages(self.from_banks(banks).view(self._word))).view(BYTE)
        )

    @property
    def _word(self) -> str:
        return f"u{self.format.dtype.itemsize}"

    def to_banks(self, pages: Array) -> Array:
        """From one row of bytes for each page, the banks one after another."""
        banks = np.zeros((len(self.banks), self.bank_bytes // self.pitch, self.pitch), pages.dtype)
        banks[*self._slots(), : self.page_size] = pages
        return banks.reshape(-1)

    def from_banks(self, banks: Array) -> Array:
        pages: Array = banks.reshape(len(self.banks), -1, self.pitch)[*self._slots(), : self.page_size]
        return np.ascontiguousarray(pages)

    def spans(self, size: int | None = None) -> Array:
        """Where the pages, or their first `size` bytes, lie among the banks' bytes: rows of start and stop."""
        bank, slot = self._slots()
        left = (self.pages * self.page_size if size is None else size) - np.arange(self.pages) * self.page_size
        starts = bank * self.bank_bytes + slot * self.pitch
        return np.column_stack([starts, starts + left.clip(0, self.page_size)])[left > 0]

    def unpadded(self) -> Array:
        return self.bytes_under(np.ones(self.shape, bool))

    def bytes_under(self, elements: Array) -> Array:
        """From a mask of the tensor's elements, one of the banks' bytes."""
        return self.to_banks(self.format.by_byte(self.to_pages(elements)))

    def _slots(self) -> tuple[Array, Array]:
        """Each page's bank, and its place among that bank's pages."""
        height, width = self._shard_in_pages
        row, column = np.divmod(np.arange(self.pages), self._in_pages[1])
        turn, bank = np.divmod(row // height * self._in_shards[1] + column // width, len(self.banks))
        return bank, (turn * height + row % height) * width + column % width

    def _sharded_accessor_args(self, grid: Grid) -> list[int]:
        places = self.banks if self.in_dram else [grid.physical[core] for core in self.banks]
        halves = [x << 8 | y for x, y in places] + [0]
        words = [low | high << 16 for low, high in zip(halves[::2], halves[1::2], strict=False)]
        configuration, rank = _SHARDED | _IN_DRAM * self.in_dram, len(self._in_pages)
        return [configuration, self.pitch, rank, len(places), *self._in_pages, *self._shard_in_pages, *words]


def every_bank(grid: Grid, *, in_dram: bool) -> tuple[Coordinates, ...]:
    return tuple((bank, 0) for bank in range(len(grid.chip.dram_banks))) if in_dram else grid.l1_banks


def _banks(grid: Grid, shard: Shard | None, *, in_dram: bool) -> tuple[Coordinates, ...]:
    every = every_bank(grid, in_dram=in_dram)
    if not shard:
        return every
    cores = core_list(shard.cores)
    if not in_dram:
        grid.require(cores, "the shard")
    elif not set(cores) <= set(every):
        raise InputError(f"a shard in DRAM names its banks as (0, 0) to {every[-1]}, not {shard.cores!r}")
    return cores


def _block(shard: Shard, matrix: Extent, banks: int, step: int) -> Extent:
    """The elements of one shard."""
    if shard.shape is None:
        return ceil_div(matrix[0], step * banks) * step, matrix[1]
    shape = tiles.checked_shape(shard.shape)
    if len(shape) != 2 or shape[0] % step or shape[1] % step:
        raise InputError(f"a shard's shape is (rows, columns), in multiples of {step} here, not {shard.shape!r}")
    return shape[0], shape[1]


def _covering(whole: Extent, part: Extent) -> Extent:
    return ceil_div(whole[0], part[0]), ceil_div(whole[1], part[1])
