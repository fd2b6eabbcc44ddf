"""The words of one L1 that threads signal through, and the writes that a thread has seen a signal behind."""

import contextlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from chipless.machine.clocks import Engine, Owner
from chipless.machine.memory import MemorySystem
from chipless.machine.native_clocks import address_of
from chipless.machine.polling import SignalWord, View
from chipless.machine.scheduler import Steps
from chipless.tensix.chips import L1_ALIGNMENT, WORD
from chipless.tensix.model.cells import Opaque, Room, Shared
from chipless.tensix.model.memories import L1, PLACE_WORDS
from chipless.tensix.model.recording import ask, do, now, only_in_python
from chipless.tensix.model.threads import AwaitedWord, Thread
from chipless.toolchain.lines import Site


class Sites:
    """A set that plans can add to."""

    def __init__(self) -> None:
        self._words: dict[Site, array[int]] = defaultdict(lambda: array("q", [0]))

    def __contains__(self, site: Site) -> bool:
        return site in self._words and bool(self._words[site][0])

    def add(self, site: Site) -> None:
        if now.recorder:
            now.recorder.store(self._words[site].buffer_info()[0], 1)
        else:
            self._words[site][0] = 1

    def has_any(self, *sites: Site) -> bool:
        return any(site in self for site in sites)

    def clear(self) -> None:
        for word in self._words.values():
            word[0] = 0


@dataclass
class SignalSites:
    """The places in a program's kernels that turn out to signal through a word."""

    waits: Sites = field(default_factory=Sites)
    polls: Sites = field(default_factory=Sites)
    """Those that load a volatile word."""
    signals: Sites = field(default_factory=Sites)
    """Those that write what may be a flag."""
    counts: Sites = field(default_factory=Sites)
    """Those that add to a word."""
    local_counts: Sites = field(default_factory=Sites)
    """Those of them that do so with a load and a store."""
    multicasts: Sites = field(default_factory=Sites)

    def clear(self) -> None:
        for sites in vars(self).values():
            sites.clear()


class Signal(NamedTuple):
    """A thread's change of a word. An engine is given by its address, and 0 is none."""

    covered: int = 0
    """A queue whose transfers so far it proves to be over."""
    behind: int = 0
    """A queue whose writes so far it follows."""
    adder: int = 0
    """With none, it replaces the word."""
    added: int = 0


class Arriving(IntEnum):
    """How a signal follows a write: in a later write or at its end, as an addition, or further inside it."""

    BEHIND = 0
    ADDED = 1
    INSIDE = 2


_NO_WORD = -1


class Signals(Shared):
    place = Opaque(PLACE_WORDS)

    def __init__(self, room: Room, core: Owner, l1: L1, memory: MemorySystem, flags: list[int]) -> None:
        super().__init__(room)
        self.cells[self.first], self.cells[self.first + 1] = l1.window.history, l1.window.data.ctypes.data
        self.flags = flags
        """The words that a thread waits on though they come inside a larger write, or by a plain store."""
        self._core, self._memory = core, memory

    def word(self, address: int) -> SignalWord:
        only_in_python()
        return SignalWord(ask("history", self.place, address), self._memory)

    @property
    def words(self) -> dict[int, SignalWord]:
        """Those that something other than a store has touched."""
        words: dict[int, SignalWord] = {}
        while (address := ask("signal_word", self.place, len(words))) != _NO_WORD:
            words[address] = self.word(address)
        return words

    def value(self, address: int) -> int:
        """A look that counts as no access."""
        return ask("word", self.place, address)

    def is_defined(self, address: int) -> bool:
        return bool(ask("is_defined", self.place, address, WORD))

    @contextlib.contextmanager
    def storing(self, address: int, site: Site) -> Iterator[None]:
        """Around a volatile store of a word."""
        before = self.value(address)
        yield
        do("keep_store", self.place, address, before, site.index)

    def expect(self, address: int, size: int = WORD, *, signalling: bool = True) -> Sequence[int]:
        """Call this before a write. Returns the words that it signals through, for `arrive`."""
        if signalling:
            words = [address + offset for offset in range(0, size, WORD)]
        else:
            words = [flag for flag in self.flags if address <= flag < address + size]
        for each in words:
            ask("expect", self.place, each)
        return words

    def arrive(self, thread: Thread, addresses: Sequence[int], signal: Signal, end: int | None = None) -> None:
        """`end` is that of the write that brings them. Only a word in its last unit comes behind the rest."""
        for address in addresses:
            do("send", thread.call.site.index, *signal)
            do(
                "arrive",
                self.place,
                address,
                thread.engine.core is not self._core,
                end is not None and end - address > L1_ALIGNMENT,
            )

    def await_value(self, thread: Thread, address: int, value: int, *, or_more: bool) -> Steps:
        """It orders the thread after what that value proves. `pass_wait` must follow."""
        while not ask("reaches", self.place, address, value, or_more):
            do("park_for_word", self.place, address)
            yield thread.park(lambda: AwaitedWord(address, wanted(value, or_more=or_more)), self)
        thread.tick()
        ask("learn_from_wait", self.place, address, value)

    def pass_wait(self, thread: Thread, address: int, value: int, *, or_more: bool) -> None:
        do("pass_wait", self.place, address, value, or_more, thread.call.site.index)

    def wake(self) -> None:
        """After a write that is no signal."""
        do("open_for_word", self.place, _NO_WORD)

    def view(self, address: int) -> View:
        """The running thread's."""
        only_in_python()
        return View(ask("view", self.place, address))

    def learn(self, view: View, *, by_field: bool = False) -> None:
        do("learn_from", self.place, view.address, 0, by_field)


def wanted(value: int, *, or_more: bool) -> str:
    return f"to reach {value}" if or_more else f"to be {value}"


def has_landed(place: int, queue: int, time: int, observer: Engine, way: Arriving = Arriving.BEHIND) -> bool:
    """Whether the observer is after a sight of some signal that came to an L1 in this way after that write."""
    return bool(ask("has_landed", place, len(Arriving) * queue + way, time, address_of(observer.clock)))
