"""The RK3588 NPU's constants, from its manual unless a comment names another source."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

import ml_dtypes
import numpy as np

ATOM = 16
"""The bytes of one pixel in one surface. Most strides count these."""
CBUF_BANKS = 12
CBUF_BANK_BYTES = 32 * 1024
CBUF_ENTRY_BYTES = 64  # From mtx512/rk3588-npu, as are the two above.
LUT_ENTRIES = 513
MOST_TASKS = 4095
"""TASK_NUMBER has 12 bits."""
ADDRESS_SPACE = 1 << 32
DEPTHWISE = 3
"""In CONV_MODE."""
DEPTHWISE_BLOCK = 4 * ATOM
"""Depthwise weights are stored in blocks of this many bytes of channels."""
TO_PPU, TO_MEMORY = 1, 2
"""The bits of OUTPUT_MODE."""
JOINED_FOR_INPUT, JOINED_FOR_OPERAND = 0b011, 0b101
"""In DPU_RDMA's COMB_USE: MRDMA and ERDMA share the reading of one cube."""
CHANNEL_MAXIMUM = 7
"""The MINMAX_CTL of the vendor's softmax: enabled, maximum, and the value with no index."""
BOTH_TABLES = 2
"""The only LUT_LO_LE_MUX that any source uses."""
POOLING_METHODS = ("average", "maximum", "minimum", "reserved")
PAGE = 4096
CPU_CACHE_LINE = 64
"""Of the Cortex-A76 and Cortex-A55."""


class Unit(IntFlag):
    """The bits of a task's enable mask."""

    CNA = 1 << 0
    CORE = 1 << 2
    DPU = 1 << 3
    DPU_RDMA = 1 << 4
    PPU = 1 << 5
    PPU_RDMA = 1 << 6


CONVOLUTION = Unit.CNA | Unit.CORE | Unit.DPU
ELEMENTWISE = Unit.DPU | Unit.DPU_RDMA
POOLING = Unit.PPU | Unit.PPU_RDMA


class Operation(IntEnum):
    """The values of BS_ALU_ALGO, BN_ALU_ALGO and EW_ALU_ALGO."""

    MAXIMUM = 0
    MINIMUM = 1
    ADD = 2
    DIVIDE = 3
    SUBTRACT = 4


@dataclass(frozen=True)
class Precision:
    code: int
    name: str
    bits: int
    floating: bool
    dtype: np.dtype[Any] | None
    """None for int4, which has two to a byte. tf32 is stored as fp32."""

    def __str__(self) -> str:
        return self.name

    @property
    def lanes(self) -> int:
        """The channels in one atom."""
        return ATOM * 8 // self.bits

    @property
    def kernels(self) -> int:
        """The kernels in one group, which the MAC array computes together."""
        return max(2 * self.lanes, 16)

    @property
    def block(self) -> int:
        """Weights are stored in blocks of this many channels (mtx512/rk3588-npu, and rockchip-npu-notes for tf32)."""
        return 16 if self.bits == 32 else 32

    @property
    def size_code(self) -> int:
        """Its value in EDATA_SIZE and ERDMA_DATA_SIZE."""
        return self.bits.bit_length() - 3


PRECISIONS = INT8, INT16, FP16, BF16, INT32, FP32, INT4, TF32 = (
    Precision(0, "int8", 8, False, np.dtype("i1")),
    Precision(1, "int16", 16, False, np.dtype("<i2")),
    Precision(2, "fp16", 16, True, np.dtype("<f2")),
    Precision(3, "bf16", 16, True, np.dtype(ml_dtypes.bfloat16)),
    Precision(4, "int32", 32, False, np.dtype("<i4")),
    Precision(5, "fp32", 32, True, np.dtype("<f4")),
    Precision(6, "int4", 4, False, None),
    Precision(7, "tf32", 32, True, np.dtype("<f4")),
)
