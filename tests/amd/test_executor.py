"""Which launches the executor finishes, and which it leaves to the model. conftest.py compares the two."""

import os

import numpy as np
import pytest
from findings import summary

import chipless
from chipless import amd
from chipless.amd.host.arguments import IMAGE_ADDRESS, Binding
from chipless.amd.host.code import binary_of, run
from chipless.amd.host.launch import launch
from chipless.amd.model.addresses import loaded
from chipless.amd.model.executor import runner
from chipless.amd.model.executor.aftermath import Spans
from chipless.amd.model.geometry import Geometry

SOURCE = """
#include <hip/hip_runtime.h>
#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL shift(int* x, int* y, int last_to) {
    const int value = x[I];  // @read
    y[blockIdx.x == gridDim.x - 1 ? last_to + threadIdx.x : I] = value + 1;  // @write
}

KERNEL late_sum(float* x, float* total, int first) {
    if (blockIdx.x >= first) unsafeAtomicAdd(total + (x[I] > 100), x[I]);
}

KERNEL spare_waves(int* x, int* y, int used) {
    const int value = ((volatile int*)x)[blockIdx.x];  // @read
    if (threadIdx.x == 0) x[blockIdx.x] = value + 1;  // @write
    if (used) y[I] = value;
}

KERNEL spare_branches(int* x, int* y, int writers) {
    int value = ((volatile int*)x)[blockIdx.x * 32 + threadIdx.x % 32];  // @read
    if (value % 2 == 0) asm volatile("v_add_f32 %0, 0, %0" : "+v"(value));
    if (threadIdx.x < 32) x[blockIdx.x * 32 + threadIdx.x] = value + 2;  // @write
    if (threadIdx.x < writers) y[I] = 1;
}

KERNEL reverse(int* x, int* y, int wait) {
    __shared__ int tile[128];
    tile[threadIdx.x] = x[I];  // @write
    if (wait) __syncthreads();
    y[I] = tile[127 - threadIdx.x];  // @read
}

KERNEL through_scratch(int* x, int* y, int word) {
    __shared__ int cell;
    volatile int kept[2];
    if (threadIdx.x == 0) cell = x[blockIdx.x];
    __syncthreads();
    kept[0] = cell + 1, kept[1] = 7;
    __syncthreads();
    cell = kept[word];
    __syncthreads();
    y[I] = cell;
}
"""
GROUPS, BLOCK = 400, 128
SIZE = GROUPS * BLOCK


@pytest.fixture(scope="module", params=["gfx942", "gfx1250"])
def code(request, tmp_path_factory):
    (source := tmp_path_factory.mktemp("executor") / "kernels.hip").write_text(SOURCE)
    return amd.compile(source, request.param)


@pytest.fixture(autouse=True)
def four_workers(monkeypatch):
    monkeypatch.delenv("CHIPLESS_SHUFFLE", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4))
    monkeypatch.setattr(runner, "_SLICE", 50)


def launched(code, kernel, *arguments):
    """Whether the executor finished it, and its findings."""
    result, binding = run(code, kernel, arguments, GROUPS, BLOCK)
    return isinstance(result.memory, Spans), summary(binding.on_device.finish(result.outcome()))


@pytest.mark.parametrize("in_place", [False, True])
def test_workgroups_on_several_threads_give_every_result(code, in_place):
    x = np.arange(SIZE, dtype=np.int32)
    y = x if in_place else chipless.empty(SIZE, np.int32)
    assert launched(code, "shift", x, y, SIZE - BLOCK) == (True, [])
    np.testing.assert_array_equal(y, np.arange(SIZE) + 1)


def test_a_race_between_the_first_and_the_last_workgroup_is_found_on_any_thread(code):
    x, y = np.arange(SIZE, dtype=np.int32), np.zeros(SIZE, np.int32)
    assert launched(code, "shift", x, y, 0) == (False, [("global-race", "write", "write")])


@pytest.mark.parametrize("first", [0, GROUPS // 2])
def test_atomic_sums_of_floats_are_taken_in_order(code, first):
    x, total = np.random.default_rng(0).standard_normal(SIZE, np.float32), np.zeros(1, np.float32)
    is_native, findings = launched(code, "late_sum", x, total, first)
    assert (is_native, findings) == (True, [])
    assert total[0] == np.add.accumulate(x[first * BLOCK :])[-1]


@pytest.mark.parametrize(("used", "expected"), [(0, (True, [])), (1, (False, [("global-race", "write", "read")]))])
def test_a_load_that_races_counts_only_if_it_is_used(code, used, expected):
    is_native, findings = launched(code, "spare_waves", np.zeros(GROUPS, np.int32), np.zeros(SIZE, np.int32), used)
    assert (is_native, [(rule, *sorted(lines, reverse=True)) for rule, *lines in findings]) == expected


@pytest.mark.parametrize(("writers", "expected"), [(32, (True, [])), (BLOCK, (False, ["global-race"]))])
def test_a_load_that_races_may_choose_a_computation_unless_its_wave_then_writes(code, writers, expected):
    x, y = np.arange(SIZE, dtype=np.int32) + (1 << 30), np.zeros(SIZE, np.int32)
    is_native, findings = launched(code, "spare_branches", x, y, writers)
    assert (is_native, [rule for rule, *_ in findings]) == expected


@pytest.mark.parametrize("may_be_an_update", [True, False])
def test_each_word_of_scratch_keeps_its_own_origin(code, may_be_an_update):
    x, y = np.arange(GROUPS, dtype=np.int32), np.zeros(SIZE, np.int32)
    assert launched(code, "through_scratch", x, y, int(not may_be_an_update)) == (not may_be_an_update, [])
    np.testing.assert_array_equal(y, (x + 1).repeat(BLOCK) if may_be_an_update else 7)


def test_the_model_runs_everything_if_asked(code, monkeypatch):
    x, y = np.arange(SIZE, dtype=np.int32), np.zeros(SIZE, np.int32)
    assert launched(code, "reverse", x, y, 1) == (True, [])
    monkeypatch.setenv("CHIPLESS_PLANS", "never")
    assert launched(code, "reverse", x, y, 1) == (False, [])


@pytest.mark.parametrize("natively", [False, True])
def test_an_unchecked_launch_looks_for_no_race(code, natively):
    binary = binary_of(code)
    kernel, geometry = binary.kernels["spare_waves"], Geometry((1, 1, 1), (BLOCK, 1, 1), 0)
    binding = Binding(kernel, (np.zeros(1, np.int32), np.zeros(BLOCK, np.int32), 1), loaded(binary, IMAGE_ADDRESS))
    checked, unchecked = (
        launch(binary, kernel, geometry, binding.arguments, checked=each, natively=natively) for each in (True, False)
    )
    assert [each.rule for each in checked.report.findings] == ["amd/global-race"]
    assert (unchecked.report.findings, isinstance(unchecked.memory, Spans)) == ([], natively)
