"""The messages between a program and the server, for every target. include/chipless_client.h is the other end.

A run has a folder with one socket for each service, and the environment names that folder. The program sends a request
and waits for its reply. Either may carry one open file.
"""

import mmap
import os
import socket
import struct
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from chipless.machine import ranges
from chipless.machine.ranges import Ranges
from chipless.report import Error
from chipless.runtime.host_lines import HostCall
from chipless.toolchain.lines import Line

WANTED_VARIABLE = "CHIPLESS_RUN_WANTS"
FOLDER_VARIABLE = "CHIPLESS_RUN"
VERSION = 1
INCLUDE = Path(__file__).with_name("include")

_NUMBERS = 4
_REQUEST = struct.Struct(f"=4I{_NUMBERS}Q3Q")
"""Version, code, process, depth of the stack, numbers, and the sizes of the name, the Python lines and the data."""
_REPLY = struct.Struct("=q4Q")
"""Status, two values, the number of guards, and the size of the data."""
_GUARD = struct.Struct("=3Q")
_KEEP_GUARDS = (1 << 64) - 1


class Code(IntEnum):
    """What every device answers. A target's own requests count on from FIRST_OWN."""

    HELLO, TOUCH, REFUSE, ALLOCATE, FREE, PIN, UNPIN, COPY, FILL = range(9)
    CREATE_STREAM, DESTROY_STREAM, SYNCHRONIZE_STREAM, SYNCHRONIZE_DEVICE = range(9, 13)
    CREATE_EVENT, DESTROY_EVENT, RECORD_EVENT, WAIT_FOR_EVENT = range(13, 17)
    FIRST_OWN = 64


class Guard(NamedTuple):
    """Pages that the program protects, so that its next load or store there comes to the server as a TOUCH."""

    start: int
    stop: int
    protection: int


class Request(NamedTuple):
    code: int
    call: HostCall
    numbers: tuple[int, ...] = ()
    data: bytes = b""
    file: int | None = None


@dataclass
class Reply:
    status: int = 0
    """Zero for success."""
    values: tuple[int, int] = (0, 0)
    data: bytes = b""
    file: int | None = None
    """Sending the reply closes it."""
    guards: list[Guard] | None = None
    """All that the process is to have from now on. None leaves them as they are."""


def guards_over(addresses: Ranges, protection: int) -> list[Guard]:
    """The pages that hold these bytes."""
    page = mmap.PAGESIZE
    spans = ranges.union(addresses, gap=page).tolist()
    return [Guard(start - start % page, stop + -stop % page, protection) for start, stop in spans]


def guards_to_send(request: Request, before: list[Guard], now: list[Guard]) -> list[Guard] | None:
    """A touch opens one page, and the next call closes it again. Another touch does not, as one access may span two."""
    return now if now != before or (now and request.code != Code.TOUCH) else None


def receive_request(connection: socket.socket) -> Request:
    (version, code, process, depth, *numbers, name_size, lines_size, size), file = _header(connection, _REQUEST)
    if version != VERSION:
        raise Error(f"process {process} was linked by another release of chipless. Link it again")
    stack = struct.unpack(f"={depth}Q", _exactly(connection, 8 * depth))
    name, text = os.fsdecode(_exactly(connection, name_size)), os.fsdecode(_exactly(connection, lines_size))
    fields = text.split("\0")[:-1]
    lines = tuple(Line(Path(path), int(number)) for path, number in zip(fields[::2], fields[1::2], strict=True))
    return Request(code, HostCall(name, process, stack, lines), tuple(numbers), _exactly(connection, size), file)


def send_reply(connection: socket.socket, reply: Reply) -> None:
    count = _KEEP_GUARDS if reply.guards is None else len(reply.guards)
    guards = b"".join(_GUARD.pack(*guard) for guard in reply.guards or ())
    message = _REPLY.pack(reply.status, *reply.values, count, len(reply.data)) + guards + reply.data
    if reply.file is not None:
        try:
            message = message[socket.send_fds(connection, [message], [reply.file]) :]
        finally:
            os.close(reply.file)
    connection.sendall(message)


def connect(service: str) -> socket.socket | None:
    """From Python, in a program. None outside a run, or if the run does not offer that service."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        connection = socket.socket(socket.AF_UNIX)
        if not connection.connect_ex(f"{folder}/{service}"):
            return connection
        connection.close()
    return None


def ask(connection: socket.socket, code: int, call: HostCall, *numbers: int, data: bytes = b"") -> Reply:
    """From Python, which has no use for guards."""
    name = os.fsencode(call.name)
    lines = os.fsencode("".join(f"{file}\0{number}\0" for file, number in call.python))
    padded = (*numbers, *[0] * _NUMBERS)[:_NUMBERS]
    header = _REQUEST.pack(VERSION, code, os.getpid(), 0, *padded, len(name), len(lines), len(data))
    connection.sendall(header + name + lines + data)
    (status, first, second, guards, size), file = _header(connection, _REPLY)
    _exactly(connection, _GUARD.size * guards * (guards != _KEEP_GUARDS))
    return Reply(status, (first, second), _exactly(connection, size), file)


def _header(connection: socket.socket, layout: struct.Struct) -> tuple[tuple[int, ...], int | None]:
    start, files, _, _ = socket.recv_fds(connection, layout.size, 1)
    return layout.unpack(start + _exactly(connection, layout.size - len(start))), files[0] if files else None


def _exactly(connection: socket.socket, size: int) -> bytes:
    parts = []
    while size:
        parts.append(part := connection.recv(size, socket.MSG_WAITALL))
        if not part:
            raise ConnectionResetError("the other side has gone")
        size -= len(part)
    return b"".join(parts)
