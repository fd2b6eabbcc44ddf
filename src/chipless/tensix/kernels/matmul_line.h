// One row or column of cores, all of which need the same blocks of an operand. The first reads each block from DRAM
// and multicasts it to the rest.
#pragma once
#include "api/dataflow/dataflow_api.h"
#include "api/dataflow/dataflow_buffer.h"
#include "api/dataflow/noc.h"
#include "api/dataflow/noc_semaphore.h"
#include "api/tensor/noc_traits.h"
#include "experimental/kernel_args.h"

constexpr uint32_t HEIGHT = get_arg(args::height), WIDTH = get_arg(args::width), DEPTH = get_arg(args::depth);

// A rectangle of tiles in a matrix of `rows` by `columns` tiles. It may reach past the matrix's edges.
struct Block {
    uint32_t top, left, height, width, rows, columns;

    uint32_t tiles() const { return height * width; }
    bool holds(uint32_t tile) const { return top + tile / width < rows && left + tile % width < columns; }
    uint32_t page(uint32_t tile) const { return (top + tile / width) * columns + left + tile % width; }
};

class Line {
   public:
    Line(uint32_t buffer, bool sends, uint32_t cores) : buffer(buffer), sends(sends), receivers(cores - 1) {}

    template <class Tensor> void pass(const Tensor& tensor, const Block& block) {
        buffer.reserve_back(block.tiles());
        if (sends) {
            read(tensor, block);
            if (receivers) send(block.tiles() * buffer.get_entry_size());
        } else {
            receive();
        }
        buffer.push_back(block.tiles());
    }

    void finish() { noc.async_full_barrier(); }

   private:
    template <class Tensor> void read(const Tensor& tensor, const Block& block) {
        const uint32_t size = buffer.get_entry_size();
        for (uint32_t tile = 0; tile < block.tiles(); ++tile) {
            if (block.holds(tile))
                noc.async_read(tensor, buffer, size, {.page_id = block.page(tile)}, {.offset_bytes = tile * size});
            else
                noc.async_write_zeros(buffer, size, {.offset_bytes = tile * size});
        }
        noc.async_read_barrier();
    }

    // The flag follows the data on the same channel, so it needs no barrier before it.
    void send(uint32_t bytes) {
        ready.wait(receivers);
        ready.set(0);
        const CoreLocalMem<uint8_t> block(buffer.get_write_ptr());
        noc.async_write_multicast(block, buffer, bytes, receivers, {}, {start_x, start_y, end_x, end_y});
        arrived.set(1);
        arrived.set_multicast(noc, start_x, start_y, end_x, end_y, receivers);
        noc.async_writes_flushed();
    }

    void receive() {
        arrived.set(0);
        ready.up(noc, sender_x, sender_y, 1);
        arrived.wait(1);
    }

    const Noc noc;
    DataflowBuffer buffer;
    const bool sends;
    const uint32_t receivers;
    Semaphore<> ready{sem::ready}, arrived{sem::arrived};
    const uint32_t sender_x = get_arg(args::sender_x), sender_y = get_arg(args::sender_y);
    // NoC 1 runs the other way, so its rectangles are given far corner first.
    const uint32_t start_x = get_arg(noc_index ? args::far_x : args::near_x);
    const uint32_t start_y = get_arg(noc_index ? args::far_y : args::near_y);
    const uint32_t end_x = get_arg(noc_index ? args::near_x : args::far_x);
    const uint32_t end_y = get_arg(noc_index ? args::near_y : args::far_y);
};

// Calls `work(top, left)` with the corner of each block of the result that is this core's.
template <class Work> void for_each_block(Work work) {
    for (uint32_t down = 0; down < get_arg(args::rounds_down); ++down)
        for (uint32_t across = 0; across < get_arg(args::rounds_across); ++across)
            work((down * get_arg(args::cores_down) + get_arg(args::y)) * HEIGHT,
                 (across * get_arg(args::cores_across) + get_arg(args::x)) * WIDTH);
}
