"""The layers that the CPU and GPU benchmarks time."""

import torch

from chipless import svdquant
from chipless.svdquant.operands import random_operands

SHAPES = [(256, 3072, 3072), (1024, 3072, 12288), (1, 4096, 4096)]
RANK = 32


def ours(k, n):
    operands = random_operands(1, n, k, RANK)
    wgt, wscales, up, bias = map(torch.from_numpy, (operands.wgt, operands.wscales, operands.lora_up, operands.bias))
    return svdquant.Linear(wgt, wscales, (torch.randn(k, RANK) / k**0.5).half(), up, (torch.rand(k) + 0.5).half(), bias)
