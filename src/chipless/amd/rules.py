"""The checks on a running AMD kernel. Those that need no run are in linter/rules.py."""

from chipless.report.rules import Assumed, Documented, Kind, Rule

_ISA = "AMD's CDNA3 and RDNA4 ISA guides"
_USAGE = "LLVM's AMDGPUUsage"

MISSING_WAIT = Rule(
    "amd/missing-wait",
    Kind.RACE,
    Documented(f'{_ISA}, "Data Dependency Resolution"'),
    why="A register is used before the wait for the load that fills it. The chip does not stall for the load by "
    "itself. Scalar loads return in any order, so they need a wait with a count of 0.",
    on_silicon="The register's old value is used, when memory is slow.",
)
LDS_RACE = Rule(
    "amd/lds-race",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="Two waves access the same bytes of LDS, at least one writes, and there is no barrier between them. A "
    "barrier orders an access only if the wave has first waited for that access. Two lanes also race if they write "
    "different values to one place, or if both read, modify and write it.",
    on_silicon="Wrong values, depending on how the waves are scheduled.",
)
READ_BEFORE_COPY = Rule(
    "amd/read-before-copy",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="A wave reads LDS and reaches a barrier without waiting for the read. After the barrier, another wave starts "
    "a copy from global memory to the same bytes.",
    on_silicon="The read gets the new data, if LDS is very busy.",
    doubt="AMD's own attention kernels do this. A copy takes far longer than a read of LDS.",
)
GLOBAL_RACE = Rule(
    "amd/global-race",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="Two waves access the same bytes of global memory, at least one writes, and nothing orders them. Within a "
    "workgroup, use a barrier. Between workgroups, the sender needs a fence and then an atomic, and the receiver "
    "must read that atomic and then fence. A wait that a different sender could end orders nothing. Two lanes also "
    "race if they write different values to one place, or if both read, modify and write it.",
    on_silicon="Lost updates or stale values.",
)
DEADLOCK = Rule(
    "amd/deadlock",
    Kind.DEADLOCK,
    Documented(f"{_ISA}, on barriers"),
    why="Waves wait at a barrier that another wave of the workgroup will never reach, or spin on memory that no "
    "remaining wave will change. A wave that has ended counts as having reached the barrier.",
    on_silicon="The queue hangs, and the driver resets the GPU.",
)
OUT_OF_BOUNDS = Rule(
    "amd/out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented(f"{_ISA}, on memory violations and LDS allocation"),
    why="An access goes outside its array in global memory, LDS or scratch, or writes to constant data. A read that "
    "cannot cause a memory fault is reported only if its value is used.",
    on_silicon="A memory fault, or another array is changed. LDS past the end reads as 0 and drops writes.",
)
NEGATIVE_OFFSET = Rule(
    "amd/negative-offset",
    Kind.OUT_OF_BOUNDS,
    Documented(f'{_ISA}, "Range Checking"'),
    why="A buffer access has a negative offset. Offsets are unsigned, so it is always out of range. This is reported "
    "only if the descriptor is larger than the array, and the offset is not one that is commonly used as a mask.",
    on_silicon="The load gives 0 and the store is dropped, with no fault.",
)
SHUFFLE_WIDTH = Rule(
    "amd/shuffle-width",
    Kind.BAD_CONFIG,
    Documented(f"{_ISA}, on ds_bpermute_b32"),
    why="A shuffle written for 64 lanes runs on a wave of 32, and its result is used. The chip keeps only five bits "
    "of the source lane, so a lane that asks for the lane 32 above it gets its own value.",
    on_silicon="A sum that was written for 64 lanes counts everything twice.",
)
ABSENT_LANE = Rule(
    "amd/absent-lane",
    Kind.UNINITIALIZED,
    Documented(f"{_ISA}, on ds_bpermute_b32"),
    why="A shuffle reads a lane that is inactive, has no work-item or lies outside the wave, and the value is used.",
    on_silicon="An inactive lane gives 0. Otherwise the shuffle gets some other lane's value.",
    doubt="A sum is right with a 0, and assembly may rely on the lane's number wrapping around.",
)
SKIPPED_BARRIER = Rule(
    "amd/skipped-barrier",
    Kind.RACE,
    Documented('the HIP and CUDA manuals, on "__syncthreads"'),
    why="Some waves of a workgroup skip a barrier, and go on to an access that the others make only after it. A wave "
    "that just returns early is not reported.",
    on_silicon="The barrier pairs up with the next one that those waves reach, or opens when they end.",
    doubt="AMD's chips do not hang on it. Where it does harm, a race is reported too.",
)
MISALIGNED = Rule(
    "amd/misaligned",
    Kind.MISALIGNED,
    Documented(f"{_ISA}, on alignment"),
    why="An atomic must be aligned to its size. A scalar load of whole words ignores its address's two low bits.",
    on_silicon="A memory fault, or the wrong bytes.",
)
UNDEFINED_REGISTER = Rule(
    "amd/undefined-register",
    Kind.UNINITIALIZED,
    Documented(f'{_USAGE}, "Initial Kernel Execution State"'),
    why="A value from an uninitialized register reaches an address, a branch or an output. At the start of a wave, "
    "only the registers that the kernel's descriptor asks for are set.",
    on_silicon="The register holds what an earlier wave left, so results change from run to run.",
)
UNDEFINED_MEMORY = Rule(
    "amd/undefined-memory",
    Kind.UNINITIALIZED,
    Documented(f'{_USAGE}, "Address Spaces"'),
    why="A value from uninitialized memory reaches an address, a branch or an output. LDS, scratch and arrays from "
    "`chipless.empty` start uninitialized.",
    on_silicon="The memory holds what an earlier kernel left, which is often 0 in a first test.",
)
GHOST_LANES = Rule(
    "amd/ghost-lanes",
    Kind.STALE_STATE,
    Documented(f'{_USAGE}, "Initial Kernel Execution State", on EXEC'),
    why="Lanes with no work-item access memory. A workgroup's last wave may have such lanes, which start inactive. "
    "Code that sets EXEC to all ones, or inverts it, activates them.",
    on_silicon="Stores from work-items that do not exist, which sometimes repeat a right value and hide another bug.",
)
SPARE_SYNC = Rule(
    "amd/spare-sync",
    Kind.SPARE,
    Assumed("this is no hardware rule: a new run without the statement gave the same results, and no new finding"),
    why="With advise=True, chipless found that this synchronisation is not needed for these inputs. Other inputs may "
    "need it.",
    advice=True,
)
UNSUPPORTED = Rule(
    "amd/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless refuses what it does not model"),
    why="The instruction or mode may be valid on the chip, but chipless does not model it. The launch stops there.",
)
ARRAY_TYPE = Rule(
    "amd/array-type",
    Kind.BAD_CONFIG,
    Documented("the kernel's own signature and arithmetic"),
    why="An array's type does not match how the kernel uses it, and arrays are never converted. Either a pointer to "
    "integers is given floats, integers of another size, or values whose sign would change. Or the pointer's type is "
    "unknown, and the kernel computes with floats of another type than the array's.",
    on_silicon="Meaningless numbers.",
    doubt="A kernel may reinterpret the bytes on purpose, for example if it only copies them.",
)
