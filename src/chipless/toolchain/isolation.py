"""Runs a function in a process of its own, so that a kernel cannot take its caller down.

One long-lived server (worker.py) holds the imports and forks the workers. The caller is never forked: it may have
threads, and its memory is none of the kernel's business. A worker takes job after job, until one of them goes wrong or
what they have left behind has grown large.
"""

import atexit
import contextlib
import functools
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from chipless.report.errors import Error, OutOfMemory
from chipless.toolchain.channel import Channel, is_readable

Job = TypeVar("Job")
Result = TypeVar("Result")

# Forking needs a single thread, and the model's matrices are too small to gain from more.
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_POLL_SECONDS, _DYING_SECONDS = 0.25, 10
_MOST_IDLE = 4
READY = b"."
_lock = threading.Lock()

callers: list[tuple[Channel, int]] = []
"""In a worker, its one caller, and the file that came with the job."""
afterwards: list[Callable[[], None]] = []
"""In a worker, what to do once the job's result has been sent, if another job may follow."""
spoilt = threading.Event()
"""In a worker, whether a kernel may have damaged the process. It then takes no further job."""


class SharedFile(NamedTuple):
    """A job's one open file. In the worker it has that process's descriptor."""

    descriptor: int

    def __reduce__(self) -> tuple[object, ...]:
        return _received_file, ()


def _received_file() -> SharedFile:
    return SharedFile(callers[0][1])


class Attendant(NamedTuple):
    """What the caller does for a running job."""

    file: SharedFile
    on_progress: Callable[[str], None]
    answer: Callable[[Any], object]


class _Question(NamedTuple):
    subject: object


class _Word(str):
    """News of a job that is still running."""

    __slots__ = ()


class Done(NamedTuple):
    outcome: Any


class Patience(NamedTuple):
    """In seconds."""

    in_all: float = math.inf
    asleep: float = math.inf
    """A worker that sleeps uses no CPU time, and so cannot stop itself by that."""


class WorkerLost(Exception):
    """The worker ended without a result."""


class WorkerWorn(Exception):
    """It did so after other jobs, which may be to blame. The job should be tried again."""


class WorkerLate(Exception):
    """The worker gave no result in time, and was killed. The message is its last word."""


class _Worker:
    def __init__(self, control: socket.socket, module: str) -> None:
        (ours, theirs), (self.obituary, to_write) = socket.socketpair(), socket.socketpair()
        self.channel, self.jobs = Channel(ours, keeping=True), 0
        try:
            with theirs, to_write:
                socket.send_fds(control, [module.encode()], [theirs.fileno(), to_write.fileno()])
            self.process: int = self.channel.receive()
        except (EOFError, OSError):
            self.close()
            raise Error("the worker process did not start; its own message, if any, is on standard error") from None

    def takes_more(self) -> bool:
        """It says so once it has tidied up after its last job. Otherwise it ends."""
        with contextlib.suppress(OSError):
            return (
                self.channel.poll(_DYING_SECONDS) and self.channel.socket.recv(1) == READY and not self.channel.poll(0)
            )
        return False

    def close(self) -> None:
        self.channel.socket.close()
        self.obituary.close()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process, signal.SIGKILL)


class _Server:
    def __init__(self) -> None:
        self.idle: list[_Worker] = []
        self.modules: set[str] = set()
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "chipless.toolchain.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl-C reaches the caller alone, which then kills the worker.
            )
        atexit.register(self.close)

    def worker(self, module: str) -> _Worker:
        with _lock:
            while self.idle:
                if (worker := self.idle.pop()).takes_more():
                    return worker
                worker.close()
        return _Worker(self.control, module)

    def dismiss(self) -> None:
        while self.idle:
            self.idle.pop().close()

    def close(self) -> None:
        self.dismiss()
        self.control.close()
        self.process.kill()
        self.process.wait()


@functools.cache
def _server_of(process_id: int) -> _Server:
    return _Server()


def _server() -> _Server:
    with _lock:
        if _server_of(os.getpid()).process.poll() is not None:
            _server_of(os.getpid()).close()
            _server_of.cache_clear()
        return _server_of(os.getpid())


def prepare(function: Callable[[Job], Result]) -> None:
    """Have the server import the function's module now, while the caller compiles."""
    if function.__module__ not in (server := _server()).modules:
        server.modules.add(function.__module__)
        server.control.send(function.__module__.encode())


def run(function: Callable[[Job], Result], job: Job, patience: Patience, attendant: Attendant) -> Result:
    """The result of `function(job)`. An exception in the function is raised here."""
    worker = (server := _server()).worker(function.__module__)
    try:
        (outcome,) = _exchange(worker, (function, job), patience, attendant)
    except WorkerLost:
        with contextlib.closing(worker):
            if is_readable(worker.obituary, _DYING_SECONDS) and worker.obituary.recv(1):
                raise OutOfMemory("the process that ran the kernel ran out of memory, or was killed") from None
            worker.kill()
            raise WorkerWorn if worker.jobs else WorkerLost from None
    except BaseException:
        worker.kill()
        worker.close()
        raise
    worker.jobs += 1
    if len(server.idle) < _MOST_IDLE:
        server.idle.append(worker)
    else:
        worker.close()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome  # type: ignore[no-any-return]


def dismiss_workers() -> None:
    """The next job gets a new one."""
    _server().dismiss()


def tell(done: str) -> None:
    """In a worker, say how far the job has come."""
    for caller, _ in callers:
        caller.send(_Word(done))


def ask(subject: object) -> Any:
    """In a worker, the attendant's answer."""
    ((caller, _),) = callers
    caller.send(_Question(subject))
    return caller.receive()


def _exchange(worker: _Worker, work: object, patience: Patience, attendant: Attendant) -> Done:
    channel, deadline, asleep, done = worker.channel, time.monotonic() + patience.in_all, 0.0, "nothing finished"
    with _heard_from_worker():
        socket.send_fds(channel.socket, [b"."], [attendant.file.descriptor])
        channel.send(work)
    while time.monotonic() < deadline and asleep < patience.asleep:
        with _heard_from_worker():
            if channel.poll(_POLL_SECONDS):
                message: Done | _Word | _Question = channel.receive()
                if isinstance(message, _Question):
                    channel.send(attendant.answer(message.subject))
                elif isinstance(message, _Word):
                    done = message
                else:
                    return message
            elif _is_asleep(worker.process):
                asleep += _POLL_SECONDS
        attendant.on_progress(done)
    raise WorkerLate(done)


@contextlib.contextmanager
def _heard_from_worker() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise WorkerLost from None


def _is_asleep(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2].startswith(b"S")
    except OSError:  # It has just ended.
        return False
