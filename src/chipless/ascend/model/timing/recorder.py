"""Puts a launch on a timeline as it runs. estimate.py works out its times, if anyone asks for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chipless.ascend.chips import GM, CoreKind, Pipe, Space
from chipless.ascend.model.timing.costs import BANK_BITS
from chipless.machine.calls import Call
from chipless.machine.layouts import Layout
from chipless.machine.native_clocks import NativeEngine
from chipless.machine.parts import Share
from chipless.machine.timeline_recording import Packed, TimelineRecorder

Touched = Sequence[tuple[tuple[Space, Any, Any], Layout, bool]]
"""An instruction's accesses: the pointer, the layout, and whether it wrote."""
Touches = tuple[tuple[int, int, Layout, bool], ...]
"""The fields of each Touch."""

ROLES = 16
RESUME, END, ISSUE = Pipe.S, 14, 15
"""An operation that touches no memory has the kind ~(site * ROLES + role). The other roles are the pipes."""


class Source(NamedTuple):
    """What a site is, apart from its program."""

    core: CoreKind
    stack: tuple[int, ...]
    name: str
    on_pipe: bool


class Sources:
    """By site. They travel as plain tuples, since every launch sends them and few are asked for their time."""

    def __init__(self) -> None:
        self.fields: dict[int, tuple[CoreKind, tuple[int, ...], str, bool]] = {}

    def __getitem__(self, site: int) -> Source:
        return Source(*self.fields[site])


class Track(NamedTuple):
    block: int
    core: str
    kind: CoreKind
    engine: str


class Run(NamedTuple):
    """The record of a share of the blocks. It may also hold the beginnings of others."""

    share: Share
    recording: Packed
    tracks: list[Track]
    sources: Sources
    kinds: list[tuple[int, Pipe, Touches]]
    """From kind 1 on, with the number of each one's site."""
    used_tensors: bool


class Recorder:
    def __init__(self) -> None:
        self.timeline = TimelineRecorder()
        self.used_tensors = False
        self._tracks: list[Track] = []
        self._sources = Sources()
        self._kinds: dict[tuple[int, Pipe, Touches], int] = {}

    def add_track(self, engine: NativeEngine, block: int) -> int:
        self._tracks.append(Track(block, engine.core.name, CoreKind(engine.core.kind), engine.name))
        return self.timeline.add_track(engine)

    def note(self, call: Call, core: CoreKind) -> None:
        self._sources.fields.setdefault(call.site.index, (core, call.site.stack, call.name, call.unit is not None))

    def kind_of(self, pipe: Pipe, call: Call, touched: Touched) -> int:
        if not touched:
            return ~(call.site.index * ROLES + pipe)
        touches = [
            (space.number, 0 if space is GM else address & BANK_BITS, layout, wrote)
            for (space, address, _), layout, wrote in touched
        ]
        return self._kinds.setdefault((call.site.index, pipe, tuple(touches)), len(self._kinds) + 1)

    def finish(self, share: Share) -> Run | None:
        recording = self.timeline.finish()
        return recording and Run(share, recording, self._tracks, self._sources, list(self._kinds), self.used_tensors)
