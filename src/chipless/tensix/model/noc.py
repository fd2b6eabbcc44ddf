"""A thread's way out of its core: where a NoC address leads, and checked access to what lies there."""

import itertools
from array import array
from collections import defaultdict
from typing import NamedTuple, cast

from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import Layout
from chipless.machine.memory import Window
from chipless.machine.shadow import Writing
from chipless.report.text import counted
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, NOC_ADDRESS_BITS, NOC_COORDINATE_BITS, Coordinates
from chipless.tensix.model.accesses import Accesses
from chipless.tensix.model.card import Card
from chipless.tensix.model.core import Core
from chipless.tensix.model.grid import Grid, packed
from chipless.tensix.model.recording import ask, do, fixed, look_up, only_in_python
from chipless.tensix.model.threads import Thread
from chipless.tensix.model.transfers import Transfers

PHYSICAL_FIX = (
    "pass the kernel device.physical(core), not the logical coordinates. In ttnn that is worker_core_from_logical_core."
)

_PAIR = (1 << 2 * NOC_COORDINATE_BITS) - 1

_GRIDS = defaultdict[Grid, int](itertools.count().__next__)
_receivers: list["array[int]"] = []
"""The packed coordinates of the cores that each faultless multicast of this worker's has reached."""


class Place(NamedTuple):
    """The far end of a transfer. In DRAM it has no core."""

    window: Window
    address: int
    core: Core | None


