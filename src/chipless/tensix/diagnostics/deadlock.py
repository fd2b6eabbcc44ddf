"""Explains why nothing can move: each thread's wait, starting with the one nearest to the cause."""

import itertools
from dataclasses import replace
from typing import cast

from chipless.machine.log import Story, actor, locate
from chipless.report.cures import Cure
from chipless.report.findings import Location
from chipless.tensix import rules
from chipless.tensix.chips import MEMORY_MAP, Role
from chipless.tensix.diagnostics.handshakes import Handshakes
from chipless.tensix.diagnostics.races import RESET_FIX, cause_between, earlier_reset
from chipless.tensix.model.card import Card
from chipless.tensix.model.core import Core
from chipless.tensix.model.threads import AwaitedWord, Need, Thread, name_of


def report_deadlock(card: Card) -> None:
    threads = (thread for core in card.cores.values() for thread in core.threads.values())
    needs = {thread: _need(card, thread, thread.waits_for()) for thread in threads if thread.waits_for}
    needs |= _never_pushed(needs)
    ranked = sorted(needs, key=lambda thread: (_distance(thread, needs), list(Role).index(thread.role)))
    culprit, locations = ranked[0], []
    alike: dict[tuple[str, Role], list[Thread]] = {}
    for thread in dict.fromkeys([culprit, *_cycle(culprit, needs), *ranked]):
        alike.setdefault((thread.call.site.place, thread.role), []).append(thread)
    for thread, *others in alike.values():
        more = f" (as do {len(others)} more)" * bool(others)
        here = locate(thread.engine, thread.call.site, f"{thread.name} waits for {needs[thread].what}{more}")
        provider = needs[thread].provider
        locations.append(replace(here, waits_for=actor(provider.engine) if provider else "whoever should signal"))
        locations += needs[thread].clues if thread is culprit else []
    story, rule = _story(culprit, needs, locations)._replace(cures=_cures(card, ranked, needs)), rules.DEADLOCK
    if race := needs[culprit].race:
        # In another order the signal survives, and only the race shows. The verdict must be the same in both.
        card.log.withdraw(rules.RACE, race)
        story, rule = story._replace(message=f"a signal was lost, so {story.message}"), rules.RACE
    for one_of_a_core in {_core_of(thread): thread for thread in needs}.values():
        card.log.add(rule, race, one_of_a_core.engine, story.itself)


def _never_pushed(needs: dict[Thread, Need]) -> dict[Thread, Need]:
    """A producer that reserves the same pages again has left out a push, whatever else it then gets stuck on."""
    found = {}
    for ring in (ring for core in {_core_of(thread) for thread in needs} for ring in core.rings.values()):
        producer, site = ring.pushes.thread, ring.pops.asked_twice
        if producer and site and ring.reserved > ring.pushes.total:
            clue = locate(producer.engine, site, f"{producer.role} reserved the same pages again, with no push between")
            fix = f"call cb_push_back({ring.index}, n) after filling the pages reserved at {site.place}."
            for thread in ring.pushes.waiting:
                found[thread] = needs[thread]._replace(fix=fix, clues=[clue], is_cause=True)
    return found


def _need(card: Card, thread: Thread, awaited: Need | AwaitedWord) -> Need:
    return awaited if isinstance(awaited, Need) else _word_need(card, thread, *awaited)


def _word_need(card: Card, thread: Thread, address: int, condition: str) -> Need:
    """A semaphore has no one provider, so the clues are who last changed it, and where like signals went."""
    core = _core_of(thread)
    name, value = MEMORY_MAP.word_name(address), core.signals.value(address)
    if value == core.l1.POISON:
        fix = "create the semaphore on this core, and wait on its address: get_semaphore(id), not the id."
        return Need(f"{name} {condition}, but nothing has ever set it", None, fix, rank=-1)
    what = f"{name} {condition}, and it is {value}"
    word = core.signals.word(address)
    if word.lost and word.lost_to:
        race = cause_between(word.lost.site, word.lost_to.site)
        if card.log.has(rules.RACE, race):
            clues = [word.lost.locate("a signal from here was lost"), word.lost_to.locate("this overwrote it")]
            return Need(what, None, RESET_FIX, clues, is_cause=True, race=race, cures=earlier_reset(word.lost_to.site))
    if (latest := word.latest) and latest.engine is not thread.engine:
        fix = "check that the senders signal as often as this wait expects, and that no reset can follow a signal."
        return Need(what, None, fix, [latest.locate(f"{name_of(latest.engine)} last changed it here")], rank=-1)
    if word.lost:
        fix = (
            "have the sender wait, in every round, until this core is ready for the next signal. Reset each\n"
            "semaphore of that handshake after its wait, and before telling the other side to go on."
        )
        return Need(what, None, fix, [word.lost.locate("a signal from here was overwritten unseen")], rank=-1)
    for other in () if word.received else reversed(card.cores.values()):
        elsewhere = other.signals.word(address)
        if elsewhere.received and not elsewhere.is_watched:
            stray = elsewhere.received.locate(f"this signal went to physical {other.physical}, where nothing waits")
            fix = f"send it to physical {core.physical}, which is this core. Take coordinates from device.physical()."
            return Need(what, None, fix, [stray], rank=-2)
    fix = f"signal it once for each wait, at physical {core.physical}, before the sender itself waits."
    return Need(what, None, fix, rank=1 if word.received else 0)


def _distance(thread: Thread, needs: dict[Thread, Need]) -> tuple[int, int]:
    """A wait on a thread that has ended is the cause. So is a cycle. A wait on some other stuck thread is not."""
    need = needs[thread]
    if need.is_cause:
        return -3, 0
    if need.provider is None:
        return 0, need.rank
    if need.provider not in needs:
        return -2, 0
    # In a cycle, a full circular buffer says the most.
    return (-1, -need.rank) if _cycle(thread, needs) else (1, 0)


def _cycle(thread: Thread, needs: dict[Thread, Need]) -> list[Thread]:
    chain = [thread]
    while (provider := needs[chain[-1]].provider) in needs and provider and provider not in chain:
        chain.append(provider)
    return chain if provider is thread else []


def _story(culprit: Thread, needs: dict[Thread, Need], locations: list[Location]) -> Story:
    what, provider, fix, *_ = needs[culprit]
    message = f"{culprit.name} waits for {what}"
    if cycle := _cycle(culprit, needs):
        message += ". The waits form a cycle: " + " -> ".join(thread.role for thread in [*cycle, culprit])
        if not needs[culprit].is_cause:
            fix = "\nOr ".join(dict.fromkeys(needs[thread].fix for thread in cycle))
            fix += "\nOr have one of these threads give before it waits."
    elif provider and provider.ended:
        message += f", but {provider.role} has ended"
    elif ended := [thread.role for thread in _core_of(culprit).threads.values() if thread.ended]:
        message += f". Its core's {', '.join(ended)} ended already"
    return Story(message, locations, fix)


def _cures(card: Card, ranked: list[Thread], needs: dict[Thread, Need]) -> list[Cure]:
    """The cause may lie behind another wait than the one that is told first. So they take turns."""
    lists = list(dict.fromkeys(tuple(needs[thread].cures) for thread in ranked))
    if any(need.provider is None for need in needs.values()):
        lists.insert(needs[ranked[0]].provider is not None, (*Handshakes(card).missing_calls(card.cores.values()),))
    turns = itertools.zip_longest(*lists)
    return list(dict.fromkeys(cure for turn in turns for cure in turn if cure))


def _core_of(thread: Thread) -> Core:
    return cast(Core, thread.engine.core)
