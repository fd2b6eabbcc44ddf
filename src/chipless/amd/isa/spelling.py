from chipless.amd.chips import Chip
from chipless.amd.isa.instruction import Instruction


def immediate(chip: Chip, instruction: Instruction, value: int) -> str:
    return f"{value:#x}"


def modifier(chip: Chip, instruction: Instruction, key: str, value: int) -> str:
    return f"{key}:{value}"
