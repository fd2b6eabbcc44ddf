"""Functions of one tile of floats."""

import math
import operator
import statistics
from functools import partial
from typing import Any

import numpy as np

from chipless.machine.layouts import Array
from chipless.tensix.sfpu_functions.table import COMPARISONS, OWN, Number, family, floats

_erf, _erfc = (np.vectorize(function, otypes=[np.float64]) for function in (math.erf, math.erfc))
_ROUNDING_MODES = (np.positive, np.trunc, np.floor)


@partial(np.vectorize, otypes=[np.float64])
def _erfinv(x: float) -> float:
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    # 1 + x would lose a tiny x, for which the series' first term is exact in float32.
    return x * math.sqrt(math.pi) / 2 if abs(x) < 1e-4 else statistics.NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _normal_cdf(x: Array) -> Any:
    return _erfc(-x / math.sqrt(2)) / 2


def _softplus(x: Array, beta: Array, reciprocal: Array, threshold: Array) -> Array:
    return np.where(beta * x <= threshold, reciprocal * np.logaddexp(0, beta * x), x)


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


def _clamp(x: Array, low: Array, high: Array) -> Any:
    return np.minimum(np.maximum(x, low), high)


_MATHS = [
    *family(
        {
            "acosh_tile": np.arccosh,
            "asinh_tile": np.arcsinh,
            "atanh_tile": np.arctanh,
            "log1p_tile": np.log1p,
        },
        constants="log1p",
    ),
    *family(
        {
            "atan_tile": np.arctan,
            "cbrt_tile": np.cbrt,
            "cos_tile": np.cos,
            "cosh_tile": np.cosh,
            "erfc_tile": _erfc,
            "expm1_tile": np.expm1,
            "signbit_tile": np.signbit,
            "sin_tile": np.sin,
            "sinh_tile": np.sinh,
            "square_tile": np.square,
            "tan_tile": np.tan,
            "tanh_tile": np.tanh,
        },
        constants=OWN,
    ),
    # These inits load constants only for some DST widths or template arguments, or load none.
    *family(
        {
            "abs_tile": np.abs,
            "acos_tile": np.arccos,
            "asin_tile": np.arcsin,
            "exp2_tile": np.exp2,
            "i0_tile": np.i0,
            "negative_tile": np.negative,
            "sign_tile": np.sign,
        }
    ),
    *family({"sqrt_tile": np.sqrt, "rsqrt_tile": lambda x: 1 / np.sqrt(x)}, constants="sqrt"),
    *family({"log_tile": np.log, "erfinv_tile": _erfinv}, constants="log"),
    *family({"erf_tile": _erf}, constants="reciprocal"),
    *family({"recip_tile": np.reciprocal}, constants="reciprocal", vector_mode=True),
    *family({"exp_tile": lambda x, scale: np.exp(x * scale)}, constants=OWN, parameters=floats(1), generated=False),
    *family(
        {"log_with_base_tile": lambda x, scale: np.log(x) * scale},
        constants="log",
        parameters=floats(1),
        generated=False,
    ),
    *family({"power_tile": np.power}, constants=OWN, parameters=floats(1), generated=False),
    *family({"power_iterative_tile": np.power}, parameters=(Number.UINT32,)),
    *family({"rpow_tile": lambda x, base: base**x}, constants="power", parameters=floats(1), vector_mode=True),
]

