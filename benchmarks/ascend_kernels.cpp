// The kernels of ascend_launches.py.
#include "kernel_operator.h"

// z = x + y in tiles of `tile` floats, through two sets of buffers. The sizes are multiples of 8.
__global__ __aicore__ void add(__gm__ float* x, __gm__ float* y, __gm__ float* z, int64_t size, int64_t tile) {
    const int64_t first = get_block_idx() * tile, stride = get_block_num() * tile;
    for (int side = 0; side < 2; ++side) {
        set_flag(PIPE_V, PIPE_MTE2, event_t(side));
        set_flag(PIPE_MTE3, PIPE_V, event_t(side));
    }
    set_mask_count();
    for (int64_t at = first, turn = 0; at < size; at += stride, ++turn) {
        const int64_t count = min(tile, size - at);
        const event_t side = event_t(turn % 2);
        __ubuf__ float *a = (__ubuf__ float*)0 + 3 * side * tile, *b = a + tile, *c = b + tile;
        wait_flag(PIPE_V, PIPE_MTE2, side);
        copy_gm_to_ubuf(a, x + at, 0, 1, count / 8, 0, 0);
        copy_gm_to_ubuf(b, y + at, 0, 1, count / 8, 0, 0);
        set_flag(PIPE_MTE2, PIPE_V, side);
        wait_flag(PIPE_MTE2, PIPE_V, side);
        wait_flag(PIPE_MTE3, PIPE_V, side);
        set_vector_mask(0, count);
        vadd(c, a, b, 1, 1, 1, 1, 8, 8, 8);
        set_flag(PIPE_V, PIPE_MTE2, side);
        set_flag(PIPE_V, PIPE_MTE3, side);
        wait_flag(PIPE_V, PIPE_MTE3, side);
        copy_ubuf_to_gm(z + at, c, 0, 1, count / 8, 0, 0);
        set_flag(PIPE_MTE3, PIPE_V, side);
    }
    for (int side = 0; side < 2; ++side) {
        wait_flag(PIPE_V, PIPE_MTE2, event_t(side));
        wait_flag(PIPE_MTE3, PIPE_V, event_t(side));
    }
}

// The same on AscendC's queues, for any sizes.
__global__ __aicore__ void add_on_queues(__gm__ float* x, __gm__ float* y, __gm__ float* z, int64_t size,
                                         int64_t tile) {
    using namespace AscendC;
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xs, ys;
    TQue<TPosition::VECOUT, 2> zs;
    pipe.InitBuffer(xs, 2, tile * sizeof(float));
    pipe.InitBuffer(ys, 2, tile * sizeof(float));
    pipe.InitBuffer(zs, 2, tile * sizeof(float));
    GlobalTensor<float> from_x, from_y, to_z;
    from_x.SetGlobalBuffer(x), from_y.SetGlobalBuffer(y), to_z.SetGlobalBuffer(z);
    for (int64_t at = GetBlockIdx() * tile, stride = GetBlockNum() * tile; at < size; at += stride) {
        const uint32_t count = min(tile, size - at);
        const DataCopyExtParams row{1, uint32_t(count * sizeof(float)), 0, 0, 0};
        LocalTensor<float> a = xs.AllocTensor<float>(), b = ys.AllocTensor<float>();
        DataCopyPad(a, from_x[at], row, DataCopyPadExtParams<float>{});
        DataCopyPad(b, from_y[at], row, DataCopyPadExtParams<float>{});
        xs.EnQue(a), ys.EnQue(b);
        a = xs.DeQue<float>(), b = ys.DeQue<float>();
        LocalTensor<float> c = zs.AllocTensor<float>();
        Add(c, a, b, AlignUp(count, 8));
        zs.EnQue(c), xs.FreeTensor(a), ys.FreeTensor(b);
        c = zs.DeQue<float>();
        DataCopyPad(to_z[at], c, row);
        zs.FreeTensor(c);
    }
}

