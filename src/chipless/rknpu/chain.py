"""Builds a chain of tasks, with the memory that it works on, from operations on matrices."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.report import InputError, Report
from chipless.report.report import Check
from chipless.report.rules import Severity
from chipless.rknpu import activations, board, patterns, running, tensor
from chipless.rknpu.chip import ATOM, FP16, FP32, INT8, INT16, INT32, MOST_TASKS, PAGE, Operation, Precision
from chipless.rknpu.layouts import checked_array, pack_features, pack_weights, precision_of, unpack_features
from chipless.rknpu.memory import Memory
from chipless.rknpu.patterns import MOST_ROWS, Fields
from chipless.rknpu.stream import Stream
from chipless.rknpu.task import Task
from chipless.rknpu.tensor import Tensor

MOST_COLUMNS = 8192
MOST_BYTES = 1 << 30
_LARGEST_LOGIT = 2048
"""Up to here, fp16 holds a row's maximum to within the 1 that exp's table allows above 0."""
_TOP = 0xFFFF_F000
_ROW_BLOCK, _COLUMN_BLOCK = 8, 32
_OUTPUTS = {FP16: (FP16, FP32), INT8: (INT32, INT16, INT8), INT16: (INT32, INT16)}


class Chain:
    """Each operation appends its tasks to `tasks`, and returns its result as a `Tensor`. `submit` runs them all.

    `tasks` and `buffers`, which maps DMA addresses to arrays, are yours to edit before that.
    """

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.buffers: dict[int, Array] = {}
        self._tensors: set[Tensor] = set()
        self._pending: set[Tensor] = set()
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

        `dtype` may also be float32 for float16, int16 for integers, or int8 for int8. Integers round and saturate.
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
        return self._result(a.shape[0], weights.shape[1], written, lambda out: self._matmul(a, weights, out, fields))

    def add(self, x: Tensor | ArrayLike, y: Tensor | ArrayLike, scale: float = 1) -> Tensor:
        """`x + y`. `y` is a matrix like `x`, an array with a value for each column, one column, or a number.

        Integers saturate, after a `scale` on the result. The same holds for the five operations below.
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
        elif (input_scale, output_scale) != (None, None):
            raise InputError("float16 takes no input_scale or output_scale")
        return self._looked_up(x, activations.silu(input_scale, output_scale))

    def exp(self, x: Tensor | ArrayLike, scale: float = 1, upper: float = 1) -> Tensor:
        """exp(scale * x), where scale * x is at most `upper`. Larger ones are wrong. A higher `upper` is coarser."""
        table = activations.root_of_exp(_positive("scale", scale), _number("upper", upper))
        root = self._looked_up(self._fp16("exp", x), table)
        return self.multiply(root, root)

    def row_max(self, x: Tensor | ArrayLike) -> Tensor:
        """The largest value of each row, as one column."""
        given = self._fp16("row_max", x)
        return self._result(given.shape[0], 1, FP16, lambda out: self._row_max(given, out))

    def row_sum(self, x: Tensor | ArrayLike) -> Tensor:
        """The sum of each row, as one column."""
        x = self._tensor("x", x)
        return self.matmul(x, np.ones((x.shape[1], 1), x.dtype))

    @property
    def stream(self) -> Stream:
        """The tasks, linked, to lint, print or save."""
        return Stream(self.tasks)

    def submit(
        self,
        device: str | PathLike[str] | None = None,
        *,
        check: Check = True,
        timeout: float | None = 60,
        watch: Iterable[str] | None = None,
    ) -> Report:
        """Run every task in one submit: on the model, or on a driver's `device`, such as "/dev/dri/card1".

        A chain for a device runs on the model first, and goes no further if that fails `check`.
        """
        stream = self.stream
        if len(self.tasks) > MOST_TASKS:
            raise InputError(f"the chain has {len(self.tasks)} tasks, and one submit takes at most {MOST_TASKS}")
        memory = Memory.of_arrays(self.buffers, blank=[result.address for result in self._pending])
        report = running.run(stream.tasks, memory if device is None else memory.copy(), check, timeout, watch)
        if device is not None:
            report.writers.clear()  # They are about the copy.
            board.submit(device, self.tasks, self.buffers, timeout)
        # A waived error has stopped the model all the same.
        if device is not None or all(each.severity != Severity.ERROR for each in (*report.findings, *report.waived)):
            self._pending.clear()
        return report

    def read(self, result: Tensor) -> Array:
        """A tensor's values, as the last submit left them."""
        self._owned("the tensor", result)
        if result in self._pending:
            raise InputError("that result is not computed yet: submit the chain first, with no error, waived or not")
        data = Memory.of_arrays(self.buffers).rest(result.address)
        return unpack_features(data, (result.padded_rows, result.shape[1]), result.dtype)[: result.shape[0]]

    @property
    def output(self) -> Array:
        """The values of the last operation's result."""
        if self._last is None:
            raise InputError("the chain has no operation, so it has no output")
        return self.read(self._last)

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

    def _result(self, rows: int, columns: int, precision: Precision, write: Callable[[Tensor], None]) -> Tensor:
        out = self._allocate(rows, columns, precision)
        write(out)
        self._pending.add(out)
        self._last = out
        return out

    def _constant(self, values: Array) -> int:
        address = self._buffer(round_up(values.nbytes, ATOM))
        self.buffers[address][: values.nbytes] = values.view(np.uint8)
        return address

    def _matmul(self, a: Tensor, b: Array, out: Tensor, fields: Fields) -> None:
        weights, most = self._constant(pack_weights(b.T)), patterns.matmul_rows(a)
        self.tasks += [
            patterns.matmul(tensor.rows(a, start, most), weights, tensor.rows(out, start, most), fields)
            for start in range(0, a.shape[0], most)
        ]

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

    def _through(self, x: Tensor, fields: Callable[[int], Fields]) -> Tensor:
        def write(out: Tensor) -> None:
            self.tasks += [
                patterns.stream_through(
                    tensor.rows(x, start, MOST_ROWS), tensor.rows(out, start, MOST_ROWS), fields(start)
                )
                for start in range(0, x.shape[0], MOST_ROWS)
            ]

        return self._result(*x.shape, tensor.precision(x), write)

    def _looked_up(self, x: Tensor, table: activations.Table) -> Tensor:
        scratch = Tensor(self._buffer(ATOM), (1, INT8.lanes), np.dtype(np.int8), 1)
        self.tasks.append(patterns.table_load(table.entries, scratch))
        return self._through(x, lambda _: table.fields)

    def _binary(
        self, operation: Operation | None, a: Tensor | ArrayLike, b: Tensor | ArrayLike, scale: float
    ) -> Tensor:
        x = self._tensor("x", a)
        precision, scale = tensor.precision(x), _positive("scale", scale)
        if precision.floating and scale != 1:
            raise InputError("only integers take a scale here. For float16, multiply by it")
        scaling = _scaling(precision, scale)
        given = self._tensor("y", b) if isinstance(b, Tensor) else _operand(b, x)
        shapes = {x.shape, (x.shape[0], 1)} | (set() if isinstance(given, Tensor) else {(1, x.shape[1])})
        if given.dtype != x.dtype or given.shape not in shapes:
            raise InputError(f"cannot combine {x.dtype} {x.shape} with {given.dtype} {given.shape}")
        if not isinstance(given, Tensor) and given.shape == (1, x.shape[1]):
            row = Tensor(self._constant(pack_features(given)), (1, x.shape[1]), x.dtype, 1)
            return self._through(x, lambda _: {**patterns.second_operand(operation, row, per_channel=True), **scaling})
        y = self._tensor("y", given)
        full = y if y.shape == x.shape else self.matmul(y, np.ones((1, x.shape[1]), x.dtype), x.dtype)

        def fields(start: int) -> Fields:
            part = tensor.rows(full, start, MOST_ROWS)
            return {**patterns.second_operand(operation, part, per_channel=False), **scaling}

        return self._through(x, fields)


