"""Arrays that count as never written."""

import functools
import mmap
import weakref
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chipless.machine.arrays import is_tensor, storage_of
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.tolerances import Precision
from chipless.report.errors import InputError, entry_point
from chipless.toolchain.memory_files import memory_file

# A NaN as float16, bfloat16, float32 and float64, and an unlikely integer.
_PATTERN = np.frombuffer(bytes.fromhex("fafff57f" * 2), np.uint8)
_WORD = _PATTERN.view(np.uint64)[0]
_CHUNK = 1 << 19


class _Poisoned(bytearray):
    """The storage of an `empty` array. Every view of the array leads here through `.base`."""

    unwritten: NDArray[np.bool_]
    precision: Precision | None = None


_ALIVE = weakref.WeakValueDictionary[int, _Poisoned]()
"""By address. A tensor made from an `empty` array has no `.base` that leads to its storage."""


@entry_point
def empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array full of a poison pattern. Each element counts as never written until a kernel or the host writes it."""
    try:
        model = np.empty(shape, dtype)
    except (TypeError, ValueError, MemoryError) as error:
        raise InputError(f"cannot make an array of shape {shape!r} and type {dtype!r}: {error}") from None
    if model.dtype.hasobject:
        raise InputError("an array for a kernel cannot hold Python objects")
    storage = _Poisoned(filled(round_up(model.nbytes, _PATTERN.size)).data)
    storage.unwritten = np.ones(len(storage), bool)
    _ALIVE[np.frombuffer(storage, np.uint8).ctypes.data] = storage
    return np.ndarray(model.shape, model.dtype, storage)


def written(values: NDArray[Any]) -> NDArray[Any]:
    """A copy that is like an array from `empty`, all of which has been written."""
    storage = _Poisoned(round_up(values.nbytes, _PATTERN.size))
    storage.unwritten = np.zeros(len(storage), bool)
    _ALIVE[np.frombuffer(storage, np.uint8).ctypes.data] = storage
    (copy := np.ndarray(values.shape, values.dtype, storage))[...] = values
    return copy


def filled(size: int) -> NDArray[np.uint8]:
    return np.full(ceil_div(size, _PATTERN.size), _WORD).view(np.uint8)[:size]


def filled_when_touched(size: int) -> NDArray[np.uint8]:
    """For a large memory of which little may be used."""
    return np.frombuffer(mmap.mmap(_file_of(size), size, mmap.MAP_PRIVATE), np.uint8)


@functools.cache
def _file_of(size: int) -> int:
    descriptor = memory_file("poison")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(filled(size).data)
    return descriptor


def unwritten_bytes(array: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Which bytes of a contiguous array nobody has written. None if it did not come from `empty`."""
    if not (found := _locate(array)):
        return None
    storage, span = found
    start, stop = span.start - span.start % _PATTERN.size, round_up(span.stop, _PATTERN.size)
    # The host's writes show only as changes to the pattern. A small integer can match it by chance, so for those a
    # change marks the neighbouring bytes as written too.
    size = array.dtype.itemsize
    by_element = size in (4, 8) or (size == 2 and array.dtype.kind not in "iu")
    group = size if by_element and span.start % size == 0 else _PATTERN.size
    for at in range(start, stop, _CHUNK):
        part = slice(at, min(at + _CHUNK, stop))
        unwritten, contents = storage.unwritten[part], np.frombuffer(storage, np.uint8)[part]
        if unwritten.any() and (contents.view(np.uint64) != _WORD).any():
            changed = unwritten & (contents != filled(contents.size))
            unwritten &= np.repeat(changed.view(f"u{group}") == 0, group)
    return storage.unwritten[span]


def mark_unwritten(array: NDArray[Any], unwritten: NDArray[np.bool_]) -> None:
    """Record which bytes are still undefined after a launch, if the array came from `empty`."""
    if found := _locate(array):
        storage, span = found
        storage.unwritten[span] = unwritten
        phase = span.start % _PATTERN.size
        if unwritten.any():
            np.copyto(np.frombuffer(storage, np.uint8)[span], filled(phase + array.nbytes)[phase:], where=unwritten)


def is_tracked(array: NDArray[Any]) -> bool:
    """Whether the array came from `empty`."""
    return _locate(array) is not None


def mark_precision(array: NDArray[Any], precision: Precision) -> None:
    """Record that the values in an array from `empty` were held in a coarser format."""
    if found := _locate(array):
        found[0].precision = precision


def precision_of(array: NDArray[Any]) -> Precision | None:
    return found[0].precision if (found := _locate(array)) else None


def _locate(array: NDArray[Any]) -> tuple[_Poisoned, slice] | None:
    if is_tensor(owner := storage_of(array)):
        owner = next((each for start, each in _ALIVE.items() if 0 <= array.ctypes.data - start < len(each)), None)
    if not isinstance(owner, _Poisoned):
        return None
    start = array.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
    return owner, slice(start, start + array.nbytes)
