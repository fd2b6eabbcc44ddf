"""What `fix=` and `advise=` add to a launch."""

import contextlib
import os
from collections.abc import Callable, Hashable, Iterable, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from chipless.machine.storage import Outcome, Storage
from chipless.report import Error, Finding, InputError, Report, patches
from chipless.report.errors import CompileError
from chipless.report.findings import Edit
from chipless.report.waivers import with_waiver
from chipless.runtime import protocol, python_api
from chipless.runtime.ledger import Ledger, RunSoFar, Standing
from chipless.toolchain import overlays
from chipless.verify import advice, proofs
from chipless.verify.advice import Vocabulary
from chipless.verify.drafts import Draft
from chipless.verify.trials import Trial, Trials, key_of, results

Run: TypeAlias = Callable[[], tuple[Outcome, bytes | None]]
"""Builds the kernels on the current overlay and runs them, but commits nothing. It gives the `results` too."""

MOST_TRIALS = 200
"""For one launch's patch, and again for its advice."""
_NO_SOURCE = " The kernel's source is unknown, or has changed since it was built."


class Wanted(NamedTuple):
    fix: bool
    advise: bool
    ask_the_run: Callable[[list[Finding]], RunSoFar] | None = None

    @staticmethod
    def by_caller(fix: object, advise: object) -> "Wanted":
        """Or by the `chipless run` that the caller is part of."""
        for name, value in (("fix", fix), ("advise", advise)):
            if not isinstance(value, bool):
                raise InputError(f"{name} must be True or False, not {value!r}")
        by_run = os.environ.get(protocol.WANTED_VARIABLE, "").split()
        ask = python_api.run_so_far if by_run and not fix else None
        return Wanted(bool(fix) or "fix" in by_run, bool(advise) or "advise" in by_run, ask)

    @staticmethod
    def by_run(ledger: Ledger, report: Report) -> "Wanted":
        """A loop of launches has its findings cured only once."""
        fix = ledger.fix and bool(ledger.edits or Standing.NEW in ledger.so_far(report.findings).standings)
        return Wanted(fix, ledger.advise, ledger.so_far if fix or ledger.advise else None)

    def if_(self, checked: bool) -> "Wanted":
        return self if checked else Wanted(fix=False, advise=False)

    def so_far(self, findings: list[Finding]) -> RunSoFar:
        """A `waive` block counts as the run's waivers do."""
        edits, standings = self.ask_the_run(findings) if self.ask_the_run else ([], [Standing.NEW] * len(findings))
        pairs = zip(findings, standings, strict=True)
        return RunSoFar(edits, [Standing.WAIVED if with_waiver(each).waiver else standing for each, standing in pairs])


def verify(
    wanted: Wanted,
    outcome: Outcome,
    storages: Iterable[Storage],
    run: Run | None,
    vocabulary: Vocabulary,
    *,
    is_current: Callable[[], bool] = lambda: True,
    is_made_from: Callable[[Path], bool] = Path.is_file,
) -> None:
    """Add to the report of a launch that is not yet committed. With no `run`, its source is not known.

    `is_current` builds the sources as they are now, and says whether they still give the code that ran.
    """
    if not (wanted.fix or wanted.advise):
        return
    report = outcome.report
    edits, in_order = wanted.so_far(report.findings)
    standings = {key_of(each, Draft()): standing for each, standing in zip(report.findings, in_order, strict=True)}
    earlier = [edit for edit in edits if is_made_from(Path(edit.file))]
    if not (wanted.advise or earlier or Standing.NEW in in_order):
        return

    def judge(judged: Callable[[Finding], Finding]) -> None:
        pairs = zip(report.findings, in_order, strict=True)
        report.findings = [judged(each) if standing is Standing.NEW else each for each, standing in pairs]

    if not (run and _holds(is_current)):
        report.lacks_source = True
        if wanted.fix:
            judge(lambda each: proofs.unproven(each, _NO_SOURCE))
        return
    waived = {key for key, standing in standings.items() if standing is Standing.WAIVED}

    def trial(draft: Draft) -> Trial | None:
        try:
            with overlays.using(draft.texts):
                again, digest = run()
        except CompileError:
            return None
        # A waiver excuses a new finding only if the original run stopped before it could get there.
        unseen = set() if outcome.finished else _waived(wanted, again.report.findings, draft)
        return Trial.of(draft, again.report, digest, waived | unseen)

    original = Trial.of(Draft(), report, results(outcome, storages), waived)
    if wanted.fix:
        trials = Trials(lambda draft: trial(draft) if draft.only_adds_to(earlier) else None, MOST_TRIALS)
        judge(_fix(original, trials, trial, earlier, standings))
    if wanted.advise and outcome.finished and not original.errors:
        found, report.needed = advice.advise(original, Trials(trial, MOST_TRIALS), vocabulary)
        report.advice += found
    elif wanted.advise:
        report.needed = set(report.reached)


def _holds(is_current: Callable[[], bool]) -> bool:
    with contextlib.suppress(Error):
        return is_current()
    return False


def _waived(wanted: Wanted, findings: list[Finding], draft: Draft) -> Set[Hashable]:
    """A waiver names a line of the file as it is."""
    unmoved = [replace(each, locations=tuple(map(draft.original_location, each.locations))) for each in findings]
    pairs = zip(findings, wanted.so_far(unmoved).standings, strict=True)
    return {key_of(each, draft) for each, standing in pairs if standing is Standing.WAIVED}


def _fix(
    original: Trial,
    trials: Trials,
    trial: Callable[[Draft], Trial | None],
    earlier: list[Edit],
    standings: dict[Hashable, Standing],
) -> Callable[[Finding], Finding]:
    """The edits that earlier launches have proven must hold for this one too. Returns what judges a new finding."""
    report, patch = original.report, Draft.of(earlier)
    start = trials.of(patch) if earlier else original
    cured = {key for key, standing in standings.items() if standing is Standing.CURED}
    if not (start and _is_no_worse(start, original) and cured.isdisjoint(start.findings)):
        files = patch.texts.items() if len(patch.texts) > 1 else ()
        alone = {path: trial(Draft({path: text})) for path, text in files}
        unchanged = original.results, original.counts
        involved = [path for path, each in alone.items() if not each or (each.results, each.counts) != unchanged]
        report.refuted = set(map(str, involved or patch.texts))
        return proofs.unproven
    proof = proofs.search(start, trials, [key for key, standing in standings.items() if standing is Standing.NEW])
    if proof.cured.results is not None:
        proof.credits.update(dict.fromkeys(original.findings.keys() - start.findings.keys(), earlier))
    report.patch, report.tried_with = patches.unified(proof.cured.draft.edits), earlier
    return proof.judged


def _is_no_worse(patched: Trial, original: Trial) -> bool:
    """Only a launch with no fault must keep its numbers."""
    if not patched.findings.keys() <= original.findings.keys():
        return False
    is_spoilt = bool(original.errors) or patched.findings.keys() < original.findings.keys()
    return patched.results == original.results or (is_spoilt and patched.results is not None)
