"""The optional packages."""

import importlib.util

from chipless.report import Error

HAS_TORCH = importlib.util.find_spec("torch") is not None
TORCH_NAMES = ("LayerResult", "Linear", "from_nunchaku", "load", "quantize", "save")


class MissingPackage(Error, ImportError):
    """As an ImportError, it keeps its message in `from chipless.svdquant import load`."""


def require(what: str, *packages: str, extra: str = "torch") -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise MissingPackage(
                f"{what} needs {package}, which is not installed. Install chipless with its [{extra}] extra"
            )


def explain_absent(name: str) -> None:
    """The package's `__getattr__` where there is no PyTorch."""
    if name in TORCH_NAMES:
        require(f"svdquant.{name}", "torch")
    raise AttributeError(f"module 'chipless.svdquant' has no attribute {name!r}")
