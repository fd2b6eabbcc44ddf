"""The transfers that a thread has under way on the NoCs.

The model moves the data as a transfer is issued. It does so in the name of a queue, which is an engine of its own.
The thread, and whoever hears from it, learns that a queue's work is over only by the barrier for that queue.
"""

from enum import StrEnum
from typing import NamedTuple, cast

from chipless.machine.memory import MemorySystem
from chipless.tensix.model.cells import Choice, Count, Shared, SharedDict
from chipless.tensix.model.recording import ask, do, larger, set_up
from chipless.tensix.model.threads import Mark, Thread


class Stage(StrEnum):
    """With the call that waits for it."""

    READ = "noc_async_read_barrier"
    FETCH = "noc_async_writes_flushed"
    """A write's read of its source."""
    LAND = "noc_async_write_barrier"
    INCREMENT = "noc_async_atomic_barrier"


class Route(NamedTuple):
    stage: Stage
    noc: int
    channel: int
    """The virtual channel, or for reads the transaction ID."""


class Tag(NamedTuple):
    """Which barriers count a write. Nothing acknowledges a posted one, so it can only be flushed."""

    posted: bool = False
    transaction: int = 0


UNTAGGED = Tag()


class _Time(Shared):
    value = Count()


class TransferQueue(Shared):
    call: Choice[Mark] = Choice(cast(Mark, None))
    """The latest transfer."""
    destination = Count()
    """The place of the L1 that the latest write went to, or 0."""
    tag = Choice(UNTAGGED)
    awaited = Count()
    """The time that the thread's own barriers have reached. Its clock may know of a later one."""
    engine_address = Count()

    def __init__(self, thread: Thread, route: Route, memory: MemorySystem) -> None:
        super().__init__(thread.block)
        self.thread, self.route = thread, route
        name, issuer = f"{thread.role} NoC {route.noc}", thread.engine
        self.engine = memory.add_engine(issuer.core, name, in_order=route.stage is not Stage.READ, clock=issuer.clock)
        self.engine_address = self.engine.address
        self._times: dict[Tag, _Time] = {}

    @property
    def times(self) -> dict[Tag, int]:
        """Of the latest transfer with each tag."""
        return {tag: time.value for tag, time in self._times.items()}

    def has_tag(self, tag: Tag) -> bool:
        return tag in self._times

    def add_tag(self, tag: Tag) -> None:
        self._times[tag] = _Time(self.thread.block)
        self.thread.block.depend_on((self.route, tag))

    def issue(self, tag: Tag) -> None:
        self.call, self.tag, self._times[tag].value = self.thread.mark(), tag, ask("issue", self.engine_address)

    @property
    def pending(self) -> bool:
        """Whether a barrier is still due."""
        due = (time for tag, time in self.times.items() if not tag.posted or self.route.stage is Stage.FETCH)
        return self.engine.clock[self.engine.id] < max(due, default=0)

    def wait_call(self, stage: Stage) -> str:
        """The statement that waits for a stage on this queue's NoC."""
        name = "noc_async_posted_writes_flushed" if self.tag.posted and stage is Stage.FETCH else stage.value
        return f"{name}({'' if self.route.noc == self.thread.plan.noc else self.route.noc});"


class Transfers(Shared):
    barrier_since_transfer: Choice[Mark | None] = Choice(None)

    def __init__(self, thread: Thread, memory: MemorySystem, by_engine: dict[int, TransferQueue]) -> None:
        super().__init__(thread.block)
        self._thread, self._memory, self._by_engine = thread, memory, by_engine
        self.queues: dict[Route, TransferQueue] = {}
        self.links: SharedDict[int, Mark] = SharedDict(thread.block)
        """By NoC, the linked multicast that no later one has closed."""

    def issue(self, stage: Stage, noc: int, channel: int, tag: Tag = UNTAGGED) -> TransferQueue:
        route = Route(stage, noc, channel)
        if route not in self.queues or not self.queues[route].has_tag(tag):
            set_up(self._thread, lambda thread: thread.noc.transfers.open(route, tag))
        self.queues[route].issue(tag)
        self.barrier_since_transfer = None
        return self.queues[route]

    def open(self, route: Route, tag: Tag) -> None:
        if not (queue := self.queues.get(route)):
            queue = TransferQueue(self._thread, route, self._memory)
            self.queues[route] = self._by_engine[queue.engine.id] = queue
        queue.add_tag(tag)

    def engine_of(self, stage: Stage, noc: int, channel: int) -> int:
        """The address of a queue's, or 0 if there is no such queue yet."""
        return queue.engine_address if (queue := self.queues.get(Route(stage, noc, channel))) else 0

    def wait(self, noc: int, *stages: Stage, posted: bool = False, transaction: int | None = None) -> None:
        """A queue keeps its order, so this also covers transfers with other tags that went before."""
        self.barrier_since_transfer = self._thread.mark()
        for route, queue in self.queues.items():
            for tag, time in queue.times.items() if route.noc == noc and route.stage in stages else ():
                if tag.posted == posted and transaction in (None, tag.transaction):
                    do("await", queue.engine_address, time)
                    queue.awaited = larger(queue.awaited, time)
