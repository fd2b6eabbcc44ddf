"""The 64-byte kernel descriptor. Names and positions are documented in LLVM's AMDGPUUsage, "Kernel Descriptor"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from chipless.amd.chips import CHIPS, GFX942, GFX1250, Chip
from chipless.machine.integers import signed

SIZE = 64

WORDS = {
    "COMPUTE_PGM_RSRC3": range(44, 48),
    "COMPUTE_PGM_RSRC1": range(48, 52),
    "COMPUTE_PGM_RSRC2": range(52, 56),
    "KERNEL_CODE_PROPERTIES": range(56, 58),
    "KERNARG_PRELOAD": range(58, 60),
}
"""The bytes of each word that packs several fields."""
_RSRC3, _RSRC1, _RSRC2, _PROPERTIES, _PRELOAD = (8 * span.start for span in WORDS.values())

VGPR_GRANULE = {GFX942.name: 8, GFX1250.name: 16}
SGPR_GRANULE = 8
ACCUM_GRANULE = 4


@dataclass(frozen=True)
class Field:
    name: str
    bit: int
    width: int
    explanation: str
    chips: tuple[Chip, ...] = tuple(CHIPS.values())
    meaning: Callable[[Chip, int], str] | None = None
    """What a raw value stands for, where that is not the number itself."""
    signed: bool = False

    @property
    def word(self) -> str | None:
        return next((name for name, span in WORDS.items() if self.bit // 8 in span), None)


def _one_of(*meanings: str) -> Callable[[Chip, int], str]:
    return lambda _, value: meanings[value]


_942, _1250 = (GFX942,), (GFX1250,)
_ROUNDING = _one_of("to nearest even", "towards +infinity", "towards -infinity", "towards zero")
_DENORMALS = _one_of("flush inputs and results", "flush results", "flush inputs", "keep denormals")
_LEAVE = "The runtime sets this, so the file must hold 0."
_TRAPS = {
    "IEEE_754_FP_INVALID_OPERATION": "an invalid floating-point operation",
    "FP_DENORMAL_SOURCE": "a denormal input",
    "IEEE_754_FP_DIVISION_BY_ZERO": "a floating-point division by zero",
    "IEEE_754_FP_OVERFLOW": "floating-point overflow",
    "IEEE_754_FP_UNDERFLOW": "floating-point underflow",
    "IEEE_754_FP_INEXACT": "a rounded result",
    "INT_DIVIDE_BY_ZERO": "an integer division by zero",
}
USER_SGPRS = {
    "PRIVATE_SEGMENT_BUFFER": (4, "Four user SGPRs describe the scratch buffer. Neither chip uses this."),
    "DISPATCH_PTR": (2, "Two user SGPRs point to the dispatch packet, which holds the launch's sizes."),
    "QUEUE_PTR": (2, "Two user SGPRs point to the queue that launched the kernel."),
    "KERNARG_SEGMENT_PTR": (2, "Two user SGPRs point to the kernel's arguments."),
    "DISPATCH_ID": (2, "Two user SGPRs hold the launch's serial number in its queue."),
    "FLAT_SCRATCH_INIT": (2, "Two user SGPRs hold the scratch base. Both chips set that up themselves instead."),
    "PRIVATE_SEGMENT_SIZE": (1, "One user SGPR holds each work-item's scratch size."),
}
"""How many each input takes, in the order of AMDGPUUsage's "SGPR Register Set Up Order"."""

