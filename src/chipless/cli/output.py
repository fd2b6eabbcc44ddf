"""Prints reports, in colour on a terminal."""

from rich.console import Console
from rich.text import Text

from chipless.report import Report

_STYLES = {r"(?m)^error\[.*?\]": "bold red", r"(?m)^warning\[.*?\]": "bold yellow", r"(?m)^  fix:": "bold green"}


def print_report(report: Report) -> None:
    text = Text(str(report))
    for pattern, style in _STYLES.items():
        text.highlight_regex(pattern, style)
    Console(soft_wrap=True).print(text)
