"""The waits that `--fix` tries for a race with unfinished work. Each runtime gives its own spelling."""

from typing import NamedTuple, Protocol

from chipless.report.cures import ARGUMENT, Cure, Quote, Where, inserting
from chipless.runtime.host_lines import HostCall


class HostCures(Protocol):
    def between(self, earlier: HostCall, later: HostCall, *, by_host: bool, recorded: HostCall | None) -> list[Cure]:
        """`recorded` is the call that recorded an event after the earlier work, if there is one."""


class Waits(NamedTuple):
    """Statements may hold {earlier} and {later} for the two streams, and {event}."""

    stream: str
    """A regular expression for what comes just before the stream, in a statement that issues work."""
    for_the_host: tuple[str, ...]
    """The narrowest first."""
    for_a_stream: tuple[str, ...] = ()
    event: str = ""
    """The same as `stream`, for the event in a statement that records it."""
    prefix: str = ""
    """Of the runtime's functions, if programs pass what those return to a macro that checks it."""

    def between(self, earlier: HostCall, later: HostCall, *, by_host: bool, recorded: HostCall | None) -> list[Cure]:
        statements = [*(() if by_host else self.for_a_stream), *self.for_the_host]
        quotes = {"earlier": _quote(self.stream, "earlier", earlier), "later": _quote(self.stream, "later", later)}
        quotes |= {"check": Quote(rf"^\s*(?!assert)(?P<check>\w+)\(\s*{self.prefix}\w+\([^;]*\)\s*\);")}
        if recorded and recorded.lines:
            quotes["event"] = _quote(self.event, "event", recorded)
        statements = [each for each in statements if "event" in quotes or "{event}" not in each]
        checked = [f"{{check}}({each.rstrip(';')});" for each in statements if self.prefix]
        return [
            cure
            for code in (*checked, *statements)
            for cure in inserting(
                code,
                later.lines,
                Where.BEFORE_FOR_ALL,
                apart_from=earlier.lines,
                quotes=tuple(quote for name, quote in quotes.items() if f"{{{name}}}" in code),
            )
        ]


def _quote(before: str, name: str, call: HostCall) -> Quote:
    return Quote(rf"(?:{before})(?P<{name}>{ARGUMENT})(?:[,)]|>>>)", call.lines)
