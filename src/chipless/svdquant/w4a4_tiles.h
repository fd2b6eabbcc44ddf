// What the two W4A4 GEMM kernels share: the tiling of the output, and the cube's way from GM to L0A and L0B.
#pragma once
#include "kernel_operator.h"

// The 16-bit type, and its conversions. The host defines all three for bfloat16.
#ifndef HALF
#define HALF half
#define WIDEN vconv_f162f32
#define NARROW vconv_f322f16r
#endif

// FLOAT_OUT leaves the output unrounded, for the projection that goes with quantize_w4a4.cpp.
#ifdef FLOAT_OUT
using Out = float;
#else
using Out = HALF;
#endif

constexpr int TILE_ROWS = 128, TILE_COLUMNS = 256;
constexpr int K_BLOCK = 64;  // Packed, that is exactly one block.
constexpr int BLOCK = 32, FRACTAL_ROWS = 16, FRACTAL = 512, FLOATS_PER_BLOCK = 8, KB = 1024;

enum CrossCoreFlag { SLOT_FULL, SLOT_FREE };

struct Problem {
    __gm__ uint8_t *act, *wgt;
    __gm__ HALF *ascales, *wscales;
    __gm__ float *lora_act, *lora_up;
    __gm__ HALF *bias, *wcscales;
    __gm__ void* ring;
    __gm__ Out* out;
    int64_t m, n, k, rank;
};

struct Tile {
    int64_t row, column;
    int rows, columns;
};

__aicore__ inline int64_t ceil_div(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
__aicore__ inline int at_most(int64_t limit, int64_t value) { return value < limit ? value : limit; }
__aicore__ inline uint64_t to_other_side(CrossCoreFlag flag) { return 1 | 2 << 4 | flag << 8; }

template <class Worker> __aicore__ inline void for_each_tile(const Problem& problem, Worker& worker) {
    const int64_t across = ceil_div(problem.n, TILE_COLUMNS), tiles = across * ceil_div(problem.m, TILE_ROWS);
    worker.begin();
    for (int64_t index = get_block_idx(); index < tiles; index += get_block_num()) {
        const int64_t row = index / across * TILE_ROWS, column = index % across * TILE_COLUMNS;
        worker.run({row, column, at_most(TILE_ROWS, problem.m - row), at_most(TILE_COLUMNS, problem.n - column)});
    }
    worker.end();
}

// L1, L0A and L0B are each used as two halves. A half's event ID is its number.
class CubeFeeder {
   protected:
    // A panel is up to this many bytes of each row of both operands. RANK_STEP floats of 256 rows fill half of L0B.
    static constexpr int PANEL_BYTES = 512, RANK_STEP = 32;

    __aicore__ explicit CubeFeeder(const Problem& problem) : problem(problem) {}

    __aicore__ void begin() {
        set_nd_para(1);
        for (int side = 0; side < 2; ++side) {
            set_flag(PIPE_MTE1, PIPE_MTE2, event_t(side));
            set_flag(PIPE_M, PIPE_MTE1, event_t(side));
        }
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }

    __aicore__ void end() {
        for (int side = 0; side < 2; ++side) {
            wait_flag(PIPE_MTE1, PIPE_MTE2, event_t(side));
            wait_flag(PIPE_M, PIPE_MTE1, event_t(side));
        }
        wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }

    // Leaves the tile's low-rank product in L0C, as float.
    __aicore__ void multiply_low_rank() {
        const int64_t rank = problem.rank;
        for (int start = 0; start < rank; start += RANK_STEP) {
            const int count = at_most(RANK_STEP, rank - start);
            load_panel((__gm__ uint8_t*)(problem.lora_act + tile.row * rank + start),
                       (__gm__ uint8_t*)(problem.lora_up + tile.column * rank + start), rank * sizeof(float),
                       count * sizeof(float));
            feed(0, ceil_div(count, FLOATS_PER_BLOCK));
            mad((__cc__ float*)0, (__ca__ float*)l0_offset(), (__cb__ float*)l0_offset(), padded_rows(), count,
                tile.columns, 0, false, false, start == 0);
            pipe_barrier(PIPE_M);
            free_l0();
            free_panel();
        }
    }

    // `left` and `right` point into the tile's first row of each operand.
    __aicore__ void load_panel(__gm__ uint8_t* left, __gm__ uint8_t* right, int64_t row_bytes, int bytes) {
        claim_panel();
        copy_gm_to_cbuf_multi_nd2nz_b8(left_panel(), left, 0, 1, tile.rows, bytes, 0, row_bytes, padded_rows(), 1, 0);
        copy_gm_to_cbuf_multi_nd2nz_b8(right_panel(), right, 0, 1, tile.columns, bytes, 0, row_bytes, tile.columns, 1,
                                       0);
        await_panel();
    }

    __aicore__ void claim_panel() {
        wait_flag(PIPE_MTE1, PIPE_MTE2, event_t(l1_half));
    }

    __aicore__ void await_panel() {
        set_flag(PIPE_MTE2, PIPE_MTE1, event_t(l1_half));
        wait_flag(PIPE_MTE2, PIPE_MTE1, event_t(l1_half));
    }

    __aicore__ void free_panel() {
        set_flag(PIPE_MTE1, PIPE_MTE2, event_t(l1_half));
        l1_half ^= 1;
    }

    // Moves `blocks` columns of the panel, each one block wide, into L0A and L0B.
    __aicore__ void feed(int first, int blocks) {
        claim_l0();
        for (int block = 0; block < blocks; ++block)
            load_cbuf_to_ca((__ca__ uint8_t*)l0_offset() + block * FRACTAL, left_panel(),
                            (first + block) * row_fractals(), row_fractals(), 1, blocks - 1, 0, false, inc);
        load_cbuf_to_cb((__cb__ uint8_t*)l0_offset(), right_panel(), first * column_fractals(),
                        blocks * column_fractals(), 1, 0, 0, false, inc);
        await_l0();
    }

    __aicore__ void claim_l0() {
        wait_flag(PIPE_M, PIPE_MTE1, event_t(l0_half));
    }

    __aicore__ void await_l0() {
        set_flag(PIPE_MTE1, PIPE_M, event_t(l0_half));
        wait_flag(PIPE_MTE1, PIPE_M, event_t(l0_half));
    }

    __aicore__ void free_l0() {
        set_flag(PIPE_M, PIPE_MTE1, event_t(l0_half));
        l0_half ^= 1;
    }

    __aicore__ int row_fractals() const { return ceil_div(tile.rows, FRACTAL_ROWS); }
    __aicore__ int column_fractals() const { return tile.columns / FRACTAL_ROWS; }
    // Whole fractals, which also keeps mad out of its special mode for a single row.
    __aicore__ int padded_rows() const { return row_fractals() * FRACTAL_ROWS; }
    __aicore__ uint64_t l0_offset() const { return l0_half * 32 * KB; }
    __aicore__ __cbuf__ uint8_t* left_panel() const { return (__cbuf__ uint8_t*)(uint64_t(l1_half) * 256 * KB); }
    __aicore__ __cbuf__ uint8_t* right_panel() const { return left_panel() + TILE_ROWS * PANEL_BYTES; }

    const Problem& problem;
    Tile tile;

   private:
    int l1_half = 0, l0_half = 0;
};
