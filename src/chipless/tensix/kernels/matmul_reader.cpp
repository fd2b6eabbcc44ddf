// Brings each row of cores its blocks of the left operand.
#include "matmul_line.h"

void kernel_main() {
    const uint32_t m = get_arg(args::m), k = get_arg(args::k), steps = get_arg(args::steps);
    const TensorAccessor left(tensor::left);
    Line row(tt::CBIndex::c_0, get_arg(args::x) == 0, get_arg(args::cores_across));
    for_each_block([&](uint32_t top, uint32_t) {
        for (uint32_t step = 0; step < steps; ++step) row.pass(left, {top, step * DEPTH, HEIGHT, DEPTH, m, k});
    });
    row.finish();
}
