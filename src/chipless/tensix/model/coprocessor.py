"""What unpack, math and pack share: the source registers, DST, and the configuration that inits leave behind."""

import functools
from collections.abc import Callable, Hashable
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.data import Data
from chipless.machine.events import Event
from chipless.machine.faults import Fault
from chipless.machine.floats import BFLOAT16_MANTISSA_BITS
from chipless.machine.layouts import Array
from chipless.tensix import rules
from chipless.tensix.chips import DST_TILES, HIGHEST_SYNC_COUNT, SOURCE_BANKS, SYNC_SEMAPHORES, TILE, Role
from chipless.tensix.model.cells import Choice, Room, Shared, SharedDict, SharedList, Tiles
from chipless.tensix.model.configuration import ComputeSettings
from chipless.tensix.model.conversions import Relu
from chipless.tensix.model.matrix_unit import InDst, MatrixUnit, settle
from chipless.tensix.model.recording import only_in_python
from chipless.tensix.model.threads import Mark
from chipless.tensix.model.waits import Channel, Handovers
from chipless.toolchain.lines import Site

_BANK_TILES = DST_TILES + 1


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


class Section(Shared):
    """The part of DST that changes hands at once. An integer is held as the bits of a float32."""

    _written: Choice[tuple[Site | None, ...]] = Choice(())
    committed: Choice[Site | None] = Choice(None)
    reduced = Choice(False)
    _any_undefined = Choice(False)
    _partly_written = Choice(frozenset[int]())

    def __init__(self, room: Room, tiles: Tiles) -> None:
        super().__init__(room)
        self._values = tiles
        self._unwritten: dict[int, Array] = {}
        """Of the tiles that are partly written."""
        self.packed: SharedDict[int, Site] = SharedDict(room)
        self.copied_uint16: SharedDict[int, Site] = SharedDict(room)
        """The tiles whose values a copy has left in the low halves of 32-bit words."""
        self.copied_words: SharedDict[int, Site] = SharedDict(room)
        """In a 16-bit DST, the tiles of 32-bit integers."""

    @property
    def written(self) -> tuple[Site | None, ...]:
        """Where math last wrote each tile."""
        return self._written or (None,) * len(self._values)

    @functools.cached_property
    def _origins(self) -> Array:
        return np.zeros((len(self._values), TILE, TILE), np.uint32)

    def read(self, first: int, count: int = 1) -> Data:
        self._settle()
        return self.lend(first, count)

    def lend(self, first: int, count: int) -> Data:
        """To have products added. Earlier ones may be still to come."""
        self._require_room(first + count)
        values = self._values.read(first, count)
        if not self._any_undefined:
            return Data(values)
        only_in_python()
        origins = self._origins[first : first + count]
        return Data(values, origins if origins.any() else None)

    def unwritten(self, tile: int) -> Array:
        """Which of its elements nothing has written since the last release."""
        only_in_python()
        return (
            self._unwritten[tile] if tile in self._partly_written else np.full((1, TILE, TILE), not self.written[tile])
        )

    def write(self, first: int, data: Data, site: Site, part: Any = None) -> None:
        """Whole tiles. If the operation changed only a `part` of one, the rest stays as unwritten as it was."""
        count = len(data.values)
        self._require_room(first + count)
        if not isinstance(data, InDst):
            self._settle()
            self._values.write(first, data.values)
        if part is not None:
            self._unwritten[first] = self.unwritten(first)
            self._unwritten[first][part] = False
            self._partly_written |= {first}
        elif self._partly_written:
            self._partly_written -= set(range(first, first + count))
        written = self.written
        self._written = (*written[:first], *[site] * count, *written[first + count :])
        if data.origins is not None or self._any_undefined:
            only_in_python()
            self._origins[first : first + count] = 0 if data.origins is None else data.origins
            self._any_undefined = True

    def clear(self) -> None:
        if self._any_undefined:
            only_in_python()
            self._origins.fill(0)
        self._settle()
        self._values.clear(len(self._values))
        self._any_undefined = self.reduced = False
        self._written, self._partly_written = (), frozenset()
        for tiles in (self.packed, self.copied_uint16, self.copied_words):
            tiles.clear()

    def _settle(self) -> None:
        settle(self._values.address, len(self._values))

    def _require_room(self, tiles: int) -> None:
        if tiles > len(self._values):
            fix = "work on fewer tiles between tile_regs_acquire and tile_regs_commit."
            message = f"DST tile {tiles - 1} is used, but this kernel's DST holds {len(self._values)} at a time"
            raise Fault(rules.DST_CAPACITY, message, fix, cause="capacity")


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


class Combination(NamedTuple):
    """An operation that math may have a plan for, since its function closes over nothing.

    That is called with math's thread, its section, the index in DST, the constants and the operands.
    """

    function: Callable[..., Data]
    constants: tuple[Hashable, ...]
    operands: tuple[Data, ...]


class _Place(NamedTuple):
    first: int
    tiles: int
    dtype: np.dtype[Any]


