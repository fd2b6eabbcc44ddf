"""Which orders the NoC keeps, and how threads signal."""

import re
from pathlib import Path

import numpy as np
import pytest
from findings import summary

from chipless import tensix

SOURCE = Path(__file__).with_name("ordering.cpp")
CASES = re.findall(r"\w+", re.search(r"enum Case \{(.*?)\}", SOURCE.read_text(), re.S)[1])
CORES = [(3, 1), (2, 1), (1, 0)]


@pytest.fixture(scope="module")
def run():
    def launch(case, cores=CORES, chip="wormhole", **options):
        device, program = tensix.Device(chip), tensix.Program(cores)
        program.circular_buffer(0, pages=1), program.semaphore(0), program.semaphore(0)
        program.circular_buffer(1, 3, page_size=64), program.circular_buffer(2, 1), program.semaphore(cores=CORES[2:])
        places, scratch = [device.physical(core) for core in CORES], device.to_pages(np.zeros(16, np.uint32))
        program.reader(SOURCE, args=lambda core: [CASES.index(case), CORES.index(core), scratch.address, *places])
        return device.run(program, check=False, **options)

    return launch


@pytest.mark.parametrize("cores", [CORES, CORES[::-1]], ids=["sender first", "receiver first"])
@pytest.mark.parametrize(
    "case",
    [
        *("PLAIN_FLAG", "INLINE_FLAG", "FLAG_INSIDE_DATA", "SPIN", "BARRIER_THEN_OTHER_NOC", "THROUGH_DRAM", "CREDITS"),
        *("TRANSACTIONS", "LONG_SCAN", "WRAPPED_MULTICAST", "SET_CREATED_ELSEWHERE", "RESET_IN_TIME", "ACKNOWLEDGED"),
        *("POSTED", "TAGGED_WRITES", "CLOSED_LINK", "LOOK_AFTER_WAIT", "TRANSLATED", "DIVIDE", "TEST_BEFORE_WRITE"),
    ],
)
def test_a_legal_order_raises_no_alarm_whichever_core_runs_first(run, case, cores):
    assert run(case, cores).findings == []


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("FLUSH_THEN_OTHER_NOC", ("write-not-landed", "use", "send")),
        ("FLAG_TO_A_THIRD_CORE", ("write-not-landed", "fetch", "send")),
        ("DRAM_FLUSHED_ONLY", ("write-not-landed", "fetch", "send")),
        ("READ_BACK", ("assumed-order", "fetch", "send")),
        ("CREDITS_ONE_SHORT", ("race", "use", "send")),
        ("WRONG_TRANSACTION", ("read-not-awaited", "use", "fetch")),
        ("SCALAR_BEFORE_BARRIER", ("read-not-awaited", "volatile", "fetch")),
        ("TWO_WRITERS", ("race", "send", "send")),
        ("SPIN_FOR_EVER", ("deadlock", "spin")),
        ("POLLED_RING", ("deadlock", "poll")),
        ("LOGICAL_SIGNAL", ("deadlock", "wait", "stray")),
        ("LATE_RESET", ("race", "wait", "go", "reset")),
        ("SET_UNCREATED", ("semaphore-undeclared", "set")),
        ("PUSH_PAST_THE_END", ("cb-wrap", "push")),
        ("NULL_STORE", ("l1-out-of-bounds", "null")),
        ("UNSET_BRANCH", ("uninitialized-decision", "branch", "branch")),
        ("ODD_ADDRESS", ("scalar-misaligned", "odd")),
        ("ANSWERED", ("unacknowledged-at-exit", "ask")),
        ("POSTED_WRONG_FLUSH", ("source-overwritten", "fill", "post")),
        ("WRONG_WRITE_TAG", ("source-overwritten", "change", "send")),
        ("LINK_LEFT_OPEN", ("open-link", "link")),
        ("READ_INSIDE_LINK", ("open-link", "fetch", "link")),
        ("LOOK_ONCE", ("unordered-look", "look", "raise")),
        ("ATOMIC_ADD", ("unsupported", "atomic")),
        ("FAILED_ASSERT", ("crash", "assert")),
    ],
)
def test_each_mistake_is_found_once_at_its_lines(run, case, expected):
    assert summary(run(case)) == [expected]


