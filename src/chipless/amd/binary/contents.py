"""What a code object holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chipless.amd.chips import Chip
from chipless.toolchain.lines import Line


@dataclass(frozen=True)
class Argument:
    name: str
    """Empty if the metadata has none."""
    kind: str
    """The metadata's .value_kind, such as "global_buffer", "by_value" or "hidden_block_count_x"."""
    offset: int
    size: int
    type: str = ""
    """A scalar's NumPy type, such as "float32", where the file tells it. Metadata alone does not."""


@dataclass(frozen=True)
class Kernel:
    name: str
    entry: int
    size: int
    descriptor_address: int
    descriptor: Mapping[str, int]
    """Every field's raw value, by its name in AMDGPUUsage, such as "ENABLE_SGPR_WORKGROUP_ID_X" or "ACCUM_OFFSET"."""
    arguments: tuple[Argument, ...]
    metadata: Mapping[str, Any]
    """Its entry in amdhsa.kernels, with keys such as ".vgpr_count"."""


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True)
class Binary:
    chip: Chip
    file: bytes
    image: bytes
    """The loadable segments at their addresses, with zeros between them."""
    writable: tuple[range, ...]
    relocations: Mapping[int, int]
    """Places in the image that hold a 64-bit pointer, and the address in the image that each points to."""
    kernels: Mapping[str, Kernel]
    symbols: tuple[Symbol, ...]
    """The other functions and variables."""
    metadata: Mapping[str, Any]
    lines: Mapping[int, Line]
    """The author's line for the code from each address on, in order of address. Line 0 means none."""
