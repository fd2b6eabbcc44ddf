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
    why="A wait for pages, a semaphore or DST holds its thread until another thread answers. Here none that can still "
    "run will. A loop that loads the same few words 50,000 times, while nothing else happens, counts as such a wait.",
    on_silicon="The program hangs, and the card needs a reset.",
)
RACE = Rule(
    "tensix/race",
    Kind.RACE,
    _ORDERING,
    why="Two threads touch the same bytes, one of them writing, and no circular buffer or semaphore orders them.",
    on_silicon="Wrong values, or a lost signal and a hang, depending on timing.",
)
MISSED_VALUE = Rule(
    "tensix/missed-value",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A wait on a semaphore polls it. Here nothing keeps another thread from changing the word again before the "
    "waiting thread has seen the value that it wants.",
    on_silicon="A hang, whenever the waiting thread is the slower.",
)
UNORDERED_LOOK = Rule(
    "tensix/unordered-look",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A thread loads a semaphore or a count once, and nothing orders that load with a change to it. The model gives "
    "the oldest value that the load could see.",
    on_silicon="The old value or the new one, depending on timing.",
    doubt="The kernel may be content with either.",
)
STALE_CACHE = Rule(
    "tensix/stale-cache",
    Kind.STALE_STATE,
    Documented("tt-metal, invalidate_l1_cache in cache.h"),
    why="Only on Blackhole, each thread has a small cache of L1, which others' writes do not reach. A loop that polls "
    "a word must invalidate it. noc_semaphore_wait and the other waits of the API do so themselves.",
    on_silicon="The loop goes on until something else evicts the word, which may be never.",
    doubt="tt-metal leaves the cache off unless a kernel or the environment turns it on.",
)
READ_NOT_AWAITED = Rule(
    "tensix/read-not-awaited",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="A NoC read is under way until noc_async_read_barrier returns. Before that its destination holds old data, so "
    "it can be neither used nor pushed, and its source must stay as it is.",
    on_silicon="Stale tiles, often only when DRAM is busy.",
)
SOURCE_OVERWRITTEN = Rule(
    "tensix/source-overwritten",
    Kind.RACE,
    Observed("tt-metal issues 12678 and 27979"),
    why="A NoC write reads its source some time after it is issued. Until noc_async_writes_flushed or a write barrier "
    "returns, that source must not change, and its page must not be popped for the producer to fill again.",
    on_silicon="The new value is sent. Wormhole often gets by where Blackhole does not.",
)
MULTICAST_UNFLUSHED = Rule(
    "tensix/multicast-unflushed",
    Kind.RACE,
    Observed("tt-metal issues 12678 and 27979"),
    why="As tensix/source-overwritten, for a multicast whose page is filled again only after the compute kernel has "
    "worked in between. Nothing makes sure that the multicast has left by then.",
    on_silicon="The next block is sent, if the NoC is held up for longer than that work takes.",
    doubt="ttnn's convolutions rely on this.",
)
WRITE_NOT_LANDED = Rule(
    "tensix/write-not-landed",
    Kind.RACE,
    _ORDERING,
    why="A signal can overtake the data that it announces, unless both go to the same core on the same NoC and virtual "
    "channel. Unicast and multicast use different channels. A flush frees the source; only a barrier shows arrival.",
    on_silicon="The receiver uses old data now and then.",
)
ASSUMED_ORDER = Rule(
    "tensix/assumed-order",
    Kind.RACE,
    _ORDERING,
    why="An increment, or a read, follows a write to the same place on the same channel, with no barrier between. The "
    "documentation promises nothing for the increment, and orders the read only if it keeps that channel.",
    doubt="Production kernels rely on this order.",
)
OVERLAPPING_READS = Rule(
    "tensix/overlapping-reads",
    Kind.RACE,
    _ORDERING,
    why="Responses to reads arrive in any order, so two that are under way must not fill the same bytes.",
    doubt="It is harmless where both bring the same values, or where those bytes go unused.",
)
IN_FLIGHT = Rule(
    "tensix/in-flight-at-exit",
    Kind.UNFINISHED,
    Documented("tt-metal, the assertions after kernel_main in brisck.cc"),
    why="The firmware does not wait for a kernel's reads, writes or increments. Each has a barrier of its own, and a "
    "semaphore's multicast is a write. A posted write needs noc_async_posted_writes_flushed.",
    on_silicon="The next program's barriers hang, or its memory changes under it.",
)
UNACKNOWLEDGED = Rule(
    "tensix/unacknowledged-at-exit",
    Kind.UNFINISHED,
    Observed("tt-metal issue 9523 and pull request 45963"),
    why="The kernel flushed its last writes but did not wait for them to land. Or its last increment has been "
    "answered by the receiver, but the NoC's own acknowledgement has not been waited for.",
    on_silicon="The next program or the host can read the old data, or the next program's atomic barrier can hang.",
    doubt="The firmware's own check asks only that writes have left, and an acknowledgement is seldom that late.",
)
CB_NO_RESERVE = Rule(
    "tensix/cb-no-reserve",
    Kind.RACE,
    Documented(_DATAFLOW),
    why="cb_push_back does not wait. Without cb_reserve_back for as many pages, the producer can lap the consumer.",
    on_silicon="Tiles are lost whenever the consumer is the slower.",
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
    why="cb_pop_front does not wait. Without cb_wait_front for as many pages, the consumer can pass the producer. "
    "Repeated waits do not add up: each gives the total since the last pop.",
    on_silicon="Old tiles are used, and the buffer's counters go wrong.",
)
CB_CAPACITY = Rule(
    "tensix/cb-capacity",
    Kind.DEADLOCK,
    Documented(_DATAFLOW),
    why="A call names more pages than the circular buffer has, so a wait for them can never end.",
    on_silicon="A hang.",
)
CB_WRAP = Rule(
    "tensix/cb-wrap",
    Kind.OUT_OF_BOUNDS,
    Documented(_DATAFLOW),
    why="The pages of one call are contiguous. In each lap, the pushes, and the pops, must end exactly at the end.",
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
    why="A word that nothing has set is incremented, or a semaphore is written that the program has on no core. "
    "tt-metal leaves room only for those that the host created.",
    on_silicon="It counts on from whatever the last program left there, or other launch data is overwritten.",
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
    why="Kernels address cores by physical coordinates, and the host by logical ones. This transfer goes where there "
    "is no Tensix core, or to one where the program has neither a kernel nor data.",
    on_silicon="A hang, or another core's memory is overwritten.",
)
MULTICAST_RECTANGLE = Rule(
    "tensix/multicast-rectangle",
    Kind.BAD_CONFIG,
    _WATCHER,
    why="Both corners of a multicast must be Tensix cores, and it must reach one other than its sender.",
    on_silicon="A hang.",
)
MULTICAST_DIRECTION = Rule(
    "tensix/multicast-direction",
    Kind.BAD_CONFIG,
    Documented("tt-isa-documentation, NoC/MemoryMap.md"),
    why="A multicast runs from its start to its end the way its NoC does: towards higher coordinates on NoC 0, and "
    "lower ones on NoC 1. Given the other way round, it wraps around the chip. That is fine if its count says so.",
    on_silicon="Other cores get the data, and the barrier hangs.",
)
MULTICAST_COUNT = Rule(
    "tensix/multicast-count",
    Kind.BAD_CONFIG,
    Documented(_DATAFLOW),
    why="num_dests says how many acknowledgements to expect. It must be the number of Tensix cores in the rectangle, "
    "which includes the sender only with loopback.",
    on_silicon="The next barrier hangs, or returns early.",
)
OPEN_LINK = Rule(
    "tensix/open-link",
    Kind.DEADLOCK,
    _WATCHER,
    why="A linked multicast keeps its path reserved for the next. Until one that is not linked has closed the series, "
    "that NoC can carry no other kind of transfer from this core.",
    on_silicon="A hang, here or in the next program.",
)
MISALIGNED = Rule(
    "tensix/misaligned",
    Kind.MISALIGNED,
    _WATCHER,
    why="The two addresses of a transfer must agree modulo 16 bytes, and for a read of DRAM modulo 32 (64 on "
    "Blackhole). A word, such as a semaphore, is aligned to its size.",
    on_silicon="The data arrives shifted.",
)
EMPTY_TRANSFER = Rule(
    "tensix/empty-transfer",
    Kind.BAD_CONFIG,
    _WATCHER,
    why="A transfer needs at least one byte. The tile size of an undeclared circular buffer is 0 in the model.",
)
L1_OUT_OF_BOUNDS = Rule(
    "tensix/l1-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    _WATCHER,
    why="An access leaves L1, a write lands in the firmware's part, or a write or a tile runs past the end of its "
    "circular buffer or tensor.",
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
    why="As tensix/dram-out-of-bounds, for a read that starts in a buffer and ends up to 128 bytes past it. Those "
    "bytes count as never written.",
    on_silicon="Nothing, unless the kernel uses them.",
    doubt="ttnn's kernels for unaligned rows rely on this.",
)
DST_PROTOCOL = Rule(
    "tensix/dst-protocol",
    Kind.RACE,
    Documented("tt-metal, reg_api.h"),
    why="Math owns DST from tile_regs_acquire to tile_regs_commit, and pack from tile_regs_wait to tile_regs_release.",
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
    why="Math and pack each work on one half of DST: 8 tiles, or 4 with fp32_dest. full_sync doubles that.",
    on_silicon="The half that is being packed is overwritten.",
)
DST_UNWRITTEN = Rule(
    "tensix/dst-unwritten",
    Kind.UNINITIALIZED,
    Documented("tt-isa-documentation, ZEROACC.md"),
    why="Between an acquire and its release, math wrote some tiles of DST and pack took only others.",
    on_silicon="The packer reads such a tile as zeros, and the result is lost.",
    doubt="The kernel may want a tile of zeros.",
)
MISSING_INIT = Rule(
    "tensix/missing-init",
    Kind.STALE_STATE,
    Documented(_COMPUTE),
    why="An operation only replays what the last init set up. Each kind needs its own init, again after any other, and "
    "the kernel needs one start-up call before them all. Tilize and untilize also need their uninit.",
    on_silicon="The earlier operation runs instead, or the core hangs.",
)
SFPU_INIT = Rule(
    "tensix/sfpu-init",
    Kind.STALE_STATE,
    Documented(_COMPUTE),
    why="An SFPU function runs with no call of its own init.",
    doubt="This function's init may load no constants, and then what another has set up may do.",
)
SFPU_INIT_REPLACED = Rule(
    "tensix/sfpu-init-replaced",
    Kind.STALE_STATE,
    Documented("tt-metal's SFPU kernels, for what each init loads"),
    why="The SFPU has three programmable constants and one set of macros. An init that loads them replaces what an "
    "earlier one left, so a function needs its own init again after another's. The model's own functions compute as "
    "if it had, and those from the ttnn wheel go wrong as on the chip.",
    on_silicon="Plausible but wrong values.",
    doubt="The two inits may load different registers, or the same values. That differs between chips and releases.",
)
INIT_BEFORE_RECONFIG = Rule(
    "tensix/init-before-reconfig",
    Kind.STALE_STATE,
    Observed("tt-metal pull requests 55072 and 52712"),
    why="An init expects the unpackers to have its operands' formats already. Here they are changed after it.",
    on_silicon="With TT_METAL_LLK_ASSERTS=1 the core halts, which looks like a hang.",
    doubt="Without the assertions, the results are the same.",
)
REDUCE_UNINIT = Rule(
    "tensix/reduce-uninit",
    Kind.STALE_STATE,
    Documented("tt-metal, reduce.h"),
    why="reduce_init makes the packer keep one row, column or value of each tile, until reduce_uninit. The model packs "
    "as the chip would.",
    on_silicon="The rest of each tile is zero.",
    doubt="The kernel may want only that part.",
)
STALE_FORMAT = Rule(
    "tensix/stale-format",
    Kind.STALE_STATE,
    Documented("tt-metal, reconfig_data_format.h"),
    why="The unpackers and the packer keep the formats that they were configured for, whichever circular buffer a "
    "call names. A matmul's first operand goes to SrcB, and its second to SrcA.",
    on_silicon="The bytes are read or written as the old format.",
)
BAD_FORMAT = Rule(
    "tensix/bad-format",
    Kind.BAD_CONFIG,
    Documented("tt-isa-documentation, UNPACR_Regular.md, Packers/FormatConversion.md and Packers/ReLU.md"),
    why="The chip has no such conversion. A buffer in unpack_to_dest can only be copied, and only into a 32-bit DST. "
    "The packer cannot turn 16-bit integers into floats or back, and the threshold of its ReLU cannot be negative.",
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
    why="With fp32_dest, Wormhole normalises a sum wrongly if its terms cancel to exactly minus one in its last bit. "
    "That is rare, and most likely at HiFi4. An element-wise result is as wrong in the model. A matrix product or "
    "a reduction goes on with the right sum.",
    on_silicon="One element is off by a negative power of two, about 16 times its largest term.",
    doubt="The fault is the chip's, and depends on the data.",
)
UNINITIALIZED_OUTPUT = Rule(
    "tensix/uninitialized-output",
    Kind.UNINITIALIZED,
    Documented("tt-metal clears neither L1 nor a new buffer; tt-isa-documentation, ZEROACC.md"),
    why="A value computed from never-written memory was left in a tensor. Padding beyond its shape is fine. A part of "
    "DST that nothing has written is zero to the packer and the matrix unit, but undefined to the SFPU.",
    on_silicon="Values that look stable, until another program runs first.",
)
UNINITIALIZED_DECISION = Rule(
    "tensix/uninitialized-decision",
    Kind.UNINITIALIZED,
    Documented("tt-metal clears neither L1 nor a new buffer"),
    why="A value loaded from never-written memory decides a branch, an address or a size.",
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
    Assumed("no rule of the chip's: a new run without it had the same results, and no new finding"),
    why="With advise=True, the launch was built and run again without this synchronisation. Other inputs may need it.",
    advice=True,
)
WIDE_SYNC = Rule(
    "tensix/wide-sync",
    Kind.SPARE,
    Assumed("no rule of the chip's: a new run with less had the same results, and no new finding"),
    why="A write barrier waits until writes have landed. With advise=True, a flush was tried in its place.",
    advice=True,
)
UNSUPPORTED = Rule(
    "tensix/unsupported",
    Kind.UNSUPPORTED,
    Documented("chipless's own list of device calls"),
    why="The kernel used a call, or a mode of one, that the model lacks. The kernel may well be right.",
)
UNWRITTEN_OUTPUT = host.UNWRITTEN_OUTPUT.declare("tensix", host.MAY_BE_PADDING)
_QUEUES = Documented("tt-metal's report on performance optimisations for models, on multiple command queues")
STREAM_RACE = host.STREAM_RACE.declare("tensix", _QUEUES)
HOST_RACE = host.HOST_RACE.declare("tensix", Documented("tt-metal's host_api.hpp, on blocking and Finish"))
READ_NEVER_AWAITED = Rule(
    "tensix/read-never-awaited",
    Kind.RACE,
    Documented("tt-metal's host_api.hpp, on blocking and Finish"),
    why="A read that does not block is still pending when the device is closed. Its destination is too small for the "
    "model to see the host's accesses, which would otherwise be tensix/host-race.",
    on_silicon="The host uses old or half-written data.",
    doubt="The host may use the data only after closing the device, or never.",
)
