"""Runs the cores of one submit, and finds the accesses that nothing orders.

The cores are independent, except that a marked link makes them meet: none follows its own until all have reached
theirs. They also start a convolution that is marked as shared together. The tasks between two meetings are a step.
"""

import itertools
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from chipless.machine.faults import Fault
from chipless.machine.shuffle import shuffler
from chipless.report import Location
from chipless.rknpu import rules
from chipless.rknpu.host.core import Core
from chipless.rknpu.model import commands
from chipless.rknpu.model.dma import Access, Output, overlapping
from chipless.rknpu.model.faults import at
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.registers import label
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import meeting_cores

Shares = Mapping[Core, Sequence[State]]
"""Each core's tasks, in order."""


@dataclass(frozen=True)
class _Done:
    state: State
    accesses: tuple[Access, ...]
    """Its write comes last."""
    checksum: int

    @cached_property
    def effect(self) -> Hashable:
        """Equal for tasks that read the same places, and write the same bytes to the same place."""
        return self.accesses, self.checksum


class _Mark(Enum):
    SHARED_START = auto()
    LINK = auto()


class Abandoned(Exception):
    """Raised by a core's tasks, when those that it has just fetched have an error that is already recorded."""


def run(
    shares: Mapping[Core, Iterable[State]],
    memory: Memory,
    before: Callable[[State], None] = lambda _: None,
    after: Callable[[Core, State, Output], None] = lambda *_: None,
) -> bool:
    """Records the findings in the order of the cores, whichever ran first. False if a task could not run.

    A core's next task is asked for only when its last one has run.
    """
    chance, raced, meeting = shuffler(), False, True
    queues = {core: _with_marks(states, len(shares)) for core, states in shares.items()}
    done: dict[Core, list[_Done]] = {}
    wrong: dict[Core, list[Fault]] = {}
    stopped: dict[Core, list[Fault]] = {}

    def advance(core: Core, until: Container[_Mark]) -> _Mark | None:
        try:
            for item in queues[core]:
                if not isinstance(item, _Mark):
                    before(item)
                    output, accesses = core.execute(item, memory)
                    after(core, item, output)
                    wrong[core] += output.faults
                    if len(queues) > 1:
                        done[core].append(_Done(item, tuple(accesses), zlib.crc32(output.values.tobytes())))
                elif item in until:
                    return item
        except (Fault, Abandoned) as stop:
            stopped[core] = [stop] if isinstance(stop, Fault) else []
        return None

    while meeting:
        done, wrong = {core: [] for core in queues}, {core: [] for core in queues}
        order = chance.sample(list(queues), len(queues)) if chance else list(queues)
        marks = {core: advance(core, set(_Mark)) for core in order}
        # A mark orders nothing unless it counts this submit's cores, and each of them has one to match it.
        if len(set(marks.values())) > 1 and not stopped:
            marks |= {core: advance(core, {_Mark.LINK}) for core in order if marks[core] is _Mark.SHARED_START}
        if not (meeting := all(marks.values())) and not stopped:
            for core in filter(marks.get, order):
                advance(core, ())
        for core, writer in itertools.permutations(queues, 2):
            for ours, access, theirs in _conflicts(done[core], done[writer]):
                if not access.writes or core.index < writer.index:
                    raced = True
                    core.record([_race(len(queues), _at(core, ours, access), _at(writer, theirs), access.writes)])
        for core in queues:
            # After a race the values are anyone's guess, so what is wrong with them would depend on the order.
            core.record(([] if raced else wrong[core]) + stopped.get(core, []))
    return not stopped


def _with_marks(states: Iterable[State], cores: int) -> Iterator[State | _Mark]:
    for state in states:
        marked = meeting_cores(state.task) == cores > 1
        if marked and commands.SHARING.of(state.word(commands.SHARING.address)):
            yield _Mark.SHARED_START
        yield state
        if marked:
            yield _Mark.LINK


def _conflicts(ours: Sequence[_Done], theirs: Sequence[_Done]) -> Iterator[tuple[_Done, Access, _Done]]:
    """Each of our accesses that meets a write of theirs, with the first such task."""
    if not ours or not theirs:
        return
    written = [task.accesses[-1].runs() for task in theirs]
    writes, writers = np.concatenate(written), np.repeat(range(len(theirs)), [len(runs) for runs in written])
    accesses = [(index, access) for index, task in enumerate(ours) for access in task.accesses]
    used = [access.runs() for _, access in accesses]
    users = np.repeat(range(len(used)), [len(runs) for runs in used])
    first_with = {task.effect: index for index, task in reversed(list(enumerate(ours)))}
    for user in np.unique(users[overlapping(np.concatenate(used), writes)]).tolist():
        index, access = accesses[user]
        for other in (theirs[each] for each in np.unique(writers[overlapping(writes, used[user])]).tolist()):
            # Every core runs the vendor's dummy task. A write that only repeats ours changes nothing, early or late.
            repeats = other.effect == ours[index].effect or (
                not access.writes and first_with.get(other.effect, index) < index
            )
            if not repeats:
                yield ours[index], access, other
                break


def _at(core: Core, task: _Done, access: Access | None = None) -> Location:
    access = access or task.accesses[-1]
    note = f"core {core.index} {'writes' if access.writes else 'reads'} {access.start:#x}..{access.end:#x}"
    return replace(at(task.state, access.base, note), core=f"core {core.index}")


def _race(cores: int, ours: Location, theirs: Location, both_write: bool) -> Fault:
    what = "two cores write the same memory" if both_write else "one core reads memory that another writes"
    meet = (
        f"put the two tasks in separate submits, or let the cores meet between them:\nthat takes {cores - 1} in bits "
        f"17:16 of {label(commands.NEXT_SIZE)}, in as many links on every core."
    )
    fix = f"if one task is meant to come after the other, {meet}\nOtherwise give each its own memory."
    if both_write:
        fix = "give each core its own part of the output: check both tasks' addresses, sizes and strides.\n"
        fix += f"Only if one result is meant to replace the other, {meet}"
    return Fault.at(rules.CORE_RACE, f"{what}, and nothing orders them", [ours, theirs], fix)
