"""The operands of a plan, as slots.h and wave.h read them. Each names 32 bits in every lane of a wave."""

import functools
import struct
from enum import IntEnum

import numpy as np

from chipless.amd.semantics.values import U8, U32
from chipless.amd.semantics.wave import NotModelled, Register
from chipless.machine.layouts import Array

SIZE, CHUNK, PLACES, MOST_TEMPORARIES = 544, 8, 1456, 1 << 15
_HEADER, _DEFINED = struct.Struct("BBxxII20x"), 3
_REGISTER, _INPUT = 1, 2

INPUTS = ("launched", "wave", "item_x", "item_y", "item_z", "image", "image_high", "private_size")
"""Those that depend only on a wave's number in its workgroup."""
_SPECIAL = ("active", "loaded", "group", "group_x", "group_y", "group_z")
_FILES = {
    "exec": 2,
    **dict.fromkeys(_SPECIAL, 1),
    "scc": 1,
    "m0": 1,
    "vcc": 2,
    "ttmp": 16,
    "s": 128,
    "v": 1024,
    "a": 256,
}
_PLACES = {
    register: place
    for place, register in enumerate((kind, number) for kind, count in _FILES.items() for number in range(count))
}


class Counter(IntEnum):
    PROGRAM = 0
    LOAD = 1
    STORE = 2
    DS = 3
    KM = 4
    ASYNC = 5
    TENSOR = 6


class RegisterSlot(int):
    """In a plan's code, its type tells it from a number."""


class _Here(int):
    pass


HERE = _Here()
"""In a plan's code, this stands for the address of its instruction."""


class Constant(int):
    """The address of a slot that lives as long as this does."""

    bits: int | None
    """None if the lanes differ."""
    _room: Array

    @staticmethod
    def of(words: Array, made: int = 0) -> "Constant":
        is_alike = len(words) == 1
        contents = _HEADER.pack(_DEFINED, 0 if is_alike else len(words) // CHUNK - 1, 0, made)
        contents += words.tobytes() * (CHUNK if is_alike else 1)
        room = np.empty(len(contents) + _HEADER.size, U8)
        start = -(address := room.ctypes.data) % _HEADER.size
        room.data[start : start + len(contents)] = contents
        constant = Constant(address + start)
        constant.bits, constant._room = int(words[0]) if is_alike else None, room
        return constant


@functools.lru_cache(maxsize=4096)
def constant(bits: int, made: int = 0) -> Constant:
    return Constant.of(np.array([bits], U32), made)


def place_of(register: Register) -> int:
    if register not in _PLACES:
        raise NotModelled("a register past the end of its file")
    return _PLACES[register]


@functools.cache
def register_slot(register: Register) -> RegisterSlot:
    return RegisterSlot(place_of(register) * SIZE + _REGISTER)


def temporary_slot(number: int) -> int:
    if number >= MOST_TEMPORARIES:
        raise NotModelled("so long a plan")
    return (PLACES + number) * SIZE + _REGISTER


def input_slot(name: str) -> int:
    return INPUTS.index(name) * SIZE + _INPUT if name in INPUTS else register_slot((name, 0))


def bits_in(slot: int) -> int | None:
    return slot.bits if isinstance(slot, Constant) else None
