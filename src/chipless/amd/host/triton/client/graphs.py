"""CUDA graphs. A capture runs nothing: it keeps each operator and launch, for a replay to run in that order."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from . import streams
from .memory import put_on_gpu

_pools = itertools.count(1)


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self._steps: list[Callable[[], object]] | None = None

    def capture_begin(self, *_: Any, **__: Any) -> None:
        if streams.is_capturing() or not streams.current_stream().stream_id:
            raise RuntimeError("CUDA graphs must be captured one at a time, and on a non-default stream")
        streams.Stream.captured = []

    def capture_end(self) -> None:
        self._steps, streams.Stream.captured = streams.Stream.captured, None

    def replay(self) -> None:
        if self._steps is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        with torch.inference_mode(), torch._C._DisableAutocast():
            for step in self._steps:
                step()

    def reset(self) -> None:
        self._steps = None

    def pool(self) -> tuple[int, int]:
        return pool_handle()

    def register_generator_state(self, generator: Any) -> None:
        """Each replay draws from the generator as it then is."""


def pool_handle() -> tuple[int, int]:
    """A graph keeps its own tensors alive, so it shares no memory with another."""
    return 0, next(_pools)


@contextlib.contextmanager
def capture(cuda_graph: CUDAGraph, pool: Any = None, stream: Any = None, *_: Any, **__: Any) -> Iterator[None]:
    streams.synchronize()
    with stream or streams.Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def keep_operator(func: Any, args: Any, kwargs: Any) -> Any:
    """Its new results have their shapes, and stay unwritten until a replay."""
    given: dict[int, Tensor] = {}
    made: dict[int, Tensor] = {}

    def to_meta(tensor: Tensor) -> Tensor:
        meta = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
        given[id(meta)] = tensor
        return meta

    def from_meta(meta: Tensor) -> Tensor:
        if id(meta) in given:
            return given[id(meta)]
        made[id(meta)] = tensor = torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype)
        put_on_gpu(tensor).poison(meta.dtype)
        return tensor

    def placed(device: torch.device) -> dict[str, Any]:
        return {**kwargs, "device": device} if "device" in kwargs else dict(kwargs)

    meta_args, meta_kwargs = tree_map_only(Tensor, to_meta, (args, placed(torch.device("meta"))))
    shapes = func(*meta_args, **meta_kwargs)
    result = tree_map_only(Tensor, from_meta, shapes)
    targets = [made.get(id(each)) for each in tree_leaves(shapes)]
    # These aliases keep their shapes, and hold no part of autograd's graph.
    kept = tree_map_only(Tensor, Tensor.detach, (args, placed(streams.GPU_DEVICE), targets))
    streams.keep(functools.partial(_replay_operator, func, *kept))
    return result


def _replay_operator(func: Any, args: Any, kwargs: Any, targets: list[Tensor | None]) -> None:
    for target, value in zip(targets, tree_leaves(func(*args, **kwargs)), strict=True):
        if target is not None:
            target.copy_(value)
