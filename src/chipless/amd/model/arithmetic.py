"""The primitive operations, on NumPy arrays."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np

from chipless.amd.model.library import library
from chipless.amd.semantics.float_mode import DIRECTIONS
from chipless.amd.semantics.values import F16, F32, F64, U8, U32, U64, Type, unsigned, width
from chipless.machine.floats import Rounding, to_float
from chipless.machine.layouts import Array

_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=U8)), bitorder="little")
# The power of two that a division is scaled by, and the difference of exponents that calls for it.
_DIVISION = {F32: (64, 96), F64: (128, 768)}
_PI_BITS = 1201
_ROUNDINGS = {"up": Rounding.CEILING, "down": Rounding.FLOOR, "zero": Rounding.TOWARD_ZERO}


def _bits(a: Array) -> Array:
    return a.view(unsigned(a.dtype))


def _quiet_bit(type: Type) -> int:
    return 1 << np.finfo(type).nmant - 1


def _quieted(a: Array) -> Array:
    """Arithmetic gives no signalling NaN, which min and max would tell apart. Some of NumPy's loops pass one on."""
    nan = np.isnan(a)
    return np.where(nan, _bits(a) | _quiet_bit(a.dtype), _bits(a)).view(a.dtype) if nan.any() else a


def _convert(type: Type, a: Array) -> Array:
    if a.dtype.kind != "f":
        return a.astype(type)
    if type.kind == "f":
        return _quieted(a).astype(type)
    limits = np.iinfo(type)
    return np.clip(np.nan_to_num(a.astype(F64)), limits.min, limits.max).astype(type)  # type: ignore[no-any-return]


def _first_nan(function: Callable[..., Array]) -> Callable[..., Array]:
    """Of several NaNs, this passes on the first. NumPy's choice depends on how its loops were compiled."""

    def ordered(*operands: Array) -> Array:
        result = function(*operands)
        if result.dtype.kind != "f" or not np.isnan(result).any():
            return result
        return _quieted(np.select([np.isnan(each) for each in operands], operands, result))

    return ordered


