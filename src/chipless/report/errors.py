"""Errors for bad input from the caller. Faults in a running kernel are findings instead."""

from collections.abc import Mapping
from typing import TypeVar

Choice = TypeVar("Choice")


class Error(Exception):
    """Base of every error that chipless raises."""


class InputError(Error, ValueError):
    """An argument, option or file that chipless cannot use."""


class CompileError(Error):
    """Source that does not build. The message holds the compiler's diagnostics."""


def choice(option: str, value: object, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]
