"""The matrix unit's and the packer's numbers, bit by bit.

The references below work on one exact fraction at a time. They and the literal values were worked out from
tt-isa-documentation and from Tenstorrent's simulator, ttsim, unless a test names another source.
"""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipless import tensix
from chipless.machine.data import Data
from chipless.tensix.model import conversions, matrix_unit
from chipless.tensix.model.configuration import ComputeSettings
from chipless.tensix.model.formats import FORMATS

INF, NAN, HALF = math.inf, math.nan, Fraction(1, 2)
EDGES = [0, 1 << 31, 0x007F_FFFF, 0x8080_0000, 0x7F7F_FFFF, 0x7F80_0000, 0xFF80_0000, 0x7FC0_0000, 0x3FFF_8000]
seeds = st.integers(0, 1000)


def floats(words):
    return np.array(words, np.uint32).view(np.float32)


def words(values):
    return np.asarray(values, np.float32).view(np.uint32).ravel().tolist()


def sample(random, count, mantissa_bits=23):
    """Close together, far apart, with few bits so that ties are common, near either end of the range, or special."""
    close = random.standard_normal(count)
    kinds = [close, close * 2.0 ** random.integers(-14, 14, count), random.integers(-40, 40, count) / 32]
    kinds += [close * 2.0 ** random.choice([-124, -62, 63, 125])]
    chosen = np.float32(kinds[random.integers(4)]).view(np.uint32)
    chosen = np.where(random.random(count) < random.choice([0, 0.2]), random.choice(EDGES, count), chosen)
    return floats(chosen >> 23 - mantissa_bits << 23 - mantissa_bits)


def fields(word):
    """The sign, the exponent and the significand. The exponent 255 is an ordinary one, and 0 means zero."""
    exponent = word >> 23 & 255
    return -1 if word >> 31 else 1, exponent - 127, Fraction(word % 2**23 + 2**23, 2**23) if exponent else 0


def exact(word):
    sign, exponent, significand = fields(word)
    return sign * significand * Fraction(2) ** exponent


def upwards(value, exponent):
    return math.floor(value / Fraction(2) ** exponent + HALF) * Fraction(2) ** exponent


def outwards(value, exponent):
    return upwards(value, exponent) if value >= 0 else -upwards(-value, exponent)


def as_word(value, mantissa_bits):
    value = value and outwards(value, math.frexp(value)[1] - 1 - mantissa_bits)
    return words(0 if abs(value) < 2**-126 else math.copysign(INF, value) if abs(value) >= 2**128 else float(value))[0]


def into_dst(held, terms, wide):
    """A term is a value with the exponent that it was summed under."""
    terms = [(value, exponent) for value, exponent in terms if exponent > -127]
    top, total = max([fields(held)[1], *(exponent for _, exponent in terms)]), 0
    for value, rounded in [(exact(held), outwards), *((value, upwards) for value, _ in terms)]:
        total += rounded(value, top - 23) if wide else rounded(rounded(value, top - 23), top - 10)
    return as_word(total, 23 if wide else 7)


def added(a, b):
    top = max(fields(a)[1], fields(b)[1])
    return outwards(exact(a), top - 10) + outwards(exact(b), top - 10), top


def part(word, first_bits, all_bits, second):
    sign, exponent, significand = fields(word)
    high, whole = (Fraction(math.floor(significand * 2**bits), 2**bits) for bits in (first_bits, all_bits))
    return sign * (whole - high if second else high) * Fraction(2) ** exponent


