"""Searches the findings' cures for one patch that a new run proves."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from chipless.report import Finding
from chipless.report.cures import Cure, Insertion, Order
from chipless.report.findings import Edit
from chipless.report.rules import Kind, Severity
from chipless.report.text import counted
from chipless.verify.drafts import Draft
from chipless.verify.trials import Trial, Trials, key_of

TRIALS_FOR_A_CURE = 9
"""With the run that found the fault, that makes ten builds and launches."""
_FOR_EACH_HIDDEN_FAULT, _RIVALS, _DEEPEST = 3, 2, 4


class Proof(NamedTuple):
    start: Trial
    cured: Trial
    credits: dict[Hashable, list[Edit]]
    """The findings that are cured, each with the edits that were made for it."""
    doubts: dict[Hashable, Finding]
    """Those whose cure was not taken, each with the error that it would have left."""

    def judged(self, finding: Finding) -> Finding:
        if (key := key_of(finding, Draft())) in self.doubts:
            error = self.doubts[key]
            where = "".join(f" at {each.short}" for each in error.locations[:1])
            return unproven(finding, f" One cures it, but leaves {error.rule}{where}, which may have the same cause.")
        if key not in self.credits:
            return unproven(finding)
        edits, fix = self.cured.draft.edits, finding.fix
        others = set(self.start.draft.edits).union(*self.credits.values()) - set(self.credits[key])
        if errors := len(self.cured.errors):
            fix += f"\nThe patch leaves {counted(errors, 'other error')}, so the results may still be wrong."
        return replace(finding, fix=fix, proven=True, edits=tuple([e for e in edits if e not in others] or edits))


def unproven(finding: Finding, why: str = "") -> Finding:
    return replace(finding, fix=f"{finding.fix}\nNo edit was proven for this finding.{why}", proven=False, edits=())


def search(start: Trial, trials: Trials, wanted: Iterable[Hashable]) -> Proof:
    """A patch for as many of these findings as can be cured. It keeps the edits that `start` has."""
    wanted, doubts, found = list(wanted), dict[Hashable, Finding](), dict[Hashable, Trial | None]()
    first_trial = trials.count
    while True:
        current, steps = start, list[tuple[Set[Hashable], list[Edit]]]()
        for key in (each for each in wanted if each in current.findings and each not in doubts):
            if (state := (key, tuple(current.draft.edits))) not in found:
                found[state] = Search(trials, current.findings.keys() - {key}).cure(current, key)
            if (cured := found[state]) and doubts.keys() <= cured.findings.keys():
                made = [edit for edit in cured.draft.edits if edit not in current.draft.edits]
                steps.append((current.findings.keys() - cured.findings.keys(), made))
                current = cured
        if not (new := _doubts([keys for keys, _ in steps], start, current)):
            current = _needed(current, trials, start.draft.edits, first_trial, len(steps))
            return Proof(start, current, {key: made for keys, made in steps for key in keys}, doubts)
        doubts |= new


def _doubts(groups: list[Set[Hashable]], start: Trial, cured: Trial) -> dict[Hashable, Finding]:
    """One edit has cured each group. An error that is left blocks it, if it may come from the same mistake."""
    doubts = dict[Hashable, Finding]()
    for keys, (left, error) in itertools.product(groups, cured.errors.items()):
        is_touched = start.results is not None and cured.counts[left] != start.counts[left]
        if is_touched or any(_may_share_a_cause(start.findings[key], error) for key in keys):
            doubts |= dict.fromkeys(keys, error)
    return doubts


def _may_share_a_cause(cured: Finding, error: Finding) -> bool:
    # Signals come out even wherever the missing one is put, and also if a whole step is missing with it.
    if cured.kind in (Kind.UNFINISHED, Kind.DEADLOCK) and error.kind in (Kind.RACE, Kind.UNINITIALIZED):
        return True
    lines = [{(at.file, at.line) for at in each.locations[:2] if at.line} for each in (cured, error)]
    return bool(lines[0] & lines[1]) and (cured.rule == error.rule or cured.kind != error.kind)


class _Candidate(NamedTuple):
    draft: Draft
    order: Order


class _Step(NamedTuple):
    """One candidate that a lead has tried."""

    lead: "_Lead"
    number: int
    order: Order
    attempt: Trial


@dataclass
class _Lead:
    """A run whose next finding is being cured. The cheapest lead has the next trial."""

    trial: Trial
    key: Hashable
    cost: int
    last_trial: int
    steps: tuple[_Step, ...] = ()
    """Those that led here."""
    depth: int = 0
    tried: int = 0

    @functools.cached_property
    def _candidates(self) -> tuple[list[_Candidate], Iterator[_Candidate]]:
        return [], _candidates(self.trial, self.key)

    def candidate(self, number: int) -> _Candidate | None:
        known, others = self._candidates
        known += itertools.islice(others, max(0, number + 1 - len(known)))
        return known[number] if number < len(known) else None


class Search:
    def __init__(self, trials: Trials, allowed: Set[Hashable]) -> None:
        """`allowed` are the findings that a cured run may still have."""
        self._trials, self._allowed = trials, allowed

    def cure(self, start: Trial, key: Hashable) -> Trial | None:
        """A cure may bring to light what its finding had hidden. Then that must be cured too."""
        leads = [_Lead(start, key, 0, self._trials.count + TRIALS_FOR_A_CURE)]
        while leads := [each for each in leads if self._may_go_on(each) and each.candidate(each.tried)]:
            lead = min(reversed(leads), key=lambda each: each.cost)
            candidate, lead.tried, lead.cost = lead.candidate(lead.tried), lead.tried + 1, lead.cost + 1
            if not (candidate and (attempt := self._trials.of(candidate.draft))):
                continue
            steps = (*lead.steps, _Step(lead, lead.tried - 1, candidate.order, attempt))
            if self._left(attempt):
                leads += self._following(steps)
            elif attempt.results is not None:
                return attempt if all(self._is_unrivalled(step, attempt, lead) for step in steps) else None
        return None

    def _may_go_on(self, lead: _Lead) -> bool:
        return self._trials.count < lead.last_trial and not self._trials.are_spent

    def _left(self, trial: Trial) -> dict[Hashable, Finding]:
        return {key: finding for key, finding in trial.findings.items() if key not in self._allowed}

    def _following(self, steps: tuple[_Step, ...]) -> list[_Lead]:
        """The lead that an attempt gives, unless it has got nowhere."""
        lead, *_, attempt = steps[-1]
        before, finding, left = lead.trial, lead.trial.findings[lead.key], self._left(attempt)
        key = next((key for key, each in left.items() if each.cures), None)
        if key is None or (attempt.results is None and before.results is not None):
            return []
        if any(_blames_an_edit(each, attempt.draft) for each in left.values()):
            return []
        new = _Lead(attempt, key, lead.cost, lead.last_trial, steps, lead.depth)
        is_less = attempt.results is not None and attempt.counts.total() < before.counts.total()
        if is_less and before.results is not None and all(each.rule == finding.rule for each in left.values()):
            # One finding may stand for many lines, each of which needs its own cure. An error seldom does.
            new.cost += 2 if finding.severity == Severity.ERROR else -1
            new.last_trial = self._trials.count + TRIALS_FOR_A_CURE
        elif left.keys() < self._left(before).keys():
            new.cost -= 1
        elif lead.key not in left and lead.depth < _DEEPEST:
            new.cost += 1 + min(len(left), 2) + 2 * (attempt.results is None)
            new.last_trial += _FOR_EACH_HIDDEN_FAULT * (len(left) - 1)
            new.depth += 1
        else:
            return []
        return [new]

    def _is_unrivalled(self, step: _Step, cured: Trial, last: _Lead) -> bool:
        """Unless a step's numbers are known to be right, any candidate that does as well must give the same."""
        lead, number, order, attempt = step
        keeps_the_numbers = attempt.results is not None and attempt.results == lead.trial.results
        if order is Order.OF_THE_PROGRAM or (order is Order.UNKNOWN and keeps_the_numbers):
            return True
        following = filter(None, map(lead.candidate, range(number + 1, number + 1 + TRIALS_FOR_A_CURE)))
        # A guess is held against the other guess first.
        for candidate in sorted(following, key=lambda each: not order is each.order is Order.GUESSED)[:_RIVALS]:
            if not (self._trials.has(candidate.draft) or self._may_go_on(last)):
                return False
            rival = self._trials.of(candidate.draft)
            is_as_good = rival and rival.findings.keys() <= attempt.findings.keys() - {lead.key}
            if rival and is_as_good and rival.results not in (None, attempt.results, cured.results):
                return False
        return True


