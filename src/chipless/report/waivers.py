"""Known findings that a test suite has decided to live with."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from chipless.report.errors import InputError
from chipless.report.findings import Finding, Location


class _Waiver(NamedTuple):
    rule: str
    file: tuple[str, ...]
    line: int | None
    reason: str

    def covers(self, location: Location) -> bool:
        in_file = PurePath(location.file or "").parts[-len(self.file) :] == self.file
        return in_file and self.line in (None, location.line)


_IN_FORCE: ContextVar[tuple[_Waiver, ...]] = ContextVar("waivers", default=())


@contextmanager
def waive(rule: str, at: str | None = None, *, reason: str) -> Iterator[None]:
    """In a `with` block or on a function: launches move this rule's findings to `report.waived`, and do not raise.

    `at` narrows that to the findings with a location in a file, such as "add.cpp", or on a line, such as "add.cpp:12".
    """
    if not isinstance(rule, str) or "/" not in rule:
        raise InputError(f'{rule!r} is not the name of a rule, such as "ascend/pipe-race"')
    if not isinstance(reason, str) or not reason.strip():
        raise InputError("a waiver needs a reason")
    file, _, line = str(at or "").partition(":")
    if at is not None and not (PurePath(file).name and (line.isdecimal() or file == str(at))):
        raise InputError(f'at takes a place such as "add.cpp" or "add.cpp:12", not {at!r}')
    token = _IN_FORCE.set((*_IN_FORCE.get(), _Waiver(rule, PurePath(file).parts, int(line) if line else None, reason)))
    try:
        yield
    finally:
        _IN_FORCE.reset(token)


def with_waiver(finding: Finding) -> Finding:
    for waiver in _IN_FORCE.get():
        if waiver.rule == finding.rule and (not waiver.file or any(map(waiver.covers, finding.locations))):
            return replace(finding, waiver=waiver.reason)
    return finding
