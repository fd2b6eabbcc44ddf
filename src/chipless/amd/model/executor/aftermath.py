"""What a launch that the executor has run leaves in memory."""

import numpy as np

from chipless.amd.model import memory
from chipless.amd.model.executor.regions import Regions
from chipless.amd.model.setup import Aftermath, Setup
from chipless.amd.semantics.values import Type
from chipless.machine import ranges
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Placement

_USE_SHIFT = 30


class Spans(Aftermath):
    def __init__(self, setup: Setup, regions: Regions, spans: Array) -> None:
        self.setup, self._regions, self._spans = setup, regions, spans
        self._numbers = spans["tag"] & (1 << _USE_SHIFT) - 1

    def reached(self) -> dict[int, Array]:
        return {number: each.data for number, each in self._regions.by_number.items() if number >= memory.CONSTANTS}

    def runs(self, index: int, *, with_reads: bool) -> Ranges:
        spans = self._spans[self._numbers == index]
        if with_reads and index in self._regions.by_number:
            spans = np.concatenate([spans, self._regions.by_number[index].reads()])
        spans = spans[spans["start"].argsort()]
        before, after = spans[:-1], spans[1:]
        breaks = (
            (before["stop"] != after["start"]) | (before["site"] != after["site"]) | (before["tag"] != after["tag"])
        )
        first, last = spans[np.append(True, breaks)[: len(spans)]], spans[np.append(breaks, True)[: len(spans)]]
        columns = first["start"], last["stop"], first["site"], first["tag"] >> _USE_SHIFT
        return np.stack(columns, axis=1, dtype=np.int64)

    def result(self, place: Placement, type: Type) -> tuple[Array, Array]:
        index, stop = self.setup.space.index_of(place.storage), place.start + place.size
        undefined = ranges.difference(place.storage.undefined, self.runs(index, with_reads=False))
        mask = ranges.to_mask(undefined, place.storage.size)[place.start : stop]
        data = self._regions.region(index).data[place.start : stop]
        return data.view(type), np.asarray(mask.reshape(-1, type.itemsize).any(axis=1))
