import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipless
from chipless import rknpu

TYPES = st.sampled_from([np.int8, np.int16, np.float16])
SIZES = st.integers(1, 70)


def numbered(shape, dtype):
    return np.random.default_rng(0).integers(1, 127, shape).astype(dtype)


@settings(max_examples=40)
@given(st.integers(1, 5), st.integers(1, 5), SIZES, st.sampled_from([np.int8, np.float16, np.float32]))
def test_a_channel_lies_in_its_surface_at_its_pixel(height, width, channels, dtype):
    values = numbered((height, width, channels), dtype)
    packed, lanes = rknpu.pack_features(values), 16 // values.itemsize
    y, x, c = np.indices(values.shape)
    assert (packed[(c // lanes * height * width + y * width + x) * lanes + c % lanes] == values).all()
    assert np.count_nonzero(packed) == values.size
    assert (rknpu.unpack_features(packed.view(np.uint8), values.shape, dtype) == values).all()


@settings(max_examples=40)
@given(SIZES, SIZES, st.integers(1, 3), TYPES)
def test_weights_go_by_group_then_block_then_tap_then_kernel(kernels, channels, window, dtype):
    weights = numbered((kernels, channels, window, window), dtype)
    group = 32 // weights.itemsize
    padded = np.pad(weights, [(0, 0), (0, -channels % (group // 2)), (0, 0), (0, 0)])
    pieces = [
        padded[k : k + group, c : c + 32, y, x].ravel()
        for k in range(0, kernels, group)
        for c in range(0, padded.shape[1], 32)
        for y, x in np.ndindex(window, window)
    ]
    assert (rknpu.pack_weights(weights) == np.concatenate(pieces)).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rknpu.pack_features(np.ones((2, 2))), "not float64"),
        (lambda: rknpu.pack_features(np.ones(4, np.int8)), "2 or 3 dimensions"),
        (lambda: rknpu.pack_features([[1], [1, 2]]), "not an array"),
        (lambda: rknpu.pack_weights(np.ones((2, 2), np.float32)), "not float32"),
        (lambda: rknpu.unpack_features(np.ones(4, np.int8), (2, 2)), "take 32 bytes"),
        (lambda: rknpu.unpack_features(np.ones(64, np.int8), (2, -2)), "shape must be"),
    ],
)
def test_bad_arrays_are_refused(call, words):
    with pytest.raises(chipless.InputError, match=words):
        call()
