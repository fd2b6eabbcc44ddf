// One part of K for each workgroup along y. The grid is (columns / 64, splits, rows), and a part may be empty.
#include <hip/hip_runtime.h>

extern "C" __global__ void split_k(const float* a, const float* b, float* partial, int m, int n, int k, int splits) {
    int column = blockIdx.x * 64 + threadIdx.x, split = blockIdx.y, row = blockIdx.z;
    if (column >= n) return;
    int chunk = (k + splits - 1) / splits;
    int start = split * chunk, end = min(start + chunk, k);
    float sum = 0;
    for (int i = start; i < end; ++i) sum += a[row * k + i] * b[i * n + column];
    partial[(split * m + row) * n + column] = sum;
}
