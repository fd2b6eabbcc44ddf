"""The modes that the vendor's compiler uses for whole networks, set as it sets them, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from rknpu.handwritten import EXTRA, advice, convolution, elementwise, fetching, rules, run

from chipless import rknpu
from chipless.rknpu import pack_features, pack_weights, unpack_features


def small(shape, dtype, reach=8, seed=0):
    return np.random.default_rng(seed).integers(-reach, reach, shape).astype(dtype)


def written(task, a, b=None, extra=None):
    return run([task], a, b, extra, check="strict")[1]


def with_residual(pixels, channels):
    """Its operand is at EXTRA, and ERDMA fetches it alone."""
    product = convolution((1, pixels, 32), channels, written="float16")
    operand = {0x4070: 0x108202C0, 0x5034: 0x4000_0008, 0x5038: EXTRA, 0x5040: pixels << 4}
    return rknpu.Task(0x1D, dict(product.registers) | fetching(1, pixels, channels, 2) | operand).replace(
        MRDMA_DISABLE=1
    )


@pytest.mark.parametrize("channels", [16, 48])
def test_a_residual_add_needs_both_dmas_and_the_advice_joins_them(channels):
    x, w, residual = (
        small((12, 32), np.float16),
        small((channels, 32), np.float16),
        small((12, channels), np.float16, 9),
    )
    (finding,) = rknpu.lint(rknpu.Stream([alone := with_residual(12, channels)])).findings
    joined = alone.replace(advice(finding.fix))
    assert (finding.rule, joined["DPU_RDMA_COMB_USE"]) == ("rknpu/erdma-alone", 5)
    assert (joined["EW_BASE_ADDR"], joined["SURF_NOTCH_ADDR"], joined["EW_SURF_NOTCH"]) == (EXTRA + 12 * 16, 12, 12)
    out = written(joined, pack_features(x), pack_weights(w), pack_features(residual))
    assert (unpack_features(out, residual.shape, np.float16) == x @ w.T + residual).all()


def test_joined_dmas_read_two_surfaces_of_fp32_for_each_of_fp16():
    x = small((2, 3, 16), np.float32)
    task = elementwise(x.shape, "float32").replace(
        OUT_PRECISION=2, FP32TOFP16_EN=1, DPU_COMB_USE=1, DPU_RDMA_COMB_USE=3
    )
    task = task.replace(EW_BASE_ADDR=task["DPU_RDMA_SRC_BASE_ADDR"] + 6 * 16, SURF_NOTCH_ADDR=6, EW_SURF_NOTCH=6)
    assert (unpack_features(written(task, pack_features(x)), x.shape, np.float16) == x).all()


@pytest.mark.parametrize(
    ("mistake", "rule"),
    [
        ({"MRDMA_DISABLE": 0}, "unfed-mrdma"),
        ({"FEATURE_GRAINS": 2}, "feature-grains"),
    ],
)
def test_a_trap_of_the_boards_warns_and_its_advice_ends_it(mistake, rule):
    plain = convolution((8, 8, 32), 16, window=3)
    task = rknpu.Task(0x1D, dict(plain.registers) | fetching(6, 6, 16, 2)).replace(MRDMA_DISABLE=1, FEATURE_GRAINS=3)
    assert not rknpu.lint(rknpu.Stream([task])).findings
    report = rknpu.lint(rknpu.Stream([task := task.replace(**mistake)]))
    assert (rules(report), report.ok) == ([rule], True)
    assert not rknpu.lint(rknpu.Stream([task.replace(advice(report.findings[0].fix))])).findings


def test_rows_that_end_inside_an_entry_overflow_at_the_heights_that_a_board_gets_wrong():
    def found(rows, channels):
        return rknpu.lint(rknpu.Stream([convolution((rows, 1, channels), 32, "int8", "int32")])).findings

    # Both lists are rockchip-npu-notes' own, from sweeps on a board.
    assert [rows for rows in range(180, 225) if found(rows, 1184)] == [*range(189, 194), *range(216, 222)]
    assert [groups for groups in range(1, 37) if found(144, 32 * groups)] == [7, 21, 35]
    assert advice(found(144, 672)[0].fix) == {0x1040: 0x84}


@pytest.mark.parametrize(("dtype", "zero"), [("float16", 0), ("int8", -3)])
def test_a_deconvolution_scatters_each_pixel(dtype, zero):
    x, w = small((3, 4, 32), dtype), small((32, 32, 3, 3), dtype, 3)
    expected = np.zeros((3 * 2 + 1, 4 * 2 + 1, 32)) + zero * w.sum((1, 2, 3), dtype=float)
    for row, column in np.ndindex(3, 4):
        expected[2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += np.einsum(
            "c,kcij->ijk", x[row, column].astype(float) - zero, w[:, :, ::-1, ::-1]
        )
    wide = "float32" if dtype == "float16" else "int32"
    task = convolution((5, 7, 32), 32, dtype, wide, window=3, pad=2).replace(
        {0x1020: 4 << 16 | 3, 0x1084: 4 << 16 | 3, 0x107C: 16, 0x1080: -4 & 0xFFF_FFFF},
        DECONV=1,
        DECONV_X_STRIDE=1,
        DECONV_Y_STRIDE=1,
        CNA_PAD_VALUE=zero,
    )
    assert (unpack_features(written(task, pack_features(x), pack_weights(w)), expected.shape, wide) == expected).all()


def test_a_depthwise_convolution_pads_some_channels_with_the_second_byte():
    x, w = np.zeros((1, 1, 64), np.int8), np.ones(9 * 64, np.int8)
    task = convolution(x.shape, 64, "int8", "int8", window=3, pad=1, depthwise=True).replace(CNA_PAD_VALUE=2)
    report, out = run([task], x, w, check=False)
    assert (rules(report), out[:64].tolist()) == (["depthwise-padding"], [16, 0] * 16 + [16] * 32)
    assert written(task.replace(advice(report.findings[0].fix)), x, w)[:64].tolist() == [16] * 64


def test_a_stride_of_0_repeats_a_pixel():
    x, w = small((1, 1, 32), np.float16), small((16, 32), np.float16)
    task = convolution((3, 5, 32), 16).replace({0x1014: 0, 0x1020: 0x10001, 0x1084: 0x10001, 0x1044: 0})
    out = written(task.replace(LINE_STRIDE=4, SURF_STRIDE=-3), pack_features(x), pack_weights(w))
    assert (unpack_features(out, (3, 5, 16), np.float32) == x @ w.T).all()


def test_kernels_may_be_stored_with_more_channels_than_the_input_has():
    x, w = small((4, 24), np.float16), small((16, 32), np.float16)
    task = convolution((4, 1, 24), 16).replace(WEIGHT_BYTES=1024, WEIGHT_BYTES_PER_KERNEL=64)
    assert (
        unpack_features(written(task, pack_features(x), pack_weights(w)), (4, 16), np.float32) == x @ w[:, :24].T
    ).all()


def test_bf16_and_tf32_keep_the_range_of_fp32_and_their_own_bits():
    x, w = (np.random.default_rng(seed).standard_normal((16, 64), np.float32) * 1e6 for seed in (0, 1))
    brief = [each.astype(ml_dtypes.bfloat16) for each in (x, w)]
    halved = convolution((16, 1, 64), 16, "bfloat16").replace(DPU_BS_CFG=0x42, BS_MUL_OPERAND=0x3F00)
    out = unpack_features(written(halved, pack_features(brief[0]), pack_weights(brief[1])), (16, 16), np.float32)
    np.testing.assert_allclose(out, brief[0].astype(float) @ brief[1].astype(float).T / 2, atol=1e7)

    types = {
        "CNA_IN_PRECISION": 7,
        "CNA_PROC_PRECISION": 7,
        "CORE_PROC_PRECISION": 7,
        "DPU_IN_PRECISION": 5,
        "DPU_PROC_PRECISION": 5,
    }
    task = convolution((16, 1, 128), 16).replace({0x1024: 63 << 16 | 64, 0x1088: 64}, **types)
    tiles = w.reshape(16, 4, 16).swapaxes(0, 1).ravel()
    cut = [(each.view(np.uint32) >> 13 << 13).view(np.float32).astype(float) for each in (x, w)]
    out = unpack_features(written(task, pack_features(x), tiles), (16, 16), np.float32)
    np.testing.assert_allclose(out, cut[0] @ cut[1].T, atol=1e7)
    assert rules(rknpu.lint(rknpu.Stream([task.replace(DPU_PROC_PRECISION=7)]))) == ["precision"]


def test_int4_has_two_values_to_a_byte_and_64_kernels_to_a_group():
    def packed(values):
        tiles = values.reshape(len(values), -1, 32).swapaxes(0, 1).ravel().view(np.uint8) & 15
        return tiles[::2] | tiles[1::2] << 4

    x, w = small((4, 64), np.int8), small((64, 64), np.int8, seed=1)
    names = ("CNA_IN", "CNA_PROC", "CORE_PROC", "DPU_IN", "DPU_PROC")
    task = convolution((4, 1, 32), 64, "int8", "int16").replace(
        {0x1024: 63 << 16 | 64, 0x1088: 64, 0x4050: 0x7FE, 0x40C0: 32 << 4},
        **{f"{each}_PRECISION": 6 for each in names},
    )
    assert (unpack_features(written(task, packed(x), packed(w)), (4, 64), np.int16) == x.astype(int) @ w.T).all()


def test_the_input_converter_centres_and_scales_unsigned_pixels():
    x, w = np.random.default_rng(0).integers(0, 256, (4, 32)).astype(np.uint8), small((32, 32), np.int8)
    converter = dict.fromkeys((0x1050, 0x1054, 0x1058, 0x105C), 24576 << 16 | -100 & 0xFFFF)
    task = convolution((4, 1, 32), 32, "int8", "int32").replace(converter, CVT_BYPASS=0, DATA_SIGN=0)
    task = task.replace(PER_CHANNEL_CVT_EN=0xFFFF, **{f"CVT_TRUNCATE_{each}": 14 for each in range(4)})
    out = written(task, pack_features(x.view(np.int8)), pack_weights(w))
    assert (unpack_features(out, (4, 32), np.int32) == np.rint((x - 100.0) * 1.5).clip(-128, 127) @ w.T).all()


def test_the_output_converter_negates_and_turns_integers_into_fp16():
    x = small((1, 4, 16), np.int8, 100)
    task = elementwise(x.shape, "int8").replace(OUT_CVT_SCALE=0xC000, OUT_CVT_SHIFT=14)
    assert (unpack_features(written(task, pack_features(x)), x.shape, np.int8) == -x).all()
    real = task.replace({0x4050: 0x126, 0x40C0: 8 << 4}, OUT_PRECISION=2, FP32TOFP16_EN=1, OUT_CVT_SCALE=19200)
    out = written(real.replace(OUT_CVT_SHIFT=6, OUT_CVT_OFFSET=1, MINUS_EXP=14), pack_features(x))
    np.testing.assert_allclose(unpack_features(out, x.shape, np.float16), x * (300 / 2**14), rtol=1e-3, atol=1e-4)


def test_two_transposing_tasks_turn_pixels_into_channels():
    x = small((32, 24), np.int16, 999)
    lines = {"SIZE_E_0": 7, "SIZE_E_1": 7, "SIZE_E_2": 7, "TP_PRECISION": 1}
    atoms = elementwise((3, 8, 32), "int16").replace(
        {0x4024: 3 << 4, 0x4038: 21 * 0x10001, 0x405C: 3 << 16 | 2},
        TP_EN=1,
        LINE_NOTCH_ADDR=24,
        SURF_NOTCH_ADDR=-64,
        **lines,
    )
    rows = written(atoms, pack_features(x))[: x.nbytes].view(np.int16)
    assert (rows.reshape(x.shape) == x).all()
    squares = elementwise((32, 1, 24), "int16").replace(
        {0x4024: 1 << 4, 0x4038: 23 * 0x10001, 0x405C: 3 << 16, 0x40C0: 8 << 4},
        TP_ORG_EN=1,
        SIZE_C_WDMA=2,
        LINE_NOTCH_ADDR=2,
        SURF_NOTCH_ADDR=-93,
        **lines,
    )
    assert (unpack_features(written(squares, rows.copy()), (24, 32), np.int16) == x.T).all()


def test_bytes_are_transposed_in_squares_of_16():
    x = small((32, 16), np.int8, 128)
    task = elementwise((2, 16, 8), "int16").replace(
        {0x4024: 2 << 4, 0x4038: 15 * 0x10001, 0x4050: 0x0800_07FE, 0x405C: 1 << 16, 0x40C0: 1 << 4}, SIZE_C_WDMA=1
    )
    assert (written(task, x)[: x.size].view(np.int8).reshape(16, 32) == x.T).all()


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_unpooling_repeats_each_pixel_whatever_its_type(dtype):
    x = small((3, 4, 16 // np.dtype(dtype).itemsize), dtype)
    task = elementwise((3, 8, x.shape[2]), dtype).replace(
        {0x4024: 8 << 4, 0x4038: 8 * 0x10001, 0x4050: 0x126, 0x500C: 3, 0x5014: 7, 0x5048: 0x1249},
        DPU_IN_PRECISION=1,
        DPU_RDMA_IN_PRECISION=1,
    )
    assert (unpack_features(written(task, x), (6, 8, x.shape[2]), dtype) == x.repeat(2, 0).repeat(2, 1)).all()


def test_the_write_dma_may_place_pixels_in_another_shape():
    x = small((3, 4, 8), np.float16)
    task = elementwise(x.shape).replace({0x4038: 0x10001, 0x405C: 3 << 16, 0x4058: 23, 0x40C0: 16 << 4})
    assert (written(task, x)[: 6 * 8 * 16].view(np.float16).reshape(6, 8, 8)[::2, ::2] == x).all()


def test_unaligned_output_has_no_gaps_and_may_keep_one_channel():
    x = small((2, 4, 8), np.int16, 100)
    task = elementwise(x.shape, "int16").replace(DPU_NONALIGN=1, DPU_SURF_LEN=4)
    assert (written(task.replace(OUT_PRECISION=0), x)[:65].view(np.int8) == [*x.ravel(), 0]).all()
    assert (written(task.replace(RGP_TYPE=3, DPU_SURF_LEN=1), x)[:18].view(np.int16) == [*x[..., 0].ravel(), 0]).all()
    assert rules(run([task], x, check=False)[0]) == ["unsupported"]


def test_fp16_that_is_called_int16_is_divided_as_it_is():
    x, y = small((1, 4, 8), np.float16), small((1, 4, 8), np.float16, seed=1) + np.float16(0.5)
    task = elementwise(x.shape, ew_cfg=0x100303C0).replace(DPU_IN_PRECISION=1, DPU_RDMA_IN_PRECISION=1, OUT_PRECISION=1)
    assert (unpack_features(written(task, x, y), x.shape, np.float16) == x / y).all()


def test_a_window_of_one_row_needs_no_feature_grains():
    assert rules(rknpu.lint(rknpu.Stream([convolution((8, 1, 32), 16).replace(FEATURE_GRAINS=0)]))) == []
