"""What a program sees of PyTorch under `chipless run --chip`. The expected behaviour is that of PyTorch's manual."""

import copy
import io
import math
import pickle
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import triton
from torch.utils.checkpoint import checkpoint

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")


def test_there_is_one_amd_gpu():
    properties, target = torch.cuda.get_device_properties(), triton.runtime.driver.active.get_current_target()
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and torch.version.hip
    assert (properties.gcnArchName.split(":")[0], properties.warp_size) == (target.arch, target.warp_size)
    assert torch.cuda.get_device_capability() == {"gfx942": (9, 4), "gfx1250": (12, 5)}[target.arch]
    assert torch.accelerator.current_accelerator().type == "cuda"
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.zeros(1, device="cuda:1")


def saved_and_loaded(tensor, **options):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


def in_a_thread(make):
    made = []
    (thread := threading.Thread(target=lambda: made.append(make()))).start()
    thread.join()
    return made[0]


def by_default(make):
    with torch.device("cuda"):
        return make()


PLACES = {
    GPU: """
        torch.ones(2, device=0)
        torch.tensor([1.0, 1.0], device="cuda")
        torch.as_tensor(np.ones(2), device=GPU)
        torch.ones_like(host, device="cuda")
        host.cuda()
        host.to(gpu)
        host.to("cuda", torch.half)
        host.type_as(gpu)
        host.type(gpu.type())
        gpu.new_tensor([1, 1])
        gpu.new_ones(2).view(torch.int32).view(torch.float32)
        gpu.half()[None].expand(3, 2)[1]
        gpu * torch.tensor(1.0)
        torch.where(gpu > 0, 1.0, 0.0)
        F.one_hot(gpu.long(), 2)[:, 1]
        torch.histc(torch.arange(2, device="cuda"), 2, 0, 2)
        torch.cuda.FloatTensor([1, 1])
        torch.cuda.LongTensor(2).fill_(1).type(torch.cuda.HalfTensor)
        torch.from_dlpack(gpu)
        gpu.to_sparse().to_dense()
        torch.vmap(lambda x: x + torch.zeros((), device=x.device))(gpu)
        copy.deepcopy(torch.nn.Parameter(gpu))
        pickle.loads(pickle.dumps(gpu))
        saved_and_loaded(gpu)
        saved_and_loaded(host, map_location="cuda")
        torch.nn.LayerNorm(2).to(0).weight
        torch.nn.LayerNorm(2, device="meta").to_empty(device="cuda").weight.data.fill_(1)
        in_a_thread(lambda: gpu * torch.ones(2, device="cuda"))
        by_default(lambda: torch.ones(2))
        by_default(lambda: torch.tensor([1, 1]))
        by_default(lambda: gpu.to(torch.half))
        torch.compile(lambda x: x * x, fullgraph=True)(gpu)
    """,
    CPU: """
        gpu.cpu()
        gpu.to(host)
        torch.ones_like(gpu, device="cpu")
        torch.tensor(gpu.tolist())
        torch.empty(2).copy_(gpu)
        torch.as_tensor(gpu, device="cpu")
        F.one_hot(host.long(), 2)[:, 1]
        saved_and_loaded(gpu, map_location="cpu")
        host.pin_memory()
        by_default(lambda: host + 0)
    """,
}


@pytest.mark.parametrize(
    ("place", "expression"),
    [(place, line.strip()) for place, text in PLACES.items() for line in text.strip().split("\n")],
)
def test_a_tensor_is_where_it_would_be(place, expression):
    host, gpu = torch.ones(2), torch.ones(2, device="cuda")
    result = eval(expression, globals() | {"host": host, "gpu": gpu, "copy": copy, "pickle": pickle})
    assert (result.device, result.is_cuda, result.tolist()) == (place, place == GPU, [1, 1])
    assert (host.device, gpu.device) == (CPU, GPU)


def test_a_move_copies_and_only_a_move_does():
    gpu = (host := torch.zeros(2)).cuda()
    assert gpu.cuda() is gpu and gpu.to("cuda:0") is gpu and host.cpu() is host and torch.as_tensor(gpu) is gpu
    gpu.cpu().add_(1), host.add_(2)
    assert repr(gpu) == "tensor([0., 0.], device='cuda:0')"
    assert gpu[1:].data_ptr() == gpu.untyped_storage().data_ptr() + 4
    with pytest.raises(TypeError, match=r"Use Tensor\.cpu\(\)"):
        np.asarray(gpu)


