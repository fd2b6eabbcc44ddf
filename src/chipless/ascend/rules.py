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
    why="Two pipes of one core access the same bytes, at least one writes, and no flag orders them. Pipes run in "
    "parallel, whatever the order of the source. Each time a buffer passes between two pipes, it needs a set_flag "
    "and a wait_flag.",
    on_silicon="Wrong values that repeat from run to run. Floats read back as integers give values near 2^31.",
)
CORE_RACE = Rule(
    "ascend/core-race",
    Kind.RACE,
    Documented(f"{_API}, CrossCoreSetFlag"),
    why="Two cores access the same bytes of GM, at least one writes, and no cross-core flag orders them. Blocks may "
    "run in any order, even when there are more blocks than cores.",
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
    why="A vector operation depends on an earlier one, with no pipe_barrier(PIPE_V) between them. It may start "
    "before the earlier one has finished. This is reported once for a launch.",
    doubt="The compiler's --cce-auto-sync inserts these barriers, and kernels that omit them have passed on silicon. "
    "auto_sync=True assumes that they are inserted.",
)
PIPE_BARRIER = Rule(
    "ascend/missing-pipe-barrier",
    Kind.RACE,
    Documented(f"{_API}, PipeBarrier and Mmad"),
    why="Two instructions on one pipe need a pipe_barrier. Overlapping transfers may complete in any order, and a "
    "small mad may not see the previous mad's result. The compiler inserts no barrier for these, even with "
    "--cce-auto-sync.",
    doubt="PTO's TEXTRACT makes overlapping MTE1 writes with no barrier, and its tests pass on silicon.",
)
ASSUMED_AUTO_SYNC = Rule(
    "ascend/assumed-auto-sync",
    Kind.RACE,
    Documented(f"{_API}, overview of automatic synchronisation"),
    why="These accesses would race without --cce-auto-sync. The launch did not say whether your build uses it, so "
    "chipless assumed the default, which is on. Many projects turn it off. This is reported once for a launch.",
    advice=True,
)
SHARED_CACHE_LINE = Rule(
    "ascend/shared-cache-line",
    Kind.RACE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why="A scalar store to GM shares a cache line with data that another core, or a copy, writes. The cache writes "
    f"back whole lines of {CACHE_LINE} bytes, and so overwrites that data.",
    on_silicon="Some cores' results are missing, and which ones changes from run to run.",
)
UNFLUSHED_STORE = Rule(
    "ascend/unflushed-store",
    Kind.STALE_STATE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why="Another core, or a copy, reads a scalar store to GM before it is flushed. The store stays in its core's "
    "cache until dcci or the end of the kernel. Flags do not flush it.",
    on_silicon="The reader gets the older value, or spins for ever.",
)
STALE_CACHE = Rule(
    "ascend/stale-cache",
    Kind.STALE_STATE,
    Documented(f"{_API}, DataCacheCleanAndInvalid"),
    why="A scalar load reads a cached line of GM that another core, or a copy, has since changed. Any scalar access "
    f"caches a whole line of {CACHE_LINE} bytes, and loads use that copy until dcci.",
    on_silicon="An older value, or a spin that never ends.",
)
MISSING_DSB = Rule(
    "ascend/missing-dsb",
    Kind.RACE,
    Documented(f"{_API}, DataSyncBarrier"),
    why="Scalar stores that bypass the cache may complete in any order, unless there is a dsb between them.",
    on_silicon="Another core sees the signal before the data.",
)
NO_SCHEDULER = Rule(
    "ascend/no-scheduler",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, CrossCoreSetFlag and SyncAll"),
    why="The kernel sends a cross-core flag, but its task type is AIV_ONLY or AIC_ONLY. Those do not start the "
    "scheduler that delivers such flags. chipless delivers them anyway.",
    on_silicon="The cores are not synchronised, or hang.",
)
DEADLOCK = Rule(
    "ascend/deadlock",
    Kind.DEADLOCK,
    Documented(f"{_API}, SetFlag/WaitFlag and CrossCoreWaitFlag"),
    why="A pipe waits for a flag that nothing can still set. wait_flag blocks its pipe, and wait_flag_dev its whole "
    "core.",
    on_silicon="The launch hangs until it times out.",
)
FLAG_LEFT_SET = Rule(
    "ascend/flag-left-set",
    Kind.UNFINISHED,
    CONSTRAINTS,
    why="A flag is set but never waited for, so it stays set after the kernel ends.",
    on_silicon="A later kernel's wait passes too early, so the damage shows somewhere else.",
)
FLAG_SET_TWICE = Rule(
    "ascend/flag-set-twice",
    Kind.STALE_STATE,
    Documented(f"{_API}, SetFlag/WaitFlag"),
    why="A flag between two pipes is set again before its wait. The flag is one bit, so the result is undefined.",
    on_silicon="A hang, notably at a later pipe_barrier(PIPE_ALL).",
    doubt="PTO's cost model counts the sets, and so does chipless.",
)
SIGNAL_OVERFLOW = Rule(
    "ascend/cross-core-overflow",
    Kind.BAD_CONFIG,
    CONSTRAINTS,
    why=f"A cross-core flag can get more than {CROSS_CORE_COUNT} sets ahead of its waits, which overflows its "
    "counter. The sender needs a signal back from the receiver.",
    on_silicon="A hang or an exception, when the receiver falls behind.",
)
GM_OUT_OF_BOUNDS = Rule(
    "ascend/gm-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented("the C++ standard: a pointer is valid only inside its own array"),
    why="An access to GM leaves its array. Each array of a launch is checked separately, even if it is a slice of a "
    "larger one.",
    on_silicon="Usually nothing: a neighbouring tensor is read or overwritten. Far enough out, an MTE exception.",
)


