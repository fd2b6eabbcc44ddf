// Brings each column of cores its blocks of the right operand, and writes each core's block of the result.
#include "matmul_line.h"

void kernel_main() {
    const uint32_t m = get_arg(args::m), n = get_arg(args::n), k = get_arg(args::k), steps = get_arg(args::steps);
    const TensorAccessor right(tensor::right);
    const TensorAccessor out(tensor::out);
    const Noc noc;
    DataflowBuffer result(tt::CBIndex::c_16);
    const uint32_t size = result.get_entry_size();
    Line column(tt::CBIndex::c_1, get_arg(args::y) == 0, get_arg(args::cores_down));
    for_each_block([&](uint32_t top, uint32_t left) {
        for (uint32_t step = 0; step < steps; ++step) column.pass(right, {step * DEPTH, left, DEPTH, WIDTH, k, n});
        const Block block{top, left, HEIGHT, WIDTH, m, n};
        result.wait_front(block.tiles());
        for (uint32_t tile = 0; tile < block.tiles(); ++tile)
            if (block.holds(tile))
                noc.async_write(result, out, size, {.offset_bytes = tile * size}, {.page_id = block.page(tile)});
        noc.async_writes_flushed();
        result.pop_front(block.tiles());
    });
    column.finish();
}
