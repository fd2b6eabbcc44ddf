"""A sender multicasts a page that its own compute kernel also uses, and then fills that page again."""

import pytest
from findings import summary

from chipless import tensix

SENDER = """
#include "dataflow_api.h"
void kernel_main() {
    const bool flushes = get_arg_val<uint32_t>(0), waits_for_compute = get_arg_val<uint32_t>(1);
    const uint32_t x = get_arg_val<uint32_t>(2), y = get_arg_val<uint32_t>(3), page = get_write_ptr(0);
    for (uint32_t block = 0; block < 2; ++block) {
        if (waits_for_compute) cb_reserve_back(0, 1);
        for (int i = 0; i < 16; ++i) reinterpret_cast<uint32_t*>(page)[i] = block;  // @fill
        const uint64_t to = get_noc_multicast_addr(x, y, x, y, get_write_ptr(1) + 64 * block);
        noc_async_write_multicast(page, to, 64, 1);  // @send
        if (flushes) noc_async_writes_flushed();
        if (waits_for_compute) cb_push_back(0, 1);
    }
    noc_async_write_barrier();
}
"""
COMPUTE = """
#include "api/compute/compute_kernel_api.h"
void kernel_main() {
    for (uint32_t block = 0; block < get_arg_val<uint32_t>(0); ++block) cb_wait_front(0, 1), cb_pop_front(0, 1);
}
"""
CORES = [(0, 0), (1, 0)]


@pytest.mark.parametrize(
    ("flushes", "computes", "expected"),
    [(0, 1, [("multicast-unflushed", "fill", "send")]), (0, 0, [("source-overwritten", "fill", "send")]), (1, 1, [])],
)
def test_only_a_refill_that_follows_compute_is_doubted(saved, flushes, computes, expected):
    device, program = tensix.Device(), tensix.Program(CORES)
    program.circular_buffer(0, 1), program.circular_buffer(1, 1)
    program.reader(saved(SENDER), args=[flushes, computes, device.physical(CORES[1])], cores=CORES[:1])
    program.compute(saved(COMPUTE), args=[2 * computes], cores=CORES[:1])
    report = device.run(program, check=False)
    assert [each[:3] for each in summary(report)] == expected
