"""mad, the loads that feed it and the FIX pipe. L0A and L0B can be seen only through a product."""

import ml_dtypes
import numpy as np
import pytest

BFLOAT16 = ml_dtypes.bfloat16
UNTOUCHED = -77
NO_QUANT, F32_TO_F16, F32_TO_BF16 = 0, 1, 16


def small(rng, shape, dtype):
    """Whole numbers that fit in four bits, so that every product and sum is exact."""
    return rng.integers(-8, 8, shape).astype(dtype)


def tiles(matrix):
    """[row of fractals, column of fractals, 16, one block], padded with ones, which a right answer never uses."""
    width = 32 // matrix.itemsize
    padded = np.pad(matrix, [(0, -len(matrix) % 16), (0, -matrix.shape[1] % width)], constant_values=1)
    return padded.reshape(len(padded) // 16, 16, -1, width).swapaxes(1, 2).copy()


def by_columns(matrix):
    """Columns of fractals one after another: how L1 holds a matrix, and how L0B holds the transpose of one."""
    return tiles(matrix).swapaxes(0, 1).copy()


def accumulator(dtype):
    return np.int32 if np.dtype(dtype).kind in "iu" else np.float32


def mad(cube, left, right, m, k, n, *, name="mad", from_zero=True, align_k=False, address=0):
    operands = cube.l0c(accumulator(left.dtype), address), cube.l0a(left), cube.l0b(right)
    return name, *operands, m, k, n, 0, align_k, False, from_zero


def store(cube, out, m, n, dst_stride, *, quant=NO_QUANT, relu=False, to_rows=True):
    source = cube.l0c(accumulator(out.dtype))
    return "copy_matrix_cc_to_gm", out, source, 0, n, m, dst_stride, m + -m % 16, 0, quant, relu, False, to_rows


def result(cube, m, n, *calls):
    out = np.zeros((m, n), calls[-1][1].dtype)
    cube.run(*calls, ("set_nd_para", 1), store(cube, out, m, n, n))
    return out


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32, np.int8])
@pytest.mark.parametrize(("m", "k", "n"), [(16, 32, 16), (48, 96, 32), (17, 41, 35), (2, 1, 1)])
def test_mad_multiplies_matrices_of_any_size(cube, rng, dtype, m, k, n):
    a, b = small(rng, (m, k), dtype), small(rng, (k, n), dtype)
    out = result(cube, m, n, mad(cube, tiles(a), by_columns(b.T), m, k, n))
    np.testing.assert_array_equal(out, product(a, b))


@pytest.mark.parametrize(("m", "k", "n"), [(16, 64, 16), (20, 150, 33)])
def test_mad_s4_takes_the_even_k_from_the_low_nibble(cube, rng, m, k, n):
    def packed(matrix):
        return (matrix[:, 0::2] % 16 + matrix[:, 1::2] % 16 * 16).astype(np.uint8)

    a, b = small(rng, (m, k), int), small(rng, (k, n), int)
    out = result(cube, m, n, mad(cube, tiles(packed(a)), by_columns(packed(b.T)), m, k, n, name="mad_s4"))
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_mad_adds_to_l0c_unless_told_to_start_from_zero(cube, rng, dtype):
    a, b = small(rng, (3, 20, 32), dtype), small(rng, (3, 32, 24), dtype)
    calls = [mad(cube, tiles(a[i]), by_columns(b[i].T), 20, 32, 24, from_zero=i < 2) for i in range(3)]
    np.testing.assert_array_equal(result(cube, 20, 24, *calls), product(a[1], b[1]) + product(a[2], b[2]))


def test_a_long_int8_product_stays_exact_beyond_what_a_float_holds(cube):
    a, b = np.full((16, 2047), 127, np.int8), np.full((2047, 16), 127, np.int8)
    out = result(cube, 16, 16, mad(cube, tiles(a), by_columns(b.T), 16, 2047, 16))
    assert set(out.flat) == {127 * 127 * 2047}


def test_with_one_row_the_left_operand_is_a_plain_vector(cube, rng):
    row, b = small(rng, 256, np.float16), small(rng, (100, 40), np.float16)
    out = result(cube, 1, 40, mad(cube, row, by_columns(b.T), 1, 100, 40))
    np.testing.assert_array_equal(out[0], product(row[:100], b))


def test_float_rows_can_be_padded_to_sixteen_instead_of_eight(cube, rng):
    a, b = small(rng, (32, 32), np.float32), small(rng, (20, 16), np.float32)
    out = result(cube, 32, 16, mad(cube, tiles(a), by_columns(b.T), 32, 20, 16, align_k=True))
    np.testing.assert_array_equal(out, product(a[:, :20], b))


def loaded(cube, side, shape, dtype, loads):
    """The [m, k] or [n, k] matrix that `loads(dst)` leave in L0A or L0B, found by multiplying with the identity."""
    (rows, k), identity = shape, np.eye(shape[1]).astype(dtype)
    dst = tiles(np.zeros(shape, dtype))
    if side == "ca":
        return result(cube, rows, k, *loads(cube.l0a(dst)), mad(cube, dst, by_columns(identity), rows, k, k))
    return result(cube, k, rows, *loads(cube.l0b(dst)), mad(cube, tiles(identity), dst, k, k, rows)).T


both_sides = pytest.mark.parametrize("side", ["ca", "cb"])


