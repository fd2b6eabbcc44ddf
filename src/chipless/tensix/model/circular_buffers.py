"""A circular buffer's two counters. Its pointers are each thread's own, and live in the kernel, as on the chip."""

from collections.abc import Mapping

from chipless.machine.scheduler import Steps
from chipless.report.findings import Location
from chipless.tensix.chips import Role
from chipless.tensix.model.cells import Choice, Count, Room, Shared
from chipless.tensix.model.configuration import PlacedRing
from chipless.tensix.model.formats import RING_FORMATS
from chipless.tensix.model.recording import ask, larger
from chipless.tensix.model.threads import Explain, Mark, Thread
from chipless.tensix.model.waits import Milestones
from chipless.toolchain.lines import Site

_ASKED = 1 << 62


class Counter(Milestones):
    """Pages pushed, or pages popped."""

    latest: Choice[Mark | None] = Choice(None)
    latest_time = Count()
    role: Choice[Role | None] = Choice(None)
    """Who advances it, known from that thread's first reserve or wait."""
    asked_twice: Choice[Site | None] = Choice(None)
    """Where a thread waited for the same total as before, having given nothing in between."""
    asked_at: Choice[Site | None] = Choice(None)
    left_open: Choice[Site | None] = Choice(None)
    """The latest wait that was followed by another for the same total."""
    granted = Count()
    """The highest total that a wait has got."""
    _asked = Count()
    """The total of the latest wait, plus _ASKED."""

    def __init__(self, room: Room, threads: Mapping[Role, Thread]) -> None:
        super().__init__(room)
        self._threads = threads

    @property
    def thread(self) -> Thread | None:
        return self._threads[self.role] if self.role else None

    @property
    def waiting(self) -> list[Thread]:
        return [thread for thread in self._threads.values() if thread.waits_for and thread.gate is self]

    def owns(self, thread: Thread, mark: Mark) -> bool:
        """Whether a mark of this counter's is that thread's."""
        return self._threads[mark.role] is thread

    def locate_latest(self, verb: str) -> list[Location]:
        mark = self.latest
        return [self._threads[mark.role].locate(mark, f"{mark.role} last {verb} here")] if mark else []

    def count(self, thread: Thread, pages: int) -> None:
        self.latest, self.latest_time, self.role = thread.mark(), ask("now"), thread.role
        self.advance(pages)

    def wait(self, thread: Thread, total: int, explain: Explain) -> Steps:
        if total + _ASKED == self._asked:
            self.asked_twice, self.left_open = thread.call.site, self.asked_at
        else:
            self.asked_twice = None
        self.asked_at = thread.call.site
        yield from self.await_total(thread, total, explain)
        self.granted, self._asked = larger(self.granted, total), total + _ASKED
        self.learn(total)


class Ring(Shared):
    reserved = Count()
    """The total up to which pushes have been reserved."""
    misused = Choice(False)
    """Whether a finding already explains any race on its pages."""
    popped_by_unpack = Count()

    def __init__(self, room: Room, placed: PlacedRing, threads: Mapping[Role, Thread]) -> None:
        super().__init__(room)
        view, self.address, size, self.backed = placed
        self.index, self.format, self.page_size = view.index, RING_FORMATS[view.format], view.page_size
        self.tile = view._tile
        self.name = f"circular buffer {view.index}"
        self.pages, self.limit = size // view.page_size, self.address + size
        self.pushes, self.pops = Counter(room, threads), Counter(room, threads)

    def front(self, thread: Thread) -> int:
        """The pages that it counts as popped. Unpack counts only its own. Documented in tt-metal's llk_io_unpack.h."""
        return self.popped_by_unpack if thread.role is Role.UNPACK else self.pops.total