_ACTIVATIONS = [
    *family(
        {
            "gelu_tile": lambda x: x * _normal_cdf(x),
            "gelu_tanh_tile": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
        },
        constants=OWN,
    ),
    *family(
        {
            "mish_tile": lambda x: x * np.tanh(np.logaddexp(0, x)),
            "silu_tile": lambda x: x * _sigmoid(x),
            "softsign_tile": lambda x: x / (1 + np.abs(x)),
        },
        constants="reciprocal",
    ),
    *family({"sigmoid_tile": _sigmoid}, constants="reciprocal", generated=False),
    *family(
        {
            "gelu_derivative_tile": lambda x: _normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
            "relu_tile": lambda x: np.maximum(x, 0),
            "tanh_derivative_tile": lambda x: np.cosh(x) ** -2,
            "tanhshrink_tile": lambda x: x - np.tanh(x),
        }
    ),
    *family({"hardsigmoid_tile": lambda x: np.clip(x / 6 + 0.5, 0, 1)}, constants=OWN, truncates=True),
    *family({"hardmish_tile": lambda x: x * np.clip(x / 2 + 1, 0, 1)}, truncates=True),
    *family({"elu_tile": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x)}, parameters=floats(1)),
    *family(
        {
            "celu_tile": lambda x, alpha, reciprocal: np.where(x < 0, alpha * np.expm1(x * reciprocal), x),
            "selu_tile": lambda x, scale, alpha: scale * np.where(x < 0, alpha * np.expm1(x), x),
        },
        parameters=floats(2),
    ),
    *family({"softplus_tile": _softplus}, parameters=floats(3)),
    *family(
        {
            "hardshrink_tile": lambda x, bound: np.where(np.abs(x) <= bound, 0, x),
            "heaviside_tile": np.heaviside,
            "leaky_relu_tile": _leaky,
            "prelu_tile": _leaky,
            "relu_max_tile": lambda x, high: np.maximum(np.minimum(x, high), 0),
            "relu_min_tile": np.maximum,
            "softshrink_tile": lambda x, bound: x - _clamp(x, -bound, bound),
        },
        parameters=floats(1),
        truncates=True,
    ),
    *family(
        {
            "clamp_tile": _clamp,
            "hardtanh_tile": _clamp,
            "threshold_tile": lambda x, threshold, value: np.where(x <= threshold, value, x),
        },
        parameters=floats(2),
        truncates=True,
    ),
]

_WITH_SCALAR = [
    *family(
        {
            "add_unary_tile": np.add,
            "div_unary_tile": np.multiply,  # The kernel passes the reciprocal.
            "mul_unary_tile": np.multiply,
            "sub_unary_tile": np.subtract,
        },
        "binop_with_scalar_tile_init",
        parameters=floats(1),
        truncates=True,
    ),
    *family({"rsub_unary_tile": lambda x, scalar: scalar - x}, "binop_with_scalar_tile_init", parameters=floats(1)),
    *family({"rsub_tile": lambda x, scalar: scalar - x}, parameters=floats(1)),
    *family(
        {"unary_max_tile": np.maximum, "unary_min_tile": np.minimum},
        constants=OWN,
        parameters=floats(1),
        truncates=True,
    ),
    *family(
        {"rdiv_tile": lambda x, scalar, mode: _ROUNDING_MODES[mode](scalar / x)},
        constants="reciprocal",
        parameters=(Number.FLOAT, Number.UINT32),
        generated=False,
    ),
    *family(
        {"fmod_tile": np.fmod, "remainder_tile": np.remainder}, constants=OWN, parameters=floats(1), generated=False
    ),
]

_TESTS_AND_ROUNDING = [
    *family({f"unary_{name}_tile": getattr(operator, name) for name in COMPARISONS}, parameters=floats(1)),
    *family({f"{name}z_tile": lambda x, name=name: getattr(operator, name)(x, 0) for name in COMPARISONS}),
    *family({f"{name}_tile": getattr(np, name) for name in ("isfinite", "isinf", "isnan", "isneginf", "isposinf")}),
    *family(
        {"ceil_tile": np.ceil, "floor_tile": np.floor, "frac_tile": lambda x: x - np.trunc(x), "trunc_tile": np.trunc},
        "rounding_op_tile_init",
    ),
    *family({"round_tile": np.round}, "rounding_op_tile_init", parameters=(Number.INT32,), truncates=True),
]

UNARY = [*_MATHS, *_ACTIVATIONS, *_WITH_SCALAR, *_TESTS_AND_ROUNDING]
