"""Runs a program, and all that it starts, with the services in place of the vendors' runtimes."""

import contextlib
import json
import os
import re
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from chipless.report import InputError
from chipless.runtime import keeper
from chipless.runtime.ledger import Ledger
from chipless.runtime.protocol import FOLDER_VARIABLE
from chipless.runtime.server import Server
from chipless.runtime.services import Run, Service

SIGNALLED = 128
_SERVER_FAILED = 2


class Ending(NamedTuple):
    status: int
    """As a shell gives it."""
    remarks: list[str]
    """On how the program ended, if that was not simply by itself."""
    used: list[Callable[[Run], Service]]
    """The services that it connected to."""


def require_runnable(command: Sequence[str], example: str) -> None:
    if not command:
        raise InputError(f"give a program to run, as in: {example}")
    if not shutil.which(command[0]):
        why = "it is not an executable file" if Path(command[0]).exists() else "there is no such program"
        raise InputError(f"cannot run {command[0]}: {why}{_what_was_meant(command)}")


def _what_was_meant(command: Sequence[str]) -> str:
    """No shell reads the command."""
    if "/" not in command[0] and shutil.which(f"./{command[0]}"):
        return f". Did you mean ./{command[0]}?"
    if re.match(r"\w+=\S*$", command[0]):
        return f". To set a variable, write: env {shlex.join(command)}"
    if len(command) == 1 and " " in command[0] and not Path(command[0]).exists():
        return f". For a shell's command line, write: sh -c {shlex.quote(command[0])}"
    return ""


def execute(
    command: Sequence[str],
    services: Sequence[Callable[[Run], Service]],
    ledger: Ledger,
    chip: str | None = None,
    variables: Mapping[str, str] | None = None,
    on_start: Callable[[Callable[[], None]], None] = lambda _: None,
) -> Ending:
    """`variables` are added to the program's environment. `on_start` gets a function that kills it, in any thread."""
    with contextlib.ExitStack() as stack:
        # A TemporaryDirectory would also go when a fork of this process exits.
        stack.callback(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="chipless-")), ignore_errors=True)
        # The folder's own path may be too long for a socket, or hold a space, which LD_PRELOAD cannot.
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        alias = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        offered = [service(Run(ledger, folder, chip)) for service in services]
        server, environment = Server(offered, alias, stack), _environment(offered, alias) | dict(variables or {})
        started = command
        for each in offered:
            started = each.adapt(started, environment)
        ours, theirs = map(stack.enter_context, socket.socketpair())
        received = stack.enter_context(_forwarding_signals(ours))
        theirs.set_inheritable(True)
        process = subprocess.Popen([sys.executable, "-I", "-S", keeper.__file__, str(theirs.fileno())], close_fds=False)
        stack.callback(process.wait)
        stack.callback(ours.close)
        theirs.close()
        # Each of a program's connections and buffers may be an open file here.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        orders = {"command": list(started), "environment": environment, "folder": str(folder)}
        answer = b""
        with server.answering(process.pid), ours.makefile("rb") as lines, contextlib.suppress(ConnectionError):
            ours.sendall(json.dumps(orders).encode() + b"\n")
            received.started()
            on_start(lambda: received.receive(signal.SIGKILL, None))
            answer = lines.readline()
        outcome = json.loads(answer) if answer else {"status": -signal.SIGKILL, "killed": _kill_marked(alias)}
    if "error" in outcome:
        raise InputError(f"cannot run {command[0]}: {outcome['error']}")
    status, remarks = outcome["status"], []
    if status < 0:
        status, remarks = SIGNALLED - status, [f"the program was ended by a signal: {signal.strsignal(-status)}"]
    elif outcome["killed"]:
        remarks.append(f"killed what the program left running ({outcome['killed']} in all)")
    if received.numbers:
        status = SIGNALLED + received.numbers[0]
    if server.errors:
        remarks.append("the model failed, as told above, so the run is incomplete")
    used = [service for service, each in zip(services, offered, strict=True) if each in server.used]
    return Ending(status or _SERVER_FAILED * bool(server.errors), remarks, used)


def _environment(services: Sequence[Service], folder: Path) -> dict[str, str]:
    environment, preloads = dict(os.environ), []
    with ThreadPoolExecutor() as pool:  # With an empty cache, each is a build.
        stand_ins = list(pool.map(lambda service: service.preloads(), services))
    for service, libraries in zip(services, stand_ins, strict=True):
        service.prepare(environment)
        for number, library in enumerate(libraries):
            preloads.append(str(shutil.copyfile(library, folder / f"{service.name}-{number}.so")))
    # AddressSanitizer refuses to start if another library is loaded before it.
    for variable, ours, separator in (
        ("LD_PRELOAD", preloads, " "),
        ("ASAN_OPTIONS", ["verify_asan_link_order=0"], ":"),
    ):
        environment[variable] = separator.join(filter(None, [*ours, environment.get(variable)]))
    return environment | {FOLDER_VARIABLE: str(folder)}


class _Signals:
    """Those that ask the run to end. Each goes on to the keeper, once that has had its orders."""

    def __init__(self, keepers_end: socket.socket) -> None:
        self.numbers: list[int] = []
        self._keepers_end, self._started = keepers_end, False

    def receive(self, number: int, _frame: object) -> None:
        self.numbers.append(number)
        if self._started:
            with contextlib.suppress(OSError):
                self._keepers_end.send(bytes([number]))

    def started(self) -> None:
        self._started = True
        self._keepers_end.sendall(bytes(self.numbers))


@contextlib.contextmanager
def _forwarding_signals(keepers_end: socket.socket) -> Iterator[_Signals]:
    signals = _Signals(keepers_end)
    with contextlib.ExitStack() as stack:
        for number in keeper.ENDING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, signals.receive))
        yield signals


def _kill_marked(folder: Path) -> int:
    """The keeper itself was killed, so only their environment still tells which processes are this run's."""
    mark, killed = f"{FOLDER_VARIABLE}={folder}".encode(), 0
    for process in keeper.processes():
        with contextlib.suppress(OSError):
            if mark in Path(f"/proc/{process}/environ").read_bytes().split(b"\0"):
                os.kill(process, signal.SIGKILL)
                killed += 1
    return killed
