"""Kernels that drive the SFPU themselves, and the other calls behind attention. Each case changes one tile in DST."""

import numpy as np
import pytest

from chipless import tensix

KERNEL = """
#include "api/compute/compute_kernel_api.h"
enum { IN, NARROW, OUT = 16 };
#define EACH_ROW(...) MATH((_llk_math_eltwise_unary_sfpu_params_([] { \\
    for (int row = 0; row < 8; ++row) { __VA_ARGS__; dst_reg++; } }, 0, VectorMode::RC)))
#define ON_X(...) EACH_ROW(vFloat x = dst_reg[0]; __VA_ARGS__; dst_reg[0] = x)
#define COPY copy_init(IN), copy_tile(IN, 0, 0)
#define PACKED(...) tile_regs_commit(), tile_regs_wait(); __VA_ARGS__; pack_tile(0, OUT), tile_regs_release(); return

void operate(uint32_t which) {
    tile_regs_acquire();
    switch (which) {
CASES
    }
    PACKED();
}

void kernel_main() {
    compute_kernel_hw_startup(IN, IN, OUT);
    cb_push_back(IN, 1), cb_wait_front(IN, 1), cb_reserve_back(OUT, 1);
    operate(get_arg_val<uint32_t>(0));
    cb_push_back(OUT, 1), cb_pop_front(IN, 1);
}
"""
X = (
    np.random.default_rng(0).integers(1, 64, (32, 32)) / 16 * np.random.default_rng(1).choice([-1, 1], (32, 32))
).astype(np.float32)
"""So few bits that sums and products are exact."""
BITS = X.view(np.uint32)
MANTISSAS, EXPONENTS = np.frexp(X)
RIGHT = {
    "polynomial": ("COPY; ON_X(x = (x * 0.5f - 3.0f) * x + vConst1)", (X * 0.5 - 3) * X + 1),
    "branches": (
        "COPY; ON_X(v_if(x < 0.0f) { x = -x; } v_elseif(x >= 2.0f && x < 3.0f) { x = 7.0f; } "
        "v_else { x += 1.0f; } v_endif)",
        np.select([X < 0, (X >= 2) & (X < 3)], [-X, 7], X + 1),
    ),
    "nested branches": (
        "COPY; ON_X(v_if(x > 0.0f) { v_if(x > 1.0f) { x = 1.0f; } v_endif; x *= 2.0f; } v_endif)",
        np.where(X > 0, 2 * np.minimum(X, 1), X),
    ),
    "exponent": ("COPY; ON_X(x = int32_to_float(exexp(x) + 8, RoundMode::NearestEven))", EXPONENTS + 7),
    "mantissa": ("COPY; ON_X(x = setexp(x, 127))", 2 * MANTISSAS),
    "scale and sign": ("COPY; ON_X(x = addexp(abs(x), 3))", 8 * abs(X)),
    "bits": (
        "COPY; ON_X(x = as<vFloat>((as<vUInt>(x) >> 21) << 21))",
        (BITS >> 21 << 21).view(np.float32),
    ),
    "instructions": (
        "COPY; EACH_ROW(TTI_SFPLOAD(0, 0, 3, 0); TTI_SFPLOADI(1, 0, 0x4040); TTI_SFPMAD(0, 1, 10, 2, 0); TTI_SFPNOP; "
        "TTI_SFPSTORE(2, 0, 3, 0))",
        3 * X + 1,
    ),
    "instructions that branch": (
        "COPY; EACH_ROW(TTI_SFPLOAD(0, 0, 3, 0); TTI_SFPSETCC(0, 0, 0, 0); TTI_SFPLOADI(0, 0, 0x4040); "
        "TTI_SFPENCC(0, 0, 0, 0); TTI_SFPSTORE(0, 0, 3, 0))",
        np.where(X < 0, 3, X),
    ),
    "a table of three lines": (
        "COPY; ON_X(x = lut(x, vUInt(0x00FF), vUInt(0x1000), vUInt(0xFF18)))",
        np.sign(X) * np.select([abs(X) < 1, abs(X) < 2], [abs(X), abs(X) / 2 + 1], 0.75),
    ),
    "one face": (
        "COPY; MATH((_llk_math_eltwise_unary_sfpu_params_("
        "[] { for (int row = 0; row < 8; ++row) dst_reg[row] = 9.0f; }, 0, VectorMode::None)))",
        np.where((np.indices(X.shape) < 16).all(axis=0), 9, X),
    ),
    "where the last operation was": (
        "COPY, copy_tile(IN, 0, 1); MATH((_llk_math_eltwise_unary_sfpu_params_([] {}, 1, VectorMode::None))); COPY; "
        "MATH(for (int row = 0; row < 32; ++row) dst_reg[row] = dst_reg[row] * 2.0f)",
        2 * X,
    ),
    "the older way to point at a tile": (
        "COPY, copy_tile(IN, 0, 1); MATH((math::set_dst_write_addr<DstTileLayout::Default, Tile32x32>(1))); "
        "MATH(for (int row = 0; row < 32; ++row) dst_reg[row] = 9.0f)",
        X,
    ),
    "on the pack thread": ("COPY; PACKED(silu_tile_init_pack(), silu_tile_pack(0))", X / (1 + np.exp(-X))),
    "init again": ("COPY; recip_tile_init();\nlog_tile_init();\nrecip_tile_init(), recip_tile(0)", 1 / X),
    "reconfig first": ("reconfig_data_format_srca(NARROW); reconfig_data_format_srca(IN); COPY", X),
    "handshake": (
        "COPY; MATH(t6_semaphore_post(semaphore::FPU_SFPU)); "
        "PACK((t6_semaphore_wait_on_zero(semaphore::FPU_SFPU), t6_semaphore_get(semaphore::FPU_SFPU)))",
        X,
    ),
}
WRONG = {
    "init replaced": ("COPY; recip_tile_init();\nlog_tile_init();\nrecip_tile(0)", "sfpu-init-replaced"),
    "reconfig last": (
        "reconfig_data_format_srca(NARROW), copy_init(IN); reconfig_data_format_srca(IN), copy_tile(IN, 0, 0)",
        "init-before-reconfig",
    ),
    "no post": ("COPY; PACK(t6_semaphore_wait_on_zero(semaphore::FPU_SFPU))", "deadlock"),
    "blank tile": ("COPY; EACH_ROW(dst_reg[0] = dst_reg[32] + 1.0f)", "uninitialized-output"),
    "macro": ("COPY; EACH_ROW(TTI_SFPLOADMACRO(0, 0, 0, 0))", "unsupported"),
}
CASES = {name: code for name, (code, _) in (RIGHT | WRONG).items()}
CORE = [(0, 0)]


