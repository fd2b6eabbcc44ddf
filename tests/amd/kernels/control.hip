#include <hip/hip_runtime.h>

__global__ void collatz(const unsigned* starts, int* steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (unsigned value = starts[i]; value != 1; ++count) value = value % 2 ? 3 * value + 1 : value / 2;
    steps[i] = count;
}

__global__ void binary_search(const int* sorted, int size, const int* wanted, int* found, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int low = 0, high = size - 1, place = -1;
    while (low <= high) {
        int middle = (low + high) / 2;
        if (sorted[middle] == wanted[i]) {
            place = middle;
            break;
        }
        if (sorted[middle] < wanted[i])
            low = middle + 1;
        else
            high = middle - 1;
    }
    found[i] = place;
}

__global__ void sparse_matvec(const int* starts, const int* columns, const float* values, const float* x,
                              float* y, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; ++i) {
        if (columns[i] < 0) continue;
        sum += values[i] * x[columns[i]];
    }
    y[row] = sum;
}

__global__ void calculator(const int* operations, const int* a, const int* b, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    switch (operations[i]) {
        case 0: out[i] = a[i] + b[i]; break;
        case 1: out[i] = a[i] * b[i]; break;
        case 2: out[i] = abs(a[i] - b[i]); break;
        case 3: out[i] = a[i] >> (b[i] & 7); break;
        case 4: out[i] = min(a[i], b[i]); break;
        default: out[i] = -1;
    }
}

// The array is too large for registers and is indexed by data, so it lives in scratch.
__global__ void scratch_mode(const unsigned char* x, int* mode, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int counts[80] = {};
    for (int i = 0; i < columns; ++i) ++counts[x[row * columns + i] % 80];
    int best = 0;
    for (int value = 1; value < 80; ++value)
        if (counts[value] > counts[best]) best = value;
    mode[row] = best;
}

// This one is small, so the compiler may keep it in registers and index those.
__global__ void small_array_sort(const int* x, int* sorted, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int held[8] = {};
    for (int i = 0; i < columns; ++i) {
        int value = x[row * columns + i], place = i;
        for (; place > 0 && held[place - 1] > value; --place) held[place] = held[place - 1];
        held[place] = value;
    }
    for (int i = 0; i < columns; ++i) sorted[row * columns + i] = held[i];
}
