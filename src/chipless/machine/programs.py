"""The arithmetic of a plan, as a list of strided operations, and its layout as calls for native/programs.h.

NumPy's own inner loops do the arithmetic, so a program gives the bytes that the Python function would.
"""

import ctypes
import functools
import itertools
import math
from array import array
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.machine.plans import Unplannable
from chipless.toolchain import native

ABSOLUTE, SCRATCH, ARGUMENTS, FIRST_ACCESS = range(4)
"""The bases that an operand's offset counts from."""

_LINE = 64
# A call of NumPy's costs as much as this many elements, so shorter runs are gathered first.
_SHORT_RUN = 32
_FEW_RUNS = 4
_HALF, _SQUARE = 2, 8
"""The size of the elements that have a loop to transpose them, and the side of the squares that it takes."""
_COPY_SIZES = (1, 2, 4, 8, 16, 32, 64)

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Loop(NamedTuple):
    function: int
    context: int = 0
    extra: int = 0
    owner: object = None


@functools.cache
def numpy_loop(ufunc: np.ufunc, inputs: tuple[np.dtype[Any], ...]) -> tuple[tuple[np.dtype[Any], ...], Loop]:
    """The types that the loop works on, and the loop. NumPy lends these to compilers such as Numba."""
    lender: Any = ufunc
    types, capsule = lender._resolve_dtypes_and_context((*inputs, None))
    lender._get_strided_loop(capsule)
    fields = (ctypes.c_uint64 * 3).from_address(_capsule_pointer(capsule, b"numpy_1.24_ufunc_call_info"))
    return types, Loop(fields[0], fields[1], fields[2], capsule)


class Loops(dict[str, Loop]):
    """Those of native/loops.cpp, by name."""

    def __init__(self, library: bytes) -> None:
        self.library = native.load(library, ctypes.PyDLL)

    def __missing__(self, name: str) -> Loop:
        self[name] = Loop(ctypes.c_uint64.in_dll(self.library, name).value)
        return self[name]


loops_of = functools.cache(Loops)


