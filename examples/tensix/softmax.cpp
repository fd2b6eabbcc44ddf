// The softmax of each row of a tile, in three passes through DST: exponentials, the reciprocal of their sum, and the
// product of the two. The sums are float32, so the formats change along the way. Buffer 1 holds tiles of ones.
#include "api/compute/bcast.h"
#include "api/compute/eltwise_unary/exp.h"
#include "api/compute/eltwise_unary/recip.h"
#include "api/compute/reduce.h"
#include "api/compute/tile_move_copy.h"

constexpr uint32_t IN = tt::CBIndex::c_0, ONES = tt::CBIndex::c_1, OUT = tt::CBIndex::c_16;
constexpr uint32_t POWERS = tt::CBIndex::c_24, SCALES = tt::CBIndex::c_25;

static void pack_into(uint32_t buffer) {
    tile_regs_commit();
    cb_reserve_back(buffer, 1);
    pack_reconfig_data_format(buffer);
    tile_regs_wait();
    pack_tile(0, buffer);
    tile_regs_release();
    cb_push_back(buffer, 1);
}

static void exponentials() {
    cb_wait_front(IN, 1);
    tile_regs_acquire();
    copy_init(IN);
    copy_tile(IN, 0, 0);
    exp_tile_init();
    exp_tile(0);
    pack_into(POWERS);
    cb_pop_front(IN, 1);
}

static void reciprocal_sums() {
    cb_wait_front(POWERS, 1);
    cb_wait_front(ONES, 1);
    tile_regs_acquire();
    reconfig_data_format_srcb(ONES);
    reduce_init<PoolType::SUM, ReduceDim::REDUCE_ROW>(POWERS, ONES, SCALES);
    reduce_tile<PoolType::SUM, ReduceDim::REDUCE_ROW>(POWERS, ONES, 0, 0, 0);
    recip_tile_init();
    recip_tile(0);
    pack_into(SCALES);
    reduce_uninit();
    cb_pop_front(ONES, 1);
}

static void products() {
    cb_wait_front(SCALES, 1);
    tile_regs_acquire();
    reconfig_data_format_srcb(SCALES);
    mul_bcast_cols_init(POWERS, SCALES);
    mul_tiles_bcast_cols(POWERS, SCALES, 0, 0, 0);
    pack_into(OUT);
    cb_pop_front(POWERS, 1);
    cb_pop_front(SCALES, 1);
}

void kernel_main() {
    compute_kernel_hw_startup(IN, ONES, OUT);
    for (uint32_t tile = 0; tile < get_arg_val<uint32_t>(0); ++tile) exponentials(), reciprocal_sums(), products();
}
