import os
from dataclasses import replace

import pytest
from plannings import plannings_for

from chipless.machine import launcher


@pytest.fixture(autouse=True)
def both_ways(monkeypatch, request):
    """Every launch on arrays runs from plans, and then as NumPy. They must not differ at all."""
    in_worker = launcher.in_worker

    def run_with(planning, run, job, memory, before_run):
        options = job.options._replace(planning=planning, hindsight=launcher.Hindsight())
        outcome = in_worker(run, replace(job, options=options), options, memory, before_run=before_run)
        storages = [each.placement.storage for each in job.arrays]
        left = {each.number: each.map() for each in storages if not each.in_place}
        for number, footprint in outcome.footprints.items():
            for start, data in footprint.patches:
                left[number][start : start + data.size] = data
        arena = os.pread(memory.descriptor, os.fstat(memory.descriptor).st_size, 0)
        return outcome, [arena, *map(bytes, left.values())]

    def twice(run, job, options, memory, *rest, **named):
        if "before_run" not in named or options.planning is None:
            return in_worker(run, job, options, memory, *rest, **named)
        first, *mixed = plannings_for(request)
        outcome, left = run_with(first, run, job, memory, **named)
        if not any(finding.kind in ("timeout", "crash") for finding in outcome.report.findings):
            for planning in (*mixed, None):
                expected, expected_left = run_with(planning, run, job, memory, **named)
                assert outcome.report == expected.report, planning
                assert left == expected_left, f"the bytes differ with {planning}"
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