@both_sides
@pytest.mark.parametrize("transpose", [False, True])
def test_a_load_picks_fractals_by_stride_and_can_transpose_each(cube, rng, side, transpose):
    src = small(rng, (6, 16, 16), np.float16)
    first, second = (fractal.T if transpose else fractal for fractal in src[[1, 4]])

    def loads(dst):
        return [(f"load_cbuf_to_{side}", dst, cube.l1(src), 1, 2, 3, 1, 0, transpose, False)]

    expected = np.hstack([first, np.zeros((16, 16)), second])
    np.testing.assert_array_equal(loaded(cube, side, (16, 48), np.float16, loads), expected)


@both_sides
@pytest.mark.parametrize(("dtype", "size"), [(np.int8, 32), (np.float16, 16), (np.float32, 16)])
def test_a_transposing_load_turns_a_square_of_one_or_two_fractals(cube, rng, side, dtype, size):
    squares = small(rng, (2, size, size), dtype)
    src = np.stack([tiles(square) for square in squares])

    def loads(dst):
        return [(f"load_cbuf_to_{side}_transpose", dst, cube.l1(src), 1, 1, 1, 0, False, 0)]

    np.testing.assert_array_equal(loaded(cube, side, (size, size), dtype, loads), squares[1].T)


@pytest.mark.parametrize(("side", "transpose"), [("ca", False), ("ca", True), ("cb", True)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_img2col_with_a_1x1_filter_cuts_a_window_out_of_l1(cube, rng, side, transpose, dtype):
    matrix = small(rng, (64, 80), dtype)
    window, src = matrix[16:48, 32:80], by_columns(matrix)
    expected = window.T if transpose else window

    def loads(dst):
        cut = (f"img2colv2_cbuf_to_{side}", dst, cube.l1(src), 48, 32, 32, 16, *[1] * 6, 0, 0, transpose, False, 80)
        return [("set_fmatrix", 1 << 16 | 64), cut]

    np.testing.assert_array_equal(loaded(cube, side, expected.shape, dtype, loads), expected)


def test_a_fill_of_l1_skips_its_gaps(cube):
    dst = np.zeros((3, 5, 16), np.float16)
    expected = dst.copy()
    expected[:, :2] = 1.5
    cube.run(("create_cbuf_matrix", cube.l1(dst), 3 | 2 << 16 | 3 << 32, 1.5))
    np.testing.assert_array_equal(dst, expected)


@pytest.fixture
def in_l0c(cube, rng):
    """A 20x40 matrix of arbitrary floats, and the call that leaves it in L0C."""
    matrix = rng.normal(0, 100, (20, 40)).astype(np.float32)
    return matrix, mad(cube, tiles(matrix), by_columns(np.eye(40, dtype=np.float32)), 20, 40, 40)


@pytest.mark.parametrize(
    ("quant", "dtype"), [(NO_QUANT, np.float32), (F32_TO_F16, np.float16), (F32_TO_BF16, BFLOAT16)]
)
@pytest.mark.parametrize("relu", [False, True])
def test_the_fix_pipe_narrows_and_rectifies_rows_and_leaves_their_margins(cube, in_l0c, quant, dtype, relu):
    matrix, fill = in_l0c
    out = np.full((20, 50), UNTOUCHED, dtype)
    expected = out.copy()
    expected[:19, :37] = (matrix.clip(min=0) if relu else matrix)[:19, :37]
    cube.run(fill, ("set_nd_para", 1), store(cube, out, 19, 37, 50, quant=quant, relu=relu))
    np.testing.assert_array_equal(out, expected)


def test_the_fix_pipe_can_keep_columns_of_sixteen(cube, in_l0c):
    matrix, fill = in_l0c
    out = np.full((2, 24, 16), UNTOUCHED, np.float32)
    expected = out.copy()
    expected[:, :20] = matrix[:, :16], matrix[:, 16:32]
    cube.run(fill, store(cube, out, 20, 32, out[0].nbytes // 32, to_rows=False))
    np.testing.assert_array_equal(out, expected)


def test_two_packed_words_say_the_same_as_the_separate_fields(cube, in_l0c):
    matrix, fill = in_l0c
    out = np.zeros((20, 40), np.float16)
    sizes, options = 40 << 4 | 20 << 16 | 40 << 32, 32 | F32_TO_F16 << 34 | 1 << 39 | 1 << 43
    cube.run(fill, ("set_nd_para", 1), ("copy_matrix_cc_to_gm", out, cube.l0c(np.float32), sizes, options))
    np.testing.assert_array_equal(out, matrix.clip(min=0).astype(np.float16))


def test_one_store_can_write_several_matrices(cube, rng):
    a, b = small(rng, (2, 16, 16), np.float16), small(rng, (16, 16), np.float16)
    out = np.zeros((2, 17, 16), np.float32)
    products = [mad(cube, tiles(a[i]), by_columns(b.T), 16, 16, 16, address=i * 2048) for i in range(2)]
    cube.run(*products, ("set_nd_para", 2 | 2 << 16 | out[0].size << 32), store(cube, out, 16, 16, 16))
    np.testing.assert_array_equal(out[:, :16], product(a, b))


def test_rows_cannot_be_stored_before_their_layout_is_set(cube, in_l0c):
    call = store(cube, np.zeros((20, 40), np.float32), 20, 40, 40)
    assert cube.rules_broken(in_l0c[1], call) == ["ascend/register-unset"]
