// A [32, 1] column of scales, loaded by its width, brings one element. The other rows get whatever UB held.
// out[row] = x[row] * scales[row]
constexpr int ROWS = 32, COLUMNS = 64;

extern "C" __global__ __aicore__ void column_load(__gm__ float* x, __gm__ float* scales, __gm__ float* out) {
    __ubuf__ float *tile = (__ubuf__ float*)0, *column = tile + ROWS * COLUMNS, *blocks = column + ROWS;
#if FIXED
    constexpr int loaded = ROWS;  // As one flat row.
#else
    constexpr int loaded = 1;
#endif
    copy_gm_to_ubuf(tile, x, 0, 1, ROWS * COLUMNS / 8, 0, 0);
    copy_gm_to_ubuf_align_b32(column, scales, 0, 1, loaded * sizeof(float), 0, 0, 0, 0);
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    vbrcb((__ubuf__ uint32_t*)blocks, (__ubuf__ uint32_t*)column, 1, 8, ROWS / 8);
    pipe_barrier(PIPE_V);
    vmul(tile, tile, blocks, ROWS, 1, 1, 0, 8, 8, 1);
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    copy_ubuf_to_gm(out, tile, 0, 1, ROWS * COLUMNS / 8, 0, 0);
}
