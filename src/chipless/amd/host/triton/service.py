"""Triton's part in `chipless run`."""

import json
import os
import socket
from collections.abc import MutableMapping
from dataclasses import asdict
from pathlib import Path

from chipless.amd.chips import CHIPS, Chip
from chipless.amd.host.hip.properties import BOARDS
from chipless.amd.host.triton.addresses import SPACING
from chipless.runtime.services import Service, Session
from chipless.toolchain import native

_STARTUP = Path(__file__).with_name("startup")
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage")


class TritonService(Service):
    name = "triton"

    def connect(self, connection: socket.socket) -> Session:
        from chipless.amd.host.triton.session import TritonSession

        return TritonSession(self.run, connection)

    def preloads(self) -> list[Path]:
        return [native.library(Path(__file__).with_name("python_path.cpp"))] if self.run.chip in CHIPS else []

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        """With no AMD chip the client changes nothing, and only says what to pass when a GPU is missed."""
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), environment.get("PYTHONPATH")]))
        environment["CHIPLESS_PYTHON_STARTUP"] = str(_STARTUP)
        if self.run.chip in CHIPS and _HUGE_PAGES.exists():
            # A GPU's allocator keeps its memory. PyTorch's for the CPU takes a fault for each page of each new tensor.
            environment.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        environment["CHIPLESS_GPU"] = json.dumps(_described(CHIPS[self.run.chip]) if self.run.chip in CHIPS else {})


def _described(chip: Chip) -> dict[str, object]:
    return {**asdict(BOARDS[chip.name]), **asdict(chip), "product": BOARDS[chip.name].name, "spacing": SPACING}
