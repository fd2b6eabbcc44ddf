"""Turns machine code into instructions, by the layouts in formats.py and the opcode tables."""

from dataclasses import replace
from functools import cache

from chipless.amd.chips import GFX1250, Chip
from chipless.amd.isa.formats import Field, Format, candidates
from chipless.amd.isa.instruction import Instruction, Operand
from chipless.amd.isa.opcodes import Form, Slot, lookup
from chipless.amd.isa.operands import BadOperand, operand
from chipless.amd.isa.shapes import shaped
from chipless.amd.isa.syntax import RELATIVE
from chipless.machine.integers import signed
from chipless.report import InputError

_LONGEST = 12
SCALE_PREFIXES = {"v_wmma_ld_scale_paired_b32": "v_wmma_scale_", "v_wmma_ld_scale16_paired_b64": "v_wmma_scale16_"}
"""A scaled WMMA is encoded as two instructions. The first holds the scales."""
# These tell an instruction's variant, or mean something at zero. Other modifiers are left out when they are zero.
_ALWAYS = frozenset(
    ("dpp_ctrl", "dpp8", "row_mask", "bank_mask", "dst_sel", "dst_unused", "src0_sel", "src1_sel", "bitop3")
)
_IGNORED = {"tensor_load": "63:56,22,0", "tensor_store": "63:56,22,0", "v_wmma_ld_": "58:57", "v_wmma_f32_32x16": "14"}
"""Unused bits, where LLVM insists on one value, and Triton's newer LLVM or AMD's shipped code has another."""
_VCC = {bits: Operand("vcc", 0, bits) for bits in (32, 64)}
_MOST_REMEMBERED = 1 << 16
_decoded: dict[tuple[str, bytes], Instruction] = {}


class Undecodable(InputError):
    """The bytes at an address are no instruction that we know on this chip."""

    def __init__(self, chip: Chip, address: int, words: bytes, reason: str) -> None:
        super().__init__(chip, address, words, reason)
        self.chip, self.address, self.words, self.reason = chip, address, words, reason

    def __str__(self) -> str:
        words = (self.words[start : start + 4] for start in range(0, len(self.words), 4))
        shown = " ".join(word[::-1].hex() for word in words) or "nothing"
        return f"cannot decode {shown} at {self.address:#x} for {self.chip.name}: {self.reason}"


def decode(chip: Chip, image: bytes, address: int) -> Instruction:
    """Most instructions are met many times, and no instruction's bytes begin with another's."""
    for size in range(4, _LONGEST + 1, 4) if address >= 0 else ():
        if known := _decoded.get((chip.name, bytes(image[address : address + size]))):
            return known.at(address)
    instruction = _decode(chip, image, address)
    if not (instruction.name.startswith(RELATIVE) or instruction.name in SCALE_PREFIXES):
        if len(_decoded) >= _MOST_REMEMBERED:
            _decoded.clear()
        _decoded[chip.name, bytes(image[address : address + instruction.size])] = instruction
    return instruction


def _decode(chip: Chip, image: bytes, address: int) -> Instruction:
    code = image[address : address + _LONGEST + 8] if address >= 0 else b""
    word = int.from_bytes(code[:_LONGEST], "little")
    size, reason = 4, "no such encoding"
    try:
        for layout in candidates(chip.name, word):
            size, reason = layout.size, f"{layout.name} has no opcode {layout.opcode.get(word):#x}"
            if found := lookup(chip.name, layout.name, layout.opcode.get(word)):
                instruction = _instruction(chip, *found, code, word, address)
                if layout.partner:
                    instruction = _paired(chip, instruction, layout.partner, code, word)
                elif instruction.name in SCALE_PREFIXES:
                    instruction = _scaled(chip, instruction, code)
                if instruction.size <= len(code):
                    return instruction
                size = instruction.size
    except BadOperand as error:
        reason = str(error)
    raise Undecodable(chip, address, bytes(code[:size]), "the code ends here" if len(code) < size else reason)


@cache
def _ignored_bits(name: str) -> int:
    return next((Field(bits).mask for start, bits in _IGNORED.items() if name.startswith(start)), 0)


def _instruction(chip: Chip, name: str, form: Form, code: bytes, word: int, address: int) -> Instruction:
    layout = form.format
    if wrong := (word & form.fixed_mask ^ form.fixed_value) & ~_ignored_bits(name):
        raise BadOperand(f"{name} does not allow this value in bit {wrong.bit_length() - 1}")
    modifiers = {}
    for key, field, mask in form.modifiers:
        if (value := field.get(word) & mask) or key in _ALWAYS:
            modifiers[key] = value
    slots, results = shaped(chip, name, form, word, modifiers)
    operands, size = [], layout.size
    for slot in slots:
        found = slot if isinstance(slot, Operand) else _operand(chip, slot, word)
        if found.kind in ("literal", "literal64"):
            found, end = _literal(chip, layout, found, code)
            if size not in (layout.size, end):
                raise BadOperand("its literals differ in width")
            size = end
        operands.append(found)
    if name.startswith(RELATIVE) and slots and isinstance(slots[-1], Slot) and slots[-1].name == "simm16":
        operands[-1] = Operand("integer", address + size + 4 * signed(operands[-1].number, 16), 64)
    return Instruction(address, size, name, layout.encoding, tuple(operands), results, modifiers)


def _operand(chip: Chip, slot: Slot, word: int) -> Operand:
    if slot.field:
        flag_bits = 0
        for _, bit in slot.flags:
            flag_bits |= word & bit
        return operand(chip.name, slot, slot.field.get(word), flag_bits)
    if slot.name == "vcc":
        return _VCC[slot.bits]
    return Operand("literal64" if slot.bits == 64 else "literal", 0, slot.bits, slot.floating)


def _literal(chip: Chip, layout: Format, blank: Operand, code: bytes) -> tuple[Operand, int]:
    """The operand with its value, and the instruction's size."""
    wide = blank.kind == "literal64"
    if layout.size > (8 if chip == GFX1250 and not wide else 4) or layout.name.endswith(("dpp", "dpp8", "sdwa")):
        raise BadOperand(f"{layout.name} has no room for this literal")
    end = layout.size + (8 if wide else 4)
    return replace(blank, number=int.from_bytes(code[layout.size : end], "little")), end


def _paired(chip: Chip, first: Instruction, layout: Format, code: bytes, word: int) -> Instruction:
    found = lookup(chip.name, layout.name, layout.opcode.get(word))
    if not found:
        raise BadOperand(f"{layout.name} has no opcode {layout.opcode.get(word):#x}")
    second = _instruction(chip, *found, code, word, first.address)
    result, *sources = second.operands
    if layout.operands["vdst"].zeros:
        # One result is in an even register and one in an odd one, so that bit is not stored.
        result = replace(result, number=result.number | ~first.operands[0].number & 1)
    size = max(first.size, second.size)
    return replace(first, size=size, partner=replace(second, size=size, operands=(result, *sources)))


def _scaled(chip: Chip, scales: Instruction, code: bytes) -> Instruction:
    rest = code[scales.size :]
    word = int.from_bytes(rest, "little")
    for layout in candidates(chip.name, word):
        found = lookup(chip.name, layout.name, layout.opcode.get(word))
        if found and found[0].startswith("v_wmma_") and found[0].endswith("f4"):
            product = _instruction(chip, *found, rest, word, scales.address)
            return replace(
                product,
                size=scales.size + product.size,
                name=product.name.replace("v_wmma_", SCALE_PREFIXES[scales.name]),
                operands=product.operands + scales.operands,
                modifiers={**product.modifiers, **scales.modifiers},
            )
    return scales
