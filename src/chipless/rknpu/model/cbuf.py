"""What convolutions have left in CBUF, for DATA_REUSE and WEIGHT_REUSE.

The features start at the first bank, and the weights after DATA_BANK banks. The vendor's LSTM relies on this: it keeps
each gate's weights in a bank of their own, and picks them by DATA_BANK.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from chipless.machine.faults import Fault
from chipless.machine.layouts import Array
from chipless.rknpu import rules
from chipless.rknpu.model.earlier_weights import EarlierWeights
from chipless.rknpu.model.faults import at, setting, unsupported
from chipless.rknpu.model.state import State


class Weights(NamedTuple):
    banks: range
    layout: tuple[object, ...]
    version: object
    """Of the memory that they came from."""
    values: Array
    """By kernel, tap and channel, in the type that the products are made in. Depthwise weights have one kernel."""
    faults: tuple[Fault, ...]


@dataclass
class Cbuf:
    features: Array | None = None
    weights: tuple[Weights, ...] = ()
    earlier: EarlierWeights = field(default_factory=EarlierWeights)

    def evict(self, banks: range) -> None:
        self.weights = tuple(
            each for each in self.weights if each.banks.stop <= banks.start or banks.stop <= each.banks.start
        )


def not_held(state: State, reuse: str, *, loaded: bool) -> Fault:
    if loaded:
        return unsupported(state, reuse, "reusing data of another shape from CBUF")
    place = "CBUF" if reuse == "DATA_REUSE" else f"weights that are still in CBUF at bank {state['DATA_BANK']}"
    message = f"{reuse} is set, and no earlier task has loaded {place}"
    base = "FEATURE_BASE_ADDR" if reuse == "DATA_REUSE" else "DECOMPRESS_ADDR0"
    fix = f"run the task that loads it first, on this core. Or point {base}, which a task that reuses may\n"
    fix += f"leave stale, at the data, and set {setting(state, {reuse: 0})}."
    return Fault.at(rules.NOT_LOADED, message, [at(state, reuse)], fix)
