"""Records what each engine of a launch does, and what it waits for. native/timeline.h holds the record.

The model runs instructions in an order of its own, so times cannot be given as it goes. The waits come from the clocks:
each carries the operations that it stands for, so whatever orders two engines also orders them here.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine.integers import round_up
from chipless.machine.layouts import Layout
from chipless.machine.library import functions
from chipless.machine.memory import Window
from chipless.machine.native_clocks import NativeEngine

NO_OPERATION = -1
MOST_OPERATIONS = 1 << 23
"""Each takes about 100 bytes while the times are worked out. A longer run gets no estimate."""

OPERATION = np.dtype([(name, np.int32) for name in ("track", "kind", "issuer")])
EDGE = np.dtype([(name, np.int32) for name in ("before", "after")])
TRANSFER = np.dtype([(name, np.int64) for name in ("operation", "address", "footprint", "writes")])

_PAGE = 4096


class _List(ctypes.Structure):
    _fields_ = (("items", ctypes.c_uint64), ("size", ctypes.c_uint32), ("capacity", ctypes.c_uint32))


class Recording(NamedTuple):
    """The tables hold OPERATION, EDGE and TRANSFER. The transfers are in the order of their operations."""

    operation_bytes: bytes
    edge_bytes: bytes
    transfer_bytes: bytes
    footprints: bytes
    memory_size: int

    @property
    def operations(self) -> NDArray[Any]:
        return np.frombuffer(self.operation_bytes, OPERATION)

    @property
    def edges(self) -> NDArray[Any]:
        return np.frombuffer(self.edge_bytes, EDGE)

    @property
    def transfers(self) -> NDArray[Any]:
        return np.frombuffer(self.transfer_bytes, TRANSFER)

    def with_edges(self, pairs: Sequence[tuple[int, int]] | NDArray[Any]) -> "Recording":
        return self._replace(edge_bytes=self.edge_bytes + np.array(pairs, np.int32).tobytes())


class TimelineRecorder:
    def __init__(self) -> None:
        self.address: int = functions.timeline_create(MOST_OPERATIONS)
        self._footprints = bytearray()
        self._footprint_at: dict[bytes, int] = {}
        self._memory_at: dict[int, int] = {}
        self._memory_size = 0

    def add_track(self, engine: NativeEngine) -> int:
        """Returns its first operation, of kind 0. Its others will start in the order in which they are recorded."""
        return int(functions.timeline_add_track(self.address, engine.address))

    def record(self, engine: NativeEngine, kind: int, issuer: int = NO_OPERATION) -> int:
        """An operation that follows its issuer, and every signal that the engine has taken since its last one."""
        operation: int = functions.timeline_record(self.address, engine.address, kind, issuer)
        return operation

    def transfer(self, operation: int, window: Window, address: int, layout: Layout, *, writes: bool) -> None:
        """The latest operation moves these bytes through the shared cache."""
        start, footprint = self.start_of(window), self.footprint_of(layout)
        functions.timeline_transfer(self.address, operation, start + address, footprint, writes)

    def start_of(self, window: Window) -> int:
        """In a transfer, all memories lie end to end."""
        if window.history not in self._memory_at:
            self._memory_at[window.history] = self._memory_size
            self._memory_size += round_up(window.data.size, _PAGE)
        return self._memory_at[window.history] + window.start

    def footprint_of(self, layout: Layout) -> int:
        if layout.footprint not in self._footprint_at:
            self._footprint_at[layout.footprint] = len(self._footprints) // 8
            self._footprints += layout.footprint
        return self._footprint_at[layout.footprint]

    def finish(self) -> Recording | None:
        """None if the run was too long to record."""
        lists = (_List * 3).from_address(self.address)
        if lists[0].size >= MOST_OPERATIONS:
            return None
        operations, edges, transfers = (
            ctypes.string_at(each.items, each.size * row.itemsize)
            for each, row in zip(lists, (OPERATION, EDGE, TRANSFER), strict=True)
        )
        return Recording(operations, edges, transfers, bytes(self._footprints), self._memory_size)
