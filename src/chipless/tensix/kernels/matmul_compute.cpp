// Multiplies a core's blocks, one step along K at a time. DST holds only a piece of a row of the result, so the sums
// wait between steps in a float32 circular buffer.
#include "api/compute/matmul.h"
#include "api/compute/tile_move_copy.h"
#include "experimental/kernel_args.h"

constexpr uint32_t HEIGHT = get_arg(args::height), WIDTH = get_arg(args::width), DEPTH = get_arg(args::depth);
constexpr uint32_t PIECE = get_arg(args::piece_width);
constexpr uint32_t LEFT = tt::CBIndex::c_0, RIGHT = tt::CBIndex::c_1;
constexpr uint32_t OUT = tt::CBIndex::c_16, PARTIAL = tt::CBIndex::c_24;

static void reload_sums(uint32_t tiles) {
    reconfig_data_format_srca(PARTIAL);
    copy_init(PARTIAL);
    cb_wait_front(PARTIAL, tiles);
    copy_block(PARTIAL, 0, 0, tiles);
    cb_pop_front(PARTIAL, tiles);
    reconfig_data_format_srca(RIGHT);
}

static void multiply_piece(uint32_t row, uint32_t column, bool first_step, uint32_t destination) {
    const uint32_t tiles = WIDTH - column < PIECE ? WIDTH - column : PIECE;
    tile_regs_acquire();
    if (!first_step) reload_sums(tiles);
    matmul_block_init(LEFT, RIGHT, false, tiles, 1, DEPTH);
    for (uint32_t inner = 0; inner < DEPTH; ++inner)
        matmul_block(LEFT, RIGHT, row * DEPTH + inner, inner * WIDTH + column, 0, false, tiles, 1, DEPTH);
    tile_regs_commit();

    cb_reserve_back(destination, tiles);
    pack_reconfig_data_format(destination);
    tile_regs_wait();
    pack_block(0, destination, tiles);
    tile_regs_release();
    cb_push_back(destination, tiles);
}

void kernel_main() {
    const uint32_t steps = get_arg(args::steps), blocks = get_arg(args::rounds_down) * get_arg(args::rounds_across);
    compute_kernel_hw_startup<SrcOrder::Reverse>(LEFT, RIGHT, OUT);
    for (uint32_t turn = 0; turn < blocks * steps; ++turn) {
        const uint32_t step = turn % steps;
        cb_wait_front(LEFT, HEIGHT * DEPTH);
        cb_wait_front(RIGHT, DEPTH * WIDTH);
        for (uint32_t row = 0; row < HEIGHT; ++row)
            for (uint32_t column = 0; column < WIDTH; column += PIECE)
                multiply_piece(row, column, step == 0, step + 1 == steps ? OUT : PARTIAL);
        cb_pop_front(LEFT, HEIGHT * DEPTH);
        cb_pop_front(RIGHT, DEPTH * WIDTH);
    }
}
