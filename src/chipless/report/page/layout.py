"""The page: a summary, each finding beside its source, the memories, and the timeline."""

from collections.abc import Sequence
from pathlib import Path

from chipless.report import summaries
from chipless.report.files import source_lines
from chipless.report.findings import Finding, Location, extent, proof_of
from chipless.report.page import drawings
from chipless.report.page.markup import Markup, tag
from chipless.report.report import Report
from chipless.report.rules import RULES, Kind

_CONTEXT = 2
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)


def render(report: Report, title: str) -> str:
    findings = [*report.findings, *report.waived]
    body = [tag("h1", title), tag("p", summaries.summary(report.findings, report.waived), class_="summary")]
    if len(findings) > 1:
        body.append(
            tag("ol", (tag("li", tag("a", f.rule, href=f"#f{n}"), f" {f.message}") for n, f in enumerate(findings)))
        )
    body += [_finding(finding, number) for number, finding in enumerate(findings)]
    if report.patch:
        body += [tag("h2", "Patch"), _lines(summaries.patch(report.patch).partition("\n")[2])]
    body += [_finding(each, len(findings) + number, "advice") for number, each in enumerate(report.advice)]
    if report.memories:
        body += [tag("h2", "On-chip memory"), *map(drawings.memory, report.memories)]
    if report.timing:
        body += [tag("h2", "Estimated timeline"), drawings.timeline(report.timing.trace), _lines(str(report.timing))]
    if report.watched or report.approximate:
        body += [tag("h2", "Values"), _lines(summaries.values(report.watched, report.approximate))]
    if report.printed:
        body += [tag("h2", "Printed"), _lines("\n".join(report.printed))]
    style = tag("style", Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8")))
    head = tag("head", _HEAD, tag("title", title), style)
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _finding(finding: Finding, number: int, status: str = "") -> Markup:
    status = status or ("waived" if finding.waiver else "error" if finding.severity == "error" else "warning")
    parts = [
        tag(
            "h2",
            tag("span", status, class_="badge"),
            " ",
            tag("code", finding.rule),
            tag("small", extent(finding)),
        ),
        tag("p", finding.message, class_="message"),
    ]
    if finding.kind == Kind.RACE and len(finding.locations) > 1:
        parts.append(drawings.race(finding))
    if any(location.waits_for for location in finding.locations):
        parts.append(drawings.wait_graph(finding))
    parts += [
        *map(_excerpt, finding.locations),
        tag("p", tag("b", "Fix: "), finding.fix.replace("\n", " "), class_="fix"),
    ]
    if finding.proven:
        parts.append(tag("p", tag("b", f"{proof_of(finding).capitalize()}.")))
    if finding.waiver:
        parts.append(tag("p", tag("b", "Waived: "), finding.waiver))
    if finding.rule in RULES:
        facts = (tag("p", tag("b", f"{label}: "), fact) for label, fact in RULES[finding.rule].facts().items())
        parts.append(tag("details", tag("summary", "About this rule"), facts))
    return tag("section", parts, id=f"f{number}", class_=status)


def _excerpt(location: Location) -> Markup:
    rows = [
        tag("div", tag("span", str(number or "")), line.expandtabs(4), class_="hit" * (number == location.line))
        for number, line in _source(location)
    ]
    return tag(
        "figure", tag("figcaption", tag("b", location.short), f" {location.note}"), tag("pre", rows) if rows else ""
    )


def _source(location: Location) -> Sequence[tuple[int | None, str]]:
    """The lines around a location, if its file is still as it was. Otherwise the one line that the report kept."""
    number = location.line or 0
    lines = source_lines(Path(location.file)) if location.file and location.source else []
    if 0 < number <= len(lines) and lines[number - 1].strip() == location.source:
        return list(enumerate(lines, 1))[max(0, number - 1 - _CONTEXT) : number + _CONTEXT]
    return [(location.line, location.source)] if location.source else []


def _lines(paragraph: str) -> Markup:
    return tag("pre", (tag("div", line or " ") for line in paragraph.split("\n")))
