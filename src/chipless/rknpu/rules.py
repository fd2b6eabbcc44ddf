"""The checks on an RK3588 NPU command stream."""

from chipless.report.rules import Assumed, Documented, Kind, Observed, Rule
from chipless.runtime import rules as host

_MANUAL = "the RK3588 manual's RKNN chapter"
_DRIVER = "Rockchip's rknpu driver, rknpu_job.c"
_ROCKET = "Linux's rocket driver, rocket_job.c"
_NOTES = "gregordinary/rockchip-npu-notes"
_WIKI = "the wiki of happyme531/rknpu2_matmul_open"
_ONE_SOURCE = "Only one source reports it."
_HANG = "The submit times out with errno 110."

CHAIN_PRECISION = Rule(
    "rknpu/chain-precision",
    Kind.BAD_CONFIG,
    Observed("ork-driver, whose int16 matmul result stalled an fp16 element-wise task"),
    why="A task reads a convolution's integer result as floats, or reads its result at another width.",
    on_silicon=f"{_HANG} Otherwise the bits are misread.",
)
REINTERPRETED = Rule(
    "rknpu/reinterpreted",
    Kind.BAD_CONFIG,
    CHAIN_PRECISION.evidence,
    why="A task reads an earlier task's result as a different type. These are not reported: plain copies, a float "
    "result that is stored as int16 and read back as fp16, bf16 that is processed as int16, and a single pixel of "
    "int32 and int16.",
    on_silicon="The bits are misread.",
    doubt="Rockchip's compiler does such things on purpose.",
)
PRECISION = Rule(
    "rknpu/precision",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on each unit's precision fields"),
    why="Two units of one task disagree on the type of the data that passes between them, or the element-wise stage "
    "and its DMA disagree on the operand's size.",
    on_silicon=_HANG,
)
OUTPUT_SIZE = Rule(
    "rknpu/output-size",
    Kind.BAD_CONFIG,
    Observed("ork-driver, whose fp16 and int16 outputs hung until these fields matched"),
    why="The output's size fields do not match OUT_PRECISION. SIZE_E gives the number of surfaces that each group of "
    "channels fills. It, the step between groups and the gap after each line all depend on the output's type.",
    on_silicon=_HANG,
)
OUTPUT_OVERLAP = Rule(
    "rknpu/output-overlap",
    Kind.BAD_CONFIG,
    Observed("the layouts that mtx512/rk3588-npu, allbilly/rk3588 and ork-driver read back"),
    why="The output's strides are too small for its shape and type, so parts of it overlap.",
    on_silicon="Some results are overwritten, with no error.",
)
OPERAND_DMA = Rule(
    "rknpu/operand-dma",
    Kind.BAD_CONFIG,
    Observed("ork-driver, with the vendor's bias stage (0x4040 = 0x20150) under enable 0xd"),
    why="A stage takes its operand from memory, and the DMA that would fetch it is not enabled.",
    on_silicon=_HANG,
)
UNFED_MRDMA = Rule(
    "rknpu/unfed-mrdma",
    Kind.BAD_CONFIG,
    Observed(_NOTES),
    why="A convolution enables DPU_RDMA and leaves MRDMA on, though no stage takes its data. Rockchip and Mesa "
    "both turn it off.",
    on_silicon=_HANG,
    doubt=_ONE_SOURCE,
)
ERDMA_ALONE = Rule(
    "rknpu/erdma-alone",
    Kind.BAD_CONFIG,
    Observed(f"{_NOTES}, on its fp16 accumulation"),
    why="A convolution has a per-element operand, as in a residual add, and fetches it with ERDMA alone. Rockchip "
    "and Mesa always combine ERDMA with MRDMA, by COMB_USE 5. chipless reads the operand anyway.",
    on_silicon="The sum is wrong, or the submit times out.",
    doubt="The manual does not say that the two must be combined.",
)
FP16_CONVERTER = Rule(
    "rknpu/fp16-converter",
    Kind.BAD_CONFIG,
    Observed("ork-driver, with fp16 output from its fp16 matmul"),
    why="The output converter turns fp32 into fp16 only when FP32TOFP16_EN is set.",
    on_silicon=_HANG,
)
INTEGER_TO_FP16 = Rule(
    "rknpu/integer-to-fp16",
    Kind.BAD_CONFIG,
    Observed("ork-driver, with fp16 output from its int8 matmul"),
    why="An integer convolution writes fp16. Rockchip's compiler uses a second task for that conversion. chipless "
    "writes the converted sums.",
    on_silicon="Zeros, or values in the wrong places.",
    doubt=f"{_NOTES} gets right results for small shapes.",
)
UNITS = Rule(
    "rknpu/units",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on its work flows"),
    why="An enabled unit takes its data from a unit that is not enabled, or gives its data to one.",
    on_silicon=_HANG,
)
GEOMETRY = Rule(
    "rknpu/geometry",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on each unit's size fields"),
    why="Two units disagree on the size of the data. Each has its own size fields, so one waits for data that never "
    "comes, or stops early.",
    on_silicon=f"{_HANG} Otherwise part of the output is wrong.",
)
KERNEL_BYTES = Rule(
    "rknpu/kernel-bytes",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on CNA_WEIGHT_SIZE1"),
    why="WEIGHT_BYTES_PER_KERNEL is too small for the kernel's window and channels. chipless uses WEIGHT_BYTES "
    "instead.",
    doubt="One convolution of allbilly/rk3588 passes on a board with a sixteenth of the size.",
)
CBUF_OVERFLOW = Rule(
    "rknpu/cbuf-overflow",
    Kind.OUT_OF_BOUNDS,
    Observed("mtx512/rk3588-npu's limits, and ork-driver's wrong rows beyond its data banks"),
    why="The input does not fit in its CBUF banks. CBUF has 12 banks of 32 KB, each for either features or weights. "
    "The input may exceed its banks only if all the weights fit in theirs, so that one pass is enough.",
    on_silicon="The last rows are wrong, or the submit times out.",
)
BANK_SLACK = Rule(
    "rknpu/bank-slack",
    Kind.OUT_OF_BOUNDS,
    Observed(f"{_NOTES}, whose int8 matmuls fail at just the shapes that this predicts"),
    why="The input's bytes fit in its CBUF banks, but not once each row is rounded up to whole entries of 64 bytes.",
    on_silicon="The last rows of the result are garbage, with no error. chipless computes them correctly.",
    doubt=_ONE_SOURCE,
)
SKIPPING_BANK = Rule(
    "rknpu/skipping-bank",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on CNA_CBUF_CON0, and {_NOTES}, which tried each value on a board"),
    why="FC_DATA_BANK is only for zero skipping, and must be 0 in any other convolution.",
    on_silicon="The job finishes, but most of its result is wrong. No source says how, so chipless treats the field "
    "as 0.",
)
FEATURE_GRAINS = Rule(
    "rknpu/feature-grains",
    Kind.BAD_CONFIG,
    Assumed(f"{_MANUAL} suggests the window's height plus the stride plus 1, and gives no least value"),
    why="FEATURE_GRAINS, the number of rows that CBUF loads before the convolution starts, is less than the window's "
    "height. Rockchip's compiler always gives more.",
)
DEPTHWISE_PADDING = Rule(
    "rknpu/depthwise-padding",
    Kind.BAD_CONFIG,
    Observed("a capture from a board in gregordinary/rocket-userspace, which chipless matches only with this rule"),
    why="The two bytes of PAD_VALUE differ in an int8 depthwise convolution, which pads some channels with the "
    "second byte. Rockchip's compiler always writes the value in both.",
    on_silicon="The result is wrong along its edges, with no error. chipless writes the same.",
    doubt=_ONE_SOURCE,
)
WEIGHT_BANKS = Rule(
    "rknpu/weight-banks",
    Kind.OUT_OF_BOUNDS,
    Assumed("NVDLA, from which CNA descends, needs a whole group of kernels in its buffer"),
    why="The weight banks cannot hold one group of kernels.",
)
WEIGHT_PADDING = Rule(
    "rknpu/weight-padding",
    Kind.BAD_CONFIG,
    Observed("the vendor's compiler, which pads, and Mesa's driver, which does not for 17 to 31 channels"),
    why="The weights seem to be packed without their padding channels. Each position in a kernel's window needs "
    "DATAIN_CHANNEL weights, including padding. Here the padding holds varying values, and the end of the weights is "
    "all zeros.",
    on_silicon="Everything after the first position of the first kernel is misread, with no error. chipless reads "
    "the same.",
    doubt="It is inferred from the weights' values.",
)
MISALIGNED = Rule(
    "rknpu/misaligned",
    Kind.MISALIGNED,
    Documented(f"{_MANUAL}, where these addresses have no bits 3-0"),
    why="The address of an output or of the weights is not a multiple of 16.",
    on_silicon="The low bits are dropped.",
)
CHAIN_LINK = Rule(
    "rknpu/chain-link",
    Kind.BAD_CONFIG,
    Documented(f"{_MANUAL}, on the PC's registers, and {_DRIVER}"),
    why="A task's link leads to no task, or its size ends before the next task's enable command. The NPU fetches "
    "PC_DATA_AMOUNT + 1 pairs of commands from PC_BASE_ADDRESS. A size that is too large works.",
    on_silicon=_HANG,
)
CHAIN_LOOP = Rule(
    "rknpu/chain-loop",
    Kind.DEADLOCK,
    Documented(f"{_MANUAL}, on the PC's registers"),
    why="A link leads back to a task of the same chain, and the submit's descriptors do not list that task again.",
    on_silicon="Tasks repeat until the submit's task count is used up, and any tasks after the loop never run.",
)
CHAIN_BUFFER = Rule(
    "rknpu/chain-buffer",
    Kind.BAD_CONFIG,
    Observed(_WIKI),
    why="A link leads from one buffer of commands into another.",
    on_silicon="That submit's results are right. Later ones hang, and a reset does not help.",
    doubt=_ONE_SOURCE,
)
NO_INTERRUPT = Rule(
    "rknpu/no-interrupt",
    Kind.BAD_CONFIG,
    Documented(_ROCKET),
    why="A pooling task does not use the DPU, and the rocket driver detects the end of a task only by the DPU's "
    "interrupt.",
    on_silicon="The result is written, but the job ends only when it times out, after 500 ms.",
    doubt="rocket-userspace's pooling tests pass on a board, whose driver is patched.",
)
SUBMIT = Rule(
    "rknpu/submit",
    Kind.BAD_CONFIG,
    Documented(f"{_DRIVER}, and {_ROCKET}"),
    why="The driver refuses the job, or cannot detect its end. rknpu takes each core's tasks from subcore_task, and "
    "reads their descriptors through a kernel mapping. It then waits, until the timeout, for exactly the interrupt "
    "in the last task's int_mask. rocket drops a job whose buffers it cannot look up and lock.",
    on_silicon=f"{_HANG} A bad descriptor can crash the kernel.",
)
BAD_COMMAND = Rule(
    "rknpu/bad-command",
    Kind.BAD_CONFIG,
    Assumed("no source says what the PC does with such a command"),
    why="A command has an unknown target or register, or its register belongs to another unit. chipless ignores the "
    "command.",
)
OTHER_GROUP = Rule(
    "rknpu/other-group",
    Kind.STALE_STATE,
    Assumed(f"{_MANUAL} describes the two groups, and the vendor's short tasks fit only this reading of them"),
    why="The task needs a register that was set only in the other register group. With ping-pong on, a unit "
    "alternates between two groups, so a task inherits from the task before last. chipless uses the other group's "
    "value.",
    on_silicon="The task runs with whatever an earlier submit left there.",
)
NOT_LOADED = Rule(
    "rknpu/not-loaded",
    Kind.UNINITIALIZED,
    Documented(f"{_MANUAL}, on the lookup table and on CBUF reuse"),
    why="A task uses lookup table entries, or reuses data in CBUF, that no task has loaded.",
    on_silicon="The result depends on what ran before.",
)
CORE_RACE = Rule(
    "rknpu/core-race",
    Kind.RACE,
    Documented(f"{_DRIVER}, which starts each core on a chain of its own"),
    why="Two cores of one submit access the same memory, at least one writes, and they do not synchronise in "
    "between. chipless assumes that they synchronise at links that Rockchip's compiler marks in bits 17:16 of the "
    "size, as docs/rknpu.md describes. No manual says so, but Rockchip's multi-core streams are wrong otherwise.",
    on_silicon="The result depends on which core is faster, with no error.",
)
ZERO_CODE = Rule(
    "rknpu/zero-code",
    Kind.BAD_CONFIG,
    Observed("gregordinary/rockchip-npu-notes, and the wiki of happyme531/rknpu2_matmul_open"),
    why="A lookup's result plus OUT_CVT_OFFSET is exactly 0, which the output converter cannot scale by MINUS_EXP to "
    "fp16. Output in fp32 is not affected.",
    on_silicon="Each such 0 becomes 2^(17 - MINUS_EXP), with no error. chipless writes the same.",
)
SATURATED = Rule(
    "rknpu/saturated",
    Kind.BAD_CONFIG,
    Documented("the meaning of a Chain's operations"),
    why="An integer result of a Chain does not fit its type, and the operation has no scale or narrower type that "
    "asks for requantization.",
    on_silicon="The result is the type's largest or smallest value. chipless writes the same.",
    doubt="A quantized network may mean to saturate.",
)
ELEMENT_TYPE = Rule(
    "rknpu/element-type",
    Kind.BAD_CONFIG,
    Documented("the meaning of an array's dtype"),
    why="A task computes on an array as a type that the array does not have. Arrays of unsigned integers count as "
    "raw bytes, and so does anything that an earlier task wrote.",
    on_silicon="The bits are misread.",
)
UNINITIALIZED = Rule(
    "rknpu/uninitialized",
    Kind.UNINITIALIZED,
    Documented("the meaning of chipless.empty, and of a result of a Chain"),
    why="A task's output depends on uninitialized bytes. Padding is allowed if it does not reach a real channel of "
    "the output.",
    on_silicon="The result depends on what the memory held before.",
)
OUT_OF_BOUNDS = Rule(
    "rknpu/out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    Documented(f"{_MANUAL}, on DMA errors, and Rockchip's rknpu driver, which maps each buffer in an IOMMU"),
    why="A DMA starts outside every buffer, or runs past the end of the one that it starts in.",
    on_silicon="An IOMMU fault and a timeout, or another buffer is read or changed.",
)
PAST_SIZE = Rule(
    "rknpu/past-size",
    Kind.OUT_OF_BOUNDS,
    Documented("Rockchip's rknpu driver and Linux's rocket, which round each buffer up to whole pages"),
    why="A task writes past its buffer's requested size, into the rest of the last page. This suggests that the "
    "task's strides and the program disagree on the layout.",
    on_silicon="No fault. A program that reads only its own size gets a wrong result.",
    doubt="A program may count on the rest of the page.",
)
OUTSIDE_TENSOR = Rule(
    "rknpu/outside-tensor",
    Kind.OUT_OF_BOUNDS,
    Observed("rknn-toolkit2 2.5.0, whose attention with one head can step through its keys as if they were a batch"),
    why="An address in a .rknn file, which is an offset into a tensor, is past that tensor's end.",
    on_silicon="The layer uses other tensors' bytes, with no error.",
    doubt="The file's format is not published.",
)
OVERFLOW = Rule(
    "rknpu/overflow",
    Kind.BAD_CONFIG,
    Documented("IEEE 754, whose largest fp16 is 65,504"),
    why="Under `infer`, a layer's fp16 result has an infinity or a NaN, although the inputs are finite. Only the "
    "first such layer is reported.",
    on_silicon="The value is lost. Later layers may turn it into NaN or 0.",
    doubt="A mask before a softmax may be meant to reach minus infinity.",
)
MISCOMPILED = Rule(
    "rknpu/miscompiled",
    Kind.BAD_CONFIG,
    Observed("the weights, biases and tasks that rknn-toolkit2 2.2.0 to 2.5.0 give such a layer"),
    why="A GRU's hidden size is not a multiple of 16, so Rockchip's compiler pads its gates inconsistently. Toolkit "
    "2.5.0 pads the biases but not the weights. ONNX Runtime gives the same wrong result if the biases are moved in "
    "that way.",
    on_silicon="The layer's result is wrong, with no error.",
)
OLD_RUNTIME = Rule(
    "rknpu/old-runtime",
    Kind.BAD_CONFIG,
    Observed("Rockchip's runtime 1.6.0, run on models from toolkits 2.2.0 to 2.5.0 and compared with ONNX Runtime"),
    why="A model from a 2.x toolkit has a layer whose CPU part a 1.x runtime gets wrong. That runtime does not "
    "repack the rows of a GRU or LSTM for the NPU. It computes LogSoftmax over the given axis and all later ones. It "
    "applies a per-channel mean and deviation only to the first four channels of an image.",
    on_silicon="The layer's result is wrong with no error, or the runtime crashes.",
)
UNSUPPORTED = Rule(
    "rknpu/unsupported",
    Kind.UNSUPPORTED,
    Documented("the limits in docs/rknpu.md"),
    why="The task or the call uses a mode that chipless does not model. It may be correct on the chip.",
)
CACHE_SYNC = Rule(
    "rknpu/cache-sync",
    Kind.STALE_STATE,
    Documented("Rockchip's rknpu_ioctl.h, on RKNPU_MEM_CACHEABLE and MEM_SYNC, and Linux's dma-buf and rocket"),
    why="A cache sync is missing. The NPU does not see the CPU's cache, so a cacheable buffer needs a sync after the "
    "CPU writes it, and another before the CPU reads the NPU's results.",
    on_silicon="Old values in some cache lines, which come and go with the size of the data and the load.",
)
HOST_RACE = host.HOST_RACE.declare(
    "rknpu", Documented(f"{_DRIVER}, on RKNPU_JOB_NONBLOCK, and {_ROCKET}, whose submit never waits")
)
STREAM_RACE = host.STREAM_RACE.declare("rknpu", Documented(f"{_DRIVER}, which has a queue of jobs for each core"))
USE_AFTER_FREE = host.USE_AFTER_FREE.declare("rknpu", OUT_OF_BOUNDS.evidence)
DOUBLE_FREE = host.DOUBLE_FREE.declare("rknpu", Documented("Rockchip's rknpu_ioctl.h, on MEM_DESTROY"))