@pytest.mark.parametrize(
    ("case", "expected"), [("SPIN", [("stale-cache", "stale")]), ("SPIN_INVALIDATING", []), ("ATOMIC_ADD", [])]
)
def test_a_blackhole_has_a_cache_of_l1_and_atomics(run, case, expected):
    assert summary(run(case, chip="blackhole")) == expected


def test_an_endless_loop_is_stopped_and_the_next_run_works(run):
    assert summary(run("LOOP", timeout=0.5)) == [("timeout", "loop")]
    assert run("PLAIN_FLAG").ok


def test_watch_keeps_what_a_line_wrote(run):
    line = f"ordering.cpp:{SOURCE.read_text().partition('@fill')[0].count(chr(10)) + 1}"
    writes = run("PLAIN_FLAG", watch=[line]).watched[line]
    assert [(write.core, write.values.item()) for write in writes] == [("core (3, 1)", value) for value in range(1, 17)]


ROUNDS = """
#include "dataflow_api.h"
const uint32_t omitted = get_arg_val<uint32_t>(0), ready = get_semaphore(0), valid = get_semaphore(1);
enum { NOTHING, PUSH, RESET, SIGNAL };
volatile uint32_t* word(uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); }
uint64_t peer(uint32_t address) { return get_noc_addr(get_arg_val<uint32_t>(1), get_arg_val<uint32_t>(2), address); }
void produce() {
    cb_reserve_back(0, 1);  // @reserve
    if (omitted != PUSH) cb_push_back(0, 1);
    cb_reserve_back(1, 1), cb_push_back(1, 1);  // @full
}
void consume() {
    cb_wait_front(0, 1), cb_pop_front(0, 1);  // @starved
    cb_wait_front(1, 1), cb_pop_front(1, 1);
}
void lead() {
    noc_semaphore_wait(word(ready), 1);  // @lead
    if (omitted != RESET) noc_semaphore_set(word(ready), 0);
    if (omitted != SIGNAL) noc_inline_dw_write(peer(valid), 1);  // @signal
}
void follow() {
    noc_semaphore_set(word(valid), 0), noc_semaphore_inc(peer(ready), 1);  // @clear
    noc_semaphore_wait(word(valid), 1);  // @follow
}
void kernel_main() {
    const bool right = get_absolute_logical_x();
    for (int round = 0; round < 3; ++round) ROUND;
    noc_async_full_barrier();
}
"""


@pytest.mark.parametrize(
    ("omitted", "expected", "fix"),
    [
        (0, [], None),
        (1, [("deadlock", "starved", "reserve", "full")], "call cb_push_back(0, n) after"),
        (2, [("race", "follow", "signal", "clear", "starved")], "Reset each"),
        (3, [("deadlock", "follow", "lead", "starved")], "signal it once for each wait, at physical (2, 1)"),
    ],
    ids=["nothing", "push", "reset", "signal"],
)
def test_a_deadlock_starts_from_the_wait_that_the_omitted_call_starves(saved, omitted, expected, fix):
    device, program = tensix.Device(), tensix.Program([(0, 0), (1, 0)])
    program.circular_buffer(0, pages=1), program.circular_buffer(1, pages=1), program.semaphore(0), program.semaphore(0)

    def args(core):
        return [omitted, device.physical((1 - core[0], 0))]

    program.reader(saved(ROUNDS), args=args, defines={"ROUND": "(right ? follow() : lead()), produce()"})
    program.writer(saved(ROUNDS), args=args, defines={"ROUND": "consume()"})
    report = device.run(program, check=False)
    assert summary(report) == expected, str(report)
    assert all(fix in finding.fix for finding in report.findings)


UNRESERVED = """
#include "dataflow_api.h"
void kernel_main() {
    for (uint32_t page = 0; page < get_arg_val<uint32_t>(0); ++page) {
#if PRODUCER
        if (get_arg_val<uint32_t>(1)) cb_reserve_back(0, 1);
        *reinterpret_cast<uint32_t*>(get_write_ptr(0)) = page;
        cb_push_back(0, 1);  // @push
#else
        cb_wait_front(0, 1);
        [[maybe_unused]] const uint32_t seen = *reinterpret_cast<uint32_t*>(get_read_ptr(0));
        cb_pop_front(0, 1);
#endif
    }
}
"""


