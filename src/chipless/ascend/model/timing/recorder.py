"""Puts a launch on a timeline as it runs, and gives the estimate when it is over."""

from collections.abc import Sequence
from typing import Any

from chipless.ascend.chips import GM, CoreKind, Pipe, Space
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.global_memory import GlobalMemory
from chipless.ascend.model.timing import constants
from chipless.ascend.model.timing.costs import BANK_BITS, Touch, cost
from chipless.machine.calls import Call
from chipless.machine.clocks import Engine
from chipless.machine.layouts import Layout
from chipless.machine.timeline import Cost, Kind, Timeline
from chipless.machine.timeline_summary import Summary
from chipless.report.timing import MOST_LOW, Timing

Touched = Sequence[tuple[tuple[Space, int, Any], Layout, bool]]
"""An instruction's accesses: the pointer, the layout, and whether it wrote."""

_PROFILER_CORES = {CoreKind.CUBE: "aic", CoreKind.VECTOR: "aiv"}
_PROFILER_PIPES = {"S": "scalar", "V": "vec", "M": "mac", "FIX": "fixpipe"}
_SCALAR_ACCESSES = ("a scalar load", "a scalar store")


class Recorder:
    def __init__(self, geometry: Geometry, gm: GlobalMemory) -> None:
        self._geometry, self.gm = geometry, gm
        self.timeline = Timeline()
        self.kinds: dict[Any, int] = {}
        self.blocks: dict[int, list[CoreRecorder]] = {}

    def estimate(self, library: bytes, *, warm_l2: bool) -> Timing | None:
        geometry, places = self._geometry, self._geometry.blocks_at_once
        # The model starts blocks in an order of its own. Here they are dealt out to the cores in turn.
        for number in range(places, geometry.blocks):
            for earlier in self.blocks[number - places]:
                for core in self.blocks[number]:
                    self.timeline.order(earlier.latest, core.first)
        megahertz = constants.MEGAHERTZ[geometry.chip.name].value
        fabric = constants.fabric(megahertz)
        schedule = self.timeline.solve(library, fabric, warm=warm_l2)
        if schedule is None:
            return None
        summary = Summary(self.timeline, schedule, megahertz)
        launch = constants.launch(min(geometry.blocks, places), geometry.task_type, warm=warm_l2)
        return Timing(
            microseconds=launch + summary.microseconds,
            utilization=summary.utilization(_profiler_name),
            error=MOST_LOW,
            launch_microseconds=launch,
            working_set=schedule.working_set,
            l2_size=fabric.cache_size,
            memory_traffic=schedule.memory_traffic,
            critical_path=summary.critical_path(),
            stalls=summary.stalls(),
            trace=summary.trace(),
        )


class CoreRecorder:
    def __init__(self, recorder: Recorder, block: int, scalar: Engine) -> None:
        self._gm, self._timeline, self._kinds = recorder.gm, recorder.timeline, recorder.kinds
        self._scalar = scalar
        self._scalar_track = self._timeline.add_track(scalar)
        self._tracks: dict[Engine, int] = {}
        self.first = self.latest = self._timeline.count - 1
        """The scalar unit's first and latest operations."""
        self.call: Call | None = None
        """What the scalar unit is doing. None once the kernel has returned."""
        recorder.blocks.setdefault(block, []).append(self)

    def add_pipe(self, engine: Engine) -> None:
        self._tracks[engine] = self._timeline.add_track(engine)

    def issue(self, call: Call) -> None:
        self.call = call
        kind = self._kinds.get(call.site)
        if kind is None:
            cycles = constants.SCALAR_ACCESS if call.name in _SCALAR_ACCESSES else constants.ISSUE
            name = call.name if call.unit is None else f"issue {call.name}"
            kind = self._kinds[call.site] = self._timeline.add_kind(Kind(name, call.site, Cost(cycles.value)))
        self.latest = self._timeline.record(self._scalar, self._scalar_track, kind)

    def resume(self) -> None:
        """The scalar unit has taken a signal."""
        call = self.call
        key = (call and call.site, Pipe.S)
        if key not in self._kinds:
            kind = Kind(call.name, call.site, Cost()) if call else Kind("end", None, Cost())
            self._kinds[key] = self._timeline.add_kind(kind)
        self.latest = self._timeline.record(self._scalar, self._scalar_track, self._kinds[key])

    def ran(self, pipe: Pipe, engine: Engine, call: Call, touched: Touched, issuer: int) -> None:
        timeline = self._timeline
        if not touched and (kind := self._kinds.get((call.site, pipe))):  # Most are flags.
            timeline.record(engine, self._tracks[engine], kind, issuer)
            return
        touches = [
            (space.number, 0 if space is GM else address & BANK_BITS, layout, wrote)
            for (space, address, _), layout, wrote in touched
        ]
        kind = self._kinds.get(key := (call.site, pipe, *touches))
        if kind is None:
            price = cost(pipe, call.name, tuple(map(Touch._make, touches)))
            kind = self._kinds[key] = timeline.add_kind(Kind(call.name, call.site, price))
        operation = timeline.record(engine, self._tracks[engine], kind, issuer)
        for (space, address, _), layout, wrote in touched:
            if space is GM:
                found = self._gm.locate(address)
                assert found
                _, window, offset = found
                timeline.transfer(operation, window, offset, layout, writes=wrote)


def _profiler_name(engine: Engine) -> str:
    """The column of msprof's PipeUtilization."""
    pipe = _PROFILER_PIPES.get(engine.name, engine.name.lower())
    return f"{_PROFILER_CORES[CoreKind(engine.core.kind)]}_{pipe}_ratio"
