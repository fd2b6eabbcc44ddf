// SVDQuant's W4A4 GEMM for Ascend A2/A3, with one drain of L0C for each tile.
//
// The vector cores expand both operands to fp16, with their scales applied, and pass them to the cube through a ring
// in GM. The cube can then sum the low-rank product, the bias and all of K in L0C, and store the result itself.
// That costs one fp16 rounding of each operand, and each scale times 8 must fit in fp16.
#include "w4a4_tiles.h"

namespace {

// A slot holds STEP values of each row of the tile's activations, and then of its weights. A row fills a line of L2.
constexpr int RING_SLOTS = 4, STEP = 256, SLOT_ROWS = TILE_ROWS + TILE_COLUMNS;
constexpr int HALVES_PER_BLOCK = 16, HALVES_PER_REPEAT = 128;

__aicore__ inline __gm__ half* ring_row(const Problem& problem, int64_t turn, int row) {
    return (__gm__ half*)problem.ring + ((get_block_idx() * RING_SLOTS + turn % RING_SLOTS) * SLOT_ROWS + row) * STEP;
}

class Cube : CubeFeeder {
   public:
    __aicore__ explicit Cube(const Problem& problem) : CubeFeeder(problem) {}

    using CubeFeeder::begin;
    using CubeFeeder::end;

    // The low-rank product and the bias come first, since the cube would only wait for the first slot.
    __aicore__ void run(const Tile& next) {
        tile = next;
        wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
        multiply_low_rank();
        from_zero = !problem.rank;
        if (problem.bias) add_bias();
        for (int64_t start = 0; start < problem.k; start += STEP) add_slot(at_most(STEP, problem.k - start));
        set_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        wait_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        copy_matrix_cc_to_gm(problem.out + tile.row * problem.n + tile.column, (__cc__ float*)0, 0, tile.columns,
                             tile.rows, problem.n, padded_rows(), 0, F322F16, 0, false, true);
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }

   private:
    // A column of ones times the bias. That lands in the first row of each fractal, which the move to L0B transposes.
    __aicore__ void add_bias() {
        claim_panel();
        copy_gm_to_cbuf(right_panel(), problem.bias + tile.column, 0, column_fractals(), 1, 0, FRACTAL_ROWS - 1,
                        PAD_NONE);
        await_panel();
        claim_l0();
        create_ca_matrix((__ca__ half*)l0_offset(), 1 | int64_t(row_fractals()) << 16, half(1));
        load_cbuf_to_cb((__cb__ half*)l0_offset(), (__cbuf__ half*)right_panel(), 0, column_fractals(), 1, 0, 0, true,
                        inc);
        await_l0();
        accumulate(1);
        free_panel();
    }

    __aicore__ void add_slot(int values) {
        wait_flag_dev(SLOT_FULL);
        load_panel((__gm__ uint8_t*)ring_row(problem, turn, 0), (__gm__ uint8_t*)ring_row(problem, turn, TILE_ROWS),
                   STEP * sizeof(half), values * sizeof(half));
        ffts_cross_core_sync(PIPE_MTE2, to_other_side(SLOT_FREE));
        ++turn;
        for (int start = 0; start < values; start += K_BLOCK) {
            feed(start / HALVES_PER_BLOCK, K_BLOCK / HALVES_PER_BLOCK);
            accumulate(K_BLOCK);
        }
        free_panel();
    }

    __aicore__ void accumulate(int depth) {
        mad((__cc__ float*)0, (__ca__ half*)l0_offset(), (__cb__ half*)l0_offset(), padded_rows(), depth, tile.columns,
            0, false, false, from_zero);
        // The maker asks for a barrier between products of fewer than ten fractals.
        if (row_fractals() * column_fractals() < 10) pipe_barrier(PIPE_M);
        from_zero = false;
        free_l0();
    }

    bool from_zero = true;
    int64_t turn = 0;
};

// Each vector core takes three strips of a slot: half of the activations' rows, and two quarters of the weights'.
class Vector {
   public:
    __aicore__ explicit Vector(const Problem& problem) : problem(problem) {}

    __aicore__ void begin() {
        set_mask_norm();
        for (int strip = 0; strip < STRIPS; ++strip) {
            set_flag(PIPE_V, PIPE_MTE2, event_t(strip));
        }
        for (int side = 0; side < 2; ++side) {
            set_flag(PIPE_MTE3, PIPE_V, event_t(side));
        }
    }

    __aicore__ void run(const Tile& tile) {
        const int core = get_subblockid(), upper = ceil_div(tile.rows, 2), quarter = tile.columns / 4;
        strips[0] = {problem.act, problem.ascales, problem.m, tile.row + core * upper, core * upper,
                     core ? tile.rows - upper : upper};
        for (int part = 0; part < 2; ++part) {
            const int first = (2 * core + part) * quarter;
            strips[1 + part] = {problem.wgt,         problem.wscales,   problem.n,
                                tile.column + first, TILE_ROWS + first, quarter};
        }
        for (int64_t start = 0; start < problem.k; start += PANEL) run_panel(start, at_most(PANEL, problem.k - start));
    }

    __aicore__ void end() {
        for (int strip = 0; strip < STRIPS; ++strip) {
            wait_flag(PIPE_V, PIPE_MTE2, event_t(strip));
        }
        for (int side = 0; side < 2; ++side) {
            wait_flag(PIPE_MTE3, PIPE_V, event_t(side));
        }
        for (int slot = 0; slot < at_most(RING_SLOTS, turn); ++slot) {
            wait_flag_dev(SLOT_FREE);
        }
        set_vector_mask(-1, -1);
    }

