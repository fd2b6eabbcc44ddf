"""The global memory that the executor has reached, as regions.h keeps it."""

import ctypes
import threading
from collections.abc import Collection

import numpy as np

from chipless.amd.model import memory
from chipless.amd.model.addresses import Buffer
from chipless.amd.model.executor.library import library
from chipless.amd.model.executor.values import FLOAT_BITS
from chipless.amd.model.float_uses import FloatUses, Use
from chipless.amd.model.namesakes import namesakes_in
from chipless.amd.model.setup import Setup
from chipless.amd.semantics.values import U32, U64
from chipless.machine import ranges
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges

SPAN = np.dtype([("start", U32), ("stop", U32), ("site", U32), ("tag", U32)])
"""The tag is a region's number, below a `Use`."""
_LINE, _MOST_REGIONS, _BITMAPS = 64, 4096, 5
_WRITTEN, _CONSTANT = 2, 3


class _Fields(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("data", "number", "size", "writable_from", "mode", "undefined")),
        *((name, ctypes.c_uint64) for name in ("read", "written", "updated", "reader")),
        *((name, ctypes.c_uint32) for name in ("before", "after")),
        *((name, ctypes.c_uint64) for name in ("is_private", "has_atomics", "is_untyped", "namesakes")),
        ("floats", ctypes.c_uint32),
    )


class Region:
    def __init__(self, number: int, data: Array, undefined: Ranges, writable_from: int, is_written: bool) -> None:
        self.data, lines = data, data.size // _LINE + 1
        self._original = data  # Another worker may still be reading it when the copy is made.
        self._bitmaps = np.zeros((_BITMAPS, lines), U64)  # In one piece, so that a large one gets huge pages.
        *bitmaps, marks = (self._bitmaps.ctypes.data + row * self._bitmaps.strides[0] for row in range(_BITMAPS))
        if len(undefined):
            rows = np.ascontiguousarray(undefined[:, :2])
            library().fill_bitmap(rows.ctypes.data, len(rows), marks)
        mode = _CONSTANT if writable_from >= data.size else _WRITTEN * is_written
        marks *= bool(len(undefined))
        self.fields = _Fields(data.ctypes.data, number, data.size, writable_from, mode, marks, *bitmaps)

    def reads(self) -> Array:
        """The spans that were only read."""
        spans = np.empty(library().find_reads(ctypes.addressof(self.fields), None), SPAN)
        library().find_reads(ctypes.addressof(self.fields), spans.ctypes.data)
        return spans


class Regions:
    def __init__(self, setup: Setup, written: Collection[int]) -> None:
        """`written` has the numbers of those that may be read before they are written."""
        self._setup, self._written = setup, written
        self.by_number: dict[int, Region] = {}
        self.mappings = np.empty((_MOST_REGIONS, 3), U64)
        self.count = 0
        self._starts: set[int] = set()
        self._lock = threading.Lock()
        for number, (data, unset) in ((memory.KERNARG, setup.kernarg()), (memory.DISPATCH, (setup.packet(), None))):
            undefined = ranges.NONE if unset is None else ranges.from_mask(unset)
            self.by_number[number] = Region(number, data, undefined, data.size, False)
            self._map(memory.start_of(number), number)

    def reach(self, address: int) -> bool:
        """Map the region that has this address. False if there is none."""
        with self._lock:
            space = self._setup.space
            inner = int(space.translated(np.array([address], U64), np.ones(1, bool))[0])
            number = inner >> 32
            if not memory.CONSTANTS <= number < min(memory.CONSTANTS + len(space.buffers), _MOST_REGIONS):
                return False
            buffer, offset = space.buffers[number - memory.CONSTANTS], inner - memory.start_of(number)
            if buffer.freed_by or not 0 <= offset < buffer.storage.size or self.count == _MOST_REGIONS:
                return False
            self.region(number)
            self._map(address - offset, number)
            return True

    def region(self, number: int) -> Region:
        if number not in self.by_number:
            buffer = self._buffer(number)
            storage, constant = buffer.storage, self._setup.writable_from(number)
            region = Region(number, storage.view(), storage.undefined, constant, number in self._written)
            region.fields.is_untyped = buffer.is_untyped and buffer.element is not None
            if (table := namesakes_in(self._setup.binary, self._setup.kernel, storage.size)) is not None:
                region.fields.namesakes = table.ctypes.data
            self.by_number[number] = region
        return self.by_number[number]

    def make_private(self, number: int) -> None:
        with self._lock:
            region = self.by_number[number]
            if not region.fields.is_private and number >= memory.CONSTANTS:
                region.data = self._buffer(number).storage.map()
                region.fields.data = region.data.ctypes.data
            region.fields.is_private = True

    def has_misread_floats(self) -> bool:
        for number, region in self.by_number.items():
            if region.fields.floats and (element := self._buffer(number).element) is not None:
                types = (type for type, bit in FLOAT_BITS.items() if region.fields.floats & bit)
                if FloatUses(element, dict.fromkeys(types, Use(0, "", np.zeros(0)))).misuse():
                    return True
        return False

    def _buffer(self, number: int) -> Buffer:
        return self._setup.space.buffers[number - memory.CONSTANTS]

    def _map(self, start: int, number: int) -> None:
        if start not in self._starts:
            self._starts.add(start)
            fields = self.by_number[number].fields
            self.mappings[self.count] = start, fields.size, ctypes.addressof(fields)
            self.count += 1
