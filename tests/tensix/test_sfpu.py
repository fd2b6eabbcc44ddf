"""Each case is a few lines of a kernel, run on a core of its own with its operands in DST tiles 0, 1 and 2."""

import functools
import math
import operator
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from ml_dtypes import bfloat16

from chipless import tensix
from chipless.tensix.instructions.sfpu_functions import FROM_THE_WHEEL, FUNCTIONS, Method

KERNEL = """
#include "HEADER"
#define F(value) __builtin_bit_cast(uint32_t, float(value))
#define INIT(call) if (get_arg_val<uint32_t>(1)) call
using enum DataFormat;

void kernel_main() {
    init_sfpu(0, 16);
    cb_reserve_back(0, 3), cb_push_back(0, 3), cb_wait_front(0, 3);
    if (get_arg_val<uint32_t>(2)) cb_reserve_back(1, 1), cb_push_back(1, 1), cb_wait_front(1, 1);
    tile_regs_acquire();
    for (uint32_t i = 0; i < 3; ++i) copy_tile(0, i, i);
    if (get_arg_val<uint32_t>(2)) copy_tile(1, 0, 3);  // Nothing ever wrote this one.
    switch (get_arg_val<uint32_t>(0)) {
CASES
    }
    tile_regs_commit(), tile_regs_wait();
    cb_reserve_back(16, 1), pack_tile(0, 16), cb_push_back(16, 1);
    tile_regs_release();
    cb_pop_front(0, 3);
    if (get_arg_val<uint32_t>(2)) cb_pop_front(1, 1);
}
"""
INF, NAN = math.inf, math.nan
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "gt", "le", "ge")}
BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
TYPES = {"Int32": np.int32, "UInt32": np.uint32, "UInt16": np.uint16, "UInt8": np.uint8}

# All exact in bfloat16.
ANY = (-6.5, -3, -2.5, -1.5, -0.75, -0.1875, 0, 0.0625, 0.5, 1, 1.5, 2.5, 3.25, 7)
NONZERO = tuple(x for x in ANY if x)
POSITIVE = (0.03125, 0.5, 1, 1.75, 3, 20)
UNIT = (-0.9375, -0.25, 0, 2**-20, 0.125, 0.75)
SPECIAL = (-INF, -2, 0, 3, INF, NAN)
INTEGERS = {
    "Int32": (-(2**31) + 1, -70000, -7, -1, 0, 1, 5, 31, 32, 16777217, 2**31 - 1),
    "UInt32": (0, 1, 5, 31, 32, 300, 70000, 2**31 + 129, 2**32 - 1),
    "UInt16": (0, 1, 5, 15, 32, 257, 40000, 65535),
    "UInt8": (0, 5, 255),
}


