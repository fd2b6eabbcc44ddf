"""Waiting on a word of L1, and counting in one."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous
from chipless.machine.scheduler import Steps
from chipless.machine.shadow import Writing
from chipless.tensix import rules
from chipless.tensix.chips import WORD
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned, unsupported
from chipless.tensix.model.core import Core
from chipless.tensix.model.noc import Place
from chipless.tensix.model.recording import word_of
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.signals import Signal

ONE_WORD = contiguous(np.dtype(np.uint32), 1)
_WORDS = 1 << 32


def _signed(word: int) -> int:
    return (word + _WORDS // 2) % _WORDS


_UPDATES: dict[str, Callable[[int, int], int]] = {
    "xchg": lambda _, new: new,
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "max": partial(max, key=_signed),
    "min": partial(min, key=_signed),
    "umax": max,
    "umin": min,
}
ATOMIC_OPERATIONS = (*_UPDATES, "nand", "compare and exchange")
"""As LLVM names them. riscv.h numbers them alike."""


@instruction(None)
@planned
def noc_semaphore_wait(thread: Risc, address: Offset, value: Offset, or_more: Word) -> Steps:
    signals = thread.core.signals
    require_word(thread.core, address, writing=False)
    yield from signals.await_value(thread, address, value, or_more=bool(or_more))
    thread.sites.waits.add(thread.call.site)
    thread.read(address, ONE_WORD)
    signals.pass_wait(thread, address, value, or_more=bool(or_more))


@instruction(None)
@planned
def semaphore_add(thread: Risc, address: Offset, amount: Offset) -> None:
    """Documented in tt-metal's semaphore_dm_impl.h: on these chips it is a plain `+=`."""
    thread.sites.local_counts.add(thread.call.site)
    count(thread, thread.core, address, thread.engine, Signal(added=amount), Writing.ALONE)


@instruction(None)
def atomic_update(thread: Risc, operation: Word, address: Word, operand: Word) -> int:
    """An atomic builtin on a word of L1. It returns the old value, which tells the thread of every change so far."""
    core, name = thread.core, ATOMIC_OPERATIONS[operation]
    if name not in _UPDATES or not core.chip.has_atomics:
        raise unsupported(f"an atomic {name}, for which a {core.chip.name}'s threads have no instruction,")
    require_word(core, address, writing=True)
    view = core.signals.view(address)
    while view.step():
        pass
    core.signals.learn(view)
    old = core.signals.value(address)
    added = (_UPDATES[name](old, operand) - old) % _WORDS
    count(thread, core, address, thread.engine, Signal(added=added))
    return old


def count(thread: Risc, core: Core, address: int, adder: Engine, signal: Signal, how: Writing = Writing.ATOMIC) -> None:
    """Atomic additions commute with each other, but not with a store."""
    require_word(core, address, writing=True)
    thread.sites.counts.add(thread.call.site)
    words = core.signals.expect(address)
    if not core.signals.is_defined(address):
        message = f"{thread.call.name} counts in L1 {address:#x} of {core.name}, which nothing has set"
        fix = "create the semaphore on that core too, and pass its address: get_semaphore(id), not the id."
        raise Fault(rules.SEMAPHORE_UNDECLARED, message, fix, address=address)
    total = Data(word_of((core.signals.value(address) + signal.added) % _WORDS))
    thread.noc.write(adder, Place(core.l1.window, address, core), ONE_WORD, total, how)
    core.signals.arrive(thread, words, signal._replace(adder=thread.accesses.address_of(adder)))


def require_word(core: Core, address: int, *, writing: bool) -> None:
    if address % WORD:
        message = f"a semaphore at L1 {address:#x} is not aligned to {WORD} bytes"
        raise Fault(rules.MISALIGNED, message, "pass its address, get_semaphore(id), not its id.", address=address)
    core.l1.require_inside(address, WORD, writing=writing)
