"""The vector unit's functions. Each gives the exact result, rounded to DST's precision, where the chip approximates.

headers.py declares each for kernels, as `name(tile, parameters...)`, or with several inputs as
`name(tiles..., out, parameters...)`. That declaration ignores template arguments, so a function whose template
arguments change more than its precision is not `declared`, and sfpu.h writes it out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from chipless.machine.layouts import Array


class Number(Enum):
    """With the C++ type of such a parameter."""

    FLOAT = "float"
    BITS = "chipless::FloatBits"
    """A float that the kernel passes as a uint32_t."""
    INT = "int32_t"
    UINT = "uint32_t"


@dataclass(frozen=True)
class Function:
    name: str
    compute: Callable[..., Any]
    init: str | None
    inputs: int = 1
    parameters: tuple[Number, ...] = ()
    takes: Number = Number.FLOAT
    gives: Number = Number.FLOAT
    needs_constants: bool = False
    """Whether its init loads constants or tables, without which it is wrong."""
    defined_by: Callable[[list[Array], list[Array]], Array] | None = None
    """From the inputs' values and origins, the result's origins. By default each input counts for every element."""
    declared: bool = True


FUNCTIONS: dict[str, Function] = {}


def _add(table: dict[str, Callable[..., Any]], init: str | None = "{}_init", **shared: Any) -> None:
    for name, compute in table.items():
        FUNCTIONS[name] = Function(name, compute, init and init.format(name), **shared)


_erf = np.vectorize(math.erf, otypes=[np.float64])


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


_add(
    {
        "gelu_tile": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
        "log_tile": np.log,
        "recip_tile": np.reciprocal,
        "rsqrt_tile": lambda x: 1 / np.sqrt(x),
        "sigmoid_tile": _sigmoid,
        "silu_tile": lambda x: x * _sigmoid(x),
        "sqrt_tile": np.sqrt,
        "tanh_tile": np.tanh,
    },
    needs_constants=True,
)
_add({"exp_tile": lambda x, scale: np.exp(x * scale)}, parameters=(Number.BITS,), declared=False)
_add(
    {
        "abs_tile": np.abs,
        "cos_tile": np.cos,
        "negative_tile": np.negative,
        "relu_tile": lambda x: np.maximum(x, 0),
        "sign_tile": np.sign,
        "sin_tile": np.sin,
        "square_tile": np.square,
    }
)
_add(
    {
        "add_unary_tile": np.add,
        "div_unary_tile": np.multiply,  # The kernel passes the reciprocal.
        "mul_unary_tile": np.multiply,
        "rsub_unary_tile": lambda x, scalar: scalar - x,
        "sub_unary_tile": np.subtract,
    },
    "binop_with_scalar_tile_init",
    parameters=(Number.BITS,),
)
_add({"fill_tile": lambda x, value: value}, parameters=(Number.FLOAT,), defined_by=lambda _, origins: 0 * origins[0])
_add(
    {
        "add_binary_tile": np.add,
        "div_binary_tile": np.divide,
        "mul_binary_tile": np.multiply,
        "sub_binary_tile": np.subtract,
    },
    inputs=2,
)

INITS = sorted({function.init for function in FUNCTIONS.values() if function.init})
