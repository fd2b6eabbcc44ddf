"""Functions of two or three tiles of floats."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from chipless.machine.layouts import Array
from chipless.tensix.formats import F32
from chipless.tensix.sfpu_functions.table import COMPARISONS, OWN, Number, family, floats
from chipless.toolchain.values import BFLOAT16

_FORMATS = ("Float16_b", "Float32")
_LOGSIGMOID_TAIL = 4


def _with_rounding(function: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    """DstRoundingMode::NearestEven rounds before the store, which then has nothing to truncate."""
    return lambda a, b, to_bfloat16: function(a, b).astype(F32).astype(BFLOAT16 if to_bfloat16 else F32)


def _nextafter(dtype: np.dtype[Any]) -> Callable[..., Any]:
    return lambda a, b: np.nextafter(a.astype(dtype), b.astype(dtype))


BINARY = [
    *family(
        # In a 16-bit DST, zero times anything is zero, as on the matrix unit.
        {"mul_binary_tile": lambda a, b, narrow: np.where(narrow & ((a == 0) | (b == 0)), 0, a * b)},
        inputs=2,
        parameters=(Number.UINT32,),
        generated=False,
    ),
    *family(
        {
            "add_binary_tile": _with_rounding(np.add),
            "rsub_binary_tile": _with_rounding(lambda a, b: b - a),
            "sub_binary_tile": _with_rounding(np.subtract),
        },
        inputs=2,
        parameters=(Number.UINT32,),
        truncates=True,
        generated=False,
    ),
    *family(
        {
            "nextafter_binary_tile": _nextafter(F32),
            "nextafter_bf16_binary_tile": _nextafter(BFLOAT16),
            # The kernel passes x and exp(-x).
            "logsigmoid_tile": lambda x, decay: np.where(x > _LOGSIGMOID_TAIL, -decay, -np.logaddexp(0, -x)),
            **{f"{name}_binary_tile": getattr(operator, name) for name in COMPARISONS},
        },
        inputs=2,
    ),
    *family(
        {
            "atan2_binary_tile": np.arctan2,
            "div_binary_tile": np.divide,
            "fmod_binary_tile": np.fmod,
            "remainder_binary_tile": np.remainder,
        },
        constants="reciprocal",
        inputs=2,
    ),
    *family(
        {"logaddexp_binary_tile": np.logaddexp, "logaddexp2_binary_tile": np.logaddexp2},
        constants="logaddexp",
        inputs=2,
    ),
    *family({"power_binary_tile": np.power}, constants="power", inputs=2),
    *family({"xlogy_binary_tile": lambda x, y: x * np.log(y)}, constants=OWN, inputs=2),
    *family({"binary_max_tile": np.maximum, "binary_min_tile": np.minimum}, constants=OWN, inputs=2, vector_mode=True),
    *family(
        {"isclose_binary_tile": lambda a, b, rtol, atol, equal_nan: np.isclose(a, b, rtol, atol, bool(equal_nan))},
        constants=OWN,
        inputs=2,
        parameters=(*floats(2), Number.UINT32),
        generated=False,
    ),
    *family(
        {"addcmul_tile": lambda a, b, c, scale: a + scale * b * c},
        inputs=3,
        parameters=floats(1),
        formats=(*_FORMATS, "Bfp8_b"),
    ),
    *family(
        {"addcdiv_tile": lambda a, b, c, scale: a + scale * b / c},
        constants="reciprocal",
        inputs=3,
        parameters=floats(1),
        formats=_FORMATS,
    ),
    *family({"lerp_tile": lambda start, end, weight: start + weight * (end - start)}, inputs=3, formats=_FORMATS),
    *family({"mac_tile": lambda a, b, c: a * b + c}, constants=OWN, inputs=3, formats=_FORMATS, generated=False),
]
