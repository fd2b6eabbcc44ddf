import numpy as np
import pytest

from chipless.amd.host import launch
from chipless.amd.model import memory
from chipless.amd.model.schedules import Schedule
from chipless.machine import ranges
from chipless.machine.storage import Use
from chipless.machine.watchdog import Watchdog

MOST_COMPARED = 5_000_000
"""Instructions. The model would take too long over more."""


def effects(launched):
    """The model names the first load of each byte in its own order, so reads are compared without their places."""
    found = {"LDS": launched.memory.runs(memory.LDS, with_reads=False)[:, :3]}
    for number, footprint in launched.outcome().footprints.items():
        runs, addresses = footprint.runs, np.array([place.address for place in footprint.places])
        writes = runs[runs[:, 3] == Use.WRITE]
        found[number, "written"] = ranges.union(writes)
        found[number, "writers"] = np.unique(addresses[writes[:, 2]])
        found[number, "read"], found[number, "atomic"] = (ranges.union(runs[runs[:, 3] == use]) for use in (0, 1))
        found |= {(number, "bytes", start): data for start, data in footprint.patches}
    return found


@pytest.fixture(scope="module", autouse=True)
def executor_agrees_with_model():
    """Every launch of these tests that the executor finishes is run on the model too."""
    on_executor = launch._on_executor

    def on_both(setup, watchdog):
        ours = on_executor(setup, watchdog)
        if setup.checked and ours.finished and ours.instructions <= MOST_COMPARED:
            theirs = launch._on_model(setup, Watchdog(None), Schedule(), None)
            assert ours.report.findings == theirs.report.findings
            if setup.kernel.name != "weighted_tanh":  # Its spare waves branch on a load that races, so either way.
                assert (ours.report.approximate, ours.instructions) == (theirs.report.approximate, theirs.instructions)
            np.testing.assert_equal(effects(ours), effects(theirs))
        return ours

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "_on_executor", on_both)
        yield
