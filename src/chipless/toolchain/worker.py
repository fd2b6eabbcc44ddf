"""The server behind isolation.py. A message names a module to import; one with sockets also asks for a worker."""

import contextlib
import ctypes
import gc
import importlib
import itertools
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from chipless.report.errors import Error
from chipless.toolchain import isolation
from chipless.toolchain.channel import Channel

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Cores come and go with their memories. The C library would give those back, and fault each page in again.
_REUSED_BYTES = 1 << 20
# A launch makes many objects and few cycles, so at the usual 700 the collector mostly wastes its time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# Not all that a launch leaves in native memory is freed, but it goes with its worker.
_MOST_GROWTH, _MOST_JOBS = 96 << 20, 2000


def serve(control: socket.socket) -> None:
    """A worker's second socket is told if it was killed, which is how the system frees memory."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Each allocation that a kernel reaches is mapped, and each mapping holds a descriptor.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # A worker may leave processes of its own to be reaped.
    obituaries: dict[int, int] = {}
    signal.signal(signal.SIGCHLD, lambda *_: _reap(obituaries))
    while True:
        module, descriptors, _, _ = socket.recv_fds(control, 1024, 2)
        if not module:
            return
        importlib.import_module(module.decode())
        gc.freeze()  # A worker's collector would otherwise touch, and so copy, every inherited page.
        if descriptors:
            connection, obituary = descriptors
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            if (worker := os.fork()) == 0:
                for descriptor in (control.detach(), obituary, *obituaries.values()):
                    os.close(descriptor)
                _work(Channel(socket.socket(fileno=connection)))
            obituaries[worker] = obituary
            os.close(connection)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])


def _reap(obituaries: dict[int, int]) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] not in obituaries:
                continue
            with socket.socket(fileno=obituaries.pop(ended[0])) as obituary, contextlib.suppress(OSError):
                obituary.send(b"killed" * (os.waitstatus_to_exitcode(ended[1]) == -signal.SIGKILL))


def _work(channel: Channel) -> NoReturn:
    try:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 24 * _REUSED_BYTES)
        channel.send(os.getpid())
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        most, jobs = _resident_bytes() + _MOST_GROWTH, itertools.count(1)
        while files := socket.recv_fds(channel.socket, 1, 1)[1]:
            isolation.callers[:] = [(channel, files[0])]
            outcome = _outcome(*channel.receive())
            libc.fflush(None)  # Whatever the kernel printed.
            channel.send(isolation.Done(outcome))
            if isolation.spoilt.is_set() or isinstance(outcome, Exception):
                break
            del outcome
            while isolation.afterwards:
                isolation.afterwards.pop()()
            os.close(files[0])
            gc.collect()  # The launch's mappings keep the device's memory alive.
            gc.freeze()
            if _resident_bytes() > most:
                libc.malloc_trim(0)
            if _resident_bytes() > most or next(jobs) == _MOST_JOBS:
                break
            channel.socket.send(isolation.READY)
        channel.socket.close()  # Ending takes a while, for which the next job should not wait.
    except MemoryError:
        signal.raise_signal(signal.SIGKILL)
    finally:
        os._exit(0)


def _outcome(function: Callable[[object], object], job: object) -> object:
    try:
        return function(job)
    except (Error, MemoryError) as error:
        return error.with_traceback(None)
    except Exception as error:
        error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        return error


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
