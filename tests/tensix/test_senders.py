"""A wait orders only what every way of ending it has in common, in whatever order the cores run."""

import re
from pathlib import Path

import numpy as np
import pytest
from findings import SHUFFLES, summary, under_shuffles

from chipless import tensix

SOURCE = Path(__file__).with_name("senders.cpp")
CASES = re.findall(r"\w+", re.search(r"enum Case \{(.*?)\}", SOURCE.read_text(), re.S)[1])
CORES = [(0, 0), (1, 0), (2, 0)]
EARLY_USE = {("race", "send", "use")}
EXPECTED = {
    "EITHER": EARLY_USE,
    "EITHER_BUT_ONE_IS_LATE": EARLY_USE,
    "SPIN_FOR_EITHER": EARLY_USE,
    "UNEQUAL_AMOUNTS_SWAPPED": EARLY_USE,
    "EXACTLY_ONE_OF_TWO": {("missed-value", "add", "equal")},
    "ROUND_NUMBERS_ONE_SHORT": EARLY_USE,
    "STALE_FLAG": EARLY_USE,
    "FLAG_IN_DATA_THEN_MORE": EARLY_USE,
    "FLAG_IN_DATA": {("assumed-order", "send", "use")},
    "LOOK_AT_END_OF_DATA": {("race", "peek", "send")},
    "VOLATILE_SUM": {("race", "sum", "sum")},
    "VOLATILE_DATA": {("race", "load", "set")},
    "DOWN_TWICE": {("race", "add", "down")},
    "ONE_LOOK": {("unordered-look", "add", "look")},
    "PLAIN_SPIN": {("race", "add", "plain")},
}


def run(case):
    device, program = tensix.Device(), tensix.Program(CORES)
    program.circular_buffer(0, pages=1)
    zeros = device.to_pages(np.zeros((3, 16), np.uint32), shard=CORES)
    program.circular_buffer(1, 1, "uint32", page_size=64, backed_by=zeros)
    program.semaphore(0), program.semaphore(0), program.semaphore(2)

    def args(core):
        return [CASES.index(case), CORES.index(core), *map(device.physical, CORES)]

    program.reader(SOURCE, args=args)
    program.writer(SOURCE, args=args, defines={"SECOND_THREAD": 1}, cores=CORES[2:])
    return device.run(program, check=False)


@pytest.mark.parametrize("case", [case for case in CASES if case != "WRONG_FIELD"])
def test_the_verdict_is_the_same_in_every_order(case):
    for report in under_shuffles(lambda: run(case), 2 * SHUFFLES):
        found = {(rule, *sorted(map(str, places[:2]))) for rule, *places in summary(report)}
        assert found == EXPECTED.get(case, set()), str(report)


def test_a_spin_on_another_senders_field_is_found_unless_it_saw_both_change():
    assert [set(places[:2]) for _, *places in summary(run("WRONG_FIELD"))] == [{"send", "use"}]
