"""Registers Tenstorrent's Tensix."""

import os
import socket
import sys
from collections.abc import MutableMapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import App, Parameter

from chipless.cli.demo import KernelDemo, run_and_break
from chipless.cli.registry import Target
from chipless.machine.layouts import Array
from chipless.report import Report
from chipless.runtime.services import Run, Service, Session

_HOST = Path(__file__).parents[1] / "tensix" / "host"

app = App(name="tensix", help="Build programs for Tenstorrent's Grayskull, Wormhole and Blackhole.")


@app.command(help_flags=["--help"], version_flags=[])
def cc(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Compile and link a tt-metalium host program, whose kernels then run on the model.

    The program prints findings on standard error, and exits with status 1 if there was an error among them.

    Args:
        arguments: Sources, objects and clang's flags. Ours are --chip=wormhole|blackhole|grayskull,
            --harvested-rows=ROW,ROW, and --compiler=NAME to use an installed compiler.
    """
    from chipless.tensix.host.metalium import driver
    from chipless.verify import builds

    if not (status := driver.build(arguments)):
        builds.remember("tensix", arguments)
    return status


def _demo() -> KernelDemo:
    from chipless.tensix import Device, block_matmul

    m, n, k, random = 250, 500, 300, np.random.default_rng(0)
    a, b = random.standard_normal((m, k)), random.standard_normal((k, n))

    def run(folder: Path) -> tuple[Array, Report]:
        device = Device("wormhole")
        out = device.empty_tiles((m, n))
        program = block_matmul.program(device, device.to_tiles(a), device.to_tiles(b), out, kernels=folder)
        report = device.run(program, check=False)
        return out.numpy(), report

    return KernelDemo(
        title=f"A 2-D multicast matmul on 64 cores of a modelled Wormhole: M={m}, N={n}, K={k}",
        kernels=block_matmul.KERNELS,
        run=run,
        expected=a @ b,
        tolerance=1e-2,
        bug="read barrier",
        file="matmul_line.h",
        deleted="noc.async_read_barrier();",
        run_broken=run,
    )


def _chips() -> list[str]:
    from chipless.tensix.chips import CHIPS

    return list(CHIPS)


class _Ttnn(Service):
    """Most runs have no use for the model, so it is imported only when a program connects."""

    name = "ttnn"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._installations: dict[int, Any] = {}

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        startup = _HOST / "ttnn" / "startup"
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(startup), environment.get("PYTHONPATH")]))

    def connect(self, connection: socket.socket) -> Session:
        from chipless.tensix.host.ttnn.session import TtnnSession

        return TtnnSession(self.run, connection, self._installations)


class _Metalium(Service):
    name = "metalium"

    def prepare(self, environment: MutableMapping[str, str]) -> None:
        """For find_package(TT-Metalium)."""
        prefixes = environment.get("CMAKE_PREFIX_PATH"), str(_HOST / "metalium")
        environment["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
        environment["CHIPLESS_PYTHON"] = sys.executable

    def connect(self, connection: socket.socket) -> Session:
        from chipless.tensix.host.metalium.session import MetaliumSession

        return MetaliumSession(self.run, connection)


TARGET = Target(
    name="tensix",
    rules=("chipless.tensix.rules",),
    chips=_chips,
    services=(_Ttnn, _Metalium),
    commands=app,
    demo=lambda: run_and_break(_demo()),
)
