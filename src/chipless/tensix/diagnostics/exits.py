"""What threads leave outstanding when they end."""

from collections.abc import Iterable, Set

from chipless.machine.faults import Fault
from chipless.machine.log import FindingLog, locate
from chipless.report.cures import Cure, Where, inserting
from chipless.tensix import rules
from chipless.tensix.chips import Role
from chipless.tensix.instructions.dst import releasing
from chipless.tensix.model.card import Card
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.signals import Arriving, has_landed
from chipless.tensix.model.transfers import UNTAGGED, Stage, TransferQueue

_NOUNS = {Stage.READ: "a read", Stage.FETCH: "a write", Stage.INCREMENT: "an increment"}


def report_unfinished(card: Card, threads: Iterable[Risc], raced: Set[str]) -> None:
    with_transfers = {queue.thread for queue in card.queues.values()}
    for thread in threads:
        if thread in with_transfers:
            _report_transfers(thread, card.log, raced)
        if thread.role is Role.MATH and (committed := thread.core.registers.committed).total > committed.taken:
            unit = thread.core.coprocessor
            fault = Fault(
                rules.DST_UNRELEASED,
                "the kernel ends with DST committed and not released",
                "follow each tile_regs_commit with tile_regs_wait and tile_regs_release.",
                note="committed here",
                cures=releasing(unit),
            )
            thread.warn(fault, unit.sections[committed.taken % len(unit.sections)].committed)


def _report_transfers(thread: Risc, log: FindingLog, raced: Set[str]) -> None:
    for queue in thread.noc.transfers.queues.values():
        if raced and queue.call.site.place in raced:
            continue
        if queue.pending:
            _report_transfer(thread, queue, log)
        elif queue.route.stage is Stage.INCREMENT and queue.awaited < queue.times.get(UNTAGGED, 0):
            message = f"the {thread.role} ends with an increment that has arrived, but may not be acknowledged"
            fix = f"add {queue.wait_call(Stage.INCREMENT)} before the kernel ends."
            cures = _at_the_end(queue, Stage.INCREMENT)
            thread.warn(Fault(rules.UNACKNOWLEDGED, message, fix, note="issued here", cures=cures), queue.call.site)
    for opened in thread.noc.transfers.links.values():
        fix = "send the last multicast of the series with linked=false."
        message = f"the {thread.role} ends while a linked multicast still holds its path"
        thread.warn(Fault(rules.OPEN_LINK, message, fix, note="issued here"), opened.site)


def _report_transfer(thread: Risc, queue: TransferQueue, log: FindingLog) -> None:
    stage, engine = queue.route.stage, queue.engine
    if stage is not Stage.LAND:
        rule, message = rules.IN_FLIGHT, f"the {thread.role} ends with {_NOUNS[stage]} still in flight"
    else:
        rule, message = rules.UNACKNOWLEDGED, f"the {thread.role} ends with a write that may not have landed"
        unsent = thread.noc.transfers.queues[queue.route._replace(stage=Stage.FETCH)].pending
        # Those two findings ask for the same barrier.
        if unsent or log.has(rules.ASSUMED_ORDER, queue.call.site.place) or _answered(queue):
            return
    also = []
    if barrier := thread.noc.transfers.barrier_since_transfer:
        also = [locate(thread.engine, barrier.site, f"{barrier.name} does not wait for it")]
    awaited = Stage.LAND if stage is Stage.FETCH and not queue.tag.posted else stage
    fix = f"add {queue.wait_call(awaited)} before the kernel ends."
    Fault(rule, message, fix, note="issued here", also=also, cures=_at_the_end(queue, awaited)).report(
        log, engine, queue.call.site
    )


def _at_the_end(queue: TransferQueue, stage: Stage) -> list[Cure]:
    return inserting(queue.wait_call(stage), queue.call.site.own_lines, Where.KERNEL_END, Where.AFTER)


def _answered(queue: TransferQueue) -> bool:
    engine, place = queue.engine, queue.destination
    return bool(place) and any(has_landed(place, engine.id, engine.time, engine, way) for way in Arriving)
