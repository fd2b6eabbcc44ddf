"""A thread's checked reads and writes of memory, made at once or put into a plan."""

from array import array
from collections.abc import Sequence

from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.layouts import Layout, contiguous
from chipless.machine.memory import Window
from chipless.machine.plans import Unplannable
from chipless.machine.scalars import BYTE
from chipless.machine.shadow import Writing
from chipless.tensix.model.card import Card
from chipless.tensix.model.core import Core
from chipless.tensix.model.recording import Recorder, ask, do, now
from chipless.tensix.model.threads import Thread


class Accesses:
    """A plan leaves to Python each access that meets an undefined value or may be a race. Callers check the bounds."""

    def __init__(self, card: Card, thread: Thread) -> None:
        self._card, self._thread = card, thread

    def read(self, engine: Engine, window: Window, address: int, layout: Layout) -> Data:
        site = self._thread.call.site
        if not (recorder := now.recorder):
            self._take_in(window, address, layout)
            return self._card.memory.read(engine, site, window, address, layout)
        if not (found := ask("read", *self._described(recorder, engine, window, address, layout), site.index)):
            raise Unplannable
        return Data(recorder.read("memory", found, layout))

    def write(
        self, engine: Engine, window: Window, address: int, layout: Layout, data: Data, how: Writing = Writing.ALONE
    ) -> None:
        site = self._thread.call.site
        if not (recorder := now.recorder):
            self._take_in(window, address, layout)
            self._card.memory.write(engine, site, window, address, layout, data, how)
            return
        access, found = self._writable("may_write", recorder, engine, window, address, layout, data, how)
        recorder.write("memory", found, layout, data.values)
        do("write", *access, site.index << 8 | how)

    def multicast(self, engine: Engine, cores: Sequence[Core], address: int, data: Data) -> None:
        """Write the same bytes to each core's L1."""
        layout, outgoing = contiguous(BYTE, size := data.values.size), self._card.repertoire.outgoing
        memory, site, windows = self._card.memory, self._thread.call.site, [core.l1.window for core in cores]
        if recorder := now.recorder:
            accesses = [self._writable("may_land", recorder, engine, at, address, layout, data)[0] for at in windows]
            recorder.write("a multicast", outgoing.ctypes.data, layout, data.values)
        else:
            outgoing[:size] = data.values
        do("multicast", outgoing.ctypes.data, address, size)
        for index, (core, window) in enumerate(zip(cores, windows, strict=True)):
            do("land", core.signals.place)
            if recorder:
                do("write", *accesses[index], site.index << 8 | Writing.ALONE)
                continue
            if memory.watcher:
                self._take_in(window, address, layout)
            # NumPy does not copy an array onto itself.
            memory.write(engine, site, window, address, layout, Data(layout.load(window.data, address), data.origins))

    def address_of(self, engine: Engine) -> int:
        """Of the thread's own engine, or of one of its queues'."""
        return (self._thread if engine is self._thread.engine else self._card.queues[engine.id]).engine_address

    def _take_in(self, window: Window, address: int, layout: Layout) -> None:
        if core := self._card.cores_by_memory.get(window.history):
            core.l1_bytes(address + layout.low, address + layout.high)

    def _writable(
        self, question: str, recorder: Recorder, engine: Engine, window: Window, address: int, layout: Layout,
        data: Data, how: Writing = Writing.ALONE,
    ) -> tuple[tuple[int, ...], int]:  # fmt: skip
        """The access, and the answer."""
        access = self._described(recorder, engine, window, address, layout)
        if data.origins is not None or not (found := ask(question, *access, how)):
            raise Unplannable
        return access, found

    def _described(
        self, recorder: Recorder, engine: Engine, window: Window, address: int, layout: Layout
    ) -> tuple[int, ...]:
        core = self._card.cores_by_memory.get(window.history)
        place = core.signals.place if core else self._card.dram.located
        extent = array("q", [layout.low, layout.high]) + array("q", layout.footprint)
        return place, window.start + address, recorder.keep(extent), self.address_of(engine)
