"""Pickled messages between a caller and its worker, or between the parts of one launch."""

import io
import pickle
import select
import socket
import struct
from typing import Any

import numpy as np

_HEADER = struct.Struct("3Q")
# Libraries and line tables are larger, and a worker gets the same ones again and again.
_SMALLEST_KEPT = 1 << 12


class Lasting:
    """A value that never changes, and that many jobs hold. It equals only itself."""


class Channel:
    """Arrays travel with no copy but the system's. With `keeping`, long bytes and lasting values travel only once."""

    def __init__(self, connection: socket.socket, *, keeping: bool = False) -> None:
        self.socket = connection
        self._sent: dict[object, int] | None = {} if keeping else None
        self._received: list[object] = []

    def send(self, message: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        new: list[bytes] = []
        if (sent := self._sent) is not None:

            def number(value: object) -> int | None:
                if not (len(value) >= _SMALLEST_KEPT if type(value) is bytes else isinstance(value, Lasting)):
                    return None
                if value not in sent:
                    sent[value] = len(sent)
                    new.append(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
                return sent[value]

            pickler.persistent_id = number  # type: ignore[method-assign]
        pickler.dump(message)
        parts: list[bytes | memoryview] = [*new, *(each.raw() for each in buffers)]
        sizes = struct.pack(f"{len(parts)}Q", *map(len, parts))
        header = _HEADER.pack(file.tell(), len(new), len(buffers)) + sizes + file.getbuffer()
        if sum(map(len, parts)) < _SMALLEST_KEPT:
            header, parts = b"".join([header, *parts]), []
        for part in (header, *parts):
            self.socket.sendall(part)

    def receive(self) -> Any:
        """Raises EOFError if the other end has gone."""
        size, new, buffers = _HEADER.unpack(self._read(_HEADER.size))
        body = self._read(8 * (new + buffers) + size)
        sizes = struct.unpack_from(f"{new + buffers}Q", body)
        self._received += [pickle.loads(self._read(each)) for each in sizes[:new]]
        arrays = [self._read(each) for each in sizes[new:]]
        unpickler = pickle.Unpickler(io.BytesIO(body[8 * len(sizes) :]), buffers=arrays)
        unpickler.persistent_load = self._received.__getitem__  # type: ignore[method-assign]
        return unpickler.load()

    def poll(self, seconds: float) -> bool:
        """Whether a message, or the end, has come within this time."""
        return is_readable(self.socket, seconds)

    def _read(self, size: int) -> memoryview:
        whole = rest = np.empty(size, np.uint8).data
        while rest:
            if not (count := self.socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return whole


def is_readable(connection: socket.socket, seconds: float) -> bool:
    (poller := select.poll()).register(connection, select.POLLIN)
    return bool(poller.poll(1000 * seconds))
