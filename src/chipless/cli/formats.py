"""Writes a report in the format that a file's name asks for."""

from pathlib import Path

from chipless.cli.registry import all_rules
from chipless.report import Report
from chipless.report.files import write_whole


def write_report(
    report: Report, path: Path, title: str, saved_as: Path | None = None, *, complete: bool = True
) -> None:
    """`saved_as` is the file that the report was read from. `complete` is whether its run has done its work."""
    suffix = path.suffix.lower()
    if suffix in (".html", ".htm", ".sarif"):
        from chipless.report import sarif
        from chipless.report.page import layout

        all_rules()  # These two explain each rule, and a rule is known once its target is imported.
        write_whole(
            path,
            sarif.render(report, saved_as or path, complete=complete)
            if suffix == ".sarif"
            else layout.render(report, title),
        )
    else:
        write_whole(path, report.to_json() if suffix == ".json" else f"{report}\n")
