"""The layers that Rockchip's own toolkit or runtime gets wrong, though each of their tasks is sound.

They were found by running runtime 1.6.0 beside ONNX Runtime. Each is known by the versions and the layer's shapes.
"""

import itertools
import math
import re
from collections.abc import Iterable, Iterator

from chipless.machine.faults import Fault
from chipless.machine.integers import round_up
from chipless.report import Location
from chipless.rknpu import rules
from chipless.rknpu.chips import ATOM, FP16
from chipless.rknpu.host.models import IMAGE_RANK, Layer, Port

_RUNTIME_VERSION = re.compile(rb"librknnrt version: ([\d.]+)")
_SECOND_SERIES = [2]
_GRU_TOOLKITS = [[2, minor] for minor in range(2, 6)]
"""From the first to the last that were tried."""
_RECURRENT = ("exGRU", "exLSTM")
OPERATORS = ("LogSoftmax", *_RECURRENT)
"""Those that `faults` looks at."""
_MOST_NORMALISED = 4
_OPERANDS = 3
"""A recurrent layer's first inputs, as in ONNX: the data, their weights, and the hidden state's weights."""


def runtime_version(library: bytes) -> str:
    """Empty if it does not say."""
    found = _RUNTIME_VERSION.search(library)
    return found[1].decode() if found else ""


def remarks(runtime: str, toolkit: str) -> tuple[str, ...]:
    if not [] < _numbers(runtime) < _numbers(toolkit):
        return ()
    return (
        f"the runtime is {runtime}, and the model is from toolkit {toolkit}. An older runtime may refuse a layer, or "
        "run it wrongly with no error, here as on a board",
    )


def faults(runtime: str, toolkit: str, layers: Iterable[Layer]) -> Iterator[Fault]:
    older = [] < _numbers(runtime) < _SECOND_SERIES <= _numbers(toolkit)
    for layer in layers:
        yield from _miscompiled(layer, toolkit)
        for what, way_round in itertools.islice(_misreadings(layer), 1) if older else ():
            message = f"runtime {runtime} runs {layer.name} wrongly"
            fix = f"use the runtime that comes with toolkit {toolkit}, on the board too.\nOr {way_round}."
            yield Fault.at(rules.OLD_RUNTIME, message, [Location(source=layer.name, note=what)], fix)


def misnormalised(runtime: str, inputs: Iterable[Port]) -> Iterator[Fault]:
    """A 1.x runtime has a mean and a deviation for four channels of an image. Any other gets the first's."""
    for port in inputs if [] < _numbers(runtime) < _SECOND_SERIES else ():
        known = _MOST_NORMALISED if len(port.shape) == IMAGE_RANK else 1
        if any(value != values[0] for values in (port.mean, port.deviation) for value in values[known:]):
            note = f"from channel {known} on, it uses the mean and the deviation of channel 0"
            message = f"runtime {runtime} normalises the input {port.name} wrongly"
            fix = "compile with no mean_values or std_values for this input, and normalise it yourself."
            yield Fault.at(rules.OLD_RUNTIME, message, [Location(source=port.name, note=note)], fix)


def _miscompiled(layer: Layer, toolkit: str) -> Iterator[Fault]:
    """One task works out all three of a GRU's gates from the hidden state."""
    if layer.operator == "exGRU" and len(layer.inputs) >= _OPERANDS and _numbers(toolkit) in _GRU_TOOLKITS:
        for hidden in (each for each in layer.inputs[2].shape[1:2] if each % FP16.kernels):
            note = f"with a hidden size of {hidden}, its gates' weights and biases do not line up"
            fix = f"pad the layer's hidden size to {round_up(hidden, FP16.kernels)}."
            message = f"toolkit {toolkit} compiles {layer.name} wrongly"
            yield Fault.at(rules.MISCOMPILED, message, [Location(source=layer.name, note=note)], fix)


def _misreadings(layer: Layer) -> Iterator[tuple[str, str]]:
    """What the runtime does, and how to write the network so that it does not matter."""
    if layer.operator == "LogSoftmax" and layer.inputs:
        shape = layer.inputs[0].shape
        if math.prod(shape[layer.axis :][1:]) > 1:
            what = f"it normalises {shape} over axis {layer.axis} and all later axes together"
            yield what, "take the Log of a Softmax, or leave the layer out and do it on the outputs"
    elif layer.operator in _RECURRENT and len(layer.inputs) >= _OPERANDS and layer.outputs:
        (given, _, weights), result = layer.inputs[:_OPERANDS], layer.outputs[0]
        for name, sizes, tensor in (("input", given.shape[-1:], given), ("hidden", weights.shape[1:2], result)):
            lanes = ATOM // tensor.itemsize
            for size in (each for each in sizes if each % lanes):
                what = f"the NPU's rows lie {round_up(size, lanes)} elements apart, and the runtime's {size}"
                yield what, f"pad the layer's {name} size to a multiple of {lanes}"
        # Each has two such tensors, to hold its input and its result in the NPU's layout. One byte means unused.
        if any(each.inner and each.shape == given.shape and each.size > 1 for each in layer.inputs[1:]):
            what = "its tasks use a copy of its input or result, which the runtime never makes"
            yield what, "compile with toolkit 2.2.0, which needs no copy"


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d{1,9}", version)[:2]]
