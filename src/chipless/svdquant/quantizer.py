"""Quantizes a whole model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from chipless.report import InputError
from chipless.svdquant.calibration import Statistics, observe
from chipless.svdquant.fitting import fit
from chipless.svdquant.linear import Linear
from chipless.svdquant.modules import checked_model, fragile_parts, is_linear, matrix_of, replace_layers


@dataclass(frozen=True)
class LayerResult:
    name: str
    error: float
    """The norm of the output's error over the norm of the output, on a sample of the calibration inputs."""
    alpha: float | None
    """The strength of the smoothing, or None where none was best."""
    act_unsigned: bool


def quantize(
    model: nn.Module,
    calibration: Iterable[Any],
    *,
    rank: int = 32,
    skip: Iterable[str] = (),
    progress: Callable[[LayerResult, int], object] | None = None,
) -> list[LayerResult]:
    """Replace the model's linear layers with `Linear`, in place. If anything fails, the model is unchanged.

    Each calibration batch is a tensor, a tuple of arguments or a dict of keywords for the model. Layers stay as they
    are if they match a pattern in `skip`, such as "*.down_proj", if they are a language model's head, if
    transformers keeps them in float32, or if no batch reaches them. A replaced layer loses its hooks. `progress` is
    called with each layer's result, and the number of layers to do.
    """
    model = checked_model(model)
    if isinstance(rank, bool) or not isinstance(rank, Integral) or rank < 0:
        raise InputError(f"rank must be a whole number, 0 or more, not {rank!r}")
    if isinstance(calibration, Tensor | Mapping | str) or not isinstance(calibration, Iterable):
        raise InputError(f"calibration must be a list of batches, not a {type(calibration).__name__}")
    if not (batches := list(calibration)):
        raise InputError("calibration has no batches")
    patterns = list(skip) if isinstance(skip, Iterable) and not isinstance(skip, str) else [skip]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f'skip must be a list of patterns, such as ["*.down_proj"], not {skip!r}')
    names = _chosen(model, patterns)
    results, replacements = [], {}
    with torch.no_grad():
        for layer, seen in observe(model, names, batches):
            if seen.rows:
                with torch.autocast("cpu", enabled=False):  # The caller's is meant for the model, and not for the fit.
                    replacements[layer], result = _quantize_layer(names[layer], layer, seen, int(rank))
                results.append(result)
                if progress:
                    progress(result, len(names))
    if not results:
        raise InputError("no calibration batch reached a linear layer")
    replace_layers(model, replacements)
    return results


def _chosen(model: nn.Module, skip: list[str]) -> dict[nn.Module, str]:
    names = {layer: name for name, layer in model.named_modules() if is_linear(layer)}
    if model in names:
        raise InputError("a layer cannot be replaced in itself: wrap it in nn.Sequential")
    kept = set(fragile_parts(model))
    for pattern in skip:
        if not (matched := {layer for layer, name in names.items() if fnmatchcase(name, pattern)}):
            example = f". It must match a whole name, such as {next(iter(names.values()))!r}" if names else ""
            raise InputError(f"the pattern {pattern!r} to skip matches no linear layer{example}")
        kept |= matched
    names = {layer: name for layer, name in names.items() if layer not in kept}
    if not names:
        raise InputError("the model has no linear layer left to quantize")
    for layer, name in names.items():
        for key, parameter in layer.named_parameters(name):
            if not parameter.isfinite().all():
                raise InputError(f"{key} holds NaN or infinity")
    return names


def _quantize_layer(name: str, layer: nn.Module, seen: Statistics, rank: int) -> tuple[Linear, LayerResult]:
    if not seen.gram.diagonal().isfinite().all():
        raise InputError(f"the input of {name} holds NaN or infinity during calibration")
    original = matrix_of(layer)
    weight = original.to("cpu", torch.float32)
    bias = layer.bias.to("cpu", torch.float32) if isinstance(layer.bias, Tensor) else None
    half = torch.bfloat16 if original.dtype == torch.bfloat16 else torch.float16
    try:
        quantized, smoothing = fit(weight, bias, seen, rank, half)
    except (InputError, torch.linalg.LinAlgError) as error:  # type: ignore[attr-defined]
        raise InputError(f"the values of {name} are too large to quantize with {half}: {error}") from None
    expected = nn.functional.linear(seen.sample, weight, bias)
    relative = float((quantized(seen.sample) - expected).norm() / expected.norm().clamp(min=1e-30))
    result = LayerResult(name, relative, smoothing.alpha, smoothing.unsigned)
    return quantized.to(original.device).train(layer.training), result
