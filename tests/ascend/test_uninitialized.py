import numpy as np
import pytest
from findings import summary

import chipless

SOURCE = """
#define ub ((__ubuf__ float*)0)
#define STEP(call) call; pipe_barrier(PIPE_ALL)
struct Pair { int8_t small; int32_t large; };
__aicore__ inline float twice(float value) { return value + value; }

__global__ [aicore] void kernel(__gm__ float* x, __gm__ float* out, int which, int loaded, int used) {
    STEP(copy_gm_to_ubuf(ub, x, 0, 1, loaded / 8, 0, 0));  // @load
    if (which == 0) {
        STEP(vadds(ub + 64, ub, 1.0f, 1, 1, 1, 8, 8));  // @add
        copy_ubuf_to_gm_align_b32(out, ub + 64, 0, 1, used * 4, 0, 0, 0, 0);  // @store
    } else if (which == 1) {
        set_vector_mask(0, (1ull << used) - 1);
        STEP(vcadd(ub + 64, ub, 1, 1, 1, 8, 0));  // @sum
        copy_ubuf_to_gm_align_b32(out, ub + 64, 0, 1, 4, 0, 0, 0, 0);  // @store_sum
    } else if (which == 2) {
        float last = ub[used - 1];  // @peek
        if (twice(last) > 0) out[0] = 1;  // @branch
    } else if (which == 3) {
        int index = ((__ubuf__ int*)ub)[used - 1] & 1;  // @index
        out[index] = 1;  // @address
    } else if (which == 4) {
        float factor = sqrt(twice(ub[used - 1]));  // @factor
        STEP(vmuls(ub, ub, factor, 1, 1, 1, 8, 8));
        copy_ubuf_to_gm(out, ub, 0, 1, 1, 0, 0);  // @store_scaled
    } else if (which == 5) {
        for (int i = 0; i < 64; ++i) ub[64 + i] = twice(ub[i]);  // @carry
        for (int i = 0; i < used; ++i) out[i] = ub[64 + i];  // @store_scalar
    } else if (which == 6) {
        int count = ((__ubuf__ int*)ub)[used - 1] & 1;  // @count
        vector_dup(ub, 0.0f, count, 1, 1, 8, 8);  // @size
    } else if (which == 7) {
        __ubuf__ Pair* stored = (__ubuf__ Pair*)(ub + 128);
        stored->small = 1, stored->large = 2;
        Pair copy;
        __builtin_memcpy(&copy, stored, sizeof copy);
        if (copy.small && copy.large) out[0] = 1;
    }
}
"""


@pytest.mark.parametrize(
    ("which", "expected"),
    [
        (0, ("uninitialized-output", "add", "load", "store")),
        (1, ("uninitialized-output", "sum", "load", "store_sum")),
        (2, ("uninitialized-decision", "branch", "peek")),
        (3, ("uninitialized-decision", "address", "index")),
        (4, ("uninitialized-output", "factor", "store_scaled")),
        (5, ("uninitialized-output", "carry", "store_scalar")),
        (6, ("uninitialized-decision", "size", "count")),
    ],
)
def test_padding_may_be_carried_along_but_one_element_too_many_is_found(build, which, expected):
    kernel, x, out = build(SOURCE), np.ones(64, np.float32), np.zeros(64, np.float32)
    assert kernel.launch(x, out, which, 16, 16).findings == []
    assert summary(kernel.launch(x, out, which, 16, 17, check=False)) == [expected]


def test_the_padding_of_a_struct_may_be_copied(build):
    out = np.zeros(1, np.float32)
    assert build(SOURCE).launch(np.ones(64, np.float32), out, 7, 8, 8).findings == []
    assert out[0] == 1


def test_an_empty_array_stays_unwritten_across_launches_until_someone_writes_it(build):
    kernel, middle, out = build(SOURCE), chipless.empty(64, np.float32), chipless.empty(64, np.float32)
    kernel.launch(np.ones(64, np.float32), middle, 0, 64, 20)
    assert np.isnan(middle[20:]).all()
    assert kernel.launch(middle, out, 0, 64, 20).findings == []
    report = kernel.launch(middle, out, 0, 64, 21, check=False)
    assert summary(report) == [("uninitialized-output", "load", "store")]
    assert "x 0x50" in report.findings[0].message
    middle[20] = 5
    assert kernel.launch(middle, out, 0, 64, 21).findings == []
    assert list(out[19:21]) == [3, 6]


