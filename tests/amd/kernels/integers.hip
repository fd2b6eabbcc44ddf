#include <hip/hip_runtime.h>

#include <cstdint>

__global__ void divide(const int* a, const int* b, int* quotient, int* remainder, unsigned* by_scalar,
                       unsigned scalar, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    quotient[i] = a[i] / b[i];
    remainder[i] = a[i] % b[i];
    by_scalar[i] = (unsigned)a[i] / scalar;
}

__global__ void divide64(const int64_t* a, const int64_t* b, int64_t* quotient, uint64_t* remainder, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    quotient[i] = a[i] / b[i];
    remainder[i] = (uint64_t)a[i] % (uint64_t)b[i];
}

__global__ void hash64(const uint64_t* x, uint64_t* y, uint64_t seed, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint64_t h = x[i] + seed * (blockIdx.x + 1);
    h = (h ^ h >> 31) * 0x9e3779b97f4a7c15ull;
    h = (h << 17 | h >> 47) - (uint64_t)((int64_t)h >> (i & 63));
    y[i] = h < seed ? ~h : h;
}

__global__ void bit_counts(const uint32_t* x, uint4* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = make_uint4(__popc(x[i]), __clz(x[i]), __ffs(x[i]), __brev(x[i]));
}

__global__ void grayscale(const uchar3* pixels, uint8_t* gray, uint8_t brighter, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uchar3 p = pixels[i];
    gray[i] = min(((77 * p.x + 150 * p.y + 29 * p.z) >> 8) + brighter, 255);
}

__global__ void mix_shorts(const int16_t* a, const int8_t* b, int16_t* saturated, uint16_t* wrapped,
                           int16_t gain, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    saturated[i] = max(-32768, min(32767, a[i] + b[i] * gain));
    wrapped[i] = (uint16_t)(a[i] * b[i]) >> 3;
}

__device__ const uint8_t DAYS[12] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};

__global__ void table_lookup(const int* days, short2* dates, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int day = days[i], month = 0;
    while (day >= DAYS[month]) day -= DAYS[month++];
    dates[i] = make_short2(month + 1, day + 1);
}