@pytest.mark.parametrize(("reserves", "expected"), [(1, []), (0, [("cb-no-reserve", "push")])])
def test_a_missing_reserve_is_one_finding_though_only_some_cores_lap(saved, reserves, expected):
    program = tensix.Program([(0, 0), (1, 0)])
    program.circular_buffer(0, pages=2)
    for add, producer in ((program.reader, 1), (program.writer, 0)):
        add(saved(UNRESERVED), args=lambda core: [1 if core[0] else 4, reserves], defines={"PRODUCER": producer})
    assert summary(tensix.Device().run(program, check=False)) == expected


def test_a_cycle_offers_the_fix_for_each_of_its_waits(saved):
    source = """
    #include "dataflow_api.h"
    void kernel_main() { cb_reserve_back(1 - AWAITED, 1), cb_wait_front(AWAITED, 1), cb_push_back(1 - AWAITED, 1); }"""
    program = tensix.Program([(0, 0)])
    program.circular_buffer(0, pages=1), program.circular_buffer(1, pages=1)
    program.reader(saved(source), defines={"AWAITED": 0}), program.writer(saved(source), defines={"AWAITED": 1})
    (finding,) = tensix.Device().run(program, check=False).findings
    assert re.findall(r"pages to circular buffer (\d)", finding.fix) == ["0", "1"]


FULL = """
#include "dataflow_api.h"
void kernel_main() {
    const bool pops = get_arg_val<uint32_t>(0), needs_other_first = get_arg_val<uint32_t>(1);
#if PRODUCER
    cb_reserve_back(1, 1);
    for (int page = 0; page < 4; ++page) cb_reserve_back(0, 1), cb_push_back(0, 1);
    cb_push_back(1, 1);
#else
    if (needs_other_first) cb_wait_front(1, 1);
    for (int page = 0; page < 4; ++page) cb_wait_front(0, 1), cb_pop_front(0, pops);
    cb_wait_front(1, 1);
#endif
}
"""


@pytest.mark.parametrize(
    ("pops", "advice", "never"), [(0, "call cb_pop_front(0", "more pages"), (1, "more pages", "call")]
)
def test_more_pages_are_advised_only_where_they_hide_no_missing_pop(saved, pops, advice, never):
    program = tensix.Program([(0, 0)])
    program.circular_buffer(0, pages=2), program.circular_buffer(1, pages=1)
    for add, producer in ((program.reader, 1), (program.writer, 0)):
        add(saved(FULL), args=[pops, pops], defines={"PRODUCER": producer})
    (finding,) = tensix.Device().run(program, check=False).findings
    assert advice in finding.fix and never not in finding.fix


COUNTS = """
#include "api/dataflow/noc_semaphore.h"
void kernel_main() {
    Semaphore<> tokens(0);
    const bool gives = get_arg_val<uint32_t>(0), counts = get_arg_val<uint32_t>(1);
    for (uint32_t turn = 1; turn <= 3; ++turn) {
        if (gives) tokens.up(1);
        else counts ? tokens.down(1) : tokens.wait_min(turn);
    }
}
"""


@pytest.mark.parametrize(("counts_down", "expected"), [(0, []), (1, ["tensix/race"])])
def test_a_local_up_is_not_atomic(saved, counts_down, expected):
    program = tensix.Program()
    program.semaphore()
    program.reader(saved(COUNTS), args=[1, counts_down]), program.writer(saved(COUNTS), args=[0, counts_down])
    assert [finding.rule for finding in tensix.Device().run(program, check=False).findings] == expected


def test_a_short_read_past_a_buffer_only_warns_unless_those_bytes_are_used(run):
    assert summary(run("MARGIN")) == [("dram-over-read", "over")]
    assert set(summary(run("MARGIN_USED"))) == {
        ("dram-over-read", "over"),
        ("uninitialized-decision", "margin", "over"),
    }
    assert not run("FAR_PAST_THE_END").ok
