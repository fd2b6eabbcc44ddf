"""What the cores of one run share. Instructions never see it."""

from collections.abc import Callable
from typing import Any, cast

from chipless.machine.simulation import Simulation
from chipless.tensix.chips import Coordinates
from chipless.tensix.model.cells import Numberings
from chipless.tensix.model.configuration import Plan
from chipless.tensix.model.core import Core
from chipless.tensix.model.memories import Allocation, Dram
from chipless.tensix.model.recording import only_in_python
from chipless.tensix.model.signals import SignalSites
from chipless.tensix.model.transfers import TransferQueue


class Card:
    def __init__(self, simulation: Simulation, plan: Plan, allocations: list[Allocation]) -> None:
        self.simulation, self.memory, self.log = simulation, simulation.memory, simulation.log
        self.grid, self.allocations = plan.grid, allocations
        self.dram = Dram(self.memory, self.grid.chip, allocations)
        self.cores: dict[Coordinates, Core] = {}
        self.cores_by_memory: dict[int, Core] = {}
        self.queues: dict[int, TransferQueue] = {}
        """By engine."""
        self.sites, self.numberings = SignalSites(), Numberings()
        self.referrals: dict[int, Callable[[Any], None]] = {}
        """What plans ask Python to report, by its ID."""
        self.spins = 0
        """Polls that repeated an earlier one, since any thread last did something else."""
        self._plan = plan
        self._known_flags = sorted(cast(set[tuple[Coordinates, int]], simulation.flags))

    def core(self, logical: Coordinates) -> Core:
        """A core outside the program comes into being when a transfer first reaches it."""
        if logical not in self.cores:
            only_in_python()
            flags = [address for core, address in self._known_flags if core == logical]
            core = self.cores[logical] = Core(
                self.simulation, self.numberings, self._plan, self.allocations, logical, flags
            )
            self.cores_by_memory[core.l1.window.history] = core
        return self.cores[logical]
