"""The connection to `chipless run`. service.py is its other end, and runtime/protocol.py describes the headers."""

import contextlib
import io
import json
import os
import socket
import struct
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

GPU: dict[str, Any] = json.loads(os.environ.get("CHIPLESS_GPU", "{}"))
"""The chip's name and sizes. It is empty if the run has no AMD chip."""
Lines = list[tuple[str, int]]
Compiler = Callable[[dict[str, list[str]]], bytes]
"""Builds the kernel of a launch again, with some files edited."""

_SOCKET = f"{os.environ.get('CHIPLESS_RUN')}/triton"
_VERSION, _CODE = 1, 64
_REQUEST, _REPLY = struct.Struct("=4I7Q"), struct.Struct("=q4Q")
_FRAMEWORKS = {"torch", "triton", "_pytest", "pluggy", __package__}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_MOST_LINES = 24


class Link:
    """Calls that need no answer wait, in order, until one does. Finalizers make such calls, at any moment."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.broken = False
        """The server's state is unknown, after a fork or an interrupted request. The owner must start a new link."""
        self._waiting: deque[Sequence[Any]] = deque()
        self._connection: socket.socket | None = None
        self._memory: io.FileIO | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def latest(self) -> Sequence[Any]:
        return self._waiting[-1] if self._waiting else ()

    def holds(self, name: str) -> bool:
        return any(call[0] == name for call in list(self._waiting))

    def tell(self, *call: Any) -> None:
        self._waiting.append(call)

    def ask(self, *calls: Sequence[Any], data: bytes = b"", compiler: Compiler | None = None) -> Any:
        """The answer to the last call. A launch may need `compiler` before that."""
        with self.whole():
            earlier = [self._waiting.popleft() for _ in range(len(self._waiting))]
            answer = self._exchange(json.dumps([*earlier, *calls]).encode() + b"\n" + data)
            while compiler and "compile" in answer:
                answer = self._exchange(compiler(answer["compile"]))
        if isinstance(answer, dict) and "error" in answer:
            raise RuntimeError(f"chipless: {answer['error']}")
        return answer

    @contextlib.contextmanager
    def whole(self) -> Iterator[None]:
        """For what breaks the link if it is left half done."""
        with self.lock:
            try:
                yield
            except BaseException:
                self.close()
                raise

    def write(self, offset: int, data: memoryview) -> None:
        """To the device's memory."""
        assert self._memory
        self._memory.seek(offset)
        while data:
            data = data[self._memory.write(data) :]

    def read(self, offset: int, data: memoryview) -> None:
        assert self._memory
        self._memory.seek(offset)
        while data:
            data = data[self._memory.readinto(data) :]

    def close(self) -> None:
        self.broken = True
        for each in (self._connection, self._memory):
            if each:
                each.close()

    def _exchange(self, data: bytes) -> Any:
        if not self._connection:
            self._connection = socket.socket(socket.AF_UNIX)
            self._connection.settimeout(None)
            self._connection.connect(_SOCKET)
        self._connection.sendall(_REQUEST.pack(_VERSION, _CODE, os.getpid(), *[0] * 7, len(data)) + data)
        header, files, _, _ = socket.recv_fds(self._connection, _REPLY.size, 1)
        for descriptor in files:
            if self._memory:
                self._memory.close()
            os.set_inheritable(descriptor, False)
            self._memory = io.FileIO(descriptor, "r+")
        header += self._receive(_REPLY.size - len(header))
        return json.loads(self._receive(_REPLY.unpack(header)[-1]))

    def _receive(self, size: int) -> bytearray:
        assert self._connection
        rest = memoryview(whole := bytearray(size))
        while rest:
            if not (count := self._connection.recv_into(rest)):
                raise ConnectionResetError("chipless run has closed the connection. Its own output says why")
            rest = rest[count:]
        return whole


def host_lines() -> Lines:
    """The program's frames, innermost first."""
    lines: Lines = []
    frame: FrameType | None = sys._getframe()
    while frame and len(lines) < _MOST_LINES:
        file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _FRAMEWORKS and ("site-packages" in file or not file.startswith(_STANDARD_LIBRARY)):
            lines.append((os.path.abspath(file), frame.f_lineno or 0))  # noqa: PTH100  This is called often.
        frame = frame.f_back
    return lines
