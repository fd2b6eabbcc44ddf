"""Device memory as one launch sees it, in its worker. An allocation costs nothing until the kernel reaches it."""

from collections.abc import Callable, Mapping

import numpy as np

from chipless.machine.memory import MemorySystem, Window
from chipless.machine.storage import PATCH_GAP, Footprint, Placement, Storage, Use
from chipless.report import Location


class Windows:
    def __init__(self, memory: MemorySystem, find: Callable[[int], Placement | None]) -> None:
        """`find` gives what the target's addresses know by an index."""
        self.placements: dict[int, Placement] = {}
        self.windows: dict[int, Window] = {}
        """Those that have been reached, by index."""
        self._memory, self._find = memory, find
        self._wholes: dict[int, tuple[Storage, Window]] = {}

    @property
    def wholes(self) -> Mapping[int, tuple[Storage, Window]]:
        """The allocations under the windows, by number."""
        return self._wholes

    def window(self, index: int) -> Window | None:
        if index not in self.windows and (place := self._find(index)):
            storage = place.storage
            if storage.number not in self._wholes:
                self._wholes[storage.number] = storage, self._memory.adopt(storage)
            _, whole = self._wholes[storage.number]
            self.placements[index] = place
            self.windows[index] = whole._replace(name=place.name, start=place.start, size=place.size)
        return self.windows.get(index)

    def footprints(self, *, reads: bool, shared: bool = False) -> dict[int, Footprint]:
        """If the launch is `shared` among processes, a patch must hold no byte that this one has not written.

        It then has its reads in any case, to compare with the others' writes. Those of a mere input may be overstated.
        """
        found = {}
        for number, (storage, whole) in self._wholes.items():
            if shared and not reads and self._memory.was_only_read(whole):
                found[number] = Footprint(np.array([[0, whole.size, 0, Use.READ]], np.int64), (Location(),))
            else:
                gap = None if storage.in_place else 0 if shared else PATCH_GAP
                found[number] = self._memory.footprint(whole, reads=reads or shared, gap=gap)
        return {number: footprint for number, footprint in found.items() if len(footprint.runs)}
