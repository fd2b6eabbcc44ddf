"""State that Python shares with the plans. Whatever a planned instruction reads is in a cell, or never changes.

A core's cells lie in one block of words, and so do a thread's. Blocks of one kind are laid out alike, and belong to
owners whose constants are equal. So they can share their plans.

Cells start as zeros, and making a Shared object changes none, unless it is Numbers or Tiles. So an object can be made
when Python first needs it, which on most cores of a large grid is never.
"""

import copy
from array import array
from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from chipless.machine.floats import F32
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array, Layout, strided
from chipless.tensix.chips import TILE, TILE_ELEMENTS
from chipless.tensix.model.recording import WORD_BYTES, do, look_up, now, only_in_python

Key = TypeVar("Key")
Value = TypeVar("Value")

_TILE_BYTES = TILE_ELEMENTS * F32.itemsize
_CACHE_LINE = 64
_ZERO = array("q", [0])


class _Numbering(dict[Any, int]):
    def __init__(self, first: Hashable) -> None:
        self.by_number, self[first] = [first], 0

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self.by_number)
        self.by_number.append(value)
        return self[value]


class Numberings(dict[Any, _Numbering]):
    """For each Choice, the values that it has had in one repertoire. Under None are the kinds of block."""

    def __missing__(self, choice: "Choice[Any] | None") -> _Numbering:
        self[choice] = _Numbering(choice and choice.default)
        return self[choice]


class Room:
    """Cells of a block, which objects take in turn."""

    def __init__(self, block: "Block", first: int, stop: int) -> None:
        self.block, self._next, self._stop = block, first, stop

    def take(self, count: int) -> tuple["Block", int]:
        """The block, and the first one's index. If too few are left, the owner shares no more plans."""
        if (first := self._next) + count > self._stop:
            only_in_python()
            self.block.depend_on(self.block)
            return Block(self.block.numberings, 1 + count, None), 1
        self._next += count
        return self.block, first

    def set_aside(self, count: int) -> "Room":
        """For objects that are made later, or never."""
        block, first = self.take(count)
        return Room(block, first, first + count)


class Block(Room):
    """Its first cell is its kind."""

    def __init__(self, numberings: Numberings, size: int, constants: Hashable) -> None:
        super().__init__(self, 1, size)
        self.numberings, self.words = numberings, _ZERO * size
        self.start = self.words.buffer_info()[0]
        self.words[0] = numberings[None][size, constants]

    @property
    def kind(self) -> int:
        return self.words[0]

    @property
    def addresses(self) -> range:
        return range(self.start, self.start + len(self.words) * WORD_BYTES)

    def depend_on(self, constant: Hashable) -> None:
        """From now on, plans are shared only with the blocks that have this too."""
        self.words[0] = self.numberings[None][self.words[0], constant]


class Shared:
    """An object whose Count, Choice and Opaque attributes are cells. They start as 0, the default, and zeros."""

    size = 0

    def __init__(self, room: Room, extra: int = 0) -> None:
        block, self.first = room.take(self.size + extra)
        self.numberings, self.cells, self.start = block.numberings, block.words, block.start + self.first * WORD_BYTES


class _Cell:
    _words = 1

    def __set_name__(self, owner: type[Shared], name: str) -> None:
        self._index = owner.size
        owner.size += self._words


class Count(_Cell):
    """An integer. One plan serves for all its values that take the same branches."""

    def __get__(self, owner: Shared, _: object) -> int:
        value = owner.cells[owner.first + self._index]
        return now.recorder.load(owner.start + self._index * WORD_BYTES, value) if now.recorder else value

    def __set__(self, owner: Shared, value: int) -> None:
        if now.recorder:
            now.recorder.store(owner.start + self._index * WORD_BYTES, value)
        else:
            owner.cells[owner.first + self._index] = value


class Choice(_Cell, Generic[Value]):
    """A value that can be hashed, and means the same on every core. A plan that reads it serves for one value."""

    def __init__(self, default: Value) -> None:
        self.default = default

    def __get__(self, owner: Shared, _: object) -> Value:
        number = owner.cells[owner.first + self._index]
        if now.recorder:
            number = now.recorder.load(owner.start + self._index * WORD_BYTES, number, fix=True)
        return owner.numberings[self].by_number[number]  # type: ignore[return-value]

    def __set__(self, owner: Shared, value: Value) -> None:
        if now.recorder:
            now.recorder.store(owner.start + self._index * WORD_BYTES, owner.numberings[self][value])
        else:
            owner.cells[owner.first + self._index] = owner.numberings[self][value]


