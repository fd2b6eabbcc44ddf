"""The scalar unit's own loads and stores, and the ways in which its code can stop."""

from typing import Any

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import GM, SPACES, UB
from chipless.ascend.instructions.parameters import Answered, Gm, operand_as, u64
from chipless.ascend.instructions.registry import instruction, runtime_request
from chipless.ascend.instructions.sync import signal_of
from chipless.ascend.model.scalar_unit import ScalarStep
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.machine.calls import Scalar
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.scalars import BYTE, answer_load, element_type
from chipless.toolchain.threads import Status
from chipless.toolchain.values import Opcode

# A pointer that has lost its qualifier lies below this range if it was to the chip, and above it if it was to GM. Nor
# does a null pointer with an offset reach it. So the kernel has named the address, in a space that the model lacks.
_FIXED_ADDRESSES = range(max(space.size for space in SPACES.values()), 1 << 32)
_CACHELINE_UB = 1


@runtime_request(Opcode.LOAD, "a scalar load")
def load(step: ScalarStep, space: u64, address: u64, size: u64, alignment: u64, element: u64 = 0) -> None:
    if space == GM.number and (constant := step.core.program.constant(address, size)) is not None:
        step.unit.thread.reply(int.from_bytes(constant, "little"))
    else:
        step.unit.load(step.call, _pointer(step, space, address, alignment, element_type(element)), size, cached=True)


@runtime_request(Opcode.STORE, "a scalar store")
def store(step: ScalarStep, space: u64, address: u64, size: u64, alignment: u64, element: u64, value: Scalar) -> None:
    if value.unset_bytes and not element and step.declaration_of(value.origin):
        value = value._replace(unset_bytes=0)  # A whole struct's padding looks like a field that is not set.
    pointer = _pointer(step, space, address, alignment, element_type(element))
    step.unit.store(step.call, pointer, size, element, value)


@runtime_request(Opcode.ARRAY_OVERRUN, "an index")
def array_overrun(step: Step, variable: Scalar, index: Scalar, length: u64) -> None:
    fix = "check the index against the array's length, or make the array longer."
    if declared := variable.origin and step.declaration_of(variable.origin):
        also = [declared.locate("declared here")]
        raise Fault(rules.ARRAY_OVERRUN, "the kernel reaches past the end of a local array", fix, also=also)
    raise Fault(
        rules.ARRAY_OVERRUN, f"the index {index.number()} is outside an array" + f" of {length}" * bool(length), fix
    )


@runtime_request(Opcode.ATOMIC, "an atomic operation")
def atomic(step: Step) -> None:
    raise unsupported("a C++ atomic operation on device memory")


@runtime_request(Opcode.TAINTED_DECISION, "a branch")
def tainted_decision(step: Step, value: Scalar) -> None:
    raise step.uninitialized_decision(value.origin, "a branch, an address or a divisor")


@runtime_request(Opcode.STOPPED, "the kernel")
def stopped(step: ScalarStep) -> None:
    if step.unit.thread.status == Status.FAULTED and (address := step.unit.thread.fault()[1]) in _FIXED_ADDRESSES:
        fix = (
            "keep the scalar unit's data in variables. If no fixed address is meant, check this pointer and its index."
        )
        raise unsupported(f"a plain pointer to the fixed address {address:#x}", fix)
    step.unit.stop(step.call.site)


@instruction(None)
def st_dev(step: ScalarStep, value: Scalar, dst: Gm, offset: u64) -> None:
    """An uncached store. At the address of set_ffts_base_addr it sends a cross-core signal, as in PTO."""
    if offset:
        raise unsupported("st_dev with an offset")
    if dst.address == step.modes.signal_address:
        step.unit.signal_cores(step, *signal_of(step, value.bits))
    else:
        step.unit.store_past_cache(step.call, dst, operand_as(dst.dtype, value))


@instruction(None)
def ld_dev(step: ScalarStep, src: Gm, offset: u64) -> Answered:
    """An uncached load. It answers by itself, so as to say which bytes are undefined."""
    if offset:
        raise unsupported("ld_dev with an offset")
    size = src.dtype.itemsize
    step.unit.load(step.call, _pointer(step, GM.number, src.address, size, src.dtype), size, cached=False)


@instruction(None)
def divide_by_zero(step: ScalarStep) -> Answered:
    """What an integer division by zero becomes. Its result is undefined, and is a fault only where it is used."""
    size = np.dtype(np.uint64).itemsize
    answer_load(step.unit.thread, Data(np.zeros(size, BYTE), np.full(size, step.quotient(), np.uint32)))


@instruction(None)
def dcci(step: ScalarStep, address: Scalar, extent: u64, target: u64 = 0) -> None:
    """Write back and drop the line at an address, or every line."""
    if target != _CACHELINE_UB:
        step.unit.clean_cache(None if extent else address.bits)


@instruction(None, "preload", "dc_preload", "icache_preload")
def prefetch(step: Step, address: Scalar, extent: u64 = 0) -> None:
    """A hint to the instruction cache or the data cache, which changes no result."""


@instruction(None)
def get_icache_prl_st(step: Step) -> int:
    """Whether a preload is still under way. Each ends at once."""
    return 0


@instruction(None)
def dsb(step: ScalarStep, memory: u64) -> None:
    """Later instructions wait until the scalar unit's stores have landed."""
    step.unit.land_stores()


def _pointer(step: Step, space_number: int, address: int, alignment: int, element: np.dtype[Any]) -> Pointer:
    space = SPACES.get(space_number)
    if space is not GM and space is not UB:
        message = f"the scalar unit cannot reach {space.name if space else f'address space {space_number}'}"
        raise Fault(rules.WRONG_UNIT, message, "copy the data to GM first.")
    if address % alignment:
        message = f"{step.call.name} in {space.name} is not aligned to its {alignment} bytes"
        step.warn(Fault(rules.SCALAR_MISALIGNED, message, "align the address, or copy the value byte by byte."))
    return Pointer(space, address, element)
