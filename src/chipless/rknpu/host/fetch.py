"""The PC: fetches a submit's tasks from DMA memory, from the first descriptor on through the links."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from chipless.machine import ranges
from chipless.machine.faults import Fault
from chipless.report import Location
from chipless.rknpu import rules
from chipless.rknpu.chips import ATOM, MOST_TASKS, Unit
from chipless.rknpu.diagnostics import links
from chipless.rknpu.host import ioctls
from chipless.rknpu.host.shares import Fetching
from chipless.rknpu.model import commands
from chipless.rknpu.model.faults import task_name
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.registers import WORD, label
from chipless.rknpu.model.task import Origin, Task, from_commands, with_origin

_LONGEST_TASK = 1 << 17
"""PC_DATA_AMOUNT has 16 bits, and counts pairs."""
_SCANNED = 1 << 11
"""At a time, so that finding a task's end does not cost as much as all the tasks after it."""


def fetch(
    memory: Memory, descriptors: Sequence[ioctls.Descriptor], base: int, origin: Origin, layers: Sequence[str]
) -> Fetching:
    """Links count from `base`. The PC stops when it has run as many tasks as there are descriptors."""
    listed = [(each.regcmd_addr & WORD, each.regcfg_amount + commands.TAIL) for each in descriptors]
    return Fetching(_linked(memory, descriptors, base, origin, layers), _places(listed))


def fetch_singly(memory: Memory, listed: Sequence[Sequence[int]], found: Origin) -> Fetching:
    """rocket starts the PC for each task, given by its address and its number of commands. No link is followed."""
    return Fetching(_singly(memory, listed, found), _places(listed))


def _places(listed: Sequence[Sequence[int]]) -> ranges.Ranges:
    return ranges.union(np.array([(address, address + max(count, 1) * commands.BYTES) for address, count in listed]))


def _linked(
    memory: Memory, descriptors: Sequence[ioctls.Descriptor], base: int, origin: Origin, layers: Sequence[str]
) -> Iterator[Task]:
    seen: dict[int, int] = {}
    previous: Task | None = None
    for number, descriptor in enumerate(descriptors):
        layer = layers[descriptor.op_idx] if descriptor.op_idx < len(layers) else None
        found = replace(origin, layer=layer, ends_submit=number + 1 == len(descriptors))
        # The driver starts the PC afresh for each batch that its counter can hold.
        if previous is None or number % MOST_TASKS == 0:
            address = descriptor.regcmd_addr & WORD
            task = _task_at(memory, address, _in_descriptor(found, number, "regcmd_addr", hex(address)), found)
            if commands.fetch_size(descriptor.regcfg_amount + commands.TAIL) < commands.fetch_size(len(task.words)):
                where = _in_descriptor(found, number, "regcfg_amount", str(descriptor.regcfg_amount))
                fix = f"set regcfg_amount to {len(task.words) - commands.TAIL}.{links.UNLESS_UNENDED}"
                raise Fault.at(rules.CHAIN_LINK, "regcfg_amount stops short of the task's enable command", [where], fix)
        else:
            address, where = previous.next_address + base & WORD, links.at_link(number - 1, previous)
            if not address:
                message = f"the submit has {len(descriptors)} tasks, and the chain ends after {number}"
                fix = f"set {label(commands.NEXT_ADDRESS)} = {descriptor.regcmd_addr:#x}, from the next descriptor."
                fix += "\nIf the chain is meant to end here, the count in subcore_task is wrong."
                raise Fault.at(rules.CHAIN_LINK, message, [where], fix)
            if address in seen and address != descriptor.regcmd_addr & WORD:  # A loop that they list is meant.
                raise links.loop(number - 1, previous, seen[address], descriptor.regcmd_addr & WORD)
            task = _task_at(memory, address, where, found)
            if previous.next_size < commands.fetch_size(len(task.words)):
                raise links.short_fetch(number - 1, previous, number, task)
            if memory.buffer(address) is not memory.buffer(previous.address or 0):
                fix = "put all of a chain's commands in one buffer, or submit each buffer's tasks on their own."
                crossing = Fault.at(rules.CHAIN_BUFFER, "a link leads into another buffer", [where], fix)
                task = with_origin(task, caveat=crossing)
        seen[address], previous = number, task
        yield task
    if previous and descriptors[-1].int_mask != (raised := ioctls.done_interrupt(previous.enable)):
        where = _in_descriptor(origin, len(descriptors) - 1, "int_mask", hex(descriptors[-1].int_mask))
        message = "the driver waits for an interrupt that the last task does not raise"
        fix = f"set int_mask to {raised:#x}, if this is meant to be the last task. If not, correct subcore_task."
        raise Fault.at(rules.SUBMIT, message, [where], fix)


def _singly(memory: Memory, listed: Sequence[Sequence[int]], found: Origin) -> Iterator[Task]:
    for number, (address, count) in enumerate(listed):
        task = _task_at(memory, address, _in_descriptor(found, number, "regcmd", hex(address)), found)
        where = _in_descriptor(found, number, "regcmd_count", str(count))
        if commands.fetch_size(count) < commands.fetch_size(len(task.words)):
            fix = f"set regcmd_count to {len(task.words)}.{links.UNLESS_UNENDED}"
            raise Fault.at(rules.CHAIN_LINK, "regcmd_count stops short of the task's enable command", [where], fix)
        if not task.enable & Unit.DPU:
            message = "rocket waits for the DPU's interrupt, which this task does not raise"
            fix = "use a kernel whose driver also takes the PPU's interrupt, or end the job with this task."
            task = with_origin(task, caveat=Fault.at(rules.NO_INTERRUPT, message, [where], fix))
        yield with_origin(task, ends_submit=True)


def _task_at(memory: Memory, address: int, where: Location, found: Origin) -> Task:
    if address % ATOM:
        raise Fault.at(
            rules.MISALIGNED, f"a task starts at {address:#x}", [where], f"start it on a multiple of {ATOM}."
        )
    data = memory.rest(address)[: _LONGEST_TASK * commands.BYTES]
    if data.size < commands.BYTES:
        raise memory.outside(where, "reads", address, address + commands.BYTES)
    words = data[: data.size - data.size % commands.BYTES].view("<u8")
    for start in range(0, words.size, _SCANNED):
        for end in (start + np.flatnonzero(words[start : start + _SCANNED] >> 48 == commands.ENABLE)).tolist():
            if commands.is_enable(int(words[end])):
                return from_commands(words[: end + 1].tolist(), replace(found, address=address))
    fix = f"end the task with a command of target {commands.ENABLE:#06x}, or correct the address."
    raise Fault.at(rules.CHAIN_LINK, f"the commands at {address:#x} have no enable command", [where], fix)


def _in_descriptor(found: Origin, number: int, name: str, value: str) -> Location:
    source = f"{task_name(number, found)}: {name} = {value}"
    return Location(source=source, note="its descriptor", engine="PC", task=number, register=name)
