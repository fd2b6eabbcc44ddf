"""All that touches transformers. It is imported only when needed, since that takes seconds."""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from chipless.report import InputError
from chipless.svdquant.extras import require

_WINDOW = 512


def language_model(name: str) -> tuple[Any, Any]:
    """A causal language model in its stored type, and its tokenizer, from a hub name or a folder."""
    transformers = _transformers()
    try:
        model, found = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype="auto", trust_remote_code=False, output_loading_info=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # Each library under transformers raises types of its own.
        raise InputError(f"cannot load {name} as a causal language model: {_first_line(error)}") from None
    if missing := sorted(found["missing_keys"]):
        raise InputError(f"cannot load {name} as a causal language model: it has no weights for {missing[0]}")
    return model, tokenizer


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the calibration text {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"the calibration text {path} is not UTF-8, at byte {error.start}. Save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"the calibration text {path} holds NUL bytes, so it is binary or UTF-16. Save it as UTF-8")
    if not text.strip():
        raise InputError(f"the calibration text {path} is empty")
    return text


def windows(text: str, model: Any, tokenizer: Any, most_tokens: int) -> list[dict[str, Any]]:
    """Batches of at most this many tokens in all, spread evenly over the text."""
    tokens: Tensor = torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
    if not len(tokens):
        raise InputError("the model's tokenizer finds no tokens in the calibration text")
    # A model that expects a first token has never seen text without it.
    marked = tokenizer.bos_token_id is not None and tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
    start = tokens.new_tensor([tokenizer.bos_token_id] * marked)
    length = min(_WINDOW, most_tokens, getattr(model.config, "max_position_embeddings", None) or _WINDOW)
    pieces = tokens.split(max(1, length - marked))
    count = min(len(pieces), most_tokens // length)
    chosen = (pieces[index * len(pieces) // count] for index in range(count))
    return [{"input_ids": torch.cat([start, piece])[None], "use_cache": False} for piece in chosen]


def describe(model: nn.Module) -> dict[str, Any] | None:
    """What `rebuild` needs, or None if the model's class is not one of transformers' own."""
    described: Any = model
    if "transformers" not in sys.modules or not type(model).__module__.startswith("transformers.models."):
        return None
    if not isinstance(model, sys.modules["transformers"].PreTrainedModel):
        return None
    generation = getattr(model, "generation_config", None)
    return {
        "class": type(model).__name__,
        "config": json.loads(described.config.to_json_string()),
        "generation": generation and json.loads(generation.to_json_string()),
    }


def rebuild(description: dict[str, Any], dtype: torch.dtype, source: str, tensors: int) -> nn.Module:
    """The model with unset weights. Those that are about to be replaced are never touched, so they take no memory."""
    transformers = _transformers()
    from transformers.initialization import no_init_weights

    parameters = itertools.count()

    def stop_early(*_: object) -> None:
        # A damaged count of layers would build for hours. The margin is for parameters that are tied or replaced.
        if next(parameters) > 4 * tensors:
            raise ValueError(f"its config describes far more than the {tensors} tensors that it holds")

    try:
        kind = getattr(transformers, description["class"])
        if not issubclass(kind, transformers.PreTrainedModel):
            raise TypeError(f"{description['class']} is not a model")
        # A config can name attention code to download. A checkpoint is only data, so it gets no say in that.
        config = kind.config_class.from_dict(_without_code(description["config"]))
        with no_init_weights(), nn.modules.module.register_module_parameter_registration_hook(stop_early):
            model = kind._from_config(config, dtype=dtype)
        model.tie_weights()
        if description["generation"]:
            model.generation_config = transformers.GenerationConfig.from_dict(description["generation"])
    except Exception as error:  # As above.
        raise InputError(f"cannot rebuild the model in {source}: {_first_line(error)}") from None
    return model  # type: ignore[no-any-return]


def _without_code(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key: _without_code(value) for key, value in config.items() if "_implementation" not in key}


def _transformers() -> Any:
    require("this model", "transformers")
    import transformers

    return transformers


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
