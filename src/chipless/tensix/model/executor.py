"""Runs the card's threads: from plans in executor.cpp where it can, and as their Python functions otherwise."""

import ctypes
from array import array
from enum import IntEnum
from types import GeneratorType
from typing import NamedTuple

from chipless.machine.calls import Call, Decoder
from chipless.machine.plans import EXACT, Planning, Plans
from chipless.machine.programs import loops_of
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import Role
from chipless.tensix.model.card import Card
from chipless.tensix.model.library import functions
from chipless.tensix.model.memories import L1
from chipless.tensix.model.recording import NotSetUp, Recorder, now
from chipless.tensix.model.repertoire import Variants
from chipless.tensix.model.risc import PLANNED, POLLS, Risc, Sequel

_CHANCES_OF_INTERRUPTION = (0, 0.02, 0.3)
_PATIENCE = 6
"""A plan costs about as much to record as this many runs of its function."""
_MANY_CORES, _ON_MANY_CORES = 16, Planning(warm_up=0, patience=2)
"""What two of so many cores do, the others will most likely do too."""
_BOTH_KINDS = 0b11
_MOVED, _ANY_MOVED = 16, 32


class _Event(IntEnum):
    """As in executor.cpp."""

    REST, RUN, RESUME, FIRST_PLAN, NEXT_PLAN, PULSE, ENDS_UNDECIDED = range(7)


_MISSES = _Event.RUN, _Event.NEXT_PLAN


class _Card(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("record", "record_bytes", "subject", "calls", "ended_count", "ended")
    )


class _Entry(NamedTuple):
    thread: Risc
    decoder: Decoder
    plans: Plans
    handle: int


class Executor:
    def __init__(self, card: Card, cores: int) -> None:
        self._card, self._simulation = card, card.simulation
        self._entries: list[_Entry] = []
        self._plans, self._variants = card.repertoire.plans, card.repertoire.variants
        self._planning, shuffler = card.simulation.options.planning, card.simulation.options.shuffler
        if self._planning and self._planning.warm_up:
            self._planning = _ON_MANY_CORES if cores >= _MANY_CORES else self._planning._replace(patience=_PATIENCE)
        order = (
            (shuffler.getrandbits(62) + 1, int(shuffler.choice(_CHANCES_OF_INTERRUPTION) * 2**32))
            if shuffler
            else (0, 0)
        )
        self._shared = _Card.from_address(
            functions["start"](card.simulation.times.address, *order, card.simulation.audit.address, L1.POISON)
        )
        self._ended = array("q", [0]) * (cores * len(Role))
        self._shared.ended = self._ended.buffer_info()[0]
        card.simulation.scheduler.start(self._run())

    def add(self, thread: Risc, decoder: Decoder) -> None:
        key = decoder.program.source_map, self._planning
        plans = self._plans.get(key) or self._plans.setdefault(key, Plans(self._planning))
        blocks = thread.core.block.start, thread.block.start
        handle = functions["add"](thread.native.address, plans.address, thread.engine.address, *blocks)
        self._entries.append(_Entry(thread, decoder, plans, handle))

    def explain_waits(self) -> None:
        """At rest, have each thread that is stuck say what it waits for."""
        for thread, decoder, _, handle in self._entries:
            if not thread.ended and not thread.waits_for:
                functions["select"](handle)
                thread.explain(decoder[ctypes.string_at(self._shared.record, self._shared.record_bytes)])

    def _run(self) -> Steps:
        advance, entries, shared, sequel = functions["advance"], self._entries, self._shared, Sequel.AGAIN
        while news := advance(sequel):
            if shared.ended_count:
                self._note_ends()
            thread, decoder, plans, _ = entries[news >> 8]
            if news & _MOVED:
                thread.forget_polls()
            if news & _ANY_MOVED:
                self._card.spins = 0
            event = news & _MOVED - 1
            if event == _Event.RESUME:
                sequel = thread.resume()
                continue
            if event == _Event.ENDS_UNDECIDED:
                sequel = thread.fail_at_branch()
                continue
            if event in _MISSES and shared.subject and (set_up := self._variants[shared.subject].set_up):
                set_up(thread)
                sequel = Sequel.AGAIN
                continue
            call = decoder[record := ctypes.string_at(shared.record, shared.record_bytes)]
            if event == _Event.RUN:
                sequel = thread.run(call)
            elif event == _Event.PULSE:
                calls, shared.calls, sequel = shared.calls, 0, Sequel.AGAIN
                self._simulation.take_stock(thread.native, thread.engine, call.site.index, calls)
            elif call.action not in PLANNED:
                plans.refuse(record)
                sequel = thread.run(call)
            else:
                is_new = event == _Event.FIRST_PLAN
                variants = self._new_shape(thread, plans, record, call) if is_new else self._variants[shared.subject]
                try:
                    sequel = Sequel.AGAIN if variants.add(self._recorded(thread, call)) else thread.run(call)
                except NotSetUp as lack:
                    variants.set_up, sequel = lack.args[0], Sequel.AGAIN
                self._card.repertoire.review(variants)
        self._note_ends()
        yield from ()

    def _note_ends(self) -> None:
        for number in self._ended[: self._shared.ended_count]:
            self._entries[number].thread.ended = True
        self._simulation.threads_ended += self._shared.ended_count
        self._shared.ended_count = 0

    def _new_shape(self, thread: Risc, plans: Plans, record: bytes, call: Call) -> Variants:
        assert self._planning
        variants = Variants(self._planning.patience)
        self._variants[address := variants.shared.buffer_info()[0]] = variants
        masks = [0 if index in PLANNED[call.action] else EXACT for index in range(len(call.arguments))]
        plans.add(record, masks, _BOTH_KINDS, (thread.core.block.kind, thread.block.kind, 0), address)
        return variants

    def _recorded(self, thread: Risc, call: Call) -> Recorder | None:
        blocks, operands = (thread.core.block.addresses, thread.block.addresses), PLANNED[call.action]
        recorder = Recorder(blocks, loops_of(self._simulation.options.libraries.loops))
        now.recorder, thread.call = recorder, call
        try:
            arguments = [
                recorder.argument(index, each) if index in operands else each
                for index, each in enumerate(call.arguments)
            ]
            result = call.action(thread, *arguments)
            if isinstance(result, GeneratorType):
                next(result, None)
            elif result is not None:
                recorder.do("reply", [result])
            if call.unit is not POLLS:
                recorder.do("move_on", [])
        except NotSetUp:
            raise
        except Exception:  # A Number or a Symbol lacks much of what it stands for. A real failure will recur.
            return None
        finally:
            now.recorder = None
        return recorder