@_first_nan
def _fused(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == F16:
        return _fused(a.astype(F64), b.astype(F64), c.astype(F64)).astype(F16)
    out = np.empty((max(len(a), len(b), len(c)), max(a.shape[1], b.shape[1], c.shape[1])), a.dtype)
    a, b, c = (np.ascontiguousarray(x) if x.shape == out.shape else np.full(out.shape, x) for x in (a, b, c))
    getattr(library(), f"fused_{a.itemsize}")(*(each.ctypes.data for each in (a, b, c, out)), a.size)
    return out


def _signals(a: Array) -> Any:
    return np.isnan(a) & (_bits(a) & _quiet_bit(a.dtype) == 0)


def _extreme(pick: np.ufunc, wins: Callable[[Array], Any]) -> Callable[[Array, Array], Array]:
    """-0 is below +0. A NaN gives way to a number, unless it `wins`."""
    of_zeros = np.bitwise_or if pick is np.minimum else np.bitwise_and

    def extreme(a: Array, b: Array) -> Any:
        if a.dtype.kind != "f":
            return pick(a, b)
        result = np.where(a == b, of_zeros(_bits(a), _bits(b)).view(a.dtype), pick(a, b))
        if not np.isnan(result).any():
            return result
        return _quieted(np.select([wins(a), wins(b), np.isnan(b), np.isnan(a)], [a, b, a, b], result))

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
    bits, sign = _bits(a), 1 << width(a.dtype) - 1
    is_denormal = (bits & sign - 1) - 1 < (1 << np.finfo(a.dtype).nmant) - 1
    return np.where(is_denormal, bits & sign, bits).view(a.dtype) if is_denormal.any() else a


def _within_half_a_turn(turns: Array) -> Array:
    return np.where(turns == 0, turns, turns - np.rint(turns))


def _sine(turns: Array) -> Any:
    """Folded into a quarter turn first, so that its zeros are exact."""
    near = _within_half_a_turn(turns)
    return np.sin(2 * np.pi * np.where(np.abs(near) > 0.25, np.copysign(0.5, near) - near, near))


def _leading_zeros(a: Array) -> Any:
    for step in range(width(a.dtype).bit_length() - 1):
        a = a | a >> (1 << step)
    return width(a.dtype) - np.bitwise_count(a)


def _reversed(a: Array) -> Any:
    return _REVERSED_BYTES[np.ascontiguousarray(a).view(U8)].view(a.dtype).byteswap()


def permuted(high: Array, low: Array, selector: Array) -> Array:
    if selector.size == 1 and not (chosen := int(selector.flat[0])) & 0xF8F8F8F8:
        sources = [(high if chosen >> at & 4 else low, 8 * (chosen >> at & 3), at) for at in range(0, 32, 8)]
        return reduce(np.bitwise_or, ((word >> start & 0xFF) << at for word, start, at in sources))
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
    """The scaled operand, and whether the quotient is scaled as a result. The first case that holds decides.

    The pseudocode's cases do not give a right quotient. These are what AMD's emulator observed on RDNA 3 and 4.
    """
    limits, (power, gap) = np.finfo(divisor.dtype), _DIVISION[divisor.dtype]
    moderate = 2.0 ** (gap // 2 - 1)
    if all(((size := np.abs(each)).min() > 1 / moderate and size.max() < moderate) for each in (dividend, divisor)):
        scaled = np.where(of_dividend, dividend, divisor)
        return scaled, np.zeros(scaled.shape, bool)
    ratio = _exponent(dividend) - _exponent(divisor)
    huge_divisor, tiny_quotient = _exponent(divisor) >= 2 * limits.maxexp - 3, ratio <= -gap
    cases = [
        (ratio >= gap, 0, power),
        (np.abs(divisor) < limits.tiny, power, power),
        (huge_divisor & tiny_quotient, 0, -power),
        (huge_divisor, -power, -power),
        (tiny_quotient, power, 0),
        (_exponent(dividend) <= limits.nmant + 1, power, power),
    ]
    above, below = (np.select([case[0] for case in cases], [case[side] for case in cases]) for side in (1, 2))
    scaled = np.where(of_dividend, np.ldexp(dividend, above), np.ldexp(divisor, below))
    return np.where((dividend == 0) | (divisor == 0), np.nan, _quieted(scaled)), above != below


def _last_division_step(a: Array, b: Array, c: Array, scaled: Array) -> Array:
    if not scaled.any():
        return _fused(a, b, c)
    a, b, c, scaled = np.broadcast_arrays(a, b, c, scaled)
    limits, power = np.finfo(a.dtype), _DIVISION[a.dtype][0]
    result: Array = np.ldexp(_fused(a, b, c), np.where(np.abs(c) < 2, -power, power) * scaled)
    # A quotient that ends as a denormal must be rounded only then.
    unit = Fraction(2) ** (limits.minexp - limits.nmant + power)
    for at in map(tuple, np.argwhere(scaled & (np.abs(c) < 2) & (np.abs(result) <= limits.tiny))):
        x, y, z = (Fraction(float(each[at])) for each in (a, b, c))
        result[at] = np.copysign(abs(round((x * y + z) / unit)) * limits.smallest_subnormal, result[at])
    return result


def _fixed_quotient(quotient: Array, divisor: Array, dividend: Array) -> Array:
    limits = np.finfo(quotient.dtype)
    special = ~np.isfinite(divisor) | ~np.isfinite(dividend) | (divisor == 0) | (dividend == 0)
    vanishes = _exponent(dividend) - _exponent(divisor) < limits.minexp - limits.nmant - 1
    vanishes &= quotient.dtype != F16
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
    "add": _first_nan(np.add),
    "sub": _first_nan(np.subtract),
    "mul": _first_nan(np.multiply),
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
    "min": _extreme(np.minimum, lambda a: False),
    "max": _extreme(np.maximum, lambda a: False),
    "min_ieee": _extreme(np.minimum, _signals),
    "max_ieee": _extreme(np.maximum, _signals),
    "minimum": _extreme(np.minimum, np.isnan),
    "maximum": _extreme(np.maximum, np.isnan),
    "add_sat": _saturating(np.add),
    "sub_sat": _saturating(np.subtract),
    "ctpop": np.bitwise_count,
    "ctlz": _leading_zeros,
    "cttz": lambda a: np.bitwise_count(~a & a - 1),
    "bitreverse": _reversed,
    "perm": permuted,
    "fma": _fused,
    "flush": _flushed,
    "floor": lambda a: _quieted(np.floor(a)),
    "ceil": lambda a: _quieted(np.ceil(a)),
    "trunc": lambda a: _quieted(np.trunc(a)),
    "roundeven": lambda a: _quieted(np.rint(a)),
    "fract": lambda a: np.minimum(a - np.floor(a), np.nextafter(a.dtype.type(1), a.dtype.type(0))),
    "ldexp": lambda a, exponent: _quieted(np.ldexp(a, exponent)),
    "frexp_mant": lambda a: _quieted(np.frexp(a)[0]),
    "frexp_exp": lambda a: np.where(np.isfinite(a), np.frexp(a)[1], 0),
    "class": _in_class,
    "rcp": _in_doubles(np.reciprocal),
    "rsq": _in_doubles(lambda a: 1 / np.sqrt(a)),
    "sqrt": _in_doubles(np.sqrt),
    "exp2": _in_doubles(np.exp2),
    "log2": _in_doubles(np.log2),
    "sin": lambda turns: _sine(turns.astype(F64)),
    "cos": lambda turns: _sine(0.25 - np.abs(_within_half_a_turn(turns.astype(F64)))),
    "trig_preop": _bits_of_two_over_pi,
    "div_scale": lambda *operands: _division_scale(*operands)[0],
    "div_scaled": lambda *operands: _division_scale(*operands)[1],
    "div_fmas": _last_division_step,
    "div_fixup": _fixed_quotient,
}


def _directed(operation: str, direction: str) -> Callable[..., Array]:
    """The processor rounds. A float16 goes through float64, since rounding twice one way is as good as once."""
    rounding = _ROUNDINGS[direction]

    def directed(type: Type, *operands: Array) -> Array:
        if operation == "convert":
            return _quieted(to_float(operands[0], type, rounding))
        wide = [each.astype(F64) if each.dtype == F16 else each for each in operands]
        library().set_rounding(DIRECTIONS.index(direction))
        try:
            result: Array = OPERATIONS[operation](*wide)
        finally:
            library().set_rounding(0)
        return to_float(result, type, rounding) if type == F16 else result

    return directed


TYPED |= {
    f"{operation} {direction}": _directed(operation, direction)
    for operation in ("add", "sub", "mul", "fma", "ldexp", "div_fmas", "convert")
    for direction in _ROUNDINGS
}


def evaluate(operation: str, type: Type, *operands: Array) -> Array:
    result: Array = TYPED[operation](type, *operands) if operation in TYPED else OPERATIONS[operation](*operands)
    return result if result.dtype == type else result.astype(type)
