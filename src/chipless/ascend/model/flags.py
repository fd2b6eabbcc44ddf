"""The flags that a core waits for: from its own pipes, and from other cores."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from chipless.ascend import rules
from chipless.ascend.chips import CROSS_CORE_COUNT, CoreKind, Pipe
from chipless.ascend.model import native_state
from chipless.ascend.model.native_state import NO_SITE
from chipless.machine.clocks import Clock, Engine
from chipless.machine.faults import Fault
from chipless.machine.library import functions
from chipless.machine.log import FindingLog
from chipless.machine.native_clocks import NativeClock
from chipless.machine.scheduler import Scheduler, Signal, Token
from chipless.machine.simulation import Simulation
from chipless.machine.tallies import Audit, Tally
from chipless.report.cures import Cure
from chipless.toolchain.lines import Site

Event = tuple[Pipe, Pipe, int]
ALL_OF_A_KIND, BOTH_VECTORS, CUBE_AND_VECTORS = range(3)

_PIPES = {pipe.value: pipe for pipe in Pipe}


def parse_message(message: int) -> tuple[int, int]:
    """The mode and the flag of a cross-core signal. The layout is that of PTO's getFFTSMsg."""
    return message >> 4 & 0x3, message >> 8 & 0xF


def message_for(mode: int, flag: int) -> int:
    return 1 | mode << 4 | flag << 8


def event_arguments(event: Event) -> str:
    source, target, number = event
    return f"(PIPE_{source.name}, PIPE_{target.name}, EVENT_ID{number})"


class PipeFlag(Signal):
    """The executor sets it and takes it. This shows its state to the diagnostics."""

    def __init__(self, simulation: Simulation, address: int) -> None:
        self._simulation, self._scheduler, self.waiter = simulation, simulation.scheduler, None
        self.address, self.native = address, native_state.Flag.from_address(address)

    @property
    def event(self) -> Event:
        return _PIPES[self.native.source], _PIPES[self.native.target], self.native.event

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"set_flag{event_arguments(self.event)}"

    @property
    def tokens(self) -> deque[Token]:  # type: ignore[override]
        ring, engines = self.native.tokens, self._simulation.memory.engines
        return deque(
            Token(
                NativeClock(functions.clock_including(each.proof, 0, 0)),
                self._site(each.site),
                engines[each.sender - 1],
            )
            for each in (ring.item(native_state.Token, index) for index in range(ring.size))
        )

    @property
    def taken(self) -> int:  # type: ignore[override]
        return int(self.native.taken)

    @property
    def sets_issued(self) -> int:
        return int(self.native.sets_issued)

    @property
    def waits_issued(self) -> int:
        return int(self.native.waits_issued)

    @property
    def last_set(self) -> Site | None:
        return self._site(self.native.last_set)

    @property
    def set_twice(self) -> tuple[Site, Site] | None:
        """The first two sets with no wait between them."""
        first, second = self._site(self.native.first_of_two), self._site(self.native.second_of_two)
        return (first, second) if first and second else None

    @property
    def is_balanced(self) -> bool:
        return not self.native.tokens.size and self.native.first_of_two == NO_SITE

    def _site(self, index: int) -> Site | None:
        return None if index == NO_SITE else self._simulation.runtime.sites[index]


class CoreFlag(Signal):
    """Groups of cores may send it in no fixed order, so a wait cannot tell whose signal it has taken."""

    def __init__(self, scheduler: Scheduler, audit: Audit, number: int) -> None:
        super().__init__(scheduler, f"cross-core flag {number}")
        self.number = number
        self.tally = Tally(audit)
        self.waited_at: list[int] = []

    def take_proof(self) -> Clock:
        self.take()
        return self.tally.proof_of(self.taken)

    def may_overflow(self, receiver: Engine, proof: Clock) -> bool:
        """Whether the latest signal may come before the wait that makes room for it."""
        if (room := self.tally.total - CROSS_CORE_COUNT) <= 0:
            return False
        return room > len(self.waited_at) or proof[receiver.id] < self.waited_at[room - 1]


class Group(NamedTuple):
    flag: int
    mode: int
    senders: CoreKind
    block: int | None


class Flags:
    """One core's flags."""

    def __init__(self, simulation: Simulation, core: native_state.Core, used: set[Event | int]) -> None:
        self._simulation, self._core, self._used = simulation, core, used
        audit = simulation.audit
        self.from_cores: dict[int, CoreFlag] = {}
        self.sent: dict[Group, Tally] = defaultdict(lambda: Tally(audit))
        """Its own signals, which may leave from several pipes."""

    @property
    def between_pipes(self) -> list[PipeFlag]:
        """In the order of their first use."""
        return [PipeFlag(self._simulation, address) for address in self._core.flags[: self._core.flag_count]]

    def note_events(self) -> None:
        """Tell the launch which flags between pipes the core has used."""
        self._used.update(flag.event for flag in self.between_pipes)

    def core_flag(self, number: int) -> CoreFlag:
        if number not in self.from_cores:
            self.from_cores[number] = CoreFlag(self._simulation.scheduler, self._simulation.audit, number)
            self._used.add(number)
        return self.from_cores[number]


def wait_fix(flag: int) -> str:
    return f"add wait_flag_dev({flag}); on the receiving core, once for each signal sent."


def report_left_set(
    log: FindingLog, name: str, tokens: Sequence[Token], fix: str, cures: Sequence[Cure] = ()
) -> Hashable:
    """Returns the finding's cause."""
    _, site, sender = tokens[-1]
    assert site is not None
    surplus = "once" if len(tokens) == 1 else f"{len(tokens)} times"
    message = f"{name} is still set when the kernel ends: it is set {surplus} more than it is waited for"
    fault = Fault(rules.FLAG_LEFT_SET, message, fix, note="last set here", cause=(name, site.place), cures=cures)
    fault.report(log, sender, site)
    return fault.cause
