"""The edits that `fix=True` tries for a semaphore that is not waited for, or not reset.

Only the kernel can name its semaphores and counts, so each call is made from its own text.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chipless.machine.clocks import Owner
from chipless.machine.polling import Change, SignalWord
from chipless.report.cures import ARGUMENT, Cure, Insertion, Like, Quote, Stack, Where, inserting
from chipless.tensix.model.card import Card
from chipless.tensix.model.core import Core
from chipless.toolchain.lines import Site

_METHOD, _FUNCTION = "{word}.wait(VALUE);", "noc_semaphore_wait({word}, VALUE);"
_BY_RESET = {_METHOD: r"(?P<word>[\w.]+)\.set\(", _FUNCTION: rf"noc_semaphore_set\((?P<word>{ARGUMENT}),"}
_BY_DECLARATION = {
    _METHOD: r"\bSemaphore(?:<[^;]*?>)?\s+(?P<word>\w+)",
    _FUNCTION: r"(?P<word>\w+)\s*=\s*(?:reinterpret_cast<|\()\s*volatile\b",
    "noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>({word}), VALUE);": (
        r"(?P<word>\w+)\s*=\s*get_semaphore\("
    ),
}
_COUNTS = [
    rf"(?:\.wait\(|noc_semaphore_wait\({ARGUMENT},)(?!\s*(?:VALID|\d+)\))(?P<value>{ARGUMENT})\);",
    r"\b(?P<value>\w*num_dests)\b",
    rf"set_multicast\w*(?:<[^;]*?>)?\((?:{ARGUMENT},)+(?P<value>{ARGUMENT})\);",
]
_VALID = r"\bIN(?P<value>VALID)\b"


class _Handshake(NamedTuple):
    """What one core has done about a semaphore that others signal through."""

    signals: list[Change]
    resets: list[Stack]
    waits: list[Stack]
    increments: list[Stack]
    flags: list[Stack]
    """Like the increments, those that it has sent to any semaphore."""
    too_early: list[Stack]


class Handshakes:
    """It is first asked when the launch is over."""

    def __init__(self, card: Card) -> None:
        self._card = card

    @functools.cached_property
    def _words(self) -> dict[Core, list[tuple[SignalWord, list[Change]]]]:
        cores = self._card.cores.values()
        return {core: [(word, word.history) for word in core.signals.words.values() if word.received] for core in cores}

    @functools.cached_property
    def _sent(self) -> dict[Owner, list[Change]]:
        sent = defaultdict[Owner, list[Change]](list)
        for core, words in self._words.items():
            for signal in (each for _, history in words for each in history if each.event.engine.core is not core):
                sent[signal.event.engine.core].append(signal)
        return sent

    def missing_calls(self, cores: Iterable[Core], uses: Sequence[tuple[Core, Site]] = ()) -> list[Cure]:
        """`uses` are the accesses that came too early, and the pushes that handed their memory on."""
        likely, unlikely = list[Cure](), list[Cure]()
        for core, (word, history) in ((home, each) for home in cores for each in self._words[home]):
            own = [each for each in history if each.event.engine.core is core]
            steps = _Handshake(
                [each for each in history if each.event.engine.core is not core],
                _lines(each.event.site for each in own if each.added is None and not each.value),
                _lines(word.waits),
                _lines(each.event.site for each in self._sent[core] if each.added),
                _lines(each.event.site for each in self._sent[core] if not each.added),
                _lines(site for user, site in uses if user is core),
            )
            (unlikely if word.is_watched else likely).extend(_waits(steps))
            (unlikely if steps.resets else likely).extend(_resets(steps))
        return list(dict.fromkeys([*likely, *unlikely]))


def _lines(sites: Iterable[Site]) -> list[Stack]:
    return list(dict.fromkeys(site.own_lines for site in sites))


def _resets(steps: _Handshake) -> Iterator[Cure]:
    """A count is reset just after its wait. A flag is reset before the core signals that it is ready."""
    is_count = any(each.added for each in steps.signals)
    for wait in steps.waits:
        for at, where in [*((at, Where.BEFORE) for at in steps.increments if not is_count), (wait, Where.AFTER)]:
            yield from inserting("{prefix}set(0);", at, where, like=Like(r"(?<=\.)wait(?:_min)?", wait))
            yield from inserting("noc_semaphore_set({0}, 0);", at, where, like=Like(r"noc_semaphore_wait\w*", wait))


def _waits(steps: _Handshake) -> Iterator[Cure]:
    """A count is waited for before its reset and the data. A flag is, once the core has signalled that it is ready."""
    if added := {each.event.engine: each.added for each in steps.signals if each.added}:
        patterns, number = _COUNTS if len(added) > 1 else _COUNTS[:2], sum(added.values())
        places = [(at, Where.BEFORE) for at in steps.resets or steps.too_early]
        places += [(at, Where.EARLIER) for at in steps.flags if not steps.resets]
    else:
        patterns, number = [_VALID], steps.signals[-1].value if steps.signals else 1
        places = [*((at, Where.AFTER) for at in steps.increments), *((at, Where.BEFORE) for at in steps.too_early)]
    names = [(code, Quote(pattern, reset)) for reset in steps.resets for code, pattern in _BY_RESET.items()]
    for at, where in places:
        for code, name in names or [(code, Quote(pattern)) for code, pattern in _BY_DECLARATION.items()]:
            for pattern in patterns:
                yield (Insertion(code.replace("VALUE", "{value}"), where, at, quotes=(name, Quote(pattern))),)
            yield (Insertion(code.replace("VALUE", str(number)), where, at, quotes=(name,)),)