   private:
    // Packed rows are loaded PANEL values at a time, because a shorter burst costs as much as a whole line of L2.
    static constexpr int STRIPS = 3, STRIP_ROWS = 64, PANEL = 1024;
    static constexpr int PACKED_PITCH = PANEL / K_BLOCK, EXPANDED_PITCH = STEP / HALVES_PER_BLOCK;  // In blocks.

    struct Strip {
        __gm__ uint8_t* operand;
        __gm__ half* scales;
        int64_t operand_rows, row;
        int slot_row, rows;
    };

    __aicore__ void run_panel(int64_t start, int values) {
        for (int strip = 0; strip < STRIPS; ++strip) load(strip, start / K_BLOCK, values / K_BLOCK);
        for (int at = 0; at < values; at += STEP, ++turn) {
            const int count = at_most(STEP, values - at);
            for (int strip = 0; strip < STRIPS; ++strip, side ^= 1) {
                if (at == 0) wait_flag(PIPE_MTE2, PIPE_V, event_t(strip));
                expand(strip, at, count);
                if (at + count == values) set_flag(PIPE_V, PIPE_MTE2, event_t(strip));
                if (strip == 0 && turn >= RING_SLOTS) wait_flag_dev(SLOT_FREE);
                store(strips[strip], count);
            }
            ffts_cross_core_sync(PIPE_MTE3, to_other_side(SLOT_FULL));
        }
    }

    __aicore__ void load(int number, int64_t first_block, int blocks) {
        const Strip& strip = strips[number];
        const int64_t row_blocks = problem.k / K_BLOCK;
        wait_flag(PIPE_V, PIPE_MTE2, event_t(number));
        copy_gm_to_ubuf(packed(number), strip.operand + (strip.row * row_blocks + first_block) * BLOCK, 0, strip.rows,
                        blocks, row_blocks - blocks, PACKED_PITCH - blocks);
        copy_gm_to_ubuf_align_b16(scales(number), strip.scales + first_block * strip.operand_rows + strip.row, 0,
                                  blocks, strip.rows * sizeof(half), 0, 0,
                                  (strip.operand_rows - strip.rows) * sizeof(half),
                                  (STRIP_ROWS - strip.rows) / HALVES_PER_BLOCK);
        set_flag(PIPE_MTE2, PIPE_V, event_t(number));
    }

    // Each repeat is one row.
    __aicore__ void expand(int number, int first, int count) {
        const int rows = strips[number].rows, blocks = count / K_BLOCK;
        wait_flag(PIPE_MTE3, PIPE_V, event_t(side));
        vbrcb((__ubuf__ uint16_t*)spread(), (__ubuf__ uint16_t*)scales(number) + first / K_BLOCK * STRIP_ROWS, 1, 8,
              blocks * STRIP_ROWS / 8);
        for (int at = 0; at < count; at += HALVES_PER_REPEAT) {
            set_vector_mask(count - at > K_BLOCK ? -1 : 0, -1);
            vconv_s42f16(expanded() + at, packed(number) + (first + at) / 2, rows, 1, 1, EXPANDED_PITCH, PACKED_PITCH);
        }
        pipe_barrier(PIPE_V);
        set_vector_mask(0, -1);
        for (int block = 0; block < blocks; ++block) {
            __ubuf__ half* const values = expanded() + block * K_BLOCK;
            vmul(values, values, spread() + block * STRIP_ROWS * HALVES_PER_BLOCK, rows, 1, 1, 0, EXPANDED_PITCH,
                 EXPANDED_PITCH, 1);
        }
    }

    __aicore__ void store(const Strip& strip, int count) {
        const int blocks = count / HALVES_PER_BLOCK;
        set_flag(PIPE_V, PIPE_MTE3, event_t(side));
        wait_flag(PIPE_V, PIPE_MTE3, event_t(side));
        copy_ubuf_to_gm(ring_row(problem, turn, strip.slot_row), expanded(), 0, strip.rows, blocks,
                        EXPANDED_PITCH - blocks, EXPANDED_PITCH - blocks);
        set_flag(PIPE_MTE3, PIPE_V, event_t(side));
    }

    __aicore__ __ubuf__ half* expanded() const { return (__ubuf__ half*)(uint64_t(side) * 32 * KB); }
    __aicore__ __ubuf__ uint8_t* packed(uint64_t strip) const { return (__ubuf__ uint8_t*)((64 + strip * 32) * KB); }
    __aicore__ __ubuf__ half* scales(uint64_t strip) const { return (__ubuf__ half*)((160 + strip * 2) * KB); }
    // Each scale of a step, repeated to fill a block.
    __aicore__ __ubuf__ half* spread() const { return (__ubuf__ half*)((168 + uint64_t(side) * 8) * KB); }

    const Problem& problem;
    Strip strips[STRIPS];
    int side = 0;
    int64_t turn = 0;
};

}  // namespace

// `ring` holds RING_SLOTS slots for each block. K is not 0, and `bias` may be null.
extern "C" __global__ __aicore__ void gemm_w4a4_expanded(__gm__ uint8_t* act, __gm__ uint8_t* wgt, __gm__ half* ascales,
                                                         __gm__ half* wscales, __gm__ float* lora_act,
                                                         __gm__ float* lora_up, __gm__ half* bias, __gm__ half* ring,
                                                         __gm__ half* out, int64_t m, int64_t n, int64_t k,
                                                         int64_t rank) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    const Problem problem{act, wgt, ascales, wscales, lora_act, lora_up, bias, nullptr, ring, out, m, n, k, rank};
    if ASCEND_IS_AIC {
        Cube cube(problem);
        for_each_tile(problem, cube);
    }
    if ASCEND_IS_AIV {
        Vector vector(problem);
        for_each_tile(problem, vector);
    }
}
