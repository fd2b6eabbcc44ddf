"""Replaces parts of PyTorch and Triton."""

import functools
import sys
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def replace(owner: object, **attributes: object) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def wrapping(owner: object, *names: str) -> Callable[[Function], Function]:
    """The decorated function takes the place of those that exist, and is given the real one first."""

    def wrap(real: Function, ours: Function) -> Function:
        @functools.wraps(real)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return ours(real, *args, **kwargs)

        return wrapper

    def decorate(ours: Function) -> Function:
        replace(owner, **{name: wrap(getattr(owner, name), ours) for name in names if hasattr(owner, name)})
        return ours

    return decorate


@functools.cache
def remark(text: str) -> None:
    """Each is made once."""
    print(f"chipless: {text}", file=sys.stderr)
