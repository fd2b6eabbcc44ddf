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

OPERATION = np.dtype([(name, np.int32) for name in ("track", "kind", "issuer", "work")])
"""`work` counts arithmetic that the engine does first, as an unsigned number."""
EDGE = np.dtype([(name, np.int32) for name in ("before", "after")])
TRANSFER = np.dtype([(name, np.int64) for name in ("operation", "address", "footprint", "writes")])

_PAGE, _READ_ONLY = 4096, 0x100

_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class _List(ctypes.Structure):
    _fields_ = (("items", ctypes.c_uint64), ("size", ctypes.c_uint32), ("capacity", ctypes.c_uint32))


class Recording(NamedTuple):
    """Three tables of words, with a row for each OPERATION, EDGE and TRANSFER. Transfers go by their operations."""

    operation_words: NDArray[np.int32]
    edge_words: NDArray[np.int32]
    transfer_words: NDArray[np.int32]
    footprints: bytes
    memory_size: int

    @property
    def operations(self) -> NDArray[Any]:
        return self.operation_words.view(OPERATION)

    @property
    def edges(self) -> NDArray[Any]:
        return self.edge_words.view(EDGE)

    @property
    def transfers(self) -> NDArray[Any]:
        return self.transfer_words.view(TRANSFER)

    def with_edges(self, pairs: Sequence[tuple[int, int]]) -> "Recording":
        return self._replace(edge_words=np.append(self.edge_words, np.array(pairs, np.int32)))


class Packed(NamedTuple):
    """A recording as it travels. Most are never unpacked."""

    indices: NDArray[np.int32]
    """Of each operation, among the distinct ones."""
    distinct: Recording
    """Its operations count their issuers back from themselves."""

    def unpacked(self) -> Recording:
        words = self.distinct.operation_words.reshape(-1, len(OPERATION.descr)).take(self.indices, axis=0)
        issuers = words.view(OPERATION)["issuer"][:, 0]
        issuers[:] = np.where(issuers, np.arange(len(issuers), dtype=np.int32) - issuers, NO_OPERATION)
        return self.distinct._replace(operation_words=words.reshape(-1))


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

    def finish(self) -> Packed | None:
        """None if the run was too long to record. The tables are the native ones, so nothing more may be recorded."""
        lists = (_List * 4).from_address(self.address)
        if lists[0].size >= MOST_OPERATIONS:
            return None
        indices, operations, edges, transfers = (
            np.frombuffer(_view(each.items, each.size * row.itemsize, _READ_ONLY) if each.size else b"", np.int32)
            for each, row in zip(lists, (np.dtype(np.int32), OPERATION, EDGE, TRANSFER), strict=True)
        )
        return Packed(indices, Recording(operations, edges, transfers, bytes(self._footprints), self._memory_size))
