"""float16 and integers in the matrix unit, and pooling. One kernel takes a tile from each of two operands."""

from itertools import product

import numpy as np
import pytest

from chipless import tensix

KERNEL = """
#define REDUCE_OP PoolType::MAX
#define REDUCE_DIM ReduceDim::REDUCE_COL
#include "api/compute/compute_kernel_api.h"
#include "api/compute/add_int_sfpu.h"
enum { A, B, OUT = 16 };
#define ADD_WORDS copy_tile(A, i, i), copy_tile(B, i, 2), add_int_tile<DataFormat::Int32>(i, 2, i)
#define POOL unpack_tilizeA_B_block(A, B, 2, 0); for (int i = 0; i < 2; ++i) reduce_tile_math<REDUCE_OP, REDUCE_DIM>(i)

void kernel_main() {
    compute_kernel_hw_startup(A, B, OUT);
    cb_push_back(A, 2), cb_push_back(B, 2), cb_wait_front(A, 2), cb_wait_front(B, 2), cb_reserve_back(OUT, 2);
    tile_regs_acquire();
    switch (get_arg_val<uint32_t>(0)) {
CASES
    }
    tile_regs_commit(), tile_regs_wait(), pack_tile(0, OUT), pack_tile(1, OUT), tile_regs_release();
    cb_push_back(OUT, 2), cb_pop_front(A, 2), cb_pop_front(B, 2);
}
"""
EACH = "for (int i = 0; i < 2; ++i)"
CASES = {
    "copy": f"copy_init(A); {EACH} copy_tile(A, i, i)",
    **{name: f"{name}_init(A, B); {EACH} {name}_tiles(A, B, i, i, i)" for name in ("add", "mul")},
    "matmul": f"matmul_init(A, B); {EACH} matmul_tiles(A, B, i, i, i)",
    "sum of words": f"copy_init(A), add_int_tile_init(); {EACH} ADD_WORDS",
    "pool": "tilizeA_B_reduce_init(A, B, OUT); POOL",
    "pool after another init": "add_init(A, B); POOL",
}
FUNCTIONS = {"copy": lambda a, _: a, "add": np.add, "mul": np.multiply, "matmul": np.matmul}
CORE, SHAPE, RANDOM = [(0, 0)], (2, 32, 32), np.random.default_rng(0)


@pytest.fixture(scope="module")
def run(saved):
    source = saved(KERNEL.replace("CASES", "\n".join(f"case {n}: {c}; break;" for n, c in enumerate(CASES.values()))))

    def run(case, a, b, formats, *, wide=False):
        device, program = tensix.Device(), tensix.Program(CORE)
        out = device.empty_tiles(SHAPE, formats[2], shard=CORE)
        for index, values in enumerate((a, b)):
            program.circular_buffer(index, backed_by=device.to_tiles(values, formats[index], shard=CORE))
        program.circular_buffer(16, backed_by=out)
        program.compute(source, args=[list(CASES).index(case)], fp32_dest=wide)
        findings = device.run(program, check=False).findings
        return [each.rule.removeprefix("tensix/") for each in findings] or out.numpy()

    return run


@pytest.mark.parametrize("case", FUNCTIONS)
def test_float16_keeps_bits_that_bfloat16_loses(run, case):
    a, b = RANDOM.integers(257, 512, SHAPE) / 256, RANDOM.integers(-2, 3, SHAPE) * np.eye(32)
    assert np.array_equal(run(case, a, b, ["float16"] * 3), FUNCTIONS[case](a, b))


def test_float16_beside_bfloat16_is_refused(run):
    assert run("add", np.ones(SHAPE), np.ones(SHAPE), ["float16", "bfloat16", "float16"]) == ["unsupported"]


@pytest.mark.parametrize(("case", "wide"), [("copy", True), *product(["add", "mul", "matmul"], [True, False])])
def test_arithmetic_on_int8_is_exact_and_gives_a_sign_and_a_magnitude(run, case, wide):
    a, b = RANDOM.integers(-127, 128, (2, *SHAPE))
    words = run(case, a, b, ["int8", "int8", "int32"], wide=wide)
    assert np.array_equal(np.where(words < 0, -(words & 0x7FFFFFFF), words), FUNCTIONS[case](a, b))


def test_32_bit_integers_are_copied_and_summed_whole_in_a_16_bit_dst(run):
    a = RANDOM.integers(-(2**31), 2**31, SHAPE)
    assert np.array_equal(run("copy", a, a, ["int32"] * 3), a)
    assert np.array_equal(run("sum of words", a // 2, a[::-1] // 2, ["int32"] * 3), a // 2 + a[::-1] // 2)
    assert run("add", a, a, ["int32"] * 3) == ["unsupported"]


def test_pooling_tilizes_rows_and_reduces_them(run):
    """The operand's bytes are 32 rows of 64 channels."""
    rows = RANDOM.integers(-64, 64, (32, 64)) / 16
    as_tiles = rows.reshape(2, 2, 2, 16, 16).transpose(0, 1, 3, 2, 4).reshape(SHAPE)
    greatest = run("pool", as_tiles, np.ones(SHAPE), ["bfloat16"] * 3)[:, 0]
    assert np.array_equal(greatest.ravel(), rows.max(axis=0))
    assert run("pool after another init", as_tiles, np.ones(SHAPE), ["bfloat16"] * 3) == ["missing-init"]
