"""A large array keeps no record for the race check until it is written. That must change no verdict."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from findings import summary

from chipless import amd
from chipless.amd.host.code import run
from chipless.machine.storage import Use

SOURCE = """
extern "C" __global__ void shift(short* x, short* y, int from, int to) {
    const int i = blockIdx.x * 64 + threadIdx.x;
    const short value = x[from + i];  // @read
    y[to + i] = value + 1;  // @write
}

extern "C" __global__ void weave(volatile int* x, volatile int* y) {
    #pragma unroll
    for (int i = 0; i < 2; ++i) x[2 * threadIdx.x + i] = i;
    y[2 * threadIdx.x] = 1;
    y[2 * threadIdx.x + 1] = 2;
}
"""


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    (source := tmp_path_factory.mktemp("large") / "shift.hip").write_text(SOURCE)
    return amd.compile(source, "gfx942")


@pytest.mark.parametrize("size", [1024, 1 << 20])
@pytest.mark.parametrize(("to", "expected"), [(0, []), (64, [("global-race", "write", "read")])])
def test_an_array_that_is_read_and_then_written_keeps_its_races(code, size, to, expected):
    x = (np.arange(size) * 3).astype(np.int16)
    assert summary(code.launch("shift", x, x, 0, to, grid=2, block=64, check=False)) == expected
    np.testing.assert_array_equal(x[to : to + 64], np.arange(64) * 3 + 1)


@pytest.mark.parametrize("size", [1024, 1 << 20])
def test_a_footprint_has_the_bytes_and_the_line_of_each_use(code, size):
    launched, _ = run(code, "shift", (np.ones(size, np.int16), np.zeros(size, np.int16), 3, 501), 2, 64)
    found = {
        (start, stop, Path(each.places[place].file).name, each.places[place].line, use)
        for each in launched.outcome().footprints.values()
        for start, stop, place, use in each.runs.tolist()
    }
    assert found == {(6, 262, "shift.hip", 4, Use.READ), (1002, 1258, "shift.hip", 5, Use.WRITE)}


@pytest.mark.parametrize(("size", "stores"), [(1024, 2), (1 << 20, 1)])
def test_in_a_large_array_the_stores_of_one_line_count_as_one(code, size, stores):
    launched, _ = run(code, "weave", (np.zeros(size, np.int32), np.zeros(size, np.int32)), 1, 64)
    one_line, two_lines = (each.places for each in launched.outcome().footprints.values())
    assert [place.line for place in one_line] == [10] * stores and [place.line for place in two_lines] == [11, 12]


def test_a_launch_lets_go_of_its_arrays_with_no_collection(code):
    x, y = np.ones(64, np.int16), np.ones(64, np.int16)
    gc.disable()
    try:
        code.launch("shift", x, y, 0, 0, grid=1, block=64)
        kept = weakref.ref(x), weakref.ref(y)
        del x, y
        assert [each() for each in kept] == [None, None]
    finally:
        gc.enable()
