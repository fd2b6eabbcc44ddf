"""`chipless run`."""

import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chipless.cli import idle_options, reruns
from chipless.cli.formats import write_report
from chipless.cli.output import Switch, exit_status, print_text
from chipless.cli.registry import all_rules, targets
from chipless.report import Error, Finding, InputError, Report
from chipless.report.errors import choice
from chipless.report.files import LARGEST_SOURCE, read_whole, write_whole
from chipless.report.patches import bytes_of, command_for
from chipless.report.summaries import summary
from chipless.report.text import counted, printable
from chipless.report.waivers import Waiver, read_waivers
from chipless.runtime import programs
from chipless.runtime.ledger import Ledger
from chipless.runtime.protocol import WANTED_VARIABLE
from chipless.runtime.server import news

_AGAIN = "to try edits of host code, the command now runs again, with no network. What it writes is thrown away"
_EMPTY = "so the patch is empty"
_NO_LAUNCH = "the program launched no kernel, so nothing was checked"
_IF_EXPECTED = (
    ". If you expected some, check that it is linked dynamically, and that it uses ACL, HIP, an RK3588 driver, "
    "tt-metal or chipless's Python API"
)
_FOR_TRITON = ". Triton needs --chip gfx942 or --chip gfx1250"


def run(
    *command: str,
    chip: str | None = None,
    strict: Switch = False,
    report: Path | None = None,
    waivers: Path | None = None,
    only: Annotated[list[str] | None, Parameter(negative="", consume_multiple=False)] = None,
    fix: Path | None = None,
    advise: Switch = False,
) -> int:
    """Run a program and all that it starts, with the models in place of the chips, and check every launch.

    Findings go to standard error. The exit status is 1 after an error finding, and otherwise the program's own.

    Args:
        command: The program and its arguments, after `--`.
        chip: The model to use within the target that the program calls, such as A3.
        strict: Count warnings as errors in the exit status.
        report: Write one report for the whole run: a page for .html, SARIF for .sarif, JSON for .json, or else text.
        waivers: A TOML file of findings to live with.
        only: Check only the kernels whose names match this glob, and run the others unchecked. It may be repeated.
        fix: Write a patch here, with the edits that a new run has proven. Your files are not changed. For a fault of
            the host, the whole command runs again, in a sandbox.
        advise: Name the synchronisation that no launch needed.
    """
    programs.require_runnable(command, "chipless run -- make check")
    if chip is not None:
        choice("--chip", chip, dict.fromkeys(name for target in targets().values() for name in target.chips()))
    for given in filter(None, (waivers, *map(Path, command))):
        for output in (each for each in (report, fix) if each and _is_same(each, given)):
            raise InputError(f"cannot write {output}: that would replace an input")
    if fix and (str(fix) == "-" or (report and fix.resolve() == report.resolve())):
        raise InputError(f"cannot write the patch to {fix}: --fix takes the name of a file of its own")
    if (
        fix
        and fix.is_file()
        and not read_whole(fix, LARGEST_SOURCE).startswith((b"--- ", b"diff "))
        and fix.stat().st_size
    ):
        raise InputError(f"cannot write {fix}: it exists, and is no patch. --fix takes the name of the patch to write")

    def save(*, last: bool = False, complete: bool = False) -> None:
        if report and (last or report.is_file() or not report.exists() or report.is_dir()):  # A pipe takes only one.
            write_report(ledger.report(), report, " ".join(command), complete=complete)

    def tell(heading: str, findings: list[Finding]) -> None:
        """The report is saved each time, so that it is there even if this process is killed."""
        try:
            save()
        except Error as error:
            print(f"chipless: {printable(str(error))}", file=sys.stderr)
        print_text(news(heading, findings), stderr=True)

    orders = reruns.Orders(command, chip, _known_waivers(waivers) if waivers else (), only or ())
    ledger = Ledger(tell, orders.waivers, orders.only, fix=bool(fix), advise=advise)
    save()
    if fix:
        write_whole(fix, "")
    started = time.monotonic()
    ending = orders.execute(ledger, {WANTED_VARIABLE: "fix " * bool(fix) + "advise" * advise})
    if fix and ledger.of_the_host() and ending.status <= programs.SIGNALLED:
        print_text(f"chipless: {_AGAIN}\n", stderr=True)
        ending.remarks.extend(reruns.cure_the_host(orders, ledger, time.monotonic() - started))
    save(last=True, complete=not ending.status or (ledger.launches > 0 and ending.status <= programs.SIGNALLED))
    whole = ledger.report()
    if fix:
        write_whole(fix, bytes_of(whole.patch))
    print_text(news("for every launch", [each for each in whole.advice if each.edits]), stderr=True)
    remarks = (
        *ending.remarks,
        *idle_options.remarks(orders, ledger, ending),
        *_verdicts(ledger, whole, fix),
        *_summary(ledger, orders, ending.status),
    )
    print_text("".join(f"chipless: {line}\n" for line in remarks), stderr=True)
    return exit_status(whole, strict=strict) or ending.status


def _is_same(report: Path, given: Path) -> bool:
    try:
        return report.is_file() and report.samefile(given)
    except (OSError, ValueError):  # An argument need not be a path.
        return False


def _known_waivers(path: Path) -> list[Waiver]:
    waivers = read_waivers(path)
    for waiver in waivers:
        if waiver.rule not in all_rules():
            raise InputError(f"{path} waives {waiver.rule!r}, which is no rule. `chipless explain` lists them")
    return waivers


def _verdicts(ledger: Ledger, report: Report, fix: Path | None) -> list[str]:
    lines = list(map(printable, ledger.withdrawn))
    if ledger.unverified and (fix or ledger.advise):
        lines.append(
            f"--fix and --advise passed over {ledger.unverified} of {ledger.launches} launches, whose kernels "
            "chipless cannot build again"
        )
    if fix and report.findings:
        proven = sum(finding.proven for finding in report.findings)
        cured = f"{printable(str(fix))} cures {proven} of {counted(len(report.findings), 'finding')}"
        lines.append(
            f"{cured}. Apply it with {command_for(report.patch)}" if proven else f"no edit was proven, {_EMPTY}"
        )
    elif fix:
        lines.append(f"there is nothing to cure, {_EMPTY}")
    if ledger.advise and ledger.launches > ledger.unverified and not any(each.edits for each in report.advice):
        lines.append("--advise found no spare synchronisation" + " in the launches with no error" * (not report.ok))
    return lines


def _summary(ledger: Ledger, orders: reruns.Orders, status: int) -> list[str]:
    report = ledger.report()
    found = summary(report.findings, report.waived)
    if ledger.launches:
        launches = f"{ledger.launches} launch" + "es" * (ledger.launches != 1)
        unchecked = f" ({ledger.unchecked} unchecked)" * bool(ledger.unchecked)
        return [f"{launches}{unchecked}: {found}"]
    if report.findings or report.waived:
        return [_NO_LAUNCH, found]
    # With no chip, PyTorch finds no GPU, and its error says nothing of chipless.
    may_be_triton = not orders.chip and Path(orders.command[0]).name.startswith(("python", "pytest"))
    return [_NO_LAUNCH + _IF_EXPECTED * (not status) + _FOR_TRITON * (not status or may_be_triton)]
