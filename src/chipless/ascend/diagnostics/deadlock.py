"""Explains why nothing can move: each stuck wait, with those that nothing will ever answer first."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from chipless.ascend import rules
from chipless.ascend.chips import CoreKind, Pipe
from chipless.ascend.diagnostics import cures
from chipless.ascend.model.block import Block
from chipless.ascend.model.core import Core
from chipless.ascend.model.cross_core import CrossCore
from chipless.ascend.model.flags import ALL_OF_A_KIND, BOTH_VECTORS, CUBE_AND_VECTORS, CoreFlag, PipeFlag
from chipless.ascend.model.unit_flags import UnitSignal
from chipless.machine.log import FindingLog, Story, locate
from chipless.machine.memory import Access
from chipless.machine.scheduler import Wait
from chipless.report.cures import Cure, Where
from chipless.report.findings import Location
from chipless.toolchain.lines import Site


class _Stuck(NamedTuple):
    distance: int
    """How far this wait is from the cause: 0 when no signal was issued for it."""
    reason: str
    fix: str
    locations: list[Location]
    cures: Sequence[Cure] = ()


def report_deadlock(
    blocks: Iterable[Block], cross_core: CrossCore, log: FindingLog, last_stores: Callable[[], list[Access]]
) -> None:
    """`last_stores` gives each engine's latest write to each array."""
    stuck: dict[tuple[str, str], _Stuck] = {}
    waiting, unsent = [], dict[str, tuple[Block, Core, CoreFlag, Site]]()
    for block in blocks:
        for unit, task in zip(block.units, block.tasks, strict=True):
            core, waits = unit.core, [task.wait, *unit.waits()]
            sited = [(wait, wait.site) for wait in waits if wait and wait.site]
            waiting += [core] * bool(sited)
            # Of the waits in a cycle, the one issued first is the one that lacks its set.
            for wait, site in sorted(sited, key=lambda pair: pair[0].engine.time):
                stuck.setdefault((site.place, wait.engine.name), _explain(core, cross_core, wait, site))
                if isinstance(wait.signal, CoreFlag):
                    unsent.setdefault(site.place, (block, core, wait.signal, site))
    ranked = sorted(stuck.values(), key=lambda each: each.distance)
    edits = [cure for each in ranked[:2] if each.distance == ranked[0].distance for cure in each.cures]
    if unsent and not edits:
        stores = sorted(last_stores(), key=lambda each: -each.time)
        waits_in_turn = sorted(unsent.values(), key=lambda each: each[2].taken)
        tiers = (_signals(block, core, flag.number, site, stores) for block, core, flag, site in waits_in_turn)
        edits = [cure for tier in zip(*tiers, strict=True) for each in tier for cure in each]
    story = Story(ranked[0].reason, [at for each in ranked for at in each.locations], ranked[0].fix, edits)
    for core in waiting:
        log.add(rules.DEADLOCK, None, core.scalar, story.itself)


def _signals(block: Block, core: Core, flag: int, wait: Site, stores: list[Access]) -> list[list[Cure]]:
    """A sender goes on past its missing signal, so that may follow its last store or come near its own wait. Or else
    the waiting cores signal to each other.
    """

    def signal(mode: int, sender: Core, where: Where, at: Site, pipe: str = "") -> list[Cure]:
        storing = Pipe.FIX if sender.kind is CoreKind.CUBE else Pipe.MTE3
        return cures.signal_for(wait, flag, pipe or storing.name, mode, sender, where, at)

    after_store, near_wait, among_themselves = tiers = [list[Cure](), list[Cure](), list[Cure]()]
    others = [(unit.core, task.wait) for unit, task in zip(block.units, block.tasks, strict=True)]
    for sender, its_wait in [each for each in others if each[0].kind is not core.kind][:1]:
        for store in [each for each in stores if each.engine.core is sender][:1]:
            after_store += signal(CUBE_AND_VECTORS, sender, Where.AFTER, store.site, store.engine.name)
        if its_wait and its_wait.site:
            for where in (Where.BEFORE, Where.BEFORE_LOOP, Where.BLOCK_END):
                near_wait += signal(CUBE_AND_VECTORS, sender, where, its_wait.site)
    for mode in [ALL_OF_A_KIND, *[BOTH_VECTORS] * (core.geometry.mixed and core.kind is CoreKind.VECTOR)]:
        among_themselves += signal(mode, core, Where.BEFORE, wait)
    return tiers


