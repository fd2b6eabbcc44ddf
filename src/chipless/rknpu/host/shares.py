"""One core's part of a submit, fetched as far ahead as it is sure to stay as it is.

The vendor's LSTM is a loop whose tasks write the addresses and the link for its next turn into its own commands.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.rknpu.chips import ATOM, Unit
from chipless.rknpu.diagnostics.handoffs import Handoffs
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.lockstep import Abandoned
from chipless.rknpu.model import cubes, stages
from chipless.rknpu.model.faults import unsupported
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import Task


class Fetching(NamedTuple):
    tasks: Iterator[Task]
    """Each is read from memory when it is asked for."""
    commands: ranges.Ranges
    """Where the driver was told that they lie."""


class Share:
    def __init__(self, core: Core, chain: Fetching, on_fetch: Callable[[State], None]) -> None:
        self.states: list[State] = []
        self._core, self._on_fetch, self._handoffs = core, on_fetch, Handoffs()
        self._tasks, self._commands = enumerate(chain.tasks), chain.commands

    def fetch(self) -> bool:
        """Fetch and check tasks, up to one that writes to the commands. Returns whether they are free of errors."""
        first = len(self.states)
        try:
            for number, task in self._tasks:
                self.states.append(state := self._core.load(number, task))
                self._on_fetch(state)
                if _rewrites(state, self._commands):
                    break
        except Fault as fault:
            return self._core.record([fault])
        return self._core.check(self.states[first:], self._handoffs)

    def __iter__(self) -> Iterator[State]:
        for state in self.states:  # It grows.
            yield state
            if state is self.states[-1] and not self.fetch():
                raise Abandoned


def _rewrites(state: State, commands: ranges.Ranges) -> bool:
    if not (state.runs(Unit.DPU) or state.runs(Unit.PPU)):
        return False
    cube = cubes.pooling_result(state) if state.runs(Unit.PPU) else cubes.result(state)
    if cube.span[1] <= commands[0, 0] or commands[-1, 1] <= cube.span[0]:
        return False
    # The vendor's dummy tasks copy an atom of the commands onto itself.
    source = cubes.main_input(state)
    if source and source.span == cube.span == (cube.address, cube.address + ATOM) and not stages.computes(state):
        return False
    written, task = ranges.union(cube.runs()), state.task
    following = ranges.single(task.next_address, task.next_address + (task.next_size + 1) * ATOM)
    if task.next_address and len(ranges.intersection(written, following)):
        raise unsupported(state, cube.base, "writing to the next task's commands, which the PC may hold already,")
    return bool(len(ranges.intersection(written, commands)))
