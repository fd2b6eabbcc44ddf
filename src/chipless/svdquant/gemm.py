"""The public operator, and the choice of back end."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.report.errors import choice
from chipless.svdquant import ascend_model, reference
from chipless.svdquant.operands import Operands

Tensor = TypeVar("Tensor")

_BACKENDS: dict[str, Callable[[Operands], Array]] = {"reference": reference.gemm, "ascend-model": ascend_model.gemm}


def gemm_w4a4(
    act: Tensor,
    wgt: Any,
    ascales: Any,
    wscales: Any,
    lora_act_in: Any,
    lora_up: Any,
    bias: Any = None,
    backend: str = "ascend-model",
    *,
    wcscales: Any = None,
) -> Tensor:
    """(sum over K-blocks of act @ wgt.T * ascale * wscale + lora_act_in @ lora_up.T) * wcscales + bias, as float16.

    act [M, K/2] and wgt [N, K/2] are uint8, with two signed 4-bit values in each byte and the even k low.
    ascales [K/64, M], wscales [K/64, N], lora_up [N, R], bias [N] and wcscales [N] are float16.
    lora_act_in [M, R] is float32. They are NumPy arrays or PyTorch tensors, and the result is of act's kind.
    """
    run = choice("backend", backend, _BACKENDS)
    required = {
        "act": act,
        "wgt": wgt,
        "ascales": ascales,
        "wscales": wscales,
        "lora_act_in": lora_act_in,
        "lora_up": lora_up,
    }
    optional = {name: value for name, value in {"bias": bias, "wcscales": wcscales}.items() if value is not None}
    result = run(Operands(**{name: _array(name, value) for name, value in (required | optional).items()}))
    return cast(Tensor, _like(act, result))


def _is_tensor(value: object) -> bool:
    # Whoever has a tensor has imported PyTorch already, so we never need to.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _array(name: str, value: Any) -> Array:
    if _is_tensor(value):
        try:
            value = value.numpy(force=True)
        except TypeError:
            raise InputError(f"{name} holds {value.dtype}, which this operator does not take") from None
    if not isinstance(value, np.ndarray):
        raise InputError(f"{name} must be a NumPy array or a PyTorch tensor, not {type(value).__name__}")
    return value


def _like(model: Any, result: Array) -> Any:
    return sys.modules["torch"].from_numpy(result).to(model.device) if _is_tensor(model) else result
