"""The result of a launch, and the exception that carries it."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Literal, Self, cast

from chipless.report import storage, summaries
from chipless.report.errors import Error, InputError
from chipless.report.files import write_whole
from chipless.report.findings import Edit, Finding, Watched
from chipless.report.memory_use import MemoryMap, Writers
from chipless.report.rules import Severity
from chipless.report.timing import Timing, headline, trace_json
from chipless.report.waivers import with_waiver

Check = bool | Literal["strict"]


class _OnDemand:
    """A field that may be given a function, which is called when the field is first read."""

    def __get__(self, report: object, owner: type) -> Timing | None:
        if report is None:
            return None
        if callable(timing := vars(report)["timing"]):
            timing = vars(report)["timing"] = timing()
        return cast(Timing | None, timing)

    def __set__(self, report: object, timing: Timing | Callable[[], Timing | None] | None) -> None:
        vars(report)["timing"] = timing


@dataclass(kw_only=True)
class Report:
    findings: list[Finding] = field(default_factory=list)
    timing: _OnDemand = _OnDemand()
    watched: dict[str, list[Watched]] = field(default_factory=dict)
    printed: list[str] = field(default_factory=list)
    """The lines that the kernels printed, each after the name of its core and thread."""
    approximate: list[str] = field(default_factory=list)
    """The instructions that ran whose last bits may differ on the chip."""
    advice: list[Finding] = field(default_factory=list)
    """Findings that are no faults. They fail no launch, even with check="strict"."""
    patch: str = ""
    """After fix=True, a unified diff for `git apply` that cures the findings that are proven."""
    waived: list[Finding] = field(default_factory=list)
    memories: list[MemoryMap] = field(default_factory=list, repr=False)
    """How the first core of each kind left its on-chip memories."""
    writers: list[tuple[int, Writers]] = field(default_factory=list, repr=False, compare=False)
    """For `assert_close`, with the address of each array that was written. It is not saved."""
    reached: set[tuple[Path, int]] = field(default_factory=set, repr=False, compare=False)
    needed: set[tuple[Path, int]] = field(default_factory=set, repr=False, compare=False)
    """For advise=True: the author's lines that ran, and those that must stay. They are not saved."""
    lacks_source: bool = field(default=False, repr=False, compare=False)
    """The launch could not be built again for fix= or advise=. It is not saved."""
    tried_with: list[Edit] = field(default_factory=list, repr=False, compare=False)
    refuted: set[str] = field(default_factory=set, repr=False, compare=False)
    """Under --fix: the earlier launches' edits that held for this one, or else their files. They are not saved."""

    @property
    def ok(self) -> bool:
        """True when no finding is an error."""
        return all(finding.severity != Severity.ERROR for finding in self.findings)

    def __str__(self) -> str:
        paragraphs = [*map(str, self.findings), *map(summaries.advice, self.advice), summaries.patch(self.patch)]
        paragraphs.append(summaries.values(self.watched, self.approximate))
        if self.timing and self.ok:
            paragraphs.append(headline(self.timing) + ". print(report.timing) gives the profile")
        return "\n\n".join(filter(None, [*paragraphs, summaries.summary(self.findings, self.waived)]))

    def to_json(self) -> str:
        return storage.encode(vars(self) | {"timing": self.timing})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the report as JSON. An existing file is replaced whole or not at all."""
        write_whole(Path(path), self.to_json())

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the estimated timeline of every engine as JSON, which ui.perfetto.dev opens."""
        if self.timing is None:
            raise InputError("this report has no timing, which only an Ascend launch that runs to its end gives")
        write_whole(Path(path), trace_json(self.timing.trace))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        return cls(**storage.read(Path(path)))


class KernelFault(Error):
    """A launch had findings that `check=` does not allow. They are in `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return f"the launch has findings\n{self.report}"


class KernelWarning(UserWarning):
    """A finding that does not fail its launch. It is in `finding`."""

    finding: Finding


def validate_check(check: object) -> None:
    if not isinstance(check, bool) and check != "strict":
        raise InputError(f'check must be True, False or "strict", not {check!r}')


def passes(report: Report, check: Check) -> bool:
    return not report.findings if check == "strict" else report.ok or not check


def checked(report: Report, check: Check) -> Report:
    """The last step of every launch."""
    findings = [with_waiver(finding) for finding in report.findings]
    report.findings = [finding for finding in findings if not finding.waiver]
    report.waived += [finding for finding in findings if finding.waiver]
    if not passes(report, check):
        raise KernelFault(report)
    for finding in report.findings if check else ():
        # Without its count, Python's own filter shows a finding once, however often a loop launches the kernel.
        warning = KernelWarning(str(replace(finding, count=1)))
        warning.finding = finding
        warnings.warn(warning, stacklevel=_frames_inside())
    return report


def _frames_inside() -> int:
    """The stack level of the line that called chipless."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("chipless."):
        level, frame = level + 1, frame.f_back
    return level
