"""Prints an instruction as LLVM's disassembler does, with 16-bit halves as .l and .h on gfx1250."""

import struct

from chipless.amd.chips import GFX942, Chip
from chipless.amd.isa import spelling
from chipless.amd.isa.instruction import Instruction, Operand
from chipless.amd.isa.opcodes import Form, Slot, form_named
from chipless.amd.isa.operands import INLINE_FLOATS

_VARIANTS = {"dpp_ctrl": ".dpp", "dpp8": ".dpp8", "src0_sel": ".sdwa"}
_FLAGS = {"clamp", "gds", "glc", "sc0", "sc1", "nt", "nv", "lds", "tfe", "offen", "idxen", "scale_offset"}
_FLAGS |= {"matrix_a_reuse", "matrix_b_reuse"}
_INLINE_INTEGERS = range(-16, 65)


def text(chip: Chip, instruction: Instruction) -> str:
    if partner := instruction.partner:
        # Only the long format lacks room for a literal, so 12 bytes without one are the long format.
        literal = any(each.kind == "literal" for each in (*instruction.operands, *partner.operands))
        family = "VOPD3" if instruction.size == 12 and not literal else "VOPD"
        return f"{_single(chip, instruction, f'{family}.x')} :: {_single(chip, partner, f'{family}.y')}"
    variant = "".join(suffix for key, suffix in _VARIANTS.items() if key in instruction.modifiers)
    return _single(chip, instruction, instruction.encoding + variant)


def register_name(operand: Operand) -> str:
    """Such as v3, s[4:5] or vcc_lo."""
    kind, registers = operand.kind, operand.registers
    if kind in ("v", "a", "s", "ttmp"):
        return f"{kind}{registers[0]}" if len(registers) == 1 else f"{kind}[{registers[0]}:{registers[-1]}]"
    if kind in ("vcc", "exec", "flat_scratch", "xnack_mask") and len(registers) == 1:
        return kind + ("_lo", "_hi")[operand.number]
    return kind


def _single(chip: Chip, instruction: Instruction, format_name: str) -> str:
    form = form_named(chip.name, format_name, instruction.name)
    if form is None:
        raise ValueError(f"{chip.name} has no {instruction.name} in the format {format_name}")
    # Memory instructions drop operands, but theirs are plain registers, which print without a slot.
    slots = form.slots if len(form.slots) == len(instruction.operands) else (None,) * len(instruction.operands)
    operands = [_operand(chip, instruction, *pair) for pair in zip(instruction.operands, slots, strict=True)]
    modifiers = [_modifier(chip, instruction, form, key, mask) for key, _, mask in form.modifiers]
    if instruction.encoding == "SMEM" and "offset" in instruction.modifiers:
        index = [slot.name for slot in form.slots].index("soffset")
        offset = instruction.modifiers["offset"]
        if instruction.operands[index].kind in ("integer", "null"):
            operands[index] = f"{offset:#x}"
        elif offset or chip != GFX942:
            operands[index] += f" offset:{offset:#x}"
    return " ".join(filter(None, (instruction.name + form.suffix, ", ".join(operands), *modifiers)))


def _operand(chip: Chip, instruction: Instruction, operand: Operand, slot: Slot | None) -> str:
    if slot and slot.accepts == "n":
        return spelling.immediate(chip, instruction, operand.number)
    constant = operand.kind in ("integer", "float", "literal", "literal64")
    shown = _constant(operand, slot) if constant else register_name(operand)
    if operand.kind == "v" and slot and slot.dotted:
        shown += ".h" if operand.high else ".l"
    if operand.abs:
        shown = f"|{shown}|"
    if operand.neg:
        shown = f"neg({shown})" if constant and not operand.abs else f"-{shown}"
    return f"sext({shown})" if operand.sext else shown


def _float_bits(value: float, element: str) -> int:
    if element == "bf16":
        return _float_bits(value, "f32") >> 16
    return int.from_bytes(struct.pack({"16": "<e", "32": "<f", "64": "<d"}[element[-2:]], value), "little")


def _float_text(value: float, element: str) -> str:
    return str(value) if abs(value) >= 0.5 else "0.15915494309189532" if element.endswith("64") else "0.15915494"


def _constant(operand: Operand, slot: Slot | None) -> str:
    if operand.kind == "integer":
        return str(operand.number)
    kind = slot.type if slot else "i32"
    element = kind.rpartition("x")[2] if "f" in kind or kind in ("i16", "i64") else "i32"
    if operand.kind == "float":
        (value,) = struct.unpack("<d", operand.number.to_bytes(8, "little"))
        return f"{_float_bits(value, 'f16'):#x}" if kind == "i16" else _float_text(value, element)
    if slot and slot.name == "literal":
        return f"{operand.number:#x}"
    return _literal(operand, kind, element)


def _literal(operand: Operand, kind: str, element: str) -> str:
    """LLVM prints a literal that an inline constant could hold as that constant."""
    width = 64 if kind in ("i64", "f64") else 16 if kind in ("f16", "bf16") else 32
    wide = operand.kind == "literal64"
    value = operand.number << 32 if kind == "f64" and not wide else operand.number
    value &= (1 << width) - 1
    if (number := value - (value >> width - 1 << width)) in _INLINE_INTEGERS:
        return str(number)
    for inline in INLINE_FLOATS.values():
        if value == _float_bits(inline, "f32" if element == "i16" else element):
            return _float_text(inline, element)
    if kind == "f64" and not value & 0xFFFFFFFF:
        return f"lit64({value:#x})" if wide else f"{value >> 32:#x}"
    if wide and not value >> 32:
        return f"lit64({value:#x})"
    return f"{value & 0xFFFF if kind == 'i16' else value:#x}"


def _modifier(chip: Chip, instruction: Instruction, form: Form, key: str, mask: int) -> str:
    value = instruction.modifiers.get(key, 0)
    if key in ("op_sel", "op_sel_hi", "neg_lo", "neg_hi", "neg"):
        return _bit_list(instruction, form, key, mask)
    if key not in instruction.modifiers or (key == "offset" and instruction.encoding == "SMEM"):
        return ""
    return key if key in _FLAGS else spelling.modifier(chip, instruction, key, value)


def _bit_list(instruction: Instruction, form: Form, key: str, mask: int) -> str:
    value = instruction.modifiers.get(key, 0)
    sources = sum(slot.name.startswith("src") for slot in form.slots)
    places = list(range(sources))
    if instruction.encoding == "VOP3":
        places = [0, 1] if instruction.name.startswith("v_permlane") else [*places, 3]
    packed_default = key == "op_sel_hi" and "_mix" not in instruction.name
    if value == (mask & (1 << sources) - 1 if packed_default else 0):
        return ""
    return f"{key}:[{','.join(str(value >> place & 1) for place in places)}]"
