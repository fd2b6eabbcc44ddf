"""Answers a Python process that has imported ttnn. startup/sitecustomize.py and stand_in.cpp are the other end."""

import contextlib
import json
import socket
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np

from chipless.machine.ranges import Ranges
from chipless.report import Error
from chipless.runtime.host_lines import HostCall
from chipless.runtime.keeper import parent_of
from chipless.runtime.protocol import Code, Reply, Request
from chipless.runtime.services import Run
from chipless.tensix.chips import CHIPS, Coordinates
from chipless.tensix.host import build, extras, launch, wheel_functions
from chipless.tensix.host.raw_memory import RawBuffer
from chipless.tensix.host.sessions import HostSession
from chipless.tensix.host.ttnn import wheel
from chipless.tensix.host.ttnn.programs import Described, Programs
from chipless.tensix.host.ttnn.tensors import Tensor
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.pages import Banks, every_bank

_PREPARE = Code.FIRST_OWN + 1
_INTERLEAVED = 0
"""A TensorMemoryLayout."""


class TtnnSession(HostSession):
    """Slow dispatch waits for each call, so all work is the host's own."""

    def __init__(self, run: Run, connection: socket.socket, installations: dict[int, Programs]) -> None:
        """`installations` holds, by process, what an earlier connection prepared."""
        super().__init__(run, connection)
        self._installations = installations

    def carry_out(self, request: Request) -> Reply:
        if request.code == _PREPARE:
            return self._prepare(request.call.process, *json.loads(request.data))
        text, _, payload = request.data.partition(b"\0")
        *news, (verb, *fields) = map(json.loads, text.decode(errors="surrogateescape").split("\n"))
        for kind, *details in news:
            {"open": self._open, "allocate": self._allocate, "free": self._free}[kind](*details)  # type: ignore[operator]
        if verb == "launch":
            return self._launch(request.call, *fields)
        if not (buffer := self.memory.live.get((bool(fields[0]), fields[1]))):
            raise Error(f"the host moves data to or from address {fields[1]:#x}, where no buffer is allocated")
        if verb == "inspect":
            buffer.report_elements(request.call, Tensor(*fields[2:]).elements(np.frombuffer(payload, np.uint8)))
            return Reply()
        listed = fields[2]
        pieces = self._in_storage(buffer, np.frombuffer(payload[:listed], np.int64).reshape(-1, 4))
        self.memory.forget_freed()
        if verb == "read":
            buffer.report_pages(request.call, pieces)
        if verb != "write":
            marks = buffer.marks(pieces) if verb == "read tensor" else b""
            return Reply(values=(bool(marks), 0), data=marks + buffer.read(request.call, None, pieces))
        buffer.write(request.call, None, pieces, np.frombuffer(payload, np.uint8, offset=listed))
        return Reply()

    def _prepare(self, process: int, package: str, root: str, version: str) -> Reply:
        if self.chip not in wheel.CARDS:
            raise Error(f"ttnn does not run on a {self.chip}. Pass --chip {' or --chip '.join(wheel.CARDS)}")
        sources = Path(root).resolve()  # A child inherits the folder of links that was made for its parent.
        home = (sources / "ttnn").resolve().parent
        threading.Thread(
            target=_build_ahead, args=[extras.wheel_folders([home], CHIPS[self.chip])], daemon=True
        ).start()
        library = wheel.stand_in(Path(package), version)
        folder = Path(tempfile.mkdtemp(prefix="ttnn-", dir=self.run.folder))
        self._installations[process] = Programs(home, folder)
        return Reply(data=json.dumps([str(library), wheel.environment(sources, self.chip, folder)]).encode())

    def _open(self, chips: int, columns: list[int], rows: list[int], banks: list[list[int]]) -> None:
        if chips != 1:
            raise Error(f"chipless models one chip, and not a mesh of {chips}")
        self.grid = Grid(CHIPS[self.chip], tuple(columns), tuple(rows), tuple((x, y) for x, y in banks))

    def _allocate(self, in_dram: int, address: int, bank_bytes: int, pitch: int, pages: int, layout: int) -> None:
        banks = every_bank(self.grid, in_dram=bool(in_dram))
        rounds, left_over = divmod(pages, len(banks))
        used = [
            (rounds + (bank < left_over)) * pitch if layout == _INTERLEAVED else bank_bytes
            for bank in range(len(banks))
        ]
        placed = Banks(bool(in_dram), banks, bank_bytes, tuple(used), pitch * (layout == _INTERLEAVED))
        self.memory.allocate(address, placed, pages)

    def _free(self, in_dram: int, address: int) -> None:
        self.memory.free(bool(in_dram), address)

    def _in_storage(self, buffer: RawBuffer, pieces: Ranges) -> Ranges:
        """From rows of a place, an address and a size."""
        slots: dict[Coordinates, int] = {
            (bank[0], -1) if buffer.banks.in_dram else self.grid.physical[bank]: slot
            for slot, bank in enumerate(buffer.banks.banks)
        }
        offsets, sizes = pieces[:, 2] - buffer.address, pieces[:, 3]
        if ((offsets < 0) | (offsets + sizes > buffer.banks.bank_bytes)).any():
            raise Error(f"chipless does not understand this build of ttnn: a transfer leaves {buffer.memory.name}")
        starts = (
            np.array([slots[x, y] for x, y in pieces[:, :2].tolist()], np.int64) * buffer.banks.bank_bytes + offsets
        )
        return np.column_stack([starts, starts + sizes])

    def _launch(self, call: HostCall, kernels: list[Described], cores: list[list[Any]]) -> Reply:
        words = {word for kernel in kernels for _, _, own in kernel["args"] for word in own}
        words.update(*(kernel[name] for kernel in kernels for name in ("common_args", "compile_args")))
        buffers = self.memory.for_launch(words | {address for core in cores for _, address, _, _ in core[2]})
        # A process that was forked after the import has its parent's.
        programs = self._installations.get(call.process) or self._installations[parent_of(call.process)]
        return self.launch(call, None, lambda: programs.plan(self.grid, kernels, cores, buffers), buffers)


def _build_ahead(sfpu_folders: list[Path]) -> None:
    """ttnn takes seconds to load, on one core. A failure here is met again, and reported, by the first launch."""
    with contextlib.suppress(Error, RuntimeError, OSError, ValueError):
        launch.prepare(build.shared_parts)
        if sfpu_folders:
            wheel_functions.index(sfpu_folders)
