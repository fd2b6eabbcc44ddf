import numpy as np
import pytest

UNTOUCHED = 0xEE


def untouched(size, dtype=np.uint8):
    return np.full(size, UNTOUCHED, dtype)


@pytest.mark.parametrize("route", ["gm_to_ubuf", "ubuf_to_gm", "ubuf_to_ubuf", "gm_to_cbuf", "cbuf_to_gm"])
@pytest.mark.parametrize(
    ("bursts", "blocks", "src_gap", "dst_gap"), [(1, 5, 9, 9), (4, 2, 3, 1), (3, 1, 0, 2), (0, 1, 0, 0)]
)
def test_bursts_skip_their_gaps_on_each_side(vector, cube, rng, route, bursts, blocks, src_gap, dst_gap):
    bench = cube if "cbuf" in route else vector
    place = {"gm": lambda array: array, "ubuf": bench.ub, "cbuf": bench.l1}
    source, target = route.split("_to_")
    src, dst = rng.integers(0, 200, (20, 32), np.uint8), untouched((20, 32))
    expected = dst.copy()
    for burst in range(bursts):
        for block in range(blocks):
            expected[burst * (blocks + dst_gap) + block] = src[burst * (blocks + src_gap) + block]

    bench.run((f"copy_{route}", place[target](dst), place[source](src), 0, bursts, blocks, src_gap, dst_gap))

    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_a_padded_copy_surrounds_each_row_with_the_pad_value_up_to_a_whole_block(vector, rng, dtype):
    size = np.dtype(dtype).itemsize
    rows, length, left, right, skipped = 3, 11, 2, 3, 5
    per_block = 32 // size
    padded = -(-(left + length + right) // per_block) * per_block
    src, dst = rng.integers(0, 70, (rows, length + skipped), dtype), untouched((rows, padded + per_block), dtype)
    expected = dst.copy()
    expected[:, :padded] = 77
    expected[:, left : left + length] = src[:, :length]

    vector.run(
        ("set_mov_pad_val", 77),
        (
            f"copy_gm_to_ubuf_align_b{8 * size}",
            vector.ub(dst),
            src,
            0,
            rows,
            length * size,
            left,
            right,
            skipped * size,
            1,
        ),
    )

    np.testing.assert_array_equal(dst, expected)


def test_the_rest_of_a_ragged_rows_block_is_undefined_unless_padding_was_asked_for(vector):
    def load(right_padding):
        src, dst = np.arange(5, dtype=np.float32), np.zeros(8, np.float32)
        copy = ("copy_gm_to_ubuf_align_b32", vector.ub(dst), src, 0, 1, src.nbytes, 0, right_padding, 0, 0)
        return vector.rules_broken(("set_mov_pad_val", 0), copy)

    assert load(right_padding=0) == ["ascend/uninitialized-output"]
    assert load(right_padding=3) == []


def test_a_ragged_store_writes_only_its_own_bytes(vector, rng):
    src, dst = rng.integers(0, 200, (3, 48), np.uint16), untouched((3, 23), np.uint16)
    expected = dst.copy()
    expected[:, :19] = src[:, :19]

    vector.run(("copy_ubuf_to_gm_align_b16", dst, vector.ub(src), 0, 3, 19 * 2, 0, 0, 1, 4 * 2))

    np.testing.assert_array_equal(dst, expected)


@pytest.mark.parametrize(("suffix", "dtype"), [("b8", np.uint8), ("b16", np.uint16), ("b32s", np.uint32)])
def test_nd2nz_gathers_columns_of_blocks_and_fills_the_last_with_zeros(cube, rng, suffix, dtype):
    per_block = 32 // np.dtype(dtype).itemsize
    matrices, rows, columns, column_height = 2, 5, 2 * per_block + 3, 16
    src = rng.integers(1, 200, (matrices, rows + 1, columns + 4), dtype)
    dst = untouched((matrices, 3, column_height, per_block), dtype)
    expected = dst.copy()
    expected[:, :, :rows] = 0
    for matrix, row, column in np.ndindex(matrices, rows, columns):
        expected[matrix, column // per_block, row, column % per_block] = src[matrix, row, column]

    shape, src_strides = (matrices, rows, columns), (src[0].size, src.shape[2])
    dst_strides = (column_height, 1, dst[0].size)
    cube.run((f"copy_gm_to_cbuf_multi_nd2nz_{suffix}", cube.l1(dst), src, 0, *shape, *src_strides, *dst_strides))

    np.testing.assert_array_equal(dst, expected)


def test_more_bursts_than_the_field_holds_are_refused(vector):
    def copy(bursts):
        src, dst = np.zeros((4096, 32), np.uint8), np.zeros((4096, 32), np.uint8)
        return vector.rules_broken(("copy_gm_to_ubuf", vector.ub(dst), src, 0, bursts, 1, 0, 0))

    assert copy(4096) == ["ascend/parameter-range"]
    assert copy(4095) == []


HALF_AN_ELEMENT = """
__global__ __aicore__ void kernel(__gm__ uint8_t* out, int which, int size) {
    auto src = (__ubuf__ uint16_t*)0, dst = (__ubuf__ uint16_t*)256;
    for (int at = 0; at < 3; at++) ((__ubuf__ uint8_t*)src)[at] = at + 1;
    pipe_barrier(PIPE_ALL);
    if (which == 1) set_vector_mask(0, 0b1011);
    if (which < 2) vcopy(dst, src, 1, 1, 1, 8, 8);
    if (which == 2) copy_ubuf_to_ubuf(dst, src, 0, 1, 1, 0, 0);
    if (which == 3) vand(dst, src, src, 1, 1, 1, 1, 8, 8, 8);
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm_align_b8(out, (__ubuf__ uint8_t*)dst, 0, 1, size, 0, 0, 0, 0);
}
"""


@pytest.mark.parametrize("which", range(4), ids=["vcopy", "vcopy with gaps", "copy_ubuf_to_ubuf", "vand"])
def test_copies_and_logic_on_wider_elements_keep_track_of_each_byte(build, which):
    kernel, out = build(HALF_AN_ELEMENT), np.zeros(4, np.uint8)
    kernel.launch(out, which, 3, check="strict")
    assert out.tolist() == [1, 2, 3, 0]
    (finding,) = kernel.launch(out, which, 4, check=False).findings
    assert finding.rule == "ascend/uninitialized-output"
