"""HIP's part in `chipless run`. Each process has a device of its own."""

import socket
from collections.abc import MutableMapping
from pathlib import Path

from chipless.amd.host.hip import toolkit
from chipless.runtime import server
from chipless.runtime.services import Service, Session


class HipService(Service):
    name = "hip"

    def connect(self, connection: socket.socket) -> Session:
        from chipless.amd.host.hip.session import HipSession

        return HipSession(self.run, connection)

    def preloads(self) -> list[Path]:
        return toolkit.libraries()

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        toolkit.offer(environment, self.run.chip)


if __name__ == "__main__":
    server.serve_alone(HipService)
