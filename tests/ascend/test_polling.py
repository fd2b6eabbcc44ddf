"""Cores that signal each other through a word of GM."""

import numpy as np
import pytest
from findings import summary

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
    assert run(sender, False, mistake)[0] == expected


@either_core_first
def test_a_spin_on_the_cache_is_still_a_race(run, sender):
    assert FLAG_RACE in run(sender, False, KEEPS_CACHE)[0]


@either_core_first
def test_a_word_that_a_copy_writes_is_refused_by_name(run, sender):
    assert ("unsupported", {"copy", "poll"}) in run(sender, True, SIGNALS_BY_COPY)[0]
