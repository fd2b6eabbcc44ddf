// The cube hands a product to its vector cores through GM. out = 2 * a @ b.T
// This kernel is right. Two traps lie in how the host treats `handoff`: see run.py.
#include "small_product.h"

// If `observed` is not null, the vector cores copy what they received into it.
extern "C" __global__ __aicore__ void handoff(__gm__ half* a, __gm__ half* b, __gm__ float* handoff, __gm__ float* out,
                                              __gm__ float* observed) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    if ASCEND_IS_AIC {
        multiply(a, b);
        copy_matrix_cc_to_gm(handoff, (__cc__ float*)0, 0, 16, 16, 16, 16, 0, NoQuant, 0, false, true);
        ffts_cross_core_sync(PIPE_FIX, to_other_side(0));
    }
    if ASCEND_IS_AIV {
        const int64_t mine = get_subblockid() * HALF_TILE;
        wait_flag_dev(0);
        copy_gm_to_ubuf((__ubuf__ float*)0, handoff + mine, 0, 1, HALF_TILE / 8, 0, 0);
        store_doubled(out + mine);
        if (observed) copy_ubuf_to_gm(observed + mine, (__ubuf__ float*)0, 0, 1, HALF_TILE / 8, 0, 0);
    }
}
