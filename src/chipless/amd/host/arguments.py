"""Turns a launch's Python arguments into the kernel's own."""

import numbers
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from chipless.amd import rules
from chipless.amd.binary.contents import Argument, Kernel
from chipless.amd.binary.names import plain_name
from chipless.amd.model.addresses import Arguments, Buffer
from chipless.amd.model.float_uses import is_plainly_typed
from chipless.amd.model.memory import LARGEST_ARRAY
from chipless.amd.model.setup import Aftermath
from chipless.amd.semantics.values import F64, I64
from chipless.machine.arguments import describe, is_float, number, retyping, struct
from chipless.machine.arrays import as_array, made_as, require_usable
from chipless.machine.layouts import Array
from chipless.machine.storage import Placement, address_of
from chipless.report import Finding, InputError
from chipless.report.text import counted, printable
from chipless.runtime.arrays import ArrayLaunch

IMAGE, IMAGE_ADDRESS = "the code object", address_of(0)


class Binding:
    """Gives the arrays addresses of their own, beside the code object's `image`."""

    def __init__(self, kernel: Kernel, values: Sequence[Any], image: Array) -> None:
        declared = [argument for argument in kernel.arguments if not argument.is_hidden]
        names = [printable(argument.name) or f"argument {place}" for place, argument in enumerate(declared, 1)]
        if len(values) != len(declared):
            expected = counted(len(declared), "argument") + f" ({', '.join(names)})" * any(a.name for a in declared)
            raise InputError(f"{printable(plain_name(kernel.name))} takes {expected}, but was given {len(values)}")
        self.arrays: list[tuple[str, Array]] = []
        self._given = list(zip(names, declared, map(as_array, names, values), strict=True))
        self._elements = {
            name: np.dtype(argument.type[:-1]) for name, argument, _ in self._given if argument.type.endswith("*")
        }
        self._addresses: Sequence[int] | None = None
        self._next = 0
        self._encode(None)
        for name, array in self.arrays:
            if array.nbytes > LARGEST_ARRAY:
                raise InputError(f"{name} has {array.nbytes} bytes. The most is {LARGEST_ARRAY}")
        self.on_device = ArrayLaunch([*self.arrays, (IMAGE, image)])
        *self.placements, in_memory = self.on_device.placements
        self._buffers = self._by_allocation()
        addresses = [self._buffers[place.storage.number].address + place.start for place in self.placements]
        code = Buffer(IMAGE, in_memory.storage, IMAGE_ADDRESS)
        # A bound method would make a cycle, which would keep the caller's arrays alive until the next collection.
        on_host = partial(_on_host, self.placements, self.on_device.host_addresses, self._buffers)
        self.arguments = Arguments(self._encode(addresses), code, list(self._buffers.values()), on_host)

    def _by_allocation(self) -> dict[int, Buffer]:
        groups: dict[int, list[tuple[Placement, Array]]] = defaultdict(list)
        for place, (_, array) in zip(self.placements, self.arrays, strict=True):
            groups[place.storage.number].append((place, array))
        buffers = {}
        for index, (key, group) in enumerate(groups.items(), 1):
            name, (first, array) = " and ".join(dict.fromkeys(place.name for place, _ in group)), group[0]
            untyped = all(place.name not in self._elements and is_plainly_typed(each) for place, each in group)
            buffers[key] = Buffer(name, first.storage, address_of(index), array.dtype, untyped)
        return buffers

    def _encode(self, addresses: Sequence[int] | None) -> list[tuple[int, bytes]]:
        self._addresses, self._next = addresses, 0
        return [(argument.offset, self._bytes(name, argument, value)) for name, argument, value in self._given]

    def findings(self, memory: Aftermath) -> list[Finding]:
        """For the pointers to integers, which may mean to take any bits."""
        found = []
        for place, (name, array) in zip(self.placements, self.arrays, strict=True):
            if (element := self._elements.get(name)) is None or not _is_foreign(element, array):
                continue
            message = _mismatch(name, element, array)
            if element.itemsize == array.itemsize and not is_float(array.dtype):
                # Integers that differ only in their sign agree unless the top bit is set.
                values, unwritten = memory.result(place, array.dtype)
                if not (differing := values[(values.view(element) != values) & ~unwritten]).size:
                    continue
                message += f", so the kernel's {differing.view(element)[0]} is its {differing[0]}"
            found.append(rules.ARRAY_TYPE.finding(message, f"{retyping(element)}."))
        return found

    def _bytes(self, name: str, argument: Argument, value: Any) -> bytes:
        if argument.kind == "global_buffer":
            packed = np.uint64(self._pointer(name, value)).tobytes()
        elif argument.kind != "by_value":
            raise InputError(f"{name} is of the kind {printable(argument.kind)}, which is not modelled")
        elif argument.type:
            packed = number(name, np.dtype(argument.type), value)
        elif isinstance(value, tuple):
            packed = struct(name, value, self._pointer)
        elif isinstance(value, np.generic):
            packed = value.tobytes()
        elif isinstance(value, int) and argument.size in (1, 2, 4, 8):
            packed = number(name, np.dtype(f"{'i' if value < 0 else 'u'}{argument.size}"), value)
        elif isinstance(value, numbers.Real) and argument.size in (4, 8):
            packed = number(name, np.dtype(f"f{argument.size}"), value)
        else:
            wanted = "a NumPy scalar, or for a struct a tuple of its fields"
            raise InputError(f"{name} is a value of {argument.size} bytes. Pass {wanted}, not {describe(value)}")
        if len(packed) != argument.size:
            raise InputError(f"{name} has {argument.size} bytes, but what was passed fills {len(packed)}")
        return packed

    def _pointer(self, name: str, value: Any) -> int:
        if value is None:
            return 0
        if isinstance(value, tuple):
            fix = "Pass a pointer to a struct as a structured NumPy array, and an inner struct or array field by field"
            raise InputError(f"{name} cannot be a tuple. {fix}")
        if not isinstance(value, np.ndarray):
            raise InputError(f"{name} is a pointer. Pass an array or None, not {describe(value)}")
        if self._addresses is None:
            require_usable(name, value)
            if (element := self._elements.get(name)) is not None and _is_slip(element, value):
                raise InputError(f"{_mismatch(name, element, value)}: {retyping(element)}")
            self.arrays.append((name, value))
            return 0
        self._next += 1
        return self._addresses[self._next - 1]


def _on_host(
    placements: Sequence[Placement], spans: Sequence[range], buffers: dict[int, Buffer], address: int
) -> Buffer | None:
    """A table of pointers may hold the caller's own addresses."""
    for place, span in zip(placements, spans, strict=False):
        if address in span:
            return buffers[place.storage.number]._replace(address=span.start - place.start)
    return None


def _is_slip(element: np.dtype[Any], array: Array) -> bool:
    """A kernel computes with the floats that it points to, and NumPy's default types are seldom meant."""
    default = array.dtype in (I64, F64) and 1 < element.itemsize < array.itemsize
    return (is_float(element) or default) and _is_foreign(element, array)


def _is_foreign(element: np.dtype[Any], array: Array) -> bool:
    """A view has the bytes of the array that it was made from, and a struct or a complex number those of its parts."""
    parts = [field[0].base for field in (array.dtype.fields or {}).values()] or [array.real.dtype]
    return element not in (made_as(array), *parts)


def _mismatch(name: str, element: np.dtype[Any], array: Array) -> str:
    return f"{name} points to {element}, but the array passed holds {array.dtype}"
