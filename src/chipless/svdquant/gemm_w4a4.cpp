// SVDQuant's W4A4 GEMM for Ascend A2/A3, with a drain of L0C for each K-block. It is the baseline for
// gemm_w4a4_expanded.cpp, and serves the operands which that kernel cannot take.
//
// Each block takes 128x256 tiles of the output in turn. Every 64 values of K have their own scales, so the cube cannot
// sum along K: it drains each K-block's int32 product into a ring in GM, and the two vector cores scale it and add it
// up, each on half of the rows. The low-rank product follows through the same ring, as float.
#include "w4a4_tiles.h"

namespace {

constexpr int RING_SLOTS = 4, FLOATS_PER_REPEAT = 64;

__aicore__ inline __gm__ int32_t* ring_slot(const Problem& problem, int64_t turn) {
    return (__gm__ int32_t*)problem.ring +
           (get_block_idx() * RING_SLOTS + turn % RING_SLOTS) * TILE_ROWS * TILE_COLUMNS;
}

class Cube : CubeFeeder {
   public:
    __aicore__ explicit Cube(const Problem& problem) : CubeFeeder(problem) {}

    using CubeFeeder::begin;

    __aicore__ void run(const Tile& next) {
        tile = next;
        const int64_t row_bytes = problem.k / 2;
        for (int64_t start = 0; start < row_bytes; start += PANEL_BYTES) {
            const int bytes = at_most(PANEL_BYTES, row_bytes - start);
            load_panel(problem.act + tile.row * row_bytes + start, problem.wgt + tile.column * row_bytes + start,
                       row_bytes, bytes);
            for (int block = 0; block < bytes / BLOCK; ++block) {
                wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
                feed(block, 1);
                mad_s4((__cc__ int32_t*)0, (__ca__ void*)l0_offset(), (__cb__ void*)l0_offset(), padded_rows(), K_BLOCK,
                       tile.columns, 0, false, false, true);
                free_l0();
                drain<int32_t>();
            }
            free_panel();
        }
        if (!problem.rank) return;
        wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
        multiply_low_rank();
        drain<float>();
    }

    __aicore__ void end() {
        CubeFeeder::end();
        for (int slot = 0; slot < at_most(RING_SLOTS, turn); ++slot) wait_flag_dev(SLOT_FREE);
    }

   private:
    template <class T> __aicore__ void drain() {
        set_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        wait_flag(PIPE_M, PIPE_FIX, EVENT_ID0);
        if (turn >= RING_SLOTS) wait_flag_dev(SLOT_FREE);
        copy_matrix_cc_to_gm((__gm__ T*)ring_slot(problem, turn++), (__cc__ T*)0, 0, tile.columns, tile.rows,
                             tile.columns, padded_rows(), 0, NoQuant, 0, false, true);
        ffts_cross_core_sync(PIPE_FIX, to_other_side(SLOT_FULL));
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }

    int64_t turn = 0;
};

// A core whose half of a tile has no rows still takes its turns. Instructions of size 0 do nothing.
class Vector {
   public:
    __aicore__ explicit Vector(const Problem& problem) : problem(problem) {}

    __aicore__ void begin() {
        reset_mask();
        set_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
        set_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
    }

    __aicore__ void run(const Tile& tile) {
        const int upper_rows = ceil_div(tile.rows, 2);
        first_row = get_subblockid() ? upper_rows : 0;
        rows = get_subblockid() ? tile.rows - upper_rows : upper_rows;
        columns = tile.columns;
        count_mask(rows * columns);
        vector_dup(total, 0.0f, 1, 1, 1, 8, 8);
        for (int64_t block = 0; block < problem.k / K_BLOCK; ++block)
            add_block(problem.ascales + block * problem.m + tile.row + first_row,
                      problem.wscales + block * problem.n + tile.column);
        if (problem.rank) add_low_rank();
        if (problem.wcscales) apply_row<true>(problem.wcscales + tile.column);
        if (problem.bias) apply_row<false>(problem.bias + tile.column);
        store(problem.out + (tile.row + first_row) * problem.n + tile.column);
    }

    __aicore__ void end() {
        wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
        wait_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
        reset_mask();
    }

   private:
    __aicore__ void add_block(__gm__ HALF* row_scales, __gm__ HALF* column_scales) {
        begin_loads();
        copy_gm_to_ubuf_align_b16(row_halves, row_scales, 0, 1, rows * sizeof(HALF), 0, 0, 0, 0);
        copy_gm_to_ubuf(column_halves, column_scales, 0, 1, columns * sizeof(HALF) / BLOCK, 0, 0);
        load_slot();
        end_loads();
        widen(row_floats, row_halves, rows);
        widen(column_floats, column_halves, columns);
        count_mask(rows * columns);
        vconv_s322f32(partial, (__ubuf__ int32_t*)partial, 1, 1, 1, 8, 8);
        pipe_barrier(PIPE_V);
        reset_mask();
        vbrcb((__ubuf__ uint32_t*)row_blocks, (__ubuf__ uint32_t*)row_floats, 1, 8, ceil_div(rows, 8));
        for (int at = 0; at < columns; at += FLOATS_PER_REPEAT) {
            strip_mask(at);
            vmul(partial + at, partial + at, column_floats + at, rows, 1, 1, 1, pitch(), pitch(), 0);
        }
        pipe_barrier(PIPE_V);
        for (int at = 0; at < columns; at += FLOATS_PER_REPEAT) {
            strip_mask(at);
            vmla(total + at, partial + at, row_blocks, rows, 1, 1, 0, pitch(), pitch(), 1);
        }
        free_loads();
    }

