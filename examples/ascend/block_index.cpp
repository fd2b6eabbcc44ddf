// In a mixed kernel, AscendC::GetBlockIdx() counts blocks on the cube, but vector cores on the vector cores.
// With one block the mistake can go unnoticed. out[block] = 2 * a[block] @ b.T
#include "small_product.h"

extern "C" __global__ __aicore__ void block_index(__gm__ half* a, __gm__ half* b, __gm__ float* handoff,
                                                  __gm__ float* out) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
#if FIXED
    const int64_t start = get_block_idx() * TILE;
#else
    const int64_t start = AscendC::GetBlockIdx() * TILE;
#endif
    if ASCEND_IS_AIC {
        multiply(a + start, b);
        copy_matrix_cc_to_gm(handoff + start, (__cc__ float*)0, 0, 16, 16, 16, 16, 0, NoQuant, 0, false, true);
        ffts_cross_core_sync(PIPE_FIX, to_other_side(0));
    }
    if ASCEND_IS_AIV {
        const int64_t mine = start + get_subblockid() * HALF_TILE;
        wait_flag_dev(0);
        copy_gm_to_ubuf((__ubuf__ float*)0, handoff + mine, 0, 1, HALF_TILE / 8, 0, 0);
        store_doubled(out + mine);
    }
}
