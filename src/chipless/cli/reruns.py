"""Proves edits of host code for `--fix`: the whole command runs again, in a sandbox that has the edited files.

In the sandbox, this module is the main program.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chipless.cli.registry import all_rules, targets
from chipless.report import Error, Report, patches
from chipless.report.waivers import Waiver
from chipless.runtime import programs
from chipless.runtime.ledger import Ledger
from chipless.runtime.python_api import PythonService
from chipless.toolchain import cache, command_lines
from chipless.verify import builds, proofs, sandbox
from chipless.verify.drafts import Draft
from chipless.verify.trials import Trial, Trials, key_of

MOST_RUNS = 24
_SLOWER, _SECONDS_TO_BUILD = 10, 600


class Orders(NamedTuple):
    """What decides a run's findings."""

    command: Sequence[str]
    chip: str | None
    waivers: Sequence[Waiver]
    only: Sequence[str]

    def execute(self, ledger: Ledger, variables: Mapping[str, str] | None = None) -> programs.Ending:
        all_rules()  # A program that uses the Python API hands in findings of a target that is not loaded here.
        services = [PythonService, *(service for target in targets().values() for service in target.services)]
        return programs.execute(self.command, services, ledger, self.chip, variables)


class _Ended(NamedTuple):
    report: Report
    launches: int
    status: int
    exceptions: set[bytes]
    """The names of those that its output tells of."""


class _NoProof(Error):
    """Its message says why."""


def cure_the_host(orders: Orders, ledger: Ledger, seconds: float) -> list[str]:
    """Add to the ledger's patch. `seconds` is what the first run took. Returns remarks for the user."""
    wanted = [key_of(each, Draft()) for each in ledger.of_the_host()]
    reruns, start = _Reruns(orders, ledger.binaries, _SLOWER * seconds + _SECONDS_TO_BUILD), Draft.of(ledger.edits)
    trials = Trials(reruns.trial, MOST_RUNS)
    try:
        control = trials.of(start)
        if not (control and control.findings.keys() & wanted):
            raise _NoProof("the command does not have the same findings when it runs again with no input or network")
        proof = proofs.search(control, trials, wanted)
    except _NoProof as why:
        return [f"no edit of host code was tried, since {why}"]
    ledger.amend(proof.cured.draft.edits, proof.judged)
    if proof.credits or reruns.has_built:
        return []
    return ["no edit of host code was proven. One of C or C++ counts only if the command, or chipless's cc, builds it"]


class _Reruns:
    def __init__(self, orders: Orders, binaries: Iterable[Path], seconds: float) -> None:
        self._orders, self._binaries, self._seconds = orders, binaries, seconds
        self._control: _Ended | None = None
        self.has_built = False

    def trial(self, draft: Draft) -> Trial | None:
        """A wait cannot change the model's numbers, since work runs as it is issued. So it must only go as far."""
        if not (ended := self._run(draft)):
            return None
        control = self._control = self._control or ended
        # In Python, a wait that names what is not there ends the program before its race, with a failing test's status.
        fails_alike = ended.launches and ended.status == control.status and ended.exceptions <= control.exceptions
        is_whole = ended.launches == control.launches and (not ended.status or fails_alike)
        return Trial.of(draft, ended.report, b"" if is_whole else None)

    def _run(self, draft: Draft) -> _Ended | None:
        steps = builds.steps(self._binaries, list(draft.texts))
        self.has_built |= bool(steps) or any(path.suffix == ".py" for path in draft.texts)
        written = [*draft.texts, *(output for step in steps for output in step.outputs)]
        folders = [Path.cwd(), Path.home(), tempfile.gettempdir(), cache.root(), *(path.parent for path in written)]
        script = [sys.executable, "-I", "-S", sandbox.__file__, *map(str, folders), "--"]
        try:
            ran = subprocess.run(
                [*script, sys.executable, "-P", "-m", __name__],
                input=pickle.dumps((self._orders, draft.texts, steps, _input_file())),
                capture_output=True,
                timeout=self._seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return None
        if ran.returncode == sandbox.UNAVAILABLE:
            why = ran.stderr.decode(errors="replace").strip()
            raise _NoProof(f"this system gives no sandbox to run the command in again ({why})")
        return None if ran.returncode else _Ended(*pickle.loads(ran.stdout))


def _input_file() -> Path:
    """What a pipe or a terminal gave is gone."""
    path = Path("/proc/self/fd/0").resolve()
    return path if path.is_file() else Path(os.devnull)


def _run_in_the_sandbox() -> None:
    orders, texts, steps, input_file = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as answer, input_file.open("rb") as given, tempfile.TemporaryFile() as output:
        for descriptor, file in enumerate((given, output, output)):
            os.dup2(file.fileno(), descriptor)
        for path, text in texts.items():
            path.write_bytes(patches.bytes_of(text))
        for target, folder, words in steps:
            subprocess.run([*command_lines.cc_command(target), *words], cwd=folder, check=True)
        ending = orders.execute(ledger := Ledger(lambda *_: None, orders.waivers, orders.only))
        output.seek(0)
        exceptions = {name for line in output for name in re.findall(rb"\b[A-Z]\w+Error\b", line)}
        pickle.dump((ledger.report(), ledger.launches, ending.status, exceptions), answer)


if __name__ == "__main__":
    _run_in_the_sandbox()
