"""The history of a word that threads signal through, and each thread's view of it. native/polling.h keeps them."""

import ctypes
import itertools
import struct
from typing import Any, NamedTuple, cast

from chipless.machine.clocks import Engine
from chipless.machine.events import Event
from chipless.machine.library import functions
from chipless.machine.memory import MemorySystem
from chipless.machine.native_clocks import NativeClock, NativeEngine, address_of
from chipless.machine.tallies import Audit
from chipless.toolchain.lines import Site

_ARRIVAL = struct.Struct("8Q").pack
_PASSED_WAIT_WORDS = 8
_TOLD = 160
"""Changes of a word: a signal from each core of the largest grid, and a few more."""
_CHANGE = struct.Struct("Q24x2Q32xI")
"""Its engine, its adder, what that added, and the new value."""


class _Word(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("latest", "received", "lost", "lost_to", "views")),
        *((name, ctypes.c_uint32) for name in ("view_count", "room")),
        ("passed", ctypes.c_uint64),
        ("passed_count", ctypes.c_uint32),
    )


class UndoneWait(NamedTuple):
    """A wait that is over, but whose condition a slower thread would have found false for good."""

    event: Event
    value: int
    or_more: bool
    undone_by: Event


class Change(NamedTuple):
    event: Event
    value: int
    added: int | None
    """None if it replaced the word."""


class View(NamedTuple):
    address: int

    @property
    def value(self) -> int:
        return ctypes.c_uint32.from_address(self.address).value

    @property
    def is_at_start(self) -> bool:
        """Whether the value is the word's first."""
        return bool(functions.view_is_at_start(self.address))

    @property
    def has_waited(self) -> bool:
        """Whether the thread's loads were a wait for the word to change, rather than a read of it too early."""
        return bool(functions.view_has_waited(self.address))

    def look(self, site: Site, *, spinning: bool) -> bool:
        """A load of the word. Returns whether it brings a newer value."""
        return bool(functions.view_look(self.address, site.index, spinning))

    def step(self) -> bool:
        """Go on to the next value. Returns whether there was one."""
        return bool(functions.view_step(self.address))

    def learn(self) -> None:
        """Order the thread after what its value proves."""
        functions.view_learn(self.address)


class SignalWord:
    """One that native code owns."""

    def __init__(self, address: int, memory: MemorySystem) -> None:
        self._address, self._memory, self._fields = address, memory, _Word.from_address(address)

    @property
    def latest(self) -> Event | None:
        return self._change(self._fields.latest)

    @property
    def received(self) -> Event | None:
        """The latest signal that came from another core."""
        return self._change(self._fields.received)

    @property
    def lost(self) -> Event | None:
        """The latest of those that was overwritten before any thread had seen it."""
        return self._change(self._fields.lost)

    @property
    def lost_to(self) -> Event | None:
        return self._change(self._fields.lost_to)

    @property
    def is_watched(self) -> bool:
        return bool(self._fields.view_count)

    @property
    def history(self) -> list[Change]:
        """The latest changes that threads have made."""
        found = []
        for address in itertools.takewhile(bool, (functions.word_kept(self._address, age) for age in range(_TOLD))):
            engine, adder, added, value = _CHANGE.unpack(ctypes.string_at(address, _CHANGE.size))
            if engine and (event := self._change(address)):
                found.append(Change(event, value, added if adder else None))
        return found[::-1]

    @property
    def waits(self) -> list[Site]:
        """Each thread's last one that is over, and those that were undone."""
        return [self._event(engine, site, time, NativeClock()).site for engine, site, time, *_ in self._passed]

    @property
    def _passed(self) -> Any:
        return (ctypes.c_uint64 * _PASSED_WAIT_WORDS * self._fields.passed_count).from_address(self._fields.passed)

    @property
    def undone_waits(self) -> list[UndoneWait]:
        return [
            UndoneWait(self._event(engine, site, time, NativeClock()), value, bool(or_more), undone_by)
            for engine, site, time, value, or_more, _, change, _ in self._passed
            if (undone_by := self._change(change))
        ]

    def view(self, engine: Engine) -> View:
        return View(functions.word_view(self._address, cast(NativeEngine, engine).address))

    def last_view(self, engine: Engine) -> View | None:
        """As the thread left it, if it has ever looked."""
        found = functions.word_find_view(self._address, cast(NativeEngine, engine).address)
        return View(found) if found else None

    def _change(self, address: int) -> Event | None:
        if not address:
            return None
        engine, site, time, proof = (ctypes.c_uint64 * 4).from_address(address)
        return self._event(engine, site, time, NativeClock.copy_of(proof))

    def _event(self, engine: int, site: int, time: int, proof: NativeClock) -> Event:
        access = self._memory.access(NativeEngine.number_at(engine), time, site, wrote=True)
        return Event(access.engine, access.site, time, proof)


class OwnedWord(SignalWord):
    """One that Python changes."""

    def __init__(self, value: int, audit: Audit, memory: MemorySystem) -> None:
        super().__init__(functions.word_make(audit.address, value), memory)

    def __del__(self) -> None:
        functions.word_discard(self._address)

    def change(self, event: Event, value: int, added: int | None = None) -> None:
        """`value` is the word's new one. Unless something is `added`, it replaces the old."""
        engine = cast(NativeEngine, event.engine).address
        addition = (0, 0) if added is None else (engine, added)
        arrival = _ARRIVAL(engine, event.site.index, event.time, address_of(event.proof), *addition, 0, 0)
        functions.word_change(self._address, arrival, value)
