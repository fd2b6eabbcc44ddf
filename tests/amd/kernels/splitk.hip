#include <hip/hip_runtime.h>

// The grid is (columns / block, splits, rows). Each split takes its own part of K, which may be empty.
__global__ void splitk_compute(const float* a, const float* b, float* partial, int m, int n, int k, int splits) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, split = blockIdx.y, row = blockIdx.z;
    if (row >= m || column >= n) return;
    int chunk = (k + splits - 1) / splits;
    int start = split * chunk, end = min(start + chunk, k);
    float sum = 0;
    for (int i = start; i < end; ++i) sum += a[row * k + i] * b[i * n + column];
    partial[(split * m + row) * n + column] = sum;
}

__global__ void splitk_reduce(const float* partial, float* c, int size, int splits) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= size) return;
    float sum = 0;
    for (int split = 0; split < splits; ++split) sum += partial[split * size + i];
    c[i] = sum;
}
