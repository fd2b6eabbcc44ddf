"""A record of what each engine did and what it waited for, from which timeline.cpp works out the times.

The model runs instructions in an order of its own, so times cannot be given as it goes. The waits come from the clocks:
each carries the operations that it stands for, so whatever orders two engines also orders them here.
"""

import ctypes
from array import array
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine.clocks import Engine
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Layout
from chipless.machine.memory import Window
from chipless.toolchain import native
from chipless.toolchain.lines import Site

NO_OPERATION = -1
MOST_OPERATIONS = 1 << 23
"""Each takes about 100 bytes while the times are worked out. A longer run gets no estimate."""

_OPERATION = np.dtype([(name, np.int32) for name in ("track", "kind", "issuer")])
_TIMES = np.dtype(
    [(name, np.float64) for name in ("start", "end", "done", "stall", "busy", "critical")] + [("links", np.int32, 4)]
)
_LINE = np.dtype([("ready", np.float64), ("links", np.int32, 3), ("touched", np.int32)])


def timeline_library() -> Path:
    return native.library(Path(__file__).with_suffix(".cpp"))


class Fabric(NamedTuple):
    """What a chip's cores share. Sizes count bytes, times count cycles, and rates count bytes in a cycle."""

    line: int
    cache_size: int
    memory_rate: float
    cache_read_rate: float
    cache_rate: float
    """For reads and writes together."""
    miss_latency: float
    local_signal: float
    remote_signal: float
    sector: int
    """The cache moves whole sectors. A run of bytes that starts inside one, and misses, costs memory a line more."""
    write_back: float
    """How many reads of a line take memory as long as writing one back."""


class Cost(NamedTuple):
    cycles: float = 0
    """For which the engine can start nothing else."""
    latency: float = 0
    """Until the result has landed, after that. Only signals and fences wait for it."""
    port_rate: float = 1
    """At which the engine moves the cache lines that the operation touches. That time is added to `cycles`."""
    fence: bool = False


class Kind(NamedTuple):
    """What many operations have in common. With no site, the kernel's author did not write it."""

    name: str
    site: Site | None
    cost: Cost


class Schedule(NamedTuple):
    """`operations` and `times` have a row for each operation."""

    operations: NDArray[Any]
    times: NDArray[Any]
    working_set: int
    memory_traffic: int


class Timeline:
    def __init__(self) -> None:
        self.kinds = [Kind("start", None, Cost())]
        self.tracks: list[Engine] = []
        self.count = 0
        self._operations = array("i")
        self._edges = array("i")
        self._transfers = array("q")
        self._footprints = array("q")
        self._footprint_at: dict[bytes, int] = {}
        self._memory_at: dict[int, int] = {}
        self._memory_size = 0

    def add_kind(self, kind: Kind) -> int:
        self.kinds.append(kind)
        return len(self.kinds) - 1

    def add_track(self, engine: Engine) -> int:
        """The engine's operations will start in the order in which they are recorded."""
        self.tracks.append(engine)
        engine.clock.marks = (NO_OPERATION,)
        self.record(engine, len(self.tracks) - 1, 0)
        return len(self.tracks) - 1

    def record(self, engine: Engine, track: int, kind: int, issuer: int = NO_OPERATION) -> int:
        """An operation that follows its issuer, and every signal that the engine has taken since its last one."""
        operation, clock = self.count, engine.clock
        if operation < MOST_OPERATIONS:
            self.count += 1
            self._operations.fromlist([track, kind, issuer])
            if len(clock.marks) > 1:
                for before in clock.marks[1:]:
                    self._edges.fromlist([before, operation])
        clock.marks = (operation,)
        return operation

    def order(self, before: int, after: int) -> None:
        self._edges.fromlist([before, after])

    def transfer(self, operation: int, window: Window, address: int, layout: Layout, *, writes: bool) -> None:
        """The latest operation moves these bytes through the shared cache."""
        if operation >= MOST_OPERATIONS:
            return
        if window.history not in self._memory_at:
            self._memory_at[window.history] = self._memory_size
            self._memory_size += round_up(window.data.size, 4096)
        if layout.footprint not in self._footprint_at:
            self._footprint_at[layout.footprint] = len(self._footprints)
            self._footprints.frombytes(layout.footprint)
        address += self._memory_at[window.history] + window.start
        self._transfers.fromlist([operation, address, self._footprint_at[layout.footprint], writes])

    def solve(self, library: bytes, fabric: Fabric, *, warm: bool) -> Schedule | None:
        """None if the run was too long to record, or `order` has made a circle.

        The cache starts empty, or if `warm`, as the same run would have left it.
        """
        if not 0 < self.count < MOST_OPERATIONS:
            return None
        cores: dict[int, int] = {}
        edges, line_count = len(self._edges) // 2, ceil_div(self._memory_size, fabric.line)
        operations = np.frombuffer(self._operations, _OPERATION)
        times, lines = np.zeros(self.count, _TIMES), np.zeros(line_count + 1, _LINE)
        tables = (
            operations,
            np.array([kind.cost for kind in self.kinds], np.float64),
            *map(np.asarray, (self._edges, self._transfers, self._footprints)),
            np.array([cores.setdefault(id(engine.core), len(cores)) for engine in self.tracks], np.int32),
            np.array(fabric, np.float64),
            times,
            lines,
            np.zeros(4 * self.count + edges + 1, np.int32),
        )
        sizes = (self.count, edges, len(self._transfers) // 4, line_count, warm)
        problem = np.array([*sizes, *(table.ctypes.data for table in tables)], np.int64)
        solve = native.load(library, ctypes.CDLL).timeline_solve
        solve.argtypes, solve.restype = [ctypes.c_void_p], ctypes.c_double
        if (traffic := solve(problem.ctypes.data)) < 0:
            return None
        return Schedule(operations, times, int(lines["touched"].sum()) * fabric.line, int(traffic))
