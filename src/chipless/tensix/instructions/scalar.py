"""A thread's own loads and stores, its arguments, and the ways in which its code can stop."""

import numpy as np

from chipless.machine.calls import Scalar
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous
from chipless.machine.scalars import BYTE, answer_load, stored_data
from chipless.machine.scheduler import Steps
from chipless.report.text import counted
from chipless.tensix import rules
from chipless.tensix.chips import WORD, Role
from chipless.tensix.instructions.dprint import take_spelt
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned, runtime_request, unsupported
from chipless.tensix.model.configuration import Table
from chipless.tensix.model.memories import L1
from chipless.tensix.model.recording import now, only_in_python
from chipless.tensix.model.risc import POLLS, STORE, Risc
from chipless.tensix.model.signals import Signal
from chipless.tensix.model.threads import AwaitedWord, Need
from chipless.tensix.model.waits import Eventually
from chipless.toolchain.values import VOLATILE_LOW_SPACE, Opcode

# In the order of tt-metal's ThreadId.
_MAILBOX_OWNERS = (Role.WRITER, Role.UNPACK, Role.MATH, Role.PACK)


@runtime_request(Opcode.LOAD, "a load", POLLS)
def load(thread: Risc, space: Word, address: Word, size: Word, alignment: Word, element: Word) -> Steps:
    """A volatile word may be a flag. It then tells the thread what a semaphore would."""
    _check_alignment(thread, address, alignment)
    spinning, thread.last_load = thread.has_polled(address), address
    yield from thread.poll(address, lambda: AwaitedWord(address, "to change"))
    if space == VOLATILE_LOW_SPACE and size == WORD:
        answer_load(thread.native, _look(thread, address, spinning=spinning))
    else:
        answer_load(thread.native, thread.read(address, contiguous(BYTE, size)))


@runtime_request(Opcode.STORE, STORE)
@planned
def store(
    thread: Risc, space: Word, address: Offset, size: Word, alignment: Word, element: Word, value: Scalar
) -> None:
    _check_alignment(thread, address, alignment)
    if value.unset_bytes:
        only_in_python()
    data = Data(now.recorder.bytes_of(value.bits, size)) if now.recorder else stored_data(size, element, value)
    layout, signals = contiguous(data.values.dtype, data.values.size), thread.core.signals
    if space == VOLATILE_LOW_SPACE and size == WORD:
        thread.sites.signals.add(thread.call.site)
        thread.core.l1.require_inside(address, size, writing=True)
        with signals.storing(address, thread.call.site):
            thread.write(address, layout, data)
    else:
        words = signals.expect(address, size, signalling=False)
        thread.write(address, layout, data)
        signals.arrive(thread, words, Signal())
        signals.wake()


@runtime_request(Opcode.TAINTED_DECISION, "a branch")
def tainted_decision(thread: Risc, value: Scalar) -> None:
    thread.undecided = (
        thread.uninitialized_decision(value.origin, "a branch, an address or a divisor"),
        thread.call.site,
    )


@runtime_request(Opcode.STOPPED, "the kernel")
def stopped(thread: Risc) -> None:
    thread.stop()


@instruction(POLLS)
def invalidate_l1_cache(thread: Risc) -> None:
    thread.cached.clear()


@instruction(POLLS)
@planned
def argument(thread: Risc, table: Word, index: Offset) -> int:
    words = thread.plan.arguments[table]
    if index >= len(words):
        option = "common_args" if table == Table.COMMON else "args"
        message = f"{thread.name} reads {option}[{index}], but was given {counted(len(words), 'argument')}"
        raise Fault(rules.MISSING_ARGUMENT, message, f"pass at least {index + 1} values in {option}=.")
    return thread.argument(table, index)


@instruction(POLLS)
@planned
def argument_address(thread: Risc, table: Word, index: Offset) -> int:
    return thread.table_address(Table(table)) + index * WORD


@instruction(POLLS)
@planned
def own_coordinate(thread: Risc, system: Word, axis: Word) -> int:
    return thread.coordinate(2 * system + axis)


@instruction(None)
def mailbox_write(thread: Risc, receiver: Word, value: Word) -> None:
    thread.core.mailboxes[thread.role, _mailbox_owner(receiver)].put(thread, value)


@instruction(None)
def mailbox_read(thread: Risc, sender: Word) -> Eventually[int]:
    role = _mailbox_owner(sender)
    need = Need(f"a mailbox word from {role}", thread.core.threads.get(role), "write one word for each that is read.")
    return (yield from thread.core.mailboxes[role, thread.role].take(thread, lambda: need))


@instruction(None)
def refuse(thread: Risc) -> None:
    """Refuse what the thread has just spelt out, as it would for printing."""
    raise unsupported(take_spelt(thread))


def _look(thread: Risc, address: int, *, spinning: bool) -> Data:
    core, view = thread.core, thread.look(address, spinning=spinning)
    data = thread.read(address, contiguous(BYTE, WORD))
    if view.value == core.signals.value(address):
        return data
    origin = thread.origin(core.l1.window.name, address, wrote=False) if view.value == L1.POISON else 0
    return Data(np.array([view.value], np.uint32).view(BYTE), np.full(WORD, origin, np.uint32) if origin else None)


def _mailbox_owner(thread_id: int) -> Role:
    if thread_id >= len(_MAILBOX_OWNERS):
        raise unsupported(f"the mailbox of thread {thread_id}")
    return _MAILBOX_OWNERS[thread_id]


def _check_alignment(thread: Risc, address: int, alignment: int) -> None:
    if address % min(alignment, WORD):
        message = f"{thread.call.name} at L1 {address:#x} is not aligned to its type"
        thread.warn(Fault(rules.SCALAR_MISALIGNED, message, "align the address, or copy the value byte by byte."))
