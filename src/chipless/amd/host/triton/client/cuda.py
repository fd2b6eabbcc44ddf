"""torch.cuda and torch.accelerator, as a ROCm build with one GPU has them."""

import os
import uuid
from collections import defaultdict
from types import SimpleNamespace
from typing import Any

import torch

from . import generators, graphs, memory, streams
from .link import GPU
from .patching import replace

_HIP_VERSION = "7.1.0"
_REGISTERS, _THREADS_PER_UNIT, _LARGEST_BLOCK = 65536, 2048, 1024

PROPERTIES = SimpleNamespace(
    name=GPU["product"],
    gcnArchName=GPU["architecture"],
    major=GPU["major"],
    minor=GPU["minor"],
    multi_processor_count=GPU["compute_units"],
    warp_size=GPU["lanes"],
    total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    shared_memory_per_block=GPU["lds_bytes"],
    shared_memory_per_block_optin=GPU["lds_bytes"],
    shared_memory_per_multiprocessor=GPU["lds_bytes"],
    regs_per_multiprocessor=_REGISTERS,
    max_threads_per_multi_processor=_THREADS_PER_UNIT,
    max_threads_per_block=_LARGEST_BLOCK,
    L2_cache_size=GPU["l2_bytes"],
    is_integrated=0,
    is_multi_gpu_board=0,
    uuid=uuid.UUID(int=0),
)
"""The memory is the host's, since that is what the tensors fill."""


def require_gpu(index: int | None) -> int:
    if index and index > 0:
        raise RuntimeError(f"HIP error: invalid device ordinal. chipless models one GPU, so there is no cuda:{index}")
    return 0


def _memory_stats(device: Any = None) -> dict[str, int]:
    sizes = {"current": memory.device.allocated, "peak": memory.device.peak}
    kinds = "allocated", "reserved", "active", "requested"
    counts = {f"{kind}_bytes.all.{when}": size for kind in kinds for when, size in sizes.items()}
    return defaultdict(int, counts, num_ooms=0, num_alloc_retries=0)


def _reset_peak(device: Any = None) -> None:
    memory.device.peak = memory.device.allocated


def _free_and_total(device: Any = None) -> tuple[int, int]:
    return PROPERTIES.total_memory - memory.device.allocated, PROPERTIES.total_memory


def _nothing(*_: Any, **__: Any) -> None:
    """For what only tunes or annotates."""


def install() -> None:
    cuda = torch.cuda
    replace(torch.version, hip=_HIP_VERSION, cuda=None)
    replace(torch.backends.cuda, is_built=lambda: True)
    replace(torch, Generator=generators.Generator)
    replace(
        cuda,
        _initialized=True,
        default_generators=(generators.DEFAULT,),
        is_available=lambda: True,
        _get_device_properties=lambda _: PROPERTIES,
        get_arch_list=lambda: [GPU["name"]],
        _exchange_device=require_gpu,
        _maybe_exchange_device=require_gpu,
        current_stream=streams.current_stream,
        default_stream=streams.default_stream,
        set_stream=streams.set_stream,
        ipc_collect=_nothing,
        _sleep=_nothing,
    )
    for module in (cuda, cuda.random):
        replace(module, device_count=lambda: 1)
    for module in (cuda, cuda.streams):
        replace(module, Stream=streams.Stream, ExternalStream=streams.ExternalStream, Event=streams.Event)
    for module in (cuda, cuda.graphs):
        replace(module, is_current_stream_capturing=streams.is_capturing, graph_pool_handle=graphs.pool_handle)
        replace(module, CUDAGraph=graphs.CUDAGraph, graph=graphs.capture)
    for module in (cuda, cuda.memory, torch.accelerator, torch.accelerator.memory):
        replace(module, memory_stats=_memory_stats, reset_peak_memory_stats=_reset_peak, empty_cache=_nothing)
        replace(module, reset_accumulated_memory_stats=_nothing)
        replace(module, **{"mem_get_info" if module in (cuda, cuda.memory) else "get_memory_info": _free_and_total})
    replace(cuda.nvtx, range_push=_nothing, range_pop=_nothing, range_start=_nothing, range_end=_nothing, mark=_nothing)
    replace(
        torch._C,
        _cuda_getDevice=lambda: 0,
        _cuda_setDevice=require_gpu,
        _cuda_synchronize=streams.synchronize,
        _cuda_getCurrentRawStream=lambda _: streams.current_stream().stream_id,
        _get_accelerator=lambda *_: torch.device("cuda"),
        _accelerator_getAccelerator=lambda: torch.device("cuda"),
        _accelerator_getDeviceIndex=lambda: 0,
        _accelerator_setDeviceIndex=require_gpu,
        _accelerator_exchangeDevice=require_gpu,
        _accelerator_maybeExchangeDevice=require_gpu,
        _accelerator_getStream=streams.current_stream,
        _accelerator_setStream=streams.set_stream,
        _accelerator_synchronizeDevice=streams.synchronize,
    )