def _operand(values: ArrayLike, x: Tensor) -> Array:
    if isinstance(values, numbers.Real):
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        number = _number("y", values)
        if not float(limits.min) <= number <= float(limits.max) or (x.dtype.kind != "f" and number % 1):
            raise InputError(f"{x.dtype} cannot hold {values!r}")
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
    if not float(np.finfo(np.float16).smallest_normal) <= scale <= float(np.finfo(np.float16).max):
        raise InputError(f"float16 cannot hold the scale {scale:g}")
    return patterns.times("BS", scale) if scale != 1 else {}


def _number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not value < 1e300 or value <= -1e300:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _positive(name: str, value: object) -> float:
    if (number := _number(name, value)) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return number


def attention(q: ArrayLike, k: ArrayLike, v: ArrayLike) -> Chain:
    """softmax(q @ k.T / sqrt(d)) @ v as one chain, for 2-D float16. The host only packs the three matrices."""
    queries, keys, values = (
        checked_array(name, each, (2,), (FP16,)) for name, each in zip("qkv", (q, k, v), strict=True)
    )
    count, depth = queries.shape
    if keys.shape[1] != depth or len(values) != len(keys):
        raise InputError(
            f"q, k and v must be (m, d), (n, d) and (n, e), not {queries.shape}, {keys.shape}, {values.shape}"
        )
    if depth > (deepest := MOST_COLUMNS - 2 * FP16.kernels) or max(values.shape) > MOST_COLUMNS:
        raise InputError(
            f"attention takes at most {deepest} columns in q and k, and {MOST_COLUMNS} rows and columns in v"
        )
    if not all(np.isfinite(each).all() for each in (queries, keys, values)):
        raise InputError("q, k and v must be finite")
    _check_scores(queries, keys)

    # A logit near 30 is only good to 1/128 in fp16, which is too coarse for exp. So the row's maximum is put beside q
    # as one more column, and a second matmul subtracts it inside the fp32 accumulator, with a weight of -1.
    chain, beside = Chain(), round_up(depth, FP16.kernels)
    extended = chain.input(np.pad(queries, [(0, 0), (0, beside + 1 - depth)]))
    weights = np.pad(keys.T, [(0, beside + 1 - depth), (0, 0)])
    weights[beside] = -1
    scores = chain._result(
        count, len(keys), FP16, lambda out: chain._matmul(tensor.columns(extended, 0, depth), keys.T, out, {})
    )
    chain._row_max(scores, tensor.columns(extended, beside, 1))
    terms = chain.exp(chain.matmul(extended, weights), scale=depth**-0.5)
    chain.matmul(chain.divide(terms, chain.row_sum(terms)), values)
    return chain


def _check_scores(queries: Array, keys: Array) -> None:
    """Beyond these limits the chain would give NaN or wrong weights, with no finding."""
    limit = min(float(np.finfo(np.float16).max), _LARGEST_LOGIT * queries.shape[1] ** 0.5)
    q, k = queries.astype(np.float32), keys.astype(np.float32)
    bounds = np.linalg.norm(q, axis=1) * np.linalg.norm(k, axis=1).max()
    for row in np.flatnonzero(bounds > limit):
        if abs(top := (k @ q[row]).max()) > limit:
            raise InputError(f"row {row} of q @ k.T peaks at {top:g}, and fp16 scores need a peak within ±{limit:g}")
