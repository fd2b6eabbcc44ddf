"""Pins every public name, signature, command, flag, finding kind and rule.

A released line of public_interface.txt must never go. To add to it, run this file as a script.
"""

import dataclasses
import functools
import importlib
import inspect
from pathlib import Path

from chipless.cli.commands import app
from chipless.cli.registry import all_rules
from chipless.report.rules import Kind

PINNED = Path(__file__).with_name("public_interface.txt")
PACKAGES = ["chipless", *(f"chipless.{name}" for name in ("amd", "ascend", "rknpu", "svdquant", "tensix"))]
# The caller gets these from a function, so how they are made is private.
NEVER_CONSTRUCTED = {"Buffer", "CircularBuffer", "CodeObject", "Kernel", "Semaphore", "Tensor"}


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(found.replace(parameters=bare, return_annotation=found.empty))


def members(name, kind):
    yield f"{name}({', '.join(base.__name__ for base in kind.__bases__)})"
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if not field.name.startswith("_"))
    yield from (f"{name}.{field}" for field in getattr(kind, "_fields", ()))
    for member, value in vars(kind).items():
        constructs = (
            member == "__init__" and kind.__name__ not in NEVER_CONSTRUCTED and not dataclasses.is_dataclass(kind)
        )
        if isinstance(value, property | functools.cached_property) and not member.startswith("_"):
            yield f"{name}.{member}"
        elif inspect.isroutine(value) and (constructs or not member.startswith("_")):
            yield f"{name}.{member}{signature(getattr(kind, member))}"


def commands(name, group):
    for command in (each for each in group if not each.startswith("-")):
        if function := group[command].default_command:
            yield f"{name} {command}{signature(function)}"
        else:
            yield from commands(f"{name} {command}", group[command])


def interface():
    lines = [*commands("$ chipless", app), *(f"kind {kind}" for kind in Kind)]
    lines += [f"rule {name}: {rule.kind}" for name, rule in all_rules().items()]
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            value, full = getattr(package, name), f"{package.__name__}.{name}"
            lines += members(full, value) if inspect.isclass(value) else [full + signature(value)]
    return sorted(set(lines))


def test_the_public_interface_is_as_pinned():
    assert interface() == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n")
