#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

__global__ void double_norm(const double* x, const double* y, double* out, float* narrow, double scale, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double length = sqrt(x[i] * x[i] + y[i] * y[i]);
    out[i] = scale * x[i] / length + floor(y[i]) + i;
    narrow[i] = (float)length;
}

__global__ void half_axpy(const __half* x, __half* y, __half a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __hmax(__hfma(a, x[i], y[i]), __float2half(-1.0f));
}

__global__ void half2_dot(const __half2* a, const __half2* b, __half2* sums, float* dots, int rows, int pairs) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float dot = 0;
    for (int i = row * pairs; i < (row + 1) * pairs; ++i) {
        sums[i] = __hadd2(a[i], b[i]);
        float2 product = __half22float2(__hmul2(a[i], b[i]));
        dot += product.x + product.y;
    }
    dots[row] = dot;
}

__global__ void bfloat16_residual(const __hip_bfloat16* x, const __hip_bfloat16* skip, __hip_bfloat16* y,
                                  float scale, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __hadd(__float2bfloat16(__bfloat162float(x[i]) * scale), skip[i]);
}

__global__ void quantize(const float* x, signed char* codes, __half* restored, float step, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int code = max(-127, min(127, __float2int_rn(x[i] / step)));
    codes[i] = code;
    restored[i] = __float2half(code * step);
}

// The step and the bias are the same in every lane, which gfx1250 computes in scalar floats.
__global__ void scalar_floats(const float* x, float* y, float low, float high, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float step = (high - low) * 0.125f, bias = low + step * blockIdx.x;
    if (bias > 0.0f) bias = fminf(bias * bias, high);
    if (i < n) y[i] = x[i] * step + bias + (int)(high * 3.0f);
}
