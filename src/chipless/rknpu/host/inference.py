"""Runs a .rknn model through Rockchip's own runtime, on the model of the NPU."""

import contextlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chipless.machine.arrays import as_array
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array
from chipless.machine.log import FindingLog
from chipless.report import InputError, Report, files
from chipless.report.errors import entry_point
from chipless.report.report import Check, validate_check
from chipless.report.text import counted
from chipless.rknpu import rules
from chipless.rknpu.host import errata, guests, models, reference
from chipless.rknpu.host.ioctls import CORES
from chipless.rknpu.host.layers import LayerResults
from chipless.rknpu.host.models import IMAGE_RANK, Port
from chipless.rknpu.host.readers import LARGEST_MODEL
from chipless.rknpu.host.reference import Difference
from chipless.rknpu.host.stream import checked_path, lint, load
from chipless.rknpu.host.vendor_runtime import TYPES, VendorRuntime
from chipless.rknpu.model.faults import record
from chipless.runtime.ledger import Ledger
from chipless.runtime.python_api import conclude


@dataclass(frozen=True)
class Inference:
    outputs: dict[str, Array]
    """By name, as float32, in the shapes of the original network. There are none if a task could not run."""
    report: Report
    differences: dict[str, Difference]
    """Of each output from the ONNX model's, if one was given."""
    remarks: tuple[str, ...]
    """Why the outputs may be wrong though no task is."""
    layers: dict[str, Difference] = field(default_factory=dict)
    """Of each layer's result that the ONNX model has under the same name, in the order that they ran."""


@entry_point
def infer(
    model: str | PathLike[str],
    *inputs: ArrayLike,
    runtime: str | PathLike[str],
    cores: int = 1,
    against: str | PathLike[str] | None = None,
    save: str | PathLike[str] | None = None,
    check: Check = True,
) -> Inference:
    """Run a .rknn model once. `runtime` is Rockchip's librknnrt.so, for aarch64 or armhf.

    Each input has the shape that the original network takes, or is an image with its channels last. `against` is that
    network as ONNX, for ONNX Runtime to run too. `save` is a folder in which to keep each submit as a capture.
    """
    validate_check(check)
    if cores not in range(1, CORES + 1):
        raise InputError(f"cores must be 1, 2 or 3, not {cores!r}")
    path, library = checked_path(model), checked_path(runtime)
    captures = None if save is None else checked_path(save)
    data = files.read_whole(path, LARGEST_MODEL)
    setting = _Setting((path, library), data, _contents(library), cores, dict(os.environ), os.getpid())
    if (waiting := _take_waiting()) and waiting.setting == setting and not captures:
        # A finding counts submits from the start, and might be due to an earlier run. So it is looked for afresh.
        with contextlib.suppress(_NotAgain):
            return waiting.infer(inputs, against, check)
    elif waiting:
        waiting.close()
    return _Loaded(setting, captures).infer(inputs, against, check)


class _Setting(NamedTuple):
    """What a run depends on, beside its inputs."""

    paths: tuple[Path, Path]
    model: bytes
    runtime: bytes
    cores: int
    environment: dict[str, str]
    process: int


class _NotAgain(Exception):
    pass


