"""A device: its allocations, its streams and the host, for as long as a program lives.

The host and each stream are engines with vector clocks, like the pipes of a core. Events and synchronisation calls are
their signals, so a missing one is an ordinary race.

All of a program's threads are one engine, in the order that their calls arrive. They order one another with locks and
atomics that no runtime sees, so a clock for each would raise false alarms.
"""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from chipless.machine import ranges
from chipless.machine.clocks import Clock, Engine
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Footprint, Outcome, Use
from chipless.report import Finding
from chipless.runtime import diagnostics
from chipless.runtime.allocations import Allocation, Span
from chipless.runtime.arena import Arena, FileArena
from chipless.runtime.cures import HostCures
from chipless.runtime.host_lines import HostCall
from chipless.runtime.streams import Conflict, Operation, Stream


class Refused(Exception):
    """A call that cannot be carried out. It has changed nothing."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class _Board:
    """What the engines belong to."""

    name = kind = "device"


class Device:
    """Where a method takes a stream, None stands for the host itself: the work is over when the call returns."""

    def __init__(self, target: str, waits: HostCures | None = None) -> None:
        self.target, self.waits = target, waits
        self.arena = Arena()
        self.allocations: dict[int, Allocation] = {}
        self.busy: dict[Allocation, None] = {}
        """The allocations that unfinished work touches."""
        self.findings: list[Finding] = []
        """Those about the host's calls, until the caller takes them."""
        self._engine_ids, self._last_number, self._excused_up_to = itertools.count(1), 0, 0
        self._host = Engine(next(self._engine_ids), _Board(), "the host", in_order=True)
        self._streams: dict[Stream, None] = {}
        self._records: dict[Stream, tuple[HostCall, int]] = {}
        """For each stream, the call that last recorded an event on it, and its time then."""

    def allocate(self, size: int, name: str | None = None) -> Allocation:
        """The bytes hold zeros, and count as never written."""
        number, everything = self._last_number + 1, ranges.single(0, size)
        offset, name = self.arena.reserve(size), name or f"allocation {number}"
        self.allocations[number] = Allocation(number, name, self.arena, offset, size, everything, everything)
        self._last_number = number
        return self.allocations[number]

    def pin(self, size: int) -> Allocation:
        """Host memory that asynchronous copies can use."""
        allocation = self.allocate(size, f"pinned buffer {self._last_number + 1}")
        allocation.on_host, allocation.unwritten, allocation.undefined = True, ranges.NONE, ranges.NONE
        return allocation

    def adopt(self, descriptor: int, name: str) -> Allocation:
        """The same, for a whole file that the program maps itself. Freeing it closes the descriptor."""
        number, size = self._last_number + 1, os.fstat(descriptor).st_size
        allocation = Allocation(number, name, FileArena(descriptor), 0, size, ranges.NONE, ranges.NONE, on_host=True)
        self.allocations[number], self._last_number = allocation, number
        return allocation

    def free(self, call: HostCall, allocation: Allocation, stream: Stream | None = None) -> None:
        if allocation.freed_by:
            raise Refused(diagnostics.freed_twice(self.target, allocation.name, allocation.freed_by, call))
        whole = Span(allocation, 0, allocation.size).footprint(Use.WRITE)
        for _, conflict in self._unordered(self._issue(call, stream), [(allocation, whole)]):
            self._report(diagnostics.freed_in_use(self.target, allocation, conflict), conflict)
        allocation.freed_by = call
        del self.allocations[allocation.number]
        allocation.arena.release(allocation.offset)

    def create_stream(self, name: str) -> Stream:
        self._streams[stream := Engine(next(self._engine_ids), _Board(), name, in_order=True)] = None
        return stream

    def destroy_stream(self, stream: Stream) -> None:
        """It does not wait for the stream's work."""
        if not self.backlog(stream):
            del self._streams[stream]
            self._records.pop(stream, None)

    def record(self, stream: Stream, call: HostCall | None = None) -> Clock:
        """What an event that is recorded now proves, once it has happened. `call` is given if the program has it."""
        if call:
            self._records[stream] = call, stream.time
        return stream.release()

    def wait(self, stream: Stream | None, event: Clock) -> None:
        """Order the stream's later work, or the host's, after an event."""
        (stream or self._host).acquire(event)
        if stream is None:
            for allocation in self.busy:
                allocation.pending.forget(self._host.clock)
            self.busy = {allocation: None for allocation in self.busy if allocation.pending}

    def synchronize(self, stream: Stream | None = None) -> None:
        """Have the host wait for one stream, or for all."""
        for each in [stream] if stream else self._streams:
            self.wait(None, self.record(each))

    def backlog(self, stream: Stream) -> int:
        """How many of its operations the host has not waited for."""
        return stream.time - self._host.clock[stream.id]

    def copy(self, call: HostCall, stream: Stream | None, target: Span | None, source: Span | None) -> None:
        """None stands for the program's own memory, to or from which the caller moves the bytes."""
        self._require(call, target, source)
        used, undefined, unwritten = [], ranges.NONE, ranges.NONE
        if source:
            used.append((source.allocation, source.footprint(Use.READ)))
            undefined, unwritten = source.within(source.allocation.undefined), self.unwritten(source)
        shift = target.start - source.start if target and source else 0
        if target:
            used.append((target.allocation, target.footprint(Use.WRITE, undefined + shift)))
        if target and source:
            self.arena.copy(target.offset, source.offset, source.size)
        self._complete(self._issue(call, stream), used)
        if target and not target.allocation.on_host:
            target.allocation.unwritten = ranges.union(target.allocation.unwritten, unwritten + shift)
        elif source and len(unwritten):
            self.findings.append(diagnostics.unwritten_read(self.target, call, source, unwritten))

    def fill(self, call: HostCall, stream: Stream | None, target: Span, byte: int) -> None:
        self.copy(call, stream, target, None)
        self.arena.fill(target.offset, target.size, np.array([byte], np.uint8))

    def touch(self, call: HostCall, span: Span, use: Use) -> None:
        """The host's own load or store."""
        self._require(call, span)
        self._complete(self._issue(call, None), [(span.allocation, span.footprint(use))])

    def launch(self, call: HostCall, stream: Stream | None, name: str, outcome: Outcome, checked: bool = True) -> None:
        """Take in a kernel that has just run on the allocations' storage. Unchecked, it only leaves its results."""
        used = [(self.allocations[number], footprint) for number, footprint in outcome.footprints.items()]
        if not outcome.finished:
            self._excused_up_to = self._last_number
        if checked:
            self._complete(self._issue(call, stream, name), used)
        else:
            for allocation, footprint in used:
                allocation.commit(footprint._replace(undefined=ranges.NONE))

    def unwritten(self, span: Span) -> Ranges:
        """The bytes that the host should not read. What a stopped kernel failed to write has been explained."""
        return span.within(span.allocation.unwritten) if span.allocation.number > self._excused_up_to else ranges.NONE

    def _require(self, call: HostCall, *spans: Span | None) -> None:
        for span in filter(None, spans):
            if freed_by := span.allocation.freed_by:
                use = call.locate("the host uses it here")
                raise Refused(diagnostics.used_after_free(self.target, span.allocation.name, freed_by, call.name, use))
            if not 0 <= span.start <= span.allocation.size - span.size:
                raise Refused(diagnostics.out_of_bounds(self.target, call, span))

    def _issue(self, call: HostCall, stream: Stream | None, name: str | None = None) -> Operation:
        if stream:
            stream.acquire(self._host.clock)
        engine = stream or self._host
        engine.time += 1
        return Operation(call, name or call.name, engine, engine.time, engine.release())

    def _complete(self, operation: Operation, used: list[tuple[Allocation, Footprint]]) -> None:
        by_host = operation.engine is self._host
        for allocation, conflict in self._unordered(operation, used):
            self._report(diagnostics.race(self.target, allocation, conflict, by_host=by_host), conflict)
        for allocation, footprint in used:
            allocation.commit(footprint)
            if not by_host and len(footprint.runs):
                allocation.pending.record(operation, footprint)
                self.busy[allocation] = None

    def _report(self, race: Finding, conflict: Conflict) -> None:
        earlier, later = conflict.earlier.operation, conflict.later.operation
        if self.waits:
            recorded, time = self._records.get(earlier.engine, (None, 0))
            event, by_host = recorded if time >= earlier.time else None, later.engine is self._host
            cures = self.waits.between(earlier.call, later.call, by_host=by_host, recorded=event)
            race = replace(race, cures=tuple(cures))
        self.findings.append(race)

    def _unordered(
        self, operation: Operation, used: Iterable[tuple[Allocation, Footprint]]
    ) -> list[tuple[Allocation, Conflict]]:
        """Goes on as if each missing signal were there, so that one cause is reported once."""
        found = [
            (allocation, conflict)
            for allocation, footprint in used
            for conflict in allocation.pending.conflicts(operation, footprint)
        ]
        kept = []
        for allocation, conflict in sorted(found, key=lambda pair: -pair[1].earlier.operation.time):
            earlier = conflict.earlier.operation
            if operation.proof[earlier.engine.id] < earlier.time:
                kept.append((allocation, conflict))
                operation.proof.merge(earlier.proof)
                self.wait(None if operation.engine is self._host else operation.engine, earlier.proof)
        return kept
