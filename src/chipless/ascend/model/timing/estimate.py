"""Gives a launch's estimate, from the record of its run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from chipless.ascend.chips import CoreKind, Pipe
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.timing import constants
from chipless.ascend.model.timing.costs import Touch, cost, issue_cost
from chipless.ascend.model.timing.recorder import END, ISSUE, RESUME, ROLES, Run, Track
from chipless.machine.clocks import Engine
from chipless.machine.timeline import Cost, Kind, Timeline, timeline_library
from chipless.machine.timeline_recording import NO_OPERATION, Recording
from chipless.machine.timeline_summary import Summary
from chipless.report.timing import Timing
from chipless.toolchain.lines import Site, SourceMap

_PROFILER_CORES = {CoreKind.CUBE: "aic", CoreKind.VECTOR: "aiv"}
_PROFILER_PIPES = {"S": "scalar", "V": "vec", "M": "mac", "FIX": "fixpipe"}


class _Core(NamedTuple):
    name: str
    kind: str


def estimate(
    runs: Sequence[Run],
    geometry: Geometry,
    maps: Mapping[CoreKind, SourceMap],
    auto_sync: bool | None,
    *,
    warm_l2: bool,
) -> Timing | None:
    places, megahertz = geometry.blocks_at_once, constants.MEGAHERTZ[geometry.chip.name].value
    fabric = constants.fabric(megahertz, places * len(geometry.task_type.value))
    recording, kinds, tracks = _in_block_order(runs, maps, auto_sync)
    cores = {track.core: _Core(track.core, track.kind) for track in tracks}
    engines = [Engine(0, cores[track.core], track.engine, in_order=False) for track in tracks]
    timeline = Timeline(kinds, engines, recording.with_edges(_turns(recording, tracks, places)))
    schedule = timeline.solve(timeline_library().read_bytes(), fabric, warm=warm_l2)
    if schedule is None:
        return None
    summary = Summary(timeline, schedule, megahertz)
    launch = constants.launch(_cores_started(runs, geometry), warm=warm_l2)
    return Timing(
        microseconds=launch + summary.microseconds,
        utilization=summary.utilization(_profiler_name),
        error=1 - 1 / constants.SPREAD.value,
        launch_microseconds=launch,
        launch_error=0 if warm_l2 else constants.SLOWEST_FIRST_LAUNCH.value,
        working_set=schedule.working_set,
        l2_size=fabric.cache_size,
        memory_traffic=schedule.memory_traffic,
        critical_path=summary.critical_path(),
        stalls=summary.stalls(),
        trace=summary.trace(),
    )


def _cores_started(runs: Sequence[Run], geometry: Geometry) -> int:
    """The maker's compiler starts no core of a kind that has nothing to do, where we must build for both."""
    working = {run.sources[site].core for run in runs for site, _, _ in run.kinds} or set(CoreKind)
    return min(geometry.blocks, geometry.blocks_at_once) * sum(map(geometry.cores_per_block, working))


