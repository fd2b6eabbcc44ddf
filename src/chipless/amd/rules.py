"""The checks on a running AMD kernel. Those that need no run are in linter/rules.py."""

from chipless.report.rules import Assumed, Documented, Kind, Rule

_ISA = "AMD's CDNA3 and RDNA4 ISA guides"
_USAGE = "LLVM's AMDGPUUsage"

MISSING_WAIT = Rule(
    "amd/missing-wait",
    Kind.RACE,
    Documented(f'{_ISA}, "Data Dependency Resolution"'),
    why="A load fills its register some time after it is issued, and nothing stalls an instruction that uses the "
    "register first. Only a wait on its counter does. Scalar loads return in any order, so they need a count of 0.",
    on_silicon="The register's old value is used, when memory is slow.",
)
LDS_RACE = Rule(
    "amd/lds-race",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="Two waves touch the same bytes of LDS, one of them writing, with no barrier between them. A barrier covers an "
    "access only if its wave has waited for it. Two lanes race too if they write different values to one place, or if "
    "each writes back an update of what it read there.",
    on_silicon="Wrong values, depending on how the waves are scheduled.",
)
READ_BEFORE_COPY = Rule(
    "amd/read-before-copy",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="A wave reads LDS and comes to a barrier without waiting for the read. After the barrier, another wave starts "
    "a copy from global memory to the same bytes.",
    on_silicon="The read gets the new data, if LDS is very busy.",
    doubt="AMD's own attention kernels do this. A copy takes far longer than a read of LDS.",
)
GLOBAL_RACE = Rule(
    "amd/global-race",
    Kind.RACE,
    Documented(f'{_USAGE}, "Memory Model"'),
    why="Two waves touch the same bytes of global memory, one of them writing, and nothing orders them. A barrier "
    "orders one workgroup. Between workgroups it takes a fence and then an atomic, which the other side reads "
    "before a fence of its own. A wait that another sender could satisfy orders nothing. Two lanes race too if they "
    "write different values to one place, or if each writes back an update of what it read there.",
    on_silicon="Lost updates or stale values.",
)
DEADLOCK = Rule(
    "amd/deadlock",
    Kind.DEADLOCK,
    Documented(f"{_ISA}, on barriers"),
    why="A barrier holds its waves until every other wave of the workgroup has signalled it or ended. Here one never "
    "will, or waves spin on memory that no wave is left to change.",
    on_silicon="The queue hangs, and the driver resets the GPU.",
)
OUT_OF_BOUNDS = Rule(
    "amd/out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented(f"{_ISA}, on memory violations and LDS allocation"),
    why="An access lies outside its array, in global memory, LDS or scratch, or writes to constant data. A read that "
    "cannot fault counts only if its value is used.",
    on_silicon="A memory fault, or another array is changed. LDS past the end reads as 0 and drops writes.",
)
NEGATIVE_OFFSET = Rule(
    "amd/negative-offset",
    Kind.OUT_OF_BOUNDS,
    Documented(f'{_ISA}, "Range Checking"'),
    why="A buffer's offsets are unsigned, so a negative one is out of range wherever it was meant to point. This "
    "buffer claims more bytes than its array has, and the offset is none that code uses as a mask.",
    on_silicon="The load gives 0 and the store is dropped, with no fault.",
)
SHUFFLE_WIDTH = Rule(
    "amd/shuffle-width",
    Kind.BAD_CONFIG,
    Documented(f"{_ISA}, on ds_bpermute_b32"),
    why="A wave of 32 lanes keeps only five bits of a shuffle's source lane. A lane that asks for the one 32 above it "
    "gets its own value, and here that value is used.",
    on_silicon="A sum that was written for 64 lanes counts everything twice.",
)
ABSENT_LANE = Rule(
    "amd/absent-lane",
    Kind.UNINITIALIZED,
    Documented(f"{_ISA}, on ds_bpermute_b32"),
    why="A shuffle reads a lane that is switched off, has no work-item or lies past the wave, and the value is used.",
    on_silicon="It gets 0 from a lane that is off, and otherwise some other lane's value.",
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
    why="A wave starts with only the registers that its descriptor asks for. The value of another one reaches an "
    "address, a branch or an output here.",
    on_silicon="The register holds what an earlier wave left, so results change from run to run.",
)
UNDEFINED_MEMORY = Rule(
    "amd/undefined-memory",
    Kind.UNINITIALIZED,
    Documented(f'{_USAGE}, "Address Spaces"'),
    why="LDS, scratch and a `chipless.empty` array start undefined. A value from them reaches an address, a branch or "
    "an output here.",
    on_silicon="The memory holds what an earlier kernel left, which is often 0 in a first test.",
)
GHOST_LANES = Rule(
    "amd/ghost-lanes",
    Kind.STALE_STATE,
    Documented(f'{_USAGE}, "Initial Kernel Execution State", on EXEC'),
    why="The last wave of a workgroup may have lanes with no work-item, which start switched off. Code that sets EXEC "
    "to all ones, or inverts it, switches them on. Here they reach memory.",
    on_silicon="Stores from work-items that do not exist, which sometimes repeat a right value and hide another bug.",
)
SPARE_SYNC = Rule(
    "amd/spare-sync",
    Kind.SPARE,
    Assumed("no rule of the chip's: a new run without it had the same results, and no new finding"),
    why="With advise=True, the launch was built and run again without this synchronisation. Other inputs may need it.",
    advice=True,
)
UNSUPPORTED = Rule(
    "amd/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless refuses what it does not model"),
    why="The instruction or mode may be valid on the chip, but the emulator lacks it. The launch stops there.",
)
ARRAY_TYPE = Rule(
    "amd/array-type",
    Kind.BAD_CONFIG,
    Documented("the kernel's own signature and arithmetic"),
    why="An array is passed as its bytes. The pointer is to integers, and the array holds floats, integers of another "
    "size, or values whose sign the two types disagree on. Or the pointer has no known type, and the kernel computes "
    "with floats of another type than the array's.",
    on_silicon="Meaningless numbers.",
    doubt="A kernel may mean to reinterpret the bytes, as one that only copies them does.",
)
