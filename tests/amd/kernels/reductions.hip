#include <hip/hip_runtime.h>

__global__ void block_sum(const float* x, float* sums, int n) {
    __shared__ float partial[256];
    int t = threadIdx.x, i = blockIdx.x * 512 + t;
    partial[t] = (i < n ? x[i] : 0.0f) + (i + 256 < n ? x[i + 256] : 0.0f);
    __syncthreads();
    for (int stride = 128; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

// Any block size, with its LDS given at launch.
__global__ void dynamic_argmax(const float* x, int* best, int columns) {
    extern __shared__ float values[];
    int* places = (int*)(values + blockDim.x);
    const float* row = x + blockIdx.x * columns;
    int t = threadIdx.x, place = t;
    for (int i = t + blockDim.x; i < columns; i += blockDim.x)
        if (row[i] > row[place]) place = i;
    values[t] = row[place];
    places[t] = place;
    __syncthreads();
    for (int active = blockDim.x; active > 1; active = (active + 1) / 2) {
        int other = t + (active + 1) / 2;
        if (other < active && values[other] > values[t]) {
            values[t] = values[other];
            places[t] = places[other];
        }
        __syncthreads();
    }
    if (t == 0) best[blockIdx.x] = places[0];
}

__global__ void inclusive_scan(const int* x, int* y, int n) {
    __shared__ int buffers[2][160];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, from = 0;
    buffers[0][t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int offset = 1; offset < blockDim.x; offset *= 2) {
        buffers[1 - from][t] = buffers[from][t] + (t >= offset ? buffers[from][t - offset] : 0);
        from = 1 - from;
        __syncthreads();
    }
    if (i < n) y[i] = buffers[from][t];
}

__global__ void bitonic_sort(unsigned* keys) {
    __shared__ unsigned tile[128];
    unsigned t = threadIdx.x;
    tile[t] = keys[blockIdx.x * 128 + t];
    __syncthreads();
    for (unsigned size = 2; size <= 128; size *= 2)
        for (unsigned stride = size / 2; stride > 0; stride /= 2) {
            unsigned partner = t ^ stride;
            if (partner > t) {
                unsigned a = tile[t], b = tile[partner];
                if ((a > b) == ((t & size) == 0)) tile[t] = b, tile[partner] = a;
            }
            __syncthreads();
        }
    keys[blockIdx.x * 128 + t] = tile[t];
}
