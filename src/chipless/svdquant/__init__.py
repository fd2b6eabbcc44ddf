"""SVDQuant's W4A4 operator: a 4-bit matrix product with per-block scales, plus a low-rank branch."""

from chipless.svdquant.gemm import gemm_w4a4

__all__ = ["gemm_w4a4"]
