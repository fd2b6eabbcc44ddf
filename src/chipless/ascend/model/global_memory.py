"""GM: the allocations that a launch reaches, and the addresses that a kernel knows them by."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from chipless.machine.clocks import Engine
from chipless.machine.memory import MemorySystem, Window
from chipless.machine.storage import Placement, array_at
from chipless.machine.windows import Windows
from chipless.report import Location
from chipless.toolchain.lines import Site


class TypeObserver(Protocol):
    def used(self, index: int, element: np.dtype[Any], engine: Engine, site: Site, *, writing: bool) -> None:
        """An instruction has taken the array to hold this type."""

    def needs_every_use(self, index: int) -> bool:
        """Whether, for now, any use of the array may change what the observer finds."""

    def ignores(self, index: int, element: np.dtype[Any], *, writing: bool) -> bool:
        """Whether this use changes nothing, now or later, except at such times."""


class Freed(NamedTuple):
    name: str
    where: Location


class GlobalMemory(Windows):
    types: TypeObserver

    def __init__(
        self, memory: MemorySystem, find: Callable[[int], Placement | Freed | None], on_host: Mapping[int, range]
    ) -> None:
        """`on_host` has the caller's own addresses of its arrays, which a table of pointers may hold."""
        super().__init__(memory, self._live)
        self._find_any, self._on_host = find, on_host
        self._missing: dict[int, Freed | None] = {}

    def locate(self, address: int) -> tuple[int, Window, int] | None:
        """The index and the window that an address leads to, and its offset there."""
        index, offset = array_at(address)
        if window := self.windows.get(index) or self.window(index):
            return index, window, offset
        holders = [(span.stop, index, span.start) for index, span in self._on_host.items() if address in span]
        if not holders:
            return None
        _, index, start = max(holders)
        return index, self.windows[index], address - start

    def freed(self, address: int) -> Freed | None:
        return self._missing.get(array_at(address)[0])

    def _live(self, index: int) -> Placement | None:
        if index in self._missing:
            return None
        if isinstance(found := self._find_any(index), Placement):
            return found
        self._missing[index] = found
        return None
