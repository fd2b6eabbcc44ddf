"""What unpack, math and pack share: the source registers, DST, and the configuration that inits leave behind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.data import Data
from chipless.machine.events import Event
from chipless.machine.faults import Fault
from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32
from chipless.machine.layouts import Array
from chipless.tensix import rules
from chipless.tensix.chips import DST_TILES, HIGHEST_SYNC_COUNT, SOURCE_BANKS, SYNC_SEMAPHORES, TILE, Role
from chipless.tensix.model.configuration import ComputeSettings
from chipless.tensix.model.conversions import Relu
from chipless.tensix.model.matrix_unit import MatrixUnit
from chipless.tensix.model.waits import Channel
from chipless.toolchain.lines import Site


class Mode(IntEnum):
    """What unpack and math are set up for. compute_setup.h numbers them alike."""

    NOTHING = 0
    COPY = 1
    TRANSPOSE = 2
    BROADCAST = 3
    BINARY = 4
    DST_AS_A = 5
    DST_AS_B = 6
    MATMUL = 7
    REDUCE = 8
    TILIZE = 9
    UNTILIZE = 10
    TRANSPOSE_DST = 11


class Binary(IntEnum):
    """tt-metal's EltwiseBinaryType. The next three are its BroadcastType, PoolType and ReduceDim."""

    MUL = 0
    DIV = 1
    ADD = 2
    SUB = 3
    LESS = 4


class Broadcast(IntEnum):
    NONE = 0
    COLS = 1
    ROWS = 2
    SCALAR = 3


class Pool(IntEnum):
    SUM = 0
    AVG = 1
    MAX = 2
    MIN = 3


class Reduce(IntEnum):
    ROW = 0
    COL = 1
    SCALAR = 2


REDUCED_PART: dict[int, Any] = {Reduce.ROW: np.s_[:, :, 0], Reduce.COL: np.s_[:, 0, :], Reduce.SCALAR: np.s_[:, 0, :1]}
"""Where in its tile each reduction leaves its result."""


class Setup(NamedTuple):
    """`function` is a Binary or a Pool, and `shape` a Broadcast or a Reduce, as the mode has it."""

    mode: Mode
    function: int = 0
    shape: int = 0


class Section:
    """The part of DST that changes hands at once. An integer is held as the bits of a float32."""

    def __init__(self, tiles: int) -> None:
        self._values = np.zeros((tiles, TILE, TILE), F32)
        self._origins = np.zeros((tiles, TILE, TILE), np.uint32)
        self._any_undefined = False
        self._partly_written: dict[int, Array] = {}
        self.written: list[Site | None] = [None] * tiles
        """Where math last wrote each tile."""
        self.packed: dict[int, Site] = {}
        self.reduced = False
        self.copied_uint16: dict[int, Site] = {}
        """The tiles whose values a copy has left in the low halves of 32-bit words."""
        self.copied_words: dict[int, Site] = {}
        """The tiles of a 16-bit DST that a copy has filled with 32-bit integers."""

    def read(self, first: int, count: int = 1) -> Data:
        if first + count > len(self._values):
            fix = "work on fewer tiles between tile_regs_acquire and tile_regs_commit."
            message = f"DST tile {first + count - 1} is used, but this kernel's DST holds {len(self._values)} at a time"
            raise Fault(rules.DST_CAPACITY, message, fix, cause="capacity")
        origins = self._origins[first : first + count] if self._any_undefined else None
        return Data(self._values[first : first + count], origins if origins is not None and origins.any() else None)

    def unwritten(self, tile: int) -> Array:
        """Which of its elements nothing has written since the last release."""
        return self._partly_written.get(tile, np.full((1, TILE, TILE), not self.written[tile]))

    def write(self, first: int, data: Data, site: Site, part: Any = None) -> None:
        """Whole tiles. If the operation changed only a `part` of one, the rest stays as unwritten as it was."""
        count = len(data.values)
        self.read(first, count).values[...] = data.values
        if part is not None:
            self._partly_written[first] = self.unwritten(first)
            self._partly_written[first][part] = False
        elif self._partly_written:
            for tile in range(first, first + count):
                self._partly_written.pop(tile, None)
        self.written[first : first + count] = [site] * count
        if data.origins is not None or self._any_undefined:
            self._origins[first : first + count] = 0 if data.origins is None else data.origins
            self._any_undefined = True

    def clear(self) -> None:
        self._values.fill(0)
        if self._any_undefined:
            self._origins.fill(0)
        self._any_undefined = self.reduced = False
        self.written, self.packed = [None] * len(self.written), {}
        self._partly_written, self.copied_uint16, self.copied_words = {}, {}, {}


