"""Finds a kernel by the name that its author knows."""

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.binary.mangling import demangle
from chipless.report.errors import InputError
from chipless.report.text import printable

_MOST_LISTED = 30


def plain_name(symbol: str) -> str:
    """The C++ name, such as "ops::scale<float, 4>"."""
    return demangle(symbol).name


def find_kernel(binary: Binary, name: str) -> Kernel:
    """`name` is a symbol or a C++ name. Namespaces and template arguments are needed only to tell kernels apart."""
    if not isinstance(name, str):
        raise InputError(f"a kernel's name must be a string, not {name!r}")
    if name in binary.kernels:
        return binary.kernels[name]
    wanted = name.replace(" ", "")
    plain = {symbol: plain_name(symbol).replace(" ", "") for symbol in binary.kernels}
    matches = [symbol for symbol, full in plain.items() if full == wanted] or [
        symbol
        for symbol, full in plain.items()
        if any(f"::{form}".endswith(f"::{wanted}") for form in (full, full.partition("<")[0]))
    ]
    if len(matches) == 1:
        return binary.kernels[matches[0]]
    if matches:
        raise InputError(f"{name!r} could be any of {len(matches)} kernels. Name one of: {_listed(matches)}")
    offered = f"The code object has: {_listed(list(plain))}" if plain else "The code object has no kernels"
    if "<" in name or not plain:
        offered += ". A template has code only for the arguments that the source launches or instantiates it with"
    raise InputError(f"there is no kernel named {name!r}. {offered}")


def _listed(symbols: list[str]) -> str:
    names = [plain_name(symbol) for symbol in symbols[:_MOST_LISTED]]
    shown = [name if names.count(name) == 1 else symbol for name, symbol in zip(names, symbols, strict=False)]
    more = f", and {len(symbols) - len(shown)} more" if len(symbols) > len(shown) else ""
    return printable(", ".join(shown)) + more
