"""Launches the Triton kernels on PyTorch tensors."""

from dataclasses import dataclass
from typing import Any

import torch
import triton

from chipless.report import InputError
from chipless.svdquant import triton_kernels
from chipless.svdquant.operands import Activations, Operands, Quantized
from chipless.svdquant.tensors import empty_results

OPTIONS = {"enable_fp_fusion": True}  # Triton 3.9 warns unless this is chosen.

_LEAST_TILE = 16  # Of tl.dot.


@dataclass(frozen=True)
class Launch:
    """A kernel with all that it is compiled for and called with. The tests compile these for GPUs that are absent."""

    kernel: Any
    grid: tuple[int, int]
    arguments: tuple[Any, ...]
    constants: dict[str, Any]

    def run(self) -> None:
        device = self.arguments[0].device
        if device.type == "cpu" and not triton.knobs.runtime.interpret:
            raise InputError(
                "the triton back end needs tensors on a GPU, or TRITON_INTERPRET=1 set before Python starts. "
                'On a CPU, use backend="cpu"'
            )
        if all(self.grid):
            with torch.cuda.device_of(self.arguments[0]):
                self.kernel[self.grid](*self.arguments, **self.constants, **OPTIONS)


def gemm_launch(operands: Operands, out: torch.Tensor) -> Launch:
    rows = _LEAST_TILE if operands.m <= _LEAST_TILE else 64
    columns = 64 if operands.m <= 64 else 128
    names = "act", "wgt", "ascales", "wscales", "lora_act_in", "lora_up", "bias", "wcscales"
    return Launch(
        triton_kernels.gemm,
        (triton.cdiv(operands.m, rows) * triton.cdiv(operands.n, columns), 1),
        (*_contiguous(operands, names), out, operands.m, operands.n, operands.k, operands.rank),
        {"UNSIGNED": operands.act_unsigned, "ROWS": rows, "COLUMNS": columns},
    )


def quantize_launch(inputs: Activations, results: Quantized) -> Launch:
    rows, ranks = _LEAST_TILE, 32
    largest = torch.finfo(inputs.lora_down.dtype).max
    sizes = inputs.m, inputs.k, inputs.rank
    return Launch(
        triton_kernels.quantize,
        (triton.cdiv(inputs.m, rows), max(1, triton.cdiv(inputs.rank, ranks))),
        (*_contiguous(inputs, ("x", "lora_down", "smooth")), *results, *sizes, float(inputs.shift)),
        {"UNSIGNED": inputs.act_unsigned, "LARGEST_SCALE": largest, "ROWS": rows, "RANKS": ranks},
    )


def gemm(operands: Operands) -> torch.Tensor:
    out: torch.Tensor = operands.lora_up.new_empty(operands.m, operands.n)
    gemm_launch(operands, out).run()
    return out


def quantize(inputs: Activations) -> Quantized:
    results = empty_results(inputs)
    quantize_launch(inputs, results).run()
    return results


def _contiguous(operands: object, names: tuple[str, ...]) -> list[torch.Tensor | None]:
    return [None if (tensor := getattr(operands, name)) is None else tensor.contiguous() for name in names]
