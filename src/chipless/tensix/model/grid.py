"""One device's working cores, by logical and by physical coordinates."""

import functools
import operator
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from chipless.report import InputError
from chipless.tensix.chips import CHIPS, NOC_COORDINATE_BITS, Chip, Coordinates


@dataclass(frozen=True)
class Grid:
    chip: Chip
    columns: tuple[int, ...]
    rows: tuple[int, ...]
    """The physical coordinate of each logical one."""
    shuffled_banks: tuple[Coordinates, ...] = ()
    """The core of each bank of L1, unless they go row after row."""

    def __reduce__(self) -> tuple[object, ...]:
        """A worker keeps each grid, with its tables, from one launch to the next."""
        return _known, (self.chip.name, self.columns, self.rows, self.shuffled_banks)

    @staticmethod
    def harvested(chip: Chip, columns: Iterable[int], rows: Iterable[int]) -> "Grid":
        return Grid(chip, _without(chip.columns, columns, "columns"), _without(chip.rows, rows, "rows"))

    @functools.cached_property
    def physical(self) -> dict[Coordinates, Coordinates]:
        """By logical coordinates, row after row."""
        return {(x, y): (column, row) for y, row in enumerate(self.rows) for x, column in enumerate(self.columns)}

    @functools.cached_property
    def logical(self) -> dict[Coordinates, Coordinates]:
        """By physical coordinates, and by translated ones."""
        cores = {physical: logical for logical, physical in self.physical.items()}
        if origin := self.chip.translated_origin:
            cores |= {(origin[0] + x, origin[1] + y): (x, y) for x, y in self.physical}
        return cores

    @functools.cached_property
    def names(self) -> dict[Coordinates, list[Coordinates]]:
        """For each logical core, the coordinates that reach it."""
        names: dict[Coordinates, list[Coordinates]] = {}
        for name, logical in self.logical.items():
            names.setdefault(logical, []).append(name)
        return names

    @functools.cached_property
    def banks_at(self) -> "array[int]":
        """By packed coordinates, one more than the number of the bank of DRAM there, or 0."""
        table = array("q", [0]) * (1 << 2 * NOC_COORDINATE_BITS)
        for number, bank in enumerate(self.chip.dram_banks):
            table[packed(bank.endpoint)] = (number + 1) * (bank.endpoint not in self.logical)
        return table

    @functools.cached_property
    def bank_offsets(self) -> "array[int]":
        """The address at which each bank of DRAM begins."""
        return array("q", [bank.offset for bank in self.chip.dram_banks])

    @property
    def l1_banks(self) -> tuple[Coordinates, ...]:
        return self.shuffled_banks or tuple(self.physical)

    def require(self, cores: Iterable[Coordinates], user: str) -> None:
        for core in cores:
            if core not in self.physical:
                last = (len(self.columns) - 1, len(self.rows) - 1)
                raise InputError(
                    f"{user} names core {core}, which is off the grid: logical cores on this {self.chip.name} run "
                    f"from (0, 0) to {last}"
                )


def packed(coordinates: Coordinates) -> int:
    """As a NoC address holds them."""
    return coordinates[0] | coordinates[1] << NOC_COORDINATE_BITS


@functools.cache
def _known(chip: str, columns: tuple[int, ...], rows: tuple[int, ...], banks: tuple[Coordinates, ...]) -> Grid:
    return Grid(CHIPS[chip], columns, rows, banks)


def core_list(cores: Any) -> tuple[Coordinates, ...]:
    """Cores as a caller gives them: (x, y) pairs, or one such pair."""
    try:
        items = list(cores)
        pairs = items if not items or isinstance(items[0], Iterable) else [items]
        listed = tuple(dict.fromkeys((operator.index(x), operator.index(y)) for x, y in pairs))
    except (TypeError, ValueError):
        listed = ()
    if not listed:
        raise InputError(f"cores must be one or more (x, y) pairs, such as [(0, 0), (1, 0)], not {cores!r}")
    return listed


def _without(present: tuple[int, ...], harvested: Iterable[int], axis: str) -> tuple[int, ...]:
    removed = list(harvested) if isinstance(harvested, Iterable) else [None]
    if not all(each in present for each in removed) or set(removed) == set(present):
        raise InputError(f"harvested_{axis} takes a list of some of the physical {axis} {present}, not {harvested!r}")
    return tuple(each for each in present if each not in removed)
