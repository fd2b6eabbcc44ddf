"""The words of a finding about a race, and the flags that would order it."""

from typing import cast

from chipless.ascend.chips import CROSS_CORE_FLAGS, EVENT_IDS, CoreKind, Pipe
from chipless.ascend.diagnostics import cures
from chipless.ascend.model.clues import Events
from chipless.ascend.model.core import Core
from chipless.ascend.model.faults import BLOCK_INDEX_FIX, block_index_clue
from chipless.ascend.model.flags import BOTH_VECTORS, CUBE_AND_VECTORS, event_arguments, message_for
from chipless.machine.log import Story, locate
from chipless.machine.memory import Access, Race
from chipless.report.cures import Cure, Insertion, Order, Where, inserting
from chipless.report.findings import Location

_SUMS = (
    "If each core adds to the same elements, a barrier is no cure. Copy them out after SetAtomicAdd or set_atomic_add."
)


def core_of(access: Access) -> Core:
    return cast(Core, access.engine.core)


def on_one_pipe(race: Race) -> Story:
    pipe = race.second.engine.name
    fix = f"add pipe_barrier(PIPE_{pipe}); just before {race.second.site.place}"
    if pipe == Pipe.V.name:
        fix += ", and between any other dependent vector operations.\nIf your build inserts them, pass auto_sync=True"
    edits = cures.barrier(pipe, core_of(race.second), race.second.site)
    return Story(_clash(race, pipe, f"an earlier instruction on {pipe}"), both_accesses(race), fix + ".", edits)


def left_to_compiler(race: Race) -> Story:
    first, second = race.first.engine.name, race.second.engine.name
    message = f"only the compiler's automatic synchronisation orders {second} after {first} here, and it was assumed on"
    fix = "if the real build passes --cce-auto-sync=off, load the kernel with auto_sync=False. If not, pass True."
    return Story(message, both_accesses(race), fix)


def between_pipes(race: Race, events_used: Events) -> Story:
    source, target = Pipe[race.first.engine.name], Pipe[race.second.engine.name]
    free = (number for number in range(EVENT_IDS) if (source, target, number) not in events_used)
    number = next(free, None)
    if number is None:
        statements = "pipe_barrier(PIPE_ALL);"
    else:
        arguments = event_arguments((source, target, number))
        statements = f"set_flag{arguments}; wait_flag{arguments};"
    fix = f"add {statements} just before {race.second.site.place}."
    earlier, later = race.first.site.own_lines[:1], race.second.site.own_lines[:1]
    if earlier == later:
        fix += "\nIf both accesses come from one call on that line, the flag belongs inside that call."
    edits = cures.flag_pair(
        None if number is None else (source, target, number), core_of(race.second), race.second.site, race.first.site
    )
    return Story(_clash(race, target.name, source.name), both_accesses(race), fix, edits)


def between_cores(race: Race, events_used: Events, *, lapped: bool) -> Story:
    first, second = race.first, race.second
    cores = core_of(first), core_of(second)
    message = _clash(race, cores[1].name, cores[0].name)
    locations = both_accesses(race, with_cores=True)
    if cores[0].block == cores[1].block:
        return Story(
            message, locations, _signal_fix(race, events_used, lapped), _signal_cures(race, events_used, lapped)
        )
    if cores[0].kind is not cores[1].kind and (clue := block_index_clue(cores[0]) or block_index_clue(cores[1])):
        return Story(message, locations + clue, BLOCK_INDEX_FIX)
    index, barrier = "get_block_idx()", "ffts_cross_core_sync in mode 0, then wait_flag_dev,"
    if cores[0].tensors.used and cores[0].kind is cores[1].kind is CoreKind.VECTOR:
        index, barrier = "GetBlockIdx()", "SyncAll()"
    fix = (
        f"give each block its own part of {race.window.name}, by {index}. If they must share it, put a\n"
        f"barrier between the accesses: {barrier} on every core.\n{_SUMS}"
    )
    if barrier != "SyncAll()" or first.wrote == second.wrote:
        return Story(message, locations, fix)
    accesses = sorted((first, second), key=lambda each: each.wrote)
    edits = [inserting("AscendC::SyncAll();", each.site.own_lines, Where.BEFORE_FOR_ALL)[0] for each in accesses]
    return Story(message, locations, fix, edits)


def _free_flag(events_used: Events) -> int:
    return next((number for number in range(CROSS_CORE_FLAGS) if number not in events_used), 0)


def _signal_cures(race: Race, events_used: Events, lapped: bool) -> list[Cure]:
    """Between a cube and its vector cores. Back-pressure makes the writer wait at the end of each turn."""
    first, second, flag = race.first, race.second, _free_flag(events_used)
    if core_of(first).kind is core_of(second).kind or first.wrote == second.wrote:
        return []

    def order(before: Access, after: Access, where: Where, how: Order) -> Cure:
        signal = cures.signal_call(before.engine.name, CUBE_AND_VECTORS, flag, core_of(before))
        wait = Insertion(cures.signal_wait(flag, core_of(after)), where, after.site.own_lines, order=how)
        return Insertion(signal, Where.AFTER, before.site.own_lines), wait

    write, read = (first, second) if first.wrote else (second, first)
    if not (lapped or read.engine.clock[write.engine.id] > 0):
        return [order(write, read, Where.BEFORE, Order.UNKNOWN)]
    # The reader has had signals, so it may be meant to see this write or the one before.
    return [order(read, write, Where.BLOCK_END, Order.GUESSED), order(write, read, Where.BEFORE, Order.GUESSED)]


def _signal_fix(race: Race, events_used: Events, lapped: bool) -> str:
    first, second = race.first, race.second
    flag = _free_flag(events_used)
    if core_of(first).kind is core_of(second).kind:
        signal = f"ffts_cross_core_sync(PIPE_{first.engine.name}, {message_for(BOTH_VECTORS, flag):#x})"
        return (
            f"give each vector core its own part of {race.window.name}, by get_subblockid(). To share it,\n"
            f"have both run {signal}; wait_flag_dev({flag}); between the accesses.\n{_SUMS}"
        )

    def order(before: Access, after: Access) -> str:
        signal = f"ffts_cross_core_sync(PIPE_{before.engine.name}, {message_for(CUBE_AND_VECTORS, flag):#x});"
        return f"{signal} after {before.site.place}, and wait_flag_dev({flag}); before {after.site.place}"

    if first.wrote and second.wrote:
        return f"order the two writes: add {order(first, second)}."
    write, read = (first, second) if first.wrote else (second, first)
    options = [
        f"the read is meant to see this write, add\n  {order(write, read)}.",
        f"the write reuses the buffer too early, add back-pressure:\n  {order(read, write)},\n"
        "  waiting from the first reuse on, and for the remaining signals before the kernel ends.",
    ]
    return "if {}\nIf {}".format(*(reversed(options) if lapped else options))


def _clash(race: Race, later: str, earlier: str) -> str:
    action = "overwrites" if race.second.wrote else "reads"
    pending = "writing" if race.first.wrote else "reading"
    return f"{later} {action} {race.window.name} {race.address:#x} while {earlier} may still be {pending} it"


def both_accesses(race: Race, *, with_cores: bool = False) -> list[Location]:
    def describe(access: Access, verbs: tuple[str, str]) -> Location:
        who = access.engine.name + f" of {access.engine.core.name}" * with_cores
        return locate(access.engine, access.site, f"{who} {verbs[access.wrote]} here", race.address)

    return [describe(race.second, ("reads", "writes")), describe(race.first, ("read it", "wrote it"))]
