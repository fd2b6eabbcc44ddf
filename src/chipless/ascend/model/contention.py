"""Decides whether a launch needs the models of polling and of the scalar units' caches.

Those two follow every small access to GM, in Python. Yet they find nothing, and change nothing, until something is
contested: a small read races with another core's write, or a cache line that a scalar unit uses is also used in a way
that its cache could matter for. So plans leave them out, and the executor only watches for that. If it happens after
an access has been left out, the launch runs again with every one followed.
"""

import ctypes

from chipless.ascend.model import native_state
from chipless.ascend.model.executor import Executor
from chipless.machine.launcher import Hindsight, RunAgain
from chipless.machine.layouts import Layout
from chipless.machine.memory import Window
from chipless.machine.simulation import Simulation
from chipless.machine.timeline_recording import TimelineRecorder

_CONTESTED = "contested"


class Contention:
    def __init__(self, simulation: Simulation, executor: Executor, timeline: TimelineRecorder | None) -> None:
        self._simulation, self._timeline = simulation, timeline
        self._native, self._contests = executor.native, executor.functions.executor_contests
        self._native.exact = _CONTESTED in simulation.flags or not simulation.options.planning
        if self._native.exact:
            simulation.entangle()
        self._native.skipped = not simulation.options.checked
        self._allocations: dict[int, native_state.Allocation] = {}
        self._areas: dict[int, native_state.Area] = {}

    def area(self, window: Window) -> native_state.Area:
        """An array in GM, as the executor knows it."""
        if id(window) not in self._areas:
            allocation = self._allocations.setdefault(window.history, native_state.Allocation(window.data.size))
            area = self._areas[id(window)] = area_of(window)
            area.allocation = ctypes.addressof(allocation)
            area.timeline_start = self._timeline.start_of(window) if self._timeline else 0
        return self._areas[id(window)]

    def is_copied_to(self, history: int) -> bool:
        return bool(self._allocations[history].copied_to)

    def is_cached(self, window: Window) -> bool:
        """Whether any scalar unit has used its allocation."""
        return bool(self._allocations[window.history].lines)

    def follows(self, core: int, window: Window, address: int, layout: Layout, *, scalar: bool, writing: bool) -> bool:
        """Note an access that Python makes. Returns whether the two models are to see it."""
        area = ctypes.addressof(self.area(window))
        if self._native.checked and self._contests(core, area, address, layout.footprint, scalar, writing):
            self.contest()
        return not self._native.skipped

    def contest(self) -> None:
        if self._native.skipped:
            raise RunAgain(Hindsight(flags={*self._simulation.flags, _CONTESTED}))
        self._simulation.entangle()
        self._native.exact = True


def area_of(window: Window) -> native_state.Area:
    return native_state.Area(window.data.ctypes.data, window.history, window.start, window.size)
