"""Finds synchronisation that a launch does not need, by leaving it out.

Each piece of advice is tried with all the earlier ones applied, so they hold together.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chipless.report import Finding, Location, patches
from chipless.report.cures import ASSEMBLY
from chipless.report.findings import Edit
from chipless.report.rules import Rule
from chipless.toolchain import overlays
from chipless.toolchain.lines import Line, source_text
from chipless.verify import places
from chipless.verify.drafts import Draft
from chipless.verify.places import Splice
from chipless.verify.proofs import Search
from chipless.verify.statements import Kind
from chipless.verify.trials import Trial, Trials, key_of


class Vocabulary(NamedTuple):
    """A target's statements that only synchronise. Each is a regular expression, for text with no white space."""

    spare: Rule
    alone: str
    too_wide: Rule | None = None
    wide: str = ""
    """Those of `alone` for which something narrower may do."""
    pairs: Mapping[str, str] = {}
    """For one that sets a flag, the one that waits for it. Their groups must be equal."""
    narrower: Mapping[str, Sequence[str]] = {}
    """What to try in place of some, beside the cures for leaving them out."""
    allows: Callable[[], bool] = lambda: True
    """A last test of advice that has passed the others. It runs on the overlay that has the advice."""


class _Sync(NamedTuple):
    line: Line
    code: str
    removal: Edit


def advise(original: Trial, trials: Trials, vocabulary: Vocabulary) -> tuple[list[Finding], set[tuple[Path, int]]]:
    """With the lines that it found to be needed."""
    syncs = [each for line in sorted(original.report.reached) if (each := _sync_at(Line(*line), vocabulary))]
    current, advice, needed = original, list[Finding](), {each.line for each in syncs}
    for group in _groups(syncs, vocabulary):
        if trials.are_spent or not needed.issuperset(each.line for each in group):
            continue
        removals = [each.removal for each in group]
        earlier = [edit for finding in advice for edit in finding.edits]
        if not (without := trials.of(Draft.of([*earlier, *removals]))):
            continue
        rule, better = vocabulary.spare, without
        if not _is_as_good(without, original) and vocabulary.too_wide:
            rule, better = vocabulary.too_wide, _narrowed(group[0], without, current, earlier, trials, vocabulary)
        own = removals if better is without else [each for each in better.draft.edits if each not in earlier]
        # An edit that has merged with an earlier one could not be applied by itself.
        if not (_is_as_good(better, original) and Draft.of([*earlier, *own]).texts == better.draft.texts):
            continue
        with overlays.using(better.draft.texts):
            if vocabulary.allows():
                advice.append(_told(rule, group, own, _saving(current, better)))
                current, needed = better, needed - {each.line for each in group}
    return advice, set(needed)


def _sync_at(line: Line, vocabulary: Vocabulary) -> _Sync | None:
    text, draft = Draft().text(line.file), Draft()
    if line.file.suffix in ASSEMBLY:
        code = re.split(r";|//", source_text(line) or "")[0]
        removal = Edit(file=str(line.file), line=line.number, removed=1, added="")
    elif (statement := (syntax := draft.syntax(line.file)).at_line(line.number)) and statement.kind is Kind.SIMPLE:
        code, splice = syntax.code_of(statement), places.removal(syntax, statement)
        first, last = syntax.line_of(statement.start), syntax.line_of(statement.stop)
        left = patches.lines_of(draft.spliced([(line.file, splice)]).texts[line.file])
        added = "" if _is_whole_lines(text, splice) else left[first - 1]
        removal = Edit(file=str(line.file), line=first, removed=last - first + 1, added=added)
    else:
        return None
    code, patterns = "".join(code.split()), (vocabulary.alone, *vocabulary.pairs, *vocabulary.pairs.values())
    return _Sync(line, code, removal) if any(re.fullmatch(each, code) for each in patterns) else None


def _is_whole_lines(text: str, splice: Splice) -> bool:
    return text[splice.stop - 1] == "\n"


def _groups(syncs: list[_Sync], vocabulary: Vocabulary) -> Iterator[list[_Sync]]:
    """What can go together: a flag's set with its next wait, or else with all its other sets and waits."""
    yield from ([each] for each in syncs if re.fullmatch(vocabulary.alone, each.code))
    for sets, waits in vocabulary.pairs.items():
        by_flag: dict[tuple[str, ...], list[tuple[bool, _Sync]]] = {}
        for each in syncs:
            if found := (is_set := re.fullmatch(sets, each.code)) or re.fullmatch(waits, each.code):
                by_flag.setdefault(found.groups(), []).append((bool(is_set), each))
        for uses in by_flag.values():
            yield [each for _, each in uses]
            following = itertools.pairwise(uses) if len(uses) > 2 else ()
            yield from ([one, other] for (is_set, one), (also_set, other) in following if is_set and not also_set)


def _narrowed(
    sync: _Sync, without: Trial, current: Trial, earlier: list[Edit], trials: Trials, vocabulary: Vocabulary
) -> Trial:
    """`without` itself if nothing narrower will do."""
    if not re.fullmatch(vocabulary.wide, sync.code):
        return without
    old = patches.lines_of(patches.text_of(Path(sync.removal.file)))[sync.line.number - 1]
    for pattern, others in vocabulary.narrower.items():
        for other in others if re.search(pattern, old) else ():
            trial = trials.of(Draft.of([*earlier, replace(sync.removal, added=re.sub(pattern, other, old))]))
            if trial and _is_as_good(trial, current):
                return trial
    new = without.findings.keys() - current.findings.keys()
    cured = Search(trials, current.findings.keys()).cure(without, next(iter(new))) if 0 < len(new) <= 2 else None
    return cured if cured and (_saving(current, cured) or 0) > 0 else without


def _is_as_good(trial: Trial, original: Trial) -> bool:
    """Other advice, such as that an order is only assumed, counts against it too. So does more of a known finding."""
    return trial.results == original.results and _counts(trial) <= _counts(original)


def _counts(trial: Trial) -> Counter[Hashable]:
    """A waiver may be for one line of a finding that stands for many."""
    counts = trial.counts.copy()
    for each in trial.report.advice:
        counts[key_of(each, trial.draft)] += each.count
    return counts


def _saving(before: Trial, after: Trial) -> float | None:
    timings = before.report.timing, after.report.timing
    return timings[0].microseconds - timings[1].microseconds if timings[0] and timings[1] else None


def _told(rule: Rule, group: list[_Sync], edits: list[Edit], saving: float | None) -> Finding:
    added = " ".join(" ".join(edit.added for edit in edits).split())
    is_spare = all(edit in [each.removal for each in group] for edit in edits)
    what = "this statement orders" if len(group) == 1 else "these statements order"
    message = f"{what} {'nothing' if is_spare else 'more than is needed'} for these inputs"
    fix = f"delete {'it' if len(group) == 1 else 'them'}" if is_spare else f"replace it with {added.rstrip(';')}"
    fix += ", if that holds for all your inputs."
    if saving and saving > 0:
        fix += f" That saves an estimated {saving:.3g} us."
    locations = [Location(file=str(line.file), line=line.number, source=source_text(line)) for line, _, _ in group]
    return replace(rule.finding(message, fix, *locations), proven=True, edits=tuple(edits))
