"""Judges accesses that no clock orders, and makes one finding of each cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from chipless.ascend import rules
from chipless.ascend.chips import FIXPIPE_BUFFER, Pipe
from chipless.ascend.diagnostics import cures
from chipless.ascend.diagnostics import race_messages as stories
from chipless.ascend.diagnostics.race_messages import core_of
from chipless.ascend.diagnostics.tensors import advise, compiler_orders
from chipless.ascend.model.clues import Clues
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import CoreFlag, PipeFlag
from chipless.ascend.model.polling import LARGEST_SIGNAL, PolledWords
from chipless.ascend.model.step import unsupported
from chipless.machine.clocks import Engine
from chipless.machine.log import FindingLog, Story, locate
from chipless.machine.memory import Access, Race
from chipless.machine.scheduler import Signal, Token
from chipless.report.cures import Cure, Where, inserting
from chipless.toolchain.lines import Site


class Races:
    def __init__(self, log: FindingLog, clues: Clues, words: PolledWords, *, auto_sync: bool | None) -> None:
        """`auto_sync` is whether the compiler synchronises code that is written on tensors. None assumes so."""
        self._log, self._clues, self._words, self._auto_sync = log, clues, words, auto_sync
        self.places: set[str] = set()
        """The lines that were part of a race. Whatever they found unwritten, or left unread, has that cause."""
        self._early_polls: dict[Core, dict[tuple[Site, int, int], Race]] = defaultdict(dict)
        """By the core that read, and then by its line, memory and position."""
        self._duplicates: dict[tuple[int, int], Race] = {}
        self._between_cores: dict[Hashable, Race] = {}
        self._between_pipes: dict[Hashable, Race] = {}
        self._missing_waits: dict[Hashable, tuple[Engine, Site, Site, list[Cure]]] = {}
        """For a race that a flag would have ordered: who sets the flag, where, the read, and the wait."""
        self._spare_signals: dict[Hashable, dict[Cure, None]] = defaultdict(dict)
        """For a race: a wait for each flag that one side has been sent, and has not taken."""
        self._unawaited: dict[str, dict[Hashable, str]] = defaultdict(dict)
        """For a line whose flags are never waited for: each one's finding, and the wait that it lacks."""

    def judge(self, race: Race) -> bool:
        """Whether the accesses are in order after all, as a scalar unit's own loads and stores are."""
        if self._is_duplicate(race):
            self._duplicates.setdefault(_place(race), race)
            message = f"both vector cores store the same values at {race.window.name} {race.address:#x}"
            fix = "store from one of them, or give each its own part, by get_subblockid()."
            story = Story(message, stories.both_accesses(race, with_cores=True), fix)
            self._log.add(rules.DUPLICATE_STORE, race.second.site.own_lines, race.second.engine, story.itself)
            return True
        if poll := self._poll_in(race):
            self._early_polls[core_of(poll)].setdefault((poll.site, *_place(race)), race)
            return True
        ordered = race.first.engine is not race.second.engine and race.first.engine.clock is race.second.engine.clock
        if not ordered and (self._auto_sync is False or not compiler_orders(race)):
            self._report(race)
        elif not ordered and self._auto_sync is None:
            self._log.add(rules.ASSUMED_AUTO_SYNC, None, race.second.engine, lambda: stories.left_to_compiler(race))
        return ordered

    def report_unawaited_polls(self, cores: Iterable[Core] | None = None) -> None:
        """Of cores that have ended, or of all. One that never spun on a word did not wait for the write to it."""
        for core in list(self._early_polls) if cores is None else cores:
            self._words.close(core)
            for (_, *place), race in self._early_polls.pop(core, {}).items():
                if not self._words.awaits(core, *place):
                    self._report(race)
                elif duplicate := self._duplicates.pop(_place(race), None):  # It cannot tell whose store it saw.
                    self._log.withdraw(rules.DUPLICATE_STORE, duplicate.second.site.own_lines)
                    self._report(duplicate)

    def _poll_in(self, race: Race) -> Access | None:
        poll, write = (race.second, race.first) if race.first.wrote else (race.first, race.second)
        small = not poll.wrote and poll.site in self._words.polls and write.site in self._words.signals
        return poll if small and core_of(write) is not core_of(poll) else None

    def _is_duplicate(self, race: Race) -> bool:
        """Two cores that have both read the bytes lose an update, even if they store the same values."""
        first, second, window = race.first, race.second, race.window
        cores = {core_of(first), core_of(second)}
        twins = len(cores) == 2 and core_of(first).block == core_of(second).block and not cores <= race.readers
        if not (twins and first.site is second.site and first.wrote and second.wrote and self._clues.storing):
            return False
        address, layout, data = self._clues.storing
        held = layout.load(window.data, window.start + address)
        return bool((held == data.values).all())

    def _report(self, race: Race) -> None:
        first, second = race.first, race.second
        if first.engine is second.engine:
            if race.window.name == FIXPIPE_BUFFER.name:  # Huawei's Fixpipe loads the next scales with no barrier.
                return
            vector = second.engine.name == Pipe.V.name
            rule, line = (rules.VECTOR_BARRIER, None) if vector else (rules.PIPE_BARRIER, second.site.own_lines)
            self._log.add(rule, line, second.engine, lambda: stories.on_one_pipe(race))
            return
        self.places.update((first.site.place, second.site.place))
        if first.engine.core is not second.engine.core:
            self._on_two_cores(race)
            return
        if first.time > second.time:
            first, second = second, first
        in_issue_order = race._replace(first=first, second=second)
        # The cause is the wait that the later line lacks, whichever of the other pipe's lines it happens to meet.
        cause = (second.site.own_lines, second.engine.name, first.engine.name)
        self._between_pipes.setdefault(cause, in_issue_order)
        advice = advise(in_issue_order)

        def tell() -> Story:
            story = stories.between_pipes(in_issue_order, self._clues.events_used)
            return self._with_wait(cause, advice.retell(story) if advice else story)

        self._log.add(rules.PIPE_RACE, cause, second.engine, tell)

    def left_set(self, core: Core, flag: Signal, wait: str, finding: Hashable) -> None:
        """A flag that announces a write, and is never waited for, is the cause of a race with that write's reader."""
        _, site, sender = flag.tokens[-1]
        if isinstance(flag, CoreFlag):
            self._offer_signal(core, flag)
        elif isinstance(flag, PipeFlag) and site:
            self._offer_flag(core, flag, site)
        if flag.taken or not site:
            return
        self._unawaited[site.place][finding] = wait
        races = self._between_pipes if isinstance(flag, PipeFlag) else self._between_cores
        for cause, (first, second, *_) in races.items():
            write, read = (first, second) if first.wrote else (second, first)
            here = not read.wrote and read.engine.core is core and core_of(write).block == core.block
            if here and any(_would_order(flag, token, write, read) for token in flag.tokens):
                call = cures.signal_wait(flag.number, core) if isinstance(flag, CoreFlag) else wait
                edits = inserting(call, read.site.own_lines, Where.BEFORE, Where.BEFORE_LOOP)
                if isinstance(flag, PipeFlag):
                    edits = cures.counterpart(
                        "wait", flag.event, core, site, read.site, Where.BEFORE, Where.BEFORE_LOOP
                    )
                    edits += cures.counterpart("wait", flag.event, core, site, site, Where.AFTER)
                self._missing_waits[cause] = sender, site, read.site, edits

    def _offer_signal(self, core: Core, flag: CoreFlag) -> None:
        for cause, race in self._between_cores.items():
            for access in (each for each in (race.first, race.second) if each.engine.core is core):
                waits = inserting(cures.signal_wait(flag.number, core), access.site.own_lines, Where.BEFORE)
                self._spare_signals[cause] |= dict.fromkeys(waits)

    def _offer_flag(self, core: Core, flag: PipeFlag, set_at: Site) -> None:
        """Once a wait is missing, each later one takes the set before its own. That can make any pipes race."""
        first_set = flag.set_twice[0] if flag.set_twice and flag.taken else None
        pinned = cures.counterpart("wait", flag.event, core, first_set, first_set, Where.AFTER) if first_set else []
        for cause, (first, second, *_) in self._between_pipes.items():
            if second.engine.core is not core:
                continue
            waits = cures.counterpart("wait", flag.event, core, set_at, second.site, Where.BEFORE)
            is_alike = (first.engine.name, second.engine.name) == (flag.event[0].name, flag.event[1].name)
            self._spare_signals[cause] |= dict.fromkeys(pinned + waits * is_alike)

    def _with_wait(self, cause: Hashable, story: Story) -> Story:
        if cause not in self._missing_waits:
            return story._replace(cures=[*self._spare_signals.get(cause, ()), *story.cures])
        sender, site, read, edits = self._missing_waits[cause]
        wait, *others = self._unawaited[site.place].values()
        wait = "a wait for the same flag" if others else wait
        fix = f"add {wait} just before {read.place}, once for each set at {site.place}."
        return Story(story.message, [*story.locations, locate(sender, site, "nothing waits for this flag")], fix, edits)

    def withdraw_symptoms(self) -> None:
        for place in self.places:
            self._log.withdraw(rules.STALE_CACHE, place)
        for _, site, *_ in self._missing_waits.values():
            for finding in self._unawaited[site.place]:
                self._log.withdraw(rules.FLAG_LEFT_SET, finding)
        for cause, (first, second, window, *_) in self._between_cores.items():
            if self._clues.wrong_addresses & {(first.site.place, window.history), (second.site.place, window.history)}:
                self._log.withdraw(rules.CORE_RACE, cause)

    def _on_two_cores(self, race: Race) -> None:
        first, second = race.first, race.second
        if {first.site, second.site} & self._words.spins and not self._poll_in(race):
            fix = (
                f"if a core waits for this word, write at most {LARGEST_SIGNAL} bytes with it. If not, this is a race."
            )
            fault = unsupported("polling a word of GM that a large copy writes", fix)
            story = Story(fault.message, stories.both_accesses(race), fault.fix)
            self._log.add(fault.rule, "polling", second.engine, story.itself)
            return
        # Either core may get there first, so the same two lines can meet in both orders.
        cause: Hashable = (second.site.own_lines, first.engine.name, race.window.history)
        mirrored = (first.site.own_lines, second.engine.name, race.window.history)
        if cause not in self._between_cores and mirrored in self._between_cores:
            cause = mirrored
        self._between_cores.setdefault(cause, race)
        # A reader that has had signals from this writer, and meets a newer write, has been lapped.
        lapped = first.wrote and second.engine.clock[first.engine.id] > 0

        def tell() -> Story:
            return self._with_wait(cause, stories.between_cores(race, self._clues.events_used, lapped=lapped))

        self._log.add(rules.CORE_RACE, cause, second.engine, tell)


def _place(race: Race) -> tuple[int, int]:
    """The same through each of two arrays that overlap."""
    return race.window.history, race.window.start + race.address


def _would_order(flag: Signal, token: Token, write: Access, read: Access) -> bool:
    """Whether a wait for this token, just before the read, would put that after the write."""
    announced = token.proof[write.engine.id]
    if isinstance(flag, PipeFlag):
        return flag.event[1].name == read.engine.name and write.time <= announced < read.time
    return write.time <= announced
