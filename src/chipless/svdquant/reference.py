"""The two operators in NumPy: one float32 matrix product for each K-block."""

import ml_dtypes
import numpy as np

from chipless.machine.layouts import Array
from chipless.svdquant.operands import K_BLOCK, Activations, Operands, Quantized, levels


@np.errstate(all="ignore")
def gemm(operands: Operands) -> Array:
    act, wgt = unpack_nibbles(operands.act, operands.act_unsigned), unpack_nibbles(operands.wgt)
    ascales, wscales = operands.ascales.astype(np.float32), operands.wscales.astype(np.float32)
    total: Array = operands.lora_act_in @ operands.lora_up.astype(np.float32).T
    for block in range(operands.k // K_BLOCK):
        columns = slice(block * K_BLOCK, (block + 1) * K_BLOCK)
        partial = act[:, columns].astype(np.float32) @ wgt[:, columns].astype(np.float32).T
        partial *= ascales[block, :, None]
        partial *= wscales[block]
        total += partial
    if operands.wcscales is not None:
        total *= operands.wcscales.astype(np.float32)
    if operands.bias is not None:
        total += operands.bias.astype(np.float32)
    return total.astype(operands.lora_up.dtype)


@np.errstate(all="ignore")
def quantize(inputs: Activations) -> Quantized:
    x, half = inputs.x.astype(np.float32), inputs.lora_down.dtype
    lowest, highest = levels(inputs.act_unsigned)
    smoothed = x + np.float32(inputs.shift)
    if inputs.smooth is not None:
        smoothed /= inputs.smooth.astype(np.float32)
    blocks = smoothed.reshape(inputs.m, inputs.k // K_BLOCK, K_BLOCK)
    scales = np.minimum(np.abs(blocks).max(axis=2) / highest, float(ml_dtypes.finfo(half).max)).astype(half)
    steps = scales.astype(np.float32)[:, :, None]
    values = np.where(steps > 0, np.rint(blocks / steps).clip(lowest, highest), 0)
    return pack_nibbles(values.reshape(x.shape)), scales.T.copy(), x @ inputs.lora_down.astype(np.float32)


def pack_nibbles(values: Array) -> Array:
    nibbles = values.astype(np.int8).view(np.uint8)
    return np.ascontiguousarray(nibbles[:, ::2] & 15 | nibbles[:, 1::2] << 4)


def unpack_nibbles(packed: Array, unsigned: bool = False) -> Array:
    both = packed if unsigned else packed.view(np.int8)
    values = np.empty((len(packed), 2 * packed.shape[1]), np.int8)
    values[:, ::2], values[:, 1::2] = both << 4 >> 4, both >> 4
    return values