def _in_block_order(
    runs: Sequence[Run], maps: Mapping[CoreKind, SourceMap], auto_sync: bool | None
) -> tuple[Recording, list[Kind], list[Track]]:
    """One recording of all the blocks, which is the same however the model took turns among them."""
    kinds: dict[tuple[object, ...], tuple[int, Kind]] = {(): (0, Kind("start", None, Cost()))}
    tracks = [(track, part) for part, run in enumerate(runs) for track in run.tracks]
    own = [index for index, (track, part) in enumerate(tracks) if runs[part].share.holds(track.block)]
    own.sort(key=lambda index: tracks[index][0].block)
    recordings = [run.recording.unpacked() for run in runs]
    operations = [each.operations for each in recordings]
    edges, transfers = [each.edges.copy() for each in recordings], [each.transfers.copy() for each in recordings]
    barriers = any(run.used_tensors for run in runs) if auto_sync is None else auto_sync
    first_track = first_operation = first_word = 0
    for run, ran, waited, moved in zip(runs, operations, edges, transfers, strict=True):
        codes = np.arange(lowest := ran["kind"].min(), ran["kind"].max() + 1)
        used = np.bincount(ran["kind"] - lowest) > 0
        codes[used] = [_number(code, run, maps, kinds, barriers=barriers) for code in codes[used].tolist()]
        ran["kind"] = codes[ran["kind"] - lowest]
        ran["track"] += first_track
        ran["issuer"] += first_operation * (ran["issuer"] != NO_OPERATION)
        waited.view(np.int32)[:] += first_operation
        moved["operation"] += first_operation
        moved["footprint"] += first_word
        first_track, first_operation = first_track + len(run.tracks), first_operation + len(ran)
        first_word += len(run.recording.distinct.footprints) // 8
    ran, waited, moved = map(np.concatenate, (operations, edges, transfers))
    new_track, nowhere = np.full(len(tracks), -1, np.int32), np.iinfo(np.uint16).max
    new_track[own] = range(len(own))
    blocks = np.where(new_track < 0, nowhere, [track.block for track, _ in tracks]).astype(np.uint16)[ran["track"]]
    order = np.argsort(blocks, kind="stable")[: np.count_nonzero(blocks != nowhere)]
    new_operation = np.full(len(ran) + 1, NO_OPERATION, np.int32)  # The last entry serves NO_OPERATION itself.
    new_operation[order] = np.arange(len(order))
    ran = ran.take(order)
    ran["track"], ran["issuer"] = new_track[ran["track"]], new_operation[ran["issuer"]]
    known, first_use = [kind for _, kind in kinds.values()], np.full(len(kinds), len(ran))
    first_use[ran["kind"][::-1]] = np.arange(len(ran))[::-1]
    in_use = np.argsort(first_use, kind="stable")
    ran["kind"] = np.argsort(in_use)[ran["kind"]]
    pairs = new_operation[waited.view(np.int32).reshape(-1, 2)]
    moved["operation"] = new_operation[moved["operation"]]
    moved = moved[moved["operation"] >= 0]
    moved = moved.take(np.argsort(moved["operation"], kind="stable"))
    tables = ran.view(np.int32), pairs[pairs[:, 1] >= 0].reshape(-1), moved.view(np.int32)
    footprints, size = b"".join(each.footprints for each in recordings), recordings[0].memory_size
    return (
        Recording(*tables, footprints, size),
        [known[each] for each in in_use[: np.count_nonzero(first_use < len(ran))]],
        [tracks[at][0] for at in own],
    )


def _number(
    code: int,
    run: Run,
    maps: Mapping[CoreKind, SourceMap],
    kinds: dict[tuple[object, ...], tuple[int, Kind]],
    *,
    barriers: bool,
) -> int:
    """Of the kind that a run knows by this code. `barriers` are those that automatic synchronisation would add."""
    if not code:
        return 0
    index, role, touches = run.kinds[code - 1] if code > 0 else (*divmod(~code, ROLES), ())
    if role == END:
        return kinds.setdefault((END,), (len(kinds), Kind("end", None, Cost())))[0]
    source = run.sources[index]
    site, name = Site(index, source.stack, maps[source.core]), source.name
    if role == ISSUE:
        price = issue_cost(name)
        name = f"issue {name}" if source.on_pipe else name
    else:
        price = Cost() if role == RESUME else cost(Pipe(role), name, tuple(map(Touch._make, touches)))
        price = price._replace(fence=True) if barriers and role == Pipe.V and touches else price
    return kinds.setdefault((source, role, price), (len(kinds), Kind(name, site, price)))[0]


def _turns(recording: Recording, tracks: Sequence[Track], places: int) -> list[tuple[int, int]]:
    """The model starts blocks in an order of its own. Here they are dealt out to the cores in turn."""
    if tracks[-1].block < places:
        return []
    on_track = recording.operations["track"]
    first, last, numbers = np.zeros(len(tracks), int), np.zeros(len(tracks), int), np.arange(len(on_track))
    first[on_track[::-1]], last[on_track] = numbers[::-1], numbers
    scalars: dict[int, list[int]] = {}
    for index, track in enumerate(tracks):
        if track.engine == Pipe.S.name:
            scalars.setdefault(track.block, []).append(index)
    return [
        (last[earlier], first[later])
        for block in range(places, len(scalars))
        for earlier in scalars[block - places]
        for later in scalars[block]
    ]


def _profiler_name(engine: Engine) -> str:
    """The column of msprof's PipeUtilization."""
    pipe = _PROFILER_PIPES.get(engine.name, engine.name.lower())
    return f"{_PROFILER_CORES[CoreKind(engine.core.kind)]}_{pipe}_ratio"
