"""Answers the processes of one run, and nobody else."""

import contextlib
import os
import selectors
import socket
import struct
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from chipless.report import Error, Finding, summaries
from chipless.report.rules import RULES
from chipless.report.text import printable
from chipless.runtime import keeper, protocol
from chipless.runtime.ledger import Ledger
from chipless.runtime.services import Run, Service

_CREDENTIALS = struct.Struct("3i")
_ENDING_SECONDS = 2


class Server:
    def __init__(self, services: Sequence[Service], folder: Path, stack: contextlib.ExitStack) -> None:
        """Programs can connect from now on, and are answered once `answering` has been entered."""
        self.errors: list[str] = []
        """What went wrong in the server itself, and so ended a session."""
        self.used: set[Service] = set()
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._sessions: dict[socket.socket, threading.Thread] = {}
        for service in services:
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(folder / service.name))
            listener.listen(socket.SOMAXCONN)
            self._selector.register(listener, selectors.EVENT_READ, service)

    @contextlib.contextmanager
    def answering(self, ancestor: int) -> Iterator[None]:
        """Only the descendants of that process are answered."""
        stop, stopping = socket.socketpair()
        with stop, stopping:
            self._selector.register(stopping, selectors.EVENT_READ)
            (acceptor := threading.Thread(target=self._accept, args=[ancestor], daemon=True)).start()
            try:
                yield
            finally:
                stop.close()
                acceptor.join()
                deadline = time.monotonic() + _ENDING_SECONDS
                for connection, thread in list(self._sessions.items()):
                    with contextlib.suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
                    thread.join(max(0, deadline - time.monotonic()))

    def _accept(self, ancestor: int) -> None:
        while True:
            for key, _ in self._selector.select():
                if key.data is None:
                    return
                assert isinstance(key.fileobj, socket.socket)
                connection, _ = key.fileobj.accept()
                credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
                if keeper.descends_from(_CREDENTIALS.unpack(credentials)[0], ancestor):
                    self.used.add(key.data)
                    self._sessions[connection] = threading.Thread(
                        target=self._serve, args=[connection, key.data], daemon=True
                    )
                    self._sessions[connection].start()
                else:
                    connection.close()

    def _serve(self, connection: socket.socket, service: Service) -> None:
        with connection:
            serve(connection, service, self.errors.append)
            del self._sessions[connection]


def serve(connection: socket.socket, service: Service, on_error: Callable[[str], None]) -> None:
    """One session, until the program closes it or something fails here."""
    try:
        with contextlib.closing(service.connect(connection)) as session:
            while True:
                request = protocol.receive_request(connection)
                try:
                    protocol.send_reply(connection, session.answer(request))
                finally:
                    if request.file is not None:
                        os.close(request.file)
    except ConnectionError:
        pass
    except Exception as error:
        expected = isinstance(error, Error | MemoryError | OSError)
        message = printable(str(error) or "memory ran out") if expected else traceback.format_exc()
        print(f"chipless: error: {message}", file=sys.stderr, flush=True)
        on_error(message)


def serve_alone(service: Callable[[Run], Service]) -> None:
    """For a program that runs outside `chipless run`, and so has started this process. Standard input leads to it."""
    keeper.outlive_signals()  # The program gets them too, and its end is ours.
    with tempfile.TemporaryDirectory(prefix="chipless-") as folder, socket.socket(fileno=0) as connection:
        serve(connection, service(Run(Ledger(_print), Path(folder))), lambda _: None)


def _print(heading: str, findings: list[Finding]) -> None:
    print(news(heading, findings), end="", file=sys.stderr, flush=True)


def news(heading: str, findings: list[Finding]) -> str:
    """The text for findings that have just come in."""
    advising = {name for name, rule in RULES.items() if rule.advice}
    told = (summaries.advice(each) if each.rule in advising else each for each in findings if not each.waiver)
    paragraphs = "".join(f"{each}\n\n" for each in told)
    return f"chipless: {printable(heading)}\n" * bool(heading and paragraphs) + paragraphs
