"""How threads wait for each other.

A planned instruction that has to wait starts again when it is woken. So whatever it does before a wait must bear
repeating.
"""

from collections import deque
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from chipless.machine.events import Event
from chipless.machine.scheduler import Steps, Wait
from chipless.tensix.model.cells import Block, Count, Numberings, Opaque, Shared
from chipless.tensix.model.recording import ask, do
from chipless.tensix.model.threads import Explain, Thread

Item = TypeVar("Item")
Eventually = Generator[Wait | None, None, Item]
"""Steps that may wait, and then give a value."""


class Gate(Shared):
    """The threads that wait for something to change."""

    _waiting = Opaque(1)

    def hold(self, thread: Thread, until: Callable[[], object], explain: Explain) -> Steps:
        while not until():
            do("park", self._waiting)
            yield thread.park(explain, self)

    def open(self) -> None:
        do("open", self._waiting)


class Milestones(Gate):
    """A count that only rises. To wait for a total orders a thread after the one that brought the count there."""

    total = Count()
    _proofs = Opaque(3)

    def advance(self, by: int = 1) -> None:
        self.total = total = self.total + by
        do("reach", self._proofs, total)
        self.open()

    def await_total(self, thread: Thread, total: int, explain: Explain) -> Steps:
        """It teaches the thread nothing yet."""
        return self.hold(thread, lambda: self.total >= total, explain)

    def learn(self, total: int) -> None:
        do("learn", self._proofs, total)

    def is_known(self, total: int) -> bool:
        """Whether the running thread can be sure that the count has reached this total."""
        return bool(ask("knows", self._proofs, total))

    def forget(self, total: int) -> None:
        """Nobody will ask for this total, or a smaller one, again."""
        do("forget", self._proofs, total)


class Handovers(Milestones):
    """Of something that one thread gives another, time after time."""

    taken = Count()

    def peek(self, thread: Thread, explain: Explain) -> Steps:
        yield from self.await_total(thread, following := self.taken + 1, explain)
        self.learn(following)

    def drop(self) -> None:
        self.taken = taken = self.taken + 1
        self.forget(taken)

    def take(self, thread: Thread, explain: Explain) -> Steps:
        yield from self.peek(thread, explain)
        self.drop()


class Channel(Generic[Item]):
    """A queue from one thread to another. Taking an item orders the taker after its sender. It is in no plan."""

    def __init__(self) -> None:
        self.items: deque[tuple[Item, Event]] = deque()
        self._gate = Gate(Block(Numberings(), 1 + Gate.size, None))

    def put(self, thread: Thread, item: Item) -> None:
        self.items.append((item, thread.event()))
        self._gate.open()

    def peek(self, thread: Thread, explain: Explain) -> Eventually[Item]:
        if not self.items:
            yield from self._gate.hold(thread, lambda: self.items, explain)
        item, event = self.items[0]
        thread.engine.acquire(event.proof)
        return item

    def take(self, thread: Thread, explain: Explain) -> Eventually[Item]:
        item = yield from self.peek(thread, explain)
        self.items.popleft()
        return item
