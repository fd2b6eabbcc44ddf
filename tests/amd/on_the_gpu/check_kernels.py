"""Correct Triton programs, against PyTorch on the host. They hold the fixed twins of faults.py."""

import os
import signal
from typing import NamedTuple

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def scale(x, out, factor, rows, columns, x_strides, out_strides, BLOCK: tl.constexpr = 16):
    row, column = tl.arange(0, BLOCK)[:, None], tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (column < columns)
    value = tl.load(x + row * x_strides[0] + column * x_strides[1], inside)
    tl.store(out + row * out_strides[0] + column * out_strides[1], value * factor, inside)


def scaled(x, factor, out=None):
    out = torch.empty(x.shape, device=x.device) if out is None else out
    scale[(triton.cdiv(x.shape[1], 16),)](x, out, factor, *x.shape, x.stride(), out.stride())
    return out


def test_views_of_one_storage_and_what_pytorch_writes_between_launches():
    host = torch.randn(10, 40)
    gpu, empty = host.cuda(), torch.empty(10, 40, device="cuda")
    for x in (host, gpu):
        x[5:, 1::2] = x[:5, ::2] * 2.0 if x is host else scaled(x[:5, ::2], 2.0, x[5:, 1::2])
        x[0].add_(1)
    empty[:5] = gpu[:5]
    assert torch.equal(scaled(empty[:5], 3.0).cpu(), host[:5] * 3) and torch.equal(gpu.cpu(), host)


def test_a_cpu_tensor_is_refused_unless_it_is_pinned():
    with pytest.raises(ValueError, match=r"cannot be accessed from Triton \(cpu tensor\?\): x"):
        scaled(torch.ones(5, 40), 2.0)
    pinned = torch.ones(5, 40, pin_memory=True)
    for value in (2, 3):
        pinned.numpy()[:] = value
        assert scaled(pinned, 2.0, torch.empty(5, 40, device="cuda")).unique().tolist() == [2 * value]


