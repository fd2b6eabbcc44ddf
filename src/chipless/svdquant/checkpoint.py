"""A checkpoint is one safetensors file in a folder. Its metadata holds the version, the layers and the model's config.

Since all that the model needs is in one file, one rename replaces it.
"""

import json
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from chipless.report import InputError
from chipless.svdquant import configs
from chipless.svdquant.backends import check_backend
from chipless.svdquant.extras import require
from chipless.svdquant.linear import Linear
from chipless.svdquant.modules import COMPILED, checked_model, is_linear, matrix_of, replace_layers
from chipless.svdquant.operands import type_name
from chipless.toolchain.recipes import PathLike

FILE = "svdquant.safetensors"
FORMAT = "chipless-svdquant"
VERSION = 1

_SETTINGS = ("in_features", "act_unsigned", "shift")


def save(model: nn.Module, folder: PathLike, *, tokenizer: Any = None) -> None:
    """Write the model, and beside it a transformers tokenizer or processor. An older checkpoint is replaced whole."""
    require("saving", "safetensors")
    import safetensors.torch

    model, folder = checked_model(model), _as_path(folder)
    if tokenizer is not None and not hasattr(tokenizer, "save_pretrained"):
        raise InputError(f"tokenizer must be a transformers tokenizer or processor, not a {type(tokenizer).__name__}")
    layers = {
        name: {setting: getattr(layer, setting) for setting in _SETTINGS}
        for name, layer in model.named_modules()
        if isinstance(layer, Linear)
    }
    if not layers or "" in layers:
        raise InputError("the model has no quantized layer in it. Call svdquant.quantize first")
    tensors = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in _state(model).items()}
    contents = {"format": FORMAT, "version": VERSION, "layers": layers, "transformers": configs.describe(model)}
    try:
        with _drafting(folder) as draft:
            safetensors.torch.save_file(tensors, draft / FILE, {"chipless": json.dumps(contents)})
            if tokenizer is not None:
                tokenizer.save_pretrained(draft)
    except safetensors.SafetensorError as error:
        raise InputError(f"cannot write {folder}: {error}") from None


def load(
    folder: PathLike, model: nn.Module | None = None, *, backend: str | None = None, dtype: torch.dtype = torch.float32
) -> Any:
    """The saved model, ready for inference.

    A transformers model is rebuilt, with its other weights in `dtype`. For any other, pass an unquantized `model` of
    the same structure, which is filled in place.
    """
    if backend is not None:
        check_backend(backend)
    if dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise InputError(f"dtype must be torch.float32, torch.float16 or torch.bfloat16, not {dtype!r}")
    folder = _as_path(folder)
    path = folder if os.path.isfile(folder) else folder / FILE  # noqa: PTH113  Unlike Path's, this never raises.
    contents, tensors = _read(path)
    saved = set(tensors)
    try:
        layers = {
            _plain(name): _layer(_plain(name), settings, tensors, backend)
            for name, settings in contents["layers"].items()
        }
        description = contents["transformers"]
    except (KeyError, TypeError, AttributeError, InputError) as error:
        raise InputError(f"{path} is a damaged checkpoint: {error}") from None
    if model is None:
        if description is None:
            raise InputError(f"{path} does not hold a transformers model, so pass the model to load it into")
        model = configs.rebuild(description, dtype, str(path), saved)
    _fill(checked_model(model), layers, tensors, path)
    return model.eval()


def _as_path(folder: object) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"the folder must be a path, not a {type(folder).__name__}")
    return Path(folder)


def _plain(name: str) -> str:
    """Format 1 allows the names that a compiled model gives its parts."""
    return name.removeprefix(f"{COMPILED}.")


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are on the disk, the checkpoint last."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
            yield Path(scratch)
            drafts = sorted((path for path in Path(scratch).rglob("*") if path.is_file()), key=lambda p: p.name == FILE)
            for draft in drafts:
                draft.chmod(folder.stat().st_mode & 0o644)  # safetensors makes its file private.
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
            for draft in drafts:
                target = folder / draft.relative_to(scratch)
                target.parent.mkdir(exist_ok=True)
                draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from None


def _state(model: nn.Module, without: Collection[str] = ()) -> dict[str, Tensor]:
    """The state outside the layers in `without`, with each tied weight and shared layer under its first name only."""
    repeats = dict(model.named_modules(remove_duplicate=False)).keys() - dict(model.named_modules()).keys()
    left_out = tuple(f"{name}." for name in (*repeats, *without))
    first_names: dict[Tensor, str] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor):
            raise InputError(f"a checkpoint holds only tensors, and the model's {name} is a {type(tensor).__name__}")
        if not name.startswith(left_out):
            first_names.setdefault(tensor, name)
    return {name: tensor for tensor, name in first_names.items()}


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    require("loading", "safetensors")
    import safetensors

    if not os.path.isfile(path):  # noqa: PTH113  As above.
        raise InputError(f"there is no checkpoint at {path}. svdquant.save writes one, and save_pretrained does not")
    try:
        with safetensors.safe_open(path, "pt") as file:
            contents = _contents((file.metadata() or {}).get("chipless", "{}"), path)
            return contents, {_plain(name): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  No dict.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def _contents(metadata: str, path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(metadata)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise InputError(f"{path} is not a chipless checkpoint")
    if (version := contents.get("version")) != VERSION:
        raise InputError(f"{path} has checkpoint version {version!r}; this chipless reads {VERSION}")
    return contents


def _layer(name: str, settings: dict[str, Any], tensors: dict[str, Tensor], backend: str | None) -> Linear:
    """Takes the layer's own tensors out of `tensors`."""
    own: dict[str, Any] = {
        key.removeprefix(f"{name}."): tensors.pop(key) for key in list(tensors) if key.startswith(f"{name}.")
    }
    try:
        return Linear(**own, **{setting: settings[setting] for setting in _SETTINGS}, backend=backend)
    except (TypeError, InputError) as error:
        raise InputError(f"in {name}, {error}") from None


def _fill(model: nn.Module, layers: dict[str, Linear], tensors: dict[str, Tensor], path: Path) -> None:
    """Changes nothing until it is known that everything fits."""
    modules = dict(model.named_modules())
    for name, layer in layers.items():
        shape = layer.out_features, layer.in_features
        if name not in modules or not is_linear(modules[name]) or matrix_of(modules[name]).shape != shape:
            raise InputError(f"{path} does not fit the model, which has no linear layer {name} of shape {shape}")
    state = _state(model, without=layers)
    for name in sorted(state.keys() | tensors.keys()):
        saved, wanted = _form(tensors.get(name)), _form(state.get(name))
        if saved != wanted:
            raise InputError(f"{path} does not fit the model: {name} is {saved} in the file, and {wanted} in the model")
    with torch.no_grad():
        for name, tensor in state.items():
            tensor.copy_(tensors[name])
    replace_layers(model, {modules[name]: layer.to(matrix_of(modules[name]).device) for name, layer in layers.items()})


def _form(tensor: Tensor | None) -> str:
    """What must be the same on both sides. Any floating type can stand for another."""
    if tensor is None:
        return "absent"
    kind = "" if tensor.is_floating_point() else f"{type_name(tensor)} "
    return f"{kind}of shape {tuple(tensor.shape)}"