class Noc:
    def __init__(self, card: Card, core: Core, thread: Thread, accesses: Accesses) -> None:
        self._card, self._core, self._thread, self._accesses = card, core, thread, accesses
        self.transfers = Transfers(thread, card.memory, card.queues)

    def read(self, engine: Engine, place: Place, layout: Layout) -> Data:
        return self._accesses.read(engine, place.window, place.address, layout)

    def write(self, engine: Engine, place: Place, layout: Layout, data: Data, how: Writing = Writing.ALONE) -> None:
        self._accesses.write(engine, place.window, place.address, layout, data, how)

    def unicast(self, noc_address: int, size: int, *, writing: bool) -> Place:
        card, grid = self._card, self._card.grid
        target, address = noc_address >> NOC_ADDRESS_BITS & _PAIR, local_address(noc_address)
        if in_dram := card.dram.bank_at(target):
            bank, offset = in_dram
            try:
                return Place(*card.dram.locate(bank, address - offset, size, writing=writing), None)
            except Fault:
                # ttnn's buffers start at addresses that L1 has too.
                is_l1 = self._core.l1.region_at(address) or not card.dram.has_buffer_before(address - offset)
                if is_l1 and address < grid.chip.l1_size and _unpacked(target) in grid.physical:
                    raise self._wrong_core(target, "which is DRAM, with an address in L1") from None
                raise
        if not (core := card.core_at(target)):
            if _unpacked(target) not in grid.logical:
                raise self._wrong_core(target, "where there is no Tensix core or DRAM")
            core = card.core(grid.logical[_unpacked(target)])
        if not core.threads and (not core.l1.region_at(address) or address < MEMORY_MAP.first_free):
            raise self._wrong_core(target, f"which is logical {core.logical}, where the program has nothing")
        return in_l1(core, address, size, writing=writing)

    def multicast(self, noc: int, noc_address: int, count: int, *, loopback: bool) -> list[Core]:
        """The cores that receive it. After a wrong direction or count, those that its author meant."""
        card, corners = self._card, noc_address >> NOC_ADDRESS_BITS
        sender = self._thread.coordinate(0) + self._thread.coordinate(1) * (1 << NOC_COORDINATE_BITS)
        question = corners, sender, ((_GRIDS[card.grid] << 32 | count) << 1 | bool(noc)) << 1 | loopback
        if listed := ask("recall", *question):
            found = [card.core_at(look_up(listed, index)) for index in range(count)]
            if all(found):
                return cast(list[Core], found)
        only_in_python()
        cores = self._rectangle(noc, corners, count, loopback=loopback)
        if not (listed or self._thread.has_warned):
            _receivers.append(array("q", [packed(core.physical) for core in cores]))
            do("remember", *question, _receivers[-1].buffer_info()[0])
        return cores

    def _rectangle(self, noc: int, corners: int, count: int, *, loopback: bool) -> list[Core]:
        grid = self._card.grid
        start, end = _unpacked(corners >> 2 * NOC_COORDINATE_BITS), _unpacked(corners)
        rectangle = f"the multicast from physical {start} to {end}"
        for corner in (start, end):
            if corner not in grid.logical:
                fix = PHYSICAL_FIX if {start, end} <= set(grid.physical) else "make both corners physical Tensix cores."
                raise Fault(
                    rules.MULTICAST_RECTANGLE, f"{rectangle} has a corner, {corner}, that is no Tensix core", fix
                )

        start, end = (grid.physical[grid.logical[corner]] for corner in (start, end))

        def receivers(low: Coordinates, high: Coordinates) -> list[Coordinates]:
            return [core for core in _between(grid, low, high) if loopback or core != self._core.physical]

        low, high = (start, end) if noc == 0 else (end, start)
        reached = receivers(low, high)
        if len(reached) != count and (low[0] > high[0] or low[1] > high[1]):
            low, high = (min(start[0], end[0]), min(start[1], end[1])), (max(start[0], end[0]), max(start[1], end[1]))
            fix = "on NoC {}, give {} as the start and {} as the end.".format(
                noc, *((high, low) if noc else (low, high))
            )
            message = (
                f"{rectangle} runs against NoC {noc}, so it wraps around the chip to {counted(len(reached), 'core')}"
            )
            self._thread.warn(
                Fault(rules.MULTICAST_DIRECTION, message, fix, cause=("direction", self._thread.plan.build))
            )
            reached = receivers(low, high)
        if not reached:
            fix = "skip the multicast when the sender is alone, or use the loopback form."
            raise Fault(rules.MULTICAST_RECTANGLE, f"{rectangle} reaches no core but its sender", fix)
        if len(reached) != count:
            sender = "counts the sender" if loopback else "leaves the sender out"
            message = f"{rectangle} reaches {counted(len(reached), 'core')}, but num_dests is {count}"
            fix = f"pass {len(reached)}. This call {sender}, and the NoC passes over rows with no working Tensix cores."
            self._thread.warn(
                Fault(
                    rules.MULTICAST_COUNT, message, fix, cause=("count", self._thread.plan.build, count - len(reached))
                )
            )
        return [self._card.core(grid.logical[core]) for core in reached]

    def _wrong_core(self, coordinates: int, which: str) -> Fault:
        target = _unpacked(coordinates)
        grid, fix = self._card.grid, "check the coordinates against device.physical(), which allows for harvesting."
        if target in grid.physical:
            fix = f"{PHYSICAL_FIX} Logical {target} is physical {grid.physical[target]}."
        if target == (0, 0):
            fix += "\nA plain L1 address goes there too. So check the order of the arguments, and use get_noc_addr."
        return Fault(rules.WRONG_CORE, f"{self._thread.call.name} goes to physical {target}, {which}", fix)


def local_address(noc_address: int) -> int:
    return noc_address & (1 << NOC_ADDRESS_BITS) - 1


def in_l1(core: Core, address: int, size: int, *, writing: bool) -> Place:
    core.l1.require_inside(address, size, writing=writing)
    return Place(core.l1.window, address, core)


def _between(grid: Grid, low: Coordinates, high: Coordinates) -> list[Coordinates]:
    """The NoC is a torus, so a span whose end is below its start goes round the outside."""
    columns, rows = (
        [each for each in present if (first <= each <= last if first <= last else not last < each < first)]
        for present, first, last in zip((grid.columns, grid.rows), low, high, strict=True)
    )
    return [(x, y) for y in rows for x in columns]


def _unpacked(coordinates: int) -> Coordinates:
    bits, mask = fixed(coordinates), (1 << NOC_COORDINATE_BITS) - 1
    return bits & mask, bits >> NOC_COORDINATE_BITS & mask
