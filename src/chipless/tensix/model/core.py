"""A Tensix core: its L1, and what its five threads share."""

from collections import defaultdict

import numpy as np

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.machine.scalars import BYTE
from chipless.machine.simulation import Simulation
from chipless.report.memory_use import Span
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, WORD, Coordinates, Role
from chipless.tensix.model.cells import Block, Numberings
from chipless.tensix.model.circular_buffers import Counter, Ring
from chipless.tensix.model.configuration import CorePlan, Plan
from chipless.tensix.model.coprocessor import Coprocessor
from chipless.tensix.model.matrix_unit import MatrixUnit
from chipless.tensix.model.memories import L1, Allocations
from chipless.tensix.model.signals import Signals
from chipless.tensix.model.threads import Thread
from chipless.tensix.model.waits import Channel

_CELLS, _CELLS_OF_A_RING = 128, Ring.size + 2 * Counter.size


class Core:
    kind = "tensix"

    def __init__(
        self,
        simulation: Simulation,
        numberings: Numberings,
        program: Plan,
        allocations: Allocations,
        logical: Coordinates,
        flags: list[int],
    ) -> None:
        plan = program.cores.get(logical, CorePlan())
        self.chip, self.logical = program.grid.chip, logical
        self._memory, self._allocations = simulation.memory, allocations
        self.physical = program.grid.physical[logical]
        self.name = f"core {logical}"
        self.threads: dict[Role, Thread] = {}
        self.mailboxes: dict[tuple[Role, Role], Channel[int]] = defaultdict(Channel)
        """By sender and receiver."""
        self.shards = {
            index: allocation.paging.banks.index(logical)
            for index, allocation in allocations.in_l1.items()
            if logical in allocation.paging.banks
        }
        """For each buffer in this L1, which of its banks this core is."""
        regions = self._regions(plan, program.semaphores)
        settings = tuple((role, thread.compute) for role, thread in plan.threads.items())
        constants = tuple(plan.rings.items()), tuple(regions), tuple(flags), settings
        self.block = block = Block(numberings, _CELLS + _CELLS_OF_A_RING * len(plan.rings), constants)
        self.rings = {index: Ring(block, placed, self.threads) for index, placed in plan.rings.items()}
        self.l1 = L1(self._memory.allocate("L1", self.chip.l1_size, holds_results=bool(self.shards)), regions)
        self.signals = Signals(block, self, self.l1, self._memory, flags)
        if math := plan.threads.get(Role.MATH):
            unit = MatrixUnit(program.matrix_unit, math.compute, misnormalizes=self.chip.arithmetic.misnormalizes)
            self.coprocessor = Coprocessor(block, math.compute, unit)
        self._load(plan)

    def ring(self, index: int) -> Ring:
        if index not in self.rings:
            declared = ", ".join(map(str, sorted(self.rings))) or "none"
            fix = f"call program.circular_buffer({index}, ...) for this core, or use one that it has: {declared}."
            message = f"circular buffer {index} is not declared on {self.name}"
            raise Fault(rules.CB_UNDECLARED, message, fix, cause=("undeclared", index))
        return self.rings[index]

    def rings_at(self, address: int, size: int = 1) -> list[Ring]:
        return [ring for ring in self.rings.values() if ring.address < address + size and address < ring.limit]

    def preload_words(self, address: int, words: tuple[int, ...]) -> None:
        self._memory.preload(self.l1.window, address, np.array(words, np.uint32).view(BYTE))

    def _regions(self, plan: CorePlan, semaphores: int) -> list[Span]:
        regions = [Span(MEMORY_MAP.arguments, MEMORY_MAP.first_free, "the runtime arguments")]
        if semaphores:
            regions.append(Span(MEMORY_MAP.semaphores, MEMORY_MAP.semaphore_address(semaphores), "the semaphores"))
        for name, address, paging, _, freed in (self._allocations[index] for index in self.shards):
            regions += [] if freed else [Span(address, address + paging.bank_bytes, name)]
        own = sorted((ring for ring in reversed(plan.rings.values()) if not ring.backed), key=lambda ring: ring.size)
        spans = {at: Span(at, at + size, f"circular buffer {view.index}") for view, at, size, _ in own}
        return regions + list(spans.values())

    def _load(self, plan: CorePlan) -> None:
        self.preload_words(MEMORY_MAP.zeros, (0,) * (MEMORY_MAP.zeros_size // WORD))
        for address, initial in plan.semaphores.items():
            self.preload_words(address, (initial,))
        for index, slot in sorted(self.shards.items(), key=lambda item: self._allocations[item[0]].freed):
            _, address, paging, storage, _ = self._allocations[index]
            start, stop = slot * paging.bank_bytes, (slot + 1) * paging.bank_bytes
            undefined = ranges.intersection(storage.undefined, ranges.single(start, stop)) - start
            self._memory.preload(self.l1.window, address, storage.map()[start:stop], undefined)
