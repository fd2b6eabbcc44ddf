// Quantizes activations to 4 bits on Ascend A2/A3's vector cores. The host defines HALF, WIDEN and NARROW.
//
// A tile is one K-block of up to 128 rows. A block of floats is exactly one repeat, so each repeat is a row.
#include "kernel_operator.h"

constexpr int TILE_ROWS = 128, K_BLOCK = 64, KB = 1024;

// Each vector instruction here reads what the one before it wrote.
#define THEN(instruction) \
    instruction;          \
    pipe_barrier(PIPE_V)

__aicore__ inline void count_mask(int count) {
    set_mask_count();
    set_vector_mask(0, count);
}

__aicore__ inline void reset_mask() {
    set_mask_norm();
    set_vector_mask(-1, -1);
}

extern "C" __global__ __aicore__ void quantize_w4a4(__gm__ float* x, __gm__ float* smooth, __gm__ uint8_t* act,
                                                    __gm__ HALF* ascales, int64_t m, int64_t k, float shift,
                                                    float lowest, float highest, float largest_scale) {
    __ubuf__ float *const values = (__ubuf__ float*)0, *const spare = (__ubuf__ float*)(32 * KB);
    __ubuf__ half* const halves = (__ubuf__ half*)(64 * KB);
    __ubuf__ uint8_t* const packed = (__ubuf__ uint8_t*)(80 * KB);
    __ubuf__ float *const factors = (__ubuf__ float*)(84 * KB), *const scales = (__ubuf__ float*)(85 * KB);
    __ubuf__ HALF* const narrow_scales = (__ubuf__ HALF*)(86 * KB);

    const int64_t blocks = k / K_BLOCK, tiles = (m + TILE_ROWS - 1) / TILE_ROWS * blocks;
    for (int64_t tile = get_block_idx(); tile < tiles; tile += get_block_num()) {
        const int64_t row = tile / blocks * TILE_ROWS, block = tile % blocks, first = row * k + block * K_BLOCK;
        const int rows = m - row < TILE_ROWS ? m - row : TILE_ROWS;
        copy_gm_to_ubuf_align_b32(values, x + first, 0, rows, K_BLOCK * sizeof(float), 0, 0,
                                  (k - K_BLOCK) * sizeof(float), 0);
        copy_gm_to_ubuf(factors, smooth + block * K_BLOCK, 0, 1, 8, 0, 0);
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);

        reset_mask();
        THEN(vadds(values, values, shift, rows, 1, 1, 8, 8));
        THEN(vdiv(values, values, factors, rows, 1, 1, 1, 8, 8, 0));
        THEN(vabs(spare, values, rows, 1, 1, 8, 8));
        THEN(vcmax(scales, spare, rows, 1, 1, 8, ONLY_VALUE));

        count_mask(rows);
        THEN(vector_dup(spare, highest, 1, 1, 1, 8, 8));
        THEN(vdiv(scales, scales, spare, 1, 1, 1, 1, 8, 8, 8));
        THEN(vmins(scales, scales, largest_scale, 1, 1, 1, 8, 8));
        THEN(NARROW(narrow_scales, scales, 1, 1, 1, 4, 8));
        THEN(WIDEN(scales, narrow_scales, 1, 1, 1, 8, 4));
        // A scale of 0 becomes a divisor of 1: max(scale, 1 - scale * 2^140), in factors that a float can hold.
        THEN(vmuls(spare, scales, 0x1p70f, 1, 1, 1, 8, 8));
        THEN(vmuls(spare, spare, -0x1p70f, 1, 1, 1, 8, 8));
        THEN(vadds(spare, spare, 1.0f, 1, 1, 1, 8, 8));
        THEN(vmax(scales, scales, spare, 1, 1, 1, 1, 8, 8, 8));

        reset_mask();
        THEN(vbrcb((__ubuf__ uint32_t*)spare, (__ubuf__ uint32_t*)scales, 1, 8, (rows + 7) / 8));
        THEN(vdiv(values, values, spare, rows, 1, 1, 0, 8, 8, 1));
        THEN(vmaxs(values, values, lowest, rows, 1, 1, 8, 8));
        THEN(vmins(values, values, highest, rows, 1, 1, 8, 8));
        THEN(vconv_f322f32r(values, values, rows, 1, 1, 8, 8));
        if (lowest == 0) {  // The conversion is to signed values, and 8..15 have the bits of -8..-1.
            THEN(vmuls(spare, values, 0.125f, rows, 1, 1, 8, 8));
            THEN(vconv_f322f32f(spare, spare, rows, 1, 1, 8, 8));
            THEN(vaxpy(values, spare, -16.0f, rows, 1, 1, 8, 8));
        }
        THEN(vconv_f322f16r(halves, values, rows, 1, 1, 4, 8));
        count_mask(rows * K_BLOCK);
        THEN(vconv_f162s4r(packed, halves, 1, 1, 1, 2, 8));

        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        copy_ubuf_to_gm_align_b8(act + first / 2, packed, 0, rows, K_BLOCK / 2, 0, 0, 0, (k - K_BLOCK) / 2);
        copy_ubuf_to_gm_align_b16(ascales + block * m + row, narrow_scales, 0, 1, rows * sizeof(HALF), 0, 0, 0, 0);
        set_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
        wait_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
    }
    reset_mask();
}
