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
    def launch(case, cores=CORES, **options):
        device, program = tensix.Device(), tensix.Program(cores)
        program.circular_buffer(0, pages=1), program.semaphore(0), program.semaphore(0)
        places, scratch = [device.physical(core) for core in CORES], device.to_pages(np.zeros(16, np.uint32))
        program.reader(SOURCE, args=lambda core: [CASES.index(case), CORES.index(core), scratch.address, *places])
        return device.run(program, check=False, **options)

    return launch


@pytest.mark.parametrize("cores", [CORES, CORES[::-1]], ids=["sender first", "receiver first"])
@pytest.mark.parametrize(
    "case",
    [
        *("PLAIN_FLAG", "INLINE_FLAG", "FLAG_INSIDE_DATA", "SPIN", "BARRIER_THEN_OTHER_NOC", "THROUGH_DRAM", "CREDITS"),
        *("TRANSACTIONS", "ANSWERED", "LONG_SCAN", "WRAPPED_MULTICAST"),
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
        ("NULL_STORE", ("l1-out-of-bounds", "null")),
        ("UNSET_BRANCH", ("uninitialized-decision", "branch", "branch")),
        ("ODD_ADDRESS", ("scalar-misaligned", "odd")),
        ("DIVIDE", ("crash", "divide")),
        ("FAILED_ASSERT", ("crash", "assert")),
    ],
)
def test_each_mistake_is_found_once_at_its_lines(run, case, expected):
    assert summary(run(case)) == [expected]


def test_an_endless_loop_is_stopped_and_the_next_run_works(run):
    assert summary(run("LOOP", timeout=0.5)) == [("timeout", "loop")]
    assert run("PLAIN_FLAG").ok


def test_watch_keeps_what_a_line_wrote(run):
    line = f"ordering.cpp:{SOURCE.read_text().partition('@fill')[0].count(chr(10)) + 1}"
    writes = run("PLAIN_FLAG", watch=[line]).watched[line]
    assert [(write.core, write.values.item()) for write in writes] == [("core (3, 1)", value) for value in range(1, 17)]
