"""The server behind isolation.py. A message names a module to import; one that carries a socket is also a job."""

import ctypes
import gc
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

from chipless.report.errors import Error
from chipless.toolchain import isolation

_PR_SET_PDEATHSIG = 1
# A launch makes many objects and few cycles, so at the usual 700 the collector mostly wastes its time.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def serve(control: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system reaps the workers.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:
        module, descriptors, _, _ = socket.recv_fds(control, 1024, 1)
        if not module:
            return
        importlib.import_module(module.decode())
        gc.freeze()  # A worker's collector would otherwise touch, and so copy, every inherited page.
        for descriptor in descriptors:
            if os.fork() == 0:
                control.close()
                _work(Connection(descriptor))
            os.close(descriptor)


def _work(connection: Connection) -> NoReturn:
    try:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        connection.send(os.getpid())
        isolation.callers.append(connection)
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        function, job = connection.recv()
        try:
            outcome = function(job)
        except Error as error:
            outcome = error
        except Exception as error:
            error.add_note(f"In the worker process:\n{traceback.format_exc()}")
            outcome = error
        libc.fflush(None)  # Whatever the kernel printed.
        connection.send(outcome)
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
