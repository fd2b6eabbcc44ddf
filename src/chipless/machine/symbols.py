"""Arrays whose values are not known yet. NumPy code that runs on them leaves a program, which does the same natively.

Whatever would need a value, or is not listed here, raises. The instruction then has no plan.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from chipless.machine.layouts import Array, Layout, Strided
from chipless.machine.plans import Unplannable
from chipless.machine.programs import Program, View, numpy_loop
from chipless.toolchain.values import BFLOAT16

_BOOL, _F16, _F32 = np.dtype(bool), np.dtype(np.float16), np.dtype(np.float32)
_NARROW_FLOATS = {_F16: "f2", BFLOAT16: "bf"}
# NumPy computes these on float16 by way of float32, one element at a time.
_BY_WAY_OF_FLOAT32 = (np.add, np.subtract, np.multiply, np.divide)


class Symbol(NDArrayOperatorsMixin):
    __slots__ = ("place", "program")

    def __init__(self, program: Program, place: View) -> None:
        self.program, self.place = program, place

    @staticmethod
    def read(program: Program, base: int, layout: Layout) -> Any:
        if isinstance(layout, Strided):
            return Symbol(program, View(base, 0, layout.dtype, layout.shape, layout.strides))
        offsets = program.constant(layout.offsets().reshape(layout.shape))
        return Symbol(program, program.gather(View(base, 0, layout.dtype, (), ()), offsets))

    @staticmethod
    def write(program: Program, base: int, layout: Layout, values: Any) -> None:
        source = _place(program, values, layout.dtype)
        if isinstance(layout, Strided):
            program.assign(View(base, 0, layout.dtype, layout.shape, layout.strides), source)
        else:
            program.scatter(base, layout.offsets().reshape(layout.shape), source)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.place.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.place.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> "Symbol":
        return self.transpose(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Unplannable

    __bool__ = __iter__ = __array__

    def transpose(self, *axes: int) -> "Symbol":
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (self.shape, self.place.strides))
        return self._at(self.place._replace(shape=shape, strides=strides))

    def swapaxes(self, first: int, second: int) -> "Symbol":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(*axes)

    def reshape(self, *sizes: Any) -> "Symbol":
        given = sizes[0] if isinstance(sizes[0], tuple) else sizes
        shape = tuple(self.size // -math.prod(given) if count == -1 else int(count) for count in given)
        if math.prod(shape) != self.size:
            raise Unplannable
        place = self.place.reshaped(shape) or self.program.copied(self.place).reshaped(shape)
        assert place
        return self._at(place)

    def view(self, dtype: DTypeLike) -> "Symbol":
        place, size = self.place._replace(dtype=np.dtype(dtype)), np.dtype(dtype).itemsize
        if size == self.itemsize:
            return self._at(place)
        count, rest = divmod(self.shape[-1] * self.itemsize, size)
        if rest or (self.shape[-1] > 1 and place.strides[-1] != self.itemsize):
            raise Unplannable
        return self._at(place._replace(shape=(*self.shape[:-1], count), strides=(*place.strides[:-1], size)))

    def copy(self) -> "Symbol":
        return self._at(self.program.copied(self.place))

    def astype(self, dtype: DTypeLike, copy: bool = True, order: str = "C") -> "Symbol":
        source, target = self.dtype, np.dtype(dtype)
        if source == target or (source.kind in "iub" and target.kind in "iu" and source.itemsize == target.itemsize):
            return (self.copy() if copy or source != target else self).view(target)
        if target == _BOOL:
            nonzero: Symbol = self != 0
            return nonzero
        # Rounding twice differs from once, and each processor converts an unsigned number out of range in its own way.
        rounds_twice = source == np.float64 and target in _NARROW_FLOATS
        if rounds_twice or (source.kind not in "iub" and target in (np.uint32, np.uint64)):
            raise Unplannable
        if _F32 not in (source, target) and (source in _NARROW_FLOATS or target in _NARROW_FLOATS):
            return self.astype(_F32).astype(target)
        name = f"cast_{_code(source)}_{target.itemsize if target.kind in 'iu' else _code(target)}"
        return self._at(self.program.cast(self.program.loops[name], self.place, target))

    def look_up(self, table: Array) -> "Symbol":
        """As indices into a table that has an entry for every value of their type."""
        if self.dtype.kind != "u" or table.size != 1 << 8 * self.itemsize:
            raise Unplannable
        return self._at(self.program.gather(self.program.constant(np.ascontiguousarray(table)), self.place))

    def __getitem__(self, key: Any) -> "Symbol":
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            return self._moved(lambda offsets: offsets[key])
        _, offset, _, shape, strides = self.place
        axes, dimensions = list(zip(shape, strides, strict=True)), list[tuple[int, int]]()
        for position, part in enumerate(parts):
            if part is None:
                dimensions.append((1, 0))
            elif part is ...:
                skipped = len(axes) - sum(each is not None for each in parts[position + 1 :])
                dimensions, axes = dimensions + axes[:skipped], axes[skipped:]
            else:
                count, stride = axes.pop(0)
                chosen = range(count)[part]
                offset += stride * (chosen if isinstance(chosen, int) else chosen[0])
                dimensions += [] if isinstance(chosen, int) else [(len(chosen), stride * chosen.step)]
        shape, strides = (tuple(each[side] for each in dimensions + axes) for side in (0, 1))
        return self._at(View(self.place.base, offset, self.dtype, shape, strides))

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> "Symbol":
        # An operation in place would change the values that other symbols stand for.
        if method != "__call__" or options or ufunc.nout != 1:
            raise Unplannable
        program, common = self.program, _common_type(inputs)
        if ufunc.nin == 1 and self.dtype == _F16:
            return self.view(np.uint16).look_up(_table_of_halves(ufunc))
        if common == _F16 and ufunc in _BY_WAY_OF_FLOAT32:
            # Of two NaNs, its sums and products pass on the second in float16, and the first in float32.
            ordered = inputs[::-1] if ufunc in (np.add, np.multiply) else inputs
            wide: Symbol = ufunc(*(self._at(_place(program, each, _F16)).astype(_F32) for each in ordered))
            return wide.astype(_F16)
        given = tuple(common if type(each) in (bool, int, float) else each.dtype for each in inputs)
        (*types, result), loop = numpy_loop(ufunc, given)
        places = [_place(program, *pair) for pair in zip(inputs, types, strict=True)]
        if ufunc is np.matmul:
            return self._at(program.multiply(loop, places[0], places[1], result))
        if ufunc.signature:
            raise Unplannable
        return self._at(program.apply(loop, places, result))

    def __array_function__(self, function: Any, types: object, arguments: Any, options: Any) -> Any:
        if function in _MOVES and arguments[0] is self:
            return self._moved(lambda offsets: function(offsets, *arguments[1:], **options))
        if function not in _FUNCTIONS:
            raise Unplannable
        return _FUNCTIONS[function](self.program, *arguments, **options)

    def max(self, axis: int) -> "Symbol":
        """Of integers, for which the order of the comparisons makes no difference."""
        if self.dtype.kind not in "iu":
            raise Unplannable
        last = range(self.ndim)[axis]
        rows = self.transpose(*(each for each in range(self.ndim) if each != last), last)
        return self._at(self.program.fold(numpy_loop(np.maximum, (self.dtype, self.dtype))[1], rows.place))

    def repeat(self, *arguments: Any, **options: Any) -> "Symbol":
        return self._moved(lambda offsets: offsets.repeat(*arguments, **options))

    def _moved(self, rearrange: Callable[[Array], Array]) -> "Symbol":
        offsets = self.program.constant(np.array(rearrange(self.place.offsets())))
        return self._at(self.program.gather(self.place._replace(offset=0), offsets))

    def _at(self, place: View) -> "Symbol":
        return Symbol(self.program, place)


def look_up(table: Array, indices: Array) -> Array:
    """`table.take(indices)`, which NumPy does not hand over to a symbol."""
    found: Array = indices.look_up(table) if isinstance(indices, Symbol) else table.take(indices)
    return found


def _code(dtype: np.dtype[Any]) -> str:
    return _NARROW_FLOATS.get(dtype) or ("u1" if dtype == _BOOL else dtype.str[1:])


def _common_type(operands: Sequence[Any]) -> np.dtype[Any]:
    return np.result_type(*(each if type(each) in (bool, int, float) else each.dtype for each in operands))


def _place(program: Program, operand: Any, dtype: np.dtype[Any]) -> View:
    if isinstance(operand, Symbol):
        return operand.astype(dtype, copy=False).place
    return program.constant(np.array(operand, dtype))


@functools.cache
def _table_of_halves(ufunc: np.ufunc) -> Array:
    table: Array = ufunc(np.arange(1 << 16, dtype=np.uint16).view(_F16))
    return table


def _where(program: Program, condition: Any, *choices: Any) -> Symbol:
    dtype = _common_type(choices)
    places = [_place(program, condition, _BOOL), *(_place(program, each, dtype) for each in choices)]
    return Symbol(program, program.apply(program.loops[f"choose_{dtype.itemsize}"], places, dtype))


def _clip(program: Program, values: Symbol, low: Any, high: Any) -> Any:
    core: Any = np._core  # type: ignore[attr-defined]
    return core.umath.clip(values, low, high)


def _nan_to_num(program: Program, values: Any, posinf: float | None = None, neginf: float | None = None) -> Any:
    limits = np.finfo(values.dtype)
    values = np.where(np.isnan(values), 0, values)
    values = np.where(values == math.inf, limits.max if posinf is None else posinf, values)
    return np.where(values == -math.inf, limits.min if neginf is None else neginf, values)


def _concatenate(program: Program, parts: Sequence[Any], axis: int = 0) -> Symbol:
    dtype, shape = _common_type(parts), list(parts[0].shape)
    axis, start = range(len(shape))[axis], 0
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = Symbol(program, program.temporary(dtype, tuple(shape)))
    for part in (part for part in parts if part.size):
        target = whole[(*[slice(None)] * axis, slice(start, start := start + part.shape[axis]))]
        program.assign(target.place, _place(program, part, dtype))
    return whole


def _pad(program: Program, values: Symbol, widths: Any) -> Any:
    padded: Any = values
    for axis, margins in enumerate(np.broadcast_to(widths, (values.ndim, 2)).tolist()):
        if any(margins):
            before, after = (
                np.zeros((*padded.shape[:axis], each, *padded.shape[axis + 1 :]), values.dtype) for each in margins
            )
            padded = np.concatenate([before, padded, after], axis)
    return padded


_MOVES = (np.repeat, np.tile, np.roll, np.flip, np.take, np.take_along_axis, np.moveaxis, np.transpose)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.nan_to_num: _nan_to_num,
    np.concatenate: _concatenate,
    np.pad: _pad,
    np.zeros_like: lambda _, values: np.zeros(values.shape, values.dtype),
    np.broadcast_to: lambda program, values, shape: Symbol(program, values.place.broadcast(tuple(shape))),
}
