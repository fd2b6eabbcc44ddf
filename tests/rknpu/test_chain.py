import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipless
from chipless import rknpu

ATTENTION = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rknpu" / "attention.py"))
HALF, BYTES = np.ones((4, 8), np.float16), np.ones((4, 8), np.int8)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float16)


def integers(*shape, dtype=np.int8, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, shape).astype(dtype)


def computed(build):
    chain = rknpu.Chain()
    build(chain)
    assert chain.submit().findings == []
    return chain.output


def silu(x):
    return x / (1 + np.exp(-x.astype(np.float64)))


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 130), st.integers(1, 70))
def test_a_matmul_of_any_shape_matches_numpy(m, k, n):
    for dtype in (np.int8, np.int16):
        a, b = integers(m, k, dtype=dtype), integers(k, n, dtype=dtype, seed=1)
        assert (computed(lambda chain: chain.matmul(a, b)) == a.astype(np.int64) @ b).all()  # noqa: B023
    a, b = normal(m, k), normal(k, n, seed=1)
    for dtype, tolerance in ((np.float32, 1e-5), (np.float16, 1e-3)):
        out = computed(lambda chain: chain.matmul(a, b, dtype, scale=0.5))  # noqa: B023
        assert out.dtype == dtype
        np.testing.assert_allclose(out, a.astype(np.float64) @ b / 2, rtol=tolerance, atol=1e-5)


@pytest.mark.parametrize(("m", "k"), [(2500, 8), (300, 1024), (9, 8192)])
def test_rows_are_split_to_fit_cbuf(m, k):
    chain, a, b = rknpu.Chain(), normal(m, k), normal(k, 20, seed=1)
    chain.matmul(a, b, np.float32)
    assert chain.submit().findings == []
    assert len(chain.tasks) > 1
    np.testing.assert_allclose(chain.output, a.astype(np.float64) @ b, atol=1e-3)


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "maximum", "minimum"])
@pytest.mark.parametrize("shape", [(1100, 20), (20,), (1100, 1), ()], ids=["matrix", "columns", "rows", "number"])
def test_an_operand_is_broadcast_as_in_numpy(name, shape):
    x, y = normal(1100, 20), abs(normal(*shape, seed=1)) + np.float16(0.5) if shape else 1.5
    assert (computed(lambda chain: getattr(chain, name)(x, y)) == getattr(np, name)(x, y)).all()


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_integers_are_scaled_rounded_and_saturated(dtype):
    x, y, limits = integers(5, 40, dtype=dtype), integers(5, 40, dtype=dtype, seed=1), np.iinfo(dtype)
    expected = np.clip(np.rint(x.astype(np.int64) * y / 64), limits.min, limits.max)
    assert (computed(lambda chain: chain.multiply(x, y, scale=1 / 64)) == expected).all()


def test_an_int8_matmul_feeds_silu_through_int16():
    a, b, step = integers(8, 64), integers(64, 32, seed=1), 1 / 2048
    out = computed(lambda chain: chain.silu(chain.matmul(a, b, np.int16, scale=1 / 8), step))
    gate = a.astype(np.int64) @ b / 8 * step
    assert (out.dtype, gate.min() < -5, gate.max() > 5) == (np.int16, True, True)
    np.testing.assert_allclose(out * step, silu(gate), atol=2e-3)


def test_silu_holds_beyond_its_table():
    x = np.linspace(-100, 100, 4000).astype(np.float16).reshape(40, 100)
    np.testing.assert_allclose(computed(lambda chain: chain.silu(x)), silu(x), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("upper", "floor"), [(1, 1e-5), (8, 4e-3)])
def test_exp_keeps_its_small_values(upper, floor):
    x = np.linspace(-40, upper, 4000).astype(np.float16).reshape(40, 100)
    out = computed(lambda chain: chain.exp(x, upper=upper))
    np.testing.assert_allclose(out, np.exp(x.astype(np.float64)), rtol=2e-3, atol=floor)


@pytest.mark.parametrize("shape", [(1, 1), (13, 45), (1030, 9)])
def test_rows_are_reduced_without_their_padding(shape):
    x = -abs(normal(*shape)) - np.float16(1)
    assert (computed(lambda chain: chain.row_max(x)) == x.max(1, keepdims=True)).all()
    sums = computed(lambda chain: chain.row_sum(chain.divide(x, x)))
    assert (sums == shape[1]).all()


@pytest.mark.parametrize("depth", [32, 64, 128, 20])
@pytest.mark.parametrize(("queries", "keys"), [(1, 32), (3, 512), (37, 100), (256, 33), (256, 512)])
@pytest.mark.parametrize("reach", [3, 30])
def test_attention_matches_numpy(queries, keys, depth, reach):
    q, k, v = normal(queries, depth), normal(keys, depth, seed=1), normal(keys, depth, seed=2)
    q *= reach / np.abs(q.astype(np.float64) @ k.T.astype(np.float64) / depth**0.5).max()
    chain = rknpu.attention(q, k, v)
    assert chain.submit().findings == []
    assert np.abs(chain.output - ATTENTION["reference"](q, k, v)).max() < 1e-2


@pytest.mark.parametrize(
    "logits",
    [
        np.linspace(29.9, 30, 512),
        np.linspace(-30, -29, 512),
        np.r_[30, 29.99, np.full(510, -30)],
        np.r_[30, np.full(511, 18.9)],
    ],
    ids=["all high", "all low", "a near tie", "a long faint tail"],
)
def test_attention_survives_the_rows_that_fp16_makes_hard(logits):
    q, k, v = np.zeros((2, 64), np.float16), np.zeros((512, 64), np.float16), np.full((512, 64), 3, np.float16)
    q[:, :2], k[:, 0], v[0] = 8, np.floor(logits), -3
    k[:, 1] = logits - k[:, 0]
    chain = rknpu.attention(q, k, v)
    chain.submit()
    assert np.abs(chain.output - ATTENTION["reference"](q, k, v)).max() < 5e-3


