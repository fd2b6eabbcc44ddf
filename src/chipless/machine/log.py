"""Collects a launch's findings, one for each cause."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from chipless.machine.clocks import Engine
from chipless.report.cures import Cure
from chipless.report.findings import Finding, Location
from chipless.report.rules import Rule, Severity
from chipless.toolchain.lines import Site

MOST_FINDINGS = 1000

Count = tuple[int, set[Hashable]]
"""How often a cause was met, and by which cores."""


class Story(NamedTuple):
    message: str
    locations: Iterable[Location]
    fix: str
    cures: Iterable[Cure] = ()

    def itself(self) -> "Story":
        """For `FindingLog.add`, when the story is known already."""
        return self


@dataclass
class _Cause:
    tell: Callable[[], Story]
    count: int = 0
    cores: set[Hashable] = field(default_factory=set)


class FindingLog:
    def __init__(self) -> None:
        self._causes: dict[tuple[Rule, Hashable], _Cause] = {}
        self.latest: tuple[Rule, Hashable] | None = None

    def add(self, rule: Rule, cause: Hashable, engine: Engine, tell: Callable[[], Story]) -> None:
        """Count one occurrence. Only the first is told, and only when the launch is over and all is known."""
        self.add_many(rule, cause, 1, [engine.core.name], tell)

    def add_many(
        self, rule: Rule, cause: Hashable, count: int, cores: Iterable[Hashable], tell: Callable[[], Story]
    ) -> None:
        self.latest = rule, cause
        entry = self._causes.setdefault(self.latest, _Cause(tell))
        entry.count += count
        entry.cores.update(cores)

    def count_again(self, rule: Rule, cause: Hashable, count: int) -> None:
        self._causes[rule, cause].count += count

    def keys(self) -> list[tuple[Rule, Hashable]]:
        return list(self._causes)

    def counts(self) -> list[Count]:
        return [(cause.count, cause.cores) for cause in self._causes.values()]

    def forget_counts(self) -> None:
        for cause in self._causes.values():
            cause.count, cause.cores = 0, set()

    def add_counts(self, counts: list[Count]) -> None:
        """From a log with the same causes."""
        for cause, (count, cores) in zip(self._causes.values(), counts, strict=True):
            cause.count += count
            cause.cores |= cores

    def causes(self, rule: Rule) -> list[Hashable]:
        return [cause for logged, cause in self._causes if logged is rule]

    def has(self, rule: Rule, cause: Hashable) -> bool:
        return (rule, cause) in self._causes

    def withdraw(self, rule: Rule, cause: Hashable) -> None:
        """Drop a finding that turned out to be a symptom of another."""
        self._causes.pop((rule, cause), None)

    def clear(self) -> None:
        self._causes.clear()

    def findings(self) -> list[Finding]:
        """Errors first, and otherwise in the order met."""
        faults = (item for item in self._causes.items() if not item[0][0].advice)
        ranked = sorted(faults, key=lambda item: item[0][0].severity != Severity.ERROR)
        kept = ranked[:MOST_FINDINGS]
        # One of every rule is kept, so that neither the limit nor a waiver of some other rule hides it.
        rules = {rule for (rule, _), _ in kept}
        kept += {key[0]: (key, cause) for key, cause in reversed(ranked) if key[0] not in rules}.values()
        findings = [_finding(rule, cause) for (rule, _), cause in kept]
        if left_out := len(ranked) - len(kept):
            findings[-1] = replace(findings[-1], fix=f"{findings[-1].fix}\n{left_out} more findings were left out.")
        return findings

    def advice(self) -> list[Finding]:
        return [_finding(rule, cause) for (rule, _), cause in self._causes.items() if rule.advice][:MOST_FINDINGS]


def locate(engine: Engine, site: Site, note: str, address: int | None = None) -> Location:
    return site.locate(note, engine.core.name, engine.name, address)


def actor(engine: Engine) -> str:
    return Location(core=engine.core.name, engine=engine.name).actor


def _finding(rule: Rule, cause: _Cause) -> Finding:
    message, locations, fix, cures = cause.tell()
    return rule.finding(message, fix, *locations, count=cause.count, cores=len(cause.cores), cures=cures)
