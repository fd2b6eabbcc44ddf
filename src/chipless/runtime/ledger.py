"""The findings of a whole run, from all its processes, one for each cause."""

import fnmatch
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

from chipless.machine.log import MOST_FINDINGS
from chipless.report import Finding, Report, patches
from chipless.report.findings import Edit
from chipless.report.rules import Kind, Severity
from chipless.report.waivers import Waiver, with_waiver
from chipless.runtime.host_lines import HostCall, own_binaries

_STOPPING = (Kind.CRASH, Kind.TIMEOUT, Kind.DEADLOCK, Kind.UNSUPPORTED)
_HOST_RULES = ("host-race", "stream-race", "use-after-free", "read-never-awaited", "cache-sync")
_AGAIN = "Another launch has edited the same file meanwhile. Apply the patch, and run again."

Listener = Callable[[str, list[Finding]], None]
"""Is given a heading, which may be empty, and findings or advice whose causes are new."""


class Standing(IntEnum):
    """What a run knows of a finding's cause."""

    NEW = auto()
    KNOWN = auto()
    CURED = auto()
    WAIVED = auto()


class RunSoFar(NamedTuple):
    edits: list[Edit]
    standings: list[Standing]
    """Of the findings that were asked about."""


class Ledger:
    """Any thread may call it."""

    def __init__(
        self,
        listener: Listener,
        waivers: Sequence[Waiver] = (),
        only: Sequence[str] = (),
        *,
        fix: bool = False,
        advise: bool = False,
    ) -> None:
        self.fix, self.advise = fix, advise
        self.launches = self.unchecked = self.unverified = 0
        """The last are those that could not be built again, for `fix` and `advise`."""
        self.kernels: dict[str, None] = {}
        """The names of those that were launched while a glob was unmatched."""
        self.unmatched = dict.fromkeys(only)
        """The globs of `only` that no launch has matched."""
        self._needed: set[tuple[Path, int]] = set()
        self._listener, self._waivers, self._only = listener, waivers, only
        self._findings: dict[Hashable, Finding] = {}
        self._advice: dict[Hashable, Finding] = {}
        self._approximate: dict[str, None] = {}
        self.edits: list[Edit] = []
        self._patches: dict[str, str] = {}
        """Each file's part, made while the file is still there."""
        self.withdrawn: list[str] = []
        """A remark for each finding that was told as proven, and no longer is."""
        self.binaries: set[Path] = set()
        """The programs and libraries of the processes whose host code has a finding."""
        self._advised: dict[tuple[Path, int], tuple[Edit, ...]] = {}
        self._lock = threading.RLock()

    def checks(self, *names: str) -> bool:
        """Whether a launch of kernels with these names is to be checked."""
        return not self._only or any(_matches(glob, names) for glob in self._only)

    def add_launch(self, call: HostCall, names: Sequence[str], report: Report, finished: bool = True) -> list[Finding]:
        """Returns the findings that count, each with its waiver if it has one.

        What stops an unchecked kernel still counts, since its results are then wrong.
        """
        checked, findings = self.checks(*names), [*report.findings, *report.waived]
        if not checked:
            stopped_by = Severity.ERROR if not finished else None
            findings = [each for each in findings if each.kind in _STOPPING or each.severity == stopped_by]
        launched = (call.locate("launched here"),) if findings else ()
        with self._lock:
            self.launches, self.unchecked = self.launches + 1, self.unchecked + (not checked)
            if self.unmatched:
                self.kernels |= dict.fromkeys(names[: max(1, len(names) - 1)])
                self.unmatched = {glob: None for glob in self.unmatched if not _matches(glob, names)}
            self._approximate |= dict.fromkeys(report.approximate)
            self.unverified += checked and report.lacks_source
            self._needed |= report.needed
            self._note_binaries(call, findings)
            heading = f"launch {self.launches}, {names[-1]}"
            self._withdraw(
                report.refuted, f"An edit that was proven for it fails in {heading}. It is not in the patch."
            )
            findings = self._in_one_patch(findings, report.tried_with)
            entered = self._enter(
                [(each, replace(each, locations=each.locations + launched)) for each in findings], heading
            )
            self._advise(report.advice if checked else [], heading)
        return [replace(each, waiver=found.waiver) for each, found in zip(findings, entered, strict=True)]

    def so_far(self, findings: list[Finding]) -> RunSoFar:
        def standing(finding: Finding) -> Standing:
            if with_waiver(finding, self._waivers).waiver:
                return Standing.WAIVED
            known = self._findings.get(((_cause(finding), None), 1))
            return Standing.NEW if not known else Standing.CURED if known.proven else Standing.KNOWN

        with self._lock:
            return RunSoFar(list(self.edits), list(map(standing, findings)))

    def add(self, findings: Iterable[Finding], call: HostCall | None = None) -> list[Finding]:
        """Findings that name the host's line already, met in this call. Returns each with its waiver if it has one."""
        with self._lock:
            self._note_binaries(call, findings := list(findings))
            return self._enter([(each, each) for each in findings], "")

    def of_the_host(self) -> list[Finding]:
        """The findings that an edit of host code may cure."""
        return [each for each in self.report().findings if _is_of_the_host(each)]

    def amend(self, edits: list[Edit], judged: Callable[[Finding], Finding]) -> None:
        """Take in a patch that cures the host too, in place of that for the kernels alone."""
        with self._lock:
            self._take_in(edits)
            self._findings |= {key: judged(each) for key, each in self._findings.items() if _is_of_the_host(each)}

    def report(self) -> Report:
        with self._lock:
            findings = sorted(self._findings.values(), key=lambda finding: finding.severity != Severity.ERROR)
            return Report(
                findings=[each for each in findings if not each.waiver],
                waived=[each for each in findings if each.waiver],
                advice=[each for each in self._advice.values() if self._holds(each)],
                patch="".join(self._patches.values()),
                approximate=list(self._approximate),
            )

    def _note_binaries(self, call: HostCall | None, findings: list[Finding]) -> None:
        if self.fix and call and any(map(_is_of_the_host, findings)):
            self.binaries |= own_binaries(call.process)

    def _in_one_patch(self, findings: list[Finding], tried_with: list[Edit]) -> list[Finding]:
        """Two launches that ran at once have not tried each other's edits. So only the first may edit a file."""
        edits = [edit for each in findings for edit in each.edits if edit not in self.edits]
        untried = {edit.file for edit in self.edits if edit not in tried_with}
        if untried.intersection(edit.file for edit in edits) or not set(tried_with) <= set(self.edits):
            return [_without_proof(each, _AGAIN) if each.proven else each for each in findings]
        self._take_in([*self.edits, *edits])
        return findings

    def _take_in(self, edits: list[Edit]) -> None:
        changed, self.edits = {each.file for each in {*edits} ^ {*self.edits}}, list(dict.fromkeys(edits))
        for file in sorted(changed):
            self._patches[file] = patches.unified(each for each in self.edits if each.file == file)

    def _withdraw(self, files: set[str], why: str) -> None:
        """The edits of these files, and of any other that a finding's cure needs beside them."""
        while files:
            self._take_in([each for each in self.edits if each.file not in files])
            failed = {key: each for key, each in self._findings.items() if any(e.file in files for e in each.edits)}
            self._findings |= {key: _without_proof(each, why) for key, each in failed.items()}
            files = {edit.file for each in failed.values() for edit in each.edits} - files
            self.withdrawn += [f"{each.rule} at {each.locations[0].short}: {why}" for each in failed.values()]

    def _holds(self, advice: Finding) -> bool:
        """What one launch can spare, another may need."""
        return not advice.edits or self._needed.isdisjoint(_lines_of(advice))

    def _enter(self, pairs: list[tuple[Finding, Finding]], heading: str) -> list[Finding]:
        """The first of a pair gives the cause, and the second is what is kept."""
        entered, new, alike = [], [], Counter[Hashable]()
        for bare, finding in pairs:
            entered.append(finding := with_waiver(finding, self._waivers))
            # One launch may have several findings on the same lines, as for two arrays. Those stay apart.
            alike[cause := (_cause(bare), finding.waiver)] += 1
            if known := self._findings.get(key := (cause, alike[cause])):
                count, cores = known.count + finding.count, max(known.cores, finding.cores)
                self._findings[key] = replace(known, count=count, cores=cores)
            elif len(self._findings) < MOST_FINDINGS or not self._has_rule_of(finding):
                self._findings[key] = finding
                new.append(finding)
        if new:
            self._listener(heading, new)
        return entered

    def _advise(self, advice: list[Finding], heading: str) -> None:
        """Each cause is told once. A waiver drops it, since advice fails nothing."""
        for each in advice:
            for line in _lines_of(each) if each.edits else ():
                if self._advised.setdefault(line, each.edits) != each.edits:  # Neither was tried on the other launch.
                    self._needed.add(line)
        new = {
            _cause(each): each
            for each in advice
            if _cause(each) not in self._advice and not with_waiver(each, self._waivers).waiver
        }
        if new and len(self._advice) < MOST_FINDINGS:
            self._advice |= new
            if told := [each for each in new.values() if not each.edits]:  # The others wait for the end of the run.
                self._listener(heading, told)

    def _has_rule_of(self, finding: Finding) -> bool:
        """Past the limit, one of every rule is still kept."""
        return any((each.rule, each.waiver) == (finding.rule, finding.waiver) for each in self._findings.values())


def _without_proof(finding: Finding, why: str) -> Finding:
    return replace(finding, fix=f"{finding.fix}\n{why}", proven=False, edits=())


def _matches(glob: str, names: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(each, glob) for name in names for each in (name, name.partition("<")[0]))


def _is_of_the_host(finding: Finding) -> bool:
    """A launch has tried the cures of its kernel already."""
    return bool(finding.cures) and finding.rule.partition("/")[2] in _HOST_RULES and not finding.waiver


def _lines_of(finding: Finding) -> list[tuple[Path, int]]:
    return [(Path(each.file), each.line) for each in finding.locations if each.file and each.line]


def _cause(finding: Finding) -> Hashable:
    places = tuple((at.file, at.line) if at.line else at.register or at.address for at in finding.locations)
    told_by_lines = finding.locations and finding.locations[0].line
    return finding.rule, places, None if told_by_lines else finding.message
