"""The records that a report holds."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from chipless.report.cures import Cure
from chipless.report.text import counted, joined

_WIDEST_SOURCE = 72


@dataclass(frozen=True, kw_only=True)
class Location:
    """One place involved in a finding. A field that does not apply is None."""

    file: str | None = None
    line: int | None = None
    note: str = ""
    source: str | None = None
    """The text of the line, kept so that a saved report reads the same anywhere."""
    core: str | None = None
    engine: str | None = None
    address: int | None = None
    task: int | None = None
    register: str | None = None
    waits_for: str | None = None
    """In a deadlock, who could end the wait that is here, named as by `actor`."""

    @property
    def short(self) -> str:
        """Such as "add.cpp:12"."""
        if self.file:
            return self.file.rpartition("/")[2] + f":{self.line}" * (self.line is not None)
        return f"{self.address:#x}" if self.source and self.address is not None else "(no source line)"

    @property
    def actor(self) -> str:
        """Such as "MTE2 of block 0 vector"."""
        return " of ".join(filter(None, (self.engine, self.core))) or "the kernel"


@dataclass(frozen=True, kw_only=True)
class Edit:
    """From `line` on, `removed` lines of a file give way to the text `added`."""

    file: str
    line: int
    removed: int
    added: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause of trouble. It happened `count` times on `cores` cores; the locations show the first time."""

    kind: str
    rule: str
    severity: str
    message: str
    fix: str
    locations: tuple[Location, ...] = ()
    count: int = 1
    cores: int = 1
    waiver: str | None = None
    """The reason given for living with it."""
    proven: bool = False
    """A run with the report's patch no longer has this finding, and has no new one."""
    edits: tuple[Edit, ...] = ()
    """Its part of that patch, or for advice the change that it suggests."""
    cures: tuple[Cure, ...] = field(default=(), repr=False, compare=False)
    """What `fix=True` tries. They are not saved."""

    def __str__(self) -> str:
        rows = [(location.short, _excerpt(location), location.note) for location in self.locations]
        place_width = max((len(place) for place, _, _ in rows), default=0)
        source_width = max((len(source) for _, source, _ in rows), default=0)
        lines = [
            f"{self.severity}[{self.rule}]: {self.message}{extent(self)}",
            *(f"  {place:{place_width}}  {source:{source_width}}  {note}".rstrip() for place, source, note in rows),
            "  fix: " + self.fix.split("\n")[0],
            *("       " + line for line in self.fix.split("\n")[1:]),
            *[f"  {proof_of(self)}"] * self.proven,
        ]
        return joined(lines)


@dataclass(frozen=True, kw_only=True, eq=False)
class Watched:
    """One write by a watched line. `pass_number` counts that line's writes on this core, from 0."""

    core: str
    pass_number: int
    memory: str
    address: int
    values: NDArray[Any]


def proof_of(finding: Finding) -> str:
    """The fix is prose, and may differ from the edits that were run."""
    return "proven by a new run" if finding.kind == "spare" else "the patch cures this, as proven by a new run"


def extent(finding: Finding) -> str:
    return f" ({finding.count} times, {counted(finding.cores, 'core')})" if finding.count > 1 else ""


def _excerpt(location: Location) -> str:
    source = " ".join((location.source or "").split())
    return source if len(source) <= _WIDEST_SOURCE else source[: _WIDEST_SOURCE - 3] + "..."
