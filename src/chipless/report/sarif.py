"""A report as SARIF 2.1.0, which code-scanning services and editors show beside the source."""

import contextlib
import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chipless.report.findings import Edit, Finding, Location
from chipless.report.report import Report
from chipless.report.rules import RULES

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_LOCATIONS = 1000
"""GitHub refuses a result with more."""


def render(report: Report, saved_as: Path, *, complete: bool = True) -> str:
    """GitHub refuses a whole upload for one result with no file, so a finding with no source points to `saved_as`.

    A run that is not `complete` says so, lest a service take the findings that it never reached for cured.
    """
    findings = [*report.findings, *report.waived, *report.advice]
    rules = [_rule(name) for name in dict.fromkeys(finding.rule for finding in findings)]
    run = {
        "tool": {"driver": {"name": "chipless", "version": version("chipless"), "rules": rules}},
        "invocations": [
            {"executionSuccessful": complete, "workingDirectory": {"uri": Path.cwd().as_uri().rstrip("/") + "/"}}
        ],
        "results": [_result(finding, saved_as, is_advice=finding in report.advice) for finding in findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> dict[str, Any]:
    facts = RULES[name].facts() if name in RULES else {"Why": "This version of chipless does not know the rule."}
    return {
        "id": name,
        "shortDescription": {"text": name.rpartition("/")[2].replace("-", " ").capitalize() or "A finding"},
        "fullDescription": {"text": facts["Why"]},
        "help": {"text": "\n\n".join(f"{label}: {text}" for label, text in facts.items())},
    }


def _result(finding: Finding, saved_as: Path, *, is_advice: bool) -> dict[str, Any]:
    places = sorted(finding.locations[:_MOST_LOCATIONS], key=lambda place: not place.file) or [Location()]
    locations = [{"id": number, **_location(each, saved_as)} for number, each in enumerate(places)]
    return {
        "ruleId": finding.rule,
        "level": "note" if is_advice else "error" if finding.severity == "error" else "warning",
        "message": _message(f"{finding.message}\nFix: {finding.fix}"),
        "locations": locations[:1],
        "relatedLocations": locations[1:],
        "occurrenceCount": max(1, finding.count),
        "suppressions": [{"kind": "external", "justification": finding.waiver}] if finding.waiver else [],
    } | ({"fixes": [_fix(finding)]} if finding.edits else {})


def _fix(finding: Finding) -> dict[str, Any]:
    changes = [
        {
            "artifactLocation": {"uri": _uri(Path(file))},
            "replacements": [_replacement(edit) for edit in finding.edits if edit.file == file],
        }
        for file in dict.fromkeys(edit.file for edit in finding.edits)
    ]
    added = " ".join(" ".join(edit.added for edit in finding.edits).split())
    told = finding.fix if finding.kind == "spare" else f"Add {added}" if added else "Delete these lines."
    return {"description": _message(told), "artifactChanges": changes}


def _replacement(edit: Edit) -> dict[str, Any]:
    region = {"startLine": edit.line, "startColumn": 1, "endLine": edit.line + edit.removed, "endColumn": 1}
    return {"deletedRegion": region, "insertedContent": {"text": edit.added}}


def _uri(path: Path) -> str:
    # Services match results to a repository by paths relative to its root, where a CI job runs, and follow no link.
    with contextlib.suppress(ValueError):  # A report may name a path that no file can have.
        path = Path(os.path.realpath(path))
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return "file://" * path.is_absolute() + quote(str(path), errors="backslashreplace")


def _location(location: Location, saved_as: Path) -> dict[str, Any]:
    uri = _uri(Path(location.file or saved_as))
    line = max(1, location.line or 1) if location.file else 1
    note = location.note if location.file else ": ".join(filter(None, (location.short, location.source, location.note)))
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}},
        "message": _message(note or location.short),
    }


def _message(text: str) -> dict[str, str]:
    """SARIF reads square brackets as a link."""
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}
