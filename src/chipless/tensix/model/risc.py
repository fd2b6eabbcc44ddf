"""What an instruction sees: its thread, its core, checked access to L1, the NoC, and a way to report."""

import functools
from collections.abc import Callable, Generator, Hashable
from enum import IntEnum
from types import GeneratorType
from typing import Any

from chipless.machine.calls import Call
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, Layout
from chipless.machine.polling import View
from chipless.machine.scheduler import Steps, Wait
from chipless.machine.transcript import Transcript
from chipless.report.rules import Rule
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, WORD, Role
from chipless.tensix.model.accesses import Accesses
from chipless.tensix.model.card import Card
from chipless.tensix.model.cells import Block
from chipless.tensix.model.configuration import Table, ThreadPlan
from chipless.tensix.model.core import Core
from chipless.tensix.model.noc import Noc
from chipless.tensix.model.origins import provenance
from chipless.tensix.model.printer import PrintState
from chipless.tensix.model.recording import only_in_python
from chipless.tensix.model.threads import Explain, Thread
from chipless.tensix.model.vector_unit import LentDst
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Program

POLLS = object()
"""The unit of instructions that change nothing, and so may be part of a spin."""

STORE = "a store"

PLANNED: dict[Callable[..., Any], frozenset[int]] = {}
"""The functions that may have plans, each with the positions of its operands."""

_LONGEST_SPIN = 50_000
_WORDS_IN_A_SPIN = 4
_CELLS = 128
_SHORTER_BATCH = 4
_ROLES, _TABLES = tuple(Role), tuple(Table)
_ARGUMENTS = 7
"""Where they begin among a thread's numbers."""


class Sequel(IntEnum):
    """What came of a thread's turn in Python, as in executor.cpp. AGAIN is for one in which nothing ran."""

    AGAIN, DONE, UNDECIDED, PARKED, PARKED_WITHIN, TURN_WITHIN, GONE = range(7)