def summed(pairs, phase):
    pairs, below = [(a, b) for a, b in pairs if exact(a) and exact(b)], 5 * (phase % 2) + 7 * (phase // 2)
    top = max((fields(a)[1] + fields(b)[1] - below for a, b in pairs), default=-127)
    return sum(outwards(part(a, 4, 9, phase % 2) * part(b, 6, 10, phase // 2), top - 10) for a, b in pairs), top


def unit(wide, phases=4):
    return matrix_unit.MatrixUnit(matrix_unit.library(), ComputeSettings(phases, wide))


@pytest.mark.parametrize("wide", [False, True])
@settings(max_examples=40)
@given(seeds, st.integers(1, 4))
def test_sums_and_products_of_elements(wide, seed, phases):
    random = np.random.default_rng(seed)
    operands = [Data(sample(random, 16, bits)) for bits in (23 if wide else 7, 10, 10)]
    sums, products = [], []
    for held, a, b in zip(*(words(each.values) for each in operands), strict=True):
        sums.append(into_dst(held, [added(a, b)], wide))
        for phase in range(phases):
            held = into_dst(held, [summed([(a, b)], phase)], wide)
        products.append(held)
    assert words(unit(wide).add(*operands).values) == sums
    assert words(unit(wide, phases).multiply(*operands).values) == products


@pytest.mark.parametrize("wide", [False, True])
@settings(max_examples=40)
@given(seeds, st.integers(1, 4))
def test_a_matmul_sums_eight_products_at_a_time_and_runs_each_phase_over_the_whole_tile(wide, seed, phases):
    random = np.random.default_rng(seed)
    held, left, right = (sample(random, 1024, bits).reshape(1, 32, 32) for bits in (23 if wide else 7, 10, 10))
    result = unit(wide, phases).matmul(Data(held), Data(left), Data(right)).values
    for row, column in random.integers(0, 32, (2, 2)):
        pairs = list(zip(words(right[0, :, column]), words(left[0, row]), strict=True))
        [word] = words(held[0, row, column])
        for phase, k in np.ndindex(phases, 2):
            word = into_dst(word, [summed(pairs[16 * k + first :][:8], phase) for first in (0, 8)], wide)
        assert words(result[0, row, column]) == [word]


def block(row, bits, rounded):
    """The shared exponent, and each value's sign and magnitude."""
    top = max(fields(word)[1] for word in row)
    magnitudes = [rounded(abs(exact(word)) / Fraction(2) ** top) for word in row]
    return top + 127, [each and each | word >> 31 << bits - 1 for each, word in zip(magnitudes, row, strict=True)]


def first_block(stored, bits):
    fields = stored[64:80] if bits == 8 else np.stack([stored[64:72] & 15, stored[64:72] >> 4], axis=-1)
    return stored[0], fields.ravel().tolist()


@pytest.mark.parametrize("wide", [False, True])
@given(seeds)
def test_the_packer_rounds_ties_away_from_zero_and_a_block_float_twice(wide, seed):
    values = sample(np.random.default_rng(seed), 1024, 23 if wide else 7)
    values[words(values) == np.uint32(0x007F_FFFF)] = 0  # It rounds up to a normal number, as a test below shows.

    def packed(name):
        return FORMATS[name].pack(conversions.narrowed(values, FORMATS[name], fp32_dest=wide))

    row = words(values[:16])
    assert packed("bfloat16").view(np.uint16)[:16].tolist() == [as_word(exact(word), 7) >> 16 for word in row]
    assert words(packed("float32").view(np.float32)[:16]) == [each if wide else as_word(exact(each), 7) for each in row]
    row = [as_word(exact(word), 6) for word in row]
    for bits in (8, 4):
        expected = block(row, bits, lambda x, bits=bits: min(math.floor(x * 64 + HALF), 127) >> 8 - bits)
        assert first_block(packed(f"bfp{bits}_b"), bits) == expected


@pytest.mark.parametrize("bits", [8, 4])
@given(seeds)
def test_the_host_rounds_a_block_float_once_and_to_even(bits, seed):
    """As tt-metal's blockfloat_common.cpp, which first drops what alignment shifts out of 24 bits."""
    values = sample(np.random.default_rng(seed), 16)
    top = 2 ** (bits - 1) - 1
    expected = block(words(values), bits, lambda x: min(round(Fraction(math.floor(x * 2**23), 2 ** (25 - bits))), top))
    assert first_block(tensix.tilize(values, f"bfp{bits}_b"), bits) == expected


@pytest.mark.parametrize(
    ("exponent", "field", "on_chip", "on_host"),
    [
        (127, 0x60, 1.5, 1.5),
        (127, 0x80, -INF, -0.0),
        (2, 0x01, 2.0**125, 0),
        (255, 0x40, INF, INF),
        (255, 0x60, NAN, NAN),
    ],
)
def test_the_unpacker_and_the_host_read_the_edges_of_bfp8_differently(exponent, field, on_chip, on_host):
    """From the conversion routine in FloatBitPatterns.md."""
    stored = np.zeros(1088, np.uint8)
    stored[0], stored[64] = exponent, field
    assert words(FORMATS["bfp8_b"].unpack(stored)[0]) == words(on_chip)
    assert words(tensix.untilize(stored, (1, 1), "bfp8_b")) == words(on_host)


KERNEL = """
#include "api/compute/compute_kernel_api.h"
using enum PoolType;
using EltwiseBinaryReuseDestType::DEST_TO_SRCA, EltwiseBinaryReuseDestType::DEST_TO_SRCB;
#define REDUCE(...) reduce_init<__VA_ARGS__>(a, b, out), reduce_tile<__VA_ARGS__>(a, b, 0, 0, 0)
#define COPY copy_init(a), copy_tile(a, 0, 0)
#define REUSE(side, in) add_reuse_dest_init<side>(in), add_reuse_dest_tiles<side>(in, 0, 0)

void kernel_main() {
    const auto a = get_arg_val<uint32_t>(1), b = get_arg_val<uint32_t>(2), out = get_arg_val<uint32_t>(3);
    compute_kernel_hw_startup(a, b, out);
    cb_push_back(a, 2), cb_push_back(b, 2), cb_wait_front(a, 2), cb_wait_front(b, 2), cb_reserve_back(out, 2);
    const uint32_t chosen = get_arg_val<uint32_t>(0);
    if (chosen == FAST) {
        fast_tilize_init(a, 2, out), fast_tilize_block(a, 2, out), fast_tilize_uninit(a, out);
    } else {
        tile_regs_acquire();
        switch (chosen) {
CASES
        }
        tile_regs_commit(), tile_regs_wait(), pack_tile(0, out), tile_regs_release();
    }
    cb_push_back(out, 2), cb_pop_front(a, 2), cb_pop_front(b, 2);
}
"""
CASES = {
    "copy": "COPY",
    **{name: f"{name}_init(a, b), {name}_tiles(a, b, 0, 0, 0)" for name in ("add", "sub", "mul")},
    "add to a copy": "COPY, add_init(a, b, true), reconfig_data_format_srca(b), add_tiles(b, b, 0, 1, 0)",
    "matmul": "matmul_init(b, a), matmul_tiles(b, a, 0, 0, 0)",
    "long matmul": "matmul_init(b, a); for (int i = 0; i < 1000; ++i) matmul_tiles(b, a, 0, 0, 0)",
    "reuse as A": "COPY, REUSE(DEST_TO_SRCA, b)",
    "reuse as B": "reconfig_data_format_srca(b), copy_init(b), copy_tile(b, 0, 0), reconfig_data_format_srca(b, a), "
    "REUSE(DEST_TO_SRCB, a)",
    "sum of rows": "REDUCE(SUM, REDUCE_ROW)",
    "sum of columns": "REDUCE(SUM, REDUCE_COL)",
    "sum of all": "REDUCE(SUM, REDUCE_SCALAR)",
    "greatest of columns": "REDUCE(MAX, REDUCE_COL)",
    "greatest of rows onto a copy": "COPY, REDUCE(MAX, REDUCE_ROW)",
    "unmasked sum": "REDUCE(SUM, REDUCE_COL), reduce_uninit()",
    "unmasked sum after a product": "mul_init(a, b), mul_tiles(a, b, 0, 0, 1), "
    "REDUCE(SUM, REDUCE_COL), reduce_uninit()",
    "sfpu on a sum": "REDUCE(SUM, REDUCE_COL), abs_tile_init(), abs_tile(0)",
    "sfpu on an unmasked sum": "REDUCE(SUM, REDUCE_COL), abs_tile_init(), abs_tile(0), reduce_uninit()",
    "transpose as 16 bits": "COPY, transpose_dest_init(), transpose_dest(0)",
    "transpose as 32 bits": "COPY, transpose_dest_init<true>(), transpose_dest<true>(0)",
    "relu": "COPY, pack_relu_config(ReluConfig::zero())",
    "relu up to 1": "COPY, pack_relu_config(ReluConfig::max_threshold(0x3F80))",
    "relu above -1": "COPY, pack_relu_config(ReluConfig::min_threshold(0xBF80))",
    "relu before a start-up": "pack_relu_config(ReluConfig::zero()), compute_kernel_hw_startup(a, b, out), COPY",
    "accumulate": "COPY, pack_reconfig_l1_acc(1)",
    "fast tilize": "",
}
KINDS = ("bfloat16", "float32", "direct", "bfp8_b", "uint16", "uint8", "int32")
"""Each operand has a circular buffer of each. "direct" is float32 in unpack_to_dest."""
BF16, F32, CORE = "bfloat16", "float32", [(0, 0)]


def row(*values):
    tiles = np.zeros((2, 32, 32), np.float32)
    tiles[0, 0, : len(values)] = values
    return tiles


def column(*values):
    return row(*values).swapaxes(1, 2)


ZEROS, ONES = row(), np.ones((2, 32, 32))


@pytest.fixture(scope="module")
def run(saved):
    body = "\n".join(f"case {number}: {line}; break;" for number, line in enumerate(CASES.values()))
    source = saved(KERNEL.replace("CASES", body).replace("FAST", str(len(CASES) - 1)))

    def run(case, a, b=ZEROS, kinds=(BF16, BF16, F32), *, wide=True, chip="wormhole", onto=ZEROS, rules=()):
        """The first tile of the result. An operand that is None was never written."""
        device, program, chosen = tensix.Device(chip), tensix.Program(CORE), []
        for place, (values, kind) in enumerate(zip((a, b, onto), kinds, strict=True)):
            format = kind.replace("direct", F32)
            if values is None:
                buffer = device.empty_tiles(ZEROS.shape, format, shard=CORE)
            else:
                buffer = device.to_tiles(values, format, shard=CORE)
            for index, other in enumerate(KINDS, start=8 * place):
                backing = buffer if other == kind else None
                program.circular_buffer(index, 2, other.replace("direct", F32), backed_by=backing)
            chosen.append(8 * place + KINDS.index(kind))
        program.compute(source, args=[list(CASES).index(case), chosen], fp32_dest=wide, unpack_to_dest=[2, 10])
        report = device.run(program, check=False)
        assert [finding.rule.removeprefix("tensix/") for finding in report.findings] == list(rules)
        return buffer.numpy()[0]

    return run


def starts(result, *expected):
    return words(result[0, : len(expected)]) == words(expected)


def test_a_sum_keeps_eleven_bits_of_its_larger_operand(run):
    a, b = row(1024, 1024, 1024, 1e-39, -0.0), row(0.25, 0.5, -0.5, 1e-39, -0.0)
    assert starts(run("add", a, b), 1024, 1025, 1023, 0, 0)
    assert starts(run("sub", a, b), 1024, 1023, 1025, 0, 0)


def test_the_matrix_unit_has_no_nan_and_takes_infinity_for_a_large_number(run):
    a, b = row(INF, INF, NAN, 3e38, INF), row(-INF, 1, 1, 3e38, -(2.0**127))
    assert starts(run("add", a, b), 0, INF, INF, INF, 2.0**127)
    assert starts(run("mul", row(INF, NAN, INF, 1e-39, -1e-30), row(0, 0, 0.25, 1e30, 1e-30)), 0, 0, 2.0**126, 0, 0)
    assert starts(run("matmul", column(INF, NAN, 3), row(0, 0, 2)), 6)


def test_each_phase_rounds_into_a_16_bit_dst(run):
    """As measured on a Wormhole in tt-metal's issue 12923. The exact product is nearer to 10.4375."""
    assert starts(run("mul", row(1.3125), row(7.96875), wide=False), 10.5)


def test_a_small_product_is_lost_beside_a_large_one_in_its_group_of_eight(run):
    assert starts(run("matmul", column(1024, 0.25), ONES), 1024)
    assert starts(run("matmul", column(1024, *[0] * 7, 0.25), ONES), 1024.25)
    assert starts(run("sum of columns", column(1024, 0.25), ONES), 1024)


def test_a_long_sum_stops_growing_in_a_16_bit_dst(run):
    assert starts(run("long matmul", ONES, ONES, wide=False), 8192)
    assert starts(run("long matmul", ONES, ONES), 32000)


@pytest.mark.parametrize(
    ("chip", "rules", "total"), [("wormhole", ["accumulator-erratum"], -16), ("blackhole", [], -(2**-23))]
)
def test_a_sum_of_minus_one_in_its_last_bit_goes_wrong_on_wormhole_alone(run, chip, rules, total):
    kinds = ("direct", BF16, F32)
    assert starts(run("add to a copy", row(-1 - 2**-23), row(1), kinds, chip=chip, rules=rules), total)
    assert starts(run("add to a copy", row(-1 - 2**-22), row(1), kinds, chip=chip), -(2**-22))


def test_tensix_matmul_gives_the_right_sum_where_wormhole_would_not():
    a, b = np.zeros((2, 64), np.float32)
    a[[0, 8, 32]], b[[0, 8, 32]] = [-1, -(2**-23), 1], 1
    assert tensix.matmul(a[None], b[:, None]) == -(2**-23)


def test_a_copy_into_32_bits_passes_through_the_adder_unless_it_is_direct(run):
    x = row(NAN, -NAN, -0.0, 1e-39)
    assert starts(run("copy", x), INF, -INF, 0, 0)
    assert starts(run("copy", x, kinds=("direct", BF16, F32)), *x[0, 0, :4])


@pytest.mark.parametrize("wide", [False, True])
def test_the_packer_writes_no_nan_denormal_or_negative_zero_in_bfloat16(run, wide):
    result = run("copy", row(NAN, -0.0, -1e-39), kinds=("direct" if wide else BF16, BF16, BF16), wide=wide)
    assert starts(result, INF, 0, 0)


def test_the_packer_rounds_float32_at_its_edges(run):
    x = row(1 + 2**-8, -1 - 2**-8, 3.4e38, *floats([0x007F_FFFF]))
    assert starts(run("copy", x, kinds=("direct", BF16, BF16)), 1 + 2**-7, -1 - 2**-7, INF, 2.0**-126)
    # The first rounding carries into the shared exponent.
    assert starts(run("copy", row(2 - 2**-7, 1 + 2**-6), kinds=(BF16, BF16, "bfp8_b")), 2, 1 + 2**-5)


def test_a_relu_goes_by_the_sign_bit_and_by_ten_bits_of_mantissa(run):
    x, kinds = row(-NAN, NAN, 1 + 2**-11, 1 + 2**-10), ("direct", BF16, F32)
    assert starts(run("relu", x, kinds=kinds), 0, NAN, 1 + 2**-11, 1 + 2**-10)
    assert starts(run("relu up to 1", x, kinds=kinds), 0, 1, 1 + 2**-11, 1)
    assert starts(run("relu before a start-up", row(-1)), -1)
    run("relu above -1", x, rules=["bad-format"])


def test_accumulation_into_l1_rounds_the_addend_first_and_then_to_even(run):
    x, onto = row(1 + 2**-8, 1, 1, -INF, 1), row(-1, 256, 258, INF, NAN)
    assert starts(run("accumulate", x, kinds=("direct", BF16, BF16), onto=onto), 2**-7, 256, 260, NAN, INF)
    assert starts(run("accumulate", row(2.0**-126, 1), onto=row(-1.5 * 2**-126, 1e-39)), -0.0, 1)


@pytest.mark.parametrize("kind", ["bfp8_b", "int32"])
def test_accumulation_in_any_other_format_is_refused(run, kind):
    run("accumulate", ONES, kinds=(kind, BF16, kind), rules=["unsupported"])


@pytest.mark.parametrize(("chip", "kept"), [("wormhole", 1), ("blackhole", 1 + 2**-10)])
def test_dst_keeps_what_the_configured_source_format_holds(run, chip, kept):
    x = row(1 + 2**-10)
    assert starts(run("reuse as A", x, kinds=(F32, BF16, F32), chip=chip), 1 + 2**-10)
    assert starts(run("reuse as A", x, kinds=("direct", BF16, F32), chip=chip), 1)
    assert starts(run("reuse as B", ZEROS, x, (F32, F32, F32), chip=chip), 1 + 2**-10)
    assert starts(run("reuse as B", ZEROS, x, (BF16, F32, F32), chip=chip), kept)


@pytest.mark.parametrize(("chip", "kept"), [("wormhole", 1 + 2**-10), ("blackhole", 1)])
def test_fast_tilize_narrows_float32(run, chip, kept):
    assert starts(run("fast tilize", row(1 + 2**-10 + 2**-20), kinds=(F32, BF16, F32), chip=chip), kept)


def test_transpose_dest_must_be_told_the_width_of_dst(run):
    x, kinds = row(1 + 2**-20), ("direct", BF16, F32)
    assert starts(run("transpose as 32 bits", x, kinds=kinds), 1 + 2**-20)
    assert starts(run("transpose as 16 bits", x, kinds=kinds), 1)
    run("transpose as 32 bits", x, wide=False, rules=["bad-format"])


def test_a_sum_of_all_narrows_the_sums_of_its_columns(run):
    assert starts(run("sum of all", column(256, 1), ONES), 256)
    assert starts(run("sum of all", column(256, 1), ONES, (F32, BF16, F32)), 257)


def test_a_sum_of_rows_takes_its_weights_from_the_top_faces(run):
    assert run("sum of rows", ONES, row(*[1] * 16, *[2] * 16))[:, 0].tolist() == [48] * 32


def test_a_maximum_orders_by_sign_and_magnitude_and_scales_by_exponents(run):
    """From GMPOOL.md."""
    x = -ONES
    x[0, 5, :4], x[0, 6, :4] = [NAN, -NAN, -1e-39, 3], [INF, -2, -2, 100]
    scaler = 3 * ONES
    assert starts(run("greatest of columns", x, ONES, (BF16, BF16, BF16)), INF, -1, 0, 100)
    scaler[0, 0, 6] = 0
    assert run("greatest of columns", x, scaler)[0, 3] == 6


def test_a_maximum_of_rows_goes_on_from_the_first_row_of_dst(run):
    x = ONES.copy()
    x[0, 0, 1] = 5
    assert run("greatest of rows onto a copy", x, ONES)[:3, 0].tolist() == [5, 5, 1]


@pytest.mark.parametrize(
    ("safe", "unsafe", "undefined"),
    [
        ("unmasked sum", "unmasked sum after a product", range(1, 4)),
        ("sfpu on a sum", "sfpu on an unmasked sum", range(4, 32)),
    ],
)
def test_the_rest_of_a_reduced_tile_can_be_undefined(run, safe, unsafe, undefined):
    assert np.array_equal(run(safe, ONES, ONES), row(*[32] * 32)[0])
    result = run(unsafe, ONES, ONES, rules=["uninitialized-output"])
    assert (result[0] == 32).all() and np.flatnonzero(np.isnan(result[:, 0])).tolist() == list(undefined)


@pytest.mark.parametrize("case", ["mul", "matmul"])
def test_zero_times_never_written_data_is_zero(run, case):
    assert not run(case, None, ZEROS).any()
    run(case, None, row(1), rules=["uninitialized-output"])


@pytest.mark.parametrize(
    ("case", "kinds", "wide", "rules"),
    [
        ("add", ("direct", BF16, F32), True, ["bad-format"]),
        ("add", (F32, BF16, F32), True, []),
        ("copy", ("direct", BF16, F32), False, ["bad-format"]),
        ("copy", (BF16, BF16, "uint16"), False, ["floats-as-uint16"]),
        ("copy", ("uint16", BF16, BF16), False, ["bad-format"]),
        ("copy", ("uint16", BF16, "uint16"), False, []),
        ("copy", ("uint16", BF16, "uint16"), True, ["uint16-half"]),
        ("copy", ("uint16", BF16, "int32"), True, []),
        ("copy", ("uint8", BF16, "uint8"), False, ["unsupported"]),
        ("copy", ("uint16", BF16, "int32"), False, ["unsupported"]),
    ],
)
def test_a_conversion_that_the_chip_lacks_is_a_finding(run, case, kinds, wide, rules):
    run(case, ONES, kinds=kinds, wide=wide, rules=rules)


def test_a_float_that_is_packed_as_uint16_keeps_the_layout_of_dst(run):
    bits = run("copy", row(1, -1.5), kinds=(BF16, BF16, "uint16"), wide=False, rules=["floats-as-uint16"])
    assert bits[0, :2].tolist() == [127, 0xC07F]
    assert starts(run("mul", row(3, 2), row(127, 0xC07F), (BF16, "uint16", F32), wide=False), 3, -3)


def test_packing_as_uint8_saturates(run):
    assert run("copy", row(-3, 7, 300), kinds=("int32", BF16, "uint8"))[0, :3].tolist() == [0, 7, 255]
