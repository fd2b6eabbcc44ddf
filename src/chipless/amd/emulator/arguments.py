"""Turns a launch's Python arguments into the kernel's own."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from chipless.amd import rules
from chipless.amd.binary.contents import Argument, Kernel
from chipless.amd.binary.names import plain_name
from chipless.amd.semantics.values import F64, I64
from chipless.machine.arguments import describe, number, struct
from chipless.machine.arrays import require_usable
from chipless.machine.layouts import Array
from chipless.report import Finding, InputError
from chipless.report.text import counted, printable


class Binding:
    """First finds the arrays. Once they have addresses, `encode` gives each argument's bytes."""

    def __init__(self, kernel: Kernel, values: Sequence[Any]) -> None:
        declared = [argument for argument in kernel.arguments if not argument.is_hidden]
        names = [printable(argument.name) or f"argument {place}" for place, argument in enumerate(declared, 1)]
        if len(values) != len(declared):
            expected = counted(len(declared), "argument") + f" ({', '.join(names)})" * any(a.name for a in declared)
            raise InputError(f"{printable(plain_name(kernel.name))} takes {expected}, but was given {len(values)}")
        self.arrays: list[tuple[str, Array]] = []
        self._given = list(zip(names, declared, values, strict=True))
        self._addresses: Sequence[int] | None = None
        self._next = 0
        self.encode(None)

    def encode(self, addresses: Sequence[int] | None) -> list[tuple[int, bytes]]:
        self._addresses, self._next = addresses, 0
        return [(argument.offset, self._bytes(name, argument, value)) for name, argument, value in self._given]

    def findings(self) -> list[Finding]:
        """Kernels often reinterpret their bytes. So only another kind of float counts, and NumPy's default types."""
        found = []
        for name, argument, value in self._given:
            if argument.kind != "global_buffer" or not argument.type or value is None:
                continue
            element, given = np.dtype(argument.type.removesuffix("*")), value.dtype
            other_float = element != given and all("float" in each.name for each in (element, given))
            if other_float or (given in (I64, F64) and 1 < element.itemsize < given.itemsize):
                message = f"{name} points to {element}, but the array passed holds {given}"
                fix = f"convert it with .astype, or pass .view('{element}') if these are the bytes that you mean."
                found.append(rules.ARRAY_TYPE.finding(message, fix))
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
            raise InputError(f"{name} is a pointer. Pass a NumPy array or None, not {describe(value)}")
        if self._addresses is None:
            require_usable(name, value)
            self.arrays.append((name, value))
            return 0
        self._next += 1
        return self._addresses[self._next - 1]