class _Loaded:
    """A model, and the runtime that runs it."""

    def __init__(self, setting: _Setting, captures: Path | None) -> None:
        self.setting, self._captures = setting, captures
        self._path, self._library = path, _ = setting.paths
        self._network = network = models.parse(data := setting.model, str(path))
        if network.chip != "rk3588":
            raise InputError(f"{path} was compiled for {network.chip}, and only the RK3588 is modelled")
        if network.is_dynamic:
            raise InputError(
                f"{path} was compiled with dynamic_input, which infer cannot run. Compile it for one shape"
            )
        self._size, self._inner, self._overruns, self._delicate = 0, dict[str, models.Result](), {}, []
        with contextlib.suppress(InputError):  # The runtime may know a form of the tensors that we do not.
            self._overruns = models.overruns(data, str(path))
            self._size, self._inner = models.results(data, str(path))
            self._delicate = models.layers(data, str(path), errata.OPERATORS)
        self._version = errata.runtime_version(setting.runtime)
        self._runtime: VendorRuntime | None = None

    def infer(self, inputs: Sequence[ArrayLike], against: str | PathLike[str] | None, check: Check) -> Inference:
        """Afterwards it waits for the next call if nothing was found, and is closed otherwise."""
        is_first = not self._runtime
        with contextlib.ExitStack() as ending:
            ending.callback(self.close)
            result, finished = self._run(self._arrays(inputs), against, is_first)
            if finished and not (result.report.findings or self._captures):
                ending.pop_all()
                _wait(self)
            elif not is_first:
                raise _NotAgain
        return replace(result, report=conclude(result.report, check, [self._path.name], finished=finished))

    def close(self) -> None:
        if self._runtime:
            self._runtime.close()

    def _arrays(self, inputs: Sequence[ArrayLike]) -> list[Array]:
        if len(inputs) != len(ports := self._network.inputs):
            wanted = ", ".join(f"{port.name} {port.shape}" for port in ports)
            raise InputError(f"{self._path} takes {counted(len(ports), 'input')}, not {len(inputs)}: {wanted}")
        return [_as_original(port, given) for port, given in zip(ports, inputs, strict=True)]

    def _run(self, arrays: list[Array], against: str | PathLike[str] | None, is_first: bool) -> tuple[Inference, bool]:
        """With whether it ran to its end."""
        network, inner, version = self._network, self._inner, self._version
        names = (each.name for each in inner.values())
        expected = {} if against is None else reference.outputs(checked_path(against), network, arrays, names)
        wanted = {layer for layer, each in inner.items() if _is_like(each, expected.get(each.name))}
        kept = LayerResults(self._size, inner, wanted)
        if not self._runtime:
            self._runtime = VendorRuntime(self._library, self._path, self.setting.cores, network.layers, self._captures)
        ledger, remarks = self._runtime.ledger, errata.remarks(version, network.toolkit)
        if self._overruns and is_first:
            ledger.add([each for each in lint(load(self._path)).findings if each.rule == rules.OUTSIDE_TENSOR.name])
        flat = self._runtime.run(list(map(_as_stored, network.inputs, arrays)), kept)
        why = self._runtime.why_it_ended() if flat is None else ""
        _add(ledger, errata.faults(version, network.toolkit, self._delicate))
        _add(ledger, errata.misnormalised(version, network.inputs))
        if why and is_first and ledger.report().ok:
            raise InputError("\n".join([f"{self._library} cannot run the model: {why}", *remarks]))
        outputs = {
            port.name: values.reshape(port.shape) if values.size == math.prod(port.shape) else values
            for port, values in zip(network.outputs, flat or (), strict=False)
        }
        if all(np.isfinite(each).all() for each in arrays) and (fault := kept.overflow(outputs.values())):
            _add(ledger, [fault])
        differences = {key: Difference.between(outputs[key], expected[key]) for key in outputs if key in expected}
        layers = {key: Difference.between(values, expected[inner[key].name]) for key, values in kept.values().items()}
        return Inference(outputs, ledger.report(), differences, remarks, layers), not why


_waiting: list[_Loaded] = []
"""The last model that ran, if it had no finding."""


def _take_waiting() -> _Loaded | None:
    with contextlib.suppress(IndexError):
        return _waiting.pop()
    return None


def _wait(loaded: _Loaded) -> None:
    if other := _take_waiting():  # Another thread's.
        other.close()
    _waiting.append(loaded)


def _contents(library: Path) -> bytes:
    return files.read_whole(library, LARGEST_MODEL) if guests.cpu_of(library) else b""


def _as_stored(port: Port, array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if array.ndim == IMAGE_RANK and port.channels_first else array


def _add(ledger: Ledger, faults: Iterable[Fault]) -> None:
    log = FindingLog()
    for fault in faults:
        record(fault, log)
    ledger.add(log.findings())


def _is_like(result: models.Result, original: Array | None) -> bool:
    """The compiler may keep a tensor's name, and add or drop axes of one element."""
    return original is not None and original.squeeze().shape == tuple(size for size in result.shape if size != 1)


def _as_original(port: Port, given: ArrayLike) -> Array:
    """In the original network's layout, and in a type that the runtime takes."""
    array = np.asarray(as_array(f"the input {port.name}", given))
    if array.dtype.kind not in "biuf":
        raise InputError(f"the input {port.name} must hold numbers, not {array.dtype}")
    array = _for_the_runtime(port, array)
    batched = array[None] if array.ndim + 1 == len(port.shape) else array
    if batched.shape != port.shape and batched.ndim == IMAGE_RANK and port.channels_first:
        batched = np.moveaxis(batched, -1, 1)
    if batched.shape != port.shape:
        raise InputError(f"the input {port.name} must have the shape {port.shape}, not {array.shape}")
    return batched


def _for_the_runtime(port: Port, array: Array) -> Array:
    """Given any other type, it may go on with an input that it has failed to convert, or take that as quantized."""
    if port.dtype not in TYPES or np.dtype(port.dtype).kind == "f":
        return array if array.dtype == np.uint8 and len(port.shape) == IMAGE_RANK else array.astype(np.float32)
    with np.errstate(invalid="ignore"):
        converted = array.astype(port.dtype)
    if not np.array_equal(converted, array):
        raise InputError(f"the input {port.name} has values that its type, {port.dtype}, cannot hold")
    return converted
