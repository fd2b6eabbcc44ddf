"""Runs of one launch or program, each on a draft of its sources and on the same inputs."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import NamedTuple

from chipless.machine import ranges
from chipless.machine.storage import Outcome, Storage, Use
from chipless.report import Finding, Report
from chipless.report.rules import Severity
from chipless.verify.drafts import Draft


class Trial(NamedTuple):
    draft: Draft
    report: Report
    findings: dict[Hashable, Finding]
    """Those that are not waived, by what makes each the same finding in another draft."""
    counts: Counter[Hashable]
    """How often each was met, waived or not."""
    results: bytes | None

    @staticmethod
    def of(draft: Draft, report: Report, results: bytes | None, waived: Set[Hashable] = frozenset()) -> "Trial":
        findings, counts = dict[Hashable, Finding](), Counter[Hashable]()
        for each in report.findings:
            counts[key := key_of(each, draft)] += each.count
            if key not in waived:
                findings.setdefault(key, each)
        return Trial(draft, report, findings, counts, results)

    @property
    def errors(self) -> dict[Hashable, Finding]:
        return {key: each for key, each in self.findings.items() if each.severity == Severity.ERROR}


class Trials:
    def __init__(self, run: Callable[[Draft], Trial | None], most: int) -> None:
        self._run, self._most = run, most
        self._known: dict[Hashable, Trial | None] = {}

    @property
    def count(self) -> int:
        return len(self._known)

    @property
    def are_spent(self) -> bool:
        return self.count >= self._most

    def has(self, draft: Draft) -> bool:
        return frozenset(draft.texts.items()) in self._known

    def of(self, draft: Draft) -> Trial | None:
        """None if it does not compile."""
        if (key := frozenset(draft.texts.items())) not in self._known:
            self._known[key] = self._run(draft)
        return self._known[key]


def key_of(finding: Finding, draft: Draft) -> Hashable:
    places = [
        (each.file, draft.original_line(each.file, each.line)) for each in finding.locations if each.file and each.line
    ]
    return finding.rule, frozenset(places[:2]) or finding.message


def results(outcome: Outcome, storages: Iterable[Storage], moved: Mapping[int, int] = {}) -> bytes | None:
    """A digest of all that a run wrote. None if it did not finish.

    `moved` says how much later a storage starts than in the original run, by its number.
    """
    if not outcome.finished:
        return None
    digest = hashlib.sha256()
    for number, storage in sorted({each.number: each for each in storages}.items()):
        footprint = outcome.footprints.get(number)
        if footprint and len(written := ranges.union(footprint.runs[footprint.runs[:, 3] != Use.READ])):
            data = storage.map()
            for start, patch in footprint.patches:
                data[start : start + patch.size] = patch
            digest.update((written + moved.get(number, 0)).tobytes())
            digest.update(data[ranges.to_mask(written, data.size)].data)
    return digest.digest()
