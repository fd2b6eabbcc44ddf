"""Chains that hang a board or give zeros, as ork-driver met them, each beside its repair."""

from typing import NamedTuple

import numpy as np

from chipless import rknpu

M, K, N = 8, 64, 32
RANDOM = np.random.default_rng(0)
A8, B8 = RANDOM.integers(-20, 20, (M, K), np.int8), RANDOM.integers(-20, 20, (K, N), np.int8)
A16, B16 = A8.astype(np.float16) / 16, B8.astype(np.float16) / 16
SCALES = RANDOM.integers(1, 5, N)
EXACT = A8.astype(np.int64) @ B8


class Case(NamedTuple):
    chain: rknpu.Chain
    expected: np.ndarray


def int16_into_fp16(fixed):
    """An int8 matmul writes int16, and the per-channel multiply after it is still set up for fp16."""
    chain = rknpu.Chain()
    chain.multiply(chain.matmul(A8, B8, np.int16), SCALES.astype(np.int16))
    if not fixed:
        chain.tasks[1] = chain.tasks[1].replace(
            DPU_DATA_FORMAT=0x48000002,
            DPU_RDMA_IN_PRECISION=2,
            DPU_RDMA_PROC_PRECISION=2,
            MRDMA_FP16TOFP32_EN=1,
            FP32TOFP16_EN=1,
        )
    return Case(chain, EXACT * SCALES)


def int8_to_fp16(fixed):
    """An int32 accumulator goes through the fp32-to-fp16 converter, which gives zeros."""
    chain = rknpu.Chain()
    chain.matmul(A8, B8, np.int16)
    if not fixed:
        chain.tasks[0] = chain.tasks[0].replace(OUT_PRECISION=2, FP32TOFP16_EN=1)
    return Case(chain, EXACT)


def fp16_matmul(fixed, **mistakes):
    """An fp16 matmul with fp16 output, then a per-channel multiply."""
    chain = rknpu.Chain()
    chain.multiply(chain.matmul(A16, B16), SCALES.astype(np.float16))
    if not fixed:
        chain.tasks[0] = chain.tasks[0].replace(**mistakes)
    return Case(chain, EXACT / 256 * SCALES)


FP32_SIZES = {"SIZE_E_0": 3, "SIZE_E_1": 3, "SIZE_E_2": 3, "SURF_ADD": 4 * M}


def converter_off(fixed):
    """OUT_PRECISION asks for fp16, and FP32TOFP16_EN is not set."""
    return fp16_matmul(fixed, FP32TOFP16_EN=0)


def two_registers(fixed):
    """Only OUT_PRECISION and FP32TOFP16_EN are changed from the fp32 matmul, whose output sizes stay."""
    return fp16_matmul(fixed, **FP32_SIZES)


def vendor_stage(fixed):
    """The output stage is copied from a convolution of the vendor's, whose bias needs DPU_RDMA."""
    return fp16_matmul(fixed, DPU_BS_CFG=0x20150)


def vendor_stage_without_geometry(fixed):
    """Both of the last two."""
    return fp16_matmul(fixed, DPU_BS_CFG=0x20150, **FP32_SIZES)


CASES = (int16_into_fp16, int8_to_fp16, converter_off, two_registers, vendor_stage, vendor_stage_without_geometry)


def main():
    for case in CASES:
        print(f"== {case.__name__}: {case.__doc__}\n{case(fixed=False).chain.submit(check=False)}")
        chain, expected = case(fixed=True)
        chain.submit()
        print(f"repaired, its largest error is {np.abs(chain.output - expected).max():.1g}\n")


if __name__ == "__main__":
    main()
