"""Every check on Ascend kernels."""

from chipless.ascend.chips import (
    BIAS_TABLE,
    BUFFER_LIMITS,
    CACHE_LINE,
    CONSTRAINTS,
    CROSS_CORE_COUNT,
    FIXPIPE_BUFFER,
    KB,
    L0A,
    L0B,
    L0C,
    L1,
    UB,
    Space,
)
from chipless.report.rules import Assumed, Documented, Kind, Observed, Rule
from chipless.runtime import rules as host

_API = "Ascend C API reference"
_FIELD_NOTES = "ultism/svdquant-kernels, docs/gotchas/ascend.md"

PIPE_RACE = Rule(
    "ascend/pipe-race",
    Kind.RACE,
    Documented(f"{_API}, synchronisation within a core"),
    why="The pipes of a core run side by side, whatever the order of the source. Two that touch the same bytes, one of "
    "them writing, need set_flag and wait_flag between them, in each direction in which the buffer changes hands.",
    on_silicon="Wrong values that repeat from run to run. Floats read back as integers give values near 2^31.",
)
CORE_RACE = Rule(
    "ascend/core-race",
    Kind.RACE,
    Documented(f"{_API}, CrossCoreSetFlag"),
    why="Two cores touch the same bytes of GM, one of them writing, and no cross-core flag orders them. Blocks have no "
    "order among themselves, even when there are more blocks than cores.",
    on_silicon="Wrong values of a plausible size, often only with several blocks or long loops.",
)
DUPLICATE_STORE = Rule(
    "ascend/duplicate-store",
    Kind.RACE,
    Observed("PTO's tests of TPUSH and TPOP with TILE_NO_SPLIT"),
    why="Both vector cores of a block run the same store, with the same values, and nothing orders the two.",
    doubt="Either order leaves the same bytes, and such kernels pass on silicon.",
)
VECTOR_BARRIER = Rule(
    "ascend/missing-vector-barrier",
    Kind.RACE,
    Documented(f"{_API}, PipeBarrier"),
    why="A vector operation may start before the one before it has finished. Dependent ones need "
    "pipe_barrier(PIPE_V) between them. One finding covers the whole launch.",
    doubt="The compiler's --cce-auto-sync inserts these barriers, and kernels that omit them have passed on silicon. "
    "auto_sync=True assumes that they are inserted.",
)
PIPE_BARRIER = Rule(
    "ascend/missing-pipe-barrier",
    Kind.RACE,
    Documented(f"{_API}, PipeBarrier and Mmad"),
    why="Transfers on one pipe that overlap in memory may land in any order, and a small mad may not see the result "
    "of the one before. The compiler inserts no barrier for these, even with --cce-auto-sync.",
    doubt="PTO's TEXTRACT makes overlapping MTE1 writes with no barrier, and its tests pass on silicon.",
)
ASSUMED_AUTO_SYNC = Rule(
    "ascend/assumed-auto-sync",
    Kind.RACE,
    Documented(f"{_API}, overview of automatic synchronisation"),
    why="Nothing said whether the build uses --cce-auto-sync, so its default was assumed. With it off, as many "
    "projects have it, these accesses would race. One piece of advice covers the whole launch.",
    advice=True,
)
SHARED_CACHE_LINE = Rule(
    "ascend/shared-cache-line",
    Kind.RACE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why=f"A scalar store to GM goes into its core's cache, which writes back whole lines of {CACHE_LINE} bytes. "
    "So it undoes what another core, or a copy, has meanwhile written to any part of that line.",
    on_silicon="Some cores' results are missing, and which ones changes from run to run.",
)
UNFLUSHED_STORE = Rule(
    "ascend/unflushed-store",
    Kind.STALE_STATE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why="A scalar store to GM stays in its core's cache until dcci, or the end of the kernel. Until then neither "
    "another core nor a copy sees it, whatever flags lie between.",
    on_silicon="The reader gets the older value, or spins for ever.",
)
STALE_CACHE = Rule(
    "ascend/stale-cache",
    Kind.STALE_STATE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why=f"A scalar access to GM brings its whole line of {CACHE_LINE} bytes into the core's cache. Later loads get "
    "that copy until dcci, whatever another core or a copy has written since.",
    on_silicon="An older value, or a spin that never ends.",
)
MISSING_DSB = Rule(
    "ascend/missing-dsb",
    Kind.RACE,
    Documented(f"{_API}, DataSyncBarrier"),
    why="Scalar stores that bypass the cache may land in any order, unless dsb lies between them.",
    on_silicon="Another core sees the signal before the data.",
)
NO_SCHEDULER = Rule(
    "ascend/no-scheduler",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, CrossCoreSetFlag and SyncAll"),
    why="A scheduler gathers and delivers cross-core flags, and the task types AIV_ONLY and AIC_ONLY do not start "
    "it. The model delivers the flags all the same.",
    on_silicon="The cores are not synchronised, or hang.",
)
DEADLOCK = Rule(
    "ascend/deadlock",
    Kind.DEADLOCK,
    Documented(f"{_API}, SetFlag/WaitFlag and CrossCoreWaitFlag"),
    why="A wait holds its pipe, or for wait_flag_dev its whole core, until a matching signal arrives. Here nothing "
    "that can still run will send one.",
    on_silicon="The launch hangs until it times out.",
)
FLAG_LEFT_SET = Rule(
    "ascend/flag-left-set",
    Kind.UNFINISHED,
    CONSTRAINTS,
    why="A flag that nobody waits for stays set after the kernel ends.",
    on_silicon="A later kernel's wait passes too early, so the damage shows somewhere else.",
)
FLAG_SET_TWICE = Rule(
    "ascend/flag-set-twice",
    Kind.STALE_STATE,
    Documented(f"{_API}, SetFlag/WaitFlag"),
    why="A flag between two pipes is one bit. Setting it again before its wait is undefined.",
    on_silicon="A hang, notably at a later pipe_barrier(PIPE_ALL).",
    doubt="PTO's cost model counts the sets, and so does this one.",
)
SIGNAL_OVERFLOW = Rule(
    "ascend/cross-core-overflow",
    Kind.BAD_CONFIG,
    CONSTRAINTS,
    why=f"A cross-core flag counts to {CROSS_CORE_COUNT}. A sender that can get further ahead than that needs a signal "
    "back from the receiver.",
    on_silicon="A hang or an exception, when the receiver falls behind.",
)
GM_OUT_OF_BOUNDS = Rule(
    "ascend/gm-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented("the C++ standard: a pointer is valid only inside its own array"),
    why="Each array passed to a launch is checked on its own, even where it is a slice of a larger one.",
    on_silicon="Usually nothing: a neighbouring tensor is read or overwritten. Far enough out, an MTE exception.",
)


