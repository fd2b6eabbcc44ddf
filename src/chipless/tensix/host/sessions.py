"""What the stand-ins for ttnn and for tt-metalium share: one process's device, and its launches."""

import socket
from abc import abstractmethod
from collections.abc import Callable

from chipless.machine import launcher
from chipless.machine.storage import Outcome
from chipless.report import Error
from chipless.report.text import printable
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Reply, Request
from chipless.runtime.services import Run, Session, require_waiting
from chipless.runtime.streams import Stream
from chipless.tensix.chips import CHIPS
from chipless.tensix.host import launch
from chipless.tensix.host.raw_memory import RawMemory
from chipless.tensix.host.synchronisation import verify_with
from chipless.tensix.model.configuration import Plan
from chipless.tensix.model.grid import Grid
from chipless.tensix.model.memories import Allocation, Allocations
from chipless.verify.launches import Wanted

_REFUSED = 1


class HostSession(Session):
    """A call that is refused throws in the program, with the reason as its message. So no wrong numbers follow."""

    grid: Grid

    def __init__(self, run: Run, connection: socket.socket, chip: str = "wormhole") -> None:
        self.run, self.chip = run, run.chip if run.chip in CHIPS else chip
        self.memory, self._connection = RawMemory(), connection

    @abstractmethod
    def carry_out(self, request: Request) -> Reply: ...

    def answer(self, request: Request) -> Reply:
        try:
            reply = self.carry_out(request)
        except Error as error:
            reply = _refusal(str(error))
        found, self.memory.device.findings = self.memory.device.findings, []
        self.run.ledger.add(found, request.call)
        return reply

    def launch(
        self,
        call: HostCall,
        stream: Stream | None,
        plan: Callable[[], tuple[Plan, list[str]]],
        buffers: list[Allocation],
    ) -> Reply:
        """`plan` builds the kernels, and gives their names too. The reply holds what they printed."""
        (planned, names), libraries = launch.prepare(plan)
        names = [*names, " and ".join(dict.fromkeys(names))]
        ledger, file = self.run.ledger, self.memory.device.arena.file
        checked = ledger.checks(*names)

        def once(planned: Plan) -> Outcome:
            options = launcher.options(libraries, "auto", None, checked=checked)._replace(lists_lines=ledger.advise)
            job = launch.Job(planned, Allocations(file, buffers), options, records_reads=stream is not None)
            return launcher.in_worker(
                launch.run, job, options, file, while_waiting=lambda: require_waiting(self._connection)
            )

        outcome = once(planned)
        wanted = Wanted.by_run(ledger, outcome.report).if_(checked)
        verify_with(wanted, outcome, buffers, lambda: once(plan()[0]))
        found = ledger.add_launch(call, names, outcome.report, outcome.finished)
        self.memory.commit(call, stream, names[0], outcome, checked=checked)
        printed = "".join(f"{printable(line)}\n" for line in outcome.report.printed)
        if not outcome.finished:
            why = "".join(f": {finding.message} [{finding.rule}]" for finding in found[:1])
            return _refusal(f"{names[0]} did not finish{why}\n{printed}".strip())
        return Reply(data=printed.encode())


def _refusal(why: str) -> Reply:
    return Reply(_REFUSED, data=f"chipless: {why}\0".encode(errors="replace"))
