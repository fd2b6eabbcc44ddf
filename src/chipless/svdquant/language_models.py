"""What the command starts from: a causal language model, and batches of text to calibrate it on."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from chipless.report import InputError
from chipless.svdquant.configs import gist

_WINDOW = 512
_EXCERPT = 64 * _WINDOW  # Characters, and far more than a window's tokens cover.
_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len")

Piece = TypeVar("Piece")


def open_model(name: str) -> tuple[Any, Any]:
    """The model in its stored type, and its tokenizer, from a hub name or a folder."""
    if os.path.isfile(name):  # noqa: PTH113  Unlike Path's, these never raise.
        raise InputError(f"cannot load {name}: it is a file, and a model is a folder or a hub name")
    causal: Any = transformers.AutoModelForCausalLM
    try:
        model, found = causal.from_pretrained(name, dtype="auto", trust_remote_code=False, output_loading_info=True)
    except Exception as error:  # Each library under transformers raises types of its own.
        source = "" if os.path.isdir(name) else " (no folder has that name) from the hub"  # noqa: PTH112
        raise InputError(f"cannot load {name}{source} as a causal language model: {gist(error)}") from None
    if missing := sorted(found["missing_keys"]):
        raise InputError(f"cannot load {name} as a causal language model: it has no weights for {missing[0]}")
    try:
        return model, transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise InputError(f"cannot load the tokenizer of {name}: {gist(error)}") from None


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
    contexts = (getattr(model.config.get_text_config(), name, None) for name in _CONTEXT_NAMES)
    length = min(_WINDOW, most_tokens, *(context for context in contexts if context and context > 0))
    count = most_tokens // length
    # A tokenizer takes a hundred times its input in memory, so it sees only excerpts of a whole corpus.
    text = "".join(text[start : start + _EXCERPT] for start in _spread(range(0, len(text), _EXCERPT), count))
    tokens = torch.tensor(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
    if not len(tokens):
        raise InputError("the model's tokenizer finds no tokens in the calibration text")
    # A model that expects a first token has never seen text without it.
    marked = tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id]
    first = tokens.new_tensor([tokenizer.bos_token_id] if marked else [])
    pieces = _spread(tokens.split(max(1, length - len(first))), count)
    return [{"input_ids": torch.cat([first, piece])[None], "use_cache": False} for piece in pieces]


def _spread(pieces: Sequence[Piece], most: int) -> list[Piece]:
    count = min(len(pieces), most)
    return [pieces[index * len(pieces) // count] for index in range(count)]
