"""Turns a solved timeline into a report's `Timing`."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chipless.machine.clocks import Engine
from chipless.machine.timeline import Schedule, Timeline
from chipless.report.timing import SPAN, Delay, Trace

_LINES_KEPT = 12
MOST_SPANS = 1 << 18


class Summary:
    def __init__(self, timeline: Timeline, schedule: Schedule, megahertz: float) -> None:
        self._timeline, self._megahertz = timeline, megahertz
        self._times = schedule.times
        self._track, self._kind = schedule.operations["track"], schedule.operations["kind"]
        self._places = [kind.site.place if kind.site else "" for kind in timeline.kinds]

    @property
    def microseconds(self) -> float:
        return float(self._times["done"].max()) / self._megahertz

    def utilization(self, name_of: Callable[[Engine], str]) -> dict[str, float]:
        """Each engine's busy time as a share of the time for which its kind of core runs, summed over the cores."""
        tracks = self._timeline.tracks
        first, last = np.full(len(tracks), np.inf), np.zeros(len(tracks))
        np.minimum.at(first, self._track, self._times["start"])
        np.maximum.at(last, self._track, self._times["done"])
        running: dict[str, float] = defaultdict(float)
        seen: set[int] = set()
        for engine, cycles in zip(tracks, (last - first).tolist(), strict=True):
            # A core's first track is its program, which outlasts the others.
            running[engine.core.kind] += 0 if id(engine.core) in seen else cycles
            seen.add(id(engine.core))
        shares: dict[str, float] = defaultdict(float)
        for engine, busy in zip(tracks, np.bincount(self._track, self._times["busy"]).tolist(), strict=True):
            shares[name_of(engine)] += busy / (running[engine.core.kind] or 1)
        return {name: min(share, 1.0) for name, share in sorted(shares.items())}

    def critical_path(self) -> tuple[Delay, ...]:
        return self._by_line(self._times["critical"], per_core=False)

    def stalls(self) -> tuple[Delay, ...]:
        return self._by_line(self._times["stall"], per_core=True)

    def trace(self) -> Trace:
        """Work, and the waits before it. A run that is too long keeps its beginning."""
        times, written = self._times, np.array([kind.site is not None for kind in self._timeline.kinds])[self._kind]
        work, waits = np.flatnonzero(written & (times["busy"] > 0)), np.flatnonzero(written & (times["stall"] > 0))
        labels: dict[tuple[str, str], int] = {}
        names = [(kind.name, place) for kind, place in zip(self._timeline.kinds, self._places, strict=True)]
        label_of = np.array([labels.setdefault(name, len(labels)) for name in names])
        both = np.concatenate([work, waits])
        spans = np.zeros(len(both), SPAN)
        spans["track"], spans["label"] = self._track[both], label_of[self._kind[both]]
        spans["waiting"][len(work) :] = True
        lengths = np.concatenate([times["busy"][work], times["stall"][waits]])
        ends = np.concatenate([times["done"][work], times["start"][waits]])
        spans["start"], spans["length"] = (ends - lengths) / self._megahertz, lengths / self._megahertz
        if cut := len(spans) > MOST_SPANS:
            spans = spans[np.sort(np.argpartition(spans["start"], MOST_SPANS)[:MOST_SPANS])]
        used, spans["track"] = np.unique(spans["track"], return_inverse=True)
        engines = [self._timeline.tracks[track] for track in used.tolist()]
        return Trace(tuple((engine.core.name, engine.name) for engine in engines), tuple(labels), spans.tobytes(), cut)

    def _by_line(self, cycles: NDArray[Any], *, per_core: bool) -> tuple[Delay, ...]:
        """The largest sums over a line and an engine. `per_core` makes each a mean over the cores of its kind."""
        tracks, kinds, chosen = self._timeline.tracks, self._timeline.kinds, np.flatnonzero(cycles)
        sums = np.bincount(self._kind[chosen], cycles[chosen], len(kinds))
        # A kind belongs to one sort of engine, so any of its operations names that.
        example = np.zeros(len(kinds), np.intp)
        example[self._kind[chosen]] = self._track[chosen]
        cores = [core.kind for core in {id(engine.core): engine.core for engine in tracks}.values()]
        sharing = {kind: cores.count(kind) if per_core else 1 for kind in set(cores)}
        totals: dict[Hashable, float] = defaultdict(float)
        first: dict[Hashable, int] = {}
        for index in np.flatnonzero(sums).tolist():
            if (site := kinds[index].site) and site.own_lines:
                engine = tracks[example[index]]
                key = (self._places[index], engine.core.kind, engine.name)
                totals[key] += float(sums[index]) / sharing[engine.core.kind] / self._megahertz
                first[key] = index if key not in first or sums[index] > sums[first[key]] else first[key]
        delays = []
        for line in sorted(totals, key=totals.__getitem__, reverse=True)[:_LINES_KEPT]:
            (name, site, _), engine = kinds[first[line]], tracks[example[first[line]]]
            assert site is not None
            delays.append(Delay(totals[line], site.locate(name, str(engine.core.kind), engine.name)))
        return tuple(delays)
