// Each result is the same for waves of 32 and of 64.
#include <hip/hip_runtime.h>

__global__ void shuffle_sum(const float* x, float* sums, int n) {
    __shared__ float of_wave[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = i < n ? x[i] : 0.0f;
    for (int offset = warpSize / 2; offset > 0; offset /= 2) sum += __shfl_down(sum, offset);
    if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int wave = 1; wave < blockDim.x / warpSize; ++wave) sum += of_wave[wave];
        sums[blockIdx.x] = sum;
    }
}

// Groups of 16 lanes: a scan, a butterfly on doubles, and a broadcast.
__global__ void shuffle_groups(const int* x, int* scanned, double* largest, int* third) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = x[i];
    double top = x[i];
    for (int offset = 1; offset < 16; offset *= 2) {
        int before = __shfl_up(sum, offset, 16);
        if (threadIdx.x % 16 >= offset) sum += before;
        top = fmax(top, __shfl_xor(top, offset, 16));
    }
    scanned[i] = sum;
    largest[i] = top;
    third[i] = __shfl(x[i], 3, 16);
}

// Moves each workgroup's positive values to the front of its row, in order.
__global__ void ballot_compact(const int* x, int* kept, int* counts) {
    __shared__ int of_wave[32];
    int lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;
    int value = x[blockIdx.x * blockDim.x + threadIdx.x];
    unsigned long long positive = __ballot(value > 0);
    if (lane == 0) of_wave[wave] = __popcll(positive);
    __syncthreads();
    int place = __popcll(positive & ((1ull << lane) - 1));
    for (int earlier = 0; earlier < wave; ++earlier) place += of_wave[earlier];
    if (value > 0) kept[blockIdx.x * blockDim.x + place] = value;
    if (threadIdx.x == blockDim.x - 1) counts[blockIdx.x] = place + (value > 0);
}

// A wave stays in the loop until all its lanes are done, so the two halves of 64 threads leave it apart.
__global__ void vote_digits(const unsigned* x, int* digits, int* any_zero) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    unsigned value = x[i];
    if (!__all(value != 0) && threadIdx.x % warpSize == 0) atomicOr(&any_zero[blockIdx.x], 1);
    while (__any(value != 0)) {
        count += value != 0;
        value /= 10;
    }
    digits[i] = count;
}
