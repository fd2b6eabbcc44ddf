"""Names the processor that a code object was built for, whether or not chipless models it."""

from chipless.amd.binary.layout import Elf

_MACHINE_MASK = 0xFF
# EF_AMDGPU_MACH from 0x20 on, as in AMDGPUUsage. A dash is a number that is not assigned.
_FIRST = 0x20
_NAMES = """
    600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - 1153 12-generic 1251 - - - - 9-4-generic
"""
_PROCESSORS = {number: f"gfx{name}" for number, name in enumerate(_NAMES.split(), _FIRST) if name != "-"}


def processor(elf: Elf) -> str:
    number = elf.flags & _MACHINE_MASK
    return _PROCESSORS.get(number, f"an unknown AMD GPU (number {number:#x})")
