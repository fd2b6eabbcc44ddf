"""Reads a report in terms of the `// @label` comments in a test's kernel."""

import re


def labels(finding):
    return [
        match[1] if (match := re.search(r"@(\w+)", location.source or "")) else None for location in finding.locations
    ]


def summary(report):
    """Each finding as (rule, label of each location)."""
    return [(finding.rule.partition("/")[2], *labels(finding)) for finding in report.findings]
