"""Waiting on a word of L1, and counting in one."""

import numpy as np

from chipless.machine.clocks import Engine
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import WORD
from chipless.tensix.core import Core
from chipless.tensix.diagnosis.deadlock import word_need
from chipless.tensix.instructions.registry import Word, instruction
from chipless.tensix.risc import Risc
from chipless.tensix.signals import Arrival

ONE_WORD = contiguous(np.dtype(np.uint32), 1)


@instruction(None)
def noc_semaphore_wait(thread: Risc, address: Word, value: Word, or_more: Word) -> Steps:
    core = thread.core
    require_word(core, address, writing=False)

    core.signals.words[address].awaited = True

    def reached() -> bool:
        now = core.l1.word(address)
        return now == value or (bool(or_more) and value < now != core.l1.POISON)

    need = f"to reach {value}" if or_more else f"to be {value}"
    yield from core.signals.changed.hold(thread, reached, lambda: word_need(thread, address, need))
    thread.tick()
    core.signals.observe(thread, address, core.l1.word(address) - value)
    thread.launch.races.waits.add(thread.call.site)
    thread.read(address, ONE_WORD)


@instruction(None)
def semaphore_add(thread: Risc, address: Word, amount: Word) -> None:
    count(thread, thread.engine, thread.core, address, amount)
    thread.core.signals.arrive(address, Arrival(thread.event(), amount))


def count(thread: Risc, engine: Engine, core: Core, address: int, amount: int) -> None:
    """Additions commute with each other but not with a store. That is how reads behave, so each counts as one."""
    require_word(core, address, writing=True)
    thread.launch.races.counts.add(thread.call.site)
    word, origins = thread.launch.memory.read(engine, thread.call.site, core.l1.window, address, ONE_WORD)
    if origins is not None:
        message = f"{thread.call.name} counts in L1 {address:#x} of {core.name}, which nothing has set"
        fix = "create the semaphore on that core too, and pass its address: get_semaphore(id), not the id."
        raise Fault(rules.SEMAPHORE_UNDECLARED, message, fix, address=address)
    word[0] = (int(word[0]) + amount) % (1 << 32)


def require_word(core: Core, address: int, *, writing: bool) -> None:
    if address % WORD:
        message = f"a semaphore at L1 {address:#x} is not aligned to {WORD} bytes"
        raise Fault(rules.MISALIGNED, message, "pass its address, get_semaphore(id), not its id.", address=address)
    core.l1.require_inside(address, WORD, writing=writing)