class Case(NamedTuple):
    call: str
    expected: Callable
    """Of one element of each operand, in Python's own numbers."""
    values: tuple = ANY
    init: str | None = None
    takes: str = "Float32"
    gives: str | None = None
    truncates: bool = False
    operands: int = 1
    error: float = 0
    """How far tt-metal's formula may be from `expected`, as a share of that or of 1, whichever is larger."""

    @property
    def name(self):
        return re.match(r"\w+", self.call)[0]

    @property
    def code(self):
        init = self.init or self.name + "_init"
        return f"INIT({init}{'()' * (not init.endswith(')'))}); {self.call};"

    def tiles(self):
        """Every combination of the values, as far as a tile holds them."""
        count, places = len(self.values), np.arange(1024)
        picks = [places % count, places // count % count, (places // count**2 + places * 3) % count]
        return np.array(self.values, np.float64)[picks]


def cases(table, **shared):
    return [Case(call, expected, **shared) for call, expected in table.items()]


def sigmoid(x):
    return (1 + math.tanh(x / 2)) / 2


def gelu(x):
    return x * math.erfc(-x / 2**0.5) / 2


def slope(function, step=1e-5):
    return lambda x: (function(x + step) - function(x - step)) / (2 * step)


def erfinv(y, low=-4.0, high=4.0):
    for _ in range(70):
        middle = (low + high) / 2
        low, high = (middle, high) if math.erf(middle) < y else (low, middle)
    return y and low


def next_float(bits):
    def step(a, b):
        if a == b or a == 0:
            return a
        (word,) = struct.unpack("I", struct.pack("f", a))
        return struct.unpack("f", struct.pack("I", word + ((1 if (b > a) == (a > 0) else -1) << 32 - bits)))[0]

    return step


def ties_away(n):
    spare = max(abs(n).bit_length() - 8, 0)
    return math.copysign((abs(n) + (1 << spare >> 1)) >> spare << spare, n)


def towards_zero(a, b):
    return abs(a) // abs(b) * (1 if a * b > 0 else -1)


UNCLAMPED = "exp_tile<true, false, InputClamping::None, 32>"
UNCLAMPED_INIT = "(exp_tile_init<true, F(1), InputClamping::None>())"
FLOATS = [
    *cases({f"{name}_tile(0)": getattr(math, name) for name in ("asinh", "atan", "cos", "cosh", "exp", "expm1")}),
    *cases({f"{name}_tile(0)": getattr(math, name) for name in ("erf", "erfc")}, truncates=True),
    *cases({f"{name}_tile(0)": getattr(math, name) for name in ("sin", "sinh", "tan", "tanh")}),
    *cases({f"{name}_tile(0)": getattr(math, name) for name in ("acos", "asin", "atanh", "log1p")}, values=UNIT),
    *cases({f"{name}_tile(0)": getattr(math, name) for name in ("isfinite", "isinf", "isnan")}, values=SPECIAL),
    *cases({"isposinf_tile(0)": lambda x: x == INF, "isneginf_tile(0)": lambda x: x == -INF}, values=SPECIAL),
    *cases({f"{name}z_tile(0)": lambda x, test=test: test(x, 0) for name, test in COMPARISONS.items()}),
    *cases({f"unary_{name}_tile(0, F(1.5))": lambda x, test=test: test(x, 1.5) for name, test in COMPARISONS.items()}),
    Case("acosh_tile(0)", math.acosh, (1, 1.5, 9)),
    Case("erfinv_tile(0)", erfinv, UNIT, error=0.002),
    *cases(
        {
            "log_tile(0)": math.log,
            "log_with_base_tile(0, F(0.4342944819))": math.log10,
            "log_with_base_tile<false, true>(0, F(1.4426950409))": math.log2,
            "rsqrt_tile<RsqrtMode::Fast>(0)": lambda x: x**-0.5,
            "sqrt_tile(0)": math.sqrt,
        },
        values=POSITIVE,
    ),
    Case("power_tile(0, F(-1.5))", lambda x: x**-1.5, POSITIVE, error=0.002),
    Case("rpow_tile(0, F(3))", lambda x: 3**x, error=0.005),
    *cases(
        {
            "recip_tile<ReciprocalDestAcc::FP32>(0)": lambda x: 1 / x,
            "rdiv_tile(0, F(8))": lambda x: 8 / x,
            "rdiv_tile<RoundingMode::Floor>(0, F(8))": lambda x: 8 // x,
            "rdiv_tile<RoundingMode::Trunc>(0, F(8))": lambda x: int(8 / x),
        },
        values=(-6.5, -2.5, -0.75, 0.5, 3.25, 7),
    ),
    *cases(
        {
            "abs_tile(0)": abs,
            "cbrt_tile(0)": lambda x: math.copysign(abs(x) ** (1 / 3), x),
            "celu_tile(0, F(2), F(0.5))": lambda x: max(0, x) + min(0, 2 * (math.exp(x / 2) - 1)),
            "elu_tile(0, F(2))": lambda x: x if x > 0 else 2 * (math.exp(x) - 1),
            "exp2_tile(0)": lambda x: 2**x,
            "exp_tile<false, true>(0, VectorMode::RC, 0x3F00)": lambda x: math.exp(x / 2),
            "exp_tile<false, false>(0, VectorMode::RC, 0x3F00)": math.exp,
            "gelu_derivative_tile(0)": slope(gelu),
            "gelu_tanh_tile(0)": lambda x: x / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
            "hardshrink_tile(0, F(1.5))": lambda x: x * (abs(x) > 1.5),
            "identity_tile(0)": lambda x: x,
            "logical_not_tile<Float32>(0)": operator.not_,
            "mish_tile<false>(0)": lambda x: x * math.tanh(math.log(1 + math.exp(x))),
            "negative_tile(0)": operator.neg,
            "relu_tile(0)": lambda x: max(x, 0),
            "rsub_tile(0, F(0.3))": lambda x: 0.3 - x,
            "selu_tile(0, F(1.25), F(2))": lambda x: 1.25 * (max(0, x) + min(0, 2 * (math.exp(x) - 1))),
            "sigmoid_tile(0)": sigmoid,
            "sign_tile(0)": lambda x: (x > 0) - (x < 0),
            "signbit_tile(0)": lambda x: x < 0,
            "silu_tile(0)": lambda x: x * sigmoid(x),
            "square_tile(0)": lambda x: x * x,
            "tanh_derivative_tile(0)": lambda x: 1 - math.tanh(x) ** 2,
            "tanhshrink_tile(0)": lambda x: x - math.tanh(x),
        }
    ),
    Case("gelu_tile<false>(0)", gelu, init="gelu_tile_init<false>"),
    Case("softplus_tile(0, F(2), F(0.5), F(2))", lambda x: x if x > 1 else (x > -3) * math.log1p(math.exp(2 * x)) / 2),
    Case("exp_tile<true>(0)", lambda x: math.exp(x / 4), init="(exp_tile_init<true, F(0.25)>())", error=0.04),
    Case(f"{UNCLAMPED}(0, VectorMode::None)", lambda x: min(math.exp(x), 2), init=UNCLAMPED_INIT, error=0.04),
    Case("gelu_tile(0)", gelu, error=0.025),
    Case("gelu_derivative_tile<true>(0)", slope(gelu), error=0.002),
    Case("sigmoid_tile<VectorMode::RC, true>(0)", sigmoid, init="sigmoid_tile_init<true>", error=0.12),
    Case("tanh_tile<true>(0)", math.tanh, init="tanh_tile_init<true>", error=0.02),
    Case("fmod_tile(0)", lambda x: math.fmod(x, 2), init="fmod_tile_init(F(2), F(0.5))"),
    Case("remainder_tile(0)", lambda x: x % -2, init="remainder_tile_init(F(-2), F(-0.5))"),
    *cases(
        {
            "clamp_tile(0, F(-1), F(2.7))": lambda x: sorted([-1, x, 2.7])[1],
            "fill_tile(0, 2.7f)": lambda _: 2.7,
            "hardmish_tile(0)": lambda x: x * sorted([0, x + 2, 2])[1] / 2,
            "hardsigmoid_tile(0)": lambda x: sorted([0, x + 3, 6])[1] / 6,
            "hardtanh_tile(0, F(-1), F(2.7))": lambda x: sorted([-1, x, 2.7])[1],
            "heaviside_tile(0, F(2.7))": lambda x: x > 0 if x else 2.7,
            "i0_tile(0)": lambda x: sum((x / 2) ** (2 * k) / math.factorial(k) ** 2 for k in range(30)),
            "power_iterative_tile(0, 3)": lambda x: x * x * x,
            "softsign_tile(0)": lambda x: x / (1 + abs(x)),
            "leaky_relu_tile(0, F(0.3))": lambda x: max(x, 0.3 * x),
            "prelu_tile(0, F(0.3))": lambda x: max(x, 0.3 * x),
            "relu_max_tile(0, F(2.7))": lambda x: sorted([0, x, 2.7])[1],
            "relu_min_tile(0, F(2.7))": lambda x: max(x, 2.7),
            "softshrink_tile(0, F(1.3))": lambda x: math.copysign(max(abs(x) - 1.3, 0), x),
            "threshold_tile(0, F(1), F(2.7))": lambda x: x if x > 1 else 2.7,
            "unary_max_tile(0, F(2.7))": lambda x: max(x, 2.7),
            "unary_min_tile(0, F(2.7))": lambda x: min(x, 2.7),
        },
        truncates=True,
    ),
    Case("fill_tile_bitcast(0, 0xC0200000)", lambda _: -2.5, init="fill_tile_init"),
    *cases(
        {
            "add_unary_tile(0, F(0.3))": lambda x: x + 0.3,
            "div_unary_tile(0, F(0.25))": lambda x: x / 4,
            "mul_unary_tile(0, F(0.3))": lambda x: x * 0.3,
            "sub_unary_tile(0, F(0.3))": lambda x: x - 0.3,
        },
        init="binop_with_scalar_tile_init",
        truncates=True,
    ),
    Case("rsub_unary_tile(0, F(0.3))", lambda x: 0.3 - x, init="binop_with_scalar_tile_init"),
    *cases(
        {
            **{f"{name}_tile(0)": getattr(math, name) for name in ("ceil", "floor", "trunc")},
            "frac_tile(0)": lambda x: math.modf(x)[0],
            "round_tile(0, 0)": round,
            "round_tile(0, 1)": lambda x: round(x, 1),
            "round_tile(0, -1)": lambda x: round(x, -1),
        },
        init="rounding_op_tile_init",
        truncates=True,
    ),
    *(
        Case(f"{name}_binary_tile{mode}(0, 1, 0)", function, (*ANY, 100.5), truncates=not mode, operands=2)
        for name, function in {"add": operator.add, "sub": operator.sub, "rsub": lambda a, b: b - a}.items()
        for mode in ("", "<DstRoundingMode::NearestEven>")
    ),
    *cases(
        {
            **{f"{name}_binary_tile(0, 1, 0)": test for name, test in COMPARISONS.items()},
            "atan2_binary_tile(0, 1, 0)": math.atan2,
            "binary_max_tile(0, 1, 0)": max,
            "binary_min_tile(0, 1, 0)": min,
            "copy_dest_values<Float32>(1, 0)": lambda _, b: b,
            "isclose_binary_tile(0, 1, 0, F(0.25), F(0.125))": lambda a, b: abs(a - b) <= 0.125 + abs(b) / 4,
            "logaddexp2_binary_tile(0, 1, 0)": lambda a, b: math.log2(2**a + 2**b),
            "logaddexp_binary_tile(0, 1, 0)": lambda a, b: math.log(math.exp(a) + math.exp(b)),
            "mask_tile(0, 2)": lambda x, next_tile: x if next_tile else 0,
            "mul_binary_tile(0, 1, 0)": operator.mul,
        },
        operands=2,
    ),
    Case("mask_posinf_tile(0, 1)", lambda x, mask: x if mask else INF, init="mask_tile_init", operands=2),
    Case("isclose_binary_tile<true>(0, 1, 0, 0, 0)", lambda a, b: str(a) == str(b), SPECIAL, operands=2),
    Case("isclose_binary_tile<false>(0, 1, 0, 0, 0)", operator.eq, SPECIAL, operands=2),
    *cases(
        {
            "div_binary_tile(1, 0, 0)": lambda a, b: b / a,
            "fmod_binary_tile(0, 1, 0)": math.fmod,
            "nextafter_bf16_binary_tile(0, 1, 0)": next_float(16),
            "remainder_binary_tile(0, 1, 0)": operator.mod,
        },
        values=NONZERO,
        operands=2,
    ),
    Case(
        "logsigmoid_tile(0, 1, 0)",
        lambda x, decay: -decay if x > 4 else x if x <= -4 else math.log(sigmoid(x)),
        truncates=True,
        operands=2,
    ),
    *cases(
        {"power_binary_tile(0, 1, 0)": pow, "xlogy_binary_tile(0, 1, 0)": lambda x, y: x * math.log(y)},
        values=POSITIVE[:-1],
        operands=2,
        error=0.003,
    ),
    Case("addcdiv_tile<Float32>(0, 1, 2, 0, F(2))", lambda a, b, c: a + 2 * b / c, NONZERO, operands=3),
    *cases(
        {
            "addcmul_tile<Float32>(0, 1, 2, 0, F(2))": lambda a, b, c: a + 2 * b * c,
            "lerp_tile<Float32>(0, 1, 2, 0)": lambda a, b, weight: (1 - weight) * a + weight * b,
            "mac_tile<Float32>(0, 1, 2, 0)": lambda a, b, c: a * b + c,
            "where_tile<DST_ACCUM_MODE ? Float32 : Float16_b>(0, 1, 2, 0)": lambda condition, a, b: (
                a if condition else b
            ),
        },
        operands=3,
    ),
]


def integer_cases(kind):
    """What tt-metal offers for several widths. Results are wrapped when they are compared."""
    of = functools.partial(cases, values=INTEGERS[kind], takes=kind)
    suffix = kind.lower()

    def right(x, by):
        return x >> by if 0 <= by < 32 else x >> 31 if kind == "UInt32" else 0

    return [
        *of({f"bitwise_{name}_tile<{kind}>(0, 0x1234)": functools.partial(f, 0x1234) for name, f in BITWISE.items()}),
        *of({f"left_shift_tile<{kind}>(0, {by})": lambda x, by=by: x << by for by in (3, 32)}),
        *of({f"right_shift_tile<{kind}>(0, {by})": lambda x, by=by: x >> min(by, 31) for by in (3, 40)}),
        *of({f"logical_not_tile<{kind}>(0)": operator.not_}),
        *of({f"fill_tile_int<{kind}>(0, 0x80012345)": lambda _: 0x80012345}, init="fill_tile_init"),
        *of({f"eqz_tile_{suffix}(0)": operator.not_}, init="eqz_tile_init"),
        *of({f"nez_tile_{suffix}(0)": bool}, init="nez_tile_init"),
        *of({f"relu_max_tile_{suffix}(0, 6)": lambda x: sorted([0, x, 6])[1]}, init="relu_max_tile_init"),
        *of({f"relu_min_tile_{suffix}(0, 6)": lambda x: max(x, 6)}, init="relu_min_tile_init"),
        *of(
            {
                f"rsub_int_tile<{kind}>(0, 1, 0)": lambda a, b: b - a,
                **{f"{n}_int_tile<{kind}>(0, 1, 0)": getattr(operator, n) for n in ("add", "sub", "mul", *COMPARISONS)},
            },
            operands=2,
        ),
        *of(
            {f"bitwise_{name}_binary_tile<{kind}>(0, 1, 0)": function for name, function in BITWISE.items()},
            init="binary_bitwise_tile_init",
            operands=2,
        ),
        *of(
            {
                f"binary_left_shift_tile<{kind}>(0, 1, 0)": lambda x, by: x << by if 0 <= by < 32 else 0,
                f"binary_logical_right_shift_tile<{kind}>(0, 1, 0)": lambda x, by: by >= 0 and x % 2**32 >> by,
                f"binary_right_shift_tile<{kind}>(0, 1, 0)": right,
            },
            init="binary_shift_tile_init",
            operands=2,
        ),
    ]


def cast(source, target, expected, values=None):
    call = f"typecast_tile<uint32_t({source}), uint32_t({target})>(0)"
    return Case(call, expected, values or INTEGERS[source], takes=source, gives=target)


def int32(table, values=INTEGERS["Int32"], **shared):
    return cases(table, values=values, takes="Int32", **shared)


TO_CAST = (-3e9, -2.75, -0.5, 0, 0.5, 1.5, 2.5, 2.75, 300.5, 70000, 3e9, 5e9)
DIVISORS = tuple(x for x in INTEGERS["Int32"] if x)
NEED_32_BITS = [
    *integer_cases("Int32"),
    *integer_cases("UInt32"),
    *(
        case
        for kind in ("Int32", "UInt32")
        for name, pick in {"max": max, "min": min}.items()
        for case in (
            Case(f"unary_{name}_{kind.lower()}_tile(0, 6)", functools.partial(pick, 6), INTEGERS[kind], takes=kind),
            Case(f"binary_{name}_{kind.lower()}_tile(0, 1, 0)", pick, INTEGERS[kind], takes=kind, operands=2),
        )
    ),
    *(
        case
        for name, test in COMPARISONS.items()
        for case in (
            *int32({f"unary_{name}_tile_int32(0, -7)": lambda x, f=test: f(x, -7)}, init=f"unary_{name}_tile_init"),
            *int32({f"{name}z_tile_int32(0)": lambda x, f=test: f(x, 0)}, init=f"{name}z_tile_init"),
        )
    ),
    *int32({"abs_tile_int32(0)": abs}, init="abs_tile_init"),
    *int32({"clamp_tile_int32(0, -3, 6)": lambda x: sorted([-3, x, 6])[1]}, init="clamp_tile_init"),
    *int32({"identity_tile_uint32(0)": int}, (-0x7FFFFF, 0x7F800001), init="identity_tile_init"),
    *int32({"negative_tile_int32(0)": operator.neg}, init="negative_tile_init"),
    *int32({"relu_tile_int32(0)": lambda x: max(x, 0)}, init="relu_tile_init"),
    *int32(
        {"add_unary_tile_int32(0, -3)": lambda x: x - 3, "sub_unary_tile_int32(0, -3)": lambda x: x + 3},
        init="binop_with_scalar_tile_init",
    ),
    *int32(
        {
            "bitwise_not_tile(0)": operator.invert,
            "rsub_unary_int32_tile(0, 3)": lambda x: 3 - x,
            "signbit_tile_int32(0)": lambda x: x < 0,
        }
    ),
    *int32({"gcd_tile(0, 1, 0)": math.gcd, "mask_tile(0, 1, Int32)": lambda x, mask: x * bool(mask)}, operands=2),
    *int32({"lcm_tile(0, 1, 0)": math.lcm}, (-6, 0, 4, 15, 32767), operands=2),
    *int32(
        {
            "div_int32_floor_tile(0, 1, 0)": operator.floordiv,
            "div_int32_trunc_tile(0, 1, 0)": towards_zero,
            "fmod_int32_tile(0, 1, 0)": lambda a, b: a - towards_zero(a, b) * b,
            "remainder_int32_tile(0, 1, 0)": operator.mod,
        },
        DIVISORS,
        operands=2,
    ),
    *int32({"div_int32_tile(0, 1, 0)": operator.truediv}, DIVISORS, gives="Float32", operands=2),
    *int32({"where_tile<Int32>(0, 1, 2, 0)": lambda condition, a, b: a if condition else b}, operands=3),
    Case("remainder_tile_uint32(0, 7)", lambda x: x % 7, INTEGERS["UInt32"], takes="UInt32"),
    Case("remainder_uint32_tile(0, 1, 0)", operator.mod, INTEGERS["UInt32"][1:], takes="UInt32", operands=2),
    Case("nextafter_binary_tile(0, 1, 0)", next_float(32), NONZERO, operands=2),
    cast("Float32", "Int32", lambda x: sorted([-(2**31), int(x), 2**31 - 1])[1], TO_CAST),
    cast("Float32", "UInt32", lambda x: sorted([0, int(x), 2**32 - 1])[1], TO_CAST),
    cast("Float32", "UInt16", lambda x: sorted([0, int(x + 0.5), 65535])[1], TO_CAST),
    cast("Float32", "UInt8", int, TO_CAST[1:-2]),
    cast("Float32", "Float16_b", {257: 256, 259: 260, 257.5: 258}.get, (257, 259, 257.5)),
    cast("Int32", "Float16_b", ties_away, (-257, 0, 257, 259, 70000)),
    cast("Int32", "UInt16", lambda x: sorted([0, x, 65535])[1]),
    cast("UInt32", "UInt16", lambda x: min(x, 65535)),
    cast("Int32", "UInt8", int),
    cast("UInt16", "Int32", int),
    *(cast(source, "Float32", float) for source in INTEGERS),
]
UINT16 = integer_cases("UInt16")

MODES = {"None": np.s_[:16, :16], "R": np.s_[:16], "C": np.s_[:, :16], "RC": np.s_[:]}
WITH_MODE = {
    "exp_tile(0, VectorMode::{})": math.exp,
    "recip_tile(0, VectorMode::{})": lambda x: 1 / x,
    "sigmoid_tile<VectorMode::{}>(0)": sigmoid,
}
ON_FACES = [(Case(call.format(mode), WITH_MODE[call], POSITIVE), mode) for call in WITH_MODE for mode in MODES]
REFUSED = {
    "rand_tile(0, 0, 0)": "rand_tile",
    "recip_tile_init(), recip_tile(0, VectorMode::RC_custom)": "recip_tile with VectorMode 6",
    "exp_tile<false, false, InputClamping::None, 4>(0)": "exp_tile with iterations",
    "add_int_tile<Float32>(0, 1, 0)": "add_int_tile for DataFormat Float32",
    "typecast_tile<uint32_t(Float32), uint32_t(Lf8)>(0)": "typecast_tile for DataFormat 10",
    "div_int32_floor_tile_init(), div_int32_floor_tile(0, 1, 0)": "div_int32_floor_tile with a divisor of zero",
    "where_tile<Float16_b>(0, 1, 2, 0)": "where_tile for a format",
    "fmod_tile_init(F(3), F(3))": "fmod_tile_init with a second argument",
    "exp_tile_init<true, true>()": "exp_tile_init with a flag",
    "fill_tile_init(), fill_tile(0, 1e5f), sin_tile_init(), sin_tile(0)": "sin_tile with an angle",
    "fill_tile_init(), fill_tile(0, 1e9f), fmod_tile_init(F(3), F(1 / 3.)), fmod_tile(0)": "fmod_tile with a quotient",
}
# Tile 3 was never written, and tile 1 is zero in some places. With each: where the result is undefined.
WITH_UNWRITTEN = {
    "copy_dest_values(3, 0), abs_tile(0)": lambda kept: np.ones_like(kept),
    "add_binary_tile(0, 3, 0)": lambda kept: np.ones_like(kept),
    "copy_dest_values(3, 0), fill_tile(0, 1.0f)": np.zeros_like,
    "copy_dest_values(3, 0), mask_tile(0, 1)": lambda kept: kept,
    "copy_dest_values(3, 0), mask_posinf_tile(0, 1)": lambda kept: kept,
    "copy_dest_values(3, 1), mask_tile(0, 1)": lambda kept: np.ones_like(kept),
    "where_tile<Float16_b>(1, 3, 0, 0)": lambda kept: kept,
    "where_tile<Float16_b>(1, 0, 3, 0)": lambda kept: ~kept,
    "where_tile<Float16_b>(3, 0, 0, 0)": lambda kept: np.ones_like(kept),
}
UNWRITTEN_INITS = (
    "abs_tile_init(), add_binary_tile_init(), copy_dest_values_init(), fill_tile_init(), mask_tile_init(), "
    "where_tile_init(), "
)
OTHER_INIT = {
    "sqrt_tile_init(), rsqrt_tile(0)": [],
    "log_tile_init(), rsqrt_tile(0)": ["tensix/missing-init"],
    "gelu_tile_init<true>(), gelu_tile<false>(0)": [],
    "gelu_tile_init<false>(), gelu_tile<true>(0)": ["tensix/missing-init"],
    "exp_tile_init(), exp_tile<true>(0)": ["tensix/missing-init"],
    "tanh_tile_init<true>(), tanh_tile(0)": ["tensix/missing-init"],
}
# Worked out by hand from tt-metal's kernels. Each gives the operands in tiles 0 and 1, and the result in a 16-bit DST.
TINY = 2.0**-130
EDGES = {
    "exp_tile_init<true>(), exp_tile<true>(0)": [(0, 0, 0.9765625), (-INF, 0, 0)],
    f"{UNCLAMPED_INIT}, {UNCLAMPED}(0, VectorMode::None)": [(5, 0, 2 - 2**-7), (-INF, 0, -2 + 2**-7)],
    "gelu_tile_init(), gelu_tile(0)": [(0.25, 0, 0.1728515625), (3, 0, 3), (-3, 0, 0)],
    "tanh_tile_init<true>(), tanh_tile<true>(0)": [(-0.5, 0, -0.48046875), (3, 0, 1)],
    "sigmoid_tile_init<true>(), sigmoid_tile<VectorMode::RC, true>(0)": [(1, 0, 0.71875), (-2, 0, 0)],
    "log_tile_init(), log_tile(0)": [(-1, 0, INF), (TINY, 0, -INF)],
    "recip_tile_init(), recip_tile(0)": [(NAN, 0, 0), (2.0**127, 0, 0), (-TINY, 0, -INF)],
    "rdiv_tile_init(), rdiv_tile<RoundingMode::Floor>(0, F(7))": [(7, 0, 0), (2, 0, 3)],
    "power_tile_init(), power_tile(0, F(-1)), isinf_tile_init(), isinf_tile(0)": [(0, 0, 1), (2, 0, 0)],
    "remainder_tile_init(F(2), F(0.5)), remainder_tile(0)": [(-(2.0**-40), 0, 0)],
    "binop_with_scalar_tile_init(), mul_unary_tile(0, F(0x1p100))": [(TINY, 0, 0)],
    "add_binary_tile_init(), add_binary_tile(0, 1, 0)": [(INF, -INF, INF), (-INF, INF, -INF)],
    "binary_min_tile_init(), binary_min_tile(0, 1, 0)": [(NAN, 2, 2), (-NAN, 2, -INF)],
    "clamp_tile_init(), clamp_tile(0, F(-1), F(2))": [(NAN, 0, 2), (-NAN, 0, -1)],
    "relu_tile_init(), relu_tile(0)": [(-NAN, 0, 0)],
    "unary_gt_tile_init(), unary_gt_tile(0, F(0))": [(NAN, 0, 1), (-NAN, 0, 0), (TINY, 0, 0)],
    "gtz_tile_init(), gtz_tile(0)": [(NAN, 0, 0), (TINY, 0, 1)],
    "sign_tile_init(), sign_tile(0)": [(NAN, 0, 1), (-0.0, 0, 0)],
    "where_tile_init(), where_tile<Float16_b>(0, 1, 2, 0)": [(-0.0, 5, 5), (0, 5, 0)],
}
SIGN_OF_A_PRODUCT = "mul_binary_tile_init(), mul_binary_tile(0, 1, 0), signbit_tile_init(), signbit_tile(0)"
ZERO_TIMES_INFINITY = "mul_binary_tile_init(), mul_binary_tile(0, 1, 0)"

OLDER = [
    Case("gelu_tile(0, true)", gelu, init="gelu_tile_init(true)", error=0.025),
    Case("gelu_tile(0, false)", gelu),
    Case("exp_tile(0, true)", math.exp, init="exp_tile_init(true)", error=0.04),
    Case("recip_tile(0, int(VectorMode::RC))", lambda x: 1 / x, NONZERO),
    Case("power_tile(0, 3)", lambda x: x**3),
    Case("sub_binary_tile(0, 1)", operator.sub, operands=2),
    *int32({"bitwise_and_tile(0, 6)": lambda x: x & 6, "right_shift_tile(0, 1)": lambda x: x >> 1}),
    *int32({"add_int32_tile(0, 1)": operator.add}, init="add_int_tile_init", operands=2),
    *int32({"sub_int32_tile(1, 0, 0)": lambda a, b: b - a}, operands=2),
]

CURRENT, OLD = "api/compute/compute_kernel_api.h", "compute_kernel_api.h"
LINES = {
    CURRENT: [
        *(case.code for case in (*FLOATS, *NEED_32_BITS, *UINT16, *(case for case, _ in ON_FACES))),
        *(*EDGES, SIGN_OF_A_PRODUCT),
        *(*REFUSED, *OTHER_INIT, ZERO_TIMES_INFINITY, *(UNWRITTEN_INITS + line for line in WITH_UNWRITTEN)),
    ],
    OLD: [case.code for case in OLDER],
}
CORES = 48


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sfpu")
    paths = {header: folder / f"kernel{index}.cpp" for index, header in enumerate(LINES)}
    for header, lines in LINES.items():
        body = "\n".join(f"    case {number}: {line}; break;" for number, line in enumerate(lines))
        paths[header].write_text(KERNEL.replace("HEADER", header).replace("CASES", body))

    def run_lines(lines, tiles, format, *, init=True, unwritten=False, header=CURRENT, chip="wormhole", ran=None):
        """Gives the buffer of results, a tile for each line, and the findings. The format int32 carries any bits."""
        device = tensix.Device(chip)
        cores = device.cores[: len(lines)]
        operands = device.to_tiles(np.reshape(tiles, (-1, 32)), format, shard=cores)
        results = device.empty_tiles((32 * len(lines), 32), format, shard=cores)
        program = tensix.Program(cores)
        program.circular_buffer(0, backed_by=operands)
        program.circular_buffer(1, 1, format)
        program.circular_buffer(16, backed_by=results)
        numbers = {core: LINES[header].index(line) for core, line in zip(cores, lines, strict=True)}
        program.compute(
            paths[header], fp32_dest=format == "int32", args=lambda core: [numbers[core], int(init), int(unwritten)]
        )
        report = device.run(program, check=False)
        assert ran is None or report.approximate == ran
        return results, report.findings

    return run_lines


def stored(case, format):
    tiles = case.tiles()
    if format != "int32":
        return tiles.astype(np.float32 if format == "bfloat16" else np.uint16)
    return tiles.astype(np.int64).astype(np.int32) if case.takes in TYPES else tiles.astype(np.float32).view(np.int32)


def in_batches(run, chosen, format, **options):
    for start in range(0, len(chosen), CORES):
        batch = chosen[start : start + CORES]
        yield batch, *run([case.code for case in batch], [stored(case, format) for case in batch], format, **options)


def expected_tile(case):
    number = int if case.takes in TYPES else lambda x: float(np.float32(x))
    expected = functools.cache(lambda *operands: case.expected(*map(number, operands)))
    return [expected(*operands) for operands in zip(*case.tiles()[: case.operands].tolist(), strict=True)]


def agrees(case, result, format):
    expected, gives = expected_tile(case), case.gives or case.takes
    if gives in TYPES:
        wrapped = np.array([each % 2**32 for each in expected]).astype(TYPES[gives])
        return np.array_equal(result, wrapped.astype(np.int64).astype(result.dtype))
    expected = np.array(expected, np.float32)
    if case.error:
        values = result.view(np.float32) if format == "int32" else result
        return np.allclose(values, expected, rtol=case.error + 2**-7 * (format != "int32"), atol=case.error)
    if format == "int32":
        exact = "nextafter" in case.name or "typecast" in case.name
        return np.allclose(result.view(np.float32), expected, *((0, 0) if exact else (1e-6, 1e-9)))
    narrowed = (expected.view(np.uint32) >> 16 << 16).view(np.float32) if case.truncates else expected.astype(bfloat16)
    if FUNCTIONS[case.name].method is Method.APPROXIMATION and not case.truncates:  # SFPSTOCHRND takes ties away.
        narrowed = (expected.view(np.uint32) + 0x8000 >> 16 << 16).view(np.float32)
    return np.allclose(result.astype(np.float32), narrowed.astype(np.float32), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("chosen", "format", "header"),
    [
        pytest.param(FLOATS, "bfloat16", CURRENT, id="floats in 16 bits"),
        pytest.param(FLOATS, "int32", CURRENT, id="floats in 32 bits"),
        pytest.param(NEED_32_BITS, "int32", CURRENT, id="integers and casts"),
        pytest.param(UINT16, "uint16", CURRENT, id="uint16"),
        pytest.param(OLDER, "int32", OLD, id="older spellings"),
    ],
)
def test_after_its_init_each_function_gives_what_python_does(run, chosen, format, header):
    for batch, results, findings in in_batches(run, chosen, format, header=header):
        assert findings == []
        tiles = results.numpy().reshape(len(batch), -1)
        assert [case.call for case, tile in zip(batch, tiles, strict=True) if not agrees(case, tile, format)] == []


def test_every_modelled_function_has_a_case_and_is_not_also_refused():
    assert {case.name for case in (*FLOATS, *NEED_32_BITS, *UINT16)} == {name.partition("<")[0] for name in FUNCTIONS}
    assert set(FUNCTIONS).isdisjoint(name for _, names in FROM_THE_WHEEL.values() for name in names)


def test_a_vector_mode_leaves_the_other_faces_alone(run):
    [(_, results, findings)] = in_batches(run, [case for case, _ in ON_FACES], "int32")
    assert findings == []
    for (case, mode), tile in zip(ON_FACES, results.numpy().view(np.float32).reshape(-1, 32, 32), strict=True):
        expected = case.tiles()[0].reshape(32, 32)
        expected[MODES[mode]] = np.reshape(expected_tile(case), (32, 32))[MODES[mode]]
        np.testing.assert_allclose(tile, expected, rtol=1e-6, err_msg=case.call)


def test_a_missing_init_is_an_error_only_if_it_loads_constants(run):
    rules = {
        **dict.fromkeys(("exp_tile", "sin_tile", "recip_tile", "where_tile", "fmod_tile"), "tensix/missing-init"),
        **dict.fromkeys(("abs_tile", "relu_tile", "add_binary_tile", "floor_tile"), "tensix/sfpu-init"),
    }
    chosen = [next(case for case in FLOATS if case.name == name) for name in rules]
    [(_, _, findings)] = in_batches(run, chosen, "bfloat16", init=False)
    assert {finding.message.split()[0]: finding.rule for finding in findings} == rules


@pytest.mark.parametrize("line", OTHER_INIT)
def test_another_init_will_do_if_it_loads_the_same_constants(run, line):
    _, findings = run([line], np.ones((3, 1024)), "bfloat16")
    assert [finding.rule for finding in findings] == OTHER_INIT[line]


@pytest.mark.parametrize(("format", "product"), [("bfloat16", 0), ("int32", NAN)])
def test_zero_times_infinity_is_zero_only_in_a_16_bit_dst(run, format, product):
    tiles = np.repeat(np.float32([0, INF, 0]), 1024)
    results, _ = run([ZERO_TIMES_INFINITY], tiles.view(np.int32) if format == "int32" else tiles, format)
    values = results.numpy()
    np.testing.assert_equal(values.view(np.float32) if format == "int32" else values.astype(np.float32), product)


def test_special_values_and_coarse_formulas(run):
    tiles = np.zeros((len(EDGES), 3, 1024))
    for operands, rows in zip(tiles, EDGES.values(), strict=True):
        operands[:2, : len(rows)] = np.transpose(rows)[:2]
    results, findings = run(list(EDGES), tiles, "bfloat16")
    got = {line: tile[: len(EDGES[line])].tolist() for line, tile in zip(EDGES, results.numpy()[::32], strict=True)}
    assert (got, findings) == ({line: [row[2] for row in rows] for line, rows in EDGES.items()}, [])


@pytest.mark.parametrize(("chip", "signs"), [("wormhole", [0, 1]), ("blackhole", [1, 0])])
def test_wormhole_signs_a_nan_and_blackhole_a_zero(run, chip, signs):
    tiles = np.zeros((3, 1024), np.float32)
    tiles[:2, :2] = [[-1, -INF], [0, 0]]
    results, _ = run([SIGN_OF_A_PRODUCT], tiles.view(np.int32), "int32", chip=chip)
    assert results.numpy().view(np.float32)[0, :2].tolist() == signs


def test_the_report_names_the_functions_that_are_approximated(run):
    lines = ["gelu_tile_init(), gelu_tile(0)", "log_tile_init(), log_tile(0)", SIGN_OF_A_PRODUCT]
    run(lines, np.ones((3, 3, 1024)), "bfloat16", ran=["gelu_tile<true>", "log_tile"])


@pytest.mark.parametrize("line", WITH_UNWRITTEN)
def test_only_what_is_kept_of_a_never_written_tile_is_undefined(run, line):
    kept = np.arange(1024) % 3 > 0
    results, findings = run([UNWRITTEN_INITS + line], [np.ones(1024), kept, np.ones(1024)], "bfloat16", unwritten=True)
    undefined = WITH_UNWRITTEN[line](kept)
    np.testing.assert_array_equal(np.isnan(results.numpy()).ravel(), undefined)
    assert [finding.rule for finding in findings] == ["tensix/uninitialized-output"] * int(undefined.any())


@pytest.mark.parametrize("line", REFUSED)
def test_what_is_not_modelled_is_refused_by_name(run, line):
    _, [finding] = run([line], np.zeros((3, 1024), np.int32), "int32")
    assert finding.rule == "tensix/unsupported"
    assert finding.message.startswith(REFUSED[line])


def test_32_bit_integers_are_refused_in_a_16_bit_dst(run):
    _, [finding] = run([cast("Float32", "Int32", int, ANY).code], np.ones((3, 1024)), "bfloat16")
    assert (finding.rule, "16-bit DST" in finding.message) == ("tensix/unsupported", True)
