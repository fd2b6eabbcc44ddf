"""A race is found, and correct signalling is silent, in whatever order the waves run."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from amd import interleavings, test_checks, test_examples
from findings import labels

import chipless
from chipless import amd
from chipless.amd.chips import CHIPS
from chipless.amd.host.code import binary_of
from chipless.amd.isa.control_flow import reachable
from chipless.amd.isa.locations import disassembled
from chipless.amd.model import setup
from chipless.machine import shuffle, watchdog

# Set CHIPLESS_SHUFFLES=20 and CHIPLESS_RANDOM_PROGRAMS=2000 for the long run.
SHUFFLES = int(os.environ.get("CHIPLESS_SHUFFLES", "1"))
RANDOM_PROGRAMS = int(os.environ.get("CHIPLESS_RANDOM_PROGRAMS", "30"))
EACH_SIDE_IS_LUCKY_WHEN_SLOW = 2056
USUAL, SHUFFLED = slice(1), slice(1, None)
each_chip = pytest.mark.parametrize("chip", CHIPS)

# The workgroups, the values of `which`, the memory, and words of the report.
RACES = {
    "all_but_one_sender": (40, (17,), "global", "workgroup 17, wave 0"),
    "one_flag_for_two": (3, (0, 2), "global", "count every sender, or give each a flag of its own"),
    "either_wave_of_a_group": (1, (2,), "lds", "count every sender"),
    "spin_that_counts": (3, (0,), "global", "in no fixed order"),
    "one_tile_of_many": (60, (17,), "global", "workgroup 53"),
    "flag_of_another": (3, (0, 2), "global", "in no fixed order"),
    "lock_gives_no_turn": (2, (0, 1), "global", "in no fixed order"),
    "look_without_waiting": (2, (0, 1), "global", "in no fixed order"),
    "read_then_look_for_a_claim": (2, (0, 1, 2, 3), "global", "in no fixed order"),
    "look_without_a_fence": (2, (0, 1), "global", "then call __threadfence()"),
    "test_then_set": (2, (0,), "global", "one update is lost"),
    "fence_of_another_wave": (2, (0,), "global", "the write with __threadfence()"),
    "write_back_not_awaited": (2, (0,), "global", "so that its write-back has finished"),
    "one_reader_is_not_awaited": (6, (1,), "global", "workgroup 1"),
    "reader_of_equal_writes": (3, (2,), "global", "workgroup 2"),
    "equal_to_the_last_write": (2, (0, 1), "global", "in no fixed order"),
    "equal_write_after_a_read": (2, (0, 1), "global", "in no fixed order"),
    "equal_to_an_atomic_sum": (2, (0, 1), "global", "in no fixed order"),
    "branch_on_what_is_unwritten": (1, (0, 2), "lds", "no barrier between"),
    "relay_of_what_is_unwritten": (1, (0, 2), "lds", "no barrier between"),
}
IDIOMS = [
    *("spin_lock", "ticket_lock", "lock_that_counts_its_tries", "swap_loop", "last_group_done", "work_queue"),
    *("scan_with_grid_barriers", "decoupled_look_back", "parts_take_turns", "ring_of_two_slots"),
    *("either_of_two_relays", "flags_of_one_byte"),
]
OTHER_BUGS = [name for name, (_, finding, *_) in test_checks.BUGS.items() if SHUFFLES > 1 or "race" in finding]


@functools.cache
def built(chip, fixed):
    return amd.compile(Path(__file__).with_name("signalling.hip"), chip, defines={"FIXED": int(fixed)})


def run(chip, kernel, grid, which=0, *, fixed=True, block=256):
    x, out, words = np.arange(4096, dtype=np.int32), chipless.empty(8192, np.int32), np.zeros(4096, np.int32)
    return built(chip, fixed).launch(kernel, x, out, words, which, grid=grid, block=block, check=False), out


def verdict(report):
    return {finding.rule for finding in report.findings}


@pytest.fixture
def orders(monkeypatch, request):
    """A loop over this runs once in the usual order, and then once for each shuffle. The short run may skip one."""

    def seeds(short=slice(None)):
        every = ["", *(f"{request.node.name} {number}" for number in range(SHUFFLES))]
        for seed in every[short] if SHUFFLES == 1 else every:
            monkeypatch.setenv(shuffle.VARIABLE, seed)
            yield seed

    return seeds


def some_chips(names):
    """The long run takes each on both chips, and the short one on either in turn."""
    return [
        (chip, name)
        for number, name in enumerate(names)
        for turn, chip in enumerate(CHIPS)
        if SHUFFLES > 1 or number % 2 == turn
    ]


@pytest.mark.parametrize(("chip", "kernel"), some_chips(RACES))
def test_a_race_that_some_order_hides_is_found_in_every_order(chip, kernel, orders):
    grid, whiches, memory, words = RACES[kernel]
    for which, _ in ((which, order) for which in whiches for order in orders()):
        report, _ = run(chip, kernel, grid, which, fixed=False)
        assert verdict(report) == {f"amd/{memory}-race"}
        assert {label for finding in report.findings for label in labels(finding)} <= {"read", "write", "update"}
        assert words in str(report)


@pytest.mark.parametrize(("chip", "kernel"), some_chips(RACES))
def test_its_fixed_twin_is_silent_in_every_order(chip, kernel, orders):
    grid, whiches, *_ = RACES[kernel]
    for _ in orders(SHUFFLED):
        report, out = run(chip, kernel, grid, whiches[-1])
        assert (report.findings, out[0]) == ([], 7)


@pytest.mark.parametrize(("chip", "kernel"), some_chips(IDIOMS))
def test_a_correct_idiom_is_silent_in_every_order(chip, kernel, orders):
    for _ in orders(USUAL):
        report, out = run(chip, kernel, 4)
        assert (report.findings, out[0]) == ([], sum(range(4)))


@pytest.mark.parametrize("seed", [*range(RANDOM_PROGRAMS), EACH_SIDE_IS_LUCKY_WHEN_SLOW])
def test_a_random_program_has_a_race_just_when_some_interleaving_has(seed, monkeypatch):
    actors, chip = interleavings.program(seed), list(CHIPS)[seed % 2]
    steps = np.zeros((4, 32, 4), np.int32)
    for actor, own in enumerate(actors):
        steps[actor, : len(own), :3] = np.reshape(own, (-1, 3))
    waves = (1, 2, 4)[seed % 3]
    monkeypatch.setenv(shuffle.VARIABLE, str(seed) * (seed % 5 < 2))
    arrays = np.zeros(4, np.int32), np.zeros(2, np.int32), np.zeros(5, np.int32)
    report = built(chip, True).launch(
        "interpret", steps, *arrays, grid=4 // waves, block=waves * CHIPS[chip].lanes, check=False
    )
    assert verdict(report) == ({"amd/global-race"} if interleavings.has_race(actors) else set())


def test_what_goes_wrong_in_different_orders_is_all_reported(orders):
    for _ in orders():
        assert verdict(run("gfx942", "count_that_may_be_missed", 3)[0]) == {"amd/deadlock", "amd/global-race"}


def test_a_race_that_needs_a_slow_wave_names_it():
    (finding,) = run("gfx942", "all_but_one_sender", 40, 17, fixed=False)[0].findings
    assert finding.message.endswith("It shows when workgroup 17, wave 0 is slow")


@pytest.mark.parametrize(("chip", "kernel"), some_chips(OTHER_BUGS))
def test_no_order_changes_the_verdict_on_another_bug_or_on_its_twin(chip, kernel, orders):
    grid, finding, _, expected = test_checks.BUGS[kernel]
    for _ in orders(SHUFFLED):
        rules = verdict(test_checks.run(chip, kernel, fixed=False, grid=grid)[0])
        assert [rule.partition("/")[2] for rule in rules] == finding.split()[:1]
        report, out = test_checks.run(
            chip, kernel, fixed=True, grid=grid, want_flag=isinstance(expected, test_checks.Flag)
        )
        assert (report.findings, list(out[: len(expected)])) == ([], list(expected))


def test_no_order_changes_the_verdict_on_an_example(orders):
    example = test_examples.EXAMPLE
    forms = [*example["sound_forms"]().values(), *map(example["assembled"], example["DEFECTS"])]
    expected = [set()] * 3 + [{"amd/undefined-register"}, {"amd/forwarding-hazard"}, {"amd/accum-offset"}]
    for _ in orders(SHUFFLED):
        assert [verdict(example["run"](code, k=32)[0]) for code in forms] == expected


@pytest.fixture
def small_batches(monkeypatch):
    """Two workgroups of 256 run at once, or four if they wait for each other."""
    monkeypatch.setattr(setup, "_BATCH", (512, 1 << 20))
    monkeypatch.setattr(setup, "LARGE_BATCH", (1024, 1 << 20))


@pytest.mark.parametrize("kernel", ["last_group_done", "decoupled_look_back", "parts_take_turns"])
def test_workgroups_may_wait_for_earlier_ones_where_not_all_are_resident(kernel, orders, small_batches):
    for _ in orders(SHUFFLED):
        report, out = run("gfx942", kernel, 5)
        assert (report.findings, out[0]) == ([], sum(range(5)))


@pytest.mark.parametrize("kernel", ["look_without_a_fence", "all_but_one_sender"])
def test_a_race_is_found_between_workgroups_that_do_not_run_at_once(kernel, orders, small_batches):
    for _ in orders():
        assert verdict(run("gfx942", kernel, 4, 2, fixed=False)[0]) == {"amd/global-race"}


def test_a_shuffle_changes_the_order_of_workgroups_of_waves_and_of_lanes(monkeypatch, small_batches):
    def tickets(seed):
        monkeypatch.setenv(shuffle.VARIABLE, seed)
        report, out = run("gfx942", "take_tickets", 8)
        assert (report.findings, sorted(out[:2048])) == ([], list(range(2048)))
        return out[:2048].reshape(8, 4, 64)

    assert tickets("").ravel().tolist() == list(range(2048))
    shuffled = tickets("1")
    np.testing.assert_array_equal(tickets("1"), shuffled)
    assert (tickets("2") != shuffled).any()
    batches, waves = shuffled.min(axis=(1, 2)) // 512, shuffled.min(axis=2)
    assert all((np.diff(each) < 0).any() for each in (batches, waves, shuffled))


@each_chip
def test_many_workgroups_pass_their_data_through_one_counter(chip):
    report, out = run(chip, "all_but_one_sender", 4000, 1234, block=64)
    assert (report.findings, out[0]) == ([], 7)
    assert verdict(run(chip, "all_but_one_sender", 4000, 1234, block=64, fixed=False)[0]) == {"amd/global-race"}


def test_a_release_keeps_the_wait_for_its_write_back_when_nothing_else_is_in_flight(tmp_path):
    (source := tmp_path / "données 算子.hip").write_text("""
        __global__ void k(int* words) {
            int seen = __hip_atomic_load(words, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
            __hip_atomic_store(words + 1, seen, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
        }""")
    binary = binary_of(amd.compile(source, "gfx942"))
    code = [disassembled(binary, address) for address in reachable(binary, *binary.kernels.values()).instructions]
    assert code[code.index("buffer_wbl2 sc1") + 1] == "s_waitcnt vmcnt(0)"


ROUNDS = """
    __global__ void k(int* x, int* marks, int rounds, int marked, int hasty) {
        __shared__ int s[128];
        const int l = threadIdx.x;
        int sum = 0;
        for (int round = 0; round < rounds; ++round) {
            s[l] = x[l] + round;
            __syncthreads();
            sum += s[127 - l];
            if (!MAY_HURRY || round != hasty) __syncthreads();
            if (round == marked) marks[l] = l;
        }
        x[l] = sum;
    }"""


@each_chip
def test_the_compiler_leaves_a_load_before_the_barrier_that_follows_it(tmp_path, chip):
    (source := tmp_path / "k.hip").write_text(ROUNDS)
    code = amd.compile(source, chip, defines={"MAY_HURRY": 0})
    for form in [code] if chip == "gfx942" else [code, amd.transpile(code)]:
        x = np.arange(128, dtype=np.int32)
        assert form.launch("k", x, 0 * x, 3, -1, -1, grid=1, block=128).findings == []
        assert np.array_equal(x, 3 * np.arange(128)[::-1] + 3)


def test_a_race_late_in_a_long_loop_is_no_timeout_though_the_model_is_slow_to_reach_it(tmp_path, monkeypatch):
    (source := tmp_path / "k.hip").write_text(ROUNDS)
    code, x = amd.compile(source, "gfx942", defines={"MAY_HURRY": 1}), np.arange(128, dtype=np.int32)
    monkeypatch.setattr(watchdog, "PATIENCE", 0.2)
    report = code.launch("k", x, 0 * x, 300, -1, 298, grid=1, block=128, check=False)
    assert [finding.rule for finding in report.findings] == ["amd/lds-race"]
