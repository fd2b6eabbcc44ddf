"""Python's side of native/executor.cpp: what it shares among the cores, and the way in which it calls back."""

import ctypes
from collections.abc import Callable, Sequence

from chipless.ascend.chips import Space
from chipless.ascend.model import native_state
from chipless.ascend.model.modes import Modes
from chipless.ascend.model.numbering import MoveNumbers, Numbering
from chipless.ascend.model.tensors import Tensors
from chipless.machine.simulation import Simulation
from chipless.machine.timeline_recording import TimelineRecorder

Answer = Callable[[int, int, int], int | None]

_CALLBACK = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 6)


class Executor:
    def __init__(self, simulation: Simulation, library: bytes, timeline: TimelineRecorder | None) -> None:
        self.functions = native_state.load(library)
        self.answers: dict[int, Sequence[Answer]] = {}
        """By the address of each core, a function for each of the executor's questions."""
        self.modes, self.tensors, self.moves = Numbering[Modes](), Numbering[Tensors](), MoveNumbers()
        self.spaces: dict[int, Space] = {}
        """Those that any plan uses, by number."""
        self._callback = _CALLBACK(self._answer)
        self.native = native_state.Executor(
            python=ctypes.cast(self._callback, ctypes.c_void_p).value,
            times=simulation.times.address,
            timeline=timeline.address if timeline else 0,
            stepwise=simulation.options.shuffler is not None,
            checked=simulation.options.checked,
        )
        self.address = ctypes.addressof(self.native)
        self.error: BaseException | None = None
        """What an answer raised. The executor then stops, and whoever called it raises this."""
        simulation.scheduler.drain_queues = self._drain_ready

    def _drain_ready(self) -> None:
        self.functions.executor_drain_ready(self.address)
        if self.error:
            raise self.error

    def _answer(self, question: int, core: int, first: int, second: int, third: int) -> int:
        try:
            return self.answers[core][question](first, second, third) or 0
        except BaseException as error:
            self.error, self.native.failed = error, True
            return 0