// The same by the scalar unit alone. Each block has whole cache lines.
__global__ __aicore__ void add_by_scalars(__gm__ float* x, __gm__ float* y, __gm__ float* z, int64_t size,
                                          int64_t tile) {
    for (int64_t at = get_block_idx() * tile, stride = get_block_num() * tile; at < size; at += stride)
        for (int64_t index = at; index < min(at + tile, size); ++index) z[index] = x[index] + y[index];
}

// c[m, n] = a[m, k] @ b[n, k].T in tiles of 128x256, 64 values of k at a time.
__global__ __aicore__ void gemm(__gm__ half* a, __gm__ half* b, __gm__ half* c, int64_t m, int64_t n, int64_t k) {
    constexpr int64_t ROWS = 128, COLUMNS = 256, DEPTH = 64, SIDE = 16, FRACTAL = SIDE * SIDE;
    const auto fractals = [](int64_t count) { return (count + SIDE - 1) / SIDE; };
    const int64_t across = (n + COLUMNS - 1) / COLUMNS, tiles = (m + ROWS - 1) / ROWS * across;
    for (int side = 0; side < 2; ++side) {
        set_flag(PIPE_MTE1, PIPE_MTE2, event_t(side));
        set_flag(PIPE_M, PIPE_MTE1, event_t(side));
    }
    set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    set_nd_para(1);
    for (int64_t tile = get_block_idx(), turn = 0; tile < tiles; tile += get_block_num()) {
        const int64_t row = tile / across * ROWS, column = tile % across * COLUMNS;
        const int64_t rows = min(ROWS, m - row), columns = min(COLUMNS, n - column);
        wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
        for (int64_t start = 0; start < k; start += DEPTH, ++turn) {
            const int64_t depth = min(DEPTH, k - start), deep = fractals(depth);
            const event_t side = event_t(turn % 2);
            __cbuf__ half *left = (__cbuf__ half*)0 + side * (ROWS + COLUMNS) * DEPTH, *right = left + ROWS * DEPTH;
            __ca__ half* l0a = (__ca__ half*)0 + side * COLUMNS * DEPTH;
            __cb__ half* l0b = (__cb__ half*)0 + side * COLUMNS * DEPTH;
            wait_flag(PIPE_MTE1, PIPE_MTE2, side);
            copy_gm_to_cbuf_multi_nd2nz_b16(left, a + row * k + start, 0, 1, rows, depth, 0, k, ROWS, 1, 0);
            copy_gm_to_cbuf_multi_nd2nz_b16(right, b + column * k + start, 0, 1, columns, depth, 0, k,
                                            fractals(columns) * SIDE, 1, 0);
            set_flag(PIPE_MTE2, PIPE_MTE1, side);
            wait_flag(PIPE_MTE2, PIPE_MTE1, side);
            wait_flag(PIPE_M, PIPE_MTE1, side);
            for (int64_t band = 0; band < fractals(rows); ++band)
                load_cbuf_to_ca(l0a + band * deep * FRACTAL, left + band * FRACTAL, 0, deep, ROWS / SIDE, 0, false);
            load_cbuf_to_cb(l0b, right, 0, deep * fractals(columns), 1, 0, false);
            set_flag(PIPE_MTE1, PIPE_MTE2, side);
            set_flag(PIPE_MTE1, PIPE_M, side);
            wait_flag(PIPE_MTE1, PIPE_M, side);
            mad((__cc__ float*)0, l0a, l0b, max(rows, int64_t(2)), depth, columns, 0, false, false, !start);
            pipe_barrier(PIPE_M);
            set_flag(PIPE_M, PIPE_MTE1, side);
        }
        set_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        wait_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        copy_matrix_cc_to_gm(c + row * n + column, (__cc__ float*)0, 0, columns, rows, n, fractals(rows) * SIDE, 0,
                             F322F16, 0, false, true);
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }
    for (int side = 0; side < 2; ++side) {
        wait_flag(PIPE_MTE1, PIPE_MTE2, event_t(side));
        wait_flag(PIPE_M, PIPE_MTE1, event_t(side));
    }
    wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
}
