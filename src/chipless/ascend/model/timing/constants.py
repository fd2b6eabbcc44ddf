"""Every number that the estimate rests on, with its evidence. docs/timing.md says which measurements were fitted."""

from typing import NamedTuple

from chipless.ascend.chips import BIAS_TABLE, CHIP_TABLE, FIXPIPE_BUFFER, KB, L0A, L0B, L0C, L1, CoreKind, TaskType
from chipless.machine.timeline import Fabric
from chipless.report.rules import Assumed, Documented, Evidence, Observed


class Figure(NamedTuple):
    value: float
    evidence: Evidence


_CUBE_RATES = Documented("Ascend C API reference, theoretical performance of cube instructions")
_VECTOR_RATES = Documented("Ascend C API reference, theoretical performance of vector instructions")
_L2_GUIDE = Documented("Ascend C programming guide, splitting work for the L2 cache")
_PTO_FITS = Observed("the fits on a 910B3 in PTO's cost model")
_ONE_CORE_ADD = Observed("fitted to cases 0 and 1 of asc-devkit's add_high_performance")
_COPIES = Observed("fitted to asc-devkit's data_copy")
_W4A4_AND_GEMM = Observed("fitted to the pipe shares of svdquant-kernels' W4A4 and of PTO's GEMM at 6144³")

# In cycles.
ISSUE = Figure(5, _W4A4_AND_GEMM)
"""The scalar unit's time for one intrinsic, with the arithmetic around it, which the model does not see."""
SCALAR_ACCESS = Figure(11, _ONE_CORE_ADD)
VECTOR_LATENCY = Figure(24, _PTO_FITS)
CUBE_START = Figure(6, _PTO_FITS)
CUBE_LATENCY = Figure(40, _W4A4_AND_GEMM)
LOCAL_COPY_START = Figure(20, _W4A4_AND_GEMM)
GM_COPY_START = Figure(16, _COPIES)
GM_LATENCY = Figure(220, _ONE_CORE_ADD)
MISS_LATENCY = Figure(310, _ONE_CORE_ADD)
PIPE_SIGNAL = Figure(10, Assumed("no source gives it"))
CORE_SIGNAL = Figure(500, Assumed("no source gives it; about two trips to L2"))

# In bytes for each cycle of one core.
GM_PORT = Figure(128, Observed("fitted to the MTE2 shares of svdquant-kernels' W4A4"))
GM_PORTS = {
    L1.number: Figure(90, Observed("fitted to asc-devkit's data_copy and to the MTE2 shares of PTO's GEMM")),
    L0C.number: Figure(100, _W4A4_AND_GEMM),
}
"""Where the memory at the other end makes it less."""
INTO_MEMORY = {
    L0A.number: Figure(256, _CUBE_RATES),
    L0B.number: Figure(128, _CUBE_RATES),
    L1.number: Figure(128, _CUBE_RATES),
    BIAS_TABLE.number: Figure(32, _CUBE_RATES),
    FIXPIPE_BUFFER.number: Figure(32, _CUBE_RATES),
}
OUT_OF_L0C = Figure(256, _CUBE_RATES)

LONG_VECTOR = {"vexp": 31, "vln": 33, "vsqrt": 39, "vdiv": 30, "vcadd": 46, "vcgadd": 38, "vcgmax": 31, "vcgmin": 31}
"""The latencies in _PTO_FITS that lie well above VECTOR_LATENCY."""

SORT = Figure(40, Observed("fitted to PTO's top-k, which gets 40 % of the rate in the maker's reference"))
"""Cycles for 32 records."""

SLOW_VECTOR = {
    "vexp": (4, 2),
    "vln": (4, 2),
    "vsqrt": (4, 2),
    "vdiv": (4, 2),
    "vmla": (2, 2),
    "vreducev2": (2, 2),
    "vcadd": (7, 7),
    "vcmax": (7, 7),
    "vcmin": (7, 7),
    "vcgadd": (7, 1),
    "vcgmax": (7, 1),
    "vcgmin": (7, 1),
    "vbitsort": (SORT.value, SORT.value),
    "vmrgsort4": (SORT.value, SORT.value),
    "vgather": (25.6, 12.8),
    "vgatherb": (3, 3),
}
"""Cycles for 256 bytes of 16-bit and of 32-bit elements, from _VECTOR_RATES. Every other instruction takes one."""

BANK_GROUPS = Figure(16, Documented("asc-devkit's bank_conflict_ub: each group of UB serves one block in a cycle"))
BANK_SIZE = Figure(64 * KB, Documented("asc-devkit's bank_conflict_ub: an address's top bits pick a group's bank"))
"""The bytes of UB that have one bank in each group."""
READ_AND_WRITE = Figure(1.8, Observed("fitted to scenario 5 of asc-devkit's bank_conflict_ub"))
"""Cycles for a repeat that reads and writes one bank, even with its write put off by a repeat."""

L2_LINE = Figure(512, _COPIES)
"""A burst costs as much as the whole lines that it touches."""
L2_SECTOR = Figure(128, Observed("the counts of L2 hits and misses in asc-devkit's data_copy"))
WRITE_BACK = Figure(1.5, Observed("asc-devkit's add_high_performance and bank_conflict_nd2nz each give this"))
"""The cost to HBM of a dirty line that L2 drops, in reads of a line."""
L2_SIZE = Figure(192 * KB * KB, _L2_GUIDE)

# In bytes for each microsecond of the whole chip.
MEMORY_RATE = Figure(1.5e6, _COPIES)
L2_READ_RATE = Figure(6.2e6, _COPIES)
L2_RATE = Figure(7e6, _L2_GUIDE)

# In microseconds.
LAUNCH = Figure(0.5, _ONE_CORE_ADD)
LAUNCH_PER_CORE = Figure(0.07, Observed("fitted to the task and core times of svdquant-kernels' W4A4"))

_FIRST_LAUNCH = Observed(
    "a whole A2 takes 20 to 21 µs for an empty kernel, by the Ascend C programming guide. In asc-devkit's data_copy, "
    "24 cubes and 48 vector cores each spend about half of that with no pipe at work"
)
FIRST_LAUNCH_PER_CORE = {CoreKind.CUBE: Figure(0.42, _FIRST_LAUNCH), CoreKind.VECTOR: Figure(0.22, _FIRST_LAUNCH)}
"""In place of LAUNCH_PER_CORE when the caches are cold, and all cores miss on the same code and arguments."""


MEGAHERTZ = {
    "910B3": Figure(1800, CHIP_TABLE),
    "910B2": Figure(1800, CHIP_TABLE),
    "A3": Figure(1850, Documented("the clock of PTO's cost model for A2 and A3")),
}


def launch(blocks: int, task_type: TaskType, *, warm: bool) -> float:
    """To start and end this many blocks at once."""
    per_core = (LAUNCH_PER_CORE if warm else FIRST_LAUNCH_PER_CORE[kind] for kind in task_type.value)
    return LAUNCH.value + blocks * sum(each.value for each in per_core)


def fabric(megahertz: float) -> Fabric:
    """The sources give one set of L2 and memory figures for all the chips."""
    memory, reads, both = (rate.value / megahertz for rate in (MEMORY_RATE, L2_READ_RATE, L2_RATE))
    waits = MISS_LATENCY.value, PIPE_SIGNAL.value, CORE_SIGNAL.value
    return Fabric(
        int(L2_LINE.value), int(L2_SIZE.value), memory, reads, both, *waits, int(L2_SECTOR.value), WRITE_BACK.value
    )
