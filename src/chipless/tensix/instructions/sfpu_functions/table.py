"""What the tables say about a function."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from chipless.machine.floats import FLOAT_MANTISSA_BITS
from chipless.machine.layouts import Array


class Number(Enum):
    """How a function reads or writes 32 bits. A kernel passes a FLOAT parameter as its bits, in a uint32_t."""

    FLOAT = auto()
    INT32 = auto()
    UINT32 = auto()
    UINT16 = auto()
    UINT8 = auto()
    INT8 = auto()
    """Two's complement in the low byte, as ttnn has it. Its circular buffers are uint8."""
    BITS = auto()
    """Whatever DST holds, only to be moved."""
    FORMAT = auto()
    """By the DataFormat that the kernel names."""


class Method(Enum):
    """How tt-metal computes a function of floats."""

    LOGIC = auto()
    """With comparisons, moves and integer steps, which see denormals, and the signs of zeros and NaNs."""
    MULTIPLY_ADD = auto()
    """With one SFPMAD, to which a denormal is zero. A 16-bit result rounds ties to even."""
    APPROXIMATION = auto()
    """In several rounded steps, so our last bits may differ. A 16-bit result is never a NaN, but an infinity."""


@dataclass(frozen=True)
class Function:
    """Called as `name(tile, parameters...)`, or with several inputs as `name(tiles..., out, parameters...)`."""

    name: str
    compute: Callable[..., Any]
    """Takes the tiles and then the parameters, as float64 or int64."""
    init: str
    method: Method = Method.LOGIC
    inputs: int = 1
    parameters: tuple[Number, ...] = ()
    takes: Number = Number.FLOAT
    gives: Number = Number.FLOAT
    formats: tuple[str, ...] = ()
    """What its DataFormat template argument may be. The first is meant by older kernels, which name none."""
    sees_formats: bool = False
    """Whether `compute` also takes the Format that it reads and the one that it writes."""
    sees_width: bool = False
    """Whether `compute` also takes whether DST has 32 bits."""
    constants: str | None = None
    """The constants or macros that its init loads, and without which it is wrong. Any init that loads them will do."""
    truncates: bool = False
    """Whether it leaves the narrowing for a 16-bit DST to SFPSTORE, which truncates."""
    defined_by: Callable[[list[Array], list[Array]], Array] | None = None
    """From the inputs' values and origins, the result's origins. By default each input counts for every element."""
    refuses: tuple[str, Callable[..., Any]] | None = None
    """Operands for which tt-metal promises no result: in words, and as a test that is called like `compute`."""
    vector_mode: bool = False
    """Whether it takes a VectorMode last."""
    generated: bool = True
    """A generated declaration ignores template arguments but the format. Where more matter, sfpu.h writes it out."""

    @property
    def kept_in(self) -> str:
        """Where its init leaves its `constants`. Functions that keep them in different places do not disturb others."""
        return "macros" if re.search("max|min|signbit|mac_|where|gcd|mul_int", self.constants or "") else "constants"


OWN = "{}"
"""For `constants`, where no other function's init loads the same."""


def family(
    table: dict[str, Callable[..., Any]], init: str = "{}_init", constants: str | None = None, **shared: Any
) -> list[Function]:
    """In `init` and `constants`, {} is the function's name. An init's {stem} drops a type that follows `_tile`."""
    return [
        Function(
            name,
            compute,
            init.format(name, stem=name.partition("_tile")[0] + "_tile"),
            constants=constants and constants.format(name),
            **shared,
        )
        for name, compute in table.items()
    ]


approximated = partial(family, method=Method.APPROXIMATION)
multiply_add = partial(family, method=Method.MULTIPLY_ADD)


def floats(count: int) -> tuple[Number, ...]:
    return (Number.FLOAT,) * count


HUGE_QUOTIENT = (
    "a quotient of more than 23 bits",
    lambda a, b: (np.abs(a / b) >= 1 << FLOAT_MANTISSA_BITS) & np.isfinite(a / b) & (np.abs(np.frexp(b)[0]) != 0.5),
)
"""For `refuses`. A remainder comes from the quotient as a float32, which is then exact only for a power of two."""

COMPARISONS = ("eq", "ne", "lt", "gt", "le", "ge")
"""As both tt-metal and Python's operator module name them."""
