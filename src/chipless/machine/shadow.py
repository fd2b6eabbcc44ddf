"""The history of every byte, kept by native/shadow.h."""

import ctypes
import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipless.machine import library as libraries
from chipless.machine.layouts import Layout
from chipless.machine.ranges import Ranges

NEVER_WRITTEN = 0xFFFF_FFFF
"""The origin of a byte that nothing has written. A defined byte has origin 0."""

Origins = NDArray[np.uint32]
Conflict = tuple[int, int, int, int, int]
"""An earlier access to the same bytes: engine, time, site, whether it wrote, and an address that both touch."""

READ, PEEK = 0, 2
_REQUEST = struct.Struct("8Q").pack
_CONFLICT = struct.Struct("5Q")
_MOST_CONFLICTS = 4096
_CENSUS_ROW = struct.Struct("8Q")
_UNORDERED, _UNDEFINED = 2, 1


class Writing(IntEnum):
    ALONE = 1
    """It races with every access that it does not follow, so those need not be kept."""
    SHARED = 3
    """The target may excuse its race with another write. So the accesses before it are kept."""
    ATOMIC = 4
    """It combines with what is there, and does not conflict with its like."""


class Written(NamedTuple):
    """The bytes that one write left in a memory, and that share one history. Reader 0 is nobody."""

    writer: int
    time: int
    site: int
    reader: int
    read_site: int
    origin: int
    start: int
    size: int


class Shadow:
    """Memories are known by the handles that `add` returns. Nothing here checks bounds.

    An access lists the earlier ones only if it has something to explain: a byte is undefined, or its engine's clock
    does not cover them all. An engine that `add_engine` has not made has no clock.
    """

    def __init__(self, library: bytes, *, checked: bool = True) -> None:
        """Unchecked, it records only what is written to memories that hold results, and finds nothing."""
        self._native = loaded = libraries.machine(library)
        self._visit = loaded.shadow_visit
        self._handle = loaded.shadow_create(not checked)
        self._conflicts = memoryview((ctypes.c_char * (_CONFLICT.size * _MOST_CONFLICTS)).from_address(self._handle))

    def __del__(self) -> None:
        self._native.shadow_destroy(self._handle)

    def add(self, size: int, undefined: Ranges, *, holds_results: bool = True) -> int:
        table = np.ascontiguousarray(undefined).tobytes()
        return int(self._native.shadow_add(self._handle, size, table, len(undefined), holds_results))

    def add_engine(self, number: int, *, in_order: bool) -> int:
        """The address of its native half."""
        return int(self._native.shadow_add_engine(self._handle, number, in_order))

    def conflicts(self, count: int) -> list[Conflict]:
        """Those of the latest access."""
        return list(_CONFLICT.iter_unpack(self._conflicts[: count * _CONFLICT.size]))

    def remove(self, memory: int) -> None:
        self._native.shadow_remove(memory)

    def retire(self, engine: int) -> None:
        self._native.shadow_retire(self._handle, engine)

    def disown(self, engine: int) -> None:
        """Leave its accesses out of `runs`."""
        self._native.shadow_disown(self._handle, engine)

    def was_only_read(self, memory: int) -> bool:
        return bool(self._native.shadow_only_read(memory))

    def first_touches(self) -> int:
        """How many bytes have been read for the first time, plus how many written."""
        return int(self._native.shadow_first_touches(self._handle))

    def read(self, memory: int, address: int, layout: Layout, by: tuple[int, int, int]) -> tuple[list[Conflict], bool]:
        """Record a read by (engine, time, site). Returns the writes before it, and whether any byte is undefined."""
        result = self._visit(_REQUEST(memory, READ, address, *by, 0, 0) + layout.footprint)
        return self.conflicts(result >> 2) if result & (_UNORDERED | _UNDEFINED) else [], result & _UNDEFINED

    def write(
        self,
        memory: int,
        address: int,
        layout: Layout,
        by: tuple[int, int, int],
        origins: Origins | None = None,
        how: Writing = Writing.ALONE,
    ) -> tuple[list[Conflict], bool]:
        """Record a write, with an origin for each element unless all are defined.

        Returns the accesses before it, and whether any byte was undefined.
        """
        if origins is None:
            result = self._visit(_REQUEST(memory, how, address, *by, 0, 0) + layout.footprint)
        else:
            marks = np.ascontiguousarray(origins, np.uint32)
            request = _REQUEST(memory, how, address, *by, marks.ctypes.data, layout.dtype.itemsize)
            result = self._visit(request + layout.ordered_footprint)
        return self.conflicts(result >> 2) if result & (_UNORDERED | _UNDEFINED) else [], result & _UNDEFINED

    def origins(self, memory: int, address: int, layout: Layout) -> Origins:
        """The origin of each element, which is undefined if any of its bytes is."""
        origins = np.zeros(layout.shape, np.uint32)
        request = _REQUEST(memory, PEEK, address, 0, 0, 0, origins.ctypes.data, layout.dtype.itemsize)
        self._visit(request + layout.ordered_footprint)
        return origins

    def last_writes(self, memory: int, address: int, layout: Layout) -> list[Conflict]:
        """Each engine's latest write that these bytes still hold. It leaves no record."""
        result = self._visit(_REQUEST(memory, PEEK, address, 0, 0, 0, 0, 0) + layout.ordered_footprint)
        return self.conflicts(result >> 2)

    def census(self, memory: int) -> list[Written]:
        count = ctypes.c_uint64()
        rows = self._native.shadow_census(memory, ctypes.addressof(count))
        return list(map(Written._make, _CENSUS_ROW.iter_unpack(ctypes.string_at(rows, count.value * _CENSUS_ROW.size))))

    def runs(self, memory: int, *, reads: bool = False) -> Ranges:
        """What the engines touched: rows of start, stop, engine, site, a Use, and whether the value is undefined."""
        count = ctypes.c_uint64()
        rows = self._native.shadow_runs(memory, reads, ctypes.addressof(count))
        return np.frombuffer(ctypes.string_at(rows, count.value * 6 * 8), np.int64).reshape(-1, 6)