def _blames_an_edit(finding: Finding, draft: Draft) -> bool:
    """A push that needs a new reserve, say, is in the wrong place. The two would hand on a page that nothing filled."""
    lines = (draft.original_line(at.file, at.line) for at in finding.locations[:1] if at.file and at.line)
    return finding.kind not in (Kind.UNFINISHED, Kind.STALE_STATE) and any(line % 1 for line in lines)


def _candidates(trial: Trial, key: Hashable) -> Iterator[_Candidate]:
    """Each cure's likeliest place comes before any other's second."""

    def of(cure: Cure) -> Iterator[_Candidate]:
        order = max(each.order if isinstance(each, Insertion) else Order.UNKNOWN for each in cure)
        return (_Candidate(draft, order) for draft in trial.draft.cured(cure))

    seen = set[Hashable]()
    for candidate in itertools.chain.from_iterable(itertools.zip_longest(*map(of, trial.findings[key].cures))):
        if candidate and (texts := frozenset(candidate.draft.texts.items())) not in seen:
            seen.add(texts)
            if any(text != trial.draft.text(path) for path, text in texts):
                yield candidate


def _needed(cured: Trial, trials: Trials, kept: list[Edit], first_trial: int, cures: int) -> Trial:
    """Without the edits that later ones have made needless."""
    new = [edit for edit in cured.draft.edits if edit not in kept]
    for edit in new if len(new) > 1 else ():
        if trials.are_spent or trials.count >= first_trial + TRIALS_FOR_A_CURE * max(cures, len(new) - 1):
            break
        others = [each for each in cured.draft.edits if each != edit]
        fewer = trials.of(Draft.of(others)) if len(others) > len(kept) else None
        if fewer and fewer.results == cured.results and fewer.counts == cured.counts:
            cured = fewer
    return cured
