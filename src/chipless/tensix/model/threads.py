"""One of a core's five threads, as the others know it: where it is, and what it waits for."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

from chipless.machine.calls import Call
from chipless.machine.clocks import Engine, Owner
from chipless.machine.events import Event
from chipless.machine.faults import Fault
from chipless.machine.log import locate
from chipless.machine.memory import Access, Origin
from chipless.machine.scheduler import Signal, Wait
from chipless.machine.simulation import Simulation
from chipless.report.cures import Cure
from chipless.report.findings import Location
from chipless.tensix.chips import Role
from chipless.tensix.model.cells import Block, Numbers
from chipless.tensix.model.configuration import ThreadPlan
from chipless.tensix.model.recording import ask, now, only_in_python
from chipless.toolchain.lines import Site


class Need(NamedTuple):
    """What a stuck thread waits for, in the words of a deadlock's finding."""

    what: str
    provider: "Thread | None"
    """The thread that should answer, if that is known."""
    fix: str
    clues: Sequence[Location] = ()
    rank: int = 0
    """With no provider, how far such a wait tends to be from the cause."""
    is_cause: bool = False
    """Whether the clues show the mistake itself."""
    race: Hashable = None
    """The cause of a race that the clues and the fix tell in full."""
    cures: Sequence[Cure] = ()


class AwaitedWord(NamedTuple):
    """A word of L1 has no one provider, so what a wait for it needs is worked out from the whole card."""

    address: int
    condition: str


Explain = Callable[[], Need | AwaitedWord]


class Mark(NamedTuple):
    """Where a thread of a core did something."""

    role: Role
    name: str
    site: Site


class Thread:
    call: Call
    ended = False
    waits_for: Explain | None = None
    gate: object = None
    has_warned = False
    """In its current request."""

    def __init__(
        self, simulation: Simulation, core: Owner, role: Role, plan: ThreadPlan, block: Block, numbers: Sequence[int]
    ) -> None:
        self.role, self.plan, self.block, self._simulation = role, plan, block, simulation
        self.engine = simulation.memory.add_engine(core, str(role), in_order=True)
        self.numbers = Numbers(block, (self.engine.address, *numbers))
        """Its engine's address, and then those given, which begin with its coordinates."""

    @property
    def name(self) -> str:
        return name_of(self.engine)

    @property
    def engine_address(self) -> int:
        return self.numbers[0]

    @functools.cached_property
    def _asleep(self) -> Signal:
        return Signal(self._simulation.scheduler, self.name)

    def coordinate(self, index: int) -> int:
        """Among the physical, the logical, and the logical from the corner of the kernel's cores."""
        return self.numbers[1 + index]

    def event(self) -> Event:
        only_in_python()
        return Event(self.engine, self.call.site, self.engine.time, self.engine.release())

    def mark(self) -> Mark:
        return Mark(self.role, self.call.name, self.call.site)

    def locate(self, mark: Mark, note: str) -> Location:
        """The mark is of a thread of this one's core."""
        only_in_python()
        return locate(cast(Any, self.engine.core).threads[mark.role].engine, mark.site, note)

    def tick(self) -> None:
        """Start a new moment, which is after all that the thread has waited for. So does each request."""
        ask("tick")

    def warn(self, fault: Fault, site: Site | None = None) -> None:
        """Report a fault that does not stop the thread. To stop it, raise the fault."""
        only_in_python()
        self.has_warned = True
        fault.report(self._simulation.log, self.engine, site or self.call.site)

    def origin(self, memory: str, address: int, *, wrote: bool) -> int:
        """The mark for an undefined value that this instruction finds, or leaves."""
        only_in_python()
        access = Access(self.engine, self.call.site, self.engine.time, wrote)
        return self._simulation.memory.origin_number(Origin(access, memory, address, None))

    def park(self, explain: Explain, gate: object = None) -> Wait:
        """With no gate to wake it, it waits for ever."""
        if not now.recorder:
            self.waits_for, self.gate = explain, gate
        return Wait(self._asleep, self.engine, self.call.site)


def name_of(thread: Engine) -> str:
    role, core = thread.name, thread.core.name
    return f"the {role} of {core}" if role in (Role.READER, Role.WRITER) else f"{role} on {core}"
