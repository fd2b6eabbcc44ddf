"""Variables that are never set, and arrays that are overrun."""

import numpy as np
import pytest
from findings import summary

SOURCE = r"""
struct Pair { int8_t small; int32_t large; };
struct Table { int entries[4]; int after; };
inline void fill(char* bytes, int count) {
    for (int at = 0; at < count; ++at) bytes[at] = 1;  // @through_pointer
}
__global__ __aicore__ void kernel(__gm__ int* out, int which, int bug) {
    int number;  // @number
    Pair pair;  // @pair
    int array[4] = {};  // @array
    char bytes[5];  // @bytes
    Table table = {};
    if (!bug) number = 1, pair.large = 2;
    pair.small = 3;
    fill(bytes, 4 + !bug);
    if (which == 0) out[0] = number + 1;  // @store
    if (which == 1 && number > 0) out[0] = 1;  // @branch
    if (which == 2) vector_dup((__ubuf__ int*)0, 0, number, 1, 1, 8, 8);  // @size
    if (which == 3) out[0] = pair.small + pair.large;  // @field
    if (which == 4) out[0] = bytes[4];  // @element
    for (int round = 0; which == 5 && round < 2; ++round) {
        int fresh;  // @fresh
        if (!round || !bug) fresh = 1;
        out[round] = fresh;  // @second_round
    }
    if (which == 6) array[3 + bug] = 1;  // @write
    if (which == 7) out[0] = array[-bug];  // @before
    if (which == 8) out[0] = array[bug * 1000];  // @far
    if (which == 9) table.entries[3 + bug] = 1;  // @member
    if (which == 10) fill(bytes, 5 + bug);
    if (which == 11) __builtin_memcpy(array, out, 16 + 4 * bug);  // @copy
    if (which == 12 && !bug) __builtin_memcpy(out, &pair, sizeof pair);
}
"""
FAULTS = [
    ("uninitialized-output", "number", "store"),
    ("uninitialized-decision", "branch", "number"),
    ("uninitialized-decision", "size", "number"),
    ("uninitialized-output", "pair", "field"),
    ("uninitialized-output", "bytes", "element"),
    ("uninitialized-output", "fresh", "second_round"),
    ("array-overrun", "write"),
    ("array-overrun", "before"),
    ("array-overrun", "far"),
    ("array-overrun", "member"),
    ("array-overrun", "through_pointer", "bytes"),
    ("array-overrun", "copy", "array"),
]


@pytest.mark.parametrize(("which", "expected"), list(enumerate(FAULTS)))
def test_each_fault_is_found_and_its_twin_is_silent(build, which, expected):
    kernel, out = build(SOURCE), np.zeros(8, np.int32)
    assert summary(kernel.launch(out, which, 1, check=False)) == [expected]
    assert kernel.launch(out, which, 0).findings == []


def test_the_message_gives_the_index_and_the_length(build):
    (finding,) = build(SOURCE).launch(np.zeros(8, np.int32), 7, 1, check=False).findings
    assert finding.message == "the index -1 is outside an array of 4"


def test_a_struct_with_padding_may_be_copied_out_whole(build):
    out = np.zeros(8, np.int32)
    assert build(SOURCE).launch(out, 12, 0).findings == []
    assert (out[0] & 0xFF, out[1]) == (3, 2)


DIVISION = """
__global__ __aicore__ void divide(__gm__ int* out, int a, uint64_t b, bool tests) {
    const int quotient = a / int(b);  // @divide
    const uint64_t rest = 23 % b;
    if (tests && !b) return;
    out[quotient < 0] = quotient * 100 + rest;  // @use
}
"""


def test_a_division_by_zero_is_a_fault_only_where_its_result_is_used(build):
    kernel, out = build(DIVISION), np.zeros(2, np.int32)
    kernel.launch(out, -17, 5, True, check="strict")
    kernel.launch(out, -17, 0, True, check="strict")
    assert out.tolist() == [0, -297]
    report = kernel.launch(out, -17, 0, False, check=False)
    assert summary(report) == [("uninitialized-decision", "use", "divide")]
    assert "division by zero" in report.findings[0].message


UNSET_EVENT = """
__global__ __aicore__ void signal(__gm__ int* out, bool sets) {
    int event;  // @declare
    if (sets) event = 1;
    set_flag(PIPE_MTE2, PIPE_V, event_t(event)), wait_flag(PIPE_MTE2, PIPE_V, event_t(event));  // @use
    *out = 5;
}
"""


@pytest.mark.parametrize(("sets", "found"), [(True, []), (False, [("uninitialized-decision", "use", "declare")])])
def test_an_unset_event_id_is_an_error_that_does_not_stop_the_block(build, sets, found):
    out = np.zeros(1, np.int32)
    assert (summary(build(UNSET_EVENT).launch(out, sets, check=False)), out[0]) == (found, 5)
