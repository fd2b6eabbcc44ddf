"""The optional packages."""

import importlib.util

from chipless.report import Error

HAS_TORCH = importlib.util.find_spec("torch") is not None


def require(what: str, *packages: str, extra: str = "torch") -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise Error(f"{what} needs {package}, which is not installed. Install chipless with its [{extra}] extra")
