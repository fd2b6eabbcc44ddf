"""Reads, writes and increments over the NoC, and the barriers for them."""

import contextlib
from collections.abc import Iterator

from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous
from chipless.machine.log import locate
from chipless.machine.scalars import BYTE
from chipless.tensix import rules
from chipless.tensix.chips import DRAM_WRITE_ALIGNMENT, L1_ALIGNMENT, WORD
from chipless.tensix.instructions import over_reads, semaphores
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned, unsupported
from chipless.tensix.model.core import Core
from chipless.tensix.model.noc import Place, in_l1, local_address
from chipless.tensix.model.recording import word_of
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.signals import Signal
from chipless.tensix.model.transfers import UNTAGGED, Stage, Tag

# A write of no more than this may be a flag.
_LONGEST_FLAG = L1_ALIGNMENT


@instruction(None)
@planned
def noc_async_read(thread: Risc, noc: Word, source: Offset, address: Offset, size: Word, transaction: Word) -> None:
    if _is_empty(thread, size):
        return
    far, inside = over_reads.source_of(thread, source, size)
    near = in_l1(thread.core, address, size, writing=True)
    _check_alignment(thread, address, source, L1_ALIGNMENT if far.core else thread.core.chip.dram_alignment)
    layout = contiguous(BYTE, size)
    _check_link(thread, noc)
    queue = thread.noc.transfers.issue(Stage.READ, noc, transaction, Tag(transaction=transaction))
    words = thread.core.signals.expect(address, size, signalling=False)
    data = thread.noc.read(queue.engine, far, contiguous(BYTE, inside))
    thread.noc.write(queue.engine, near, layout, over_reads.padded(thread, data, size))
    thread.core.signals.arrive(thread, words, Signal(covered=queue.engine_address))
    thread.core.signals.wake()


@instruction(None)
@planned
def noc_async_write(
    thread: Risc, noc: Word, channel: Word, address: Offset, target: Offset, size: Word, posted: Word, transaction: Word
) -> None:
    if _is_empty(thread, size):
        return
    far = thread.noc.unicast(target, size, writing=True)
    _check_alignment(thread, address, target, L1_ALIGNMENT if far.core else DRAM_WRITE_ALIGNMENT)
    _check_link(thread, noc)
    tag = Tag(bool(posted), transaction)
    _write(thread, noc, channel, _fetch(thread, noc, channel, address, size, tag), far, tag)


@instruction(None)
@planned
def noc_async_write_multicast(
    thread: Risc, noc: Word, channel: Word, address: Offset, target: Offset, size: Word,
    receivers: Word, loopback: Word, linked: Word,
) -> None:  # fmt: skip
    if _is_empty(thread, size):
        return
    cores = thread.noc.multicast(noc, target, receivers, loopback=bool(loopback))
    _check_alignment(thread, address, target, L1_ALIGNMENT)
    there = local_address(target)
    for core in cores:
        core.l1.require_inside(there, size, writing=True)
    data = _fetch(thread, noc, channel, address, size)
    with _landing(thread, noc, channel, cores, there, size, UNTAGGED) as engine:
        # A loopback onto its own source changes nothing there.
        changed = [core for core in cores if core is not thread.core or there != address]
        thread.accesses.multicast(engine, changed, there, data)
    thread.sites.multicasts.add(thread.call.site)
    thread.noc.transfers.links.pop(noc, None)
    if linked:
        thread.noc.transfers.links[noc] = thread.mark()


@instruction(None)
@planned
def noc_inline_dw_write(thread: Risc, noc: Word, channel: Word, target: Offset, value: Offset, posted: Word) -> None:
    core, address = _word_in_l1(thread, target)
    semaphores.require_word(core, address, writing=True)
    _check_link(thread, noc)
    thread.noc.transfers.issue(Stage.FETCH, noc, channel, tag := Tag(bool(posted)))
    _write(thread, noc, channel, Data(word_of(value).view(BYTE)), Place(core.l1.window, address, core), tag)


@instruction(None)
@planned
def noc_semaphore_inc(thread: Risc, noc: Word, channel: Word, target: Offset, amount: Offset, posted: Word) -> None:
    core, address = _word_in_l1(thread, target)
    _check_link(thread, noc)
    _increment(thread, noc, channel, [core], address, amount, Tag(bool(posted)))


@instruction(None)
def noc_semaphore_inc_multicast(
    thread: Risc, noc: Word, channel: Word, target: Word, amount: Word, receivers: Word
) -> None:
    cores = thread.noc.multicast(noc, target, receivers, loopback=False)
    _increment(thread, noc, channel, cores, local_address(target), amount)
    thread.noc.transfers.links.pop(noc, None)


@instruction(None)
@planned
def noc_async_read_barrier(thread: Risc, noc: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.READ)


