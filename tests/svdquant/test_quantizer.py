import copy

import pytest
import torch
from torch import nn

import chipless
from chipless import svdquant
from chipless.svdquant import calibration, fitting
from chipless.svdquant.rounding import Gptq, choose_scales


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def realistic_inputs(rows, width):
    """Correlated, with a few channels far larger than the rest."""
    mixing = torch.randn(width, width) * torch.linspace(1, 0.05, width)[:, None] ** 2 / width**0.5
    return torch.randn(rows, width) @ mixing * torch.where(torch.arange(width) % 37 == 0, 40, 1)


def plainly_rounded(matrix):
    blocks = matrix.unflatten(1, (-1, 64))
    steps = blocks.abs().amax(2, keepdim=True) / 7
    return ((blocks / steps).round() * steps).flatten(1)


def relative(found, expected):
    return float(((found - expected).norm() / expected.norm()).detach())


def test_each_stage_lowers_the_error_on_unseen_inputs(monkeypatch):
    original, (seen, unseen) = nn.Sequential(nn.Linear(192, 160)), realistic_inputs(3000, 192).split(2000)

    def error(rank):
        model = copy.deepcopy(original)
        (result,) = svdquant.quantize(model, seen.split(500), rank=rank)
        found = relative(model(unseen), original(unseen))
        assert result.error == pytest.approx(found, rel=0.15)
        return found

    plain = relative(
        plainly_rounded(unseen) @ plainly_rounded(original[0].weight).T + original[0].bias, original(unseen)
    )
    whole, without_rank = error(16), error(0)
    monkeypatch.setattr(fitting, "_ALPHAS", [None])
    assert whole < 0.9 * without_rank < 0.5 * error(0) < 0.5 * plain


def test_gptq_is_the_textbook_update_and_beats_nearest_rounding():
    weight, x = torch.randn(24, 192), realistic_inputs(1000, 192) / torch.where(torch.arange(192) % 37 == 0, 40, 1)
    hessian = x.T @ x / 1000 + 1e-3 * torch.eye(192)
    scales = choose_scales(weight, hessian.diagonal(), torch.float16)
    steps, left, inverse = scales.repeat_interleave(64, 1), weight.double(), hessian.double().inverse()
    expected = torch.empty_like(weight)
    for j in hessian.diagonal().argsort(descending=True):
        expected[:, j] = (left[:, j] / steps[:, j]).round().clamp(-8, 7)
        left -= torch.outer(left[:, j] - expected[:, j] * steps[:, j], inverse[j] / inverse[j, j])
        inverse -= torch.outer(inverse[j], inverse[j]) / inverse[j, j]
    found, nearest = Gptq(hessian).round(weight, scales), (weight / steps).round().clamp(-8, 7)
    assert (found == expected).float().mean() > 0.97  # One tie that float32 breaks otherwise changes the rest of a row.
    assert relative(x @ (found * steps).T, x @ weight.T) < 0.8 * relative(x @ (nearest * steps).T, x @ weight.T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("activation", "shift"), [(nn.GELU(), 0.171875), (nn.ReLU(), 0)])
def test_odd_sizes_are_padded_and_an_input_that_is_hardly_negative_goes_unsigned(activation, shift, dtype):
    model = nn.Sequential(nn.Linear(100, 150), activation, nn.Dropout(), nn.Linear(150, 70, bias=False)).to(dtype)
    x = 2 * torch.randn(600, 100).to(dtype)
    expected = model.eval()(x)
    results = svdquant.quantize(model.train(), [(x,)], rank=8)
    assert [(result.name, result.act_unsigned) for result in results] == [("0", False), ("3", True)]
    assert (model[3].shift, model[2].training) == (shift, True)
    assert relative(model.eval()(x), expected) < 0.17


@pytest.mark.parametrize(("weight", "inputs"), [(0, 1), (1, 0), (0, 0), (1, 1)])
def test_zeros_one_row_and_a_rank_above_the_size_are_fine(weight, inputs):
    model, x = nn.Sequential(nn.Linear(10, 3)).requires_grad_(False), inputs * torch.randn(1, 10)
    model[0].weight *= weight
    expected = model(x)
    svdquant.quantize(model, [x])
    assert model[0].rank == 3
    assert relative(model(x), expected) < 0.01


def test_a_model_too_large_for_one_pass_gives_the_same_result(monkeypatch):
    model, x = nn.Sequential(*(nn.Linear(64, 64) for _ in range(3))), torch.randn(300, 64)
    at_once = svdquant.quantize(copy.deepcopy(model), [x])
    monkeypatch.setattr(calibration, "_GROUP_BYTES", 0)
    assert svdquant.quantize(model, iter([x])) == at_once


def test_skipped_and_unreached_layers_stay_and_a_shared_one_is_replaced_everywhere():
    shared = nn.Linear(64, 64)
    model = nn.Sequential(shared, shared, nn.Linear(64, 64), nn.Identity())
    model[3].unused = nn.Linear(64, 64)
    svdquant.quantize(model, [torch.randn(50, 64)], skip="2")
    assert [type(layer) for layer in (model[1], model[2], model[3].unused)] == [svdquant.Linear, nn.Linear, nn.Linear]
    assert model[0] is model[1]


def test_a_layer_is_linear_by_what_it_computes_and_not_by_its_name():
    class Plain(nn.Linear):
        pass

    class Doubling(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    class Conv1D(nn.Identity):
        pass

    model = nn.Sequential(Plain(64, 64), Doubling(64, 64), Conv1D())
    assert [result.name for result in svdquant.quantize(model, [torch.randn(50, 64)])] == ["0"]


def test_autocast_and_the_default_type_do_not_reach_the_fit(request):
    model, x = nn.Sequential(nn.Linear(64, 64)), torch.randn(100, 64)
    expected = svdquant.quantize(copy.deepcopy(model), [x], rank=4)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.bfloat16)
    with torch.autocast("cpu"):
        assert svdquant.quantize(model, [x], rank=4) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": torch.nan}, "1.weight holds NaN"),
        ({"weight": 1e9}, "values of 1 are too large"),
        ({"calibration": []}, "no batches"),
        ({"calibration": [torch.ones(0, 64)]}, "no calibration batch reached"),
        ({"calibration": torch.ones(4, 64)}, "list of batches, not a Tensor"),
        ({"calibration": [torch.ones(4, 63)]}, "cannot run calibration batch 1"),
        ({"calibration": [torch.full((4, 64), torch.inf)]}, "input of 0 holds NaN or infinity"),
        ({"calibration": [[torch.ones(4, 64)]]}, "must be Tensor, not list. That batch is of type list"),
        ({"model": nn.Sequential(nn.Linear(64, 64, device="meta"))}, "0.weight is on the meta device"),
        ({"skip": None}, "skip must be a list of patterns"),
        ({"rank": -1}, "rank must be"),
        ({"skip": ["head"]}, "matches no linear layer. It must match a whole name, such as '0'"),
        ({"skip": ["*"]}, "no linear layer left"),
        ({"model": "gpt2"}, "must be a torch.nn.Module"),
        ({"model": nn.Linear(64, 64)}, "wrap it"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_as_it_was(change, message):
    model, change = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)).requires_grad_(False), dict(change)
    model[1].weight *= change.pop("weight", 1)
    with pytest.raises(chipless.InputError, match=message):
        svdquant.quantize(**{"model": model, "calibration": [torch.randn(9, 64)]} | change)
    assert [(type(layer), len(layer._forward_hooks)) for layer in model] == [(nn.Linear, 0)] * 2
