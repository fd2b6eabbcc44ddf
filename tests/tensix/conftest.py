import pytest

from chipless.machine import launcher
from chipless.machine.plans import Planning

AT_FIRST_SIGHT = Planning(warm_up=0, patience=1)


def contents(outcome):
    changes = {
        number: (each.runs.tolist(), each.undefined.tolist(), [(at, data.tobytes()) for at, data in each.patches])
        for number, each in outcome.footprints.items()
    }
    return outcome.report.findings, outcome.report.printed, outcome.finished, changes


@pytest.fixture(autouse=True)
def on_both_paths(monkeypatch):
    """Every launch of these tests runs from plans. Unless it is shuffled or timed, it must do the same in Python."""
    in_worker = launcher.in_worker

    def both(run, job, options, *rest, **more):
        def with_plans(planning):
            own = options._replace(planning=planning, hindsight=launcher.Hindsight())
            return in_worker(run, job._replace(options=own), own, *rest, **more)

        outcome = with_plans(options.planning and AT_FIRST_SIGHT)
        if options.planning and not options.shuffler and options.limit.since_progress:
            assert contents(outcome) == contents(with_plans(None))
        return outcome

    monkeypatch.setattr(launcher, "in_worker", both)