def test_a_graph_runs_nothing_until_it_is_replayed():
    x, total, graph = torch.empty(5, 40, device="cuda"), torch.ones(5, 5, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = scaled(x + torch.ones(40, device="cuda"), 2.0)
        total += doubled @ torch.ones_like(x).T
        with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
            total.sum().item()
    assert total.unique().tolist() == [1]
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
    assert (doubled.unique().tolist(), total.unique().tolist()) == ([6], [1 + 40 * (4 + 6)])


def test_a_grid_must_be_whole_numbers():
    x = torch.ones(5, 40, device="cuda")
    with pytest.raises(TypeError, match="'float' object cannot be interpreted as an integer"):
        scale[(40 / 16,)](x, x, 2.0, *x.shape, x.stride(), x.stride())


@triton.jit
def weighted_tanh(x, weights, n, BLOCK: tl.constexpr):
    first = libdevice.tanh(tl.load(x))
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(x + at, first * libdevice.tanh(tl.load(x + at, at < n)) * tl.load(weights + at, at < n), at < n)


def test_spare_warps_that_branch_on_their_copy_of_a_block_do_not_race():
    x, weights = torch.randn(2, 8)
    weighted_tanh[(1,)](in_place := x.cuda(), weights.cuda(), 8, 8, num_warps=4)
    torch.testing.assert_close(in_place.cpu(), x[0].tanh() * x.tanh() * weights)


@torch.library.custom_op("checks::doubled", mutates_args=(), device_types="cuda")
def doubled(x: torch.Tensor) -> torch.Tensor:
    assert x.is_cuda
    return scaled(x, 2.0)


doubled.register_autograd(lambda ctx, gradient: scaled(gradient.contiguous(), 2.0))


def test_a_custom_operator_and_its_gradient():
    x = torch.randn(5, 40, device="cuda", requires_grad=True)
    doubled(x).square().sum().backward()
    assert torch.equal(x.grad, 8 * x)


def test_streams_that_are_ordered():
    x, side = torch.ones(5, 40, device="cuda"), torch.cuda.Stream()
    y = scaled(x, 2.0)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        z = scaled(y, 2.0)
        assert z.sum().item() == 800  # This waits for the side stream.
    assert scaled(z, 2.0, x).sum().item() == 1600


def test_a_launch_after_a_fork_and_after_an_interrupted_one():
    y = scaled(torch.ones(5, 40, device="cuda"), 2.0)
    if not (child := os.fork()):
        os._exit(int(scaled(y, 2.0, y)[0, 0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4

    def interrupt(number, frame):
        if frame.f_code.co_name == "_receive":
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError

    signal.signal(signal.SIGALRM, interrupt), signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
    with pytest.raises(TimeoutError):
        while True:
            scaled(y, 2.0)
    assert scaled(y, 3.0).unique().tolist() == [6]


class Table(NamedTuple):
    pointers: torch.Tensor
    count: int


@triton.autotune(
    [triton.Config({"BLOCK": size}) for size in (64, 1 << 7)], ["n"], reset_to_zero=["total"], cache_results=True
)
@triton.jit
def total_of(table, total, visits, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    source = tl.load(table.pointers + tl.program_id(0) % table.count).to(tl.pointer_type(tl.int32))
    tl.atomic_add(total, tl.sum(tl.load(source + at, at < n, other=0)))
    tl.atomic_add(visits, BLOCK)


def test_a_table_of_pointers_and_every_autotuned_configuration():
    parts = [torch.randint(100, (50,), dtype=torch.int32, device="cuda") for _ in range(3)]
    table = Table(torch.tensor([part[10:].data_ptr() for part in parts], device="cuda"), 3)
    total, visits = (torch.zeros(1, dtype=torch.int32, device="cuda") for _ in range(2))
    parts[1].add_(1)
    total_of[(3,)](table, total, visits, 40)
    assert (total.item(), visits.item()) == (sum(sum(part[10:].tolist()) for part in parts), 3 * (64 + 128 + 64))
    assert not [name for _, _, names in os.walk(os.environ["TRITON_CACHE_DIR"]) for name in names if "autotune" in name]


@triton.jit
def product(a, b, out, n, BLOCK: tl.constexpr):
    made_here = tl.make_tensor_descriptor(b, [n, n], [n, 1], [BLOCK, BLOCK])
    out.store([0, 0], tl.dot(a.load([0, 0]), made_here.load([0, 0])))


def test_tensor_descriptors_from_the_host_and_from_the_kernel():
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    a, b = torch.randint(-4, 4, (2, 24, 24), device="cuda").half()
    out = torch.empty(24, 24, device="cuda")
    product[(1,)](TensorDescriptor.from_tensor(a, [32, 32]), b, TensorDescriptor.from_tensor(out, [32, 32]), 24, 32)
    assert torch.equal(out.cpu(), a.cpu().float() @ b.cpu().float())


@gluon.jit
def transposed(x, out, LANES: gl.constexpr):
    rows: gl.constexpr = gl.BlockedLayout([1, 1], [LANES // 16, 16], [4, 1], [1, 0])
    at = gl.arange(0, 16, gl.SliceLayout(1, rows))[:, None] * 16 + gl.arange(0, 16, gl.SliceLayout(0, rows))[None, :]
    tile = gl.allocate_shared_memory(gl.float32, [16, 16], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]), gl.load(x + at))
    gl.store(out + at, tile.permute([1, 0]).load(rows))


def test_gluon():
    x, out = torch.randn(16, 16, device="cuda"), torch.empty(16, 16, device="cuda")
    transposed[(1,)](x, out, torch.cuda.get_device_properties().warp_size)
    assert torch.equal(out, x.T)


@triton.jit
def show(x):
    value = tl.load(x)
    tl.device_assert(value > 0, "not positive")
    tl.device_print("value", value)


def test_printing(capfd):
    show[(1,)](torch.tensor([42], dtype=torch.int32, device="cuda"), num_warps=1, debug=True)
    assert set(capfd.readouterr().out.splitlines()) == {"pid (0, 0, 0) idx () value: 42"}
