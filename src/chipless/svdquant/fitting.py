"""Fits one layer: smoothing, the low-rank split, and the rounding of what is left.

Everything is judged by the expected squared error of the output. With W the smoothed weights, L the low-rank part, Q
the rounded residual, H the inputs' second moments and D the variance of their own rounding, that is
|(W - L - Q) H^½|² + |Q D^½|².
"""

from dataclasses import dataclass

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
    weight, moments, noise = weight * factors, moments / factors / factors[:, None], smoothing.noise(sample)
    # Few rows say little about correlations, so the fewer there are, the more each input is taken on its own.
    doubt = _DAMPING + 0.1 * in_features / seen.rows
    moments.diagonal().mul_(1 + doubt).add_(_DAMPING * moments.diagonal().median() + 1e-4 * moments.diagonal().mean())
    moments.diagonal().add_(1e-20)

    gptq = Gptq(moments + noise.diag())
    up = _leading_directions(weight, rank)
    down, best = weight.T @ up, None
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
        if best is None or error < best[0]:
            best = error, values, scales, rounded, up, down
    assert best is not None
    _, values, scales, rounded, up, down = best

    if smoothing.shift:
        bias = (0 if bias is None else bias) - smoothing.shift * (rounded / factors).sum(dim=1)
    layer = Linear(
        to_tensor(pack_nibbles(values.numpy())),
        scales.T.to(half),
        (down / factors[:, None]).to(half),
        up.to(half),
        factors.to(half),
        None if bias is None else bias.to(half),
        in_features=in_features,
        act_unsigned=smoothing.unsigned,
        shift=smoothing.shift,
    )
    return layer, smoothing


def _search(weight: Tensor, power: Tensor, sample: Tensor, lowest: float, rank: int, half: torch.dtype) -> Smoothing:
    """Tries each alpha, and for inputs that are hardly ever negative also unsigned values, under plain rounding."""
    sizes = power.sqrt(), weight.square().mean(0).sqrt()
    inputs, weights = (size.clamp(min=float(size.max()) / _SMOOTH_RANGE + 1e-20) for size in sizes)
    forms = [(False, 0.0), *([(True, _GELU_FLOOR if lowest < 0 else 0.0)] if lowest >= -_GELU_FLOOR else [])]
    tried = []
    for alpha in _ALPHAS:
        factors = torch.ones_like(power) if alpha is None else inputs**alpha / weights ** (1 - alpha)
        factors = (factors / factors.log().mean().exp()).to(half).float()
        residual = weight * factors
        up = _leading_directions(residual, rank, passes=1)
        residual = (residual - up @ (up.T @ residual)).square_()
        # Rounding to steps of s leaves a variance of s² / 12.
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
    basis = torch.randn(len(matrix), min(rank + 8, len(matrix)), generator=torch.Generator().manual_seed(0))
    if start is not None:
        basis[:, :rank] = start

    def apply(vectors: Tensor) -> Tensor:
        inner = matrix.T @ vectors
        return matrix @ (inner if metric is None else metric @ inner)

    for _ in range(passes):
        basis = torch.linalg.qr(apply(basis)).Q
    rotation: Tensor = torch.linalg.eigh((basis.T @ apply(basis)).double()).eigenvectors
    return basis @ rotation[:, -rank:].flip(1).float()
