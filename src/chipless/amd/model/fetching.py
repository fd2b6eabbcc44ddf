"""The instruction at an address that a wave has reached."""

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.isa.control_flow import reachable
from chipless.amd.isa.decoder import decode
from chipless.amd.isa.instruction import Instruction


def fetch(binary: Binary, kernel: Kernel, address: int) -> Instruction | None:
    """None if it is in no function. Raises Undecodable."""
    if 0 <= address - kernel.entry < kernel.size:
        return reachable(binary, kernel).instructions.get(address) or decode(binary.chip, binary.image, address)
    if any(each.is_function and 0 <= address - each.address < each.size for each in binary.symbols):
        return decode(binary.chip, binary.image, address)
    return None