def _explain(core: Core, cross_core: CrossCore, wait: Wait, site: Site) -> _Stuck:
    flag, who = wait.signal, f"{wait.engine.name} of {core.name}"
    sender = f"{flag.event[0].name} of {core.name}" if isinstance(flag, PipeFlag) else "another core"
    here = [replace(locate(wait.engine, site, f"{who} waits for {flag.name}"), waits_for=sender)]
    if isinstance(flag, CoreFlag):
        return _explain_cross_core(core, cross_core, flag, who, here)
    if isinstance(flag, UnitSignal):
        fix = "give unit flag 3 to the last mad into a tile, and to the one copy that takes the same tile out."
        return _Stuck(1, f"{who} waits for {flag.name}", fix, [replace(here[0], waits_for=core.name)])
    assert isinstance(flag, PipeFlag)
    source = flag.event[0].name
    # A flag that is set later, and has not yet let a wait pass, most likely lacks its first set.
    places = [Where.BEFORE_LOOP, Where.BEFORE] if flag.sets_issued and not flag.taken else [Where.BEFORE]
    places += [Where.BLOCK_END, Where.BEFORE_LOOP] if flag.taken else [Where.BEFORE_LOOP]
    edits = cures.counterpart("set", flag.event, core, site, site, *places, Where.KERNEL_START)
    if flag.last_set and flag.sets_issued > flag.taken:
        here.append(locate(core.scalar, flag.last_set, f"its set is queued behind {source}'s own wait"))
        fix = "the waits form a cycle. Move one set ahead of the wait that blocks its pipe, or seed it before the loop."
        return _Stuck(2, f"{who} waits for {flag.name}, which {source} never reaches", fix, here, edits)
    for other in core.flags.between_pipes:
        resembles = other.event[:2] in (flag.event[:2], flag.event[1::-1])
        if resembles and other.last_set and other.sets_issued > other.waits_issued:
            here.append(locate(core.scalar, other.last_set, "nothing waits for this similar flag"))
    fix = (
        f"issue {flag.name}; once for each wait, with the same pipes and event ID.\n"
        "A wait at the top of a loop needs one set before the loop."
    )
    issued = {0: "never issued", 1: "issued only once"}.get(flag.sets_issued, f"issued only {flag.sets_issued} times")
    return _Stuck(0, f"{who} waits for {flag.name}, which is {issued}", fix, here, edits)


def _explain_cross_core(core: Core, cross_core: CrossCore, flag: CoreFlag, who: str, here: list[Location]) -> _Stuck:
    geometry = core.geometry
    sent = cross_core.partly_sent(flag.number)
    if not sent:
        for other in core.flags.from_cores.values():
            if other.tokens and not other.taken and (stray := other.tokens[0]).site:
                here.append(locate(stray.sender, stray.site, f"this sends flag {other.number}, not yet waited for"))
        fix = f"send flag {flag.number} with ffts_cross_core_sync once for each wait, before the sender itself waits."
        return _Stuck(3, f"{who} waits for {flag.name}, which no core will send", fix, here)
    _, site, sender = sent[0]
    assert site is not None
    here.append(locate(sender, site, f"{sender.core.name} has sent it, but not every core of its group has"))
    fix = "send it from the whole group: a cube waits for both vector cores, and mode 0 for all blocks."
    if geometry.blocks > geometry.blocks_at_once and cross_core.gathers_all_blocks(flag.number):
        fix = (
            f"launch at most {geometry.blocks_at_once} blocks. The {geometry.chip.name} runs that many at once, "
            "and the rest start only when those end."
        )
    return _Stuck(1, f"{who} waits for {flag.name}, which only some of its senders have sent", fix, here)