ARRAY_OVERRUN = Rule(
    "ascend/array-overrun",
    Kind.OUT_OF_BOUNDS,
    Documented("the C++ standard: a pointer is valid only inside its own array"),
    why="The kernel's own code indexes an array of a fixed length outside it, or follows a pointer past the end of a "
    "local array.",
    on_silicon="Another variable is read or overwritten.",
)


def _overflow(space: Space, remark: str = "", on_silicon: str = "An address exception.") -> Rule:
    why = f"{space.name} holds {space.size // KB} KB on A2/A3.{remark}"
    return Rule(f"ascend/{space.name.lower()}-overflow", Kind.OUT_OF_BOUNDS, BUFFER_LIMITS, why, on_silicon)


OVERFLOW = {
    UB.name: _overflow(UB, " AscendC and PTO keep the last 8 KB for themselves."),
    L1.name: _overflow(L1),
    L0A.name: _overflow(L0A),
    L0B.name: _overflow(L0B),
    L0C.name: _overflow(L0C, " The 256 KB figure belongs to A5.", "L0CADDRESSOVERFLOW"),
    BIAS_TABLE.name: _overflow(BIAS_TABLE, " It is the bias table."),
    FIXPIPE_BUFFER.name: _overflow(FIXPIPE_BUFFER, " It holds the FIX pipe's quantization parameters."),
}
MISALIGNED = Rule(
    "ascend/misaligned",
    Kind.MISALIGNED,
    Documented(f"{_API}, general constraints and each instruction's page"),
    why="An operand in UB or L1 starts on a multiple of 32 bytes, one in L0A or L0B on 512, and one in L0C on 64, or "
    "on 1024 as the result of mad. A reduction's result needs only its own size.",
    on_silicon="An alignment exception.",
)
SCALAR_MISALIGNED = Rule(
    "ascend/scalar-misaligned",
    Kind.MISALIGNED,
    Assumed("C++ requires it; no document of the maker's says what the scalar unit does"),
    why="A scalar load or store should be aligned to its type.",
)
UNINITIALIZED_OUTPUT = Rule(
    "ascend/uninitialized-output",
    Kind.UNINITIALIZED,
    Observed(_FIELD_NOTES),
    why="On-chip memory, an unset variable and an array from chipless.empty hold whatever was there before. A value "
    "computed from such bytes was left in GM. Padding is fine while it stays on chip, or in a hand-off buffer that the "
    "kernel reads back.",
    on_silicon="Values that look stable, until another kernel runs first.",
)
UNINITIALIZED_DECISION = Rule(
    "ascend/uninitialized-decision",
    Kind.UNINITIALIZED,
    Observed(_FIELD_NOTES),
    why="A value from never-written memory, or from an unset variable, decides a branch, an address, a divisor or an "
    "instruction's size.",
    on_silicon="Anything, depending on what ran before.",
)
MASK_LEFT_SET = Rule(
    "ascend/mask-left-set",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The vector mask and its mode stay as they were last set. Here one call narrowed the mask for its own work and "
    "returned, and other code then ran under it. A helper that only sets the mask for its caller is fine.",
    on_silicon="Some rows or columns of a tile are silently skipped.",
)
MASK_UNSET = Rule(
    "ascend/mask-unset",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The vector cores of a mixed kernel can start with the mask that earlier work left. The model runs them with a "
    "full mask.",
    on_silicon="A UB out-of-bounds exception, or infinities and NaNs.",
    doubt="Some of PTO's mixed kernels pass on silicon without setting it.",
)
REGISTER_UNSET = Rule(
    "ascend/register-unset",
    Kind.STALE_STATE,
    Documented(f"{_API}, SetFmatrix, SetFixpipeNz2ndFlag and SetDeqScale"),
    why="The instruction takes part of its configuration from a register that this kernel has not set.",
    on_silicon="It runs with whatever the last kernel left there.",
)
OPERAND_OVERLAP = Rule(
    "ascend/operand-overlap",
    Kind.RACE,
    Documented(f"{_API}, general constraints"),
    why="A repeat of a vector operation may not read what an earlier repeat wrote, unless it accumulates into its "
    "second source with a repeat stride of 0. The model runs such repeats one after another, but a widening "
    "conversion of up to five repeats all at once.",
    doubt="The reference calls the result unreliable, not wrong.",
)
SOURCE_OVERWRITTEN = Rule(
    "ascend/source-overwritten",
    Kind.RACE,
    Documented(f"{_API}, general constraints, Brcb, Gather and MrgSort"),
    why="A reduction, a comparison, a selection, a copy or a rearrangement writes its result as it goes. Here that "
    "lands on a part of its source that a later repeat reads. In place is fine if the writes stay behind the reads.",
    on_silicon="Wrong values from the second repeat on, or from a later one if the reads run ahead.",
)
HANDOFF_READ_BY_HOST = Rule(
    "ascend/handoff-sentinel",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The host filled a buffer with one non-zero value, which is how people check that a kernel wrote it. But the "
    "cube writes this buffer for the vector cores, and the host may go on seeing its own fill. The model returns the "
    "cube's values.",
    on_silicon="The final output is right, while the hand-off buffer looks untouched from the host.",
    doubt="One project observed it, it has no known mechanism, and shipped kernels work in spite of it.",
    advice=True,
)
HANDOFF_NEVER_FILLED = Rule(
    "ascend/handoff-never-filled",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The cube hands data to the vector cores through a buffer that the host allocated and never filled. The model "
    "delivers the data.",
    on_silicon="With torch.empty the vector cores missed the cube's data. With torch.zeros they got it.",
    doubt="One project observed it, it has no known mechanism, and shipped kernels work in spite of it.",
    advice=True,
)
PARAMETER_RANGE = Rule(
    "ascend/parameter-range",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, each instruction's page"),
    why="An argument is outside what the instruction accepts, such as 4095 for each size of mad, or 255 repeats.",
    on_silicon="The high bits are dropped, so 256 repeats do nothing.",
)
PARAMETER_TRUNCATED = Rule(
    "ascend/parameter-truncated",
    Kind.BAD_CONFIG,
    Assumed("the intrinsics' parameter types are not published, and are taken from how Ascend C calls them"),
    why="A stride or gap does not fit its parameter. The model drops the high bits, as C++ does.",
)
WRONG_UNIT = Rule(
    "ascend/wrong-unit",
    Kind.BAD_CONFIG,
    Documented("Ascend C programming guide, hardware architecture"),
    why="A cube core has no UB and no vector pipe, a vector core has no L1 or L0, and the scalar unit reaches only GM "
    "and UB. Each pointer argument belongs to one memory.",
)
QUEUE_EXHAUSTED = Rule(
    "ascend/queue-exhausted",
    Kind.DEADLOCK,
    Documented("Ascend C's TQueBind, whose AllocTensor loops until a buffer is free"),
    why="A queue has the number of buffers that InitBuffer gave it, and only FreeTensor makes one free again.",
    on_silicon="The launch hangs until it times out.",
)
QUEUE_MISUSE = Rule(
    "ascend/queue-misuse",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, TQue"),
    why="After InitBuffer, a tensor goes through its own queue by AllocTensor, EnQue, DeQue and FreeTensor. DeQue "
    "needs a tensor to be in the queue, and the queue holds no more than its depth.",
    on_silicon="The wrong buffer is used, or a flag is lost, so wrong values or a hang.",
)
QUEUE_LEFT = Rule(
    "ascend/queue-not-drained",
    Kind.UNFINISHED,
    CONSTRAINTS,
    why="EnQue sets a flag that only DeQue waits for. Resetting or destroying the TPipe does not clear it.",
    on_silicon="A later kernel's wait passes too early, so the damage shows somewhere else.",
)
PIPE_LIMIT = Rule(
    "ascend/tpipe-limit",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, TPipe, TQue and TBufPool"),
    why="A core has one TPipe at a time, with at most 64 buffers, and a pool gives out no more than its size. Two "
    "pipes have 8 event IDs, and a queue's buffer holds one from EnQue to DeQue and from FreeTensor to AllocTensor.",
    on_silicon="A hang, or buffers that overlap.",
)
TENSOR_OVERRUN = Rule(
    "ascend/tensor-overrun",
    Kind.OUT_OF_BOUNDS,
    Documented(f"{_API}, InitBuffer and LocalTensor"),
    why="An operation on a local tensor starts or ends past the end of the tensor's buffer, in whatever comes next.",
    on_silicon="Nothing at first: the next buffer is read or overwritten.",
    doubt="Buffers lie one after another, and a kernel can span them on purpose.",
)
COUNT_ROUNDED_DOWN = Rule(
    "ascend/count-rounded-down",
    Kind.MISALIGNED,
    Documented(f"{_API}, DataCopy and Compare"),
    why="DataCopy moves whole blocks of 32 bytes, and Compare takes whole repeats of 256. The rest is dropped.",
    on_silicon="The last elements keep their old values.",
    doubt="A kernel may rely on the rounding, and handle the rest another way.",
)
ARRAY_TYPE = Rule(
    "ascend/array-type",
    Kind.BAD_CONFIG,
    Documented("the types of the kernel's own pointers"),
    why="An array is passed as its bytes. The kernel takes this one's as floats of another type, or the array holds "
    "float64, which the chip lacks.",
    on_silicon="Meaningless numbers.",
)
ARRAY_REINTERPRETED = Rule(
    "ascend/array-reinterpreted",
    Kind.BAD_CONFIG,
    Documented("the types of the kernel's own pointers"),
    why="An array is passed as its bytes. The kernel takes this one's as integers of another size or in the place of "
    "floats, or it both reads and writes such arrays as another type of the same size.",
    on_silicon="Meaningless numbers.",
    doubt="A kernel may mean to reinterpret the bytes, as one that only moves them does.",
)
PRINT_FORMAT = Rule(
    "ascend/print-format",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, printf"),
    why="A conversion in the format has no argument, or one of another type. The model prints the bare format.",
    doubt="It spoils only what is printed.",
)
SPARE_SYNC = Rule(
    "ascend/spare-sync",
    Kind.SPARE,
    Assumed("no rule of the chip's: a new run without it had the same results, and no new finding"),
    why="With advise=True, the launch was built and run again without this synchronisation. Other inputs may need it.",
    advice=True,
)
WIDE_SYNC = Rule(
    "ascend/wide-sync",
    Kind.SPARE,
    Assumed("no rule of the chip's: a new run with less had the same results, and no new finding"),
    why="PIPE_ALL makes every pipe wait for every other. With advise=True, flags between two were tried in its place.",
    advice=True,
)
UNSUPPORTED = Rule(
    "ascend/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless's own list of intrinsics"),
    why="The kernel ran an intrinsic, or a mode of one, that the model lacks. The kernel may well be right.",
)

