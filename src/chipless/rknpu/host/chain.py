"""Builds a chain of tasks, with the memory that it works on, from operations on matrices."""

import math
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chipless.machine import poison
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.machine.watchdog import Timeout
from chipless.report import InputError, Report
from chipless.report.errors import entry_point
from chipless.report.report import Check
from chipless.rknpu.chips import ATOM, FP16, FP32, INT8, INT16, INT32, MOST_TASKS, PAGE, Operation, Precision
from chipless.rknpu.host import activations, board, patterns, runner, tensor
from chipless.rknpu.host.patterns import MOST_KERNELS, MOST_ROWS, Fields
from chipless.rknpu.host.stream import Stream
from chipless.rknpu.host.tensor import Tensor
from chipless.rknpu.model.layouts import checked_array, pack_features, pack_weights, precision_of, unpack_features
from chipless.rknpu.model.memory import Mask, Memory
from chipless.rknpu.model.task import Task, with_origin

MOST_COLUMNS = 8192
MOST_BYTES = 1 << 30
_TOP = 0xFFFF_F000
_ROW_BLOCK, _COLUMN_BLOCK = 8, 32
_OUTPUTS = {FP16: (FP16, FP32), INT8: (INT32, INT16, INT8), INT16: (INT32, INT16)}
_HALF = np.finfo(np.float16)
_Source = Callable[[Tensor, Fields], None]
"""Appends the tasks that bring some values to the DPU, work on them as the fields say, and write the tensor."""


