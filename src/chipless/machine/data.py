"""Values that remember which of them derive from never-written memory.

An instruction says how its data flows by the operation that it picks here: a move, element-wise, a reduction or a
matrix product. The origins follow from that. An origin is 0 for a defined element, and otherwise names the read
that first met never-written bytes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chipless.machine.layouts import Array
from chipless.machine.shadow import Origins


class Data(NamedTuple):
    values: Array
    origins: Origins | None = None
    """The same shape as the values. None when every element is defined, which is the fast and usual case."""

    def all_origins(self) -> Origins:
        """With zeros in the place of None."""
        return np.zeros(self.values.shape, np.uint32) if self.origins is None else self.origins

    def move(self, rearrange: Callable[[Array], Array]) -> "Data":
        """Apply a function that only selects, repeats, reorders or pads with zeros."""
        return self.convert(rearrange, rearrange)

    def reshape(self, *shape: int) -> "Data":
        if self.values.shape == shape:
            return self
        return Data(self.values.reshape(shape), None if self.origins is None else self.origins.reshape(shape))

    def reduce(self, combine: Callable[[Array], Array]) -> "Data":
        """Apply a function that combines the last axis into one value."""
        return self.convert(combine, lambda origins: origins.max(axis=-1))

    def convert(self, on_values: Callable[[Array], Array], on_origins: Callable[[Origins], Origins]) -> "Data":
        origins = None if self.origins is None else on_origins(self.origins)
        return Data(on_values(self.values), origins if origins is not None and may_be_undefined(origins) else None)


def may_be_undefined(origins: Origins) -> bool:
    """Origins that are being planned have no values yet."""
    return not isinstance(origins, np.ndarray | np.generic) or bool(origins.any())


def elementwise(function: Callable[..., Array], *operands: Data) -> Data:
    values = function(*[operand.values for operand in operands])
    origins = [operand.origins for operand in operands if operand.origins is not None]
    return Data(values, np.broadcast_to(functools.reduce(np.maximum, origins), values.shape) if origins else None)


def product(multiply: Callable[[Array, Array], Array], rows: Data, columns: Data) -> Data:
    """The [m, n] product of [m, k] rows and [n, k] columns."""
    values = multiply(rows.values, columns.values)
    if rows.origins is None and columns.origins is None:
        return Data(values)
    return Data(values, np.maximum(rows.all_origins().max(axis=1)[:, None], columns.all_origins().max(axis=1)))


def joined(parts: list[Data], axis: int) -> Data:
    values = np.concatenate([part.values for part in parts], axis)
    if all(part.origins is None for part in parts):
        return Data(values)
    return Data(values, np.concatenate([part.all_origins() for part in parts], axis))
