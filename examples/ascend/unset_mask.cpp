// The vector cores of a mixed kernel start with whatever mask the last kernel left. out = x + 1
#include "kernel_operator.h"

constexpr int COUNT = 128;

extern "C" __global__ __aicore__ void unset_mask(__gm__ float* x, __gm__ float* out) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    if ASCEND_IS_AIV {
#if FIXED
        set_mask_norm();
        set_vector_mask(-1, -1);
#endif
        __ubuf__ float* tile = (__ubuf__ float*)0;
        copy_gm_to_ubuf(tile, x + get_subblockid() * COUNT, 0, 1, COUNT / 8, 0, 0);
        pipe_barrier(PIPE_ALL);
        vadds(tile, tile, 1.0f, COUNT / 64, 1, 1, 8, 8);
        pipe_barrier(PIPE_ALL);
        copy_ubuf_to_gm(out + get_subblockid() * COUNT, tile, 0, 1, COUNT / 8, 0, 0);
    }
}
