"""The solver against plain Python: longest paths, and a cache as an ordered dict."""

import functools
from collections import OrderedDict, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipless.machine import timeline_recording
from chipless.machine.layouts import Scattered, Strided
from chipless.machine.memory import MemorySystem, Window
from chipless.machine.shadow import Shadow
from chipless.machine.timeline import Cost, Fabric, Kind, Timeline, timeline_library
from chipless.machine.timeline_recording import TimelineRecorder

FREE = Fabric(
    *(64, 4 * 64, np.inf, np.inf, np.inf),
    miss_latency=0,
    local_signal=3,
    remote_signal=50,
    sector=16,
    write_back=1.5,
    miss_port_rate=np.inf,
    work=1,
    cores=2,
    data_cache_line=16,
    data_cache_size=8 * 16,
    data_cache_miss=100,
)
MEMORY = Window("", np.zeros(1 << 16, np.uint8), 1, 0, 1 << 16)


class Run(TimelineRecorder):
    def __init__(self, machine, cores):
        super().__init__()
        memory, owners = MemorySystem(Shadow(machine), [], None), {number: SimpleNamespace() for number in cores}
        self.engines = [memory.add_engine(owners[core], "", in_order=True) for core in cores]
        self.kinds = [Kind("start", None, Cost())]
        assert [self.add_track(engine) for engine in self.engines] == list(range(len(cores)))

    def add(self, engine, cost):
        self.kinds.append(Kind("", None, cost))
        return self.record(engine, len(self.kinds) - 1)

    def solve(self, fabric, *, warm=False, also=()):
        timeline = Timeline(self.kinds, self.engines, self.finish().unpacked().with_edges(also))
        return timeline.solve(solver(), fabric, warm=warm)


@functools.cache
def solver():
    return timeline_library().read_bytes()


track, cycles = st.integers(0, 3), st.integers(0, 40)


@settings(max_examples=60)
@given(st.lists(st.tuples(track, st.lists(track, max_size=2), cycles, cycles, st.booleans()), min_size=1, max_size=25))
def test_each_operation_starts_when_its_engine_and_its_signals_allow(machine, program):
    run = Run(machine, cores := [0, 0, 1, 1])
    engines, free, landed, starts = run.engines, [0] * 4, [0] * 4, []
    for at, senders, busy, latency, fence in program:
        start = landed[at] if fence else free[at]
        for sender in set(senders) - {at}:
            engines[at].acquire(engines[sender].release())
            start = max(start, landed[sender] + (3 if cores[sender] == cores[at] else 50))
        run.add(engines[at], Cost(busy, latency, fence=fence))
        free[at], landed[at] = start + busy, max(landed[at], start + busy + latency)
        starts.append(start)
    times = run.solve(FREE).times
    assert times["start"][4:].tolist() == starts
    assert times["critical"].sum() == times["done"].max() == max(landed)


accesses = st.tuples(st.integers(0, 400), st.integers(1, 3), st.integers(1, 100), st.booleans(), st.booleans())


@settings(max_examples=60)
@given(st.lists(accesses, min_size=1, max_size=12), st.booleans())
def test_memory_sees_the_misses_and_the_dirty_lines_that_are_dropped(machine, program, warm):
    run, cache, touched = Run(machine, [0]), OrderedDict(), set()
    (engine,) = run.engines
    for address, rows, size, scattered, writes in program:
        layout = Strided(np.uint8, (rows, size), (150, 1))
        layout = Scattered(np.uint8, layout.offsets()) if scattered else layout
        run.transfer(run.add(engine, Cost(1)), MEMORY, address, layout, writes=writes)
    for _ in range(1 + warm):
        moved = 0
        for address, rows, size, _, writes in program:
            for line in ((address + 150 * row + byte) // 64 for row in range(rows) for byte in range(size)):
                touched.add(line)
                moved += line not in cache and not writes
                cache[line] = cache.pop(line, False) or writes
                moved += len(cache) > 4 and cache.popitem(last=False)[1]
    schedule = run.solve(FREE, warm=warm)
    assert (schedule.working_set, schedule.memory_traffic) == (64 * len(touched), 64 * moved)


def test_cores_share_memory_and_a_short_transfer_does_not_queue_behind_long_ones(machine):
    run = Run(machine, [0, 1, 2])
    for engine, size in zip(run.engines, [6400, 6400, 64], strict=True):
        operation = run.add(engine, Cost(port_rate=1e9))
        run.transfer(operation, MEMORY, 6400 * engine.id, Strided(np.uint8, (size,), (1,)), writes=False)
    ends = run.solve(FREE._replace(memory_rate=64)).times["done"][3:]
    assert ends.tolist() == [100, 200, 3]


@pytest.mark.parametrize(
    ("earlier", "address", "size", "cycles"),
    [
        (None, 0, 64, 64),
        (None, 16, 32, 64),
        (None, 2, 64, 3 * 64),  # Two lines, and one more for starting inside a sector.
        ("read", 2, 64, 5 * 16 / 4),
        ("read", 192, 128, 64 + 64 / 4),  # A hit and a miss.
        ("written", 256, 64, 2.5 * 64),
    ],
)
def test_a_read_takes_the_sum_of_its_hits_its_misses_and_what_they_write_back(machine, earlier, address, size, cycles):
    run = Run(machine, [0])
    (engine,) = run.engines
    for at, count, writes in [(0, 256, earlier == "written")] * bool(earlier) + [(address, size, False)]:
        operation = run.add(engine, Cost(port_rate=np.inf))
        run.transfer(operation, MEMORY, at, Strided(np.uint8, (count,), (1,)), writes=writes)
    last = run.solve(FREE._replace(memory_rate=1, cache_read_rate=4)).times[-1]
    assert last["done"] - last["start"] == cycles


def test_one_engine_gets_misses_at_a_lower_rate_than_hits(machine):
    run = Run(machine, [0])
    for size in (128, 256):
        run.transfer(
            run.add(*run.engines, Cost(port_rate=8)), MEMORY, 0, Strided(np.uint8, (size,), (1,)), writes=False
        )
    times = run.solve(FREE._replace(miss_port_rate=2)).times[1:]
    assert (times["done"] - times["start"]).tolist() == [128 / 2, 128 / 8 + 128 / 2]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 250)), min_size=1, max_size=60))
def test_each_core_has_a_data_cache_of_four_ways(machine, loads):
    run, sets, expected = Run(machine, [0, 1]), defaultdict(OrderedDict), []
    for core, address in loads:
        operation = run.add(run.engines[core], Cost(1, cached=True))
        run.transfer(operation, MEMORY, address, Strided(np.uint8, (1,), (1,)), writes=False)
        held = sets[core, (line := address // 16) % 2]
        expected.append(1 if held.pop(line, False) else 101)
        held[line] = True
        if len(held) > 4:
            held.popitem(last=False)
    times = run.solve(FREE._replace(cache_size=1024), warm=True).times[2:]
    assert (times["done"] - times["start"]).tolist() == expected


def test_a_circle_has_no_schedule_and_a_run_too_long_no_recording(machine, monkeypatch):
    monkeypatch.setattr(timeline_recording, "MOST_OPERATIONS", 4)
    run = Run(machine, [0])
    first, second = run.add(*run.engines, Cost(1)), run.add(*run.engines, Cost(1))
    assert run.solve(FREE)
    assert run.solve(FREE, also=[(second, first)]) is None
    run.add(*run.engines, Cost(1))
    assert run.finish() is None
