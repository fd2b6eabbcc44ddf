#include <hip/hip_runtime.h>

__global__ void saxpy(const float* x, float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void grid_stride_add(const float* __restrict__ a, const float* __restrict__ b,
                                float* __restrict__ c, size_t n) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (size_t)gridDim.x * blockDim.x)
        c[i] = a[i] + b[i];
}

__global__ void leaky_relu4(const float4* x, float4* y, float slope, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 v = x[i], scaled = v * slope;
    y[i] = make_float4(fmaxf(v.x, scaled.x), fmaxf(v.y, scaled.y), fmaxf(v.z, scaled.z), fmaxf(v.w, scaled.w));
}

__global__ void gelu(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float v = x[i];
        y[i] = 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
    }
}

struct Affine {
    float scale, shift;
    short lowest, highest;
    long long skip;
};

__global__ void affine_struct(const float* x, int* y, Affine p, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = min(max((int)floorf(x[i + p.skip] * p.scale + p.shift), (int)p.lowest), (int)p.highest);
}

// Every index, on all three axes.
__global__ void coordinates(int* out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = x + 100 * y + 10000 * z + 1000000 * gridDim.z;
}
