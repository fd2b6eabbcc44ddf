#include <hip/hip_runtime.h>

__global__ void histogram(const unsigned char* data, unsigned* bins, int n) {
    __shared__ unsigned local[64];
    for (int bin = threadIdx.x; bin < 64; bin += blockDim.x) local[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&local[data[i] / 4], 1u);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 64; bin += blockDim.x) atomicAdd(&bins[bin], local[bin]);
}

__global__ void scatter_add(const float* values, const int* index, float* totals, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&totals[index[i]], values[i]);
}

// There is no atomic multiply, so it retries a compare-and-swap. The first attempt guesses the old value.
__global__ void cas_product(const unsigned* values, unsigned* products, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned assumed, old = 1;
    do {
        assumed = old;
        old = atomicCAS(&products[i % 16], assumed, assumed * values[i]);
    } while (old != assumed);
}

__global__ void segment_statistics(const int* values, int* lowest, int* highest, unsigned* bits,
                                   unsigned long long* sums, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int value = values[i], segment = i % 5;
    atomicMin(&lowest[segment], value);
    atomicMax(&highest[segment], value);
    atomicXor(&bits[segment], (unsigned)value);
    atomicAdd(&sums[segment], (unsigned long long)(unsigned)value);
}

// The workgroup that finishes last adds up what all of them wrote.
__global__ void last_block_sum(const float* x, float* partials, unsigned* finished, float* total, int n) {
    __shared__ float sums[64];
    __shared__ bool is_last;
    int t = threadIdx.x;
    float sum = 0;
    for (int i = blockIdx.x * 64 + t; i < n; i += gridDim.x * 64) sum += x[i];
    sums[t] = sum;
    __syncthreads();
    for (int stride = 32; stride > 0; stride /= 2) {
        if (t < stride) sums[t] += sums[t + stride];
        __syncthreads();
    }
    if (t == 0) {
        partials[blockIdx.x] = sums[0];
        __threadfence();
        is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    sums[t] = t < gridDim.x ? partials[t] : 0.0f;
    __syncthreads();
    if (t == 0) {
        float all = 0;
        for (int i = 0; i < gridDim.x; ++i) all += sums[i];
        *total = all;
    }
}
