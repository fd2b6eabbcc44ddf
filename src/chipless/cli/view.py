"""`chipless view`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chipless.cli.output import print_report
from chipless.report import InputError, Report
from chipless.report.report import passes
from chipless.report.storage import write_whole

Switch = Annotated[bool, Parameter(negative="", show_default=False)]


def view(
    report: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    json: Switch = False,
    strict: Switch = False,
) -> int:
    """Show a saved report. The exit status is 1 if it has an error.

    Args:
        report: A file written by Report.save.
        output: Write to this file instead of the terminal.
        json: Give JSON instead of text.
        strict: Count warnings as errors in the exit status.
    """
    loaded = Report.load(report)
    if output and output.suffix.lower() in (".html", ".sarif"):
        raise InputError(f"cannot write {output}: view gives text or JSON, not {output.suffix}")
    if output and output.exists() and output.samefile(report):
        raise InputError(f"cannot write {output}: that would replace the report itself")
    if output:
        write_whole(output, loaded.to_json() if json or output.suffix.lower() == ".json" else f"{loaded}\n")
    elif json:
        print(loaded.to_json(), end="")
    else:
        print_report(loaded)
    return 0 if passes(loaded, "strict" if strict else True) else 1
