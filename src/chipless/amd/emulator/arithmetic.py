"""The primitive operations, on NumPy arrays."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from chipless.amd.emulator.library import library
from chipless.amd.semantics.values import F16, F32, F64, U8, U32, U64, Type, unsigned, width
from chipless.machine.layouts import Array

_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=U8)), bitorder="little")
# The power of two that a division is scaled by, and the difference of exponents that calls for it.
_DIVISION = {F32: (64, 96), F64: (128, 768)}
_PI_BITS = 1201


def _bits(a: Array) -> Array:
    return a.view(unsigned(a.dtype))


def _convert(type: Type, a: Array) -> Array:
    if a.dtype.kind != "f" or type.kind == "f":
        return a.astype(type)
    limits = np.iinfo(type)
    return np.clip(np.nan_to_num(a.astype(F64)), limits.min, limits.max).astype(type)  # type: ignore[no-any-return]


def _fused(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == F16:
        return _fused(a.astype(F64), b.astype(F64), c.astype(F64)).astype(F16)
    a, b, c = map(np.ascontiguousarray, np.broadcast_arrays(a, b, c))
    out = np.empty_like(a)
    getattr(library(), f"fused_{a.itemsize}")(*(each.ctypes.data for each in (a, b, c, out)), a.size)
    return out


def _extreme(pick: np.ufunc, of_zeros: np.ufunc) -> Callable[[Array, Array], Array]:
    def extreme(a: Array, b: Array) -> Any:
        if a.dtype.kind != "f":
            return pick(a, b)
        # Multiplying quiets a signalling NaN, which some of NumPy's loops would let win.
        return np.where(a == b, of_zeros(_bits(a), _bits(b)).view(a.dtype), pick(a * 1, b * 1))

    return extreme


def _saturating(operation: np.ufunc) -> Callable[[Array, Array], Array]:
    def saturating(a: Array, b: Array) -> Any:
        limits, wrapped = np.iinfo(a.dtype), operation(a, b)
        rises = (b > 0) if operation is np.add else (b < 0)
        return np.where(rises & (wrapped < a), limits.max, np.where(~rises & (wrapped > a), limits.min, wrapped))

    return saturating


def _in_doubles(function: Callable[[Array], Any]) -> Callable[[Array], Array]:
    def approximated(a: Array) -> Any:
        if a.dtype != F32:
            return function(a.astype(F64))
        return _flushed(function(_flushed(a).astype(F64)).astype(F32))  # These have no 32-bit denormals.

    return approximated


def _flushed(a: Array) -> Array:
    return np.where(np.abs(a) < np.finfo(a.dtype).tiny, a * 0, a)


def _leading_zeros(a: Array) -> Any:
    for step in range(width(a.dtype).bit_length() - 1):
        a = a | a >> (1 << step)
    return width(a.dtype) - np.bitwise_count(a)


def _reversed(a: Array) -> Any:
    return _REVERSED_BYTES[np.ascontiguousarray(a).view(U8)].view(a.dtype).byteswap()


def permuted(high: Array, low: Array, selector: Array) -> Array:
    both, result = high.astype(U64) << 32 | low, np.zeros((1, 1), U32)
    for shift in range(0, 32, 8):
        which = selector >> shift & 0xFF
        signs = (both >> (which & 3) * 16 + 15 & 1) * 0xFF
        byte = np.select([which < 8, which < 12, which == 12], [both >> (which & 7) * 8 & 0xFF, signs, signs & 0], 0xFF)
        result = result | byte.astype(U32) << shift
    return result


def _in_class(a: Array, classes: Array) -> Any:
    size, limits = np.abs(a), np.finfo(a.dtype)
    positive = 6 + (size > 0).astype(U32) + (size >= limits.tiny) + np.isinf(a)
    quiet = (_bits(a) >> limits.nmant - 1 & 1).astype(U32)
    return classes >> np.where(np.isnan(a), quiet, np.where(np.signbit(a), 11 - positive, positive)) & 1


def _exponent(a: Array) -> Any:
    return (_bits(np.abs(a)) >> np.finfo(a.dtype).nmant).astype(np.int32)


def _division_scale(dividend: Array, divisor: Array, of_dividend: Array) -> tuple[Array, Array]:
    """The scaled operand, and whether the quotient is scaled as a result. The first case that holds decides."""
    limits, (power, gap) = np.finfo(divisor.dtype), _DIVISION[divisor.dtype]
    huge_divisor = np.abs(divisor) > 1 / limits.tiny
    tiny_quotient = np.abs(dividend.astype(np.longdouble) / divisor) < limits.tiny
    cases = [
        (_exponent(dividend) - _exponent(divisor) >= gap, 0, power),
        (np.abs(divisor) < limits.tiny, power, power),
        (huge_divisor & tiny_quotient, 0, -power),
        (huge_divisor, -power, -power),
        (tiny_quotient, power, 0),
        (_exponent(dividend) <= limits.nmant + (divisor.dtype == F64), power, power),
    ]
    above, below = (np.select([case[0] for case in cases], [case[side] for case in cases]) for side in (1, 2))
    scaled = np.where(of_dividend, np.ldexp(dividend, above), np.ldexp(divisor, below))
    degenerate = (dividend == 0) | (divisor == 0)
    return np.where(degenerate, np.nan, scaled), (above != below) & ~degenerate


def _last_division_step(a: Array, b: Array, c: Array, scaled: Array) -> Array:
    if not scaled.any():
        return _fused(a, b, c)
    # A quotient that is scaled down ends as a denormal, and must be rounded only then.
    power, is_huge = _DIVISION[a.dtype][0], np.abs(c) >= 2
    tiny = np.ldexp(a.astype(np.longdouble) * b + c, -power).astype(a.dtype)
    return np.where(scaled & ~is_huge, tiny, np.ldexp(_fused(a, b, c), power * scaled))


def _fixed_quotient(quotient: Array, divisor: Array, dividend: Array) -> Array:
    limits = np.finfo(quotient.dtype)
    special = ~np.isfinite(divisor) | ~np.isfinite(dividend) | (divisor == 0) | (dividend == 0)
    vanishes = _exponent(dividend) - _exponent(divisor) < limits.minexp - limits.nmant - 1
    size = np.where(vanishes, 0, np.where(np.isfinite(quotient), np.abs(quotient), np.inf))
    return np.where(special, dividend / divisor, np.where(np.signbit(divisor) ^ np.signbit(dividend), -size, size))


@cache
def _two_over_pi() -> int:
    """Its first bits after the point, from the series π/2 = Σ k!/(2k+1)!!."""
    one, total = 1 << 2 * _PI_BITS, 0
    term, count = one, 0
    while term:
        total, count = total + term, count + 1
        term = term * count // (2 * count + 1)
    return (one << _PI_BITS) // total


def _bits_of_two_over_pi(angle: Array, segment: Array) -> Array:
    """53 of them at their own weight, past those that would only add whole turns to so large an angle."""
    exponent = _exponent(angle)
    skipped = (segment & 31).astype(np.int32) * 53 + np.maximum(exponent - 1077, 0)
    bits = (_two_over_pi() << skipped.astype(object) >> _PI_BITS - 53) % (1 << 53)
    return np.ldexp(bits.astype(F64), 128 * (exponent >= 1968) - 53 - skipped)  # type: ignore[no-any-return]


TYPED: dict[str, Callable[..., Any]] = {
    "convert": _convert,
    "view": lambda type, a: a.view(type),
    "join": lambda type, low, high: high.astype(type) << width(low.dtype) | low,
    "low": lambda type, a: a.astype(type),
    "high": lambda type, a: (a >> width(type)).astype(type),
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "select": np.where,
    "neg": np.negative,
    "abs": np.abs,
    "min": _extreme(np.fmin, np.bitwise_or),
    "max": _extreme(np.fmax, np.bitwise_and),
    "minimum": _extreme(np.minimum, np.bitwise_or),
    "maximum": _extreme(np.maximum, np.bitwise_and),
    "add_sat": _saturating(np.add),
    "sub_sat": _saturating(np.subtract),
    "ctpop": np.bitwise_count,
    "ctlz": _leading_zeros,
    "cttz": lambda a: np.bitwise_count(~a & a - 1),
    "bitreverse": _reversed,
    "perm": permuted,
    "fma": _fused,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "fract": lambda a: np.minimum(a - np.floor(a), np.nextafter(a.dtype.type(1), a.dtype.type(0))),
    "ldexp": np.ldexp,
    "frexp_mant": lambda a: np.frexp(a)[0],
    "frexp_exp": lambda a: np.where(np.isfinite(a), np.frexp(a)[1], 0),
    "class": _in_class,
    "rcp": _in_doubles(np.reciprocal),
    "rsq": _in_doubles(lambda a: 1 / np.sqrt(a)),
    "sqrt": _in_doubles(np.sqrt),
    "exp2": _in_doubles(np.exp2),
    "log2": _in_doubles(np.log2),
    "sin": _in_doubles(lambda turns: np.sin(2 * np.pi * np.fmod(turns, 1))),
    "cos": _in_doubles(lambda turns: np.cos(2 * np.pi * np.fmod(turns, 1))),
    "trig_preop": _bits_of_two_over_pi,
    "div_scale": lambda *operands: _division_scale(*operands)[0],
    "div_scaled": lambda *operands: _division_scale(*operands)[1],
    "div_fmas": _last_division_step,
    "div_fixup": _fixed_quotient,
}


def evaluate(operation: str, type: Type, *operands: Array) -> Array:
    result: Array = TYPED[operation](type, *operands) if operation in TYPED else OPERATIONS[operation](*operands)
    return result if result.dtype == type else result.astype(type)
