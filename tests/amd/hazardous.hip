// Kernels that make the compiler pad every kind of gfx942 hazard that it can. They are linted, never run.
#include <hip/hip_runtime.h>

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
using F2 = Vector<float, 2>;
using F4 = Vector<float, 4>;
using F16 = Vector<float, 16>;
using F32 = Vector<float, 32>;
using H2 = Vector<_Float16, 2>;
using H4 = Vector<_Float16, 4>;
using H8 = Vector<_Float16, 8>;
using S4 = Vector<short, 4>;
using S8 = Vector<short, 8>;
using I2 = Vector<int, 2>;
using I4 = Vector<int, 4>;
using I16 = Vector<int, 16>;
using I32 = Vector<int, 32>;
using D4 = Vector<double, 4>;

// The result goes to the next MFMA as its accumulator, then as a factor, then to arithmetic and to memory.
#define MATRIX(name, call, A, B, C)                                                \
  extern "C" __global__ void name(A *as, B *bs, C *cs) {                           \
    A a = as[threadIdx.x];                                                         \
    B b = bs[threadIdx.x];                                                         \
    C c = cs[threadIdx.x];                                                         \
    c = call;                                                                      \
    c = call;                                                                      \
    __builtin_memcpy(&a, &c, sizeof a);                                            \
    c = call;                                                                      \
    c = c * c;                                                                     \
    cs[threadIdx.x] = call;                                                        \
  }
#define DENSE(name, A, C) MATRIX(name, __builtin_amdgcn_mfma_##name(a, b, c, 0, 0, 0), A, A, C)
#define SPARSE(name, A, B, C) MATRIX(sparse_##name, __builtin_amdgcn_smfmac_##name(a, b, c, threadIdx.x, 0, 0), A, B, C)

DENSE(f32_32x32x1f32, float, F32)
DENSE(f32_16x16x1f32, float, F16)
DENSE(f32_4x4x1f32, float, F4)
DENSE(f32_32x32x2f32, float, F16)
DENSE(f32_16x16x4f32, float, F4)
DENSE(f32_16x16x8_xf32, F2, F4)
DENSE(f32_32x32x4_xf32, F2, F16)
DENSE(f32_32x32x4f16, H4, F32)
DENSE(f32_16x16x4f16, H4, F16)
DENSE(f32_4x4x4f16, H4, F4)
DENSE(f32_32x32x8f16, H4, F16)
DENSE(f32_16x16x16f16, H4, F4)
DENSE(f32_32x32x4bf16_1k, S4, F32)
DENSE(f32_16x16x4bf16_1k, S4, F16)
DENSE(f32_4x4x4bf16_1k, S4, F4)
DENSE(f32_32x32x8bf16_1k, S4, F16)
DENSE(f32_16x16x16bf16_1k, S4, F4)
DENSE(i32_32x32x4i8, int, I32)
DENSE(i32_16x16x4i8, int, I16)
DENSE(i32_4x4x4i8, int, I4)
DENSE(i32_32x32x16_i8, long, I16)
DENSE(i32_16x16x32_i8, long, I4)
DENSE(f32_16x16x32_fp8_bf8, long, F4)
DENSE(f32_32x32x16_bf8_fp8, long, F16)
DENSE(f64_16x16x4f64, double, D4)
DENSE(f64_4x4x4f64, double, double)
SPARSE(f32_16x16x32_f16, H4, H8, F4)
SPARSE(f32_32x32x16_f16, H4, H8, F16)
SPARSE(f32_16x16x32_bf16, S4, S8, F4)
SPARSE(f32_32x32x16_bf16, S4, S8, F16)
SPARSE(i32_16x16x64_i8, I2, I4, I4)
SPARSE(i32_32x32x32_i8, I2, I4, I16)
SPARSE(f32_16x16x64_fp8_fp8, I2, I4, F4)
SPARSE(f32_32x32x32_bf8_bf8, I2, I4, F16)

extern "C" __global__ void part_of_a_result_accumulates(H4 *h, float *f, F16 *wide, F4 *narrow) {
  H4 a = h[threadIdx.x];
  float x = f[threadIdx.x];
  F16 c = __builtin_amdgcn_mfma_f32_32x32x8f16(a, a, wide[threadIdx.x], 0, 0, 0);
  F4 d = __builtin_amdgcn_mfma_f32_16x16x16f16(a, a, c.s0123, 0, 0, 0);
  c = __builtin_amdgcn_mfma_f32_32x32x2f32(x, x, c, 0, 0, 0);
  narrow[threadIdx.x] = d + __builtin_amdgcn_mfma_f32_4x4x1f32(x, x, c.s4567, 0, 0, 0);
}

extern "C" __global__ void matrix_loop(H4 *h, F16 *out, int n) {
  F16 c = {};
  for (int k = 0; k < n; k++) {
    c = __builtin_amdgcn_mfma_f32_32x32x8f16(h[k * 64 + threadIdx.x], h[k], c, 0, 0, 0);
    if (k & n) c[0] += 1;
  }
  out[threadIdx.x] = c;
}

extern "C" __global__ void dots(int *x, H2 *h, float *f) {
  int a = x[threadIdx.x], sum = __builtin_amdgcn_sdot4(a, a, 0, false);
  sum = __builtin_amdgcn_sdot4(a, a + 1, sum, false);
  sum = __builtin_amdgcn_sdot4(sum, a, 3, false);
  x[threadIdx.x] = __builtin_amdgcn_udot8(sum, a, 1, false);
  f[threadIdx.x] = 3 * __builtin_amdgcn_fdot2(h[threadIdx.x], h[0], 0, false);
}

extern "C" __global__ void lanes(int *x, int **rows) {
  int value = x[threadIdx.x] * 3;
  value += __builtin_amdgcn_update_dpp(0, value, 0x111, 0xf, 0xf, true);
  value ^= __builtin_amdgcn_update_dpp(7, value, 0x142, 0xa, 0xf, false);
  int lane = __builtin_amdgcn_readfirstlane(value);
  int row = __builtin_amdgcn_readlane(value + 1, lane);
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(x, 0, 4096, 0x20000);
  __builtin_amdgcn_raw_buffer_store_b32(value, buffer, 4 * threadIdx.x, row, 0);
}

extern "C" __global__ void quotients(float *x, double *y, _Float16 *h, int *bytes) {
  x[threadIdx.x] = __builtin_amdgcn_sqrtf(x[threadIdx.x]) * 3 / x[threadIdx.x + 64];
  y[threadIdx.x] = 1 / y[threadIdx.x];
  h[threadIdx.x] = h[threadIdx.x] / h[64];
  int packed = __builtin_amdgcn_cvt_pk_fp8_f32(x[threadIdx.x], 2, bytes[threadIdx.x], true);
  bytes[threadIdx.x] = __builtin_amdgcn_cvt_sr_bf8_f32(x[threadIdx.x], 5, packed + 1, 1) * 3;
}

extern "C" __global__ void wide_stores(volatile I4 *x, int n) {
  for (int k = 0; k < 4; k++) x[threadIdx.x + 64 * k] = I4(threadIdx.x * n + k);
}

extern "C" __global__ void modes(int *x) {
  __shared__ int tile[64];
  __builtin_amdgcn_s_setreg(1 | 3 << 11, 5);
  x[64] = __builtin_amdgcn_s_getreg(1 | 3 << 11);
  __builtin_amdgcn_global_load_lds(x + threadIdx.x, (__attribute__((address_space(3))) void *)tile, 4, 0, 0);
  __syncthreads();
  x[threadIdx.x] = tile[63 - threadIdx.x];
}
