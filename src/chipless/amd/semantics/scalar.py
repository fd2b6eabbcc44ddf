"""Scalar instructions that read or set SCC in a way of their own, or that change EXEC."""

from collections.abc import Callable

from chipless.amd.isa.instruction import Operand
from chipless.amd.semantics.bitwise import LOGIC
from chipless.amd.semantics.integers import add_with_carry, subtract_with_borrow
from chipless.amd.semantics.step import Step, split
from chipless.amd.semantics.table import each, instruction, type_in
from chipless.amd.semantics.values import I32, U32, U64, Type, Value
from chipless.amd.semantics.wave import SCC

_ON_EXEC = LOGIC | {"andn1 and_not0": lambda a, b: ~a & b, "orn1 or_not0": lambda a, b: ~a | b}


def short_immediate(step: Step, type: Type) -> Value:
    return step.wave.constant(step.instruction.operands[-1].number, type).field(0, 16)


def write_exec(step: Step, mask: Value) -> None:
    for number, word in enumerate(split(mask)):
        step.set(("exec", number), word)


@instruction(each("s_*_u32", "add add_co addc add_co_ci sub sub_co subb sub_co_ci"))
def with_carry(step: Step) -> None:
    name = step.instruction.name
    carry = step.wave.get(SCC) if name in ("s_addc_u32", "s_subb_u32") or "_ci_" in name else None
    result, carried = (add_with_carry if "add" in name else subtract_with_borrow)(step.read(0), step.read(1), carry)
    step.write(result)
    step.set(SCC, carried)


@instruction(each("s_*_i32", "add add_co addk addk_co sub sub_co"))
def with_overflow(step: Step) -> None:
    name = step.instruction.name
    a, b = (step.previous(I32), short_immediate(step, I32)) if "k" in name else (step.read(0, I32), step.read(1, I32))
    result = a + b if "add" in name else a - b
    step.write(result)
    step.set(SCC, (a ^ result) & (b ^ result if "add" in name else a ^ b) < 0)


@instruction(each("s_lshl*_add_u32", "1 2 3 4"))
def shift_and_add(step: Step) -> None:
    total = (step.read(0).to(U64) << int(step.instruction.name.removeprefix("s_lshl")[0])) + step.read(1).to(U64)
    step.write(total.half(0))
    step.set(SCC, total.half(1).ne(0))


@instruction(each("s_min_* s_max_*", "u32 i32"))
def extreme(step: Step) -> None:
    a, b = (step.read(index, type_in(step.instruction.name)) for index in range(2))
    least = "min" in step.instruction.name
    step.write(a.call("min" if least else "max", b))
    step.set(SCC, a < b if least else a >= b)


@instruction("s_cselect_b32 s_cselect_b64")
def select(step: Step) -> None:
    type = type_in(step.instruction.name)
    step.write(step.wave.get(SCC).choose(step.read(0, type), step.read(1, type)))


@instruction("s_cmov_b32 s_cmov_b64 s_cmovk_i32")
def move_if(step: Step) -> None:
    type = type_in(step.instruction.name)
    value = short_immediate(step, I32) if type == I32 else step.read(0, type)
    step.write(step.wave.get(SCC).choose(value, step.previous(type)))


@instruction("s_movk_i32")
def move_short(step: Step) -> None:
    step.write(short_immediate(step, I32))


@instruction("s_mulk_i32")
def multiply_short(step: Step) -> None:
    step.write(step.previous(I32) * short_immediate(step, I32))


@instruction(each("s_bitcmp0_* s_bitcmp1_*", "b32 b64"))
def compare_bit(step: Step) -> None:
    bit = step.read(0, type_in(step.instruction.name)) >> step.read(1, U32) & 1
    step.set(SCC, bit.eq(step.instruction.name.startswith("s_bitcmp1")))


def _define_on_exec(names: str, function: Callable[[Value, Value], Value]) -> None:
    @instruction(each("s_*_saveexec_b32 s_*_saveexec_b64 s_*_wrexec_b32 s_*_wrexec_b64", names))
    def change_exec(step: Step) -> None:
        type = type_in(step.instruction.name)
        old = step.value(Operand("exec"), type)
        new = function(step.read(0, type), old)
        step.write(old if "save" in step.instruction.name else new)
        write_exec(step, new)
        step.set(SCC, new.ne(0))


for _names, _function in _ON_EXEC.items():
    _define_on_exec(_names, _function)
