"""Runs a model on sample inputs, and keeps what the fit needs to know about each layer's input."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from chipless.report import InputError

_SAMPLE_ROWS = 1024
_GROUP_BYTES = 1 << 31


class Statistics:
    """Of the rows that a layer was given."""

    def __init__(self, width: int) -> None:
        self.rows = 0
        self.gram = torch.zeros(width, width)
        self.sample = torch.zeros(0, width)
        self.lowest = float("inf")
        self._lots = torch.zeros(0)
        self._random = torch.Generator().manual_seed(0)

    def add(self, x: Tensor) -> None:
        x = x.detach().reshape(-1, len(self.gram)).to("cpu", torch.float32)
        if not len(x):
            return
        self.rows += len(x)
        self.gram.addmm_(x.T, x)
        self.lowest = min(self.lowest, float(x.min()))
        # Each row draws a lot and the highest stay, so the sample is uniform however the rows arrive.
        lots = torch.cat([self._lots, torch.rand(len(x), generator=self._random)])
        self._lots, kept = lots.topk(min(_SAMPLE_ROWS, len(lots)))
        self.sample = torch.cat([self.sample, x])[kept]


def observe(
    model: nn.Module, widths: Mapping[nn.Module, int], batches: Sequence[Any]
) -> Iterator[tuple[nn.Module, Statistics]]:
    """Each layer in turn. A large model is run once for each group of layers whose statistics fit in memory."""
    group: dict[nn.Module, Statistics] = {}
    for index, (layer, width) in enumerate(widths.items(), 1):
        group[layer] = Statistics(width)
        if (
            index == len(widths)
            or sum(4 * widths[each] * (widths[each] + _SAMPLE_ROWS) for each in group) > _GROUP_BYTES
        ):
            _run(model, group, batches)
            for each in list(group):
                yield each, group.pop(each)


def _run(model: nn.Module, group: Mapping[nn.Module, Statistics], batches: Sequence[Any]) -> None:
    def record(layer: nn.Module, arguments: tuple[Tensor, ...], keywords: dict[str, Tensor]) -> None:
        group[layer].add((*arguments, *keywords.values())[0])

    modes = {module: module.training for module in model.modules()}
    hooks = [layer.register_forward_pre_hook(record, with_kwargs=True) for layer in group]
    model.eval()
    try:
        for number, batch in enumerate(batches, 1):
            try:
                model(**batch) if isinstance(batch, Mapping) else model(*batch if isinstance(batch, tuple) else [batch])
            except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
                raise InputError(f"the model cannot run calibration batch {number}: {error}") from error
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
