"""The protocol of circular buffers."""

from chipless.machine.faults import Fault
from chipless.machine.scheduler import Steps
from chipless.report.cures import Cure, Insertion, Like, Order, Where
from chipless.report.text import counted
from chipless.tensix import rules
from chipless.tensix.chips import Role
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned
from chipless.tensix.model.circular_buffers import Counter, Ring
from chipless.tensix.model.recording import larger
from chipless.tensix.model.risc import POLLS, Risc
from chipless.tensix.model.threads import Need
from chipless.tensix.model.waits import Eventually
from chipless.toolchain.lines import Site


@instruction(POLLS)
@planned
def ring_layout(thread: Risc, index: Word, field: Word) -> int:
    ring = thread.core.ring(index)
    return (ring.address, ring.page_size, ring.pages)[field]


@instruction(None)
@planned
def cb_reserve_back(thread: Risc, index: Word, pages: Word) -> Steps:
    ring = _sized(thread, index, pages)
    ring.pushes.role, total = thread.role, ring.pushes.total + pages
    ring.reserved = larger(ring.reserved, total)
    yield from ring.pops.wait(thread, total - ring.pages, lambda: _room(ring, pages))


@instruction(None)
@planned
def cb_wait_front(thread: Risc, index: Word, pages: Word) -> Steps:
    ring = _sized(thread, index, pages)
    ring.pops.role = thread.role
    yield from ring.pushes.wait(thread, ring.front(thread) + pages, lambda: _supply(ring, pages))


@instruction(None)
@planned
def cb_push_back(thread: Risc, index: Word, pages: Word, pointer: Offset) -> None:
    ring = _sized(thread, index, pages)
    _require_contiguous(thread, ring, pages, pointer)
    total = ring.pushes.total + pages
    if total > ring.reserved:
        fix = f"call cb_reserve_back({index}, {pages}) before filling these pages."
        what = f"{thread.role} pushes {counted(pages, 'page')} to {ring.name} without reserving as many"
        cures = _counterpart("reserve_back", "push_back", thread.call.site, Where.EARLIER)
        # A compute kernel may work in place. DST then orders each pack after the read, and a race is found if not.
        in_place = (thread.role, ring.pops.role) == (Role.PACK, Role.UNPACK) and ring.pops.total >= total - ring.pages
        if not (in_place or ring.pops.is_known(total - ring.pages)):
            ring.misused = True
            thread.withdraw(rules.CB_UNRESERVED)
            thread.warn(
                Fault(rules.CB_NO_RESERVE, f"{what}, so it can overwrite pages that are still in use", fix, cures=cures)
            )
        elif not (ring.backed or ring.misused):
            thread.warn(Fault(rules.CB_UNRESERVED, what, fix, cures=cures))
    ring.pushes.count(thread, pages)
    ring.pops.forget(total - ring.pages)


@instruction(None)
@planned
def cb_pop_front(thread: Risc, index: Word, pages: Word, pointer: Offset) -> None:
    ring = _sized(thread, index, pages)
    _require_contiguous(thread, ring, pages, pointer)
    total = ring.front(thread) + pages
    # A tensor's shard is there from the start, and kernels step through it with pops alone.
    if pages and not (ring.pushes.is_known(total) or (ring.backed and not ring.pushes.role)):
        ring.misused = True
        message = f"{thread.role} pops {counted(pages, 'page')} from {ring.name} without waiting for as many"
        fix = f"call cb_wait_front({index}, {pages}) before using these pages. Waits do not add up."
        cures = _counterpart("wait_front", "pop_front", thread.call.site, Where.EARLIER)
        thread.warn(Fault(rules.CB_NO_WAIT, message, fix, cures=cures))
    ring.pops.count(thread, pages)
    if thread.role is Role.UNPACK:
        ring.popped_by_unpack = total
        ring.pushes.forget(total)
    else:  # Unpack may yet wait for the same pages.
        ring.pushes.forget(total - ring.pages)


@instruction(POLLS)
def cb_pages_reservable_at_back(thread: Risc, index: Word, pages: Word) -> Eventually[int]:
    ring = thread.core.ring(index)
    thread.cached.clear()
    yield from thread.poll((ring, "room"), lambda: _room(ring, pages))
    if free := ring.pops.total >= ring.pushes.total + pages - ring.pages:
        yield from cb_reserve_back(thread, index, pages)
    return free


