"""What all the waves of a launch share."""

from typing import NamedTuple

import numpy as np

from chipless.amd.emulator.diagnosis import Diagnosis
from chipless.amd.emulator.dispatch import Dispatch
from chipless.amd.emulator.lanes import Lanes
from chipless.amd.emulator.polling import Polls
from chipless.amd.emulator.watching import Watching
from chipless.amd.semantics.values import U32


class Halt(Exception):
    """A finding has been logged, after which the launch means nothing."""


class Hints(NamedTuple):
    """What an earlier attempt at the launch has shown."""

    together: bool = False
    """Workgroups may wait for later ones, so as many as possible must run at once."""
    signals: frozenset[int] = frozenset()
    """The plain loads and stores that poll or set a flag, and so count as atomic."""


class Restart(Exception):
    def __init__(self, hints: Hints) -> None:
        self.hints = hints


class Context:
    def __init__(self, dispatch: Dispatch, watching: Watching, hints: Hints) -> None:
        self.hints, self.polls = hints, Polls(dispatch.binary, dispatch.kernel)
        self.dispatch, self.watching, self.diagnosis = dispatch, watching, Diagnosis(dispatch)
        self.lane = Lanes(np.arange(dispatch.binary.chip.lanes, dtype=U32)[None])
        self.time = 1
        self.order = dispatch.ordering.native(first_wave=0)
        self.unawaited: dict[int, str] = {}
        """The counter of each copy to LDS, and of each LDS access that some wave has taken into a barrier."""
