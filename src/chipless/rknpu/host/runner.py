"""Lints a stream, and runs it on the caller's arrays."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from chipless.machine import stops
from chipless.machine.faults import Fault
from chipless.machine.log import FindingLog
from chipless.machine.progress import Progress
from chipless.machine.watchdog import Timeout, Watchdog, limit_of
from chipless.report import InputError, Location, Report, Watched
from chipless.report.report import Check, validate_check
from chipless.rknpu.diagnostics import description
from chipless.rknpu.diagnostics.handoffs import Handoffs
from chipless.rknpu.diagnostics.links import Links
from chipless.rknpu.host import lockstep
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.ioctls import CORES
from chipless.rknpu.model.cubes import Cube
from chipless.rknpu.model.dma import Output
from chipless.rknpu.model.faults import at, at_enable
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import Task, meeting_cores
from chipless.runtime.python_api import conclude


def lint(tasks: Sequence[Task]) -> Report:
    log = FindingLog()
    _check([Core(log, index) for index in range(CORES)], tasks)
    return Report(findings=log.findings())


def run(tasks: Sequence[Task], memory: Memory, check: Check, timeout: Timeout, watch: Iterable[str] | None) -> Report:
    """Runs nothing if the lint finds an error. Stops at a task that cannot run, with memory as the others left it."""
    validate_check(check)
    watchdog, watched = Watchdog(limit_of(timeout)), _watched(watch, len(tasks))
    log, progress, counter = FindingLog(), Progress(), itertools.count()
    cores = [Core(log, index) for index in range(CORES)]

    def before(state: State) -> None:
        done = next(counter)
        progress.show(how_far := f"{done:,} of {len(tasks):,} tasks run")
        # Every task ends, and the lint has ruled out a loop. So by default nothing is ever stopped.
        if watchdog.expired(lambda: (done + 1, ())) and watchdog.limit:
            message, _ = stops.overdue(watchdog.limit, how_far)
            fix = "it has no loop, so raise timeout= or leave it out."
            raise Fault.at(stops.TIMEOUT, message, [at_enable(state)], fix)

    def after(core: Core, state: State, output: Output) -> None:
        if (writes := watched.get(f"task {state.number}")) is not None:
            address, values = output.cube.address, output.real
            writes.append(Watched(core=str(core.index), pass_number=0, memory="DMA", address=address, values=values))

    with progress:
        submits = _check(cores, tasks)
        finished = bool(submits) and all(lockstep.run(shares, memory, before, after) for shares in submits)
    memory.note_writes()
    approximate = list(dict.fromkeys(name for core in cores for name in core.approximate))
    report = Report(findings=log.findings(), approximate=approximate, watched=watched, writers=memory.writers(_writer))
    return conclude(report, check, ["stream"], finished=finished)


def _check(cores: Sequence[Core], tasks: Sequence[Task]) -> list[lockstep.Shares]:
    """The submits to run, in order. There are none if the lint predicts a hang or a wrong result."""
    links = Links(tasks)
    sound = cores[0].record(links.faults)
    submits: list[lockstep.Shares] = []
    for chains in _submits(tasks, links.chains):
        shares = {}
        for core, chain in zip(cores, chains, strict=False):
            shares[core] = [core.load(number, tasks[number]) for number in chain]
            sound &= core.check(shares[core], Handoffs())
        submits.append(shares)
    return submits if sound else []


def _submits(tasks: Sequence[Task], chains: list[list[int]]) -> Iterator[list[list[int]]]:
    """Chains in a row whose links are marked for two or three cores are those cores' shares of one submit."""
    for cores, alike in itertools.groupby(chains, lambda chain: max(meeting_cores(tasks[each]) for each in chain)):
        while together := list(itertools.islice(alike, min(cores, CORES))):
            yield together


def _watched(watch: Iterable[str] | None, count: int) -> dict[str, list[Watched]]:
    if watch is None:
        return {}
    names = list(watch) if isinstance(watch, Iterable) and not isinstance(watch, str) else [watch]
    known = {f"task {number}" for number in range(count)}
    if not all(isinstance(name, str) and name in known for name in names):
        raise InputError(f'watch must be a list of "task 0" to "task {count - 1}", not {watch!r}')
    return {name: [] for name in names}


def _writer(state: State, cube: Cube) -> Location:
    """Reads as "task 3 at 0xffff0000: fp16 element-wise add", or with the file's line for the address."""
    register = at(state, cube.base)
    return Location(
        engine=f"task {state.number}",
        task=state.number,
        file=register.file,
        line=register.line,
        address=cube.address,
        source=description.title(state),
    )
