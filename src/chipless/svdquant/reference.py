"""The W4A4 product in NumPy: one float32 matrix product for each K-block."""

import numpy as np

from chipless.machine.layouts import Array
from chipless.svdquant.operands import K_BLOCK, Operands


def gemm(operands: Operands) -> Array:
    act, wgt = _unpack(operands.act), _unpack(operands.wgt)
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
    with np.errstate(over="ignore"):
        return total.astype(np.float16)


def _unpack(packed: Array) -> Array:
    signed = packed.view(np.int8)
    values = np.empty((len(packed), 2 * packed.shape[1]), np.int8)
    values[:, ::2], values[:, 1::2] = signed << 4 >> 4, signed >> 4
    return values
