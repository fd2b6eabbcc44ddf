// c = a @ b, a tile at a time through LDS. `chipless demo amd` runs it.
#include <hip/hip_runtime.h>

constexpr int TILE = 16;

__global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int first = 0; first < k; first += TILE) {
        left[y][x] = row < m && first + x < k ? a[row * k + first + x] : 0;
        right[y][x] = first + y < k && column < n ? b[(first + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();  // Every wave has read the tiles.
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
