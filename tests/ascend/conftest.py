import os
from dataclasses import replace

import pytest

from chipless.machine import launcher
from chipless.machine.plans import Planning


@pytest.fixture(autouse=True)
def both_ways(monkeypatch):
    """Every launch on arrays runs as NumPy, and then from plans made at first sight. The two must not differ at all."""
    in_worker = launcher.in_worker

    def run_with(planning, run, job, memory, before_run):
        options = job.options._replace(planning=planning, hindsight=launcher.Hindsight())
        outcome = in_worker(run, replace(job, options=options), options, memory, before_run=before_run)
        return outcome, os.pread(memory.descriptor, os.fstat(memory.descriptor).st_size, 0)

    def twice(run, job, options, memory, *rest, **named):
        if "before_run" not in named or options.planning is None:
            return in_worker(run, job, options, memory, *rest, **named)
        outcome, left = run_with(Planning(0, 1), run, job, memory, **named)
        if not any(finding.kind in ("timeout", "crash") for finding in outcome.report.findings):
            expected, expected_left = run_with(None, run, job, memory, **named)
            assert outcome.report == expected.report
            assert left == expected_left, "the bytes differ"
        return outcome

    monkeypatch.setattr(launcher, "in_worker", twice)


@pytest.fixture(scope="session")
def devkit():
    if not (folder := os.environ.get("CHIPLESS_ASC_DEVKIT")):
        pytest.skip("CHIPLESS_ASC_DEVKIT names no checkout of asc-devkit")
    return folder


@pytest.fixture(scope="session", params=["our subset", "Huawei's headers"])
def headers(request):
    """The include= for each AscendC."""
    return [] if request.param == "our subset" else [request.getfixturevalue("devkit")]
