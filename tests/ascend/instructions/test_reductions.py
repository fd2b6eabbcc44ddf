import numpy as np
import pytest

REPEATS = 4
UNTOUCHED = 99
VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX = range(4)
GROUPS = {"vcadd": 256, "vcgadd": 32, "vcgmax": 32, "vcgmin": 32, "vcpadd": None}
"""The bytes that make one result. None stands for two elements."""

both_floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])


def rows(rng, dtype):
    """Small whole numbers: any order of summing is exact, and extremes occur more than once."""
    return rng.integers(-9, 10, (REPEATS, 256 // np.dtype(dtype).itemsize)).astype(dtype)


def reduce(bench, name, dst, src, dst_stride=1, *more):
    return name, bench.ub(dst), bench.ub(src), REPEATS, dst_stride, 1, 8, *more


def first_lanes(count):
    return "set_vector_mask", *divmod(2**count - 1, 2**64)


@both_floats
@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("lanes", [64, 37])
def test_each_group_with_an_active_lane_gives_one_result(vector, rng, dtype, name, lanes):
    src = rows(rng, dtype)
    group = GROUPS[name] // src.itemsize if GROUPS[name] else 2
    results = src.shape[1] // group
    dst = np.full((16, results), UNTOUCHED, dtype)
    expected, combine = dst.copy(), {"add": sum, "max": max, "min": min}[name[-3:]]
    for repeat, row in enumerate(src[:, :lanes].tolist()):
        for start in range(0, lanes, group):
            expected[2 * repeat, start // group] = combine(row[start : start + group])

    vector.run(first_lanes(lanes), reduce(vector, name, dst, src, 2))

    np.testing.assert_array_equal(dst, expected)


@both_floats
@pytest.mark.parametrize(("name", "pick"), [("vcmax", max), ("vcmin", min)])
def test_an_extreme_comes_with_the_index_of_its_first_lane_in_the_order_asked(vector, rng, dtype, name, pick):
    src, lanes = rows(rng, dtype), 50
    src[:, lanes:] *= 100
    values = [pick(row) for row in src[:, :lanes].tolist()]
    indices = [row.index(value) for row, value in zip(src.tolist(), values, strict=True)]
    outputs = [np.zeros(16, dtype) for _ in range(4)]

    vector.run(first_lanes(lanes), *(reduce(vector, name, dst, src, 1, order) for order, dst in enumerate(outputs)))

    for order, value_at, index_at in ((VALUE_INDEX, 0, 1), (INDEX_VALUE, 1, 0)):
        pairs = outputs[order].reshape(-1, 2)[:REPEATS]
        assert pairs[:, value_at].tolist() == values
        assert pairs.view(f"u{src.itemsize}")[:, index_at].tolist() == indices
    assert outputs[ONLY_VALUE][:REPEATS].tolist() == values
    assert outputs[ONLY_INDEX].view(np.uint32)[:REPEATS].tolist() == indices


def test_in_count_mode_the_last_repeat_sums_only_what_is_left(vector, rng):
    src, dst = rows(rng, np.float32), np.full(8, UNTOUCHED, np.float32)
    vector.run(("set_mask_count",), ("set_vector_mask", 0, 64 + 10), reduce(vector, "vcadd", dst, src))
    assert dst.tolist() == [src[0].sum(), src[1, :10].sum()] + [UNTOUCHED] * 6


def test_a_sum_adds_neighbours_first(vector):
    """From left to right, each 1 would be lost against 2048. As a tree, the last two survive as a pair."""
    src, dst = np.zeros((REPEATS, 128), np.float16), np.zeros(16, np.float16)
    src[0, :4] = 2048, 1, 1, 1
    vector.run(reduce(vector, "vcadd", dst, src))
    assert dst[0] == 2050