ARRAY_OVERRUN = Rule(
    "ascend/array-overrun",
    Kind.OUT_OF_BOUNDS,
    Documented("the C++ standard: a pointer is valid only inside its own array"),
    why="The kernel indexes a fixed-length array out of bounds, or follows a pointer past the end of a local array.",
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
    why="An operand must start on a multiple of 32 bytes in UB and L1, 512 in L0A and L0B, and 64 in L0C (1024 for "
    "the result of mad). A reduction's result need only be aligned to its own size.",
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
    why="A value computed from uninitialized data is left in GM. On-chip memory, unset variables and arrays from "
    "chipless.empty start uninitialized. Padding is allowed while it stays on chip, or in a workspace that the "
    "kernel reads back.",
    on_silicon="Values that look stable, until another kernel runs first.",
)
UNINITIALIZED_DECISION = Rule(
    "ascend/uninitialized-decision",
    Kind.UNINITIALIZED,
    Observed(_FIELD_NOTES),
    why="A value from uninitialized memory or an unset variable is used as a condition, an address, a divisor or an "
    "instruction's size.",
    on_silicon="Anything, depending on what ran before.",
)
MASK_LEFT_SET = Rule(
    "ascend/mask-left-set",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="A call narrowed the vector mask for its own work and did not restore it, so later code ran with that mask. "
    "A helper whose only job is to set the mask is not reported.",
    on_silicon="Some rows or columns of a tile are silently skipped.",
)
MASK_UNSET = Rule(
    "ascend/mask-unset",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="A mixed kernel uses the vector mask without setting it. Its vector cores can start with the mask that "
    "earlier work left. chipless uses a full mask.",
    on_silicon="A UB out-of-bounds exception, or infinities and NaNs.",
    doubt="Some of PTO's mixed kernels pass on silicon without setting it.",
)
REGISTER_UNSET = Rule(
    "ascend/register-unset",
    Kind.STALE_STATE,
    Documented(f"{_API}, SetFmatrix, SetFixpipeNz2ndFlag and SetDeqScale"),
    why="The instruction depends on a configuration register that this kernel has not set.",
    on_silicon="It runs with whatever the last kernel left there.",
)
OPERAND_OVERLAP = Rule(
    "ascend/operand-overlap",
    Kind.RACE,
    Documented(f"{_API}, general constraints"),
    why="A repeat of an element-wise operation reads what an earlier repeat wrote. That is allowed only for "
    "accumulating into the second source with a repeat stride of 0. chipless runs the repeats in order, except that "
    "a widening conversion of up to five repeats runs all at once.",
    doubt="The reference calls the result unreliable, not wrong.",
)
SOURCE_OVERWRITTEN = Rule(
    "ascend/source-overwritten",
    Kind.RACE,
    Documented(f"{_API}, general constraints, Brcb, Gather and MrgSort"),
    why="A reduction, comparison, selection, copy or rearrangement overwrites a part of its source that a later "
    "repeat reads. Working in place is allowed only if each byte is read before it is overwritten.",
    on_silicon="Wrong values from the second repeat on, or from a later one if the reads run ahead.",
)
HANDOFF_READ_BY_HOST = Rule(
    "ascend/handoff-sentinel",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The cube passes data to the vector cores through a buffer that the host filled with one non-zero value. "
    "Such a fill suggests that the host will read the buffer, and it may still see only the fill. chipless returns "
    "the cube's values.",
    on_silicon="The final output is right, while the hand-off buffer looks untouched from the host.",
    doubt="One project observed it, it has no known mechanism, and shipped kernels work in spite of it.",
    advice=True,
)
HANDOFF_NEVER_FILLED = Rule(
    "ascend/handoff-never-filled",
    Kind.STALE_STATE,
    Observed(_FIELD_NOTES),
    why="The cube passes data to the vector cores through a buffer that the host allocated but never filled. "
    "chipless delivers the data.",
    on_silicon="With torch.empty the vector cores missed the cube's data. With torch.zeros they got it.",
    doubt="One project observed it, it has no known mechanism, and shipped kernels work in spite of it.",
    advice=True,
)
PARAMETER_RANGE = Rule(
    "ascend/parameter-range",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, each instruction's page"),
    why="An argument is outside the instruction's range. For example, the limit is 255 repeats, and 4095 for each "
    "size of mad.",
    on_silicon="The high bits are dropped, so 256 repeats do nothing.",
)
PARAMETER_TRUNCATED = Rule(
    "ascend/parameter-truncated",
    Kind.BAD_CONFIG,
    Assumed("the intrinsics' parameter types are not published, and are taken from how Ascend C calls them"),
    why="A stride or gap does not fit its parameter's type. chipless drops the high bits, as C++ does.",
)
WRONG_UNIT = Rule(
    "ascend/wrong-unit",
    Kind.BAD_CONFIG,
    Documented("Ascend C programming guide, hardware architecture"),
    why="An instruction uses a memory or a pipe that it cannot reach. A cube core has no UB or vector pipe, a vector "
    "core has no L1 or L0, and the scalar unit reaches only GM and UB. Each pointer argument must be in a particular "
    "memory.",
)
QUEUE_EXHAUSTED = Rule(
    "ascend/queue-exhausted",
    Kind.DEADLOCK,
    Documented("Ascend C's TQueBind, whose AllocTensor loops until a buffer is free"),
    why="AllocTensor is called when all the queue's buffers are in use. InitBuffer sets their number, and only "
    "FreeTensor releases one.",
    on_silicon="The launch hangs until it times out.",
)
QUEUE_MISUSE = Rule(
    "ascend/queue-misuse",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, TQue"),
    why="A queue's calls are out of order. After InitBuffer, each tensor must go through AllocTensor, EnQue, DeQue "
    "and FreeTensor on its own queue. DeQue needs a queued tensor, and EnQue cannot exceed the queue's depth.",
    on_silicon="Wrong values or a hang, because the wrong buffer is used or a flag is lost.",
)
QUEUE_LEFT = Rule(
    "ascend/queue-not-drained",
    Kind.UNFINISHED,
    CONSTRAINTS,
    why="A tensor is still queued when its TPipe ends. EnQue sets a flag that only DeQue clears.",
    on_silicon="A later kernel's wait passes too early, so the damage shows somewhere else.",
)
PIPE_LIMIT = Rule(
    "ascend/tpipe-limit",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, TPipe, TQue and TBufPool"),
    why="The kernel exceeds a limit of TPipe: one TPipe at a time, 64 buffers, a pool's size, or 8 event IDs between "
    "two pipes. A queue's buffer holds an event ID from EnQue to DeQue, and from FreeTensor to AllocTensor.",
    on_silicon="A hang, or buffers that overlap.",
)
TENSOR_OVERRUN = Rule(
    "ascend/tensor-overrun",
    Kind.OUT_OF_BOUNDS,
    Documented(f"{_API}, InitBuffer and LocalTensor"),
    why="An operation on a local tensor goes past the end of the tensor's buffer.",
    on_silicon="Nothing at first: the next buffer is read or overwritten.",
    doubt="Buffers are contiguous, and a kernel can span them on purpose.",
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
    why="The kernel uses an array as floats of a type that it does not hold, or the array holds float64, which the "
    "chip lacks. Arrays are never converted.",
    on_silicon="Meaningless numbers.",
)
ARRAY_REINTERPRETED = Rule(
    "ascend/array-reinterpreted",
    Kind.BAD_CONFIG,
    Documented("the types of the kernel's own pointers"),
    why="The kernel uses an array as integers, but it holds floats or integers of another size. Or the kernel both "
    "reads and writes arrays as another type of the same size. Arrays are never converted.",
    on_silicon="Meaningless numbers.",
    doubt="A kernel may reinterpret the bytes on purpose, for example if it only copies them.",
)
PRINT_FORMAT = Rule(
    "ascend/print-format",
    Kind.BAD_CONFIG,
    Documented(f"{_API}, printf"),
    why="A conversion in a printf format has no argument, or one of the wrong type. chipless prints the bare format.",
    doubt="It affects only what is printed.",
)
SPARE_SYNC = Rule(
    "ascend/spare-sync",
    Kind.SPARE,
    Assumed("this is no hardware rule: a new run without the statement gave the same results, and no new finding"),
    why="With advise=True, chipless found that this synchronisation is not needed for these inputs. Other inputs may "
    "need it.",
    advice=True,
)
WIDE_SYNC = Rule(
    "ascend/wide-sync",
    Kind.SPARE,
    Assumed("this is no hardware rule: a new run with the replacement gave the same results, and no new finding"),
    why="PIPE_ALL makes every pipe wait for every other. With advise=True, chipless found that flags are enough for "
    "these inputs.",
    advice=True,
)
UNSUPPORTED = Rule(
    "ascend/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless's own list of intrinsics"),
    why="The kernel ran an intrinsic, or a mode of one, that chipless does not model. The kernel may be correct.",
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
