"""A compute kernel that packs a result over its own operand, with no cb_reserve_back."""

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
