"""A report as SARIF 2.1.0, which code-scanning services and editors show beside the source."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from chipless.report.findings import Finding, Location
from chipless.report.report import Report
from chipless.report.rules import RULES

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render(report: Report) -> str:
    findings = [*report.findings, *report.waived]
    rules = [_rule(name) for name in dict.fromkeys(finding.rule for finding in findings)]
    run = {
        "tool": {"driver": {"name": "chipless", "version": version("chipless"), "rules": rules}},
        "results": [_result(finding) for finding in findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> dict[str, Any]:
    if name not in RULES:
        return {"id": name}
    facts = "\n\n".join(f"{label}: {text}" for label, text in RULES[name].facts().items())
    return {"id": name, "fullDescription": {"text": RULES[name].why}, "help": {"text": facts}}


def _result(finding: Finding) -> dict[str, Any]:
    locations = [{"id": number, **_location(each)} for number, each in enumerate(finding.locations)]
    return {
        "ruleId": finding.rule,
        "level": "error" if finding.severity == "error" else "warning",
        "message": _message(f"{finding.message}\nFix: {finding.fix}"),
        "locations": locations[:1],
        "relatedLocations": locations[1:],
        "occurrenceCount": max(1, finding.count),
        "suppressions": [{"kind": "external", "justification": finding.waiver}] if finding.waiver else [],
    }


def _location(location: Location) -> dict[str, Any]:
    if not location.file:
        return {"logicalLocations": [{"name": location.short}], "message": _message(location.note)}
    # Services match results to a repository by paths relative to its root, where a CI job runs.
    path = Path(location.file)
    path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    uri = "file://" * path.is_absolute() + quote(str(path), errors="backslashreplace")
    region = {"region": {"startLine": location.line}} if (location.line or 0) > 0 else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}, "message": _message(location.note)}


def _message(text: str) -> dict[str, str]:
    """SARIF reads square brackets as a link."""
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}
