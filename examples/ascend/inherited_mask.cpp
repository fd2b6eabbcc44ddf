// One library call switches the mask to count mode and returns. The next call trusts the mask, and skips most rows.
// out = 3 * x
constexpr int ROWS = 32, COLUMNS = 64;

__aicore__ inline void fill(__ubuf__ float* row, float value, int count) {
    set_mask_count();
    set_vector_mask(0, count);
    vector_dup(row, value, 1, 1, 1, 8, 8);
#if FIXED
    set_mask_norm();
    set_vector_mask(-1, -1);
#endif
}

__aicore__ inline void multiply_rows(__ubuf__ float* tile, __ubuf__ float* row) {
    vmul(tile, tile, row, ROWS, 1, 1, 1, 8, 8, 0);
}

extern "C" __global__ __aicore__ void inherited_mask(__gm__ float* x, __gm__ float* out) {
    __ubuf__ float *tile = (__ubuf__ float*)0, *factors = tile + ROWS * COLUMNS;
    copy_gm_to_ubuf(tile, x, 0, 1, ROWS * COLUMNS / 8, 0, 0);
    fill(factors, 3.0f, COLUMNS);
    pipe_barrier(PIPE_ALL);
    multiply_rows(tile, factors);
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm(out, tile, 0, 1, ROWS * COLUMNS / 8, 0, 0);
}
