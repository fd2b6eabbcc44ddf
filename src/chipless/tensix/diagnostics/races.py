"""Two accesses that no clock orders: whether the NoC orders them after all, and if not, which call is missing."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import cast

from chipless.machine.clocks import Engine
from chipless.machine.log import Story, locate
from chipless.machine.memory import Access, Race
from chipless.machine.polling import UndoneWait
from chipless.report.cures import Cure, Move, Quote, Where, inserting
from chipless.report.findings import Location
from chipless.report.rules import Rule
from chipless.tensix import rules
from chipless.tensix.chips import COMPUTE_ROLES, L1_ALIGNMENT, MEMORY_MAP, UNICAST_CHANNEL, WORD
from chipless.tensix.diagnostics.handshakes import Handshakes
from chipless.tensix.model.card import Card
from chipless.tensix.model.circular_buffers import Ring
from chipless.tensix.model.core import Core
from chipless.tensix.model.signals import Arriving, has_landed, wanted
from chipless.tensix.model.threads import name_of
from chipless.tensix.model.transfers import Stage, TransferQueue
from chipless.toolchain.lines import Site

_UNAWAITED = {
    Stage.READ: rules.READ_NOT_AWAITED,
    Stage.FETCH: rules.SOURCE_OVERWRITTEN,
    Stage.LAND: rules.WRITE_NOT_LANDED,
}
RESET_FIX = (
    "a signal can be lost here. Reset each semaphore of the handshake in every round: after waiting for\n"
    "every signal of the round, and before telling anyone to send the next."
)
_LOCAL_COUNT_FIX = (
    "a semaphore's local up() and down() load the word and then store it, so a change in between is lost.\n"
    "Let one side alone change it, and have the other use wait_min. Or add only over the NoC, which is atomic."
)
_RING_FIX = (
    "fill pages between cb_reserve_back({index}, n) and cb_push_back, and use them between\n"
    "cb_wait_front({index}, n) and cb_pop_front, with an n that covers every page touched."
)
_EARLY_SIGNAL_FIX = (
    "if that signal announces this data, send it after the data. If the data is the next round's,\n"
    "have the sender wait until the receiver signals that it has room."
)
_EARLY_POLL_FIX = (
    "a volatile load waits for nothing by itself. Have the writer signal, and wait for that with\n"
    "noc_semaphore_wait or a circular buffer before this load."
)
_FLAG_INSIDE_FIX = (
    "the flag that was waited for is inside this write, and may land before the rest of it.\n"
    "Send the flag in a write of its own, after the data."
)
_MISSED_FIX = (
    "have the sender wait until the receiver signals that it has seen the value. If a count is meant\n"
    "to run ahead, wait with noc_semaphore_wait_min."
)
_HANDSHAKE_FIX = (
    "use semaphores: the receiver signals when the memory is free, and the sender signals after it\n"
    "has sent the data. If they are not meant to share it, check each core's offsets."
)


class Races:
    def __init__(self, card: Card) -> None:
        self._card, self._sites, self._handshakes = card, card.sites, Handshakes(card)
        self.places: set[str] = set()
        """The lines that were part of a race. Whatever they found unwritten has that cause."""
        self._early_polls: dict[tuple[Core, int, Engine], Race] = {}
        self._barriers: dict[tuple[Stage, str], Hashable] = {}
        self._in_rings: dict[tuple[Rule, Hashable], set[Ring]] = defaultdict(set)

    def judge(self, race: Race) -> bool:
        """Whether to go on as if the accesses were in order, and learn nothing from the one about the other."""
        first, second, window, *_ = race
        queue, other_queue = self._queue(first), self._queue(second)
        core, clock = self._card.cores_by_memory.get(window.history), second.engine.clock
        landing = queue is not None and queue.route.stage is Stage.LAND

        def has_seen(way: Arriving) -> bool:
            return bool(
                landing and core and has_landed(core.signals.place, first.engine.id, first.time, second.engine, way)
            )

        if has_seen(Arriving.BEHIND) or (core and self._is_signal(race, core)):
            return True
        if queue and queue is other_queue and first.wrote and second.wrote:
            fix = "put noc_async_read_barrier(); between them, or let them not overlap."
            cures = inserting(queue.wait_call(Stage.READ), second.site.own_lines, Where.BEFORE)
            self._log(rules.OVERLAPPING_READS, race, fix, cures=cures)
            return True
        if (landing and queue and other_queue and _follows(queue, other_queue, second)) or has_seen(Arriving.ADDED):
            return self._assume(race)
        if has_seen(Arriving.INSIDE):
            self._log(rules.ASSUMED_ORDER, race, _FLAG_INSIDE_FIX, cause=first.site.place)
            return True
        self.places.update((first.site.place, second.site.place))
        # Whoever knows that a transfer was issued lacks only its barrier.
        if queue and clock[queue.thread.engine.id] >= first.time and queue.route.stage in _UNAWAITED:
            self._report_unawaited(race, queue)
        else:
            fix, also, cures = self._missing_order(race)
            self._log(rules.RACE, race, fix, also, cures=cures)
        return False

    def report_signals(self) -> None:
        """Only at the end is it known whether a load was part of a spin, and whether a wait's value lasted."""
        for (core, address, engine), race in self._early_polls.items():
            view = core.signals.word(address).last_view(engine)
            if view and view.has_waited:
                continue
            # One look at a count or at a semaphore may be meant. Any other word is data unless the thread spins on it.
            is_count = self._sites.counts.has_any(race.first.site, race.second.site)
            if MEMORY_MAP.semaphore_at(address) is None and not is_count:
                self.places.update((race.first.site.place, race.second.site.place))
                self._log(rules.RACE, race, _EARLY_POLL_FIX)
            else:
                self._log(rules.UNORDERED_LOOK, race, _EARLY_POLL_FIX)
        for core in self._card.cores.values():
            for address, word in core.signals.words.items():
                for wait in word.undone_waits:
                    if wait.undone_by.site.place not in self.places:
                        self._report_missed(wait, MEMORY_MAP.word_name(address))

    def withdraw_symptoms(self) -> None:
        """Cores run the same mistake at different paces, so it may be plain on only some of them."""
        log = self._card.log
        for (rule, cause), rings in self._in_rings.items():
            if any(ring.misused for ring in rings):
                log.withdraw(rule, cause)
        for cause in log.causes(rules.CB_NO_RESERVE):
            log.withdraw(rules.CB_UNRESERVED, cause)

    def _is_signal(self, race: Race, core: Core) -> bool:
        """Whether one side waits for the other's write. The word's own history then says what it learns."""
        read, write = (race.second, race.first) if race.first.wrote else (race.first, race.second)
        is_signal = write.site in self._sites.signals or write.site in self._sites.counts
        address = race.address - race.address % WORD
        if read.site not in self._sites.waits:
            if read.site not in self._sites.polls:
                return False
            if is_signal or address in core.signals.flags:
                self._early_polls.setdefault((core, race.address, read.engine), race)
                return True
            if not self._may_be_awaited(race, core, read, address):
                return False
        if not is_signal:
            self._card.simulation.flags.add((core.logical, address))
        return True

    def _may_be_awaited(self, race: Race, core: Core, load: Access, address: int) -> bool:
        """Whether a volatile word is spun on already, or ends another's write. A second run then shows what it is."""
        write, beyond = race.first, address + L1_ALIGNMENT
        if (view := core.signals.word(address).last_view(load.engine)) and view.has_waited:
            return True
        queue = self._queue(write)
        if not queue or queue.route.stage is not Stage.LAND or load.engine.clock[queue.thread.engine.id] >= write.time:
            return False
        return beyond >= race.window.size or write not in self._card.memory.last_writes(race.window, beyond, 1)

    def _report_missed(self, wait: UndoneWait, name: str) -> None:
        thread, change, awaited = name_of(wait.event.engine), wait.undone_by, wanted(wait.value, or_more=wait.or_more)
        message = f"{thread} waits for {name} {awaited}, which it may be for too short a time to be seen"
        locations = [
            wait.event.locate(f"{thread} waits here"),
            change.locate(f"{name_of(change.engine)} moves it on here"),
        ]
        story = Story(message, locations, _MISSED_FIX)
        self._card.log.add(rules.MISSED_VALUE, wait.event.site.own_lines, wait.event.engine, story.itself)

    def _assume(self, race: Race) -> bool:
        fix = f"to be sure, add noc_async_write_barrier(); after {race.first.site.place}."
        cures = inserting("noc_async_write_barrier();", race.first.site.own_lines, Where.AFTER)
        self._log(rules.ASSUMED_ORDER, race, fix, cause=race.first.site.place, cures=cures)
        return True

    def _report_unawaited(self, race: Race, queue: TransferQueue) -> None:
        stage, thread, issued = queue.route.stage, queue.thread, race.first
        before, also = race.second.site if self._thread_engine(race.second) is thread.engine else None, []
        for ring in self._rings_at(race) if not before else ():
            counter = ring.pushes if issued.wrote else ring.pops
            handed_on = counter.latest
            if handed_on and counter.owns(thread, handed_on) and counter.latest_time > issued.time:
                before = handed_on.site
                also = [thread.locate(handed_on, f"the page was {'pushed' if issued.wrote else 'popped'} here")]
        until = before.place if before else "the signal that hands this memory on"
        fix = f"add {queue.wait_call(stage)} after {issued.site.place} and before {until}."
        if stage is Stage.LAND and queue.tag.posted:
            fix = f"make the write at {issued.site.place} one that is not posted, and {fix}"
        if stage is Stage.LAND:
            fix += "\nA flush is not enough. Only a plain write to the same core on the same channel stays behind it."
        # One barrier covers every transfer before it, and every use after it.
        ends = [(stage, site.place) for site in (issued.site, before) if site]
        cause = next((self._barriers[end] for end in ends if end in self._barriers), ends[0])
        self._barriers |= dict.fromkeys(ends, cause)
        is_disputed = stage is Stage.FETCH and issued.site in self._sites.multicasts and self._follows_compute(race)
        wait, issue, use = queue.wait_call(stage), issued.site.own_lines, before.own_lines if before else ()
        cures = [
            *inserting(wait, use, Where.BEFORE, apart_from=issue),
            *inserting(wait, issue, Where.AFTER, apart_from=use),
        ]
        self._log(rules.MULTICAST_UNFLUSHED if is_disputed else _UNAWAITED[stage], race, fix, also, cause, cures)

    def _follows_compute(self, race: Race) -> bool:
        """Whether a page is filled again only after its core's compute kernel has taken a step since the transfer."""
        core, writer = self._card.cores_by_memory[race.window.history], self._thread_engine(race.second)
        engines = [core.threads[role].engine for role in COMPUTE_ROLES if role in core.threads]
        return bool(self._rings_at(race)) and any(
            each is writer or writer.clock[each.id] > race.first.time for each in engines
        )

    def _missing_order(self, race: Race) -> tuple[str, list[Location], list[Cure]]:
        """The fix, any other place that it speaks of, and its edits."""
        first, second = race.first, race.second
        if self._sites.local_counts.has_any(first.site, second.site):
            return _LOCAL_COUNT_FIX, [], []
        if first.site in self._sites.signals and second.site in self._sites.signals:
            fix = f"{RESET_FIX}\nIf both mean to add to the word, use noc_semaphore_inc: `+=` is not atomic."
            return fix, [], [*earlier_reset(first.site), *earlier_reset(second.site)]
        if first.wrote and second.wrote and self._sites.counts.has_any(first.site, second.site):
            return RESET_FIX, [], earlier_reset(first.site if second.site in self._sites.counts else second.site)
        if (rings := self._rings_at(race)) and first.engine.core is second.engine.core:
            return _RING_FIX.format(index=rings[0].index), [], _opening_calls(first, second)
        core, write = self._card.cores_by_memory.get(race.window.history), first if first.wrote else second
        words = core.signals.words.values() if core and first.wrote != second.wrote else ()
        for signal in (word.received for word in words if word.received):
            if signal.engine is self._thread_engine(write) and signal.time < write.time:
                later = (Move(signal.site.own_lines, Where.AFTER, write.site.own_lines),)
                return _EARLY_SIGNAL_FIX, [signal.locate("the sender signalled here, before this write")], [later]
        return _HANDSHAKE_FIX, [], []

    def _log(
        self,
        rule: Rule,
        race: Race,
        fix: str,
        also: list[Location] | None = None,
        cause: Hashable = None,
        cures: Sequence[Cure] = (),
    ) -> None:
        first, second, window, address, _ = race
        core, rings = self._card.cores_by_memory.get(window.history), self._rings_at(race)
        cause = cause or cause_between(first.site, second.site)
        self._in_rings[rule, cause].update(rings)

        def tell() -> Story:
            region = core.l1.region_at(address) if core else None
            memory = f"L1 {address:#x}{f' ({region.label})' if region else ''} of {core.name}" if core else window.name
            later, earlier = (self._who(access, core) for access in (second, first))
            message = (
                f"{later} {self._verbs(second)[0]} {memory} while {earlier} may still be {self._verbs(first)[1]} it"
            )
            locations = [
                locate(access.engine, access.site, f"{who} {self._verbs(access)[0]} it here", address)
                for access, who in ((second, later), (first, earlier))
            ]
            others = self._handshake_cures(race) if rule is rules.RACE else []
            return Story(message, locations + (also or []), fix, [*cures, *others])

        self._card.log.add(rule, cause, second.engine, tell)

    def _handshake_cures(self, race: Race) -> list[Cure]:
        uses = [(cast(Core, each.engine.core), each.site) for each in (race.second, race.first)]
        cores, home = dict.fromkeys(core for core, _ in uses), self._card.cores_by_memory.get(race.window.history)
        pushes = [(home, ring.pushes.latest.site) for ring in self._rings_at(race) if home and ring.pushes.latest]
        return self._handshakes.missing_calls(cores, [*pushes, *uses]) if len(cores) > 1 else []

    def _rings_at(self, race: Race) -> list[Ring]:
        core = self._card.cores_by_memory.get(race.window.history)
        return core.rings_at(race.address) if core else []

    def _queue(self, access: Access) -> TransferQueue | None:
        return self._card.queues.get(access.engine.id)

    def _thread_engine(self, access: Access) -> Engine:
        queue = self._queue(access)
        return queue.thread.engine if queue else access.engine

    def _who(self, access: Access, home: Core | None) -> str:
        queue, who = self._queue(access), self._thread_engine(access).name
        if queue and queue.route.stage is not Stage.INCREMENT:
            who += "'s NoC read" if queue.route.stage is Stage.READ else "'s NoC write"
        return who if access.engine.core is home else f"{who} on {access.engine.core.name}"

    def _verbs(self, access: Access) -> tuple[str, str]:
        if access.site in self._sites.counts:
            return "increments", "incrementing"
        return ("writes", "writing") if access.wrote else ("reads", "reading")


