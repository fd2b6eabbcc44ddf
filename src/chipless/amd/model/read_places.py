"""Sets of the places in global memory that each wave has read. One load may race at some, and be used at others."""

import numpy as np

from chipless.amd.semantics.values import U64
from chipless.machine.layouts import Array

_GRAIN_BITS, _WAVE_SHIFT = 4, 42
_MOST_WAITING = 1 << 20


class ReadPlaces:
    """Places count in blocks of 16 bytes. Two that share a key only keep a race from being excused."""

    def __init__(self) -> None:
        self._keys: list[Array] = [np.zeros(0, U64)]
        self._waiting = 0

    def add(self, waves: Array, addresses: Array, size: int) -> None:
        for offset in (*range(0, size, 1 << _GRAIN_BITS), size - 1):
            blocks = addresses + offset >> _GRAIN_BITS & (1 << _WAVE_SHIFT) - 1
            self._keys.append(_without_repeats(waves.astype(U64) << _WAVE_SHIFT | blocks))
            self._waiting += len(self._keys[-1])
        if self._waiting > max(_MOST_WAITING, len(self._keys[0])):
            self._merged()

    def waves_in_both(self, other: "ReadPlaces") -> Array:
        return np.asarray(np.intersect1d(self._merged(), other._merged(), assume_unique=True) >> _WAVE_SHIFT)

    def _merged(self) -> Array:
        # np.unique hashes, which takes many times as long for millions of keys.
        self._keys, self._waiting = [_without_repeats(np.sort(np.concatenate(self._keys)))], 0
        return self._keys[0]


def _without_repeats(keys: Array) -> Array:
    """Drops each that equals the one before it."""
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