    __aicore__ void add_low_rank() {
        begin_loads();
        load_slot();
        end_loads();
        count_mask(rows * columns);
        vadd(total, total, partial, 1, 1, 1, 1, 8, 8, 8);
        free_loads();
    }

    // Multiplies every row of the total by a row from GM, or adds that row to it.
    template <bool MULTIPLY> __aicore__ void apply_row(__gm__ HALF* row) {
        begin_loads();
        copy_gm_to_ubuf(column_halves, row, 0, 1, columns * sizeof(HALF) / BLOCK, 0, 0);
        end_loads();
        widen(column_floats, column_halves, columns);
        pipe_barrier(PIPE_V);
        for (int at = 0; at < columns; at += FLOATS_PER_REPEAT) {
            strip_mask(at);
            if constexpr (MULTIPLY)
                vmul(total + at, total + at, column_floats + at, rows, 1, 1, 1, pitch(), pitch(), 0);
            else vadd(total + at, total + at, column_floats + at, rows, 1, 1, 1, pitch(), pitch(), 0);
        }
        free_loads();
    }

#ifdef FLOAT_OUT
    __aicore__ void store(__gm__ float* out) {
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        copy_ubuf_to_gm_align_b32(out, total, 0, rows, columns * sizeof(float), 0, 0, 0,
                                  (problem.n - columns) * sizeof(float));
        set_flag(PIPE_MTE3, PIPE_V, EVENT_ID1);  // The next tile starts by clearing the total.
        wait_flag(PIPE_MTE3, PIPE_V, EVENT_ID1);
    }
#else
    __aicore__ void store(__gm__ Out* out) {
        wait_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
        pipe_barrier(PIPE_V);
        count_mask(rows * columns);
        NARROW(result, total, 1, 1, 1, 4, 8);
        pipe_barrier(PIPE_V);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        copy_ubuf_to_gm_align_b16(out, result, 0, rows, columns * sizeof(HALF), 0, 0, 0,
                                  (problem.n - columns) * sizeof(HALF));
        set_flag(PIPE_MTE3, PIPE_V, EVENT_ID0);
    }
#endif

    __aicore__ void load_slot() {
        wait_flag_dev(SLOT_FULL);
        copy_gm_to_ubuf((__ubuf__ int32_t*)partial, ring_slot(problem, turn++) + first_row * columns, 0, 1,
                        rows * pitch(), 0, 0);
        ffts_cross_core_sync(PIPE_MTE2, to_other_side(SLOT_FREE));
    }

    // The loads of one step reuse the buffers of the step before, so they wait until the vector pipe has left them.
    __aicore__ void begin_loads() {
        wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
    }

    __aicore__ void end_loads() {
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        pipe_barrier(PIPE_V);
    }

    __aicore__ void free_loads() {
        set_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
    }

    __aicore__ void widen(__ubuf__ float* floats, __ubuf__ HALF* halves, int count) {
        count_mask(count);
        WIDEN(floats, halves, 1, 1, 1, 8, 4);
    }

    // Selects the columns from `at` on, as many as one repeat holds. Each repeat is then one row.
    __aicore__ void strip_mask(int at) {
        set_mask_norm();
        set_vector_mask(0, ~0ull >> (FLOATS_PER_REPEAT - at_most(FLOATS_PER_REPEAT, columns - at)));
    }

    __aicore__ void count_mask(int count) {
        set_mask_count();
        set_vector_mask(0, count);
    }

    __aicore__ void reset_mask() {
        set_mask_norm();
        set_vector_mask(-1, -1);
    }

    __aicore__ int pitch() const { return columns / FLOATS_PER_BLOCK; }

    __ubuf__ float* const partial = (__ubuf__ float*)0;
    __ubuf__ float* const total = (__ubuf__ float*)(64 * KB);
    __ubuf__ HALF* const result = (__ubuf__ HALF*)(128 * KB);
    __ubuf__ HALF* const row_halves = (__ubuf__ HALF*)(160 * KB);
    __ubuf__ HALF* const column_halves = (__ubuf__ HALF*)(161 * KB);
    __ubuf__ float* const row_floats = (__ubuf__ float*)(162 * KB);
    __ubuf__ float* const column_floats = (__ubuf__ float*)(163 * KB);
    __ubuf__ float* const row_blocks = (__ubuf__ float*)(164 * KB);

    const Problem& problem;
    int first_row = 0, rows = 0, columns = 0;
    int64_t turn = 0;
};

}  // namespace

// `ring` holds RING_SLOTS tiles of int32 for each block. `bias` and `wcscales` may be null.
extern "C" __global__ __aicore__ void gemm_w4a4(__gm__ uint8_t* act, __gm__ uint8_t* wgt, __gm__ HALF* ascales,
                                                __gm__ HALF* wscales, __gm__ float* lora_act, __gm__ float* lora_up,
                                                __gm__ HALF* bias, __gm__ HALF* wcscales, __gm__ int32_t* ring,
                                                __gm__ Out* out, int64_t m, int64_t n, int64_t k, int64_t rank) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    const Problem problem{act, wgt, ascales, wscales, lora_act, lora_up, bias, wcscales, ring, out, m, n, k, rank};
    if ASCEND_IS_AIC {
        Cube cube(problem);
        for_each_tile(problem, cube);
    }
    if ASCEND_IS_AIV {
        Vector vector(problem);
        for_each_tile(problem, vector);
    }
}
