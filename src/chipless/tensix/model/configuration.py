"""What a core is given to run: its circular buffers, its semaphores, and each thread's kernel and arguments."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from chipless.tensix.chips import Coordinates, Role
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.tile_shapes import WHOLE_TILE, TileShape
from chipless.toolchain.images import Image
from chipless.toolchain.lines import Ownership


class Table(IntEnum):
    """The runtime arguments of a thread. The headers number them alike."""

    OWN = 0
    COMMON = 1
    NAMED = 2


@dataclass(frozen=True)
class CircularBuffer:
    """One index of a circular buffer. `Program.circular_buffer` makes it."""

    index: int
    format: str
    page_size: int
    _tile: TileShape = field(default=WHOLE_TILE, repr=False)


class ComputeSettings(NamedTuple):
    phases: int = 4
    fp32_dest: bool = False
    full_sync: bool = False
    unpack_to_dest: frozenset[int] = frozenset()
    approximate: bool = False
    float16: bool = False
    """Whether the source registers, and a 16-bit DST, hold float16 rather than bfloat16."""


class PlacedRing(NamedTuple):
    view: CircularBuffer
    address: int
    size: int
    backed: bool


class ThreadPlan(NamedTuple):
    build: int
    arguments: tuple[tuple[int, ...], ...]
    """By Table."""
    corner: Coordinates
    """The least logical coordinates among its kernel's cores."""
    noc: int
    compute: ComputeSettings


@dataclass
class CorePlan:
    rings: dict[int, PlacedRing] = field(default_factory=dict)
    semaphores: dict[int, int] = field(default_factory=dict)
    """Initial values, by address."""
    threads: dict[Role, ThreadPlan] = field(default_factory=dict)


class Build(NamedTuple):
    image: Image
    ownership: Ownership
    vector_unit: bytes = b""
    """The library of the SFPU's instructions, if the kernel uses them."""


class Plan(NamedTuple):
    grid: Grid
    cores: dict[Coordinates, CorePlan]
    builds: list[Build]
    semaphores: int
    """How many every core has room for. Documented in tt-metal's finalize_sems."""
    matrix_unit: bytes
