"""What the number in an operand's field stands for."""

import math
import struct
from functools import lru_cache

from chipless.amd.chips import CHIPS, GFX942, GFX1250
from chipless.amd.isa.instruction import Operand
from chipless.amd.isa.opcodes import Slot
from chipless.machine.integers import ceil_div

FIRST_VGPR, VGPRS = 256, 256
LITERAL, LITERAL64 = 255, 254
_VCC, _EXEC, _TTMPS = 106, 126, range(108, 124)
_ZERO, _LARGEST_INTEGER, _LAST_INTEGER = 128, 64, 208
_UPPER_HALF = 128

# The chips' 1/(2 pi) in 64 bits is one unit in the last place below the nearest float.
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, math.nextafter(0.5 / math.pi, 0)), 240))
_APERTURES = dict(enumerate(("src_shared_base", "src_shared_limit", "src_private_base", "src_private_limit"), 235))
_PAIRS = {
    GFX942.name: {102: "flat_scratch", 104: "xnack_mask", _VCC: "vcc", _EXEC: "exec"},
    GFX1250.name: {_VCC: "vcc", _EXEC: "exec"},
}
_NAMED = {
    GFX942.name: {
        **_APERTURES,
        124: "m0",
        239: "src_pops_exiting_wave_id",
        251: "src_vccz",
        252: "src_execz",
        253: "src_scc",
    },
    GFX1250.name: {
        **_APERTURES,
        124: "null",
        125: "m0",
        230: "src_flat_scratch_base_lo",
        231: "src_flat_scratch_base_hi",
        253: "src_scc",
    },
}


class BadOperand(Exception):
    """The field's value means nothing in this place."""


def _vector(chip: str, slot: Slot, number: int, flags: frozenset[str]) -> tuple[str, int]:
    if not {"v", "a"} & set(slot.accepts):
        raise BadOperand(f"{slot.name} cannot be a vector register")
    # On gfx1250 a run may go on into the next 256.
    if number + ceil_div(slot.bits, 32) > VGPRS and chip == GFX942.name:
        raise BadOperand(f"{slot.name} runs past the last vector register")
    if slot.bits > 32 and number % 2 and not slot.odd:
        raise BadOperand(f"{slot.name} must start at an even register")
    return "a" if "acc" in flags or "a" in slot.accepts else "v", number


def _scalar(chip: str, slot: Slot, code: int) -> tuple[str, int]:
    count = ceil_div(slot.bits, 32)
    if "s" not in slot.accepts:
        raise BadOperand(f"{slot.name} cannot be a scalar register")
    for kind, codes in (("s", range(CHIPS[chip].sgprs)), ("ttmp", _TTMPS)):
        if code in codes:
            if code % (4 if count > 2 else count) or code + count > codes.stop:
                raise BadOperand(f"{slot.name} is not an aligned run of {count} scalar registers")
            return kind, code - codes.start
    if (pair := _PAIRS[chip].get(code & ~1)) and code % 2 + count <= 2:
        return pair, code % 2
    if (name := _NAMED[chip].get(code)) and (name == "null" or count <= (1 if name.endswith(("m0", "_hi")) else 2)):
        return name, 0
    raise BadOperand(f"{code} names no {slot.bits}-bit {slot.name}")


def _constant(chip: str, code: int) -> tuple[str, int] | None:
    if _ZERO <= code <= _LAST_INTEGER:
        return "integer", code - _ZERO if code <= _ZERO + _LARGEST_INTEGER else _ZERO + _LARGEST_INTEGER - code
    if code in INLINE_FLOATS:
        return "float", int.from_bytes(struct.pack("<d", INLINE_FLOATS[code]), "little")
    if code == LITERAL:
        return "literal", 0
    return ("literal64", 0) if code == LITERAL64 and chip == GFX1250.name else None


@lru_cache(maxsize=1 << 16)
def operand(chip: str, slot: Slot, code: int, flag_bits: int) -> Operand:
    """`flag_bits` is the instruction, masked to the slot's flags. A literal's value is left for the caller to add."""
    flags = frozenset(flag for flag, bit in slot.flags if flag_bits & bit)
    high = "high" in flags
    narrow = slot.field is not None and len(slot.field.bits) < 9
    if slot.accepts == "n":
        kind, number = "integer", code
    elif code >= FIRST_VGPR or (narrow and slot.accepts[0] in "va" and "scalar" not in flags):
        number = code % VGPRS
        if slot.halved:
            high, number = number >= _UPPER_HALF, number % _UPPER_HALF
        kind, number = _vector(chip, slot, number, flags)
    elif constant := _constant(chip, code):
        if "c" not in slot.accepts or (code == LITERAL64 and slot.bits != 64):
            raise BadOperand(f"{slot.name} cannot be this constant")
        kind, number = constant
    else:
        kind, number = _scalar(chip, slot, code)
    return Operand(kind, number, slot.bits, slot.floating, "neg" in flags, "abs" in flags, "sext" in flags, high)
