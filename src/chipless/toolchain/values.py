"""The C++ types and values that cross between a kernel and the model. include/chipless/device.h writes them."""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

LOW_SPACE, VOLATILE_LOW_SPACE = 1, 2
"""The spaces of accesses that are routed by their address."""
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

_NUMBERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16")
_ELEMENTS: tuple[np.dtype[Any] | None, ...] = (
    *(None, None, np.dtype(np.int8)),  # A struct, void and plain char.
    *map(np.dtype, (*_NUMBERS, BFLOAT16, "float32", "float64")),
)
_CHAR = 2


def element_code(name: str) -> int:
    return max(code for code, dtype in enumerate(_ELEMENTS) if dtype is not None and dtype.name == name)


class Opcode(IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2
    ARRAY_OVERRUN = 0xFFFD
    TAINTED_DECISION = 0xFFFE
    STOPPED = 0xFFFF


class CType(NamedTuple):
    dtype: np.dtype[Any] | None
    """The type of the number, or of the numbers pointed to. None for a struct or void."""
    space: int
    """The address space of a pointer, and 0 for anything else."""

    @staticmethod
    def decode(code: int) -> "CType":
        element, space = code & 0xFF, code >> 8 & 0xFF
        return CType(None if space and element == _CHAR else _ELEMENTS[element], space)


class Value(NamedTuple):
    """One argument of a request."""

    type: CType
    bits: int
    unset_bytes: int
    """One bit for each byte that derives from never-written device memory."""
    origin: int

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def decode(type_word: int, bits: int) -> "Value":
        return Value(CType.decode(type_word), bits, type_word >> 16 & 0xFF, type_word >> 32)

    def array(self) -> Any:
        """The value as the one element of an array of its C++ type."""
        return np.frombuffer(self.bits.to_bytes(8, "little"), self.dtype, 1)

    def number(self) -> Any:
        return self.array()[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint64) if self.type.dtype is None or self.type.space else self.type.dtype
