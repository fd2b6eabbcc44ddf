"""Finds an instruction's plan. Most instructions have been met before, at least with other registers."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.banks import banked
from chipless.amd.isa.instruction import Instruction
from chipless.amd.isa.syntax import RELATIVE
from chipless.amd.model.executor.recorder import Mode, Plan, record
from chipless.amd.model.executor.slots import RegisterSlot, place_of, register_slot
from chipless.amd.semantics.wave import Register

_FILES = ("v", "a", "s")
_FIRST_GENERAL = min(register_slot((kind, 0)) for kind in _FILES)
_MOST_PLANS = 1 << 17
_plans: dict[Hashable, Plan] = {}
"""By the instruction's bytes, and by its form."""


def plan_of(binary: Binary, instruction: Instruction, mode: Mode, is_full: bool) -> Plan:
    circumstances = mode.chip.name, *mode[1:], is_full
    encoded = bytes(binary.image[instruction.address : instruction.address + instruction.size]), circumstances
    if plan := _plans.get(encoded):
        return plan
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    instruction = banked(instruction, mode.banks)
    if moved := _plan_of_form(instruction, mode, is_full, circumstances):
        return _plans.setdefault(encoded, moved)
    plan, knows_its_address = record(instruction, mode, is_full)
    return plan if knows_its_address else _plans.setdefault(encoded, plan)


def _plan_of_form(instruction: Instruction, mode: Mode, is_full: bool, circumstances: Hashable) -> Plan | None:
    """None if it depends on its address, or may reach registers that it does not name."""
    if mode.index_mode or mode.answers or instruction.name.startswith(RELATIVE):
        return None
    numbers = _renumbered(instruction)
    slots: dict[int, int] = {register_slot((own[0], number)): register_slot(own) for own, number in numbers.items()}
    if not (plan := _plans.get(form := (_form(instruction, numbers), circumstances))):
        plan, knows_its_address = record(_with_numbers(instruction, numbers), mode, is_full)
        reached = {word for word in plan.code if type(word) is RegisterSlot and word >= _FIRST_GENERAL}
        if knows_its_address or not reached <= slots.keys():
            return None
        _plans[form] = plan
    places = {place_of((own[0], number)): place_of(own) for own, number in numbers.items()}

    def moved(code: Sequence[int]) -> list[int]:
        return [slots.get(word, word) if type(word) is RegisterSlot else word for word in code]

    return plan._replace(
        code=moved(plan.code),
        without_scc=plan.without_scc and moved(plan.without_scc),
        arrived=frozenset(places.get(each, each) for each in plan.arrived),
        writes=frozenset(places.get(each, each) for each in plan.writes),
    )


def _renumbered(instruction: Instruction) -> dict[Register, int]:
    """New numbers in the order of the operands. Those that overlap still do, and the others have gaps between them."""
    operands = [each for half in instruction.halves for each in half.operands if each.kind in _FILES]
    named = [(each.kind, number) for each in operands for number in each.registers]
    joined = {(each.kind, number) for each in operands for number in each.registers[1:]}
    numbers, counts = dict[Register, int](), dict.fromkeys(_FILES, 0)
    for kind, number in named:
        if (kind, number) not in numbers:
            counts[kind] += 1
            while (kind, number) in joined:
                number -= 1
            while (kind, number) not in numbers:
                numbers[kind, number] = counts[kind]
                counts[kind] += 1
                number += (kind, number + 1) in joined
    return numbers


def _form(instruction: Instruction, numbers: dict[Register, int]) -> Hashable:
    operands = [
        (*(vars(each) | {"number": numbers.get((each.kind, each.number), each.number)}).values(),)
        for each in instruction.operands
    ]
    partner = instruction.partner and _form(instruction.partner, numbers)
    names = instruction.name, instruction.encoding, instruction.size, instruction.results
    return names, *operands, *instruction.modifiers.items(), partner


def _with_numbers(instruction: Instruction, numbers: dict[Register, int]) -> Instruction:
    operands = (
        replace(each, number=numbers.get((each.kind, each.number), each.number)) for each in instruction.operands
    )
    partner = instruction.partner and _with_numbers(instruction.partner, numbers)
    return replace(instruction, operands=tuple(operands), partner=partner)
