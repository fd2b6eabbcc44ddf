"""Follows the links between tasks, as the PC would."""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence

from chipless.machine.faults import Fault
from chipless.machine.integers import round_up
from chipless.report import Location
from chipless.rknpu import rules
from chipless.rknpu.chips import ATOM
from chipless.rknpu.model import commands
from chipless.rknpu.model.faults import place
from chipless.rknpu.model.registers import label
from chipless.rknpu.model.task import Task, link_size, linked, origin, sure_address, with_origin

_NEXT, _SIZE = label(commands.NEXT_ADDRESS), label(commands.NEXT_SIZE)
UNLESS_UNENDED = "\nIf the task is not meant to be that long, it lacks its own enable command and runs into the next."


def chained(tasks: Sequence[Task], address: int) -> list[Task]:
    """The tasks laid out from `address`, each linked to the next."""
    tasks = [linked(task, 0, 0) for task in tasks]
    addresses = [address]
    for task in tasks:
        addresses.append(addresses[-1] + round_up(len(task.words) * commands.BYTES, ATOM))
    for number, following in enumerate(tasks[1:]):
        tasks[number] = linked(tasks[number], addresses[number + 1], commands.fetch_size(len(following.words)))
    return [
        with_origin(task, address=at, guessed=False, ends_submit=False)
        for task, at in zip(tasks, addresses[:-1], strict=True)
    ]


class Links:
    """The chains of a stream. A stream can hold several, and its last link can lead to a task that was not captured."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._at: dict[int, list[int]] = defaultdict(list)
        for number, task in enumerate(tasks):
            if task.address is not None:
                self._at[task.address].append(number)
        self.faults: list[Fault] = []
        self.chains: list[list[int]] = []
        self.following: dict[int, int] = {}
        seen: set[int] = set()
        for first in range(len(tasks)):
            if first not in seen:
                self.chains.append(list(self._walk(first, seen)))

    def in_order(self) -> list[tuple[int, Task]]:
        """Each task with its number, in the order that they run."""
        return [(number, self._tasks[number]) for chain in self.chains for number in chain]

    def _walk(self, number: int, seen: set[int]) -> Iterator[int]:
        chain: dict[int | None, int] = {}
        turning = False
        while True:
            task = self._tasks[number]
            seen.add(number)
            # A capture of a loop that was meant lists the tasks again for each turn.
            turning |= sure_address(task) is not None and task.address in chain
            chain[task.address] = number
            yield number
            if not task.next_address:
                return
            last = number + 1 == len(self._tasks) or origin(task).ends_submit
            listed = 0 if last else sure_address(self._tasks[number + 1])
            if task.next_address in chain and task.next_address != listed and not (turning and last):
                self.following[number] = chain[task.next_address]
                self.faults.append(loop(number, task, chain[task.next_address], listed))
                return
            following = self._target(number)
            if following is None:
                return
            self.following[number] = following
            if task.next_size < commands.fetch_size(len(self._tasks[following].words)):
                self.faults.append(short_fetch(number, task, following, self._tasks[following]))
            if following in seen:
                return
            number = following

    def _target(self, number: int) -> int | None:
        task = self._tasks[number]
        last = number + 1 == len(self._tasks) or origin(task).ends_submit
        if candidates := self._at.get(task.next_address):
            later = bisect.bisect_right(candidates, number)
            return None if origin(task).ends_submit else candidates[min(later, len(candidates) - 1)]
        if last:
            return None
        listed = self._tasks[number + 1].address
        # A list of words may leave out the padding between tasks, so there the order is all that is known.
        if listed is not None and not origin(task).guessed:
            message = f"task {number} links to {task.next_address:#x}, where no task starts"
            fix = f"set {_NEXT} = {listed:#x}, the address of task {number + 1}."
            self.faults.append(Fault.at(rules.CHAIN_LINK, message, [at_link(number, task)], fix))
        return number + 1


def at_link(number: int, task: Task) -> Location:
    return place(number, task, commands.NEXT_ADDRESS, task.next_address, "its link")


def loop(number: int, task: Task, earlier: int, following: int | None) -> Fault:
    """`following` is the address of the task that is listed next: 0 if there is none, and None if it is not known."""
    message = f"the chain loops: task {number} links back to task {earlier}"
    fix = f"point {_NEXT} at task {number + 1}."
    if following == 0:
        fix = f"set {_NEXT} = 0x0, since no task follows."
    elif following not in (None, task.next_address):
        fix = f"set {_NEXT} = {following:#x}, the address of task {number + 1}."
    return Fault.at(rules.CHAIN_LOOP, message, [at_link(number, task)], fix)


def short_fetch(number: int, task: Task, following_number: int, following: Task) -> Fault:
    count = len(following.words)
    message = f"the link fetches {2 * task.next_size + 2} commands of a task that has {count}, so it is never enabled"
    where = place(number, task, commands.NEXT_SIZE, task.next_size, f"the size of task {following_number}")
    fix = f"set {_SIZE} = {link_size(task, commands.fetch_size(count)):#x}.{UNLESS_UNENDED}"
    return Fault.at(rules.CHAIN_LINK, message, [where], fix)
