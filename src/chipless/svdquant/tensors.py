"""Between PyTorch tensors and NumPy arrays, without copying. Neither library converts the other's bfloat16."""

import ml_dtypes
import numpy as np
import torch

from chipless.machine.layouts import Array
from chipless.svdquant.operands import Activations, Quantized


def to_array(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        array: Array = tensor.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
        return array
    return tensor.numpy(force=True)


def to_tensor(array: Array) -> torch.Tensor:
    array = np.require(array, requirements=["C", "W"])
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def empty_results(inputs: Activations) -> Quantized:
    act, ascales, lora_act = (inputs.x.new_empty(shape, dtype=getattr(torch, name)) for shape, name in inputs.results())
    return act, ascales, lora_act