class Chain:
    """Each operation appends its tasks to `tasks`, and returns its result as a `Tensor`. `submit` runs them all.

    `tasks` and `buffers`, which maps DMA addresses to arrays, are yours to edit before that.
    """

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.buffers: dict[int, Array] = {}
        self._tensors: set[Tensor] = set()
        self._unwritten: dict[int, Mask] = {}
        """For each result, the bytes that its tasks have yet to write."""
        self._settled: set[Tensor] = set()
        """Those that there were at the last submit, if that ran to its end with no error."""
        self._last: Tensor | None = None
        self._lowest = _TOP

    def input(self, values: ArrayLike) -> Tensor:
        """Place a matrix of int8, int16 or float16 in the chain's memory."""
        array = _matrix("an input", values, (2,))
        placed = self._allocate(array.shape[0], array.shape[1], precision_of("an input", array.dtype))
        packed = pack_features(np.pad(array, [(0, placed.padded_rows - len(array)), (0, 0)])).view(np.uint8)
        self.buffers[placed.address][: packed.size] = packed
        return placed

    def matmul(self, a: Tensor | ArrayLike, b: ArrayLike, dtype: DTypeLike | None = None, scale: float = 1) -> Tensor:
        """`scale * a @ b`, with `b` as the weights. The result is float16 for float16, and int32 for integers.

        `dtype` may also be float32 for float16, int16 for integers, or int8 for int8. Those two round and saturate. A
        sum that does not fit int32 saturates, with a warning.
        """
        weights, scale = _matrix("b", b, (2,)), _positive("scale", scale)
        a = self._tensor("a", a)
        if weights.dtype != a.dtype or len(weights) != a.shape[1]:
            raise InputError(f"cannot multiply {a.dtype} {a.shape} by {weights.dtype} {weights.shape}")
        options = _OUTPUTS[tensor.precision(a)]
        written = options[0] if dtype is None else precision_of("dtype", dtype)
        if written not in options:
            names = ", ".join(str(option.dtype) for option in options)
            raise InputError(f"a matmul of {a.dtype} gives one of {names}, not {written.dtype}")
        if written is INT32 and scale != 1:
            raise InputError("an int32 result takes no scale. Give a narrower dtype")
        fields = _scaling(written, scale)
        if a.dtype == INT16.dtype and written is INT16:
            fields = _within_32_bits(weights, scale)
        out, first = self._result(a.shape[0], weights.shape[1], written), len(self.tasks)
        self._matmul(a, weights)(out, fields)
        if written is INT32:
            self._keep_exact(first)
        return self._output(out)

    def add(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike, scale: float = 1) -> Tensor:
        """`x + y`. `y` is a matrix like `x`, an array with a value for each column, one column, or a number.

        With a `scale` on the result, integers round and saturate. Without one, a result that does not fit gets a
        warning. The same holds for the five operations below.
        """
        return self._binary(Operation.ADD, x, y, scale)

    def subtract(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike, scale: float = 1) -> Tensor:
        return self._binary(Operation.SUBTRACT, x, y, scale)

    def multiply(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike, scale: float = 1) -> Tensor:
        return self._binary(None, x, y, scale)

    def divide(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike) -> Tensor:
        return self._binary(Operation.DIVIDE, self._fp16("divide", x), y, 1)

    def maximum(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike) -> Tensor:
        return self._binary(Operation.MAXIMUM, x, y, 1)

    def minimum(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike) -> Tensor:
        return self._binary(Operation.MINIMUM, x, y, 1)

    def silu(
        self, x: Tensor | ArrayLike, input_scale: float | None = None, output_scale: float | None = None
    ) -> Tensor:
        """x / (1 + exp(-x)). Integers stand for multiples of `input_scale`, and of `output_scale` in the result."""
        x = self._tensor("x", x)
        if not tensor.precision(x).floating:
            input_scale = _positive("input_scale", input_scale)
            output_scale = input_scale if output_scale is None else _positive("output_scale", output_scale)
            table = activations.integer_silu(x.dtype, input_scale, output_scale)
            return self._output(self._looked_up(self._through(x), self._like(x), table))
        if (input_scale, output_scale) != (None, None):
            raise InputError("float16 takes no input_scale or output_scale")
        gate = self._looked_up(self._through(x), self._like(x), activations.silu_gate())
        gated = self.maximum(x, activations.GATED_FROM)
        return self._combined(None, gate, gated, patterns.plus(-activations.GATE_FLOOR))

    def exp(self, x: Tensor | ArrayLike, scale: float = 1, upper: float = 1) -> Tensor:
        """exp(scale * x), for every x. `upper` is a bound on scale * x, which the result does not depend on."""
        if not 0 <= _number("upper", upper) <= 11:
            raise InputError(f"upper must be from 0 to 11, not {upper!r}. It can be left out")
        if not 1e-8 <= _positive("scale", scale) <= 1e4:
            raise InputError(f"exp's scale must be from 1e-8 to 10000, not {scale!r}")
        x = self._fp16("exp", x)
        return self._exp(self._through(x), x.shape, float(scale))

    def row_max(self, x: Tensor | ArrayLike) -> Tensor:
        """The largest value of each row, as one column."""
        x = self._fp16("row_max", x)
        self._row_max(x, out := self._result(x.shape[0], 1, FP16))
        return self._output(out)

    def row_sum(self, x: Tensor | ArrayLike) -> Tensor:
        """The sum of each row, as one column."""
        x = self._tensor("x", x)
        return self.matmul(x, np.ones((x.shape[1], 1), x.dtype))

    @property
    def stream(self) -> Stream:
        """The tasks, linked, to lint, print or save."""
        return Stream(self.tasks)

    @entry_point
    def submit(
        self,
        device: str | PathLike[str] | None = None,
        *,
        check: Check = True,
        timeout: Timeout = "auto",
        watch: Iterable[str] | None = None,
    ) -> Report:
        """Run every task in one submit: on the model, or on a driver's `device`, such as "/dev/dri/card1".

        A chain for a device runs on the model first, and goes no further if that fails `check`.
        """
        stream = self.stream
        if len(self.tasks) > MOST_TASKS:
            raise InputError(f"the chain has {len(self.tasks)} tasks, and one submit takes at most {MOST_TASKS}")
        memory, self._settled = Memory.of_arrays(self.buffers, self._left_to_tasks()), set()
        if device is None:
            report = runner.run(stream.tasks, memory, check, timeout, watch)
            self._unwritten = {address: mask for address, mask in self._unwritten.items() if mask.any()}
            self._settled = set(self._tensors) if report.ok and not report.waived else set()
            return report
        report = runner.run(stream.tasks, rehearsal := memory.copy(), check, timeout, watch)
        report.writers.clear()  # They are about the copy.
        board.submit(device, self.tasks, self.buffers, timeout)
        # The device may have run tasks that the model stopped short of.
        self._unwritten = rehearsal.unwritten() if report.ok and not report.waived else {}
        return report

    def read(self, result: Tensor) -> Array:
        """A tensor's values, as the last submit left them. What edited tasks leave out is as `chipless.empty`."""
        self._owned("the tensor", result)

        def unpacked(data: Array) -> Array:
            return unpack_features(data, (result.padded_rows, result.shape[1]), result.dtype)[: result.shape[0]]

        values = unpacked(Memory.of_arrays(self.buffers).rest(result.address))
        if (unwritten := self._unwritten.get(result.address)) is None or not unwritten.any():
            return values
        written = unpacked(unwritten) == 0
        if result not in self._settled or not written.any():
            raise InputError("that result is not computed yet: no submit has run tasks that write all of it")
        np.copyto(partial := poison.empty(result.shape, result.dtype), values, where=written)
        return partial

    @property
    def output(self) -> Array:
        """The values of the last operation's result."""
        if self._last is None:
            raise InputError("the chain has no operation, so it has no output")
        return self.read(self._last)

    def _left_to_tasks(self) -> dict[int, Mask]:
        """Drops the record of each result that the host has filled, or has given another buffer."""
        data = Memory.of_arrays(self.buffers).rest
        self._unwritten = {
            address: unwritten
            for address, unwritten in self._unwritten.items()
            if data(address).size == unwritten.size and unwritten.any() and not data(address).any(where=unwritten)
        }
        return self._unwritten

    def _owned(self, name: str, given: object) -> None:
        if not isinstance(given, Tensor) or given not in self._tensors:
            raise InputError(f"{name} does not come from this chain")

    def _tensor(self, name: str, given: Tensor | ArrayLike) -> Tensor:
        if not isinstance(given, Tensor):
            return self.input(_matrix(name, given, (2,)))
        self._owned(name, given)
        if tensor.precision(given) not in _OUTPUTS:
            raise InputError(f"{name} is {given.dtype}, and a task reads only int8, int16 or float16")
        return given

    def _fp16(self, operation: str, given: Tensor | ArrayLike) -> Tensor:
        x = self._tensor("x", given)
        if tensor.precision(x) is not FP16:
            raise InputError(f"{operation} needs float16, not {x.dtype}")
        return x

    def _buffer(self, size: int) -> int:
        """Buffers go downwards, as the driver's do. A free page between them exposes an overrun."""
        address = self._lowest - round_up(size, PAGE) - PAGE
        if _TOP - address > MOST_BYTES:
            raise InputError(f"the chain would need more than {MOST_BYTES >> 20} MB of DMA memory")
        self._lowest, self.buffers[address] = address, np.zeros(size, np.uint8)
        return address

    def _allocate(self, rows: int, columns: int, precision: Precision) -> Tensor:
        dtype, padded = np.dtype(precision.dtype), round_up(rows, _ROW_BLOCK)
        address = self._buffer(padded * round_up(columns, _COLUMN_BLOCK) * dtype.itemsize)
        self._tensors.add(placed := Tensor(address, (rows, columns), dtype, padded))
        return placed

    def _result(self, rows: int, columns: int, precision: Precision) -> Tensor:
        out = self._allocate(rows, columns, precision)
        self._unwritten[out.address] = tensor.occupied(out, self.buffers[out.address].size)
        return out

    def _like(self, x: Tensor) -> Tensor:
        return self._result(*x.shape, tensor.precision(x))

    def _output(self, out: Tensor) -> Tensor:
        self._last = out
        return out

    def _keep_exact(self, first: int) -> None:
        self.tasks[first:] = [with_origin(task, exact=True) for task in self.tasks[first:]]

    def _constant(self, values: Array) -> int:
        address = self._buffer(round_up(values.nbytes, ATOM))
        self.buffers[address][: values.nbytes] = values.view(np.uint8)
        return address

    def _matmul(self, a: Tensor, b: Array) -> _Source:
        most = patterns.matmul_rows(a)
        weights = {
            first: self._constant(pack_weights(b.T[first : first + MOST_KERNELS]))
            for first in range(0, b.shape[1], MOST_KERNELS)
        }

        def write(out: Tensor, fields: Fields) -> None:
            for first, address in weights.items():
                part = tensor.columns(out, first, min(MOST_KERNELS, b.shape[1] - first))
                self.tasks += [
                    patterns.matmul(tensor.rows(a, start, most), address, tensor.rows(part, start, most), fields)
                    for start in range(0, a.shape[0], most)
                ]

        return write

    def _row_max(self, x: Tensor, out: Tensor) -> None:
        """The DPU writes a bare column in whole atoms, which a convolution with a weight of 1 puts into surfaces."""
        column = self._buffer(x.padded_rows * x.dtype.itemsize)
        one = self._constant(pack_weights(np.ones((1, 1), x.dtype)))
        x, out = (replace(each, shape=(each.padded_rows, each.shape[1])) for each in (x, out))
        for start in range(0, x.padded_rows, MOST_ROWS):
            part = tensor.rows(x, start, MOST_ROWS)
            bare, count = replace(part, address=column + start * x.dtype.itemsize), part.shape[0]
            self.tasks += [
                patterns.stream_through(part, bare, patterns.channel_maximum(count)),
                patterns.matmul(replace(bare, shape=(count, 1)), one, tensor.rows(out, start, count), {}, packed=True),
            ]

    def _through(self, x: Tensor, operand: Callable[[int], Fields] = lambda _: {}) -> _Source:
        """`operand` gives the fields of a second operand, for the task that starts at a row."""

        def write(out: Tensor, fields: Fields) -> None:
            self.tasks += [
                patterns.stream_through(
                    tensor.rows(x, start, MOST_ROWS), tensor.rows(out, start, MOST_ROWS), {**operand(start), **fields}
                )
                for start in range(0, x.shape[0], MOST_ROWS)
            ]

        return write

    def _looked_up(self, source: _Source, out: Tensor, table: activations.Table) -> Tensor:
        scratch = Tensor(self._buffer(ATOM), (1, INT8.lanes), np.dtype(np.int8), 1)
        self.tasks.append(patterns.table_load(table.entries, scratch))
        source(out, table.fields)
        return out

    def _exp(self, source: _Source, shape: tuple[int, int], scale: float) -> Tensor:
        correction = self._looked_up(source, self._result(*shape, FP16), activations.exp_correction(scale))
        rough = self._like(correction)
        source(replace(rough, dtype=np.dtype(np.int16)), activations.rough_exp(scale))
        return self._combined(None, rough, correction, patterns.plus(activations.ROUGH_FLOOR))

    def _combined(
        self, operation: Operation | None, x: Tensor, y: Tensor, fields: Fields, *, per_channel: bool = False
    ) -> Tensor:
        def operand(start: int) -> Fields:
            part = y if per_channel else tensor.rows(y, start, MOST_ROWS)
            return patterns.second_operand(operation, part, per_channel=per_channel)

        self._through(x, operand)(out := self._like(x), fields)
        return self._output(out)

    def _binary(
        self, operation: Operation | None, a: Tensor | ArrayLike, b: Tensor | ArrayLike, scale: float
    ) -> Tensor:
        x = self._tensor("x", a)
        precision, scale = tensor.precision(x), _positive("scale", scale)
        if precision.floating and scale != 1:
            raise InputError("only integers take a scale here. For float16, multiply by it")
        scaling = _scaling(precision, scale)
        given = self._tensor("y", b) if isinstance(b, Tensor) else _operand(b, x, operation)
        shapes = {x.shape, (x.shape[0], 1)} | (set() if isinstance(given, Tensor) else {(1, x.shape[1])})
        if given.dtype != x.dtype or given.shape not in shapes:
            raise InputError(f"cannot combine {x.dtype} {x.shape} with {given.dtype} {given.shape}")
        if not isinstance(given, Tensor) and given.shape == (1, x.shape[1]):
            y, per_channel = Tensor(self._constant(pack_features(given)), (1, x.shape[1]), x.dtype, 1), True
        else:
            y, per_channel = self._tensor("y", given), False
            y = y if y.shape == x.shape else self.matmul(y, np.ones((1, x.shape[1]), x.dtype), x.dtype)
        first = len(self.tasks)
        out = self._combined(operation, x, y, scaling, per_channel=per_channel)
        if not precision.floating and scale == 1:
            self._keep_exact(first)
        return out


