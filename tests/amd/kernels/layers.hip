#include <hip/hip_runtime.h>

#include <cfloat>
#include <cmath>

constexpr int THREADS = 128;

template <class Combine> __device__ float block_reduce(float value, float* scratch, Combine combine) {
    scratch[threadIdx.x] = value;
    __syncthreads();
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        if (threadIdx.x < stride) scratch[threadIdx.x] = combine(scratch[threadIdx.x], scratch[threadIdx.x + stride]);
        __syncthreads();
    }
    float result = scratch[0];
    __syncthreads();
    return result;
}

__device__ float block_sum(float value, float* scratch) {
    return block_reduce(value, scratch, [](float a, float b) { return a + b; });
}

__device__ float block_max(float value, float* scratch) {
    return block_reduce(value, scratch, [](float a, float b) { return fmaxf(a, b); });
}

__global__ void __launch_bounds__(THREADS) softmax(const float* x, float* y, int columns) {
    __shared__ float scratch[THREADS];
    x += blockIdx.x * columns, y += blockIdx.x * columns;
    float top = -FLT_MAX, sum = 0;
    for (int i = threadIdx.x; i < columns; i += THREADS) top = fmaxf(top, x[i]);
    top = block_max(top, scratch);
    for (int i = threadIdx.x; i < columns; i += THREADS) sum += expf(x[i] - top);
    sum = block_sum(sum, scratch);
    for (int i = threadIdx.x; i < columns; i += THREADS) y[i] = expf(x[i] - top) / sum;
}

__global__ void layer_norm(const float* x, const float* gain, const float* bias, float* y, int columns, float epsilon) {
    __shared__ float scratch[THREADS];
    x += blockIdx.x * columns, y += blockIdx.x * columns;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < columns; i += THREADS) sum += x[i];
    float mean = block_sum(sum, scratch) / columns;
    for (int i = threadIdx.x; i < columns; i += THREADS) squares += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrtf(block_sum(squares, scratch) / columns + epsilon);
    for (int i = threadIdx.x; i < columns; i += THREADS) y[i] = (x[i] - mean) * scale * gain[i] + bias[i];
}

// One workgroup for each query, and one thread for each key.
__global__ void attention(const float* q, const float* k, const float* v, float* out, int keys, int depth) {
    __shared__ float scratch[THREADS], weights[THREADS];
    int t = threadIdx.x;
    float score = -INFINITY;
    if (t < keys) {
        score = 0;
        for (int d = 0; d < depth; ++d) score += q[blockIdx.x * depth + d] * k[t * depth + d];
        score /= sqrtf((float)depth);
    }
    float weight = expf(score - block_max(score, scratch));
    weights[t] = weight;
    float total = block_sum(weight, scratch);
    if (t < depth) {
        float sum = 0;
        for (int key = 0; key < keys; ++key) sum += weights[key] * v[key * depth + t];
        out[blockIdx.x * depth + t] = sum / total;
    }
}

// Causal, with an online softmax and one thread for each query. The grid is (queries / block, heads, batch).
template <int DEPTH>
__global__ void multi_head_attention(const float* q, const float* k, const float* v, float* out, int length,
                                     float scale) {
    int query = blockIdx.x * blockDim.x + threadIdx.x;
    if (query >= length) return;
    size_t head = (size_t)(blockIdx.z * gridDim.y + blockIdx.y) * length * DEPTH;
    float top = -INFINITY, total = 0, sums[DEPTH] = {};
    for (int key = 0; key <= query; ++key) {
        float score = 0;
        for (int d = 0; d < DEPTH; ++d) score += q[head + query * DEPTH + d] * k[head + key * DEPTH + d];
        score *= scale;
        float new_top = fmaxf(top, score), decay = __expf(top - new_top), weight = __expf(score - new_top);
        total = total * decay + weight;
        for (int d = 0; d < DEPTH; ++d) sums[d] = sums[d] * decay + weight * v[head + key * DEPTH + d];
        top = new_top;
    }
    for (int d = 0; d < DEPTH; ++d) out[head + query * DEPTH + d] = sums[d] / total;
}
template __global__ void multi_head_attention<8>(const float*, const float*, const float*, float*, int, float);

__global__ void cross_entropy(const float* logits, const int* labels, float* loss, int rows, int classes) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int i = 0; i < classes; ++i) sum += std::exp(logits[row * classes + i]);
    loss[row] = std::log(sum) - logits[row * classes + labels[row]];
}
