"""Flags that a core leaves set when it ends, or sets twice."""

from chipless.ascend import rules
from chipless.ascend.diagnostics import cures
from chipless.ascend.diagnostics.races import Races
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import event_arguments, report_left_set, wait_fix
from chipless.ascend.model.library import Library
from chipless.machine.faults import Fault
from chipless.machine.log import FindingLog, locate
from chipless.report.cures import Removal, Where

_MOST_LAST_WAITS = 4


def report_unbalanced(core: Core, log: FindingLog, races: Races, library: Library) -> None:
    for flag in (each for each in core.flags.between_pipes if not each.is_balanced):
        if flag.tokens and (site := flag.tokens[-1].site) and log.has(rules.QUEUE_LEFT, site.place):
            continue
        if flag.tokens:
            wait = f"wait_flag{event_arguments(flag.event)};"
            fix = f"add {wait} before the kernel ends, or drop a set."
            if len(flag.tokens) > 1:
                fix = f"run {wait} once for each set. A set in a loop needs its wait in that loop."
            places = (
                (Where.KERNEL_END, Where.AFTER_LOOP, Where.AFTER)
                if len(flag.tokens) == 1
                else (Where.AFTER, Where.EARLIER)
            )
            last = flag.tokens[-1].site
            edits = cures.counterpart("wait", flag.event, core, last, last, *places) if last else []
            if flag.set_twice and flag.taken:  # Each later wait has taken the set before its own.
                first, second = flag.set_twice
                edits = [
                    *cures.counterpart("wait", flag.event, core, first, first, Where.AFTER),
                    *cures.counterpart("wait", flag.event, core, second, second, Where.BEFORE),
                    *edits,
                ]
            races.left_set(core, flag, wait, report_left_set(log, flag.name, flag.tokens, fix, edits))
        elif flag.set_twice:
            earlier, later = flag.set_twice
            message = f"{flag.name} is issued again before the first is waited for"
            also = [locate(core.scalar, earlier, "first set here")]
            fix = "wait for the flag before setting it again, or use another event ID."
            Fault(rules.FLAG_SET_TWICE, message, fix, note="set again here", also=also).report(log, core.scalar, later)
    for counter in core.flags.from_cores.values():
        if counter.tokens and not ((site := counter.tokens[-1].site) and library.signals_unheard(site)):
            wait, fix = f"wait_flag_dev({counter.number});", wait_fix(counter.number)
            edits, count = [], len(counter.tokens)
            if site and not counter.taken:
                edits.append((Removal(site.own_lines),))
            elif site and count <= _MOST_LAST_WAITS:
                edits = cures.last_waits(counter.number, count, core, site)
            races.left_set(core, counter, wait, report_left_set(log, counter.name, counter.tokens, fix, edits))