def test_what_a_launch_computed_from_unwritten_data_is_unwritten_in_the_next(build):
    kernel, middle = build(SOURCE), chipless.empty(64, np.float32)
    kernel.launch(np.ones(64, np.float32), middle, 0, 8, 64, check=False)
    assert kernel.launch(middle, np.zeros(64, np.float32), 0, 64, 8).findings == []
    assert not kernel.launch(middle, np.zeros(64, np.float32), 0, 64, 9, check=False).ok


MIXED = """
#include "kernel_operator.h"
__global__ [aicore] void kernel(__gm__ half* a, __gm__ float* handoff, __gm__ float* out, int rows, bool signal) {
    if ASCEND_IS_AIC {
        copy_gm_to_cbuf_multi_nd2nz_b16((__cbuf__ half*)0, a, 0, 1, 3, 16, 0, 16, 16, 1, 0);  // @load
        load_gm_to_cb((__cb__ half*)0, a, 0, 1, 1, 0, 0, inc);
        pipe_barrier(PIPE_ALL);
        load_cbuf_to_ca((__ca__ half*)0, (__cbuf__ half*)0, 0, 1, 1, 0, 0, false, inc);  // @fractal
        pipe_barrier(PIPE_ALL);
        mad((__cc__ float*)0, (__ca__ half*)0, (__cb__ half*)0, 16, 16, 16, 0, false, false, true);
        pipe_barrier(PIPE_ALL);
        wait_flag_dev(1);
        set_nd_para(1);
        copy_matrix_cc_to_gm(handoff, (__cc__ float*)0, 0, 16, 16, 16, 16, 0, NoQuant, 0, false, true);  // @drain
        if (signal) ffts_cross_core_sync(PIPE_FIX, 0x21);
    } else {
        ffts_cross_core_sync(PIPE_V, 0x121);
        if (signal) wait_flag_dev(0);
        if (get_subblockid()) return;
        copy_gm_to_ubuf((__ubuf__ float*)0, handoff, 0, 1, 2 * rows, 0, 0);  // @receive
        pipe_barrier(PIPE_ALL);
        copy_ubuf_to_gm(out, (__ubuf__ float*)0, 0, 1, 2 * rows, 0, 0);  // @store
    }
}
"""


def test_padding_rows_may_pass_through_mad_and_a_handoff_buffer(build):
    kernel, a = build(MIXED, cores="mix"), np.ones((16, 16), np.float16)
    handoff, out = np.zeros((2, 16, 16), np.float32)
    assert kernel.launch(a, handoff, out, 3, True).findings == []
    assert (out[:3] == 16).all()
    report = kernel.launch(a, handoff, out, 4, True, check=False)
    assert summary(report) == [("uninitialized-output", "fractal", "load", "store")]


def test_reading_too_early_is_reported_as_the_race_and_not_as_unwritten_data(build):
    arrays = np.ones((16, 16), np.float16), chipless.empty((16, 16), np.float32), np.zeros((16, 16), np.float32)
    report = build(MIXED, cores="mix").launch(*arrays, 3, False, check=False)
    assert summary(report) == [("core-race", "drain", "receive")]


def test_a_first_mad_that_accumulates_is_told_to_start_from_zero(build):
    source = """
    __global__ __cube__ void kernel(__gm__ half* x, __gm__ float* out, bool from_zero) {
        load_gm_to_ca((__ca__ half*)0, x, 0, 1, 1, 0, 0, inc), load_gm_to_cb((__cb__ half*)0, x, 0, 1, 1, 0, 0, inc);
        pipe_barrier(PIPE_ALL);
        mad((__cc__ float*)0, (__ca__ half*)0, (__cb__ half*)0, 16, 16, 16, 0, false, false, from_zero);  // @mad
        pipe_barrier(PIPE_ALL);
        copy_matrix_cc_to_gm(out, (__cc__ float*)0, 0, 16, 16, 16, 16, 0, NoQuant, 0, false, false);  // @store
    }"""
    kernel, x, out = build(source), np.ones(256, np.float16), np.zeros(256, np.float32)
    report = kernel.launch(x, out, False, check=False)
    assert summary(report) == [("uninitialized-output", "mad", "store")]
    assert "from_zero" in report.findings[0].fix
    assert kernel.launch(x, out, True).findings == []
