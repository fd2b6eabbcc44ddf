"""advise=True names the synchronisation that can go, and only that."""

import numpy as np
import pytest
import race_oracles

from chipless import amd, ascend, tensix
from chipless.report import patches

ASCEND = """
extern "C" __global__ __aicore__ void k(__gm__ float* x, __gm__ float* out) {
    for (int round = 0; round < 4; ++round) {
        __ubuf__ float* tile = (__ubuf__ float*)0 + 4096 * round;
        copy_gm_to_ubuf(tile, x + 4096 * round, 0, 1, 512, 0, 0);
        pipe_barrier(PIPE_ALL);
        vadds(tile, tile, 1.0f, 64, 1, 1, 8, 8);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
        set_flag(PIPE_V, PIPE_MTE3, EVENT_ID1);
        wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID1);
        copy_ubuf_to_gm(out + 4096 * round, tile, 0, 1, 512, 0, 0);
        if (round > 9) pipe_barrier(PIPE_V);
    }
}
"""
TENSIX = """#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const uint32_t place = get_write_ptr(0);
    for (uint32_t tile = 0; tile < 2; ++tile) {
        noc_async_read_page(tile, TensorAccessor(tensor::x), place);
        noc_async_read_barrier();
        noc_async_write_page(tile, TensorAccessor(tensor::out), place);
        noc_async_write_barrier();
    }
    noc_async_read_barrier();
    noc_async_write_barrier();
}
"""


def told(report):
    return [(each.rule, [place.line for place in each.locations]) for each in report.advice]


def follow(source, report):
    source.write_text(patches.edited(source.read_text(), [edit for each in report.advice for edit in each.edits]))


def test_of_two_flags_that_do_the_same_only_one_may_go_and_a_wide_barrier_is_narrowed(tmp_path):
    def launch(**options):
        x, out = np.arange(4 * 4096, dtype=np.float32), np.zeros(4 * 4096, np.float32)
        report = ascend.load(source).launch(x, out, check="strict", **options)
        np.testing.assert_array_equal(out, x + 1)
        return report

    (source := tmp_path / "k.cpp").write_text(ASCEND)
    report = launch(advise=True)
    assert told(report) == [("ascend/wide-sync", [6]), ("ascend/spare-sync", [8, 9])]
    follow(source, report)
    assert race_oracles.on_ascend(launch) == {}
    after = launch(advise=True)
    assert "PIPE_ALL" not in source.read_text()
    assert after.advice == []
    savings = [each.fix.partition("estimated ")[2].split() for each in report.advice]
    saved = report.timing.microseconds - after.timing.microseconds
    assert sum(float(each[0]) for each in savings if each) == pytest.approx(saved, rel=0.02)


def test_a_barrier_is_not_spare_just_because_another_is_missing(tmp_path):
    """All missing barriers on the vector pipe make one finding, which names only the first."""
    (source := tmp_path / "k.cpp").write_text("""extern "C" __global__ __aicore__ void k() {
        __ubuf__ float* tile = (__ubuf__ float*)0;
        vector_dup(tile, 1.0f, 1, 1, 1, 8, 8);
        vadds(tile, tile, 1.0f, 1, 1, 1, 8, 8);
        pipe_barrier(PIPE_V);
        vmuls(tile, tile, 2.0f, 1, 1, 1, 8, 8);
    }""")
    kernel = ascend.load(source)
    assert kernel.launch(check=False, advise=True).advice == []
    assert list(race_oracles.on_ascend(lambda: kernel.launch(check=False)).values()) == [("k.cpp:3", "k.cpp:4")]


def test_a_tensix_barrier_may_be_spare_and_another_needed_in_its_place(tmp_path):
    def launch(check="strict", **options):
        device, program = tensix.Device(), tensix.Program()
        x, out = np.arange(64 * 32).reshape(64, 32) % 100, device.empty_tiles((64, 32))
        program.circular_buffer(0, 1)
        program.reader(source, bindings={"x": device.to_tiles(x), "out": out})
        report = device.run(program, check=check, **options)
        np.testing.assert_array_equal(out.numpy(), x)
        return report

    (source := tmp_path / "k.cpp").write_text(TENSIX)
    report = launch(advise=True)
    assert told(report) == [("tensix/wide-sync", [8]), ("tensix/spare-sync", [10])]
    follow(source, report)
    assert "noc_async_writes_flushed();" in source.read_text()
    assert (launch().findings, race_oracles.on_tensix(launch)) == ([], {})
    source.write_text(source.read_text().replace("noc_async_writes_flushed();", ""))
    assert ("k.cpp:7", "k.cpp:5") in race_oracles.on_tensix(lambda: launch(check=False)).values()


@pytest.mark.parametrize("chip", ["gfx942", "gfx1250"])
@pytest.mark.parametrize(("other", "lines"), [("x[t]", [[4]]), ("((volatile int*)x)[127 - t]", [])])
def test_a_barrier_between_volatile_accesses_is_not_called_spare(tmp_path, chip, other, lines):
    (source := tmp_path / "k.hip").write_text(f"""extern "C" __global__ void k(int* x, int* out) {{
        const int t = threadIdx.x;
        ((volatile int*)x)[t] = 7 * t;
        __syncthreads();
        out[t] = {other};
    }}""")
    x, out = np.zeros((2, 128), np.int32).copy()
    report = amd.compile(source, chip).launch("k", x, out, grid=1, block=128, advise=True)
    assert [places for _, places in told(report)] == lines
    source.write_text(source.read_text().replace("volatile", "").replace("__syncthreads();", ""))
    code = amd.compile(source, chip)
    races = race_oracles.on_amd(lambda: code.launch("k", x, out, grid=1, block=128, check=False))
    assert bool(races) != bool(lines), "the barrier is spare exactly if the oracle finds no race without it"


def test_a_barrier_between_the_lanes_of_one_wave_is_not_called_spare(tmp_path):
    (source := tmp_path / "k.hip").write_text("""extern "C" __global__ void k(int* x) {
        __shared__ int seen[32];
        seen[threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = seen[31 - threadIdx.x];
        __syncthreads();
    }""")
    report = amd.compile(source, "gfx942").launch("k", np.arange(32, dtype=np.int32), grid=1, block=32, advise=True)
    assert [each.locations[0].line for each in report.advice] == [6]
