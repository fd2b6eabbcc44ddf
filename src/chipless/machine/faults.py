"""Something wrong with the instruction that is running."""

from collections.abc import Hashable, Iterable, Sequence

from chipless.machine.clocks import Engine
from chipless.machine.log import FindingLog, Story, locate
from chipless.report.cures import Cure
from chipless.report.findings import Location
from chipless.report.rules import Rule
from chipless.toolchain.lines import Site


class Fault(Exception):
    """Raised, it stops the program that met it. Only reported, it does not."""

    def __init__(
        self,
        rule: Rule,
        message: str,
        fix: str,
        *,
        note: str = "here",
        address: int | None = None,
        also: Sequence[Location] = (),
        cause: Hashable = None,
        cures: Sequence[Cure] = (),
    ) -> None:
        self.rule, self.message, self.fix, self.cures = rule, message, fix, cures
        self.note, self.address, self.also = note, address, also
        self.cause = cause
        """What makes two such faults one finding. By default, being on the same line."""

    @classmethod
    def at(cls, rule: Rule, message: str, places: Iterable[Location], fix: str) -> "Fault":
        """A fault in something that has no source line, such as a register's value. It names every place itself."""
        return cls(rule, message, fix, also=tuple(places))

    def report(self, log: FindingLog, engine: Engine, site: Site) -> None:
        def tell() -> Story:
            return Story(
                self.message, [locate(engine, site, self.note, self.address), *self.also], self.fix, self.cures
            )

        log.add(self.rule, self.cause or site.place, engine, tell)
