"""Keeps each layer's result as its tasks write it, before a later layer takes its memory."""

import math
from collections.abc import Mapping

import numpy as np

from chipless.machine import ranges
from chipless.machine.layouts import Array
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.models import Result
from chipless.rknpu.model.dma import Output
from chipless.rknpu.model.memory import Bytes, Mask, Memory
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import origin


class LayerResults:
    def __init__(self, buffer_size: int, wanted: Mapping[str, Result]) -> None:
        """The runtime's buffer of inner tensors is known by its size."""
        self._buffer_size, self._wanted = buffer_size, wanted
        self._kept: dict[str, tuple[Bytes, Mask]] = {}

    def written(self, memory: Memory, _core: Core, state: State, output: Output) -> None:
        layer, buffer = origin(state.task).layer or "", memory.buffer(output.cube.address)
        if not (result := self._wanted.get(layer)) or not buffer or buffer.asked != self._buffer_size:
            return
        size = math.prod(result.stored_shape) * result.dtype.itemsize
        if (now := buffer.data[result.offset :][:size]).size < size:
            return
        data, known = self._kept.setdefault(layer, (np.zeros(size, np.uint8), np.zeros(size, bool)))
        runs = ranges.union(buffer.writes[-1][1].runs()) - buffer.address - result.offset
        for start, stop in ranges.intersection(runs, ranges.single(0, size)).tolist():
            data[start:stop], known[start:stop] = now[start:stop], True

    def values(self) -> dict[str, Array]:
        """By layer, in the order that they ran. One that the NPU wrote only in part is left out."""
        found = {}
        for layer, (data, known) in self._kept.items():
            result = self._wanted[layer]
            if (written := _unpacked(known[:: result.dtype.itemsize], result)).shape == result.shape and written.all():
                stored = _unpacked(data.view(result.dtype), result).astype(np.float32)
                found[layer] = (stored - result.zero_point) * result.scale if result.dtype.kind == "i" else stored
        return found


def _unpacked(values: Array, result: Result) -> Array:
    batch, _, height, width, _ = result.stored_shape
    channels = np.moveaxis(values.reshape(result.stored_shape), -1, 2).reshape(batch, -1, height, width)
    return channels[:, : result.shape[1]]
