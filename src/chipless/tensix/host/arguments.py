"""A kernel's lists of 32-bit arguments, positional and named."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.arrays import as_array
from chipless.report import InputError
from chipless.tensix.chips import MEMORY_MAP, Coordinates

ArgumentsByCore = Iterable[Any] | Callable[[Coordinates], Iterable[Any]]


class Arguments(NamedTuple):
    words: tuple[int, ...]
    named: dict[str, int]


def parse(role: str, given: Any) -> Arguments:
    """Nested lists are spliced in, so that `accessor_args` and coordinates need no unpacking."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise InputError(f"{role} must be a list or a dict of integers, not {given!r}")
    if isinstance(given, Mapping) and any(isinstance(key, tuple) for key in given):
        raise InputError(
            f"{role} is a dict by core. Only args= may differ by core, as in args=lambda core: table[core]"
        )
    words: list[int] = []
    named: dict[str, int] = {}
    for item in _flattened([given] if isinstance(given, Mapping) else given):
        if isinstance(item, Mapping):
            named |= {identifier(role, name): _word(role, value) for name, value in item.items()}
        else:
            words.append(_word(role, item))
        if len(words) > MEMORY_MAP.argument_words:
            raise InputError(f"{role} has more than {MEMORY_MAP.argument_words} words")
    return Arguments(tuple(words), named)


def identifier(role: str, name: Any) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise InputError(f"{role} has the name {name!r}, which is not a C++ identifier")
    return name


def _flattened(items: Iterable[Any]) -> Iterator[Any]:
    for item in as_array("a list of arguments", items):
        if isinstance(item, list | tuple | range) or (not isinstance(item, int | dict) and np.ndim(item)):
            yield from _flattened(item)
        else:
            yield item


def _word(role: str, value: Any) -> int:
    if type(value) is int and 0 <= value < 1 << 32:
        return value
    if isinstance(value, np.float32):
        return int(value.view(np.uint32))
    if not isinstance(value, numbers.Integral | np.bool_) or not -(1 << 31) <= int(value) < 1 << 32:
        raise InputError(f"{role} holds {value!r}, which is not a 32-bit integer{_hint(value)}")
    return int(value) % (1 << 32)


def _hint(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return ". Pass int() of it, or np.float32() of it for a float's bits"
    # A semaphore, a buffer or a circular buffer.
    fields = [f".{name}" for name in ("id", "address", "index") if isinstance(getattr(value, name, None), int)]
    return f". Pass its {' or its '.join(fields)}" if fields else ""