def _operand(values: ArrayLike, x: Tensor, operation: Operation | None) -> Array:
    if isinstance(values, numbers.Real):
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        number = _number("y", values)
        if not float(limits.min) <= number <= float(limits.max) or (x.dtype.kind != "f" and number % 1):
            raise InputError(f"{x.dtype} cannot hold {values!r}")
        # As in NumPy, a number is rounded to fp16. A factor below its normal range would lose more than its last bit.
        held = float(x.dtype.type(number))
        if operation in (None, Operation.DIVIDE) and not math.isclose(held, number, rel_tol=float(_HALF.eps)):
            raise InputError(f"{x.dtype} cannot hold {values!r}, but only {held:g}")
        return np.full((1, x.shape[1]), number, x.dtype)
    return np.atleast_2d(_matrix("y", values, (1, 2)))


def _matrix(name: str, values: ArrayLike, dimensions: tuple[int, ...]) -> Array:
    if isinstance(values, Tensor):
        raise InputError(f"{name} must be an array from the host, not a tensor of a chain")
    array = checked_array(name, values, dimensions, tuple(_OUTPUTS))
    if array.shape[-1] > MOST_COLUMNS:
        raise InputError(f"{name} has {array.shape[-1]} columns, and a task takes at most {MOST_COLUMNS}")
    return array


def _scaling(written: Precision, scale: float) -> Fields:
    if not written.floating:
        return patterns.requantized(scale)
    if not float(_HALF.smallest_normal) <= scale <= float(_HALF.max):
        raise InputError(f"float16 cannot hold the scale {scale:g}")
    return patterns.times(scale) if scale != 1 else {}


def _within_32_bits(weights: Array, scale: float) -> Fields:
    """Sums of int16 products can pass the 32 bits that CORE hands on. It drops low bits that the scale would lose."""
    largest = int(abs(weights.astype(np.int64)).sum(0).max()) << 15
    # After this many, a sum that still does not fit is far beyond int16 too.
    spare = math.floor(-math.log2(scale)) - 12
    dropped = max(min(largest.bit_length() - 31, spare), 0)
    return {"CLIP_TRUNCATE": dropped, **patterns.requantized(scale * 2**dropped)}


def _number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not value < 1e300 or value <= -1e300:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _positive(name: str, value: object) -> float:
    if (number := _number(name, value)) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return number