def _opening_calls(*accesses: Access) -> list[Cure]:
    """For a read, a wait with the arguments of one of its file's pops. For a write, a reserve with those of a push."""
    cures = []
    for access in sorted(accesses, key=lambda each: each.wrote):
        opening, closing = ("reserve_back", "push_back") if access.wrote else ("wait_front", "pop_front")
        quote = Quote(rf"(?P<prefix>[\w.]+){closing}\((?P<args>[^;]*)\);")
        code, wheres = f"{{prefix}}{opening}({{args}});", (Where.BEFORE_LOOP, Where.BEFORE)
        cures += inserting(code, access.site.own_lines, *wheres, quotes=(quote,))
    return cures


def earlier_reset(reset: Site) -> list[Cure]:
    return [(Move(reset.own_lines, Where.EARLIER, reset.own_lines[:1]),)]


def cause_between(first: Site, second: Site) -> Hashable:
    """Either side may come first, and a ring's producer and consumer meet both ways round."""
    return frozenset((first.own_lines, second.own_lines))


def _follows(write: TransferQueue, later: TransferQueue, access: Access) -> bool:
    """Whether a thread's read or increment went to the same place on the same channel as its own earlier write."""
    if later.thread is not write.thread or later.route.noc != write.route.noc:
        return False
    if access.wrote and later.route.stage is Stage.READ:
        return False
    channel = {Stage.READ: UNICAST_CHANNEL, Stage.INCREMENT: later.route.channel}.get(later.route.stage)
    return channel == write.route.channel