class Risc(Thread):
    lent_dst: LentDst
    """While its kernel runs the SFPU's own instructions."""

    last_load: int | None = None
    undecided: tuple[Fault, Site] | None = None
    """A branch on a never-written value. It is harmless if all that it decides is to overwrite that value."""
    _halted = False
    _steps: Generator[Wait | None, None, int | None] | None = None

    def __init__(self, card: Card, core: Core, role: Role, plan: ThreadPlan, program: Program) -> None:
        (x, y), (left, top), (own, common, named) = core.logical, plan.corner, plan.arguments
        numbers = *core.physical, x, y, x - left, y - top, *own, *common, *named
        block = Block(card.numberings, _CELLS + len(numbers), (role, plan.noc, len(own), len(common)))
        super().__init__(card.simulation, core, role, plan, block, numbers)
        self._card, self._memory, self.core, self.sites = card, card.memory, core, card.sites
        self.native = program.start()
        self.native.shorten_batch(_SHORTER_BATCH)
        self.approximate = card.approximate
        self.cached: set[int] = set()
        """The words that it has polled since it last invalidated its cache, or made a call that does."""
        self._polled: set[Hashable] = set()
        if own:
            core.preload_words(self.table_address(Table.OWN), own)
        if common:
            core.preload_words(self.table_address(Table.COMMON), common)

    @functools.cached_property
    def accesses(self) -> Accesses:
        return Accesses(self._card, self)

    @functools.cached_property
    def noc(self) -> Noc:
        return Noc(self._card, self.core, self, self.accesses)

    @functools.cached_property
    def printing(self) -> PrintState:
        return PrintState()

    @property
    def transcript(self) -> Transcript:
        return self._simulation.transcript

    def argument(self, table: int, index: int) -> int:
        return self.numbers[_ARGUMENTS + sum(map(len, self.plan.arguments[:table])) + index]

    def table_address(self, table: Table) -> int:
        tables_before = _ROLES.index(self.role) * len(_TABLES) + table
        return MEMORY_MAP.arguments + tables_before * MEMORY_MAP.argument_words * WORD

    def read(self, address: int, layout: Layout, base: int | None = None) -> Data:
        l1 = self.core.l1
        l1.require_inside(address, layout.high, writing=False, base=base)
        return self.accesses.read(self.engine, l1.window, address, layout)

    def write(self, address: int, layout: Layout, data: Data, base: int | None = None) -> None:
        l1 = self.core.l1
        l1.require_inside(address, layout.high, writing=True, base=base)
        self.accesses.write(self.engine, l1.window, address, layout, data)

    def watch(self, memory: str, address: int, values: Array) -> None:
        """Show `watch=` a write that goes to a register file."""
        if watcher := self._memory.watcher:
            watcher.record(self.call.site, self.core.name, memory, address, values)

    def uninitialized_decision(self, origin: int, decides: str) -> Fault:
        return provenance(self._memory.origin(origin)).decides(rules.UNINITIALIZED_DECISION, decides)

    def withdraw(self, rule: Rule) -> None:
        """Drop this line's finding, for one that says more."""
        only_in_python()
        self._card.log.withdraw(rule, self.call.site.place)

    def stop(self) -> None:
        """The kernel's own code has crashed, or run out of time."""
        self._simulation.report_stop(self.native, self.engine, self.call.site)
        self._halt()

    def look(self, address: int, *, spinning: bool) -> View:
        """A volatile load of a word, which tells the thread what a semaphore would."""
        self.sites.polls.add(self.call.site)
        view = self.core.signals.view(address)
        if view.look(self.call.site, spinning=spinning):
            self._card.spins = 0
            if address in self.cached:
                message = f"a loop polls {MEMORY_MAP.word_name(address)}, and may only ever see its own cache's copy"
                self.warn(Fault(rules.STALE_CACHE, message, "call invalidate_l1_cache(); in each turn of the loop."))
        if self.core.chip.caches_l1:
            self.cached.add(address)
        self.core.signals.learn(view, by_field=True)
        return view

    def has_polled(self, what: Hashable) -> bool:
        return what in self._polled

    def poll(self, what: Hashable, explain: Explain) -> Steps:
        """Before a look at something that others change. A thread that only repeats such looks is spinning."""
        if what not in self._polled:
            if len(self._polled) == _WORDS_IN_A_SPIN:
                self._polled.clear()
            self._polled.add(what)
            self._card.spins = 0
            return
        self._card.spins += 1
        yield self.park(explain) if self._card.spins > _LONGEST_SPIN else None
        self.tick()

    def forget_polls(self) -> None:
        """The thread has done something other than look."""
        self._polled.clear()
        self.cached.clear()

    def run(self, call: Call) -> Sequel:
        """Start a request, whose time has begun."""
        if self.undecided and not (call.name == STORE and call.arguments[1] == self.last_load):
            return self.fail_at_branch()
        self.call, self.undecided, self.has_warned = call, None, False
        if call.unit is not POLLS:
            self.forget_polls()
            self._card.spins = 0
        try:
            result = call.action(self, *call.arguments)
        except Fault as fault:
            return self._fail(fault)
        if not isinstance(result, GeneratorType):
            return self._answer(result)
        self._steps = result
        return self.resume()

    def resume(self) -> Sequel:
        assert self._steps
        self.waits_for = None
        try:
            wait = next(self._steps)
        except StopIteration as end:
            return self._answer(end.value)
        except Fault as fault:
            return self._fail(fault)
        if not wait:
            return Sequel.TURN_WITHIN
        if self.has_warned or self.call.action not in PLANNED:
            return Sequel.PARKED_WITHIN
        self.waits_for = None  # It starts again, as it would from a plan.
        return Sequel.PARKED

    def explain(self, call: Call) -> None:
        """Leave in `waits_for` what a request that would start again waits for."""
        self.call = call
        next(call.action(self, *call.arguments))

    def fail_at_branch(self) -> Sequel:
        """The branch decided more than an overwrite."""
        assert self.undecided
        return self._fail(*self.undecided)

    def _answer(self, result: int | None) -> Sequel:
        if result is not None:
            self.native.reply(result)
        return Sequel.GONE if self._halted else Sequel.UNDECIDED if self.undecided else Sequel.DONE

    def _fail(self, fault: Fault, site: Site | None = None) -> Sequel:
        self.warn(fault, site)
        self._halt()
        return Sequel.GONE

    def _halt(self) -> None:
        """Stop at a fault. The other threads go on as far as they can."""
        self._halted = self._simulation.cut_short = True
