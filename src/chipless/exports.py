"""Lets a package import its public names on first use.

Python runs a package's __init__.py before any module in it. Without this, reading a target's chips or rules would load
its whole model, and the `chipless` command would load NumPy before it could handle Ctrl-C.
"""

import importlib
import sys
from collections.abc import Callable


def on_first_use(package: str, *modules: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`. A name in its `__all__` comes from the first module that has it."""
    known = vars(sys.modules[package])

    def find(name: str) -> object:
        for module in modules if name in known["__all__"] else ():
            if name in (offered := vars(importlib.import_module(module, package))):
                return known.setdefault(name, offered[name])
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find, lambda: sorted({*known, *known["__all__"]})