class Bank(Shared):
    """One bank of both source registers, with what math is to do."""

    _holds: Choice[tuple[Callable[..., Data], tuple[Hashable, ...], tuple[_Place, ...]] | None] = Choice(None)
    """A combination, with the places of its operands. Any other operation is kept in Python."""

    def __init__(self, room: Room, tiles: Tiles) -> None:
        super().__init__(room)
        self._tiles = tiles

    def fill(self, operation: Operation | Combination) -> None:
        if isinstance(operation, Combination) and all(each.origins is None for each in operation.operands):
            arrays = [each.values for each in operation.operands]
            *firsts, end = accumulate(map(len, arrays), initial=0)
            if end <= len(self._tiles):
                places = tuple(_Place(first, len(each), each.dtype) for first, each in zip(firsts, arrays, strict=True))
                for first, values in zip(firsts, arrays, strict=True):
                    self._tiles.write(first, values)
                self._holds = operation.function, operation.constants, places
                return
        only_in_python()
        if isinstance(operation, Combination):  # L1 may change before math has them.
            operation = operation._replace(
                operands=tuple(Data(each.values.copy(), each.origins) for each in operation.operands)
            )
        self._holds, self._operation = None, operation

    def contents(self) -> Operation | Combination:
        if not (held := self._holds):
            only_in_python()
            return self._operation
        function, constants, places = held
        return Combination(function, constants, tuple(Data(self._tiles.read(*place)) for place in places))


class Init(NamedTuple):
    """The last init that a thread ran."""

    setup: Setup = Setup(Mode.NOTHING)
    option: int = 0
    """The init's own switch: to transpose, or to add into DST."""
    mark: Mark | None = None


class LastInit(Shared):
    init = Choice(Init())


class Unpacker(Shared):
    filled_b = Choice(False)
    """Whether some operation has loaded more of SrcB than a scaler's row."""
    transposed_b = Choice(False)
    """Whether a reduction has left a column there."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        self.formats: SharedList[int | None] = SharedList(room, None, None)
        """Of SrcA and SrcB."""
        self.configured: SharedList[Mark | None] = SharedList(room, None, None)
        self.mantissa_bits = SharedList(room, BFLOAT16_MANTISSA_BITS, BFLOAT16_MANTISSA_BITS)
        """What each keeps of a float."""
        self.awaited: SharedDict[int, Mark] = SharedDict(room)
        """The circular buffers that the last init named while the unpackers had other formats."""


class Packer(Shared):
    format: Choice[int | None] = Choice(None)
    configured: Choice[Mark | None] = Choice(None)
    untilizing: Choice[Mark | None] = Choice(None)
    reduce_mask: Choice[tuple[int, Mark] | None] = Choice(None)
    relu = Choice((Relu.NONE, 0))
    accumulates = Choice(False)
    holds_dst = Choice(False)
    waited_at: Choice[Site | None] = Choice(None)
    unreleased: Choice[Site | None] = Choice(None)
    """The first wait that another followed with no release between."""


class SyncSemaphore:
    """One of the counters that the three threads share."""

    def __init__(self) -> None:
        self.posts: Channel[None] = Channel()
        self.takes: Channel[None] = Channel()
        self.most = HIGHEST_SYNC_COUNT


class Registers:
    """DST and then the source banks, with the count of commits. Only these are made before they are needed."""

    def __init__(self, room: Room, settings: ComputeSettings) -> None:
        self.settings, self.dst_tiles = settings, DST_TILES // (2 if settings.fp32_dest else 1)
        self.tiles, self.committed = Tiles(room, self.dst_tiles + SOURCE_BANKS * _BANK_TILES), Handovers(room)
        self.tiles.clear(self.dst_tiles)


class Coprocessor(Shared):
    math_holds_dst = Choice(False)
    acquired_at: Choice[Site | None] = Choice(None)
    uncommitted: Choice[Site | None] = Choice(None)
    """The first acquire that another followed with no commit between."""

    def __init__(self, room: Room, registers: Registers, matrix_unit: MatrixUnit) -> None:
        super().__init__(room)
        self.settings, self.committed, self.matrix_unit = registers.settings, registers.committed, matrix_unit
        tiles, dst = registers.tiles, registers.dst_tiles
        share = dst if self.settings.full_sync else dst // 2
        self.sections = [Section(room, tiles.part(first, share)) for first in range(0, dst, share)]
        self.banks = [Bank(room, tiles.part(first, _BANK_TILES)) for first in range(dst, len(tiles), _BANK_TILES)]
        self.unpacker, self.packer = Unpacker(room), Packer(room)
        self.last = {role: LastInit(room) for role in (Role.UNPACK, Role.MATH)}
        self.operands, self.used_banks, self.released = (Handovers(room) for _ in range(3))
        self.sfpu_inits: dict[str, Event] = {}
        """The latest call of each."""
        self.sfpu_loads: dict[str, tuple[str, Event]] = {}
        """For the SFPU's constants and for its macros, the init that last loaded them."""

    @functools.cached_property
    def semaphores(self) -> list[SyncSemaphore]:
        return [SyncSemaphore() for _ in range(SYNC_SEMAPHORES)]
