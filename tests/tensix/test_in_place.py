"""Compute kernels that use a circular buffer as both an operand and a result."""

import numpy as np
import pytest

from chipless import tensix

KERNEL = """
#include "api/compute/compute_kernel_api.h"
void copy(uint32_t from, uint32_t to, bool reserves, bool pops) {
    cb_wait_front(from, 1), tile_regs_acquire(), copy_tile(from, 0, 0), tile_regs_commit();
    if (pops) cb_pop_front(from, 1);
    if (reserves) cb_reserve_back(to, 1);
    tile_regs_wait(), pack_tile(0, to), tile_regs_release(), cb_push_back(to, 1);
}
void kernel_main() {
    compute_kernel_hw_startup(0, 0, 1), copy_init(0), cb_push_back(0, 1);
    copy(0, 1, true, true), copy(1, 1, false, get_arg_val<uint32_t>(0));
}
"""
CORE = [(0, 0)]


@pytest.mark.parametrize(("pops", "rule"), [(1, "tensix/cb-unreserved"), (0, "tensix/cb-no-reserve")])
def test_it_is_an_error_only_if_the_operand_is_still_in_the_buffer(saved, pops, rule):
    device, program = tensix.Device(), tensix.Program(CORE)
    program.circular_buffer(0, backed_by=device.to_tiles(np.ones((32, 32)), shard=CORE)), program.circular_buffer(1, 1)
    program.compute(saved(KERNEL), args=[pops])
    assert [each.rule for each in device.run(program, check=False).findings] == [rule]


READS_ITS_OUTPUT = """
#include "api/compute/compute_kernel_api.h"
void copy(uint32_t from, uint32_t to) {
    cb_wait_front(from, 1), tile_regs_acquire(), copy_tile(from, 0, 0), tile_regs_commit(), cb_reserve_back(to, 1);
    tile_regs_wait(), pack_tile(0, to), tile_regs_release(), cb_push_back(to, 1);
}
void kernel_main() {
    compute_kernel_hw_startup(0, 0, 1), copy_init(0), cb_push_back(0, 1);
    copy(0, 1), cb_wait_front(2, 1), copy(1, 3);
}
"""
POPS_IT_FIRST = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    cb_wait_front(1, 1), cb_pop_front(1, 1), cb_reserve_back(2, 1), cb_push_back(2, 1);
    if (get_arg_val<uint32_t>(0)) cb_wait_front(1, 1);
}
"""


@pytest.mark.parametrize(("waits_again", "rules"), [(0, []), (1, ["tensix/deadlock"])])
def test_the_writer_s_pop_takes_a_page_from_the_writer_but_not_from_unpack(saved, waits_again, rules):
    device, program, tile = tensix.Device(), tensix.Program(CORE), np.eye(32)
    program.circular_buffer(0, backed_by=device.to_tiles(tile, shard=CORE))
    program.circular_buffer(1, 1), program.circular_buffer(2, 1)
    program.circular_buffer(3, backed_by=(out := device.empty_tiles((32, 32), shard=CORE)))
    program.compute(saved(READS_ITS_OUTPUT)), program.writer(saved(POPS_IT_FIRST), args=[waits_again])
    assert [each.rule for each in device.run(program, check=False).findings] == rules
    assert np.array_equal(out.numpy(), tile)
