"""Weights as earlier submits unpacked them. A program that runs a network again and again reads the same ones."""

from collections.abc import Callable, Hashable

from chipless.machine.layouts import Array

_MOST_BYTES = 1 << 27


class EarlierWeights:
    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._kept: dict[Hashable, tuple[bytes, Array]] = {}
        self._room = _MOST_BYTES

    def unpacked(self, place: Hashable, stored: Array, unpack: Callable[[], Array]) -> Array:
        """`place` has their address and their layout. They are kept from its second use on, while there is room."""
        if kept := self._kept.get(place):
            if kept[0].startswith(stored.data):  # Unlike ==, this takes the array as it is.
                return kept[1]
            self._room += len(kept[0]) + kept[1].nbytes
            del self._kept[place]
        values = unpack()
        if place in self._seen and (size := stored.nbytes + values.nbytes) <= self._room:
            self._kept[place], self._room = (stored.tobytes(), values), self._room - size
        self._seen.add(place)
        return values