def overlaid(tiles: Data, part: Any, data: Data) -> Data:
    """A copy of the tiles, with `data` in the part that this NumPy index selects."""
    values, origins = tiles.values.copy(), tiles.all_origins().copy()
    values[part], origins[part] = data.values, 0 if data.origins is None else data.origins
    return Data(values, origins if origins.any() else None)


class Operation(NamedTuple):
    """Operands that unpack has read, and what math is to do with them."""

    work: Callable[[Section, int], Data]
    """Gives the tiles for DST from an index on."""
    part: Any = None
    """What it writes of its tile, as a NumPy index, unless that is all of it."""


class Init(NamedTuple):
    """The last init that a thread ran."""

    setup: Setup = Setup(Mode.NOTHING)
    option: int = 0
    """The init's own switch: to transpose, or to add into DST."""
    event: Event | None = None


@dataclass
class Unpacker:
    formats: list[int | None] = field(default_factory=lambda: [None, None])
    """Of SrcA and SrcB."""
    configured: list[Event | None] = field(default_factory=lambda: [None, None])
    mantissa_bits: list[int] = field(default_factory=lambda: [BFLOAT16_MANTISSA_BITS] * 2)
    """What each keeps of a float."""
    awaited: dict[int, Event] = field(default_factory=dict)
    """The circular buffers that the last init named while the unpackers had other formats."""
    spare_banks: int = SOURCE_BANKS
    filled_b: bool = False
    """Whether some operation has loaded more of SrcB than a scaler's row."""
    transposed_b: bool = False
    """Whether a reduction has left a column there."""


@dataclass
class Packer:
    format: int | None = None
    configured: Event | None = None
    untilizing: Event | None = None
    reduce_mask: tuple[int, Event] | None = None
    relu: tuple[Relu, int] = (Relu.NONE, 0)
    accumulates: bool = False
    holds_dst: bool = False


class SyncSemaphore:
    """One of the counters that the three threads share."""

    def __init__(self) -> None:
        self.posts: Channel[None] = Channel()
        self.takes: Channel[None] = Channel()
        self.most = HIGHEST_SYNC_COUNT


class Coprocessor:
    def __init__(self, settings: ComputeSettings, library: bytes) -> None:
        self.settings, self.matrix_unit = settings, MatrixUnit(library, settings)
        sections = 1 if settings.full_sync else 2
        self.sections = [Section(DST_TILES // sections // (2 if settings.fp32_dest else 1)) for _ in range(sections)]
        self.unpacker, self.packer = Unpacker(), Packer()
        self.inits = dict.fromkeys((Role.UNPACK, Role.MATH), Init())
        self.operands: Channel[Operation] = Channel()
        self.used_banks: Channel[None] = Channel()
        self.committed: Channel[Section] = Channel()
        self.released: Channel[None] = Channel()
        self.commits = 0
        self.math_holds_dst = False
        self.semaphores = [SyncSemaphore() for _ in range(SYNC_SEMAPHORES)]
        self.sfpu_inits: dict[str, Event] = {}
        """The latest call of each."""
        self.sfpu_loads: dict[str, tuple[str, Event]] = {}
        """For the SFPU's constants and for its macros, the init that last loaded them."""
