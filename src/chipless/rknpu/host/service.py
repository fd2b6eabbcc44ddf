"""The RK3588's part in `chipless run`. The model of the NPU is loaded when a program first opens a device."""

import os
import socket
import threading
from collections.abc import MutableMapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chipless.report import InputError
from chipless.rknpu.host import guests, nodes
from chipless.runtime.services import Run, Service, Session

if TYPE_CHECKING:
    from chipless.rknpu.host.kernel import Kernel
    from chipless.rknpu.host.npu import OnWrite


class NpuService(Service):
    name = "rknpu"

    def __init__(
        self, run: Run, captures: Path | None = None, layers: Sequence[str] = (), on_write: "OnWrite" = lambda *_: None
    ) -> None:
        """With `captures`, each submit is saved in that folder. `layers` are those of the model that will run."""
        super().__init__(run)
        self._settings, self._lock = (captures, layers, on_write), threading.Lock()
        self._kernel: Kernel | None = None
        if captures:
            _prepare(captures)

    def connect(self, connection: socket.socket) -> Session:
        from chipless.rknpu.host.kernel import Connection, Kernel

        with self._lock:
            self._kernel = self._kernel or Kernel(self.run.ledger, *self._settings)
        return Connection(self._kernel)

    def preloads(self) -> list[Path]:
        return [guests.shim()]

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        nodes.lay_out(board := self.run.folder / "board")
        (board / "emulate").write_bytes(os.fsencode(guests.launcher()))

    def adapt(self, command: Sequence[str], environment: MutableMapping[str, str]) -> Sequence[str]:
        return guests.emulated(command, environment)


def _prepare(captures: Path) -> None:
    try:
        captures.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {captures}: {error.strerror}") from None
    if any(captures.glob("submit-*.dump")):
        raise InputError(f"{captures} already holds captures. Remove them, or name another folder")
