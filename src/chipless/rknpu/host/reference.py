"""The original network's outputs, from ONNX Runtime, and how far the NPU's are from them."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chipless.machine.layouts import Array
from chipless.report import InputError, files
from chipless.rknpu.host.models import Model, Port

_ONNX_TYPES = {"float": "float32", "double": "float64"}
_GRAPH, _GRAPH_OUTPUT, _NODE_OUTPUT, _NAME = 7, 12, 2, 1
"""The numbers of fields in onnx.proto."""
_LARGEST = 1 << 31
"""A protocol buffer's limit."""


@dataclass(frozen=True)
class Difference:
    cosine: float
    largest: float
    """The largest absolute error. It is infinite where only one side is finite."""
    index: tuple[int, ...]
    """Where that is."""
    actual: float
    expected: float

    @staticmethod
    def between(actual: Array, expected: Array) -> "Difference":
        ours, theirs = (np.asarray(each, np.float64).ravel() for each in (actual, expected))
        with np.errstate(all="ignore"):
            same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            errors = np.where(same, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))
            cosine = 1.0 if same.all() else ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs))
        worst = int(errors.argmax())
        index = tuple(map(int, np.unravel_index(worst, expected.shape)))
        return Difference(float(cosine), float(errors[worst]), index, float(ours[worst]), float(theirs[worst]))

    def __str__(self) -> str:
        return (
            f"cosine {self.cosine:.6f}, largest error {self.largest:.3g} at {list(self.index)}, "
            f"where the NPU has {self.actual:.6g} and ONNX Runtime {self.expected:.6g}"
        )


def outputs(path: Path, network: Model, inputs: Sequence[Array], inner: Iterable[str]) -> dict[str, Array]:
    """By name, with those `inner` tensors that it has. The inputs are normalised as the compiled model does it."""
    try:
        onnxruntime = importlib.import_module("onnxruntime")
    except ImportError:
        raise InputError("comparing with an ONNX model needs ONNX Runtime: pip install onnxruntime") from None
    model, names = files.read_whole(path, _LARGEST), [port.name for port in network.outputs]
    inner = [
        name for name in dict.fromkeys(inner) if name not in names and _field(_NODE_OUTPUT, name.encode()) in model
    ]
    # A protocol buffer merges what is appended to it, so these become outputs of the graph too.
    model += _field(_GRAPH, b"".join(_field(_GRAPH_OUTPUT, _field(_NAME, name.encode())) for name in inner))
    try:
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        types = {each.name: each.type.removeprefix("tensor(").removesuffix(")") for each in session.get_inputs()}
        fed = {
            port.name: _normalised(port, array).astype(_ONNX_TYPES.get(kind := types.get(port.name, "float"), kind))
            for port, array in zip(network.inputs, inputs, strict=True)
        }
        results = session.run(names + inner, fed)
    except Exception as error:  # Its errors have no narrower base.
        if inner:  # One may lie in a branch or a loop, whose tensors cannot be outputs.
            return outputs(path, network, inputs, ())
        raise InputError(f"ONNX Runtime cannot run {path} in the model's place: {error}") from None
    for port, result in zip(network.outputs, results, strict=False):
        if result.size != np.prod(port.shape):
            raise InputError(f"{path} is another network: its {port.name} is {result.shape}, and not {port.shape}")
    return dict(zip(names + inner, results, strict=True))


def _field(number: int, contents: bytes) -> bytes:
    """Of a protocol buffer: its number, its length at seven bits a byte, and its bytes."""
    *low, last = (len(contents) >> shift & 0x7F for shift in range(0, len(contents).bit_length() or 1, 7))
    return bytes([number << 3 | 2, *(each | 0x80 for each in low), last]) + contents


def _normalised(port: Port, array: Array) -> Array:
    if not any(port.mean) and set(port.deviation) == {1}:
        return array
    shape = (-1, *[1] * (array.ndim - 2)) if port.channels_first else (-1,)
    return np.asarray((array - np.reshape(port.mean, shape)) / np.reshape(port.deviation, shape))
