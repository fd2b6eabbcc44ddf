"""The edits that `fix=True` tries for flags and barriers. Each is spelled as the kernel's own calls are."""

from chipless.ascend.chips import CoreKind, Pipe
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import Event, event_arguments, message_for
from chipless.report.cures import Cure, Insertion, Like, Order, Quote, Where, inserting
from chipless.toolchain.lines import Site


def flag_call(verb: str, event: Event, core: Core) -> str:
    """`verb` is "set" or "wait"."""
    source, target, number = event
    if core.buffers.used:
        return f"AscendC::{verb.title()}Flag<AscendC::HardEvent::{source.name}_{target.name}>(EVENT_ID{number});"
    return f"{verb}_flag{event_arguments(event)};"


def barrier(pipe: str, core: Core, before: Site) -> list[Cure]:
    call = f"AscendC::PipeBarrier<PIPE_{pipe}>();" if core.buffers.used else f"pipe_barrier(PIPE_{pipe});"
    return [(Insertion(call, Where.BEFORE, before.own_lines, order=Order.OF_THE_PROGRAM),)]


def flag_pair(event: Event | None, core: Core, before: Site, after: Site) -> list[Cure]:
    """With no free event, or none that AscendC has a name for, every pipe must wait."""
    if not event:
        return barrier(Pipe.ALL.name, core, before)
    pair = f"{flag_call('set', event, core)}\n{flag_call('wait', event, core)}"
    flags = Insertion(pair, Where.BEFORE, before.own_lines, apart_from=after.own_lines, order=Order.OF_THE_PROGRAM)
    return [(flags,), *barrier(Pipe.ALL.name, core, before)]


def counterpart(verb: str, event: Event, core: Core, other: Site, at: Site, *wheres: Where) -> list[Cure]:
    """A set for the wait that is at `other`, or a wait for its set. That call's arguments may be variables."""
    theirs = "wait" if verb == "set" else "set"
    like = Like(f"{theirs}_flag|{theirs.title()}Flag", other.own_lines, swap=(theirs, verb))
    call = Insertion("{prefix}{name}{template}({args});", Where.BEFORE, at.own_lines, like)
    call = call._replace(otherwise=flag_call(verb, event, core))
    # A set that is issued after its wait would put later work first.
    return [
        (call._replace(where=where, order=Order.UNKNOWN if where is Where.BLOCK_END else Order.OF_THE_PROGRAM),)
        for where in wheres
    ]


def signal_call(pipe: str, mode: int, flag: int, core: Core) -> str:
    if core.buffers.used:
        return f"AscendC::CrossCoreSetFlag<{mode}, PIPE_{pipe}>({flag});"
    return f"ffts_cross_core_sync(PIPE_{pipe}, {message_for(mode, flag):#x});"


def signal_wait(flag: int, core: Core) -> str:
    return f"AscendC::CrossCoreWaitFlag({flag});" if core.buffers.used else f"wait_flag_dev({flag});"


def signal_for(wait: Site, flag: int, pipe: str, mode: int, core: Core, where: Where, at: Site) -> list[Cure]:
    """It names the flag as the wait does, where it can."""
    code, name = f"ffts_cross_core_sync(PIPE_{pipe}, 1 | ({mode} << 4) | ({{0}} << 8));", "wait_flag_dev"
    if core.buffers.used:
        code, name = f"{{prefix}}CrossCoreSetFlag<{mode}, PIPE_{pipe}>({{0}});", "CrossCoreWaitFlag"
    files = {line.file for line in wait.own_lines}
    lines = tuple(line for line in at.own_lines if line.file in files) or at.own_lines
    otherwise = signal_call(pipe, mode, flag, core)
    return [(Insertion(code, where, lines, Like(name, wait.own_lines), otherwise=otherwise),)]


def last_waits(flag: int, count: int, core: Core, within: Site) -> list[Cure]:
    """For the signals that are left when the kernel ends. Only that kind of core may wait."""
    waits, at = [signal_wait(flag, core)] * count, within.own_lines
    if not core.geometry.mixed:
        return inserting("\n".join(waits), at, Where.KERNEL_END)
    short, macro = ("AIC", "CUBE") if core.kind is CoreKind.CUBE else ("AIV", "VEC")
    tested = "\n".join([f"if ASCEND_IS_{short} {{{{", *(f"    {each}" for each in waits), "}}"])
    return [
        *inserting(tested, at, Where.KERNEL_END, quotes=(Quote(r"\bASCEND_IS_AI[CV]\b"),)),
        *inserting("\n".join([f"#if defined(__DAV_C220_{macro}__)", *waits, "#endif"]), at, Where.KERNEL_END),
    ]
