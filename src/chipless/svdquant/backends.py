"""The back ends by name. Each is a module with `gemm` and `quantize`."""

import functools
import importlib
from dataclasses import replace
from typing import Any

from chipless.report.errors import choice
from chipless.svdquant.extras import require

_MODULES = {
    "reference": "reference",
    "ascend-model": "ascend_model",
    "ascend-fast": "ascend_fast",
    "cpu": "cpu.backend",
    "triton": "triton_backend",
}

TAKES_TENSORS = "triton"
"""The others take NumPy arrays."""


def check_backend(name: str) -> None:
    choice("backend", name, _MODULES)


def converted(operands: Any, kind: type, convert: Any) -> Any:
    """The same Operands or Activations, with each array of this kind converted."""
    return replace(operands, **{name: convert(each) for name, each in vars(operands).items() if isinstance(each, kind)})


@functools.cache
def module(name: str) -> Any:
    check_backend(name)
    if name == TAKES_TENSORS:
        require("the triton back end", "torch", "triton", extra="triton")
    return importlib.import_module(f"chipless.svdquant.{_MODULES[name]}")
