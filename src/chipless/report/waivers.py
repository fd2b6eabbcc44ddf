"""Known findings that a test suite has decided to live with."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from chipless.report.errors import InputError
from chipless.report.findings import Finding, Location


class _Waiver(NamedTuple):
    rule: str
    covers: Callable[[Location], bool] | None
    """None stands for anywhere."""
    reason: str


_IN_FORCE: ContextVar[tuple[_Waiver, ...]] = ContextVar("waivers", default=())


@contextmanager
def waive(rule: str, at: str | None = None, *, reason: str) -> Iterator[None]:
    """In a `with` block or on a function: launches move this rule's findings to `report.waived`, and do not raise.

    `at` narrows that to the findings with a location in a file, on a line or in a task: "add.cpp", "add.cpp:12" or
    "task 3".
    """
    if not isinstance(rule, str) or "/" not in rule:
        raise InputError(f'{rule!r} is not the name of a rule, such as "ascend/pipe-race"')
    if not isinstance(reason, str) or not reason.strip():
        raise InputError("a waiver needs a reason")
    token = _IN_FORCE.set((*_IN_FORCE.get(), _Waiver(rule, None if at is None else _place(str(at)), reason)))
    try:
        yield
    finally:
        _IN_FORCE.reset(token)


def with_waiver(finding: Finding) -> Finding:
    for waiver in _IN_FORCE.get():
        if waiver.rule == finding.rule and (not waiver.covers or any(map(waiver.covers, finding.locations))):
            return replace(finding, waiver=waiver.reason)
    return finding


def _place(at: str) -> Callable[[Location], bool]:
    if task := re.fullmatch(r"task (\d+)", at):
        return lambda location: location.task == int(task[1])
    file, colon, line = at.partition(":")
    if not PurePath(file).name or (colon and not line.isdecimal()):
        raise InputError(f'at takes a place such as "add.cpp", "add.cpp:12" or "task 3", not {at!r}')
    parts = PurePath(file).parts
    return lambda location: (
        PurePath(location.file or "").parts[-len(parts) :] == parts and (not line or location.line == int(line))
    )
