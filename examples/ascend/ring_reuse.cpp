// The cube says when a ring slot is full, but never asks whether it is free, so it can lap its vector cores.
// out[round] = 2 * a[round] @ b.T
#include "small_product.h"

constexpr int SLOTS = 2, ROUNDS = 6, FULL = 0, FREE = 1;

extern "C" __global__ __aicore__ void ring_reuse(__gm__ half* a, __gm__ half* b, __gm__ float* ring, __gm__ float* out) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    for (int round = 0; round < ROUNDS; ++round) {
        __gm__ float* slot = ring + round % SLOTS * TILE;
        if ASCEND_IS_AIC {
            multiply(a + round * TILE, b);
#if FIXED
            if (round >= SLOTS) wait_flag_dev(FREE);
#endif
            copy_matrix_cc_to_gm(slot, (__cc__ float*)0, 0, 16, 16, 16, 16, 0, NoQuant, 0, false, true);
            ffts_cross_core_sync(PIPE_FIX, to_other_side(FULL));
            pipe_barrier(PIPE_ALL);
        }
        if ASCEND_IS_AIV {
            const int64_t mine = get_subblockid() * HALF_TILE;
            wait_flag_dev(FULL);
            copy_gm_to_ubuf((__ubuf__ float*)0, slot + mine, 0, 1, HALF_TILE / 8, 0, 0);
#if FIXED
            if (round + SLOTS < ROUNDS) ffts_cross_core_sync(PIPE_MTE2, to_other_side(FREE));
#endif
            store_doubled(out + round * TILE + mine);
        }
    }
}
