"""Cores that signal each other through a word of GM."""

import numpy as np
import pytest
from findings import summary, under_shuffles

KERNEL = """
#define tile ((__ubuf__ int*)0)
enum Mistake { NONE, NEVER_WAITS, SIGNALS_EARLY, NEVER_RESETS, KEEPS_CACHE, SIGNALS_BY_COPY };

__aicore__ inline int look(__gm__ int* word, bool bypass, bool refresh) {
    if (bypass) return ld_dev(word, 0);  // @poll
    if (refresh) dcci(word, SINGLE_CACHE_LINE);
    return *(volatile __gm__ int*)word;  // @poll
}

__global__ __aicore__ void pass_on(__gm__ int* data, __gm__ int* flag, __gm__ int* out,
                                   int sender, bool bypass, int mistake) {
    for (int round = 0; round < 3; ++round) {
        const int count = mistake == NEVER_RESETS ? 1 : round + 1;
        if (block_idx == sender) {
            vector_dup(tile, round + 1, 1, 1, 1, 8, 8);
            pipe_barrier(PIPE_ALL);
            copy_ubuf_to_gm(data + 8 * round, tile, 0, 1, 1, 0, 0);  // @send
            if (mistake != SIGNALS_EARLY) pipe_barrier(PIPE_ALL);
            if (mistake == SIGNALS_BY_COPY) copy_ubuf_to_gm(flag, tile, 0, 1, 1, 0, 0);  // @copy
            else if (bypass) st_dev(count, flag, 0);  // @signal
            else *flag = count, dcci(flag, SINGLE_CACHE_LINE);  // @signal
        } else {
            while (look(flag, bypass, mistake != KEEPS_CACHE) < count && mistake != NEVER_WAITS) {}
            copy_gm_to_ubuf(tile, data + 8 * round, 0, 1, 1, 0, 0);  // @receive
            pipe_barrier(PIPE_ALL);
            copy_ubuf_to_gm(out + 24 * block_idx + 8 * round, tile, 0, 1, 1, 0, 0);
        }
        pipe_barrier(PIPE_ALL);
    }
}
"""
NONE, NEVER_WAITS, SIGNALS_EARLY, NEVER_RESETS, KEEPS_CACHE, SIGNALS_BY_COPY = range(6)
DATA_RACE, FLAG_RACE = ("core-race", {"send", "receive"}), ("core-race", {"signal", "poll"})

either_core_first = pytest.mark.parametrize("sender", [0, 2])


@pytest.fixture(scope="module")
def run(build):
    kernel = build(KERNEL)

    def launch(sender, bypass, mistake):
        data, flag, out = np.zeros(24, np.int32), np.zeros(8, np.int32), np.zeros((3, 3, 8), np.int32)
        report = kernel.launch(data, flag, out, sender, bypass, mistake, blocks=3, check=False)
        return [(rule, set(places)) for rule, *places in summary(report)], out

    return launch


@either_core_first
@pytest.mark.parametrize("bypass", [False, True])
def test_a_core_that_waits_for_a_word_may_read_what_came_before_it(run, sender, bypass):
    found, out = run(sender, bypass, NONE)
    assert found == [] and (out[1] == [[1], [2], [3]]).all()


@either_core_first
@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        (NEVER_WAITS, [DATA_RACE, FLAG_RACE]),
        (SIGNALS_EARLY, [DATA_RACE]),
        (NEVER_RESETS, [DATA_RACE]),
    ],
)
def test_a_word_orders_only_what_was_finished_and_waited_for(run, sender, mistake, expected):
    found, _ = run(sender, False, mistake)
    assert len(found) == len(expected) and all(each in found for each in expected)


@either_core_first
def test_a_spin_on_the_cache_is_told_to_refresh_it(run, sender):
    assert run(sender, False, KEEPS_CACHE)[0] == [("stale-cache", {"poll", "signal"})]


@either_core_first
def test_a_copy_may_write_the_word(run, sender):
    found, out = run(sender, True, SIGNALS_BY_COPY)
    assert found == [] and (out[1] == [[1], [2], [3]]).all()


