"""The two operators on the CPU. They pack the weights on every call, which `Linear` does only once."""

import numpy as np

from chipless.machine.layouts import Array
from chipless.svdquant.cpu.library import TYPES, call
from chipless.svdquant.cpu.packing import pack
from chipless.svdquant.operands import Activations, Operands, Quantized


def gemm(operands: Operands) -> Array:
    layer = pack(vars(operands), operands.n, operands.k, act_unsigned=operands.act_unsigned)
    out = np.empty((operands.m, operands.n), operands.lora_up.dtype)
    inputs = [
        np.require(array, requirements=["C", "A"]) for array in (operands.act, operands.ascales, operands.lora_act_in)
    ]
    call("gemm", *(array.ctypes.data for array in (layer, *inputs, out)), TYPES[out.dtype.name], operands.m)
    return out


def quantize(inputs: Activations) -> Quantized:
    arrays = vars(inputs) | {"lora_up": inputs.lora_down[:0]}
    layer = pack(arrays, 0, inputs.k, act_unsigned=inputs.act_unsigned, shift=inputs.shift)
    act, ascales, lora_act = (np.empty(shape, dtype) for shape, dtype in inputs.results())
    x = np.ascontiguousarray(inputs.x)
    call(
        "quantize", *(array.ctypes.data for array in (layer, act, ascales, lora_act, x)), TYPES[x.dtype.name], inputs.m
    )
    return act, ascales, lora_act
