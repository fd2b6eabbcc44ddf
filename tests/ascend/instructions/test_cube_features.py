"""Bias, quantization, channel split and merge, and img2col of real filters."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

F16, F32, I8, I32 = np.float16, np.float32, np.int8, np.int32
VREQ8, REQ8, VDEQF16, DEQF16, VSHIFT, SHIFT, VQF322B8, QF322B8 = 8, 9, 10, 11, 12, 13, 23, 24
SIGNED = 1 << 46
OUTPUTS = [(F32, F32), (F32, I8), (I32, I8), (I32, np.uint8), (I32, F16), (I32, np.int16)]


def store(cube, out, source, n, stride, *, m=16, mode=0, relu=False, split=False, to_rows=True):
    return "copy_matrix_cc_to_gm", out, cube.l0c(source), 0, n, m, stride, m, 0, mode, relu, split, to_rows


def with_bias(cube, row, *, own_argument=False):
    """Calls that leave this row in all 16 rows of L0C, as the bias of a product of zeros."""
    kind, total = (I8, I32) if row.dtype == I32 else (F16, F32)
    a, b = np.zeros((2, 2048), kind)
    c, bias = (cube.l0c(total), [128]) if own_argument else (cube.l0c(total, 128 << 32), [])
    return [
        ("copy_cbuf_to_bt", 128, cube.l1(row), row.dtype == F16, 1, row.nbytes // 64, 0, 0),
        ("mad", c, cube.l0a(a), cube.l0b(b), *bias, 16, 16, row.size, 0, 0, True, False),
        ("set_nd_para", 1),
    ]


@pytest.fixture(scope="module")
def bench(cube):
    calls = [call for dtype in (F16, F32, I32) for call in with_bias(cube, np.zeros(32, dtype))]
    calls += with_bias(cube, np.zeros(32, F32), own_argument=True)
    calls += [store(cube, np.zeros(1, target), source, 0, 0) for source, target in OUTPUTS]
    calls += [(name, 0) for name in ("set_quant_pre", "set_fpc", "set_fmatrix", "set_padding", "set_l3d_rpt")]
    calls += [
        ("set_ctrl", 0),
        ("mad", cube.l0c(F32), cube.l0a(np.zeros(128, F32)), cube.l0b(np.zeros(128, F32)), *[0] * 7),
    ]
    calls += [("copy_cbuf_to_fbuf", 0, cube.l1(np.zeros(16, np.uint64)), 0, 0, 0, 0)]
    calls += [("img2colv2_cbuf_to_ca", cube.l0a(np.zeros(256, F16)), cube.l1(np.zeros(16, F16)), *[0] * 15)]
    cube.prepare(calls)
    return cube


def word(scale, *, offset=0, shift=1, flags=0):
    return int(F32(scale).view(np.uint32)) | shift - 1 << 32 | offset % 512 << 37 | flags


@pytest.mark.parametrize(("dtype", "own_argument"), [(F16, False), (F32, False), (F32, True)])
def test_mad_starts_from_a_row_of_the_bias_table(bench, rng, dtype, own_argument):
    row, out = rng.random(32).astype(dtype), np.zeros((16, 32), F32)
    bench.run(*with_bias(bench, row, own_argument=own_argument), store(bench, out, F32, 32, 32))
    np.testing.assert_array_equal(out, np.tile(row, (16, 1)))


@pytest.mark.parametrize(
    ("mode", "source", "target", "parameter", "expect"),
    [
        (REQ8, I32, I8, word(0.25, offset=-7, flags=SIGNED), lambda x: np.clip(np.rint(x / 4) - 7, -128, 127)),
        (REQ8, I32, np.uint8, word(0.25, offset=9), lambda x: np.clip(np.rint(x / 4) + 9, 0, 255)),
        (QF322B8, F32, I8, word(0.125, flags=SIGNED), lambda x: np.clip(np.rint(x / 8), -128, 127)),
        (DEQF16, I32, F16, word(1.5 + 2**-11), lambda x: x * 1.5),
        (DEQF16, I32, F16, word(3, shift=2, flags=1 << 36), lambda x: x // 4 * 3),
        (SHIFT, I32, np.int16, word(0, shift=3), lambda x: x // 8),
    ],
)
def test_the_fix_pipe_quantizes_by_one_parameter(bench, rng, mode, source, target, parameter, expect):
    row, out = rng.integers(-1000, 1000, 32).astype(source), np.zeros((16, 32), target)
    bench.run(*with_bias(bench, row), ("set_quant_pre", parameter), store(bench, out, source, 32, 32, mode=mode))
    np.testing.assert_array_equal(out[3], expect(row).astype(target))


def test_each_column_may_have_its_own_scale_after_a_relu(bench, rng):
    row, scales, out = rng.integers(-99, 99, 32).astype(I32), rng.integers(1, 9, 32) / 4, np.zeros((16, 32), F16)
    table = bench.l1(np.array([word(scale) for scale in scales], np.uint64))
    load = [("copy_cbuf_to_fbuf", 256, table, 1, 2, 0, 0), ("set_fpc", 2 << 8)]
    bench.run(*with_bias(bench, row), *load, store(bench, out, I32, 32, 32, mode=VDEQF16, relu=True))
    np.testing.assert_array_equal(out[3], np.maximum(row, 0) * scales)


@pytest.mark.parametrize("mode", [DEQF16, VDEQF16])
def test_quantization_needs_its_parameters(bench, mode):
    copy = store(bench, np.zeros((16, 16), F16), I32, 16, 16, mode=mode)
    assert bench.rules_broken(*with_bias(bench, np.zeros(16, I32)), copy) == ["ascend/register-unset"]


@pytest.mark.parametrize(("size", "broken"), [(224, []), (240, ["ascend/bt-overflow"])])
def test_the_bias_table_holds_a_kilobyte(bench, size, broken):
    assert bench.rules_broken(with_bias(bench, np.zeros(size, F32))[0]) == broken


@pytest.mark.parametrize(("start", "broken"), [(1920, []), (2048, ["ascend/fb-overflow"])])
def test_the_table_of_parameters_holds_two(bench, start, broken):
    assert bench.rules_broken(("copy_cbuf_to_fbuf", start, bench.l1(np.zeros(16, np.uint64)), 1, 1, 0, 0)) == broken


def test_columns_of_floats_split_and_columns_of_bytes_merge(bench):
    row, floats, bytes_ = np.arange(48, dtype=F32), np.zeros((6, 16, 8), F32), np.zeros(16 * 48, I8)
    bench.run(
        *with_bias(bench, row),
        ("set_quant_pre", word(1, flags=SIGNED)),
        store(bench, floats, F32, 48, 16, split=True, to_rows=False),
        store(bench, bytes_, F32, 48, 16, mode=QF322B8, to_rows=False),
    )
    np.testing.assert_array_equal(floats, np.broadcast_to(row.reshape(6, 1, 8), floats.shape))
    np.testing.assert_array_equal(bytes_, np.r_[np.tile(row[:32], 16), np.tile(row[32:], 16)])


@pytest.mark.parametrize(("away", "rounded"), [(0, np.rint), (1, lambda steps: np.floor(steps + 0.5))])
def test_hf32_keeps_eleven_bits_of_each_operand(bench, away, rounded):
    steps, out = 2048 + np.arange(128).reshape(16, 8) / 4, np.zeros((16, 8), F32)
    left, right = bench.l0a((steps / 2048).astype(F32)), bench.l0b(np.eye(16, 8, dtype=F32))
    multiply = ("mad", bench.l0c(F32), left, right, 16, 8, 8, 0, 0, False, True)
    bench.run(("set_ctrl", 1 << 46 | away << 47), multiply, ("set_nd_para", 1), store(bench, out, F32, 8, 8))
    np.testing.assert_array_equal(out, rounded(steps) / 2048)


def test_img2col_lays_out_the_patches_of_a_convolution(bench, rng):
    """A 9x7 map of 32 channels, padded, under a 3x2 filter with strides (2, 1) and dilations (1, 2)."""
    image = rng.integers(-8, 8, (2, 9, 7, 16)).astype(F16)
    padded = np.pad(image, [(0, 0), (1, 2), (3, 0), (0, 0)], constant_values=5)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, :, :, :, ::2]
    patches = windows.transpose(1, 2, 0, 4, 5, 3).reshape(40, 192)
    identity = np.eye(112, dtype=F16).reshape(112, 7, 16).swapaxes(0, 1).copy()
    left, out = bench.l0c(F16)._replace(memory="ca"), np.zeros((32, 112), F32)
    bench.run(
        ("set_fmatrix", 7 | 9 << 16 | 3 << 32 | 1 << 48 | 2 << 56),
        ("set_padding", int(F16(5).view(np.uint16))),
        ("set_l3d_rpt", 1 << 16),
        ("img2colv2_cbuf_to_ca", left, bench.l1(image), 112, 32, 48, 5, 1, 2, 2, 3, 2, 1, 0, 0, 0, 0, 32),
        ("mad", bench.l0c(F32), left, bench.l0b(identity), 32, 112, 112, 0, 0, False, True),
        ("set_nd_para", 1),
        store(bench, out, F32, 112, 112, m=32),
    )
    np.testing.assert_array_equal(out, patches[5:37, 48:160])