@pytest.fixture(scope="module")
def run(saved):
    source = saved(
        KERNEL.replace("CASES", "\n".join(f"case {n}: {code}; break;" for n, code in enumerate(CASES.values())))
    )

    def run(case):
        device, program = tensix.Device(), tensix.Program(CORE)
        out = device.empty_tiles(X.shape, "float32", shard=CORE)
        program.circular_buffer(0, backed_by=device.to_tiles(X, "float32", shard=CORE))
        program.circular_buffer(1, 1, "bfp8_b"), program.circular_buffer(16, backed_by=out)
        program.compute(source, args=[list(CASES).index(case)], fp32_dest=True)
        return out, [finding.rule for finding in device.run(program, check=False).findings]

    return run


@pytest.mark.parametrize("case", RIGHT)
def test_each_function_gives_numpys_result(run, case):
    out, rules = run(case)
    assert rules == []
    np.testing.assert_allclose(out.numpy(), RIGHT[case][1], rtol=1e-6)


@pytest.mark.parametrize("case", WRONG)
def test_each_mistake_is_found(run, case):
    assert run(case)[1] == [f"tensix/{WRONG[case][1]}"]


SMALL = """
#include "api/compute/compute_kernel_api.h"
void kernel_main() {
    compute_kernel_hw_startup<SrcOrder::Reverse>(0, 1, 16);
    cb_push_back(0, 1), cb_push_back(1, 1), cb_wait_front(0, 1), cb_wait_front(1, 1), cb_reserve_back(16, 1);
    matmul_init(0, 1), tile_regs_acquire(), matmul_tiles(0, 1, 0, 0, 0), tile_regs_commit();
    tile_regs_wait(), pack_tile(0, 16), tile_regs_release();
    cb_push_back(16, 1), cb_pop_front(0, 1), cb_pop_front(1, 1);
}
"""


def test_a_tile_of_eight_rows_is_two_short_faces(saved):
    a, b = np.random.default_rng(2).integers(-2, 3, (2, 32, 32))

    def faces(rows):
        return np.concatenate([rows[:, :16], rows[:, 16:]]).reshape(1, -1)

    device, program = tensix.Device(), tensix.Program(CORE)
    out = device.empty_pages((1, 8 * 32), shard=CORE)
    program.circular_buffer(0, backed_by=device.to_pages(faces(a[:8]), "bfloat16", shard=CORE), tile=(8, 32))
    program.circular_buffer(1, backed_by=device.to_tiles(b, shard=CORE))
    program.circular_buffer(16, backed_by=out, tile=(8, 32))
    program.compute(saved(SMALL))
    assert device.run(program).findings == []
    assert np.array_equal(out.numpy(), faces(a[:8] @ b))
