"""What the cores of one run share. Instructions never see it."""

from typing import cast

from chipless.machine.simulation import Simulation
from chipless.tensix.chips import Coordinates
from chipless.tensix.model import l1_pages, repertoire
from chipless.tensix.model.configuration import Plan
from chipless.tensix.model.core import Core
from chipless.tensix.model.grid import packed
from chipless.tensix.model.memories import Allocations, Dram
from chipless.tensix.model.recording import do, look_up, now, only_in_python
from chipless.tensix.model.transfers import TransferQueue


class Card:
    def __init__(self, simulation: Simulation, plan: Plan, allocations: Allocations) -> None:
        self.simulation, self.memory, self.log = simulation, simulation.memory, simulation.log
        self.grid, self.allocations = plan.grid, allocations
        self.dram = Dram(self.memory, self.grid, allocations)
        self.cores: dict[Coordinates, Core] = {}
        self.cores_by_memory: dict[int, Core] = {}
        self._cores_by_cells: dict[int, Core] = {}
        self.queues: dict[int, TransferQueue] = {}
        """By engine."""
        self.repertoire = kept = repertoire.for_launch(self.grid)
        self.sites, self.numberings, self._cells_at = kept.sites, kept.numberings, kept.cells_at
        self.approximate: set[str] = set()
        """The SFPU functions that ran whose last bits may differ on the chip."""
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
            self.cores_by_memory[core.l1.window.history] = self._cores_by_cells[core.block.start] = core
            for coordinates in self.grid.names[logical]:
                self._cells_at[packed(coordinates)] = core.block.start
        return self.cores[logical]

    def close(self) -> None:
        """Once the launch's outcome has been sent."""
        do("end")
        l1_pages.give_back((at, core.l1.window.data, core.signals.place) for at, core in self.cores.items())

    def core_at(self, coordinates: int) -> Core | None:
        """By packed coordinates, if it has come into being."""
        cells = look_up(self._cells_at.buffer_info()[0], coordinates)
        return self.core_with(cells) if cells else None

    def core_with(self, cells: int) -> Core:
        """By the address of its cells. A plan serves for any core like it."""
        if now.recorder:
            return now.recorder.reach(cells, self._cores_by_cells, lambda core: core.block.addresses)
        return self._cores_by_cells[cells]
