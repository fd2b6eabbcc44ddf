"""Races between pipes, between cores, and between instructions of one pipe."""

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, cast

from chipless.ascend import rules
from chipless.ascend.chips import CROSS_CORE_FLAGS, EVENT_IDS, Pipe
from chipless.ascend.diagnosis.faults import BLOCK_INDEX_FIX, block_index_clue
from chipless.ascend.diagnosis.tensors import advise, compiler_orders
from chipless.ascend.flags import BOTH_VECTORS, CUBE_AND_VECTORS, Event, PipeFlag, event_arguments, message_for
from chipless.ascend.step import unsupported
from chipless.machine.clocks import Engine
from chipless.machine.data import Data
from chipless.machine.layouts import Layout
from chipless.machine.log import FindingLog, Story, locate
from chipless.machine.memory import Access, Race, Window
from chipless.machine.scheduler import Signal, Token
from chipless.report.findings import Location
from chipless.toolchain.lines import Site

if TYPE_CHECKING:
    from chipless.ascend.core import Core


class Races:
    def __init__(self, log: FindingLog) -> None:
        self._log = log
        self.events_used: set[Event | int] = set()
        self.places: set[str] = set()
        """The lines that were part of a race. Whatever they found unwritten, or left unread, has that cause."""
        self.atomic: set[tuple[Engine, int]] = set()
        """The instructions that wrote atomically, by their time."""
        self.storing: tuple[int, Layout, Data] | None = None
        """The latest write to GM, which has not landed when its races are judged."""
        self._between_cores: dict[Hashable, Race] = {}
        self._between_pipes: dict[Hashable, Race] = {}
        self._wrong_addresses: set[tuple[str, int]] = set()
        self._missing_waits: dict[Hashable, tuple[Engine, Site, Site]] = {}
        """For a race that a flag would have ordered: who sets the flag, where, and the read."""
        self._unawaited: dict[str, dict[Hashable, str]] = defaultdict(dict)
        """For a line whose flags are never waited for: each one's finding, and the wait that it lacks."""

    def judge(self, race: Race) -> bool:
        """Whether the accesses are in order after all, as a scalar unit's own loads and stores are."""
        if self._is_duplicate(race):
            message = f"both vector cores store the same values at {race.window.name} {race.address:#x}"
            fix = "store from one of them, or give each its own part, by get_subblockid()."
            story = Story(message, _both(race, with_cores=True), fix)
            self._log.add(rules.DUPLICATE_STORE, race.second.site.own_lines, race.second.engine, story.itself)
            return True
        ordered = race.first.engine is not race.second.engine and race.first.engine.clock is race.second.engine.clock
        ordered = ordered or all((access.engine, access.time) in self.atomic for access in (race.first, race.second))
        if not ordered and not compiler_orders(race):
            self._report(race)
        return ordered

    def _is_duplicate(self, race: Race) -> bool:
        first, second, window, _ = race
        twins = _core(first) is not _core(second) and _core(first).block is _core(second).block
        if not (twins and first.site is second.site and first.wrote and second.wrote and self.storing):
            return False
        address, layout, data = self.storing
        held = layout.load(window.data, window.start + address)
        return (second.engine, second.time) not in self.atomic and bool((held == data.values).all())

    def _report(self, race: Race) -> None:
        first, second = race.first, race.second
        if first.engine is second.engine:
            self._on_one_pipe(race)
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
            story = self._pipe_story(in_issue_order)
            return self._with_wait(cause, advice.retell(story) if advice else story)

        self._log.add(rules.PIPE_RACE, cause, second.engine, tell)

    def left_set(self, core: "Core", flag: Signal, wait: str, finding: Hashable) -> None:
        """A flag that announces a write, and is never waited for, is the cause of a race with that write's reader."""
        _, site, sender = flag.tokens[-1]
        if flag.taken or not site:
            return
        self._unawaited[site.place][finding] = wait
        races = self._between_pipes if isinstance(flag, PipeFlag) else self._between_cores
        for cause, (first, second, *_) in races.items():
            write, read = (first, second) if first.wrote else (second, first)
            here = not read.wrote and read.engine.core is core and _core(write).block is core.block
            if here and any(_would_order(flag, token, write, read) for token in flag.tokens):
                self._missing_waits[cause] = sender, site, read.site

    def _with_wait(self, cause: Hashable, story: Story) -> Story:
        if cause not in self._missing_waits:
            return story
        sender, site, read = self._missing_waits[cause]
        wait, *others = self._unawaited[site.place].values()
        wait = "a wait for the same flag" if others else wait
        fix = f"add {wait} just before {read.place}, once for each set at {site.place}."
        return Story(story.message, [*story.locations, locate(sender, site, "nothing waits for this flag")], fix)

    def wrong_address(self, site: Site, window: Window) -> None:
        """A line left its array. Where it races inside that array, the same wrong address is the cause."""
        self._wrong_addresses.add((site.place, window.history))

    def withdraw_symptoms(self) -> None:
        for _, site, _ in self._missing_waits.values():
            for finding in self._unawaited[site.place]:
                self._log.withdraw(rules.FLAG_LEFT_SET, finding)
        for cause, (first, second, window, _) in self._between_cores.items():
            if self._wrong_addresses & {(first.site.place, window.history), (second.site.place, window.history)}:
                self._log.withdraw(rules.CORE_RACE, cause)

    def _on_one_pipe(self, race: Race) -> None:
        pipe, place = race.second.engine.name, race.second.site.place
        fix = f"add pipe_barrier(PIPE_{pipe}); just before {place}"
        if pipe == Pipe.V.name:
            rule = rules.VECTOR_BARRIER
            fix += (
                ", and between any other dependent vector operations.\nIf your build inserts them, pass auto_sync=True."
            )
        else:
            rule = rules.PIPE_BARRIER
            fix += "."
        cause = None if rule is rules.VECTOR_BARRIER else race.second.site.own_lines
        other = f"an earlier instruction on {pipe}"
        self._log.add(rule, cause, race.second.engine, lambda: Story(_clash(race, pipe, other), _both(race), fix))

    def _on_two_cores(self, race: Race) -> None:
        first, second = race.first, race.second
        if any(_polls(access) for access in (first, second)):
            fault = unsupported("signalling through a GM word that the scalar unit reads after dcci")
            self._log.add(fault.rule, "polling", second.engine, lambda: Story(fault.message, _both(race), fault.fix))
            return
        # Either core may get there first, so the same two lines can meet in both orders.
        cause: Hashable = (second.site.own_lines, first.engine.name, race.window.history)
        mirrored = (first.site.own_lines, second.engine.name, race.window.history)
        if cause not in self._between_cores and mirrored in self._between_cores:
            cause = mirrored
        self._between_cores.setdefault(cause, race)
        # A reader that has had signals from this writer, and meets a newer write, has been lapped.
        lapped = first.wrote and second.engine.clock[first.engine.id] > 0
        self._log.add(
            rules.CORE_RACE, cause, second.engine, lambda: self._with_wait(cause, self._core_story(race, lapped))
        )

    def _pipe_story(self, race: Race) -> Story:
        source, target = Pipe[race.first.engine.name], Pipe[race.second.engine.name]
        free = (number for number in range(EVENT_IDS) if (source, target, number) not in self.events_used)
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
        return Story(_clash(race, target.name, source.name), _both(race), fix)

    def _core_story(self, race: Race, lapped: bool) -> Story:
        first, second = race.first, race.second
        cores = _core(first), _core(second)
        message = _clash(race, cores[1].name, cores[0].name)
        locations = _both(race, with_cores=True)
        if cores[0].block is cores[1].block:
            return Story(message, locations, self._signal_fix(race, lapped))
        if cores[0].kind is not cores[1].kind and (clue := block_index_clue(cores[0]) or block_index_clue(cores[1])):
            return Story(message, locations + clue, BLOCK_INDEX_FIX)
        fix = (
            f"give each block its own part of {race.window.name}, by get_block_idx(). If they must share it, put a\n"
            "barrier between the accesses: ffts_cross_core_sync in mode 0, then wait_flag_dev, on every core."
        )
        return Story(message, locations, fix)

    def _signal_fix(self, race: Race, lapped: bool) -> str:
        first, second = race.first, race.second
        flag = next((number for number in range(CROSS_CORE_FLAGS) if number not in self.events_used), 0)
        if _core(first).kind is _core(second).kind:
            signal = f"ffts_cross_core_sync(PIPE_{first.engine.name}, {message_for(BOTH_VECTORS, flag):#x})"
            return (
                f"give each vector core its own part of {race.window.name}, by get_subblockid(). To share it,\n"
                f"have both run {signal}; wait_flag_dev({flag}); between the accesses."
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


def _core(access: Access) -> "Core":
    return cast("Core", access.engine.core)


def _would_order(flag: Signal, token: Token, write: Access, read: Access) -> bool:
    """Whether a wait for this token, just before the read, would put that after the write."""
    announced = token.proof[write.engine.id]
    if isinstance(flag, PipeFlag):
        return flag.event[1].name == read.engine.name and write.time <= announced < read.time
    return write.time <= announced


def _polls(access: Access) -> bool:
    return access.engine is _core(access).scalar and _core(access).refreshed_cache


def _clash(race: Race, later: str, earlier: str) -> str:
    action = "overwrites" if race.second.wrote else "reads"
    pending = "writing" if race.first.wrote else "reading"
    return f"{later} {action} {race.window.name} {race.address:#x} while {earlier} may still be {pending} it"


def _both(race: Race, *, with_cores: bool = False) -> list[Location]:
    def describe(access: Access, verbs: tuple[str, str]) -> Location:
        who = access.engine.name + f" of {access.engine.core.name}" * with_cores
        return locate(access.engine, access.site, f"{who} {verbs[access.wrote]} here", race.address)

    return [describe(race.second, ("reads", "writes")), describe(race.first, ("read it", "wrote it"))]
