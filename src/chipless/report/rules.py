"""Rules: each check is declared once, with its kind and the evidence for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from chipless.report.cures import Cure
from chipless.report.findings import Finding, Location


class Kind(StrEnum):
    RACE = "race"
    DEADLOCK = "deadlock"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    UNINITIALIZED = "uninitialized"
    STALE_STATE = "stale-state"
    UNFINISHED = "unfinished"
    BAD_CONFIG = "bad-config"
    UNSUPPORTED = "unsupported"
    CRASH = "crash"
    TIMEOUT = "timeout"
    SPARE = "spare"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Evidence:
    source: str

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()}: {self.source}"


class Documented(Evidence):
    """Stated by the maker of the chip, or by the standard that applies."""


class Observed(Evidence):
    """Seen on silicon by someone else."""


class Assumed(Evidence):
    """Our own reading, which no source confirms."""


RULES: dict[str, "Rule"] = {}


@dataclass(frozen=True)
class Rule:
    name: str
    kind: Kind
    evidence: Evidence
    why: str
    on_silicon: str = ""
    doubt: str = ""
    """What speaks against the rule. A rule in doubt only warns."""
    advice: bool = False
    """Whether its findings are no faults, and so go to `Report.advice`."""

    def __post_init__(self) -> None:
        if RULES.setdefault(self.name, self) is not self:
            raise ValueError(f"the rule {self.name} is declared twice")

    @property
    def severity(self) -> Severity:
        certain = not (self.advice or self.doubt or isinstance(self.evidence, Assumed))
        return Severity.ERROR if certain else Severity.WARNING

    def finding(
        self, message: str, fix: str, *locations: Location, count: int = 1, cores: int = 1, cures: Iterable[Cure] = ()
    ) -> Finding:
        return Finding(
            kind=self.kind.value,
            rule=self.name,
            severity=self.severity.value,
            message=message,
            fix=fix,
            locations=locations,
            count=count,
            cores=cores,
            cures=tuple(cures),
        )

    def facts(self) -> dict[str, str]:
        """The labelled paragraphs of `chipless explain` and of the rule reference."""
        facts = {"Why": self.why, "On silicon": self.on_silicon, "Evidence": str(self.evidence), "Doubt": self.doubt}
        facts["Advice"] = "It goes to report.advice, and fails no launch." * self.advice
        return {label: text for label, text in facts.items() if text}