def test_gradients_are_on_the_side_of_their_tensors():
    class Both(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: (x * 2, x * 3))

        @staticmethod
        def backward(ctx, used, unused):
            assert used.is_cuda and unused.is_cuda
            return used * 2 + unused * 3

    host, layer = torch.ones(2, requires_grad=True), torch.nn.Linear(2, 2, device="cuda")
    Both.apply(layer(host.cuda()))[0][1:].sum().cpu().backward()
    assert (host.grad.device, layer.weight.grad.device) == (CPU, GPU)
    assert layer.weight.grad.tolist() == [[0, 0], [2, 2]]
    before = layer.bias.tolist()
    torch.optim.SGD(layer.parameters(), lr=0.5).step()
    assert layer.bias.tolist() == pytest.approx([before[0], before[1] - 1])


def test_the_gpu_has_random_numbers_of_its_own():
    torch.manual_seed(1)
    gpu, host = torch.rand(4, device="cuda").tolist(), torch.rand(4).tolist()
    torch.manual_seed(1)
    assert torch.rand(4).tolist() == host != gpu
    torch.cuda.manual_seed(1)
    generator = torch.Generator("cuda").manual_seed(1)
    assert torch.rand(4, device="cuda").tolist() == gpu == torch.rand(4, device="cuda", generator=generator).tolist()
    assert generator.device.type == "cuda" and isinstance(torch.default_generator, torch.Generator)
    x = torch.ones(64, device="cuda", requires_grad=True)
    (kept := checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False)).sum().backward()
    assert torch.equal(x.grad, 2 * kept)


def test_autocast_has_the_types_of_the_gpu():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        product = x @ x
        types = [each.dtype for each in (product, product.softmax(0), product.sum(), F.layer_norm(product, [2]))]
    assert types == [torch.bfloat16, torch.float32, torch.float32, torch.float32]
    assert (x @ x).dtype == torch.float32 and torch.get_autocast_dtype("cpu") == torch.bfloat16
    assert torch.mm(x.half(), x.half(), out_dtype=torch.float32).dtype == torch.float32


def test_tritons_binding_of_hipblaslt_multiplies_by_a_transpose():
    a, b, c = (torch.tensor(each, device="cuda").half() for each in ([[1, 2]], [[3, 4], [5, 6]], [[0, 0]]))
    triton.runtime.driver.active.get_current_target()
    triton._C.libtriton.amd.hipblas.HipblasLt(torch.empty(8, device="cuda")).matmul(a, b, c)
    assert c.tolist() == [[11, 17]]


def test_memory_is_counted():
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    torch.zeros(1024, device="cuda")
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4096)


def test_no_time_is_invented(tmp_path):
    start, end, calls = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True), []
    start.record(), end.record()
    times = [start.elapsed_time(end), *triton.testing.do_bench(lambda: calls.append(1), quantiles=[0.5, 0.2])]
    sweep = triton.testing.Benchmark(["n"], [1 << 40], "by", ["triton"], ["Triton"], "plot", {})
    triton.testing.perf_report(sweep)(lambda n, by: calls.append(n)).run(save_path=tmp_path)
    assert list(map(math.isnan, times)) == [True] * 3 and calls == [1] and not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(10))
def test_what_is_unwritten_follows_writes_and_copies_through_views(seed):
    """torch.empty fills with 255 and the writes are of 0, so the bytes themselves tell."""
    from chipless_client.memory import memory_of

    tensor, random = torch.empty(6, 8, dtype=torch.int16, device="cuda"), np.random.default_rng(seed)
    for rows, columns, step, first, last in random.integers((0, 0, 1, 0, 0), (6, 8, 4, 40, 97), (8, 5)).tolist():
        tensor.T[columns::step, rows : rows + 2] = 0
        tensor = tensor.clone()
        tensor[rows] = tensor[rows - 1]
        gaps, values = memory_of(tensor).unwritten_in(range(first, last)), tensor.view(torch.uint8).flatten().tolist()
        assert all(gaps) and [at for gap in gaps for at in gap] == [at for at in range(first, last) if values[at]]
