"""ACL's part in `chipless run`, and the server of a program that runs outside it."""

import socket
from collections.abc import MutableMapping
from pathlib import Path

from chipless.ascend.host import toolkit
from chipless.runtime import server
from chipless.runtime.services import Service, Session


class AclService(Service):
    name = "ascend"

    def connect(self, connection: socket.socket) -> Session:
        from chipless.ascend.host.acl_session import AclSession

        return AclSession(self.run, connection)

    def preloads(self) -> list[Path]:
        return [toolkit.folder() / toolkit.LIBRARY]

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        toolkit.offer(environment)


if __name__ == "__main__":
    server.serve_alone(AclService)
