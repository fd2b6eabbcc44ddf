"""One launch, from the kernel's own arguments to the report."""

import logging
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chipless.amd import rules
from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.diagnostics.findings import Diagnosis
from chipless.amd.host.lanes import Exchanges
from chipless.amd.linter.checks import lint_kernel
from chipless.amd.model.addresses import AddressSpace, Arguments
from chipless.amd.model.context import Context, Restart
from chipless.amd.model.dispatch import Dispatch, Hints
from chipless.amd.model.executor.runner import GaveUp, run_natively
from chipless.amd.model.geometry import Geometry
from chipless.amd.model.hostcalls import Printed
from chipless.amd.model.memory import WrittenAfterAll
from chipless.amd.model.ordering import HANDS_OVER
from chipless.amd.model.scheduler import Runner
from chipless.amd.model.schedules import Reruns, Schedule
from chipless.amd.model.setup import Aftermath, Setup
from chipless.amd.model.watchpoints import Watchpoints
from chipless.machine import stops
from chipless.machine.plans import planning
from chipless.machine.progress import Progress
from chipless.machine.storage import Outcome
from chipless.machine.transcript import Transcript
from chipless.machine.watchdog import Timeout, Watchdog, limit_of
from chipless.report import Finding, Report
from chipless.report.rules import Severity

# The chip is within an ulp or so of these, or sums in an order of its own. The emulator rounds once, correctly.
_APPROXIMATE = re.compile(
    r"v_(s_)?(rcp|rsq|sqrt|exp|log|sin|cos|tanh|dot2c?_f|cvt_\w*sr_|(wmma|mfma|swmmac|smfmac)_(?!i32))"
)
_RACES, _GIVES_UP = (rules.LDS_RACE.name, rules.GLOBAL_RACE.name), (stops.TIMEOUT.name, rules.UNSUPPORTED.name)
_log = logging.getLogger(__name__)


class _Run(NamedTuple):
    context: Context
    runner: Runner
    findings: list[Finding]


class Launched(NamedTuple):
    report: Report
    memory: Aftermath
    finished: bool
    instructions: int
    """How many were executed, summed over the waves. A dual-issue pair is one."""
    printed: list[Printed]
    addresses: Collection[int]
    """Of the instructions that ran."""

    def outcome(self, *, with_reads: bool = True) -> Outcome:
        """For the device to take in. A host that waits for every launch has no use for the reads."""
        return Outcome(self.report, self.memory.footprints(with_reads=with_reads), self.finished)


def launch(
    binary: Binary,
    kernel: Kernel,
    geometry: Geometry,
    arguments: Arguments,
    timeout: Timeout = "auto",
    watch: Iterable[str] | None = None,
    on_reprieve: Callable[[], None] = lambda: None,
    *,
    checked: bool = True,
    natively: bool = True,
) -> Launched:
    """Lint and run a kernel. The device's memory is not changed.

    Under the default timeout, `on_reprieve` is called every few seconds, and may raise to end the launch.
    Unless it is `checked`, nothing looks for races or lints it.
    The model runs it unless the executor, which is tried if `natively`, shows that there is nothing to find.
    """
    watchdog, schedule = Watchdog(limit_of(timeout), on_reprieve), Schedule.first()
    setup = Setup(binary, kernel, geometry, AddressSpace(arguments), checked)
    assured = 0
    if natively and planning() and watch is None and schedule.seed is None:
        try:
            return _on_executor(setup, watchdog)
        except GaveUp as reason:
            _log.debug("%s runs on the model, because of %s", kernel.name, reason)
            assured = reason.executed
    return _on_model(setup, watchdog, schedule, list(watch) if isinstance(watch, Iterator) else watch, assured=assured)


def exchanges_of_lanes(setup: Setup, timeout: Timeout) -> set[tuple[int, int]]:
    """Runs a launch on the model, to find each wave and address through which its lanes exchange data."""
    _on_model(setup, Watchdog(limit_of(timeout), lambda: None), Schedule.first(), None, exchanges := Exchanges())
    return exchanges.found()