@instruction(POLLS)
def cb_pages_available_at_front(thread: Risc, index: Word, pages: Word) -> Eventually[int]:
    ring = thread.core.ring(index)
    thread.cached.clear()
    yield from thread.poll((ring, "supply"), lambda: _supply(ring, pages))
    if available := ring.pushes.total >= ring.front(thread) + pages:
        yield from cb_wait_front(thread, index, pages)
    return available


def _counterpart(call: str, other: str, site: Site, *wheres: Where, order: Order = Order.UNKNOWN) -> list[Cure]:
    """A call with the arguments of the other one, which is at this site. That may be a helper with a like name."""
    word, other_word = (name.partition("_")[0] for name in (call, other))
    direct = Insertion("{prefix}" + call + "({args});", Where.IDLE_TWIN, site.own_lines, Like(other), order=order)
    direct = direct._replace(landmark=rf"\breturn\b|{call}")
    like = Like(rf"(?<!regs_){other_word}", swap=(other_word, word))
    helper = direct._replace(code="{prefix}{name}{template}({args});", like=like)
    elsewhere = (each._replace(where=where) for each in (helper, direct) for where in wheres)
    return [(each,) for each in (direct._replace(at=site.own_lines[:1]), *elsewhere)]


def _closing(call: str, opening: str, awaited: Counter) -> list[Cure]:
    """If it is missing after an earlier wait, every later use is a page behind. Then the last wait is not the place."""
    sites = [each for each in dict.fromkeys((awaited.left_open, awaited.asked_at)) if each]
    order = Order.GUESSED if sites[1:] else Order.UNKNOWN
    wheres = Where.BLOCK_END, Where.NEXT, Where.LATER
    each_site = [_counterpart(call, opening, site, *wheres, order=order) for site in sites]
    return [cure for turn in zip(*each_site, strict=True) for cure in turn]


def _sized(thread: Risc, index: int, pages: int) -> Ring:
    ring = thread.core.ring(index)
    if pages > ring.pages:
        message = f"{thread.call.name} names {pages} pages, but {ring.name} has only {ring.pages}"
        fix = f"declare it with pages={pages} or a multiple, or work in smaller blocks."
        raise Fault(rules.CB_CAPACITY, message, fix, cause=("capacity", index))
    return ring


def _require_contiguous(thread: Risc, ring: Ring, pages: int, pointer: int) -> None:
    if pointer + pages * ring.page_size > ring.limit > pointer >= ring.address:
        for overrun in thread.core.rings_at(ring.limit, pointer + pages * ring.page_size - ring.limit):
            overrun.misused = True
        first = (pointer - ring.address) // ring.page_size
        message = f"{thread.call.name} of {pages} pages starts at page {first} of {ring.name}, which has {ring.pages}"
        fix = f"make its size a multiple of {pages} pages, so that no call crosses the end."
        raise Fault(rules.CB_WRAP, message, fix, cause=("wrap", ring.index))


def _supply(ring: Ring, pages: int) -> Need:
    pushes, held = ring.pushes, ring.pushes.total - ring.pops.total
    what = f"{counted(pages, 'page')} in {ring.name}, which holds {held} after {pushes.total} pushed"
    clues = pushes.locate_latest("pushed")
    fix = f"push as many pages to {ring.name} as are waited for. Check the index, and both loops' counts."
    cures = _closing("push_back", "reserve_back", ring.pops) if ring.reserved > pushes.total else []
    return Need(what, pushes.thread, fix, clues, rank=2, cures=cures)


def _room(ring: Ring, pages: int) -> Need:
    pops, free = ring.pops, ring.pages - ring.pushes.total + ring.pops.total
    what = f"room for {counted(pages, 'page')} in {ring.name}, which has {free} free after {pops.total} popped"
    clues = pops.locate_latest("popped")
    fix = f"pop every page that is pushed to {ring.name}."
    cures = _closing("pop_front", "wait_front", ring.pushes) if ring.pushes.granted > pops.total else []
    # More pages would only hide a missing pop, unless the consumer is stuck before it has had these.
    consumer = pops.thread
    if (consumer is None or not consumer.ended) and ring.pushes.granted <= pops.total:
        fix = f"give {ring.name} more pages if its consumer must wait for something else first.\nOtherwise {fix}"
    elif site := ring.pushes.asked_twice:
        fix = f"call cb_pop_front({ring.index}, n) after using the pages that {site.place} waits for again and again."
        return Need(what, consumer, fix, clues, is_cause=True, cures=cures)
    return Need(what, pops.thread, fix, clues, rank=3, cures=cures)
