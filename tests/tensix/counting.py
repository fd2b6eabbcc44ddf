"""A worker imports this, which it could not do with a test's own module."""

from collections import Counter
from unittest import mock

from chipless.tensix.host import launch
from chipless.tensix.model.risc import Risc


def counting(job):
    """Runs in the worker, and smuggles out how often each instruction ran as Python."""
    with mock.patch.object(Risc, "run", autospec=True, side_effect=Risc.run) as run:
        outcome = launch.Launch(job).run()
    outcome.report.approximate = Counter(each.args[1].name for each in run.call_args_list)
    return outcome
