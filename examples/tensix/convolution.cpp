// Tilizes the patches of 32 pixels, then sums the products of their nine tiles with the weights' nine in DST.
#include "api/compute/matmul.h"
#include "api/compute/tilize.h"

constexpr uint32_t PATCHES = tt::CBIndex::c_0, WEIGHTS = tt::CBIndex::c_1, OUT = tt::CBIndex::c_16;
constexpr uint32_t TILED = tt::CBIndex::c_24, TAPS = 9;

void kernel_main() {
    const uint32_t groups = get_arg_val<uint32_t>(0);
    compute_kernel_hw_startup(PATCHES, WEIGHTS, OUT);
    cb_wait_front(WEIGHTS, TAPS);
    for (uint32_t group = 0; group < groups; ++group) {
        cb_wait_front(PATCHES, TAPS);
        cb_reserve_back(TILED, TAPS);
        tilize_init(PATCHES, TAPS, TILED);
        tilize_block(PATCHES, TAPS, TILED);
        tilize_uninit(PATCHES, TILED);
        cb_push_back(TILED, TAPS);
        cb_pop_front(PATCHES, TAPS);

        cb_wait_front(TILED, TAPS);
        matmul_init(TILED, WEIGHTS);
        tile_regs_acquire();
        for (uint32_t tap = 0; tap < TAPS; ++tap) matmul_tiles(TILED, WEIGHTS, tap, tap, 0);
        tile_regs_commit();
        cb_pop_front(TILED, TAPS);

        cb_reserve_back(OUT, 1);
        tile_regs_wait();
        pack_tile(0, OUT);
        tile_regs_release();
        cb_push_back(OUT, 1);
    }
}
