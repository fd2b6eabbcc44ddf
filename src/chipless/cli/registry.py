"""The targets: those in `chipless.targets`, and those that other packages offer as entry points of that group."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cyclopts import App

from chipless.report.rules import RULES, Rule
from chipless.runtime.services import Run, Service

_GROUP = "chipless.targets"


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    rules: tuple[str, ...]
    """The modules that declare them."""
    chips: Callable[[], Iterable[str]] = tuple
    """What `chipless run --chip` takes."""
    services: tuple[Callable[[Run], Service], ...] = ()
    """Each answers the stand-in for one of the vendor's runtimes."""
    commands: App | None = None
    demo: Callable[[], int] | None = None


def own_targets() -> list[Target]:
    modules = pkgutil.iter_modules(importlib.import_module(_GROUP).__path__, f"{_GROUP}.")
    return [importlib.import_module(module.name).TARGET for module in modules]


@functools.cache
def targets() -> dict[str, Target]:
    from importlib.metadata import entry_points  # It takes a tenth of a command's start.

    return {target.name: target for target in (*own_targets(), *(entry.load() for entry in entry_points(group=_GROUP)))}


def all_rules() -> dict[str, Rule]:
    for module in ("chipless.machine.stops", *(name for target in targets().values() for name in target.rules)):
        importlib.import_module(module)
    return dict(sorted(RULES.items()))
