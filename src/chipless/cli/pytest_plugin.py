"""pytest loads this by itself. A failing launch shows the test's line and the findings, and can save its report."""

import hashlib
import re
from collections.abc import Generator
from pathlib import Path
from types import TracebackType

import pytest

import chipless

_PACKAGE = Path(chipless.__file__).parent
_LONGEST_NAME = 120


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "save the report of each launch that fails a test in DIR, as JSON and HTML"
    parser.getgroup("chipless").addoption("--chipless-reports", metavar="DIR", type=Path, help=about)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    failure = call.excinfo
    if failure and isinstance(failure.value, chipless.Error) and not item.config.getoption("fulltrace", False):
        _end_at_the_users_call(failure.tb)
    result = yield
    folder = item.config.getoption("chipless_reports")
    if folder and result.failed and failure and isinstance(failure.value, chipless.KernelFault):
        result.sections.append(
            ("chipless", _save(failure.value.report, item.config.invocation_params.dir / folder, item.nodeid))
        )
    return result


def _end_at_the_users_call(trace: TracebackType) -> None:
    while trace.tb_next and not Path(trace.tb_next.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
        trace = trace.tb_next
    trace.tb_next = None


def _save(report: "chipless.Report", folder: Path, test: str) -> str:
    from chipless.cli.formats import write_report  # Every run of pytest loads this plugin, and few get here.

    # Parallel workers share the folder, and two tests may differ only in characters that a file name cannot have.
    name = re.sub(r"\W+", "-", test, flags=re.ASCII)[-_LONGEST_NAME:].strip("-")
    stem = folder / f"{name}-{hashlib.sha256(ascii(test).encode()).hexdigest()[:8]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for suffix in (".json", ".html"):
            write_report(report, stem.with_suffix(suffix), test)
    except (OSError, chipless.Error) as error:
        return f"the report was not saved: {error}"
    return f"the report is in {stem}.html and .json"