@instruction(None)
@planned
def noc_async_read_barrier_with_trid(thread: Risc, noc: Word, transaction: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.READ, transaction=transaction)


@instruction(None)
@planned
def noc_async_writes_flushed(thread: Risc, noc: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.FETCH)


@instruction(None)
@planned
def noc_async_write_barrier(thread: Risc, noc: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.FETCH, Stage.LAND)


@instruction(None)
@planned
def noc_async_posted_writes_flushed(thread: Risc, noc: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.FETCH, posted=True)


@instruction(None)
@planned
def noc_async_write_flushed_with_trid(thread: Risc, noc: Word, transaction: Word) -> None:
    """The count that it watches is of writes of both kinds."""
    for posted in (False, True):
        thread.noc.transfers.wait(noc, Stage.FETCH, posted=posted, transaction=transaction)


@instruction(None)
@planned
def noc_async_write_barrier_with_trid(thread: Risc, noc: Word, transaction: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.FETCH, Stage.LAND, transaction=transaction)


@instruction(None)
@planned
def noc_async_atomic_barrier(thread: Risc, noc: Word) -> None:
    thread.noc.transfers.wait(noc, Stage.INCREMENT)


def _fetch(thread: Risc, noc: int, channel: int, address: int, size: int, tag: Tag = UNTAGGED) -> Data:
    near = in_l1(thread.core, address, size, writing=False)
    engine = thread.noc.transfers.issue(Stage.FETCH, noc, channel, tag).engine
    return thread.noc.read(engine, near, contiguous(BYTE, size))


def _write(thread: Risc, noc: int, channel: int, data: Data, place: Place, tag: Tag) -> None:
    size = data.values.size
    with _landing(thread, noc, channel, [place.core] if place.core else [], place.address, size, tag) as engine:
        thread.noc.write(engine, place, contiguous(BYTE, size), data)


@contextlib.contextmanager
def _landing(
    thread: Risc, noc: int, channel: int, cores: list[Core], address: int, size: int, tag: Tag
) -> Iterator[Engine]:
    """Around a write to these cores, or with none to DRAM. It gives the engine that makes the write."""
    queue = thread.noc.transfers.issue(Stage.LAND, noc, channel, tag)
    queue.destination = cores[-1].signals.place if cores else 0
    if is_flag := WORD <= size <= _LONGEST_FLAG and bool(cores):
        thread.sites.signals.add(thread.call.site)
    expected = [core.signals.expect(address, size, signalling=is_flag) for core in cores]
    yield queue.engine
    for core, words in zip(cores, expected, strict=True):
        if words:
            core.signals.arrive(thread, words, _behind_writes(thread, noc, channel), address + size)
        if len(words) * WORD < size:
            core.signals.wake()


def _increment(
    thread: Risc, noc: int, channel: int, cores: list[Core], address: int, amount: int, tag: Tag = UNTAGGED
) -> None:
    engine = thread.noc.transfers.issue(Stage.INCREMENT, noc, channel, tag).engine
    for core in cores:
        semaphores.count(thread, core, address, engine, _behind_writes(thread, noc, channel, amount))


def _behind_writes(thread: Risc, noc: int, channel: int, added: int = 0) -> Signal:
    """Requests on one channel leave in order, so this one shows that the writes before it have read their sources."""
    transfers = thread.noc.transfers
    return Signal(
        transfers.engine_of(Stage.FETCH, noc, channel), transfers.engine_of(Stage.LAND, noc, channel), 0, added
    )


def _word_in_l1(thread: Risc, target: int) -> tuple[Core, int]:
    _, address, core = thread.noc.unicast(target, WORD, writing=True)
    if not core:
        raise unsupported(f"{thread.call.name} to DRAM")
    return core, address


def _check_link(thread: Risc, noc: int) -> None:
    if opened := thread.noc.transfers.links.pop(noc, None):
        message = f"{thread.call.name} is issued while a linked multicast still holds its path on NoC {noc}"
        fix = "first send the last multicast of the series with linked=false, or move this to the other NoC."
        also = [locate(thread.engine, opened.site, "this multicast is linked")]
        thread.warn(Fault(rules.OPEN_LINK, message, fix, also=also))


def _is_empty(thread: Risc, size: int) -> bool:
    if not size:
        fix = "skip the call, or check where its size comes from."
        thread.warn(Fault(rules.EMPTY_TRANSFER, f"{thread.call.name} moves 0 bytes", fix))
    return not size


def _check_alignment(thread: Risc, address: int, noc_address: int, alignment: int) -> None:
    if (address - noc_address) % alignment:
        far = local_address(noc_address)
        message = f"{thread.call.name} joins L1 {address:#x} and {far:#x}, which differ modulo {alignment}"
        fix = f"make both addresses multiples of {alignment}: pad the page size, or move the whole aligned range."
        thread.warn(Fault(rules.MISALIGNED, message, fix, address=address))
