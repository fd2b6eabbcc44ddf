"""Fits one layer: smoothing, the low-rank split, and the rounding of what is left.

Everything is judged by the expected squared error of the output. With W the smoothed weights, L the low-rank part, Q
the rounded residual, H the inputs' second moments and D the variance of their own rounding, that is
|(W - L - Q) H^½|² + |Q D^½|².
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import torch
from torch import Tensor
from torch.nn.functional import pad

from chipless.report import InputError
from chipless.svdquant.calibration import Statistics
from chipless.svdquant.linear import Linear
from chipless.svdquant.operands import K_BLOCK, levels
from chipless.svdquant.reference import pack_nibbles
from chipless.svdquant.rounding import Gptq, choose_scales
from chipless.svdquant.tensors import to_tensor

_ALPHAS = (None, 0.35, 0.5, 0.6, 0.7, 0.8, 0.9)
_ROUNDS = 2
_DAMPING = 0.01
_SMOOTH_RANGE = 1e3
_GELU_FLOOR = 0.171875  # Just past GELU's lowest value.
_SEARCH_ROWS = 256
_GPTQ_GAIN = 0.4  # About how much of plain rounding's error GPTQ leaves.


@dataclass(frozen=True)
class Smoothing:
    alpha: float | None
    factors: Tensor
    unsigned: bool
    shift: float

    def noise(self, sample: Tensor) -> Tensor:
        """D: the mean squared error of each smoothed input, once it is rounded."""
        lowest, highest = levels(self.unsigned)
        blocks: Tensor = ((sample + self.shift) / self.factors).unflatten(1, (-1, K_BLOCK))
        steps = (blocks.abs().amax(dim=2, keepdim=True) / highest).clamp_(min=1e-30)
        return (blocks / steps).round_().clamp_(lowest, highest).mul_(steps).sub_(blocks).square_().mean(0).flatten()


@dataclass(frozen=True)
class _Split:
    """The smoothed weights, as `rounded` + `up` @ `down`ᵀ. `rounded` is the 4-bit `values` times their `scales`."""

    values: Tensor
    scales: Tensor
    rounded: Tensor
    up: Tensor
    down: Tensor
    error: float


def fit(
    weight: Tensor, bias: Tensor | None, seen: Statistics, rank: int, half: torch.dtype
) -> tuple[Linear, Smoothing]:
    """`weight` [N, in_features] and `bias` are float32, on the CPU."""
    in_features = weight.shape[1]
    rank, missing = min(rank, *weight.shape), -in_features % K_BLOCK
    weight, sample = pad(weight, (0, missing)), pad(seen.sample, (0, missing))
    moments = pad(seen.gram / seen.rows, (0, missing, 0, missing))
    smoothing = _search(weight, moments.diagonal(), sample[:_SEARCH_ROWS], seen.lowest, rank, half)
    factors = smoothing.factors
    weight, moments = weight * factors, moments / factors / factors[:, None]
    # Few rows say little about correlations, so the fewer there are, the more each input is taken on its own.
    _damp(moments.diagonal(), doubt=_DAMPING + 0.1 * in_features / seen.rows)
    best = min(_splits(weight, moments, smoothing.noise(sample), in_features, rank, half), key=attrgetter("error"))
    if smoothing.shift:
        bias = (0 if bias is None else bias) - smoothing.shift * (best.rounded / factors).sum(dim=1)
    layer = Linear(
        wgt=to_tensor(pack_nibbles(best.values.numpy())),
        wscales=best.scales.T.to(half),
        lora_down=(best.down / factors[:, None]).to(half),
        lora_up=best.up.to(half),
        smooth=factors.to(half),
        bias=None if bias is None else bias.to(half),
        in_features=in_features,
        act_unsigned=smoothing.unsigned,
        shift=smoothing.shift,
    )
    return layer, smoothing


def _damp(diagonal: Tensor, doubt: float) -> None:
    """The floor keeps H positive definite where some inputs, or all of them, were always zero."""
    floor = _DAMPING * diagonal.mul_(1 + doubt).median() + 1e-4 * diagonal.mean()
    diagonal.add_(floor).add_(1e-20)


def _splits(
    weight: Tensor, moments: Tensor, noise: Tensor, in_features: int, rank: int, half: torch.dtype
) -> Iterator[_Split]:
    """One for each round, which rounds what the low-rank part leaves, and then refits that part."""
    gptq = Gptq(moments + noise.diag())
    up = _leading_directions(weight, rank)
    down = weight.T @ up
    for _ in range(_ROUNDS if rank else 1):
        residual = weight - up @ down.T
        scales = choose_scales(residual, moments.diagonal(), half)
        if not scales.isfinite().all():
            raise InputError("a scale overflows")
        values = gptq.round(residual, scales)
        values[:, in_features:] = 0
        rounded = values * scales.repeat_interleave(K_BLOCK, dim=1)
        # The refit: the low-rank part takes on whatever of the rounding error matters most to the output.
        rest = weight - rounded
        up = _leading_directions(rest, rank, moments, start=up).to(half).float()
        down = rest.T @ up
        rest -= up @ down.T
        error = float((rest @ moments * rest).sum() + (rounded.square() @ noise).sum())
        yield _Split(values, scales, rounded, up, down, error)


def _search(weight: Tensor, power: Tensor, sample: Tensor, lowest: float, rank: int, half: torch.dtype) -> Smoothing:
    """Tries each alpha, and for inputs that are hardly ever negative also unsigned values, under plain rounding."""
    sizes = power.sqrt(), weight.square().mean(0).sqrt()
    inputs, weights = (size.clamp(min=float(size.max()) / _SMOOTH_RANGE + 1e-20) for size in sizes)
    forms = [(False, 0.0)]
    if lowest >= -_GELU_FLOOR:
        forms.append((True, _GELU_FLOOR if lowest < 0 else 0.0))
    tried = []
    for alpha in _ALPHAS:
        factors = torch.ones_like(power) if alpha is None else inputs**alpha / weights ** (1 - alpha)
        factors = (factors / factors.log().mean().exp()).to(half).float()
        residual = weight * factors
        up = _leading_directions(residual, rank, passes=1)
        residual = (residual - up @ (up.T @ residual)).square_()
        # Rounding to steps of s leaves a variance of s² / 12, and s is an eighth of the block's extreme.
        variance = residual.unflatten(1, (-1, K_BLOCK)).amax(dim=2).sum(dim=0) / (12 * 8**2)
        weight_error = variance @ (power / factors**2).view(-1, K_BLOCK).sum(dim=1)
        for unsigned, shift in forms:
            smoothing = Smoothing(alpha, factors, unsigned, shift)
            tried.append((float(_GPTQ_GAIN * weight_error + residual.sum(dim=0) @ smoothing.noise(sample)), smoothing))
    return min(tried, key=lambda each: each[0])[1]


def _leading_directions(
    matrix: Tensor, rank: int, metric: Tensor | None = None, start: Tensor | None = None, passes: int = 3
) -> Tensor:
    """The first left singular vectors of matrix @ metric^½, by subspace iteration."""
    if not rank:
        return matrix[:, :0]
    basis = matrix.new_empty(len(matrix), min(rank + 8, len(matrix))).normal_(
        generator=torch.Generator().manual_seed(0)
    )
    if start is not None:
        basis[:, :rank] = start

    def apply(vectors: Tensor) -> Tensor:
        inner = matrix.T @ vectors
        return matrix @ (inner if metric is None else metric @ inner)

    for _ in range(passes):
        basis = torch.linalg.qr(apply(basis)).Q
    rotation: Tensor = torch.linalg.eigh((basis.T @ apply(basis)).double()).eigenvectors
    return basis @ rotation[:, -rank:].flip(1).float()
