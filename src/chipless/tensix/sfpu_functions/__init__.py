"""The vector unit's functions. Each gives the exact result, in DST's precision, where the chip approximates.

Signatures, the encoding of parameters and what each init loads follow tt-metal's sources for Wormhole. That the other
chips agree is assumed, and so is IEEE 754 for NaN, infinities, negative zero and denormals.
"""

from chipless.tensix.sfpu_functions.declarations import FUNCTIONS, INITS, declarations
from chipless.tensix.sfpu_functions.table import Function, Number
from chipless.tensix.sfpu_functions.unmodelled import NOT_MODELLED

__all__ = ["FUNCTIONS", "INITS", "NOT_MODELLED", "Function", "Number", "declarations"]
