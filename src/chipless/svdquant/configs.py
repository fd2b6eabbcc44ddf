"""A transformers model's structure, as JSON and back. transformers is imported late, since that takes seconds."""

import itertools
import json
import sys
import textwrap
from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from chipless.report import InputError
from chipless.svdquant.extras import require
from chipless.svdquant.modules import stays_float32


def describe(model: Any) -> dict[str, Any] | None:
    """What `rebuild` needs, or None if the model's class is not one of transformers' own."""
    if not type(model).__module__.startswith("transformers.models."):
        return None
    if not isinstance(model, sys.modules["transformers"].PreTrainedModel):
        return None
    generation = getattr(model, "generation_config", None)
    return {
        "class": type(model).__name__,
        "config": json.loads(model.config.to_json_string()),
        "generation": generation and json.loads(generation.to_json_string()),
    }


def rebuild(description: dict[str, Any], dtype: torch.dtype, source: str, saved: Collection[str]) -> nn.Module:
    """The model with unset weights, to be filled with the tensors whose names are `saved`.

    The weights that are about to be replaced are never touched, so they take no memory.
    """
    require("this model", "transformers")
    import transformers
    from transformers.initialization import no_init_weights

    parameters = itertools.count()

    def stop_early(*_: object) -> None:
        # A damaged count of layers would build for hours. The margin is for parameters that are tied or replaced.
        if next(parameters) > 4 * len(saved):
            raise ValueError(f"its config describes far more than the {len(saved)} tensors that it holds")

    try:
        kind = getattr(transformers, description["class"])
        if not issubclass(kind, transformers.PreTrainedModel):
            raise TypeError(f"{description['class']} is not a model")
        config = kind.config_class.from_dict(json.loads(json.dumps(description["config"]), object_hook=_decoded))
        with no_init_weights(), nn.modules.module.register_module_parameter_registration_hook(stop_early):
            model: nn.Module = kind._from_config(config, dtype=dtype)
        _tie(model, saved)
        for name, tensor in model.state_dict(keep_vars=True).items():
            if tensor.is_floating_point() and stays_float32(model, name, dtype):
                tensor.data = torch.empty_like(tensor, dtype=torch.float32)
        if description["generation"]:
            generation: Any = transformers.GenerationConfig.from_dict(description["generation"])
            model.generation_config = generation
    except Exception as error:  # Each library under transformers raises types of its own.
        raise InputError(f"cannot rebuild the model in {source}: {gist(error)}") from None
    return model


def gist(error: Exception) -> str:
    """One line of an error from transformers, some of which run to pages."""
    first = str(error).strip().partition("\n")[0].rstrip()
    return textwrap.shorten(str(error), 300) if first.endswith(":") else first or type(error).__name__


def _decoded(fields: dict[str, Any]) -> Any:
    if fields.keys() == {"__float__"}:  # How transformers writes infinity.
        return float(fields["__float__"])
    # A config can name attention code to download. A checkpoint is only data, so it gets no say in that.
    return {key: value for key, value in fields.items() if "_implementation" not in key}


def _tie(model: Any, saved: Collection[str]) -> None:
    """Ties as the config says, but for weights that were saved apart. Flan-T5's head is one."""
    model.tie_weights()
    taken = set()
    for name, weight in list(model.named_parameters(remove_duplicate=False)):
        if name in saved:
            if weight in taken:
                owner, _, key = name.rpartition(".")
                model.get_submodule(owner).register_parameter(key, nn.Parameter(torch.empty_like(weight)))
            taken.add(weight)
