"""The operands of the W4A4 product, and the contract that every back end can rely on."""

from dataclasses import dataclass

import numpy as np

from chipless.machine.layouts import Array
from chipless.report import InputError

K_BLOCK = 64
"""Values along K that share one scale."""


@dataclass(frozen=True)
class Operands:
    act: Array
    wgt: Array
    ascales: Array
    wscales: Array
    lora_act_in: Array
    lora_up: Array
    bias: Array | None = None
    wcscales: Array | None = None

    def __post_init__(self) -> None:
        for name in ("act", "wgt", "lora_up"):
            if getattr(self, name).ndim != 2:
                raise InputError(f"{name} must be a matrix, but has shape {getattr(self, name).shape}")
        if self.k % K_BLOCK:
            raise InputError(
                f"K must be a multiple of {K_BLOCK}, but act has {self.k} values, two to a byte, in each row"
            )
        sizes = {"M": self.m, "N": self.n, "R": self.rank, "K/2": self.k // 2, "K/64": self.k // K_BLOCK}
        for name, (dtype, axes) in _CONTRACT.items():
            if (array := getattr(self, name)) is None:
                continue
            if array.shape != (shape := tuple(sizes[axis] for axis in axes)):
                raise InputError(f"{name} must have shape [{', '.join(axes)}] = {shape}, not {array.shape}")
            if array.dtype != dtype:
                raise InputError(f"{name} must hold {np.dtype(dtype)}, not {array.dtype}")

    @property
    def m(self) -> int:
        return len(self.act)

    @property
    def n(self) -> int:
        return len(self.wgt)

    @property
    def k(self) -> int:
        return int(2 * self.act.shape[1])

    @property
    def rank(self) -> int:
        return int(self.lora_up.shape[1])


_CONTRACT = {
    "act": (np.uint8, ("M", "K/2")),
    "wgt": (np.uint8, ("N", "K/2")),
    "ascales": (np.float16, ("K/64", "M")),
    "wscales": (np.float16, ("K/64", "N")),
    "lora_up": (np.float16, ("N", "R")),
    "lora_act_in": (np.float32, ("M", "R")),
    "bias": (np.float16, ("N",)),
    "wcscales": (np.float16, ("N",)),
}


def random_operands(m: int, n: int, k: int, rank: int, seed: int = 0) -> Operands:
    """Operands with a bias, scaled so that both branches matter to the result."""
    random = np.random.default_rng(seed)
    scale = (k or 1) ** -0.25 / 4
    return Operands(
        act=random.integers(0, 256, (m, k // 2), np.uint8),
        wgt=random.integers(0, 256, (n, k // 2), np.uint8),
        ascales=(scale * random.uniform(0.5, 1.5, (k // K_BLOCK, m))).astype(np.float16),
        wscales=(scale * random.uniform(0.5, 1.5, (k // K_BLOCK, n))).astype(np.float16),
        lora_act_in=random.standard_normal((m, rank), np.float32),
        lora_up=(random.standard_normal((n, rank)) / (rank or 1) ** 0.5).astype(np.float16),
        bias=random.standard_normal(n).astype(np.float16),
    )
