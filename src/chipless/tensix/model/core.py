"""A Tensix core: its L1, and what its five threads share."""

import functools
from array import array
from collections import defaultdict

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.machine.simulation import Simulation
from chipless.machine.storage import Bytes
from chipless.report.memory_use import Span
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, WORD, Coordinates, Role
from chipless.tensix.model import l1_pages
from chipless.tensix.model.cells import Block, Numberings
from chipless.tensix.model.circular_buffers import Counter, Ring
from chipless.tensix.model.configuration import CorePlan, PlacedRing, Plan
from chipless.tensix.model.coprocessor import Coprocessor, Registers
from chipless.tensix.model.matrix_unit import MatrixUnit
from chipless.tensix.model.memories import L1, Allocations
from chipless.tensix.model.recording import do
from chipless.tensix.model.signals import Signals
from chipless.tensix.model.threads import Thread
from chipless.tensix.model.waits import Channel

_CELLS, _CELLS_OF_A_COPROCESSOR, _CELLS_OF_A_RING = 24, 80, Ring.size + 2 * Counter.size
_ZEROS = (0,) * (MEMORY_MAP.zeros_size // WORD)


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
        self.shards = {
            index: allocation.paging.banks.index(logical)
            for index, allocation in allocations.in_l1.items()
            if logical in allocation.paging.banks
        }
        """For each buffer in this L1, which of its banks this core is."""
        self._plan, self._matrix_unit = plan, program.matrix_unit
        self.l1 = L1(
            self._memory.allocate_in("L1", l1_pages.take(logical, self.chip.l1_size), holds_results=bool(self.shards)),
            _regions(rings := tuple(plan.rings.values()), program.semaphores, buffers := self._buffers()),
        )
        settings = tuple([(role, thread.compute) for role, thread in plan.threads.items()])
        constants = rings, program.semaphores, buffers, tuple(flags), settings
        ring_cells = _CELLS_OF_A_RING * len(rings)
        self.block = block = Block(numberings, _CELLS + _CELLS_OF_A_COPROCESSOR + ring_cells, constants)
        self._room_for_rings = block.set_aside(ring_cells)
        self.signals = Signals(block, self, self.l1, self._memory, flags)
        if math := plan.threads.get(Role.MATH):
            self.registers = Registers(block, math.compute)
        self._load(plan)

    @functools.cached_property
    def rings(self) -> dict[int, Ring]:
        return {index: Ring(self._room_for_rings, placed, self.threads) for index, placed in self._plan.rings.items()}

    @functools.cached_property
    def coprocessor(self) -> Coprocessor:
        settings, misnormalizes = self.registers.settings, self.chip.arithmetic.misnormalizes
        return Coprocessor(
            self.block, self.registers, MatrixUnit(self._matrix_unit, settings, misnormalizes=misnormalizes)
        )

    @functools.cached_property
    def mailboxes(self) -> dict[tuple[Role, Role], Channel[int]]:
        """By sender and receiver."""
        return defaultdict(Channel)

    def ring(self, index: int) -> Ring:
        if index not in self.rings:
            declared = ", ".join(map(str, sorted(self.rings))) or "none"
            fix = f"call program.circular_buffer({index}, ...) for this core, or use one that it has: {declared}."
            message = f"circular buffer {index} is not declared on {self.name}"
            raise Fault(rules.CB_UNDECLARED, message, fix, cause=("undeclared", index))
        return self.rings[index]

    def rings_at(self, address: int, size: int = 1) -> list[Ring]:
        return [ring for ring in self.rings.values() if ring.address < address + size and address < ring.limit]

    def l1_bytes(self, start: int, stop: int) -> Bytes:
        """Python must call this before it touches these bytes of L1. It counts as no access."""
        do("take_in", self.signals.place, start, stop)
        return self.l1.window.data[start:stop]

    def preload_words(self, address: int, words: tuple[int, ...]) -> None:
        packed = array("I", words)
        do("preload", self.signals.place, address, packed.buffer_info()[0], len(words) * WORD)

    def _buffers(self) -> tuple[Span, ...]:
        held = map(self._allocations.__getitem__, self.shards)
        return tuple([Span(at, at + paging.bank_bytes, name) for name, at, paging, _, freed in held if not freed])

    def _load(self, plan: CorePlan) -> None:
        self.preload_words(MEMORY_MAP.zeros, _ZEROS)
        for address, initial in plan.semaphores.items():
            self.preload_words(address, (initial,))
        for index, slot in sorted(self.shards.items(), key=lambda item: self._allocations[item[0]].freed):
            _, address, paging, storage, _ = self._allocations[index]
            start, stop = slot * paging.bank_bytes, (slot + 1) * paging.bank_bytes
            undefined = ranges.intersection(storage.undefined, ranges.single(start, stop)) - start
            self.l1_bytes(address, address + paging.bank_bytes)
            self._memory.preload(self.l1.window, address, storage.map()[start:stop], undefined)


@functools.lru_cache(maxsize=16)
def _regions(rings: tuple[PlacedRing, ...], semaphores: int, buffers: tuple[Span, ...]) -> list[Span]:
    """In order."""
    regions = [Span(MEMORY_MAP.arguments, MEMORY_MAP.first_free, "the runtime arguments"), *buffers]
    if semaphores:
        regions.append(Span(MEMORY_MAP.semaphores, MEMORY_MAP.semaphore_address(semaphores), "the semaphores"))
    own = sorted((ring for ring in reversed(rings) if not ring.backed), key=lambda ring: ring.size)
    spans = {at: Span(at, at + size, f"circular buffer {view.index}") for view, at, size, _ in own}
    return sorted([*regions, *spans.values()])
