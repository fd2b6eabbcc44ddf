"""Dispatches the commands. Exit status is 0 when clean, 1 with error findings, and 2 for bad input."""

import io
import os
import sys
from collections.abc import Iterable, Sequence

from cyclopts import App, CycloptsError, UnknownOptionError

from chipless.cli import svdquant
from chipless.cli.demo import demo
from chipless.cli.explain import explain
from chipless.cli.registry import Target, own_targets, targets
from chipless.cli.run import run
from chipless.cli.view import view
from chipless.report import Error
from chipless.report.errors import entry_point
from chipless.report.text import printable

_BAD_INPUT = 2

app = App(name="chipless", help="Run accelerator kernels on a CPU, and name each fault.", result_action="return_value")
for command in (run, demo, explain, svdquant.app, view):
    app.command(command)


def _add_commands(offering: Iterable[Target]) -> None:
    for target in offering:
        if target.commands is not None and target.commands.name[0] not in app:
            app.command(target.commands)


_add_commands(own_targets())


@entry_point
def _command(arguments: Sequence[str] | None) -> int:
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    if not first or first[0].startswith("-") or first[0] not in app:  # Only then are other packages searched.
        _add_commands(targets().values())
    return int(app(arguments, exit_on_error=False) or 0)


def dispatch(arguments: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _command(arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        words = list(sys.argv[1:] if arguments is None else arguments)
        if isinstance(error, UnknownOptionError) and words[:1] == ["run"] and "--" not in words:
            print("chipless: if that is an option of your program, put -- before the program", file=sys.stderr)
        return _BAD_INPUT
    except Error as error:
        print("chipless:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return _BAD_INPUT
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
