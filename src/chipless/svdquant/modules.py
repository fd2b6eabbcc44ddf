"""Finding and replacing the layers of a PyTorch model."""

from collections.abc import Iterator, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from chipless.report import InputError

COMPILED = "_orig_mod"
"""Where the wrapper from torch.compile keeps the model."""

# These classes of transformers have a `forward` of their own, but are plain linear layers.
_ALSO_LINEAR = ("Conv1D", "FalconLinear")


def checked_model(model: object) -> nn.Module:
    """The model itself, even if it is compiled."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not a {type(model).__name__}")
    for name, parameter in model.named_parameters():
        if parameter.is_meta:
            raise InputError(f"{name} is on the meta device, where it has no values. Put the whole model in memory")
    return getattr(model, COMPILED, model)


def is_linear(layer: nn.Module) -> bool:
    if type(layer).forward is not nn.Linear.forward and type(layer).__name__ not in _ALSO_LINEAR:
        return False
    weight = getattr(layer, "weight", None)
    return isinstance(weight, Tensor) and weight.ndim == 2


def matrix_of(layer: nn.Module) -> Tensor:
    """[out_features, in_features], of an nn.Linear or of transformers' Conv1D."""
    return layer.weight if isinstance(layer, nn.Linear) else cast(Tensor, layer.weight).T


def fragile_parts(model: nn.Module) -> Iterator[nn.Module | None]:
    """A transformers model's head and what it keeps in float32, also where other modules wrap the model."""
    if head_of := getattr(model, "get_output_embeddings", None):
        yield head_of()
        yield from (part for name, part in model.named_modules() if stays_float32(model, name, torch.float16))
    else:
        for child in model.children():
            yield from fragile_parts(child)


def stays_float32(model: nn.Module, name: str, dtype: torch.dtype) -> bool:
    """Whether transformers exempts this part when it loads the model in `dtype`. T5's `wo` would overflow float16."""
    parts = list(getattr(model, "_keep_in_fp32_modules_strict", None) or ())
    if dtype == torch.float16:
        parts += getattr(model, "_keep_in_fp32_modules", None) or ()
    return any(f".{part}." in f".{name}." for part in parts)


def replace_layers(model: nn.Module, replacements: Mapping[nn.Module, nn.Module]) -> None:
    """A layer that is used in several places is replaced in all of them."""
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if layer in replacements:
            model.set_submodule(name, replacements[layer])