@pytest.mark.parametrize(("depth", "fits", "too_large"), [(64, 15, 17), (4096, 3.9, 4.1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_attention_refuses_scores_that_fp16_cannot_carry(depth, fits, too_large, sign):
    k, v = np.ones((2, depth), np.float16), np.array([[1], [3]], np.float16)
    with pytest.raises(chipless.InputError, match=r"row 0 of q @ k\.T peaks at"):
        rknpu.attention(k * too_large * sign, k * too_large, v)
    chain = rknpu.attention(k * fits * sign, k * fits, v)
    chain.submit()
    assert np.abs(chain.output - 2).max() < 1e-2


def test_attention_takes_scores_that_overflow_far_below_their_rows_peak():
    q, k, v = (np.array(each, np.float16) for each in ([[300]], [[-300], [1]], [[5], [7]]))
    chain = rknpu.attention(q, k, v)
    chain.submit()
    assert chain.output.tolist() == [[7]]


def test_a_result_is_not_read_before_it_is_computed():
    chain = rknpu.Chain()
    total = chain.add(x := chain.input(HALF), x)
    chain.multiply(total, 3)
    with pytest.raises(chipless.InputError, match="not computed yet"):
        chain.read(total)
    chain.submit()
    assert (chain.read(total)[0, 0], chain.output[0, 0]) == (2, 6)


def test_a_waived_error_leaves_no_result_to_read():
    chain = rknpu.Chain()
    chain.add(HALF, 1)
    chain.tasks[0] = chain.tasks[0].replace(SIZE_E_0=3)
    with chipless.waive("rknpu/output-size", reason="a test"):
        assert chain.submit().ok
    with pytest.raises(chipless.InputError, match="not computed yet"):
        chain.output  # noqa: B018


def test_a_result_whose_task_is_gone_is_found_unless_the_host_fills_it():
    chain = rknpu.Chain()
    chain.add(zeros := chain.subtract(HALF, HALF), 1)
    first = chain.tasks.pop(0)
    assert [finding.rule for finding in chain.submit(check=False).findings] == ["rknpu/uninitialized"]
    chain.buffers[zeros.address].view(np.float16)[:] = 2
    assert (chain.submit().findings, chain.output[0, 0]) == ([], 3)

    chain = rknpu.Chain()
    chain.add(chain.subtract(HALF, HALF), 1)
    assert (chain.tasks[0], chain.submit().findings, chain.output[0, 0]) == (first, [], 1)


@pytest.mark.parametrize(("row", "task"), [(1015, 0), (1016, 1)])
def test_a_mismatch_names_the_task_that_wrote_those_rows(row, task):
    chain, expected = rknpu.Chain(), np.full((1100, 20), 2)
    total = chain.add(np.ones(expected.shape, np.float16), 1)
    chain.multiply(total, 2)
    report = chain.submit()
    expected[row, 19] = 0
    for view in (np.s_[:], np.s_[1000:, ::-1]):
        with pytest.raises(chipless.Mismatch, match=f"last written by task {task} at 0x.*: fp16 element-wise add"):
            chipless.assert_close(chain.read(total)[view], expected[view], report)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda chain: chain.matmul(HALF, HALF), "cannot multiply"),
        (lambda chain: chain.matmul(BYTES, BYTES.T, np.float16), "gives one of int32"),
        (lambda chain: chain.matmul(BYTES, BYTES.T, scale=2), "takes no scale"),
        (lambda chain: chain.matmul(HALF, chain.input(HALF.T)), "from the host"),
        (lambda chain: chain.matmul(HALF, HALF.T, scale=float("nan")), "finite"),
        (lambda chain: chain.input(np.ones((2, 2))), "not float64"),
        (lambda chain: chain.input(np.ones((1, 9000), np.int8)), "at most 8192"),
        (lambda chain: chain.input(np.broadcast_to(np.int8(1), (1 << 20, 8192))), "1024 MB"),
        (lambda chain: chain.add(HALF, HALF[:2]), "cannot combine"),
        (lambda chain: chain.add(BYTES, 300), "cannot hold"),
        (lambda chain: chain.add(rknpu.Chain().input(HALF), 1), "this chain"),
        (lambda chain: chain.exp(BYTES), "needs float16"),
        (lambda chain: chain.exp(HALF, upper=20), "upper must be"),
        (lambda chain: chain.silu(BYTES), "input_scale"),
        (lambda chain: chain.submit(), "one or more tasks"),
        (lambda chain: chain.output, "no operation"),
        (lambda _: rknpu.attention(HALF, HALF, HALF[:2]), "must be \\(m, d\\)"),
        (lambda _: rknpu.attention(*np.ones((3, 1, 8161), np.float16)), "at most 8160 columns"),
        (lambda _: rknpu.attention(HALF * np.inf, HALF, HALF), "finite"),
        (lambda _: rknpu.attention(HALF.astype(np.float32), HALF, HALF), "q must be float16"),
    ],
)
def test_bad_input_is_refused_and_adds_no_task(call, words):
    chain = rknpu.Chain()
    with pytest.raises(chipless.InputError, match=words):
        call(chain)
    assert chain.tasks == []


def test_a_file_is_not_taken_for_the_driver(tmp_path):
    (tmp_path / "card").touch()
    for device in ("card", "missing"):
        with pytest.raises(chipless.InputError, match="as an NPU"):
            rknpu.attention(HALF, HALF, HALF).submit(tmp_path / device)
