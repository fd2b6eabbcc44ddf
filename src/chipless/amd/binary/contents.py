"""What a code object holds."""

import bisect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from chipless.amd.chips import LARGEST_WORKGROUP, Chip
from chipless.toolchain.lines import Line


@dataclass(frozen=True)
class Argument:
    name: str
    """Empty if the metadata has none."""
    kind: str
    """The metadata's .value_kind, such as "global_buffer", "by_value" or "hidden_block_count_x"."""
    offset: int
    size: int
    type: str = ""
    """Such as "float32" for a number and "float32*" for a pointer to them, where the file tells it."""

    @property
    def is_hidden(self) -> bool:
        """The runtime fills it in."""
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class Kernel:
    name: str
    entry: int
    size: int
    descriptor_address: int
    descriptor: Mapping[str, int]
    """Every field's raw value, by its name in AMDGPUUsage, such as "ENABLE_SGPR_WORKGROUP_ID_X" or "ACCUM_OFFSET"."""
    arguments: tuple[Argument, ...]
    metadata: Mapping[str, Any]
    """Its entry in amdhsa.kernels, with keys such as ".vgpr_count"."""

    @property
    def largest_block(self) -> int:
        return min(LARGEST_WORKGROUP, int(self.metadata.get(".max_flat_workgroup_size", LARGEST_WORKGROUP)))

    @property
    def required_block(self) -> tuple[int, ...] | None:
        """AMDGPUUsage has 0, 0, 0 stand for none."""
        sizes = self.metadata.get(".reqd_workgroup_size", ())
        return tuple(sizes) if any(sizes) else None


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool


class Bounds(NamedTuple):
    """A `__shared__` or local array."""

    name: str
    in_lds: bool
    start: int
    size: int
    """0 for an `extern __shared__` array, which has the LDS that the launch adds."""
    may_be_merged: bool
    """The compiler joins accesses at constant addresses, so this one may rightly cover a neighbour too."""


class SharedLine(Line):
    """Of an instruction that the compiler has made of several on one line. It equals the plain `Line`."""


class Lines(Mapping[int, Line]):
    """The author's line for the code from each address on, in order of address. Line 0 means none.

    It is read when first used. Most launches find nothing, and so never need it.
    """

    def __init__(self, read: Callable[[], dict[int, Line]] = dict) -> None:
        self._read = read

    @cached_property
    def _rows(self) -> dict[int, Line]:
        return self._read()

    @cached_property
    def _starts(self) -> list[int]:
        return list(self._rows)

    def at(self, address: int) -> Line | None:
        index = bisect.bisect_right(self._starts, address)
        line = self._rows[self._starts[index - 1]] if index else None
        return line if line and line.number else None

    def is_merged(self, address: int) -> bool:
        """Whether the compiler made the instruction of several. It then gets no line, or no column."""
        return bool(self) and isinstance(self.at(address), SharedLine | None)

    def __getitem__(self, address: int) -> Line:
        return self._rows[address]

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


@dataclass(frozen=True)
class Binary:
    chip: Chip
    file: bytes
    image: bytes
    """The loadable segments at their addresses, with zeros between them."""
    writable: tuple[range, ...]
    relocations: Mapping[int, int]
    """Places in the image that hold a 64-bit pointer, and the address in the image that each points to."""
    kernels: Mapping[str, Kernel]
    symbols: tuple[Symbol, ...]
    """The other functions and variables."""
    metadata: Mapping[str, Any]
    lines: Lines
    bounds: Mapping[int, Bounds] = field(default_factory=dict)
    """By the address of an instruction, the array that it must stay inside. Only our own builds tell this."""
    atomics: frozenset[int] = frozenset()
    """Loads and stores that are atomic, which within a workgroup look like plain ones. This too is of our builds."""
