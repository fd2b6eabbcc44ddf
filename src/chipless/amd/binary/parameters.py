"""The names and types of a kernel's parameters, which HIP leaves out of the metadata."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name "bfloat16".
import numpy as np

from chipless.amd.binary.contents import Argument, Kernel
from chipless.amd.binary.dwarf import Parameter
from chipless.amd.binary.mangling import BUILTINS, demangle

_C_NAMES = {scalar + star: text + star for text, scalar in reversed(BUILTINS.values()) if scalar for star in ("", "*")}
_TYPES = {text: type for type, text in _C_NAMES.items()}


def described(kernel: Kernel, declared: Sequence[Parameter]) -> Kernel:
    """Add what DWARF declares, or else the symbol, or else the metadata's .type_name."""
    arguments = list(kernel.arguments)
    explicit = [index for index, argument in enumerate(arguments) if not argument.is_hidden]
    if len(declared) != len(explicit):
        declared = [Parameter("", parameter.numpy) for parameter in demangle(kernel.name).parameters or ()]
    if len(declared) != len(explicit):
        records = (kernel.metadata[".args"][index] for index in explicit)
        declared = [Parameter("", _TYPES.get(str(record.get(".type_name")), "")) for record in records]
    for index, (name, type) in zip(explicit, declared, strict=True):
        argument = arguments[index]
        arguments[index] = replace(argument, name=argument.name or name, type=type if _fits(type, argument) else "")
    return replace(kernel, arguments=tuple(arguments))


def as_metadata(kernel: Kernel) -> list[Mapping[str, Any]]:
    """Its .args with the names and types, so that they outlive the debug information."""
    records = []
    for argument, record in zip(kernel.arguments, kernel.metadata.get(".args", []), strict=True):
        known = {".name": argument.name, ".type_name": _C_NAMES.get(argument.type)}
        records.append({key: value for key, value in known.items() if value} | record)
    return records


def _fits(type: str, argument: Argument) -> bool:
    if type.endswith("*"):
        return argument.kind == "global_buffer"
    return bool(type) and argument.kind == "by_value" and np.dtype(type).itemsize == argument.size
