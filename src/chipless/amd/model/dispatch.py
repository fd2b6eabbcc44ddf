"""One run of a launch on the model: its memory, and the order in which its workgroups start."""

from typing import NamedTuple

import numpy as np

from chipless.amd.isa.locations import locate
from chipless.amd.model import memory
from chipless.amd.model.float_uses import FloatUses
from chipless.amd.model.memory import Memory, Owner, Region
from chipless.amd.model.namesakes import namesakes_in
from chipless.amd.model.ordering import Ordering
from chipless.amd.model.schedules import Schedule
from chipless.amd.model.setup import Aftermath, Setup
from chipless.amd.semantics.values import U8, U32, Type
from chipless.machine import ranges
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Placement
from chipless.report import Location


class Hints(NamedTuple):
    """What an earlier attempt at the launch has shown."""

    together: bool = False
    """Workgroups may wait for later ones, so as many as possible must run at once."""
    in_order: bool = False
    """Not even that is enough, so they must start in the order of their ids."""
    signals: frozenset[int] = frozenset()
    """The plain loads and stores that poll or set a flag, and so count as atomic."""
    data_loads: frozenset[int] = frozenset()
    """The volatile loads from LDS that look atomic, but decide no branch, and so read no flag."""
    exact: frozenset[int] = frozenset()
    """The regions that may hold a race, and so keep their whole history."""
    written: frozenset[int] = frozenset()
    """The large regions that the kernel reads and later writes."""


class Dispatch(Setup, Aftermath):
    def __init__(self, setup: Setup, hints: Hints, schedule: Schedule) -> None:
        super().__init__(setup.binary, setup.kernel, setup.geometry, setup.space, setup.checked)
        self.setup, self.hints, self.schedule = setup, hints, schedule
        self.groups_at_once = self.groups_in_a_batch(hints.together)
        shuffling = None if schedule.seed is None else np.random.default_rng(schedule.seed)
        order, self.slow = schedule.arranged(self.groups, self.waves_per_group, shuffling)
        self._order = (np.sort(order) if hints.in_order else order).astype(U32)
        self.is_reordered = bool((self._order[1:] < self._order[:-1]).any())
        self.ordering = Ordering(self.groups, self.waves_per_group, with_clocks=bool(hints.exact))
        self.memory = Memory(self.ordering, hints.exact, hints.written, shuffling)
        for index in range(memory.CONSTANTS):
            self.memory.place(index, Region("nowhere", np.zeros(0, U8), 0))
        self._place_buffers()
        (kernarg, unset), packet = self.kernarg(), self.packet()
        for index, region in (
            (memory.KERNARG, Region("the kernel's arguments", kernarg[None], kernarg.size, -unset[None].view(U8))),
            (memory.DISPATCH, Region("the dispatch packet", packet, packet.size)),
        ):
            region.writable_from = region.size
            self.memory.place(index, region)

    def start_groups(self, first: int) -> Array:
        """Give the next workgroups their LDS and scratch, and return their waves."""
        groups = np.sort(self._order[first : first + self.groups_at_once])
        waves: Array = (groups[:, None] * self.waves_per_group + np.arange(self.waves_per_group, dtype=U32)).ravel()
        self.ordering.slots[groups] = np.arange(len(groups))
        self.memory.place(memory.LDS, memory.fresh("LDS", Owner.WORKGROUP, len(groups), self.lds_bytes))
        self.memory.place(
            memory.SCRATCH, memory.fresh("scratch", Owner.LANE, len(waves) * self.binary.chip.lanes, self.scratch_bytes)
        )
        return waves

    def reached(self) -> dict[int, Array]:
        return {index: each.data for index, each in enumerate(self.memory.regions) if index >= memory.CONSTANTS}

    def runs(self, index: int, *, with_reads: bool) -> Ranges:
        runs = self.memory.runs(index, with_reads=with_reads)
        if (namesakes := namesakes_in(self.binary, self.kernel, self.memory.regions[index].size)) is not None:
            runs[:, 2] = namesakes[runs[:, 2] // 4]
        return runs

    def translated(self, addresses: Array, enabled: Array) -> Array:
        """From the kernel's addresses to the model's."""
        addresses = self.space.translated(addresses, enabled)
        self._place_buffers()
        return addresses

    def result(self, place: Placement, type: Type) -> tuple[Array, Array]:
        region, span = self._region_of(place), slice(place.start, place.start + place.size)
        undefined = np.zeros(place.size, U8) if region.undefined is None else region.undefined[span]
        return region.data[span].view(type), undefined.reshape(-1, type.itemsize).max(axis=1) != 0

    def last_write(self, place: Placement, element: int) -> Location | None:
        if (found := self._region_of(place).last_write(place.start + element * place.itemsize)) is None:
            return None
        wave, address = found
        return locate(self.binary, address, f"written by {self.name_of(wave)}")

    def _region_of(self, place: Placement) -> Region:
        return self.memory.regions[self.space.index_of(place.storage)]

    def _place_buffers(self) -> None:
        """Those that have been found since the last call."""
        for buffer in self.space.buffers[len(self.memory.regions) - memory.CONSTANTS :]:
            index, storage = len(self.memory.regions), buffer.storage
            if buffer.freed_by:
                self.memory.place(index, Region(buffer.name, np.zeros(0, U8), 0, freed_by=buffer.freed_by))
                continue
            undefined = -ranges.to_mask(storage.undefined, storage.size).view(U8) if len(storage.undefined) else None
            region = Region(
                buffer.name, storage.map(), storage.size, undefined, writable_from=self.writable_from(index)
            )
            if (element := buffer.element) is not None:
                region.element, region.float_uses = element, FloatUses(element) if buffer.is_untyped else None
            self.memory.place(index, region)
