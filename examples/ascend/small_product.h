// Shared by the mixed examples: a 16x16x16 product on the cube, and the signals between a cube and its vector cores.
#pragma once
#include "kernel_operator.h"

constexpr int TILE = 16 * 16, HALF_TILE = TILE / 2;

// Mode 2: from a cube to both of its vector cores, or from both of those to the cube.
constexpr uint64_t to_other_side(uint64_t flag) { return 0x21 | flag << 8; }

// Leaves a @ b.T at the start of L0C, ready for the FIX pipe.
__aicore__ inline void multiply(__gm__ half* a, __gm__ half* b) {
    load_gm_to_ca((__ca__ half*)0, a, 0, 1, 1, 0, 0, inc);
    load_gm_to_cb((__cb__ half*)0, b, 0, 1, 1, 0, 0, inc);
    set_flag(PIPE_MTE2, PIPE_M, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_M, EVENT_ID0);
    mad((__cc__ float*)0, (__ca__ half*)0, (__cb__ half*)0, 16, 16, 16, 0, false, false, true);
    set_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
    wait_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
    set_nd_para(1);
}

// Stores twice the half tile that MTE2 is bringing to the start of UB.
__aicore__ inline void store_doubled(__gm__ float* out) {
    __ubuf__ float *loaded = (__ubuf__ float*)0, *doubled = loaded + HALF_TILE;
    set_mask_norm();
    set_vector_mask(-1, -1);
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    vmuls(doubled, loaded, 2.0f, HALF_TILE / 64, 1, 1, 8, 8);
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    copy_ubuf_to_gm(out, doubled, 0, 1, HALF_TILE / 8, 0, 0);
    pipe_barrier(PIPE_ALL);
}
