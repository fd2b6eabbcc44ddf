"""Turns a launch's Python arguments into the kernel's parameters, and gives each array its place in GM."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from chipless.ascend.chips import GM
from chipless.machine.arrays import require_usable
from chipless.machine.layouts import Array
from chipless.report.errors import InputError
from chipless.report.text import counted
from chipless.toolchain.images import Parameter

# Arrays lie this far apart, so that any address tells which array its pointer came from.
_SPACING_BITS = 36
_POINTER = np.dtype(np.uint64)


def address_of(index: int) -> int:
    return (index + 1) << _SPACING_BITS


def array_at(address: int) -> tuple[int, int]:
    """The index of the array nearest to an address, and the offset from its start. Index -1 is the null pointer."""
    index = ((address + (1 << _SPACING_BITS - 1)) >> _SPACING_BITS) - 1
    return index, address - address_of(index)


class Binding:
    """`words` holds the bytes of each parameter, and `arrays` everything in GM, in the order of their addresses."""

    def __init__(
        self, kernel: str, parameters: Sequence[Parameter], names: list[str], arguments: Sequence[Any]
    ) -> None:
        if len(names) != len(parameters):
            names = [""] * len(parameters)
        names = [name or f"argument {number}" for number, name in enumerate(names, 1)]
        if len(arguments) != len(parameters):
            expected = counted(len(parameters), "argument") + f" ({', '.join(names)})" * bool(names)
            raise InputError(f"{kernel} takes {expected}, but was given {len(arguments)}")
        self.arrays: list[tuple[str, Array]] = []
        self._addresses: dict[tuple[int, int], int] = {}
        self.words = [self._bind(*each) for each in zip(names, parameters, arguments, strict=True)]

    def _bind(self, name: str, parameter: Parameter, argument: Any) -> bytes:
        dtype, space = parameter.type
        if space == GM.number:
            return _POINTER.type(self._pointer(name, dtype, argument)).tobytes()
        if space:
            raise InputError(f"the parameter {name} is a pointer, but not a __gm__ pointer, so no host can pass it")
        if dtype is not None:
            return _number(name, dtype, argument)
        if not isinstance(argument, tuple | np.void):
            raise InputError(f"{name} is a struct. Pass a tuple of its fields, not {_describe(argument)}")
        packed = self._struct(name, argument) if isinstance(argument, tuple) else argument.tobytes()
        if len(packed) != parameter.size:
            raise InputError(f"{name} is a struct of {parameter.size} bytes, but the fields given fill {len(packed)}")
        return packed

    def _pointer(self, name: str, element: np.dtype[Any] | None, argument: Any) -> int:
        if argument is None:
            return 0
        if isinstance(argument, tuple):
            argument = np.frombuffer(bytearray(self._struct(name, argument)), np.uint8)
        if not isinstance(argument, np.ndarray):
            raise InputError(f"{name} is a pointer. Pass a NumPy array, a tuple or None, not {_describe(argument)}")
        require_usable(name, argument)
        if element is not None and element not in (np.uint8, argument.dtype):
            raise InputError(f"{name} points to {element}, but the array passed holds {argument.dtype}")
        memory = (argument.ctypes.data, argument.nbytes)
        if memory not in self._addresses:
            self._addresses[memory] = address_of(len(self.arrays))
            self.arrays.append((name, argument))
        return self._addresses[memory]

    def _struct(self, name: str, fields: tuple[Any, ...]) -> bytes:
        packed, widest = b"", 1
        for index, field in enumerate(fields):
            label = f"{name}[{index}]"
            if _is_pointer(field):
                field = _POINTER.type(self._pointer(label, None, field))
            elif not isinstance(field, np.generic):
                # Between pointers, an integer of any width starts at the same byte and is padded to the same end.
                alone = index > 0 and all(map(_is_pointer, fields[index - 1 : index] + fields[index + 1 : index + 2]))
                if not (isinstance(field, int) and alone):
                    raise InputError(f"{label} needs a C type. Pass np.int32(...), np.float32(...) or the like")
                field = np.frombuffer(_number(label, np.dtype(np.int64), field), np.int64)[0]
            alignment = field.dtype.alignment
            packed += bytes(-len(packed) % alignment) + field.tobytes()
            widest = max(widest, alignment)
        return packed + bytes(-len(packed) % widest)


def _is_pointer(field: Any) -> bool:
    return field is None or isinstance(field, np.ndarray | tuple)


def _number(name: str, dtype: np.dtype[Any], argument: Any) -> bytes:
    if isinstance(argument, np.generic) and np.can_cast(argument.dtype, np.longdouble):
        argument = argument.item()
    if dtype.kind in "iub":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not isinstance(argument, numbers.Integral):
            raise InputError(f"{name} has type {dtype}. Pass an integer, not {_describe(argument)}")
        if not low <= int(argument) <= high:
            raise InputError(f"{name} has type {dtype}, which cannot hold {argument}")
        return np.array(argument, dtype).tobytes()
    if not isinstance(argument, numbers.Real):
        raise InputError(f"{name} has type {dtype}. Pass a number, not {_describe(argument)}")
    with np.errstate(over="ignore"):
        converted = np.array(float(argument)).astype(dtype)
    if np.isinf(converted) and np.isfinite(float(argument)):
        raise InputError(f"{name} has type {dtype}, which cannot hold {argument}")
    return converted.tobytes()


def _describe(argument: Any) -> str:
    return repr(argument) if argument is None or isinstance(argument, numbers.Real) else f"a {type(argument).__name__}"
