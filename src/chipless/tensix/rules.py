"""Every check on Tensix kernels."""

from chipless.report.rules import Assumed, Documented, Kind, Observed, Rule
from chipless.runtime import rules as host

_DATAFLOW = "tt-metal, dataflow_api.h"
_COMPUTE = "tt-metal, the compute API's headers"
_ORDERING = Documented("tt-isa-documentation, NoC/Ordering.md")
_WATCHER = Documented("tt-metal, the watcher's checks in sanitize.h")

DEADLOCK = Rule(
    "tensix/deadlock",
    Kind.DEADLOCK,
    Documented(_DATAFLOW),
    why="A thread waits for pages, a semaphore or DST, and no thread that can still run will end the wait. A loop "
    "counts as a wait if it loads the same few words 50,000 times while nothing else happens.",
    on_silicon="The program hangs, and the card needs a reset.",
)
RACE = Rule(
    "tensix/race",
    Kind.RACE,
    _ORDERING,
    why="Two threads access the same bytes, at least one writes, and no circular buffer or semaphore orders them.",
    on_silicon="Wrong values, or a lost signal and a hang, depending on timing.",
)
MISSED_VALUE = Rule(
    "tensix/missed-value",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A thread waits for a semaphore to have a certain value, but another thread can change it again before the "
    "waiting thread sees that value.",
    on_silicon="A hang, whenever the waiting thread is slow.",
)
UNORDERED_LOOK = Rule(
    "tensix/unordered-look",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A thread reads a semaphore or a counter once, and nothing orders that read with a change to it. chipless "
    "returns the oldest value that the read could see.",
    on_silicon="The old value or the new one, depending on timing.",
    doubt="Either value may be acceptable to the kernel.",
)
STALE_CACHE = Rule(
    "tensix/stale-cache",
    Kind.STALE_STATE,
    Documented("tt-metal, invalidate_l1_cache in cache.h"),
    why="A loop polls a word on Blackhole without calling invalidate_l1_cache. Each thread has a small cache of L1, "
    "which does not see other writers. noc_semaphore_wait and the API's other waits invalidate it themselves.",
    on_silicon="The loop goes on until something else evicts the word, which may be never.",
    doubt="tt-metal leaves the cache off unless a kernel or the environment turns it on.",
)
READ_NOT_AWAITED = Rule(
    "tensix/read-not-awaited",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="The destination of a NoC read is used or pushed, or its source is changed, before noc_async_read_barrier "
    "returns. Until then the read is still in flight.",
    on_silicon="Stale tiles, often only when DRAM is busy.",
)
SOURCE_OVERWRITTEN = Rule(
    "tensix/source-overwritten",
    Kind.RACE,
    Observed("tt-metal issues 12678 and 27979"),
    why="The source of a NoC write is changed, or its page is popped and refilled, before noc_async_writes_flushed "
    "or a write barrier returns. The write reads its source some time after the call.",
    on_silicon="The new value is sent. The bug often shows on Blackhole but not on Wormhole.",
)
MULTICAST_UNFLUSHED = Rule(
    "tensix/multicast-unflushed",
    Kind.RACE,
    Observed("tt-metal issues 12678 and 27979"),
    why="The source page of a multicast is refilled with no flush. Unlike in tensix/source-overwritten, the compute "
    "kernel does some work first, which usually gives the multicast time to leave.",
    on_silicon="The next block is sent, if the NoC is held up for longer than that work takes.",
    doubt="ttnn's convolutions rely on this.",
)
WRITE_NOT_LANDED = Rule(
    "tensix/write-not-landed",
    Kind.RACE,
    _ORDERING,
    why="A signal can arrive before the data that it announces. They stay in order only if both go to the same core "
    "on the same NoC and virtual channel, and unicast and multicast use different channels. A flush only frees the "
    "source: use a barrier to wait for arrival.",
    on_silicon="The receiver uses old data now and then.",
)
ASSUMED_ORDER = Rule(
    "tensix/assumed-order",
    Kind.RACE,
    _ORDERING,
    why="An increment or a read follows a write to the same place on the same channel, with no barrier between them. "
    "The documentation does not order the increment, and orders the read only if it stays on that channel. "
    "Or a thread waits for a flag that comes before the last 16 bytes of a write, and uses the rest of that write.",
    doubt="Production kernels rely on the first of these orders.",
)
OVERLAPPING_READS = Rule(
    "tensix/overlapping-reads",
    Kind.RACE,
    _ORDERING,
    why="Two NoC reads in flight have overlapping destinations. Their responses can arrive in any order.",
    doubt="It is harmless where both bring the same values, or where those bytes go unused.",
)
IN_FLIGHT = Rule(
    "tensix/in-flight-at-exit",
    Kind.UNFINISHED,
    Documented("tt-metal, the assertions after kernel_main in brisck.cc"),
    why="The kernel ends with a read, write or increment in flight, and the firmware does not wait for it. Each kind "
    "has its own barrier. A semaphore's multicast counts as a write, and a posted write needs "
    "noc_async_posted_writes_flushed.",
    on_silicon="The next program's barriers hang, or its memory is overwritten.",
)
UNACKNOWLEDGED = Rule(
    "tensix/unacknowledged-at-exit",
    Kind.UNFINISHED,
    Observed("tt-metal issue 9523 and pull request 45963"),
    why="The kernel ends before the NoC has acknowledged its last transfer. Either it only flushed its last writes, "
    "or it got the receiver's reply to an increment but did not call the atomic barrier.",
    on_silicon="The next program or the host can read the old data, or the next program's atomic barrier can hang.",
    doubt="The firmware's own check asks only that writes have left, and an acknowledgement is seldom that late.",
)
CB_NO_RESERVE = Rule(
    "tensix/cb-no-reserve",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A producer pushes pages that it did not reserve with cb_reserve_back. cb_push_back does not wait, so the "
    "producer can overwrite pages that the consumer still needs.",
    on_silicon="Tiles are lost whenever the consumer is slow.",
)
CB_UNRESERVED = Rule(
    "tensix/cb-unreserved",
    Kind.BAD_CONFIG,
    Documented(_DATAFLOW),
    why="Pages were pushed without cb_reserve_back. A buffer with backed_by= is exempt.",
    doubt="In this run they happened to be free.",
)
CB_NO_WAIT = Rule(
    "tensix/cb-no-wait",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A consumer pops pages that it did not wait for with cb_wait_front. cb_pop_front does not wait, so the "
    "consumer can overtake the producer. Waits do not add up: each one gives the total since the last pop.",
    on_silicon="Old tiles are used, and the buffer's counters go wrong.",
)
CB_CAPACITY = Rule(
    "tensix/cb-capacity",
    Kind.DEADLOCK,
    Documented(_DATAFLOW),
    why="A call asks for more pages than the circular buffer has, so a wait for them can never end.",
    on_silicon="A hang.",
)
CB_WRAP = Rule(
    "tensix/cb-wrap",
    Kind.OUT_OF_BOUNDS,
    Documented(_DATAFLOW),
    why="A push or a pop crosses the end of the circular buffer. One call's pages must be contiguous, so the counts "
    "must add up to exactly the buffer's size before it wraps.",
    on_silicon="The pointer runs on into the next buffer.",
)
CB_UNDECLARED = Rule(
    "tensix/cb-undeclared",
    Kind.BAD_CONFIG,
    Documented("tt-metal, CreateCircularBuffer"),
    why="The kernel uses a circular buffer that the program does not declare on its core.",
    on_silicon="A hang, or writes through whatever the last program left there.",
)
SEMAPHORE_UNDECLARED = Rule(
    "tensix/semaphore-undeclared",
    Kind.UNINITIALIZED,
    Documented("tt-metal, CreateSemaphore and finalize_sems"),
    why="The kernel increments an uninitialized word, or writes a semaphore that the host did not create on any "
    "core. tt-metal reserves space only for the semaphores that the host created.",
    on_silicon="The count starts from whatever the last program left there, or other launch data is overwritten.",
)
MISSING_ARGUMENT = Rule(
    "tensix/missing-argument",
    Kind.BAD_CONFIG,
    Documented(_DATAFLOW),
    why="The kernel reads a runtime argument that the host did not pass to its core.",
    on_silicon="It gets whatever the last program left there.",
)
WRONG_CORE = Rule(
    "tensix/wrong-core",
    Kind.BAD_CONFIG,
    _WATCHER,
    why="A transfer goes to coordinates with no Tensix core, or to a core where the program has no kernel or data. "
    "Note that kernels use physical coordinates, and the host uses logical ones.",
    on_silicon="A hang, or another core's memory is overwritten.",
)
MULTICAST_RECTANGLE = Rule(
    "tensix/multicast-rectangle",
    Kind.BAD_CONFIG,
    _WATCHER,
    why="Both corners of a multicast must be Tensix cores, and it must reach at least one core besides the sender.",
    on_silicon="A hang.",
)
MULTICAST_DIRECTION = Rule(
    "tensix/multicast-direction",
    Kind.BAD_CONFIG,
    Documented("tt-isa-documentation, NoC/MemoryMap.md"),
    why="A multicast's corners are in the wrong order, so it wraps around the chip. It runs towards higher "
    "coordinates on NoC 0, and lower ones on NoC 1. Wrapping is allowed if num_dests matches it.",
    on_silicon="Other cores get the data, and the barrier hangs.",
)
MULTICAST_COUNT = Rule(
    "tensix/multicast-count",
    Kind.BAD_CONFIG,
    Documented(_DATAFLOW),
    why="num_dests must be the number of Tensix cores in the rectangle, counting the sender only with loopback. The "
    "barrier expects that many acknowledgements.",
    on_silicon="The next barrier hangs, or returns early.",
)
OPEN_LINK = Rule(
    "tensix/open-link",
    Kind.DEADLOCK,
    _WATCHER,
    why="A series of linked multicasts is not closed. It keeps its path reserved until a multicast with "
    "linked=false, and meanwhile this core can send nothing else on that NoC.",
    on_silicon="A hang, here or in the next program.",
)
MISALIGNED = Rule(
    "tensix/misaligned",
    Kind.MISALIGNED,
    _WATCHER,
    why="The two addresses of a transfer must be equal modulo 16 bytes, or for a read of DRAM modulo 32 (64 on "
    "Blackhole). A word, such as a semaphore, must be aligned to its size.",
    on_silicon="The data arrives shifted.",
)
EMPTY_TRANSFER = Rule(
    "tensix/empty-transfer",
    Kind.BAD_CONFIG,
    _WATCHER,
    why="A transfer has a size of 0. One cause is an undeclared circular buffer, whose tile size is 0 in chipless.",
)
L1_OUT_OF_BOUNDS = Rule(
    "tensix/l1-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    _WATCHER,
    why="An access goes outside L1, a write goes into the firmware's area, or a write or a tile runs past the end of "
    "its circular buffer or tensor.",
    on_silicon="A neighbouring buffer, or the firmware, is overwritten.",
)
DRAM_OUT_OF_BOUNDS = Rule(
    "tensix/dram-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented("tt-metal, dataflow_api_addrgen.h, for where each page lies"),
    why="A transfer must stay inside the pages that one buffer has in that bank.",
    on_silicon="Usually nothing: another tensor is read or overwritten.",
)
DRAM_OVER_READ = Rule(
    "tensix/dram-over-read",
    Kind.OUT_OF_BOUNDS,
    Documented("tt-metal, dataflow_api_addrgen.h, for where each page lies"),
    why="A read starts in a DRAM buffer and ends up to 128 bytes past it. The extra bytes count as uninitialized.",
    on_silicon="Nothing, unless the kernel uses them.",
    doubt="ttnn's kernels for unaligned rows rely on this.",
)
DST_PROTOCOL = Rule(
    "tensix/dst-protocol",
    Kind.RACE,
    Documented("tt-metal, reg_api.h"),
    why="A thread uses DST when it does not own it. Math owns DST from tile_regs_acquire to tile_regs_commit, and "
    "pack owns it from tile_regs_wait to tile_regs_release.",
    on_silicon="Half-computed tiles are packed, or finished ones are overwritten.",
)
DST_UNRELEASED = Rule(
    "tensix/dst-unreleased",
    Kind.UNFINISHED,
    Documented("tt-metal, reg_api.h"),
    why="Math committed DST more often than pack released it.",
    on_silicon="The next kernel hangs as it starts.",
)
DST_CAPACITY = Rule(
    "tensix/dst-capacity",
    Kind.OUT_OF_BOUNDS,
    Documented("tt-isa-documentation, Dst.md, for its size; tt-metal, get_dest_max_tiles in ckernel.h, for the halves"),
    why="A tile's index is beyond the half of DST that math or pack is using. A half holds 8 tiles, or 4 with "
    "fp32_dest. full_sync doubles that.",
    on_silicon="The half that is being packed is overwritten.",
)
DST_UNWRITTEN = Rule(
    "tensix/dst-unwritten",
    Kind.UNINITIALIZED,
    Documented("tt-isa-documentation, ZEROACC.md"),
    why="Between an acquire and its release, pack took only tiles of DST that math did not write, although math "
    "wrote others.",
    on_silicon="The packer reads such a tile as zeros, and the result is lost.",
    doubt="The kernel may want a tile of zeros.",
)
MISSING_INIT = Rule(
    "tensix/missing-init",
    Kind.STALE_STATE,
    Documented(_COMPUTE),
    why="An operation runs without its init. Each kind of operation needs its own init, and needs it again after "
    "another kind's. The kernel also needs one start-up call first, and tilize and untilize need their uninit.",
    on_silicon="The earlier operation runs instead, or the core hangs.",
)
SFPU_INIT = Rule(
    "tensix/sfpu-init",
    Kind.STALE_STATE,
    Documented(_COMPUTE),
    why="An SFPU function runs although its init was never called.",
    doubt="If this function's init loads no constants, another function's init may be enough.",
)
SFPU_INIT_REPLACED = Rule(
    "tensix/sfpu-init-replaced",
    Kind.STALE_STATE,
    Documented("tt-metal's SFPU kernels, for what each init loads"),
    why="An SFPU function runs after another function's init has replaced its set-up. All functions share three "
    "programmable constants and one set of macros, so call the init again. chipless's built-in functions still give "
    "the right result, and those from the ttnn wheel go wrong as on the chip.",
    on_silicon="Plausible but wrong values.",
    doubt="The two inits may load different registers, or the same values. That differs between chips and releases.",
)
INIT_BEFORE_RECONFIG = Rule(
    "tensix/init-before-reconfig",
    Kind.STALE_STATE,
    Observed("tt-metal pull requests 55072 and 52712"),
    why="The unpackers' formats are reconfigured after an init, but the init expects them to be set already.",
    on_silicon="With TT_METAL_LLK_ASSERTS=1 the core halts, which looks like a hang.",
    doubt="Without the assertions, the results are the same.",
)
REDUCE_UNINIT = Rule(
    "tensix/reduce-uninit",
    Kind.STALE_STATE,
    Documented("tt-metal, reduce.h"),
    why="A tile is packed after a reduction, with no reduce_uninit. Until that call, the packer keeps only one row, "
    "column or value of each tile. chipless does the same.",
    on_silicon="The rest of each tile is zero.",
    doubt="The kernel may want only that part.",
)
STALE_FORMAT = Rule(
    "tensix/stale-format",
    Kind.STALE_STATE,
    Documented("tt-metal, reconfig_data_format.h"),
    why="A circular buffer's format is not the one that the unpacker or the packer was configured for. They do not "
    "switch formats by themselves. Note that a matmul's first operand goes to SrcB, and its second to SrcA.",
    on_silicon="The bytes are read or written as the old format.",
)
BAD_FORMAT = Rule(
    "tensix/bad-format",
    Kind.BAD_CONFIG,
    Documented("tt-isa-documentation, UNPACR_Regular.md, Packers/FormatConversion.md and Packers/ReLU.md"),
    why="The chip cannot do this conversion. A buffer in unpack_to_dest can only be copied, and only into a 32-bit "
    "DST. The packer cannot convert between 16-bit integers and floats, and its ReLU's threshold cannot be negative.",
    on_silicon="Garbage.",
)
UINT16_HALF = Rule(
    "tensix/uint16-half",
    Kind.BAD_CONFIG,
    Observed("tt-metal issue 50215, and llk_math_eltwise_unary_datacopy.h"),
    why="With fp32_dest, a copy puts a uint16 in the low half of DST's word, and the packer takes the high half.",
    on_silicon="The packed tile holds zeros, or leftovers.",
    doubt="Other releases of tt-metal may copy it to the high half.",
)
FLOATS_AS_UINT16 = Rule(
    "tensix/floats-as-uint16",
    Kind.BAD_CONFIG,
    Documented("tt-isa-documentation, Dst.md"),
    why="The packer does not convert a float to uint16. It writes the sign, the mantissa, then the exponent.",
    on_silicon="1.0 becomes 127. Only the matrix unit reads that as 1.0 again.",
    doubt="ttnn's moe relies on this.",
)
ACCUMULATOR_ERRATUM = Rule(
    "tensix/accumulator-erratum",
    Kind.BAD_CONFIG,
    Observed("tt-metal issue 38306; the condition is that of Tenstorrent's simulator, ttsim"),
    why="With fp32_dest, Wormhole normalises a sum wrongly if its terms cancel to exactly minus one unit in the last "
    "place. That is rare, and most likely at HiFi4. chipless gives the chip's wrong value for an element-wise "
    "operation, and the right sum for a matrix product or a reduction.",
    on_silicon="One element is off by a negative power of two, about 16 times its largest term.",
    doubt="This is a fault of the chip, and depends on the data.",
)
UNINITIALIZED_OUTPUT = Rule(
    "tensix/uninitialized-output",
    Kind.UNINITIALIZED,
    Documented("tt-metal clears neither L1 nor a new buffer; tt-isa-documentation, ZEROACC.md"),
    why="A value computed from uninitialized memory is left in a tensor. Padding outside the tensor's shape is "
    "allowed. An unwritten part of DST is zero to the packer and the matrix unit, but uninitialized to the SFPU.",
    on_silicon="Values that look stable, until another program runs first.",
)
UNINITIALIZED_DECISION = Rule(
    "tensix/uninitialized-decision",
    Kind.UNINITIALIZED,
    Documented("tt-metal clears neither L1 nor a new buffer"),
    why="A value from uninitialized memory is used as a condition, an address or a size.",
    on_silicon="Anything, depending on what ran before.",
)
SCALAR_MISALIGNED = Rule(
    "tensix/scalar-misaligned",
    Kind.MISALIGNED,
    Assumed("C++ requires it"),
    why="A kernel's own load or store should be aligned to its type.",
)
SPARE_SYNC = Rule(
    "tensix/spare-sync",
    Kind.SPARE,
    Assumed("this is no hardware rule: a new run without the statement gave the same results, and no new finding"),
    why="With advise=True, chipless found that this synchronisation is not needed for these inputs. Other inputs may "
    "need it.",
    advice=True,
)
WIDE_SYNC = Rule(
    "tensix/wide-sync",
    Kind.SPARE,
    Assumed("this is no hardware rule: a new run with the replacement gave the same results, and no new finding"),
    why="A write barrier waits until writes have arrived. With advise=True, chipless found that a flush is enough "
    "for these inputs.",
    advice=True,
)
UNSUPPORTED = Rule(
    "tensix/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless's own list of device calls"),
    why="The kernel used a call, or a mode of one, that chipless does not model. The kernel may be correct.",
)
UNWRITTEN_OUTPUT = host.UNWRITTEN_OUTPUT.declare("tensix", host.MAY_BE_PADDING)
_QUEUES = Documented("tt-metal's report on performance optimisations for models, on multiple command queues")
STREAM_RACE = host.STREAM_RACE.declare("tensix", _QUEUES)
HOST_RACE = host.HOST_RACE.declare("tensix", Documented("tt-metal's host_api.hpp, on blocking and Finish"))
READ_NEVER_AWAITED = Rule(
    "tensix/read-never-awaited",
    Kind.RACE,
    Documented("tt-metal's host_api.hpp, on blocking and Finish"),
    why="A non-blocking read is still pending when the device is closed. Its destination is too small for chipless "
    "to see whether the host used it, which would be tensix/host-race.",
    on_silicon="The host uses old or half-written data.",
    doubt="The host may use the data only after closing the device, or never.",
)
