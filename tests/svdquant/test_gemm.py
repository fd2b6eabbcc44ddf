import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipless
from chipless.svdquant import ascend_model, gemm_w4a4
from chipless.svdquant.operands import random_operands

BACKENDS = ["reference", "ascend-model"]


def dequantized(packed, scales):
    nibbles = (
        np.stack([packed % 16, packed // 16], axis=-1).reshape(len(packed), 2 * packed.shape[1]).astype(np.float64)
    )
    return np.where(nibbles > 7, nibbles - 16, nibbles) * np.repeat(scales.T, 64, axis=1)


def by_definition(act, wgt, ascales, wscales, lora_act_in, lora_up, bias, wcscales):
    total = dequantized(act, ascales) @ dequantized(wgt, wscales).T + lora_act_in.astype(np.float64) @ lora_up.T
    return total * (1 if wcscales is None else wcscales) + (0 if bias is None else bias)


def assert_matches(operands, backend):
    """The Ascend back end raises on any finding, warnings included."""
    result, expected = gemm_w4a4(**operands, backend=backend), by_definition(**operands)
    assert (result.dtype, result.shape) == (np.float16, expected.shape)
    assert np.abs(result - expected).max(initial=0) <= 2e-3 * np.abs(expected).max(initial=0)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "shape",
    [
        (2048, 256, 2048, 32),
        *((m, 256, 2048, 32) for m in (1, 17, 130)),
        (700, 1040, 64, 128),  # More tiles than cores.
        (0, 16, 64, 4),
        (3, 16, 0, 0),
    ],
    ids=str,
)
def test_each_back_end_matches_the_definition(backend, shape):
    assert_matches(vars(random_operands(*shape)), backend)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=25)
@given(st.integers(1, 270), st.integers(1, 34), st.integers(1, 10), st.integers(0, 128), st.booleans(), st.booleans())
def test_any_shape_with_or_without_bias_and_channel_scales(backend, m, n, k, rank, with_bias, with_scales):
    operands = vars(random_operands(m, 16 * n, 64 * k, rank))
    scales = np.linspace(-2, 2, 16 * n).astype(np.float16)
    optional = {"bias": operands["bias"] if with_bias else None, "wcscales": scales if with_scales else None}
    assert_matches(operands | optional, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_strided_inputs_and_low_rank_values_beyond_float16(backend):
    operands = vars(random_operands(20, 32, 128, 8))
    operands["lora_act_in"] = np.asfortranarray(operands["lora_act_in"] * 1e6)
    operands["lora_up"] = (operands["lora_up"] / 1000).astype(np.float16)
    assert_matches(operands, backend)


def test_tensors_give_a_tensor():
    torch = pytest.importorskip("torch")
    operands = vars(random_operands(4, 16, 64, 4))
    tensors = {name: torch.from_numpy(array) for name, array in operands.items() if array is not None}
    assert torch.equal(gemm_w4a4(**tensors), torch.from_numpy(gemm_w4a4(**operands)))


@pytest.mark.parametrize(
    "flag",
    [
        *(
            "PIPE_MTE2, PIPE_MTE1",
            "PIPE_MTE1, PIPE_MTE2",
            "PIPE_MTE1, PIPE_M,",
            "PIPE_M, PIPE_MTE1",
            "PIPE_M, PIPE_FIX",
        ),
        *("PIPE_FIX, PIPE_M", "PIPE_MTE2, PIPE_V", "PIPE_V, PIPE_MTE2", "PIPE_V, PIPE_MTE3", "PIPE_MTE3, PIPE_V"),
        *("(SLOT_FULL)", "(SLOT_FREE)"),
    ],
)
def test_the_kernel_needs_every_flag_that_it_has(flag, tmp_path):
    lines = ascend_model.SOURCE.read_text().split("\n")
    (tmp_path / "cut.cpp").write_text("\n".join(line for line in lines if flag not in line))
    shape = (21 * 128, 16, 64, 128) if "MTE3" in flag else (16, 16, 640, 128)
    _, report = ascend_model.launch(random_operands(*shape), tmp_path / "cut.cpp", check=False)
    assert "race" in {finding.kind for finding in report.findings if finding.severity == "error"}


@pytest.mark.parametrize(
    ("shape", "change", "message"),
    [
        ((4, 16, 64, 4), {"backend": "gpu"}, "backend must be one of"),
        ((4, 16, 64, 4), {"act": np.zeros((4, 24), np.uint8)}, "K must be a multiple of 64"),
        ((4, 16, 64, 4), {"act": np.zeros(32, np.uint8)}, "act must be a matrix"),
        ((4, 16, 64, 4), {"wgt": None}, "wgt must be a NumPy array"),
        ((4, 16, 128, 4), {"ascales": np.zeros((4, 2), np.float16)}, r"ascales must have shape \[K/64, M\] = \(2, 4\)"),
        ((4, 16, 64, 4), {"bias": np.zeros(16, np.float32)}, "bias must hold float16, not float32"),
        ((4, 24, 64, 4), {}, "N to be a multiple of 16"),
        ((4, 16, 64, 129), {}, "rank of at most 128"),
        ((1, 16, 131072, 0), {}, "K to be at most 131008"),
    ],
)
def test_operands_outside_the_contract_are_refused_by_name(shape, change, message):
    with pytest.raises(chipless.InputError, match=message):
        gemm_w4a4(**vars(random_operands(*shape)) | change)
