"""The layer as a PyTorch module, and the operators as PyTorch operators."""

import copy

import numpy as np
import pytest
import torch
from svdquant.definitions import assert_product, dequantized, gemm_operands, quantize_inputs, random_layer

import chipless
from chipless import svdquant
from chipless.svdquant.tensors import to_array, to_tensor

# PyTorch's compiler uses its own deprecated parts.
compiles = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


def tensors_of(arrays):
    return {name: to_tensor(value) if isinstance(value, np.ndarray) else value for name, value in arrays.items()}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_the_result_is_of_the_kind_of_the_first_operand(half):
    arrays = gemm_operands(4, 16, 64, 4, half)
    tensors = tensors_of(arrays)
    assert_product(to_array(svdquant.gemm_w4a4(**tensors)), arrays)
    assert_product(to_array(svdquant.gemm_w4a4(**arrays | {"act": tensors["act"]}, backend="cpu")), arrays)
    assert_product(svdquant.gemm_w4a4(**tensors | {"act": arrays["act"]}, backend="cpu"), arrays)
    assert_product(to_array(torch.ops.svdquant.gemm_w4a4(**tensors)), arrays)


@compiles
@pytest.mark.parametrize(("m", "rank", "half"), [(1, 0, "float16"), (17, 5, "bfloat16")])
def test_the_operators_pass_opcheck(m, rank, half):
    operators, (layer, _) = torch.ops.svdquant, random_layer(100, 37, rank)
    for operator, arguments in (
        (operators.gemm_w4a4, gemm_operands(m, 20, 128, rank, half, unsigned=bool(rank))),
        (operators.quantize_w4a4_act_fuse_lora, quantize_inputs(m, 128, rank, half, unsigned=bool(rank))),
        (operators._packed_linear, {"x": noise(m, 100), "packed": layer._packed, "out_features": 37}),
    ):
        assert set(torch.library.opcheck(operator.default, (), tensors_of(arguments)).values()) == {"SUCCESS"}


@compiles
def test_operators_and_layers_compile_into_one_graph_for_any_batch():
    (first, _), (second, _) = random_layer(100, 37, 5), random_layer(37, 64, 3, backend="reference")
    _, last = random_layer(64, 64, 4)

    def network(x):
        act, ascales, lora = svdquant.quantize_w4a4_act_fuse_lora(second(first(x)), last["lora_down"], backend="cpu")
        arguments = act, last["wgt"], ascales, last["wscales"], lora, last["lora_up"]
        return svdquant.gemm_w4a4(*arguments, backend="cpu", smooth_next=last["smooth"])

    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(compiled(noise(7, 100)), network(noise(7, 100)), rtol=0, atol=0)
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(compiled(noise(20, 100)), network(noise(20, 100)), rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_a_layer_keeps_its_tensors_through_copies_casts_and_a_change_of_back_end(backend, half):
    layer, tensors = random_layer(100, 37, 5, half, backend=backend)
    layer = copy.deepcopy(layer).double()
    torch.testing.assert_close(dict(layer.state_dict()), tensors, rtol=0, atol=0)
    layer.backend = "ascend-model"
    torch.testing.assert_close(layer.tensors(), tensors, rtol=0, atol=0)
    assert {tensor.device.type for tensor in layer.to("meta").tensors().values()} == {"meta"}


def test_loading_a_state_dict_repacks_the_weights():
    (layer, tensors), x = random_layer(64, 16, 2), noise(2, 64)
    negated = tensors | {name: -tensors[name] for name in ("wcscales", "bias")}
    before = layer(x)
    layer.load_state_dict(negated)
    assert torch.equal(layer(x), -before)
    with pytest.raises(RuntimeError, match="size mismatch"):
        layer.load_state_dict(random_layer(64, 32, 2)[1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(100,), (0, 100), (2, 3, 100)])
def test_any_batch_shape_and_type_comes_back_in_kind(shape, dtype):
    (layer, _), x = random_layer(100, 37, 5), noise(*shape[:-1], 200).to(dtype)[..., ::2].requires_grad_()
    assert torch.equal(layer(x), layer(x.float().contiguous()).to(dtype))
    assert layer(x).shape == (*shape[:-1], 37)


def test_weight_and_bias_are_the_layer_without_its_activation_rounding():
    layer, tensors = random_layer(100, 37, 5, act_unsigned=True, shift=0.25)
    given, x = {name: tensor.numpy() for name, tensor in tensors.items()}, noise(3, 100)
    padded = np.pad(x.double().numpy(), [(0, 0), (0, 28)])
    main = (padded + 0.25) / given["smooth"] @ dequantized(given["wgt"], given["wscales"]).T
    expected = (main + padded @ given["lora_down"] @ given["lora_up"].T) * given["wcscales"] + given["bias"]
    np.testing.assert_allclose(torch.nn.functional.linear(x, layer.weight, layer.bias), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (torch.ones(2, 128), "last size must be 100"),
        (torch.tensor(1.0), "last size must be 100"),
        (torch.ones(100, dtype=torch.float64), "not torch.float64"),
        (np.ones(100), "not ndarray"),
        (torch.ones(100, device="meta"), "input is on meta"),
        (torch.ones(100).to_sparse(), "dense tensor"),
    ],
)
def test_a_bad_input_is_refused(x, message):
    with pytest.raises(chipless.InputError, match=message):
        random_layer(100, 37, 5)[0](x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wscales": torch.full((1, 16), torch.nan).half()}, "wscales holds NaN"),
        ({"smooth": torch.zeros(64).half()}, "smooth holds a zero"),
        ({"lora_down": torch.ones(64, 3).half()}, "lora_down must have shape"),
        ({"bias": torch.ones(16)}, "bias must hold float16"),
        ({"wgt": np.ones((16, 32), np.uint8)}, "wgt must be a PyTorch tensor"),
        ({"wgt": torch.ones(16, 20, dtype=torch.uint8)}, "multiple of 64"),
        ({"in_features": 65}, "in_features must round up"),
        ({"backend": "gpu"}, "backend must be one of"),
    ],
)
def test_bad_tensors_are_refused(change, message):
    with pytest.raises(chipless.InputError, match=message):
        svdquant.Linear(**random_layer(64, 16, 2)[1] | change)
