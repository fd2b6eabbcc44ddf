"""gfx1250's VGPRs past v255. s_set_vgpr_msb picks a bank of 256 for each of three sources, and for the result.

Which operand takes which field is from LLVM's getVGPRLoweringOperandTables.
"""

from dataclasses import replace

from chipless.amd.isa.instruction import Instruction

_BANK_SIZE, _SOURCES, _RESULT = 256, (0, 1, 2), 3


def banks_after(instruction: Instruction, banks: int) -> int:
    return instruction.operands[0].number & 0xFF if instruction.name == "s_set_vgpr_msb" else banks


def banked(instruction: Instruction, banks: int) -> Instruction:
    """The instruction with its VGPRs at their full numbers."""
    if not banks:
        return instruction
    if instruction.encoding == "BUFFER" or "_to_lds" in instruction.name:
        results = 1  # Their first operand lies in the result's field, though they may only read it.
    else:
        results = 1 if "swap_b" in instruction.name and instruction.results == 2 else instruction.results
    operands = list(instruction.operands)
    for index, field in zip(range(len(operands)), (*[_RESULT] * results, *_SOURCES), strict=False):
        if operands[index].kind == "v":
            number = operands[index].number + _BANK_SIZE * (banks >> 2 * field & 3)
            operands[index] = replace(operands[index], number=number)
    partner = instruction.partner and banked(instruction.partner, banks)
    return replace(instruction, operands=tuple(operands), partner=partner)