class View(NamedTuple):
    """Strided elements at an offset from a base. A negative base is a temporary array."""

    base: int
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> range:
        reaches = [(count - 1) * stride for count, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(each for each in reaches if each < 0), sum(each for each in reaches if each > 0)
        return range(self.offset + low, self.offset + high + self.dtype.itemsize)

    def offsets(self) -> Array:
        offsets = np.array(self.offset, np.int64)
        for count, stride in zip(self.shape, self.strides, strict=True):
            offsets = np.add.outer(offsets, np.arange(count) * stride)
        return offsets

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        if shape == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise Unplannable
        own = (stride * (count > 1) for count, stride in zip(self.shape, self.strides, strict=True))
        return View(self.base, self.offset, self.dtype, shape, (0,) * (len(shape) - len(self.shape)) + tuple(own))

    def reshaped(self, shape: tuple[int, ...]) -> "View | None":
        """None if that takes a copy."""
        runs, strides = _merged(self.shape, [self.strides]), []
        left, stride = 1, self.dtype.itemsize
        for count in reversed(shape):
            if left == 1 and count > 1:
                left, (stride,) = runs.pop()
            if left % count:
                return None
            strides.append(stride)
            left, stride = left // count, stride * count
        return View(self.base, self.offset, self.dtype, shape, tuple(reversed(strides)))

    def is_contiguous(self) -> bool:
        return _merged(self.shape, [self.strides]) == [(math.prod(self.shape), (self.dtype.itemsize,))]

    def meets_itself(self) -> bool:
        reach = self.dtype.itemsize
        for stride, count in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if count > 1 and stride < reach:
                return bool((np.diff(np.sort(self.offsets(), axis=None)) < self.dtype.itemsize).any())
            reach += (count - 1) * stride
        return False


class _Operation(NamedTuple):
    """The operands have one shape, and the last is the result."""

    loop: Loop | None
    """None copies."""
    operands: tuple[View, ...]
    by_runs: bool = False
    """Whether the loop takes a number of contiguous runs, rather than of elements."""
    sizes: tuple[int, ...] = ()
    """For a loop that takes its operands whole, with these sizes."""


class Program:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self._operations: list[_Operation] = []
        self._temporaries: list[int] = []
        self._places: list[tuple[Hashable, int | None]] = []
        self.constants: list[Array] = []
        """They must last as long as the program is run."""

    def access(self, memory: Hashable, address: int | None) -> int:
        """The base of the next access. An address of None differs from one run to the next."""
        self._places.append((memory, address))
        return FIRST_ACCESS + len(self._places) - 1

    def temporary(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> View:
        if not (size := math.prod(shape)):
            raise Unplannable
        self._temporaries.append(size * dtype.itemsize)
        strides = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
        return View(-len(self._temporaries), 0, dtype, shape, strides)

    def constant(self, values: Array) -> View:
        self.constants.append(values)
        return View(ABSOLUTE, values.ctypes.data, values.dtype, values.shape, values.strides)

    def copied(self, source: View) -> View:
        self._operations.append(_Operation(None, (source, result := self.temporary(source.dtype, source.shape))))
        return result

    def assign(self, target: View, source: View) -> None:
        if target.meets_itself():
            raise Unplannable
        is_one_move = source.shape == target.shape and source.is_contiguous() and target.is_contiguous()
        source = self.copied(source) if not is_one_move and self._may_meet(source, target) else source
        self._operations.append(_Operation(None, (source.broadcast(target.shape), target)))

    def cast(self, loop: Loop, source: View, dtype: np.dtype[Any]) -> View:
        source = source if _is_in_runs(source) else self.copied(source)
        self._operations.append(_Operation(loop, (source, result := self.temporary(dtype, source.shape)), by_runs=True))
        return result

    def apply(self, loop: Loop, inputs: Sequence[View], dtype: np.dtype[Any]) -> View:
        shape = max(shapes) if len(shapes := {each.shape for each in inputs}) == 1 else np.broadcast_shapes(*shapes)
        whole = (each.broadcast(shape) for each in inputs)
        gathered = [self.copied(each) if _has_short_runs(each) else each for each in whole]
        self._operations.append(_Operation(loop, (*gathered, result := self.temporary(dtype, shape))))
        return result

    def fold(self, loop: Loop, rows: View) -> View:
        """Along the last axis, with an operation that may take an element twice. NumPy's loops know this pattern."""
        result = self.copied(rows._replace(shape=rows.shape[:-1], strides=rows.strides[:-1]))
        so_far = result._replace(shape=rows.shape, strides=(*result.strides, 0))
        if rows.shape[-1] > 1:
            self._operations.append(_Operation(loop, (so_far, rows, so_far)))
        return result

    def gather(self, table: View, indices: View) -> View:
        """Indices of 64 bits count bytes from the table's offset."""
        result = self.temporary(table.dtype, indices.shape)
        start = table._replace(shape=indices.shape, strides=(0,) * len(indices.shape))
        loop = self.loops[f"gather_{indices.dtype.itemsize}_{table.dtype.itemsize}"]
        self._operations.append(
            _Operation(loop, (start, indices, result), sizes=() if table.base == ABSOLUTE else (0,))
        )
        return result

    def scatter(self, base: int, offsets: Array, source: View) -> None:
        source = self.copied(source) if source.base >= FIRST_ACCESS else source
        start = View(base, 0, source.dtype, offsets.shape, (0,) * offsets.ndim)
        operands = source.broadcast(offsets.shape), self.constant(offsets), start
        self._operations.append(_Operation(self.loops[f"scatter_{source.dtype.itemsize}"], operands))

    def multiply(self, loop: Loop, left: View, right: View, dtype: np.dtype[Any]) -> View:
        (rows, depth), (other_depth, columns) = left.shape, right.shape
        if depth != other_depth:
            raise Unplannable
        result = self.temporary(dtype, (rows, columns))
        self._operations.append(_Operation(loop, (left, right, result), sizes=(1, rows, depth, columns)))
        return result

    def call(self, loop: Loop, inputs: Sequence[View], sizes: tuple[int, ...], *, in_place: bool = False) -> View:
        """Of a loop that takes whole, contiguous arrays and several sizes. Its result is like the first, or is that."""
        whole = [each if each.is_contiguous() else self.copied(each) for each in inputs]
        result = inputs[0] if in_place else self.temporary(inputs[0].dtype, inputs[0].shape)
        self._operations.append(_Operation(loop, (*whole, result), sizes=sizes))
        return result

    def fork(self) -> "Program":
        """A program that has done the same so far, and goes on by itself."""
        fork = Program(self.loops)
        vars(fork).update({name: list(part) for name, part in vars(self).items() if isinstance(part, list)})
        return fork

    def encode(self) -> "array[int]":
        self._skip_last_copies()
        places, room = dict[int, int](), 0
        for operation in self._operations:
            for base in {each.base for each in operation.operands if each.base < 0} - places.keys():
                places[base], room = room, room + round_up(self._temporaries[~base], _LINE) + _LINE
        words = array("q", [room, len(self._operations)])
        for operation in self._operations:
            loop, outer, sizes, steps = self._call(operation)
            body: list[int] = []
            for base, offset, *_ in operation.operands:
                body += (SCRATCH, places[base] + offset) if base < 0 else (base, offset)
            for count, strides in outer:
                body += (count, *strides)
            body += (*sizes, *steps)
            words.extend([*loop[:3], 7 + len(body), len(operation.operands), len(outer), len(sizes), *body])
        return words

    def _call(
        self, operation: _Operation
    ) -> tuple[Loop, Sequence[tuple[int, Sequence[int]]], Sequence[int], Sequence[int]]:
        """The loop, the dimensions around it, and its own sizes and steps."""
        loop, operands, by_runs, sizes = operation
        if loop and len(sizes) > 1:
            return loop, (), sizes, (0, 0, 0, *(stride for each in operands for stride in each.strides))
        shape, strides = operands[-1].shape, [each.strides for each in operands]
        if not loop:  # Any order will do, so take the one in which the wider side lies in memory.
            wider = max(operands, key=lambda each: (0 not in each.strides and len(each.span), each is operands[-1]))
            order = sorted(range(len(shape)), key=lambda axis: -abs(wider.strides[axis]))
            shape, *strides = (tuple(numbers[axis] for axis in order) for numbers in (shape, *strides))
        dimensions, once = _merged(shape, strides), (1, (0,) * len(operands))
        if loop and not by_runs:
            count, steps = dimensions.pop() if dimensions else (1, tuple(each.dtype.itemsize for each in operands))
            return loop, dimensions, (count,), steps
        if not loop and operands[0].dtype.itemsize == _HALF and (square := _transposition(dimensions[-2:])):
            return self.loops["transpose_2"], dimensions[:-2], *square
        contiguous = dimensions and dimensions[-1][1] == tuple(each.dtype.itemsize for each in operands)
        run = dimensions.pop()[0] if contiguous else 1
        if len(dimensions) > 1 and dimensions[-1][0] < min(dimensions[-2][0], _FEW_RUNS):
            dimensions[-2:] = dimensions[-1], dimensions[-2]
        count, steps = dimensions.pop() if dimensions else once
        if not loop:
            run *= operands[0].dtype.itemsize
            loop = self.loops[f"copy_{run if run in _COPY_SIZES else 'any'}"]
        return loop, dimensions, (count, run), steps

    def _skip_last_copies(self) -> None:
        """Have an operation write where its result would only be copied to."""
        uses = [each.base for operation in self._operations for each in operation.operands]
        kept: list[_Operation] = []
        for operation in self._operations:
            source, target = operation.operands[0], operation.operands[-1]
            passed_on = kept and not operation.loop and source.base < 0 and uses.count(source.base) == 2
            if passed_on and (joined := self._redirected(kept[-1], source, target)):
                kept[-1] = joined
            elif not (passed_on and self._move_temporary(kept, source, target)):
                kept.append(operation)
        self._operations = kept

    def _move_temporary(self, operations: list[_Operation], whole: View, target: View) -> bool:
        """Put it in the target's place, if it is copied there as it lies and nothing else is there meanwhile."""
        if not (whole.is_contiguous() and target.is_contiguous() and len(whole.span) == self._temporaries[~whole.base]):
            return False
        first = next(at for at, each in enumerate(operations) if each.operands[-1].base == whole.base)
        if any(self._may_touch(operation, target) for operation in operations[first:]):
            return False
        *inputs, made = operations[first].operands
        moved = made._replace(base=target.base, offset=target.offset + made.offset)
        operations[first] = operations[first]._replace(operands=(*inputs, moved))
        return True

    def _may_touch(self, operation: _Operation, view: View) -> bool:
        """A gather or a scatter reaches further than its operands say, so spans do not count."""
        return any(self._distance(each, view) != math.inf for each in operation.operands)

    def _redirected(self, operation: _Operation, result: View, target: View) -> _Operation | None:
        *inputs, made = operation.operands
        if operation.sizes or math.prod(made.shape) != math.prod(result.shape) or made.base != result.base:
            return None
        if made.dtype.itemsize != result.dtype.itemsize or made.reshaped(result.shape) != result._replace(
            dtype=made.dtype
        ):
            return None
        for shape in (target.shape, made.shape):
            operands = [view for each in (*inputs, target) if (view := each.reshaped(shape))]
            if len(operands) <= len(inputs):
                continue
            *sources, last = operands
            if operation.loop and not (_is_in_runs(last) if operation.by_runs else not _has_short_runs(last)):
                continue
            if all(not self._may_meet(each, last) or self._is_same(each, last) for each in sources):
                return operation._replace(operands=tuple(operands))
        return None

    def _distance(self, first: View, second: View) -> float | None:
        """From the base of one to that of the other: infinite between two memories, and None if it may be anything."""
        if first.base == second.base:
            return 0
        if min(first.base, second.base) < FIRST_ACCESS:
            return math.inf
        (memory, start), (other, end) = (self._places[each.base - FIRST_ACCESS] for each in (first, second))
        return math.inf if memory != other else None if start is None or end is None else end - start

    def _may_meet(self, first: View, second: View) -> bool:
        if (distance := self._distance(first, second)) in (None, math.inf):
            return distance is None
        assert distance is not None
        ours, theirs = first.span, second.span
        return ours.start < theirs.stop + distance and theirs.start + distance < ours.stop

    def _is_same(self, first: View, second: View) -> bool:
        alike = _merged(first.shape, [first.strides]) == _merged(second.shape, [second.strides])
        at_once = self._distance(first, second) == first.offset - second.offset
        return alike and at_once and first.dtype.itemsize == second.dtype.itemsize


def _merged(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, tuple[int, ...]]]:
    """The fewest dimensions that walk the same elements: each one's count, and its stride for each operand."""
    dimensions: list[tuple[int, tuple[int, ...]]] = []
    for count, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if count == 1:
            continue
        follows = dimensions and dimensions[-1][1] == tuple([step * count for step in steps])
        dimensions.append((count * dimensions.pop()[0] if follows else count, steps))
    return dimensions


def _transposition(pair: list[tuple[int, tuple[int, ...]]]) -> tuple[Sequence[int], Sequence[int]] | None:
    """Sizes and steps for two dimensions of a copy, if the source is contiguous in one and the target in the other."""
    for (rows, (source_pitch, down)), (columns, (across, target_pitch)) in itertools.permutations(pair, 2):
        if down == across == _HALF and not (rows % _SQUARE or columns % _SQUARE):
            return (rows, columns), (source_pitch, target_pitch)
    return None


def _is_in_runs(view: View) -> bool:
    dimensions = _merged(view.shape, [view.strides])
    return not dimensions or dimensions[-1][1] == (view.dtype.itemsize,)


def _has_short_runs(view: View) -> bool:
    dimensions = _merged(view.shape, [view.strides])
    return len(dimensions) > 1 and dimensions[-1][0] < _SHORT_RUN
