"""The parts of a report that follow its findings, as text."""

import numpy as np

from chipless.report.findings import Finding, Watched
from chipless.report.patches import command_for
from chipless.report.rules import Severity
from chipless.report.text import counted, joined

_WRITES_SHOWN = 8


def values(watched: dict[str, list[Watched]], approximate: list[str]) -> str:
    paragraphs = [_watched(line, writes) for line, writes in watched.items()]
    paragraphs += [[f"the chip's last bits may differ after: {', '.join(approximate)}"]] * bool(approximate)
    return "\n\n".join(map(joined, paragraphs))


def advice(finding: Finding) -> str:
    return "advice" + str(finding).removeprefix(finding.severity)


def patch(diff: str) -> str:
    return (
        joined([f"patch, for {command_for(diff)}:", *diff.replace("\r", "").removesuffix("\n").split("\n")])
        if diff
        else ""
    )


def summary(findings: list[Finding], waived: list[Finding]) -> str:
    errors = sum(finding.severity == Severity.ERROR for finding in findings)
    found = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}" if findings else "no findings"
    return found + f", {len(waived)} waived" * bool(waived)


def _watched(line: str, writes: list[Watched]) -> list[str]:
    lines = [f"watch {line}: {counted(len(writes), 'write')}"]
    for write in writes[:_WRITES_SHOWN]:
        values = np.array2string(write.values.ravel(), max_line_width=999, threshold=8, edgeitems=4, precision=4)
        what = f"{write.values.size} {write.values.dtype} at {write.memory} {write.address:#x}"
        lines.append(f"  {write.core}, pass {write.pass_number}: {what}: {values}")
    if len(writes) > _WRITES_SHOWN:
        lines.append(f"  and {len(writes) - _WRITES_SHOWN} more in report.watched")
    return lines
