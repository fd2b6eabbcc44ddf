"""Hardware facts of the A2/A3 generation (NPU architecture 2201), each with its evidence."""

from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum

from chipless.report.rules import Documented, Evidence

CONSTRAINTS = Documented("Ascend C programming guide, hardware constraints of NPU architecture 2201")
BUFFER_LIMITS = Documented(
    "PTO buffer_limits.hpp for sizes; Ascend C API reference, general constraints, for alignment"
)

# Documented throughout the Ascend C API reference.
BLOCK = 32
BLOCKS_PER_REPEAT = 8
REPEAT = BLOCK * BLOCKS_PER_REPEAT
FRACTAL_ROWS = 16
FRACTAL = FRACTAL_ROWS * BLOCK
EVENT_IDS = 8
CROSS_CORE_FLAGS = 16
CROSS_CORE_COUNT = 15
CACHE_LINE = 64
SYSTEM_WORKSPACE = 16 << 20
# Assumed: the programming guide gives 16 KB as an example of the size, and no policy. A line is evicted by twice that.
CACHE_LINES = 512


class Pipe(IntEnum):
    """With the values of the compiler's pipe_t."""

    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    ALL = 6
    FIX = 10


class CoreKind(StrEnum):
    CUBE = "cube"
    VECTOR = "vector"


@dataclass(frozen=True, eq=False)  # Pointers are keys of caches, and hashing every field is slow.
class Space:
    """An address space. `number` is ours, and only marks pointers in the compiled code."""

    name: str
    qualifier: str
    number: int
    core: CoreKind | None
    size: int
    alignment: int
    evidence: Evidence = BUFFER_LIMITS


KB = 1024
GM = Space("GM", "__gm__", 1, None, 0, 1)
UB = Space("UB", "__ubuf__", 2, CoreKind.VECTOR, 192 * KB, BLOCK)
L1 = Space("L1", "__cbuf__", 3, CoreKind.CUBE, 512 * KB, BLOCK)
L0A = Space("L0A", "__ca__", 4, CoreKind.CUBE, 64 * KB, FRACTAL)
L0B = Space("L0B", "__cb__", 5, CoreKind.CUBE, 64 * KB, FRACTAL)
L0C = Space("L0C", "__cc__", 6, CoreKind.CUBE, 128 * KB, 64)
BIAS_TABLE = Space("BT", "__biasbuf__", 7, CoreKind.CUBE, 1 * KB, 64)
FIXPIPE_BUFFER = Space("FB", "__fbuf__", 8, CoreKind.CUBE, 2 * KB, 128)
SPACES = {space.number: space for space in (GM, UB, L1, L0A, L0B, L0C, BIAS_TABLE, FIXPIPE_BUFFER)}
COMPARE_MASK = Space("CMPMASK", "", 9, CoreKind.VECTOR, 16, 1, Documented("Ascend C API reference, Compare"))
"""A register that no pointer reaches. As a memory, it is checked for races and never-written bits like any other."""
SPARSE_INDICES = Space(
    "L0B's indices", "", 11, CoreKind.CUBE, L0B.size // 4, 128, Documented("Ascend C API reference, LoadDataWithSparse")
)


@dataclass(frozen=True)
class Chip:
    name: str
    cube_cores: int
    vector_cores: int
    evidence: Evidence


CHIP_TABLE = Documented("the chip table of PTO's flash-attention cost model")
CHIPS = {
    chip.name: chip
    for chip in (
        Chip("910B3", 20, 40, CHIP_TABLE),
        Chip("910B2", 24, 48, CHIP_TABLE),
        Chip("A3", 24, 48, Documented("the description of PTO's GEMM benchmark")),
    )
}


class TaskType(Enum):
    """The cores that run one block of a kernel."""

    VECTOR = (CoreKind.VECTOR,)
    CUBE = (CoreKind.CUBE,)
    MIX_1_1 = (CoreKind.CUBE, CoreKind.VECTOR)
    MIX_1_2 = (CoreKind.CUBE, CoreKind.VECTOR, CoreKind.VECTOR)

    @property
    def mixed(self) -> bool:
        return len(self.value) > 1

    @property
    def kinds(self) -> list[CoreKind]:
        return sorted(set(self.value))

    def blocks_at_once(self, chip: Chip) -> int:
        return chip.vector_cores if self is TaskType.VECTOR else chip.cube_cores
