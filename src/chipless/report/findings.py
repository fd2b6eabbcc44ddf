"""The records that a report holds."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Watched:
    """One write by a watched line. `pass_number` counts that line's writes on this core, from 0."""

    core: str
    pass_number: int
    memory: str
    address: int
    values: NDArray[Any]
