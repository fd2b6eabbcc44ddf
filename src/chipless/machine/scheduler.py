"""Runs programs and instruction queues, in one fixed order, until all have ended or none can move.

Queued work runs as soon as nothing blocks it. So a racy kernel computes what its author meant, where it can, and the
race is found by the clocks and not by wrong numbers.
"""

from collections import deque
from collections.abc import Callable, Generator
from random import Random
from typing import NamedTuple, Protocol

from chipless.machine.clocks import Clock, Engine
from chipless.toolchain.lines import Site

_CHANCES_OF_INTERRUPTION = (0, 0.02, 0.3)


class Token(NamedTuple):
    proof: Clock
    site: Site | None
    sender: Engine


class Signal:
    """A counter that one queue or program waits on. Each count carries its sender's clock."""

    def __init__(self, scheduler: "Scheduler", name: str) -> None:
        self.name = name
        self.tokens: deque[Token] = deque()
        self.taken = 0
        self.waiter: Queue | Task | None = None
        self._scheduler = scheduler

    def post(self, token: Token) -> None:
        self.tokens.append(token)
        self.wake()

    def wake(self) -> None:
        if self.waiter:
            self._scheduler.wake(self.waiter)
            self.waiter = None

    def take(self) -> Token:
        self.taken += 1
        return self.tokens.popleft()


class Wait(NamedTuple):
    """Work that cannot go on until the signal has a token. With no site, the program's author did not write it."""

    signal: Signal
    engine: Engine
    site: Site | None


Steps = Generator[Wait | None, None, None]
"""A program. It yields what it waits for, or None to give the others a turn."""


class Queue(Protocol):
    """The instructions that an engine has been given and has not yet run. A target's executor holds them."""

    def wake(self) -> None: ...


class Task:
    def __init__(self, steps: Steps) -> None:
        self.steps: Steps | None = steps
        self.wait: Wait | None = None

    def cancel(self) -> None:
        self.steps = self.wait = None


class Scheduler:
    def __init__(self, shuffler: Random | None) -> None:
        self._tasks: deque[Task] = deque()
        self.drain_queues: Callable[[], None] = lambda: None
        """Runs the queues that have been woken."""
        self._shuffler = shuffler
        self._restlessness = shuffler.choice(_CHANCES_OF_INTERRUPTION) if shuffler else 0.0

    def interrupts(self) -> bool:
        """With a shuffler, whether the running program gives up its turn here."""
        return self._shuffler is not None and self._shuffler.random() < self._restlessness

    def start(self, steps: Steps) -> Task:
        self._tasks.append(task := Task(steps))
        return task

    def wake(self, waiter: Queue | Task) -> None:
        # Woken work goes first, while the data that it waited for is still in the host's cache.
        if isinstance(waiter, Task):
            self._tasks.appendleft(waiter)
        else:
            waiter.wake()

    def run(self) -> None:
        while self._tasks:
            if self._shuffler:
                self._tasks.rotate(self._shuffler.randrange(len(self._tasks)))
            task = self._tasks.popleft()
            if task.steps:
                self._advance(task, task.steps)
            self.drain_queues()

    def _advance(self, task: Task, steps: Steps) -> None:
        try:
            task.wait = next(steps)
        except StopIteration:
            task.cancel()
        else:
            if task.wait:
                task.wait.signal.waiter = task
            else:
                self._tasks.append(task)
