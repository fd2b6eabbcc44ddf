// A 128x256 tile of int32 fills L0C, which holds 128 KB on A2/A3. There is no room for a second one to alternate with.
// out[i] = a[i] @ b.T, for two 128x32 matrices a[i] and one 256x32 matrix b.
#include "kernel_operator.h"

constexpr int M = 128, N = 256, K = 32;

extern "C" __global__ __aicore__ void l0c_overflow(__gm__ int8_t* a, __gm__ int8_t* b, __gm__ int32_t* out) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY);
    load_gm_to_ca((__ca__ int8_t*)0, a, 0, 2 * M / 16, 1, 0, 0, inc);
    load_gm_to_cb((__cb__ int8_t*)0, b, 0, N / 16, 1, 0, 0, inc);
    set_flag(PIPE_MTE2, PIPE_M, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_M, EVENT_ID0);
    set_nd_para(1);
    for (int i = 0; i < 2; ++i) {
#if FIXED
        __cc__ int32_t* tile = (__cc__ int32_t*)0;
#else
        __cc__ int32_t* tile = (__cc__ int32_t*)0 + i * M * N;
#endif
        mad(tile, (__ca__ int8_t*)0 + i * M * K, (__cb__ int8_t*)0, M, K, N, 0, false, false, true);
        set_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        wait_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        copy_matrix_cc_to_gm(out + i * M * N, tile, 0, N, M, N, M, 0, NoQuant, 0, false, true);
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
        wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }
}