class Opaque(_Cell):
    """Room for a struct of executor.cpp's. Its value is its address."""

    def __init__(self, words: int) -> None:
        self._words = words

    def __get__(self, owner: Shared, _: object) -> int:
        address = owner.start + self._index * WORD_BYTES
        return now.recorder.address(address) if now.recorder else address


class Numbers(Shared):
    """Constants that differ between the owners of one kind of block. A plan does not check an index."""

    def __init__(self, room: Room, values: Sequence[int]) -> None:
        super().__init__(room, len(values))
        self._values, self.cells[self.first : self.first + len(values)] = values, array("q", values)

    def __getitem__(self, index: int) -> int:
        return look_up(now.recorder.address(self.start), index) if now.recorder else self._values[index]


class SharedList(Shared, Generic[Value]):
    """Its items are as a Choice's, and so are a SharedDict's."""

    _changed: Choice[tuple[Value, ...]] = Choice(())

    def __init__(self, room: Room, *items: Value) -> None:
        super().__init__(room)
        self._first_items = items

    @property
    def _items(self) -> tuple[Value, ...]:
        return self._changed or self._first_items

    def __iter__(self) -> Iterator[Value]:
        return iter(self._items)

    def __getitem__(self, index: int) -> Value:
        return self._items[index]

    def __setitem__(self, index: int, item: Value) -> None:
        items = list(self._items)
        items[index] = item
        self._changed = tuple(items)


class SharedDict(Shared, MutableMapping[Key, Value]):
    _items: Choice[tuple[tuple[Key, Value], ...]] = Choice(())

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Key]:
        return iter(dict(self._items))

    def __getitem__(self, key: Key) -> Value:
        return dict(self._items)[key]

    def __setitem__(self, key: Key, value: Value) -> None:
        self |= {key: value}

    def __delitem__(self, key: Key) -> None:
        self._items = tuple(item for item in self._items if item[0] != key)

    def __ior__(self, more: dict[Key, Value]) -> Self:
        self._items = tuple((dict(self._items) | more).items())
        return self

    def pop(self, key: Key, default: Any = None) -> Any:
        if key not in (items := dict(self._items)):
            return default
        del self[key]
        return items[key]

    def clear(self) -> None:
        self._items = ()


class Tiles(Shared):
    """Registers that hold tiles of float32s, or of their bits. They start with any values."""

    _start = Count()

    def __init__(self, room: Room, count: int) -> None:
        super().__init__(room)
        memory = np.empty(count * _TILE_BYTES + _CACHE_LINE, np.uint8)
        self._start = start = round_up(unaligned := memory.ctypes.data, _CACHE_LINE)
        self._values, self._offset = np.ndarray((count, TILE, TILE), F32, memory, start - unaligned), 0

    def __len__(self) -> int:
        return len(self._values)

    @property
    def address(self) -> int:
        return self._address_of(0)

    def part(self, first: int, count: int) -> "Tiles":
        part = copy.copy(self)
        part._values, part._offset = self._values[first : first + count], self._offset + first * _TILE_BYTES
        return part

    def read(self, first: int, count: int, dtype: np.dtype[Any] = F32) -> Array:
        """A view. Tiles of a narrower type lie together, at the start of their room."""
        if now.recorder:
            return now.recorder.read(self, self._address_of(first), _layout(count, dtype))
        return np.ndarray((count, TILE, TILE), dtype, self._values[first : first + count])

    def write(self, first: int, tiles: Array) -> None:
        if now.recorder:
            now.recorder.write(self, self._address_of(first), _layout(len(tiles), tiles.dtype), tiles)
        else:
            self.read(first, len(tiles), tiles.dtype)[...] = tiles

    def clear(self, count: int) -> None:
        """The first so many."""
        do("zero", self.address, count * _TILE_BYTES)

    def _address_of(self, tile: int) -> int:
        return self._start + (self._offset + tile * _TILE_BYTES)


def _layout(tiles: int, dtype: np.dtype[Any]) -> Layout:
    size = dtype.itemsize
    return strided(dtype, (tiles, TILE_ELEMENTS * size), (TILE, TILE * size), (TILE, size))
