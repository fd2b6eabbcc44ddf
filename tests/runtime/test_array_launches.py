"""`launch()` and `device.run` on the lasting device."""

import os
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chipless
from chipless import amd, ascend, tensix
from chipless.machine.storage import Footprint, Outcome, Use
from chipless.runtime.arena import Arena
from chipless.runtime.arrays import ArrayLaunch

GATHER = "void k({gm} uint64_t* table, {gm} int* x, {gm} int* y) {{ y[1] = (({gm} int*)table[0])[2]; }}"
COUNTER = """__device__ int calls = 40;
__device__ int* counter = &calls;
__global__ void count(int* out) { *out = ++*counter; }"""
WRITER = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    noc_async_read_page(0, TensorAccessor(tensor::source), get_write_ptr(0));
    noc_async_read_barrier();
    noc_async_write_page(get_arg_val<uint32_t>(0), TensorAccessor(tensor::result), get_write_ptr(0));
    noc_async_write_barrier();
}
"""


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 20)), max_size=6), st.booleans())
def test_writes_through_placed_slices_match_writes_through_the_slices_themselves(spans, copied):
    whole, expected = np.arange(64, dtype=np.uint8), np.arange(64, dtype=np.uint8)
    arena = Arena() if copied else None
    launch = ArrayLaunch([("slice", whole[start : start + size]) for start, size in spans], arena)
    if copied:
        launch.fill_arena()
    mapped = {place.storage.number: place.storage.map() for place in launch.placements}
    for (start, size), place in zip(spans, launch.placements, strict=True):
        expected[start : start + size] += 1
        mapped[place.storage.number][place.start : place.start + place.size] += 1
    assert np.array_equal(whole, np.arange(64))
    footprints = {
        number: Footprint.of(data, np.array([[0, data.size, 0, Use.WRITE]]), (chipless.Location(),))
        for number, data in mapped.items()
        if data.size
    }
    launch.finish(Outcome(chipless.Report(), footprints))
    assert np.array_equal(whole, expected)


@pytest.mark.parametrize("target", ["ascend", "amd"])
@pytest.mark.parametrize("size", [8, 1 << 20], ids=["on the heap", "mapped"])
def test_a_table_of_pointers_leads_to_the_launch_s_arrays_and_to_no_other(saved, target, size):
    def launch(*arrays):
        if target == "ascend":
            return ascend.load(saved("__global__ " + GATHER.format(gm="__gm__"))).launch(*arrays, check=False)
        code = amd.compile(saved("#include <stdint.h>\n__global__ " + GATHER.format(gm="")), "gfx942")
        return code.launch("k", *arrays, grid=1, block=1, check=False)

    x, other, y = np.arange(size, dtype=np.int32), np.arange(size, dtype=np.int32), np.zeros(8, np.int32)
    table = np.array([x[3:].ctypes.data], np.uint64)
    assert (launch(table, x, y).findings, y[1], table[0]) == ([], 5, x[3:].ctypes.data)
    assert [finding.kind for finding in launch(table, other, y).findings] == ["out-of-bounds"]


def test_a_device_variable_lasts_as_long_as_its_code_object(saved):
    def counted(code):
        code.launch("count", out := np.zeros(1, np.int32), grid=1, block=1)
        return out[0]

    code, again = amd.compile(saved(COUNTER), "gfx942"), amd.compile(saved(COUNTER), "gfx942")
    assert [counted(code), counted(code), counted(again)] == [41, 42, 41]
    assert amd.compare(code, again, "count", np.zeros(1, np.int32), grid=1, block=1).ok
    assert counted(code) == 43


def write_page(saved, device, result, page):
    program = tensix.Program(cores=[(0, 0)])
    program.circular_buffer(0, 1)
    bindings = {"source": device.to_tiles(np.full((32, 32), page + 1.0)), "result": result}
    program.reader(saved(WRITER), bindings=bindings, args=[page])
    return device.run(program, check=False)


@pytest.mark.parametrize("memory", ["dram", "l1"])
def test_reading_a_buffer_warns_until_runs_have_written_all_but_its_padding(saved, memory):
    device = tensix.Device("wormhole")
    result = device.empty_tiles((20, 40), memory=memory)
    write_page(saved, device, result, 0)
    with pytest.warns(chipless.KernelWarning, match=r"160 of the 800 elements .* first \[0, 32\]") as caught:
        assert np.isnan(result.numpy()).sum() == 160
    finding = caught[0].message.finding
    assert (finding.rule, finding.locations[0].file) == ("tensix/unwritten-output", __file__)
    write_page(saved, device, result, 1)
    assert np.array_equal(result.numpy(), np.broadcast_to([1] * 32 + [2] * 8, (20, 40)))


def test_what_a_stopped_run_did_not_write_is_no_second_finding(saved):
    device = tensix.Device("wormhole")
    result = device.empty_tiles((32, 32))
    assert [finding.kind for finding in write_page(saved, device, result, 500).findings] == ["out-of-bounds"]
    assert np.isnan(result.numpy()).all()


def test_after_a_fork_each_process_has_the_device_s_memory_to_itself():
    device, (wait, go) = tensix.Device("wormhole"), os.pipe()
    ones = device.to_tiles(np.ones((32, 32)))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # For forking with threads.
        child = os.fork()
    if not child:
        try:
            os.read(wait, 1)
            os._exit(int(device.to_tiles(np.full((32, 32), 3)).numpy().mean() + ones.numpy().mean()))
        finally:
            os._exit(1)
    twos = device.to_tiles(np.full((32, 32), 2))
    ones.free()
    os.write(go, b"!")
    assert (os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), twos.numpy().mean()) == (4, 2)
    os.close(wait), os.close(go)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(twos)