BY_COPIES = r"""
#include "kernel_operator.h"
using namespace AscendC;
enum Way { BARRIER, EVENTS, COUNTER };
__global__ __aicore__ void kernel(__gm__ int* slots_, __gm__ int* data_, __gm__ int* out_, int way, int mistake) {
    TPipe pipe;
    GlobalTensor<int> slots, data, out;
    slots.SetGlobalBuffer(slots_), data.SetGlobalBuffer(data_), out.SetGlobalBuffer(out_);
    const LocalTensor<int> tile(TPosition::VECCALC, 0, 256), copy(TPosition::VECCALC, 1024, 256);
    const int own = GetBlockIdx(), cores = GetBlockNum(), next = (own + 1) % cores;
    for (int round = 0; round < 2; ++round) {
        Duplicate(tile, 10 * round + own, 256), Duplicate(copy, 1, 256);
        PipeBarrier<PIPE_ALL>();
        const auto send = [&] { DataCopy(data[(round * cores + own) * 256], tile, 256); };  // @send
        if (mistake != 1) send(), PipeBarrier<PIPE_ALL>();
        if (way == BARRIER) SyncAll(slots, copy);
        if (way == EVENTS) IBSet(slots, copy, own, 0), IBWait(slots, copy, next, 0);
        if (way == COUNTER) SetAtomicAdd<int>(), DataCopy(slots, copy, 8), SetAtomicNone();  // @signal
        for (int looks = 0; way == COUNTER; ++looks) {
            PipeBarrier<PIPE_ALL>();
            DataCopy(copy, slots, 8);  // @poll
            PipeBarrier<PIPE_ALL>();
            const int count = copy.GetValue(0);
            if (mistake == 2 ? looks == 9 : count >= cores * (round + 1) - (mistake == 3)) break;
        }
        if (mistake == 1) send();
        PipeBarrier<PIPE_ALL>();
        DataCopy(tile, data[(round * cores + next) * 256], 256);  // @receive
        PipeBarrier<PIPE_ALL>();
        DataCopy(out[(round * cores + own) * 256], tile, 256);
        PipeBarrier<PIPE_ALL>();
        if (way == COUNTER && mistake) return;
    }
}
"""
BARRIER, EVENTS, COUNTER = range(3)


@pytest.fixture(scope="module")
def exchange(build, headers):
    kernel = build(BY_COPIES, include=headers)

    def launch(way, mistake=0):
        data, out = np.zeros((2, 2, 3, 256), np.int32)
        report = kernel.launch(np.zeros(256, np.int32), data, out, way, mistake, blocks=3, check=False)
        return [(rule, set(places)) for rule, *places in summary(report)], out[..., 0].tolist()

    return launch


@pytest.mark.parametrize("way", [BARRIER, EVENTS, COUNTER])
def test_cores_that_poll_through_copies_are_in_order_whichever_runs_first(exchange, way):
    for result in under_shuffles(lambda: exchange(way), 2):
        assert result == ([], [[1, 2, 0], [11, 12, 10]])


@pytest.mark.parametrize(("way", "mistake"), [(BARRIER, 1), (EVENTS, 1), (COUNTER, 1), (COUNTER, 3)])
def test_data_that_follows_its_signal_or_a_count_that_is_one_short_is_a_race(exchange, way, mistake):
    assert DATA_RACE in exchange(way, mistake)[0]


def test_a_loop_that_copies_a_word_a_fixed_number_of_times_waits_for_nothing(exchange):
    assert FLAG_RACE in exchange(COUNTER, 2)[0]


BARRIER = """
__global__ __aicore__ void meet(__gm__ int* counts, __gm__ int* data, int awaited) {
    __ubuf__ int ones[64];
    vector_dup(ones, 1, 1, 1, 1, 8, 8);
    pipe_barrier(PIPE_ALL);
    if (block_idx < 2) {
        copy_ubuf_to_gm(data + 16 * block_idx, ones, 0, 1, 1, 0, 0);  // @send
        pipe_barrier(PIPE_ALL);
        set_atomic_s32(), set_atomic_add();
        copy_ubuf_to_gm(counts, ones, 0, 3, 1, 0, 15);
        set_atomic_none();
    } else {
        __gm__ int* count = counts + 128 * (block_idx - 2);
        do dcci(count, SINGLE_CACHE_LINE);
        while (*count < awaited);
        copy_gm_to_ubuf(ones, data, 0, 1, 4, 0, 0);  // @receive
    }
}
"""


@pytest.mark.parametrize(("awaited", "found"), [(2, []), (1, [("core-race", "receive", "send")])])
def test_one_atomic_copy_counts_an_arrival_for_each_waiting_core(build, awaited, found):
    kernel = build(BARRIER, auto_sync=True)
    report = kernel.launch(np.zeros(384, np.int32), np.zeros(32, np.int32), awaited, blocks=5, check=False)
    assert summary(report) == found