FIELDS = (
    Field("GROUP_SEGMENT_FIXED_SIZE", 0, 32, "Bytes of LDS for each workgroup, before any that the launch adds."),
    Field("PRIVATE_SEGMENT_FIXED_SIZE", 32, 32, "Bytes of scratch for each work-item: spills, local arrays, stack."),
    Field("KERNARG_SIZE", 64, 32, "Bytes of arguments, the hidden ones included. 0 leaves it unstated."),
    Field("KERNEL_CODE_ENTRY_BYTE_OFFSET", 128, 64, "From this descriptor to the first instruction.", signed=True),
    Field(
        "ACCUM_OFFSET",
        _RSRC3,
        6,
        "Where a0 lies in the register file that VGPRs and AGPRs share: (value + 1) * 4.",
        _942,
        lambda _, value: f"v0..v{(value + 1) * ACCUM_GRANULE - 1} are ordinary VGPRs",
    ),
    Field("TG_SPLIT", _RSRC3 + 16, 1, "A workgroup's waves may run on different compute units, without LDS.", _942),
    Field("INST_PREF_SIZE", _RSRC3 + 4, 8, "Code to prefetch before a wave starts, in units of 128 bytes.", _1250),
    Field("GLG_EN", _RSRC3 + 13, 1, "Asks for the group launch guarantee.", _1250),
    Field("NAMED_BAR_CNT", _RSRC3 + 14, 3, "Named barriers for each workgroup, in units of four.", _1250),
    Field("ENABLE_DYNAMIC_VGPR", _RSRC3 + 17, 1, "Waves ask for their VGPRs while they run.", _1250),
    Field("TCP_SPLIT", _RSRC3 + 18, 3, "How storage is divided between LDS and the vector cache.", _1250),
    Field("ENABLE_DIDT_THROTTLE", _RSRC3 + 21, 1, "Lets the chip slow the kernel to soften current swings.", _1250),
    Field("IMAGE_OP", _RSRC3 + 31, 1, "The kernel contains image instructions.", _1250),
    Field(
        "GRANULATED_WORKITEM_VGPR_COUNT",
        _RSRC1,
        6,
        "Vector registers, AGPRs included: (value + 1) blocks, of 8 on gfx942 and 16 on gfx1250.",
        meaning=lambda chip, value: f"{(value + 1) * VGPR_GRANULE[chip.name]} VGPRs",
    ),
    Field(
        "GRANULATED_WAVEFRONT_SGPR_COUNT",
        _RSRC1 + 6,
        4,
        "Scalar registers, VCC and the other special ones included: (value + 1) * 8. gfx1250 always gives all.",
        meaning=lambda chip, value: f"{(value + 1) * SGPR_GRANULE} SGPRs" if chip == GFX942 else "unused",
    ),
    Field("PRIORITY", _RSRC1 + 10, 2, f"The waves' starting priority. {_LEAVE}"),
    Field("FLOAT_ROUND_MODE_32", _RSRC1 + 12, 2, "How float32 results round at the start.", meaning=_ROUNDING),
    Field("FLOAT_ROUND_MODE_16_64", _RSRC1 + 14, 2, "The same for float16 and float64.", meaning=_ROUNDING),
    Field("FLOAT_DENORM_MODE_32", _RSRC1 + 16, 2, "What happens to float32 denormals.", meaning=_DENORMALS),
    Field("FLOAT_DENORM_MODE_16_64", _RSRC1 + 18, 2, "The same for float16 and float64.", meaning=_DENORMALS),
    Field("PRIV", _RSRC1 + 20, 1, f"Waves start with a trap handler's privileges. {_LEAVE}"),
    Field("ENABLE_DX10_CLAMP", _RSRC1 + 21, 1, "The clamp modifier turns NaN into 0.", _942),
    Field("ENABLE_WG_RR_EN", _RSRC1 + 21, 1, "Workgroups take turns, instead of the oldest going first.", _1250),
    Field("DEBUG_MODE", _RSRC1 + 22, 1, f"Waves start in single-step mode. {_LEAVE}"),
    Field("ENABLE_IEEE_MODE", _RSRC1 + 23, 1, "Signalling NaNs are quieted, and min and max pass them on.", _942),
    Field("DISABLE_PERF", _RSRC1 + 23, 1, "Reserved for turning off performance counters. Must be 0.", _1250),
    Field("BULKY", _RSRC1 + 24, 1, f"Only one workgroup runs on a compute unit. {_LEAVE}"),
    Field("CDBG_USER", _RSRC1 + 25, 1, f"A flag for debuggers. {_LEAVE}"),
    Field("FP16_OVFL", _RSRC1 + 26, 1, "A float16 overflow gives the largest finite value instead of infinity."),
    Field("FLAT_SCRATCH_IS_NV", _RSRC1 + 27, 1, "Flat accesses that reach scratch count as non-volatile.", _1250),
    Field("WGP_MODE", _RSRC1 + 29, 1, "A workgroup may span both halves of a workgroup processor.", _1250),
    Field("MEM_ORDERED", _RSRC1 + 30, 1, "Loads and returning atomics report completion in order.", _1250),
    Field("FWD_PROGRESS", _RSRC1 + 31, 1, "Every wave gets a turn, so one that spins starves no other.", _1250),
    Field("ENABLE_PRIVATE_SEGMENT", _RSRC2, 1, "Scratch is set up for each wave."),
    Field("USER_SGPR_COUNT", _RSRC2 + 1, 5, "SGPRs that the launch fills from s0. System SGPRs follow them.", _942),
    Field("USER_SGPR_COUNT", _RSRC2 + 1, 6, "SGPRs that the launch fills from s0.", _1250),
    Field("ENABLE_TRAP_HANDLER", _RSRC2 + 6, 1, f"A trap handler is installed. {_LEAVE}", _942),
    *(
        Field(
            f"ENABLE_SGPR_WORKGROUP_ID_{axis}", _RSRC2 + 7 + index, 1, f"The workgroup's {axis} index {place}.", chips
        )
        for index, (axis, register) in enumerate({"X": "ttmp9", "Y": "ttmp7[15:0]", "Z": "ttmp7[31:16]"}.items())
        for chips, place in ((_942, "is in the next system SGPR"), (_1250, f"is in {register}"))
    ),
    Field("ENABLE_SGPR_WORKGROUP_INFO", _RSRC2 + 10, 1, "A system SGPR describes the wave's place in its workgroup."),
    Field(
        "ENABLE_VGPR_WORKITEM_ID",
        _RSRC2 + 11,
        2,
        "Which work-item indices are packed into v0, ten bits each.",
        meaning=_one_of("x", "x and y", "x, y and z", "invalid"),
    ),
    Field("ENABLE_EXCEPTION_ADDRESS_WATCH", _RSRC2 + 13, 1, f"Trap on a watched address. {_LEAVE}"),
    Field("ENABLE_EXCEPTION_MEMORY", _RSRC2 + 14, 1, f"Trap on a memory violation. {_LEAVE}"),
    Field("GRANULATED_LDS_SIZE", _RSRC2 + 15, 9, f"The workgroup's whole LDS, in blocks. {_LEAVE}"),
    *(
        Field(f"ENABLE_EXCEPTION_{name}", _RSRC2 + 24 + index, 1, f"Trap on {cause}.")
        for index, (name, cause) in enumerate(_TRAPS.items())
    ),
    *(
        Field(f"ENABLE_SGPR_{name}", _PROPERTIES + index, 1, explanation)
        for index, (name, (_, explanation)) in enumerate(USER_SGPRS.items())
    ),
    Field("ENABLE_WAVEFRONT_SIZE32", _PROPERTIES + 10, 1, "Waves have 32 lanes, not 64. gfx942 has only 64."),
    Field("USES_DYNAMIC_STACK", _PROPERTIES + 11, 1, "The stack's depth is unknown, as with recursion."),
    Field("KERNARG_PRELOAD_SPEC_LENGTH", _PRELOAD, 7, "Dwords of arguments copied into the last user SGPRs."),
    Field("KERNARG_PRELOAD_SPEC_OFFSET", _PRELOAD + 7, 9, "The first dword of the arguments to be copied."),
)


def fields(chip: Chip) -> list[Field]:
    return [field for field in FIELDS if chip in field.chips]


def decode(chip: Chip, raw: bytes) -> dict[str, int]:
    """The value of every field that this chip has."""
    bits = int.from_bytes(raw, "little")
    values = {}
    for field in fields(chip):
        value = bits >> field.bit & (1 << field.width) - 1
        values[field.name] = signed(value, field.width) if field.signed else value
    return values


def reserved_bits(chip: Chip, raw: bytes) -> list[int]:
    """The bits that are set although no field of this chip holds them."""
    known = sum((1 << field.width) - 1 << field.bit for field in fields(chip))
    stray = int.from_bytes(raw, "little") & ~known
    return [bit for bit in range(8 * SIZE) if stray >> bit & 1]


def words(raw: bytes) -> Mapping[str, int]:
    return {name: int.from_bytes(raw[span.start : span.stop], "little") for name, span in WORDS.items()}
