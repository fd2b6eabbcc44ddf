"""Races, deadlocks, memories and timelines, as SVG."""

import itertools
from collections.abc import Iterable, Iterator
from textwrap import shorten

import numpy as np

from chipless.report.findings import Finding, Location
from chipless.report.memory_use import MemoryMap
from chipless.report.page.markup import Markup, tag
from chipless.report.timing import SPAN, Trace

WIDTH, _NAMES = 900, 190
_COLOURS = 8
_MOST_NODES, _MOST_TRACKS = 16, 18


def race(finding: Finding) -> Markup:
    """The later access is the first location, and the earlier one the second."""
    shapes, ends = [], []
    for row, location in enumerate(finding.locations[1::-1]):
        y, x = 30 + 70 * row, _NAMES + 20 + 330 * row
        shapes += [
            _text(location.actor, _NAMES - 10, y + 4, "end"),
            tag("path", d=f"M{_NAMES} {y}H{WIDTH}", class_="lane"),
        ]
        shapes += _box(x, y - 22, 330, location.short, location.note, "cause" if row else "")
        ends.append(f"{x + 165} {y + (-22 if row else 22)}")
    shapes += [
        tag("path", d=f"M{ends[0]}L{ends[1]}", class_="missing"),
        _text("nothing orders these", _NAMES + 420, 60),
    ]
    return _svg(shapes, 130, "race", "The two accesses, each on its engine")


def wait_graph(finding: Finding) -> Markup:
    """One row for each engine, with an arrow to the one that it waits for."""
    waits = {each.actor: each for each in reversed(finding.locations) if each.waits_for}
    order = [name for each in finding.locations if each.waits_for for name in (each.actor, each.waits_for)]
    rows = {name: 30 + 54 * row for row, name in enumerate(list(dict.fromkeys(order))[:_MOST_NODES])}
    shapes = []
    for number, (name, y) in enumerate(rows.items()):
        wait: Location | None = waits.get(name)
        detail = f"{wait.short}: {wait.note}" if wait else "never gives it"
        shapes += _box(_NAMES, y - 22, WIDTH - _NAMES - 2, name, detail, "" if wait else "cause")
        if wait and wait.waits_for in rows:
            end, bulge = rows[wait.waits_for] - 6, _NAMES - 60 - 30 * (number % 4)
            shapes.append(
                tag("path", d=f"M{_NAMES} {y + 6}C{bulge} {y + 6} {bulge} {end} {_NAMES - 8} {end}", class_="edge")
            )
            shapes.append(tag("path", d=f"M{_NAMES} {end}l-9 -5v10z", class_="arrow"))
    return _svg(shapes, 54 * len(rows) + 6, "waits", "Who waits for whom")


def memory(memory_map: MemoryMap) -> Markup:
    name, size, spans = memory_map
    labels, scale = list(dict.fromkeys(span.label for span in spans)), WIDTH / max(1, size)
    shapes = [tag("rect", width=WIDTH, height=26, class_="empty")]
    for start, stop, label in spans:
        title, colour = tag("title", f"{label}: {start:#x} to {stop:#x}"), f"c{labels.index(label) % _COLOURS}"
        shapes.append(
            tag("rect", title, x=start * scale, width=max(1.5, (stop - start) * scale), height=26, class_=colour)
        )
    legend = []
    for number, label in enumerate(labels):
        own = [span for span in spans if span.label == label]
        swatch, where = tag("i", class_=f"c{number % _COLOURS}"), f" {own[0].start:#x} to {own[-1].stop:#x}"
        legend.append(tag("li", swatch, label, tag("small", where)))
    caption = tag("figcaption", f"{name}: {sum(stop - start for start, stop, _ in spans):,} of {size:,} bytes")
    return tag("figure", caption, _svg(shapes, 26, "memory", name), tag("ul", legend, class_="legend"))


def timeline(trace: Trace) -> Markup:
    """Each track is sampled at every pixel, so the page's size does not grow with the run's."""
    spans = np.sort(np.frombuffer(trace.spans, SPAN), order="start")
    end, pixels = float((spans["start"] + spans["length"]).max(initial=1e-9)), WIDTH - _NAMES
    shapes, tracks = [], trace.tracks[:_MOST_TRACKS]
    for row, (core, engine) in enumerate(tracks):
        own = spans[(spans["track"] == row) & ~spans["waiting"]]
        shapes += [_text(f"{core} {engine}", _NAMES - 10, 20 * row + 13, "end")]
        shapes += [tag("rect", x=_NAMES, y=20 * row, width=pixels, height=17, class_="empty")]
        labels = np.full(pixels, -1)
        for start, length, _, label, _ in own.tolist():
            first = int(start / end * pixels)
            labels[first : max(first + 1, int((start + length) / end * pixels))] = label
        for first, count, label in _runs(labels.tolist()):
            title, colour = tag("title", " at ".join(trace.labels[label])), f"c{label % _COLOURS}"
            shapes.append(tag("rect", title, x=_NAMES + first, y=20 * row, width=count, height=17, class_=colour))
    for step, anchor in enumerate(("start", "middle", "middle", "middle", "end")):
        shapes.append(_text(f"{end * step / 4:.3g} µs", _NAMES + pixels * step // 4, 20 * len(tracks) + 14, anchor))
    return _svg(shapes, 20 * len(tracks) + 20, "timeline", "When each engine is busy")


def _runs(labels: list[int]) -> Iterator[tuple[int, int, int]]:
    first = 0
    for label, run in itertools.groupby(labels):
        count = len(list(run))
        if label >= 0:
            yield first, count, label
        first += count


def _box(x: int, y: int, width: int, title: str, detail: str, kind: str) -> list[Markup]:
    letters = width // 7
    return [
        tag("rect", tag("title", detail), x=x, y=y, width=width, height=44, rx=5, class_=f"box {kind}"),
        tag("text", shorten(title, letters, placeholder="…"), x=x + 10, y=y + 18, font_weight="bold"),
        _text(shorten(detail, letters, placeholder="…"), x + 10, y + 35),
    ]


def _text(text: str, x: int, y: int, anchor: str = "start") -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _svg(shapes: Iterable[Markup], height: int, kind: str, label: str) -> Markup:
    return tag("svg", shapes, viewBox=f"0 0 {WIDTH} {height}", class_=kind, role="img", aria_label=label)