def _on_executor(setup: Setup, watchdog: Watchdog) -> Launched:
    aftermath, executed, names, overdue = run_natively(setup, watchdog)
    findings = []
    if overdue and watchdog.limit:
        diagnosis = Diagnosis(Dispatch(setup, Hints(), Schedule()))
        diagnosis.timeout(np.array([overdue.wave]), overdue.address, watchdog.limit, overdue.how_far)
        findings = diagnosis.findings([])
    return Launched(_report(setup, findings, names.values()), aftermath, not overdue, executed, [], names)


def _on_model(
    setup: Setup,
    watchdog: Watchdog,
    schedule: Schedule,
    watch: Iterable[str] | None,
    exchanges: Exchanges | None = None,
    assured: int = 0,
) -> Launched:
    def run(hints: Hints, schedule: Schedule, watch: Iterable[str] | None = None) -> _Run:
        while True:
            dispatch = Dispatch(setup, hints, schedule)
            dispatch.memory.on_access = exchanges.note if exchanges else None
            context = Context(dispatch, Watchpoints(dispatch, watch), diagnosis := Diagnosis(dispatch))
            runner = Runner(context, watchdog, progress := Progress(), assured)
            watchdog.restart()
            try:
                with progress:
                    runner.run()
                if runner.finished:
                    context.doubt_volatile_loads()
                return _Run(context, runner, diagnosis.findings(context.races.harmful()))
            except Restart as restart:
                hints = restart.hints
            except WrittenAfterAll as region:
                hints = hints._replace(written=hints.written | {region.index})

    context, runner, _ = first = run(Hints(), schedule, watch)
    findings = _in_other_orders(first, run) if setup.checked else first.findings
    report = _report(setup, findings, (each.name for each in runner.decoded.values()))
    printed = context.hostcalls.printed if context.hostcalls else []
    report.watched, report.printed = context.watchpoints.watcher.writes, _lines(context.dispatch, printed)
    return Launched(report, context.dispatch, runner.finished, runner.executed, printed, runner.decoded)


def _report(setup: Setup, findings: list[Finding], names: Iterable[str]) -> Report:
    """With the lint's findings. `names` are of the instructions that ran."""
    findings = lint_kernel(setup.binary, setup.kernel) + findings if setup.checked else findings
    return Report(
        findings=sorted(findings, key=lambda finding: finding.severity != Severity.ERROR),
        approximate=sorted(filter(_APPROXIMATE.match, set(names))),
    )


def _lines(dispatch: Dispatch, printed: list[Printed]) -> list[str]:
    transcript = Transcript()
    for wave, _, text in printed:
        transcript.put(dispatch.name_of(wave), text.decode(errors="replace"))
    return transcript.finish()


def _in_other_orders(first: _Run, run: Callable[[Hints, Schedule], _Run]) -> list[Finding]:
    """The first run's findings, and those of any more that its atomics call for."""
    (context, runner, findings), ordering = first, first.context.dispatch.ordering
    if not ((context.contested and context.dataflow.steered) or (ordering.roles & HANDS_OVER).any()):
        return findings
    reruns = Reruns(ordering, context.time)
    while not any(each.rule in _GIVES_UP for each in findings):
        lanes = runner.executed * context.dispatch.binary.chip.lanes
        if not (schedule := reruns.after(context.dispatch.ordering, context.time, lanes, _has_race(findings))):
            break
        context, runner, found = run(context.hints, schedule)
        findings = _with_new(findings, found)
    return findings


def _with_new(findings: list[Finding], found: list[Finding]) -> list[Finding]:
    """A read that races in one order may find its memory unwritten in another. That is no second mistake."""
    known = set(map(_cause, findings))
    both = findings + [each for each in found if _cause(each) not in known]
    racing = (place for each in both if each.rule in _RACES for place in _cause(each)[1])
    explained = {(rules.UNDEFINED_MEMORY.name, frozenset([place])) for place in racing}
    return [each for each in both if _cause(each) not in explained]


def _has_race(findings: Iterable[Finding]) -> bool:
    return any(each.rule in _RACES for each in findings)


def _cause(finding: Finding) -> tuple[str, frozenset[Hashable]]:
    places = finding.locations[: 2 if finding.rule in _RACES else int(finding.rule != rules.DEADLOCK.name)]
    return finding.rule, frozenset((each.file, each.line) if each.line else each.address for each in places)
