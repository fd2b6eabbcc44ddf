// Multiplies one tile of circular buffer 0 by each tile that arrives in circular buffer 1.
#include "api/compute/matmul.h"

constexpr uint32_t LEFT = tt::CBIndex::c_0, RIGHT = tt::CBIndex::c_1, OUT = tt::CBIndex::c_16;

void kernel_main() {
    const uint32_t count = get_arg_val<uint32_t>(0);
    compute_kernel_hw_startup<SrcOrder::Reverse>(LEFT, RIGHT, OUT);
    matmul_init(LEFT, RIGHT);
    cb_wait_front(LEFT, 1);
    for (uint32_t tile = 0; tile < count; ++tile) {
        cb_wait_front(RIGHT, 1);
        tile_regs_acquire();
        matmul_tiles(LEFT, RIGHT, 0, 0, 0);
        tile_regs_commit();
        cb_pop_front(RIGHT, 1);

        cb_reserve_back(OUT, 1);
        tile_regs_wait();
        pack_tile(0, OUT);
        tile_regs_release();
        cb_push_back(OUT, 1);
    }
    cb_pop_front(LEFT, 1);
}
