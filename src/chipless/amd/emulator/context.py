"""What all the waves of a launch share."""

import numpy as np

from chipless.amd.emulator.diagnosis import Diagnosis
from chipless.amd.emulator.dispatch import Dispatch
from chipless.amd.emulator.lanes import Lanes
from chipless.amd.emulator.watching import Watching
from chipless.amd.semantics.values import U32


class Halt(Exception):
    """A finding has been logged, after which the launch means nothing."""


class Context:
    def __init__(self, dispatch: Dispatch, watching: Watching) -> None:
        self.dispatch, self.watching, self.diagnosis = dispatch, watching, Diagnosis(dispatch)
        self.lane = Lanes(np.arange(dispatch.binary.chip.lanes, dtype=U32)[None])
        self.time = 1
        self.order = dispatch.ordering.native(first_wave=0)
        self.unawaited_writes: dict[int, str] = {}
        """The counter of each copy to LDS, and of each LDS write that some wave has taken into a barrier."""
