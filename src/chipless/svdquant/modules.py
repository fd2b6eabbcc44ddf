"""Finding and replacing the layers of a PyTorch model."""

from collections.abc import Mapping
from typing import cast

from torch import Tensor, nn

from chipless.report import InputError


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not a {type(model).__name__}")


def is_linear(layer: nn.Module) -> bool:
    # A subclass of nn.Linear may compute something else. GPT-2's Conv1D is a linear layer in all but name.
    return type(layer) is nn.Linear or type(layer).__name__ == "Conv1D"


def matrix_of(layer: nn.Module) -> Tensor:
    """[out_features, in_features], of an nn.Linear or of transformers' Conv1D."""
    return layer.weight if isinstance(layer, nn.Linear) else cast(Tensor, layer.weight).T


def replace_layers(model: nn.Module, replacements: Mapping[nn.Module, nn.Module]) -> None:
    """A layer that is used in several places is replaced in all of them."""
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if layer in replacements:
            model.set_submodule(name, replacements[layer])
