"""Runs a model on sample inputs, and keeps what the fit needs to know about each layer's input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from chipless.report import InputError
from chipless.svdquant.modules import matrix_of

_SAMPLE_ROWS = 1024
_GROUP_BYTES = 1 << 31


class Statistics:
    """Of the rows that a layer was given."""

    def __init__(self, width: int) -> None:
        self.rows = 0
        self.gram = torch.zeros(width, width, dtype=torch.float32, device="cpu")
        self.sample = self.gram.new_zeros(0, width)
        self.lowest = float("inf")
        self._lots = self.gram.new_zeros(0)
        self._random = torch.Generator().manual_seed(0)

    def add(self, x: Tensor) -> None:
        x = x.detach().reshape(-1, len(self.gram)).to("cpu", torch.float32)
        if not len(x):
            return
        self.rows += len(x)
        self.gram.addmm_(x.T, x)
        self.lowest = min(self.lowest, float(x.min()))
        # Each row draws a lot and the highest stay, so the sample is uniform however the rows arrive.
        lots = torch.cat([self._lots, x.new_empty(len(x)).uniform_(generator=self._random)])
        self._lots, kept = lots.topk(min(_SAMPLE_ROWS, len(lots)))
        self.sample = torch.cat([self.sample, x])[kept]


def observe(
    model: nn.Module, layers: Iterable[nn.Module], batches: Sequence[Any]
) -> Iterator[tuple[nn.Module, Statistics]]:
    """Each layer in turn. A large model is run once for each group of layers whose statistics fit in memory."""
    for widths in _groups(layers):
        group = {layer: Statistics(width) for layer, width in widths.items()}
        _run(model, group, batches)
        for layer in widths:
            yield layer, group.pop(layer)


def _groups(layers: Iterable[nn.Module]) -> Iterator[dict[nn.Module, int]]:
    """Of layers, each with the width of its input."""
    widths: dict[nn.Module, int] = {}
    for layer in layers:
        widths[layer] = matrix_of(layer).shape[1]
        if sum(4 * width * (width + _SAMPLE_ROWS) for width in widths.values()) > _GROUP_BYTES:
            yield widths
            widths = {}
    if widths:
        yield widths


def _run(model: nn.Module, group: Mapping[nn.Module, Statistics], batches: Sequence[Any]) -> None:
    def record(layer: nn.Module, arguments: tuple[Tensor, ...], keywords: dict[str, Tensor], _: Tensor) -> None:
        group[layer].add((*arguments, *keywords.values())[0])

    modes = {module: module.training for module in model.modules()}
    # After the layer has run, so that a bad input meets the layer's own error.
    hooks = [layer.register_forward_hook(record, with_kwargs=True) for layer in group]
    model.eval()
    try:
        for number, batch in enumerate(batches, 1):
            _call(model, batch, number)
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training


def _call(model: nn.Module, batch: Any, number: int) -> None:
    try:
        if isinstance(batch, Mapping):
            model(**batch)
        elif isinstance(batch, tuple):
            model(*batch)
        else:
            model(batch)
    except Exception as error:  # The model is the caller's code, and may raise anything.
        problem = f"the model cannot run calibration batch {number}: {error}"
        if not isinstance(batch, Tensor | Mapping | tuple):  # A DataLoader gives lists.
            problem += f". That batch is of type {type(batch).__name__}, not a tensor, a tuple of arguments or a dict"
        raise InputError(problem) from error
