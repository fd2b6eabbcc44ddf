"""Prints reports, in colour on a terminal."""

import re
import sys
from typing import Annotated

from cyclopts import Parameter

from chipless.report import Report
from chipless.report.report import passes

Switch = Annotated[bool, Parameter(negative="", show_default=False)]

_STYLES = {r"^error\[.*?\]": "bold red", r"^warning\[.*?\]": "bold yellow", r"^  fix:": "bold green"}


def print_report(report: Report) -> None:
    print_text(f"{report}\n")


def print_text(plain: str, *, stderr: bool = False) -> None:
    if not re.search("|".join(_STYLES), plain, re.MULTILINE):  # Importing rich takes a tenth of a command's start.
        print(plain, end="", file=sys.stderr if stderr else sys.stdout, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    text = Text(plain)
    for pattern, style in _STYLES.items():
        text.highlight_regex(f"(?m){pattern}", style)
    Console(soft_wrap=True, stderr=stderr).print(text, end="")


def show(report: Report, *, json: bool, strict: bool) -> int:
    if json:
        print(report.to_json(), end="")
    else:
        print_report(report)
    return exit_status(report, strict=strict)


def exit_status(report: Report, *, strict: bool) -> int:
    return 0 if passes(report, "strict" if strict else True) else 1
