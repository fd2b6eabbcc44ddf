"""Every vconv against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

COUNT = 512
DTYPES = {
    **{"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "s4": np.uint8, "u8": np.uint8},
    **{"s8": np.int8, "s16": np.int16, "s32": np.int32, "s64": np.int64},
}
FIVE = ["r", "a", "f", "c", "z"]
MODES = {
    ("f32", "f16"): ["", *FIVE, "o"],
    **{("f32", target): FIVE for target in ("bf16", "f32", "s16", "s32", "s64")},
    **{("f16", target): FIVE for target in ("s16", "s32")},
    **{("f16", target): ["", *FIVE] for target in ("s4", "s8", "u8")},
    **dict.fromkeys([("bf16", "s32"), ("s64", "f32")], FIVE),
    **{pair: ["", *FIVE] for pair in [("s32", "f32"), ("s16", "f16")]},
    **{(source, "f32"): [""] for source in ("f16", "bf16", "s16")},
    **{(source, "f16"): [""] for source in ("s4", "s8", "u8")},
    **{pair: [""] for pair in [("s32", "s16"), ("s32", "s64"), ("s64", "s32")]},
}
CASES = [(source, target, mode) for (source, target), modes in MODES.items() for mode in modes]
TO_WHOLE = {
    "": round,
    "r": round,
    "a": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    "f": math.floor,
    "c": math.ceil,
    "z": math.trunc,
    "o": lambda x: x if x.denominator == 1 else math.floor(x) | 1,
}
WRAP_INTEGERS = 1 << 59


def bits_of(kind):
    return int(kind.lstrip("bfsu"))


def exact(value, source, target, mode):
    value, to_whole = Fraction(value), TO_WHOLE[mode]
    if source == target:
        return to_whole(value)
    if "f" not in target:
        low = 0 if target[0] == "u" else -(2 ** (bits_of(target) - 1))
        return min(max(to_whole(value), low), low + 2 ** bits_of(target) - 1)
    info = ml_dtypes.finfo(DTYPES[target])
    exponent = value.numerator.bit_length() - value.denominator.bit_length()  # The denominator is a power of two.
    ulp = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = to_whole(value / ulp) * ulp
    if abs(rounded) <= float(info.max):
        return rounded
    stays_finite = mode in ("z", "o", "f" if value > 0 else "c")
    return math.copysign(float(info.max) if stays_finite else math.inf, value)


def samples(rng, kind):
    """Random bits, and short odd numbers at many scales, which land on ties, subnormals and the limits."""
    if kind == "s4":
        return rng.integers(-8, 8, COUNT)
    dtype, half = np.dtype(DTYPES[kind]), COUNT // 2
    noise = np.frombuffer(rng.bytes(half * dtype.itemsize), dtype)
    lengths = rng.choice([1, 2, 3, 4, 8, 9, 11, 12, 13, 24, 25, 26], half)
    odd = (rng.integers(2 ** (lengths - 1), 2**lengths) | 1) * rng.choice([-1, 1], half)
    if "f" not in kind:
        return np.concatenate([noise, (odd << rng.choice([0, 0, 0, 3, 30], half)).astype(dtype)])
    with np.errstate(all="ignore"):
        values = np.concatenate(
            [noise, np.ldexp(odd, rng.choice([-26, -25, -2, -1, -1, -1, 0, 4], half)).astype(dtype)]
        )
        return np.where(np.isfinite(values), values, np.zeros(1, dtype))


def vconv(bench, source, target, mode, dst, src):
    widest = max(bits_of(source), bits_of(target))
    strides = 8 * bits_of(target) // widest, 8 * bits_of(source) // widest
    return f"vconv_{source}2{target}{mode}", bench.ub(dst), bench.ub(src), COUNT * widest // 2048, 1, 1, *strides


def buffer_of(kind):
    return np.zeros(COUNT // 2 if kind == "s4" else COUNT, DTYPES[kind])


def convert(bench, source, target, mode, values, *before):
    values = np.resize(values, COUNT)
    src = (values[0::2] % 16 + values[1::2] % 16 * 16 if source == "s4" else values).astype(DTYPES[source])
    dst = buffer_of(target)
    bench.run(*before, vconv(bench, source, target, mode, dst, src))
    if target == "s4":
        return [(nibble + 8) % 16 - 8 for byte in dst.tolist() for nibble in (byte % 16, byte // 16)]
    return dst.tolist()


@pytest.fixture(scope="module")
def bench(vector):
    calls = [
        vconv(vector, source, target, mode, buffer_of(target), buffer_of(source)) for source, target, mode in CASES
    ]
    vector.prepare([("set_ctrl", 0), *calls])
    return vector


@pytest.mark.parametrize(("source", "target", "mode"), CASES)
def test_a_conversion_rounds_exactly_as_its_name_says(bench, rng, source, target, mode):
    values = samples(rng, source)
    expected = [exact(value, source, target, mode) for value in values.tolist()]
    assert convert(bench, source, target, mode, values) == expected


@pytest.mark.parametrize(("target", "bits"), [("s16", 16), ("s32", 32), ("s64", 64)])
def test_infinities_saturate_and_nan_becomes_zero(bench, target, bits):
    results = convert(bench, "f32", target, "r", np.float32([np.inf, -np.inf, np.nan]))
    assert results[:3] == [2 ** (bits - 1) - 1, -(2 ** (bits - 1)), 0]


def test_with_saturation_off_an_integer_keeps_its_low_bits(bench):
    results = convert(bench, "s32", "s16", "", np.int32([65536 + 5, 32768, -32769]), ("set_ctrl", WRAP_INTEGERS))
    assert results[:3] == [5, -32768, 32767]


def test_vconv_deq_scales_by_its_register_and_needs_it_set(vector, rng):
    src, dst = rng.integers(-100_000, 100_000, 64, np.int32), np.zeros(64, np.float16)
    call = ("vconv_deq", vector.ub(dst), vector.ub(src), 1, 1, 1, 4, 8)
    vector.run(("set_deqscale", 0.375), call)
    np.testing.assert_array_equal(dst, (src * 0.375).astype(np.float16))
    assert vector.rules_broken(call) == ["ascend/register-unset"]