_RUNTIME = "CANN's runtime reference"
STREAM_RACE = host.STREAM_RACE.declare(
    "ascend", Documented("CANN's runtime guide: no stream is implicitly ordered with another, not even the default one")
)
HOST_RACE = host.HOST_RACE.declare(
    "ascend",
    Documented(
        f"{_RUNTIME}: aclrtMemcpy and aclrtMemset synchronise with no stream, and aclrtMemcpyAsync returns at once "
        "if its host memory is pinned"
    ),
)
USE_AFTER_FREE = host.USE_AFTER_FREE.declare(
    "ascend", Documented(f"{_RUNTIME}: aclrtFree and aclrtFreeHost free at once, and wait for no task")
)
DOUBLE_FREE = host.DOUBLE_FREE.declare("ascend", Documented(f"{_RUNTIME}, aclrtFree and aclrtFreeHost"))
HOST_OUT_OF_BOUNDS = host.HOST_OUT_OF_BOUNDS.declare("ascend", Documented(f"{_RUNTIME}, aclrtMalloc and aclrtMemcpy"))
BAD_CALL = host.BAD_CALL.declare("ascend", Documented(f"{_RUNTIME}, on each call's parameters"))
UNWRITTEN_OUTPUT = host.UNWRITTEN_OUTPUT.declare("ascend", host.MAY_BE_PADDING)
