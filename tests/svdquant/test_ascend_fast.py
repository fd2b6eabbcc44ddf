from functools import partialmethod

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from svdquant.definitions import product

import chipless
from chipless.ascend import Kernel
from chipless.svdquant import ascend_fast, ascend_model, gemm_w4a4
from chipless.svdquant.operands import Operands, random_operands


def assert_matches(result, operands):
    expected = product(**vars(operands))
    assert (result.dtype, result.shape) == (np.float16, expected.shape)
    assert np.abs(result - expected).max(initial=0) <= 2e-3 * np.abs(expected).max(initial=0)


@settings(max_examples=15)
@given(st.integers(1, 270), st.integers(1, 20), st.integers(1, 36), st.integers(0, 70), st.booleans())
@example(1, 1, 1, 0, False)
@example(1, 1, 21, 0, True)
@example(21 * 128 + 1, 1, 9, 3, True)  # More tiles than cores.
@example(0, 1, 1, 1, True)
def test_any_shape_matches_the_definition_with_no_finding(m, n, blocks, rank, with_bias):
    given = vars(random_operands(m, 16 * n, 64 * blocks, rank)) | ({} if with_bias else {"bias": None})
    assert_matches(gemm_w4a4(**given, backend="ascend-fast"), Operands(**given))


def test_it_is_estimated_at_under_two_fifths_of_the_baseline_which_is_near_its_measurement(monkeypatch):
    """The measurement is the profile of svdquant-kernels' W4A4 on a 910B3, in a loop."""
    monkeypatch.setattr(Kernel, "launch", partialmethod(Kernel.launch, warm_l2=True))
    operands = random_operands(2048, 256, 2048, 32)
    (_, slow), (result, fast) = (each.launch(operands, each.SOURCE, "strict") for each in (ascend_model, ascend_fast))
    assert_matches(result, operands)
    assert fast.timing.microseconds <= 0.4 * slow.timing.microseconds
    assert slow.timing.microseconds == pytest.approx(57, rel=0.15)
    on_cores = slow.timing.microseconds - slow.timing.launch_microseconds
    for pipe, share in {"aic_fixpipe_ratio": 0.496, "aiv_vec_ratio": 0.621, "aiv_mte2_ratio": 0.246}.items():
        assert slow.timing.utilization[pipe] * on_cores == pytest.approx(share * 53.35, rel=0.2)


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"wcscales": np.full(16, 2, np.float16)}, "wcscales"),
        ({"act_unsigned": True}, "unsigned"),
        ({"ascales": np.full((1, 4), 9000, np.float16), "wscales": np.full((1, 16), 1e-4, np.float16)}, "above 8188"),
    ],
)
def test_the_baseline_takes_what_float16_cannot_hold(change, obstacle):
    given = vars(random_operands(4, 16, 64, 4)) | change
    assert_matches(gemm_w4a4(**given, backend="ascend-fast"), Operands(**given))
    with pytest.raises(chipless.InputError, match=obstacle):
        ascend_fast.launch(Operands(**given), ascend_fast.SOURCE, check=True)
