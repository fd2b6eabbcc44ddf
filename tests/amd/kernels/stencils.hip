#include <hip/hip_runtime.h>

constexpr int RADIUS = 3, BLOCK = 96;

__global__ void stencil_1d(const float* in, float* out, int n) {
    __shared__ float tile[BLOCK + 2 * RADIUS];
    int start = blockIdx.x * BLOCK - RADIUS;
    for (int i = threadIdx.x; i < BLOCK + 2 * RADIUS; i += BLOCK)
        tile[i] = start + i >= 0 && start + i < n ? in[start + i] : 0.0f;
    __syncthreads();
    float sum = 0;
    for (int offset = 0; offset <= 2 * RADIUS; ++offset) sum += tile[threadIdx.x + offset];
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) out[i] = sum;
}

__global__ void stencil_2d(const float* in, float* out, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;
    if (x == 0 || y == 0 || x == width - 1 || y == height - 1)
        out[i] = in[i];
    else
        out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

__constant__ float WEIGHTS[3][9] = {
    {1, 2, 1, 2, 4, 2, 1, 2, 1},
    {-1, 0, 1, -2, 0, 2, -1, 0, 1},
    {0, -1, 0, -1, 5, -1, 0, -1, 0},
};

__global__ void constant_filters(const float* in, float* out, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) {
            int row = min(max(y + dy, 0), height - 1), column = min(max(x + dx, 0), width - 1);
            sum += WEIGHTS[blockIdx.z][(dy + 1) * 3 + dx + 1] * in[row * width + column];
        }
    out[(blockIdx.z * height + y) * width + x] = sum;
}

__global__ void transpose(const float* in, float* out, int rows, int columns) {
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (x < columns && y + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * columns + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (x < rows && y + j < columns) out[(y + j) * rows + x] = tile[threadIdx.x][threadIdx.y + j];
}
