"""What the cores of one launch share. Instructions never see it."""

from dataclasses import dataclass

from chipless.ascend.model.clues import Clues
from chipless.ascend.model.contention import Contention
from chipless.ascend.model.cross_core import CrossCore
from chipless.ascend.model.data_caches import DataCaches
from chipless.ascend.model.executor import Executor
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.global_memory import GlobalMemory
from chipless.ascend.model.library import Library
from chipless.ascend.model.polling import PolledWords
from chipless.ascend.model.recorded_plans import RecordedPlan
from chipless.ascend.model.timing.recorder import Recorder
from chipless.machine.memory import MemorySystem
from chipless.machine.simulation import Simulation


@dataclass(frozen=True, kw_only=True)
class Processor:
    simulation: Simulation
    memory: MemorySystem
    geometry: Geometry
    gm: GlobalMemory
    cross_core: CrossCore
    polled_words: PolledWords
    caches: DataCaches
    recorder: Recorder | None
    executor: Executor
    contention: Contention
    plans: list[RecordedPlan]
    clues: Clues
    ordered_vector_pipe: bool
    """Whether the compiler has put a barrier between all vector instructions."""
    library: Library
