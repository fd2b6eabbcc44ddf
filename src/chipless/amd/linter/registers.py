"""Compares the registers that a kernel's code names with those that its descriptor and metadata declare."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.binary.descriptor import ACCUM_GRANULE, SGPR_GRANULE, VGPR_GRANULE
from chipless.amd.chips import GFX942
from chipless.amd.isa.banks import banked, banks_after
from chipless.amd.isa.control_flow import Flow
from chipless.amd.isa.instruction import Instruction, Operand
from chipless.amd.isa.locations import locate
from chipless.amd.linter import rules
from chipless.amd.linter.repeats import per_encoding
from chipless.machine.integers import round_up
from chipless.report import Finding, Location
from chipless.report.rules import Rule

_FILES = ("v", "a", "s")
_SPECIAL_SGPRS = 6
"""VCC, FLAT_SCRATCH and XNACK_MASK, which gfx942's count includes."""
_SGPR_BLOCK = 16
"""The chip hands them out in blocks of this many, says AMDGPUUsage."""


class _Use(NamedTuple):
    address: int
    last: int


def _highest(instruction: Instruction) -> dict[str, int]:
    highest: dict[str, int] = {}
    for half in instruction.halves:
        for operand in half.operands:
            if operand.kind in _FILES:
                highest[operand.kind] = max(operand.registers[-1], highest.get(operand.kind, 0))
    return highest


_highest_encoded = per_encoding(_highest)


def _uses(binary: Binary, flow: Flow) -> dict[str, list[_Use]]:
    uses: dict[str, list[_Use]] = {kind: [] for kind in _FILES}
    joins = {each for following in flow.successors.values() for each in following[:-1]}
    banks = 0
    for address, encoded in flow.instructions.items():
        if address in joins or encoded.name.startswith(("s_setreg", "s_branch", "s_endpgm", "s_set_pc", "s_swap")):
            banks = 0
        highest = _highest(banked(encoded, banks)) if banks else _highest_encoded(binary, encoded)
        banks = banks_after(encoded, banks) if binary.chip is not GFX942 else 0
        for kind, last in highest.items():
            uses[kind].append(_Use(address, last))
    return uses


def _files_clash(flow: Flow, split: int) -> bool:
    """Whether, in the order of the text, an AGPR is read after a write to the VGPR in its place, or the reverse."""
    first, writers = {"v": 0, "a": split}, dict[int, str]()

    def places(operands: Iterable[Operand]) -> dict[int, str]:
        return {first[each.kind] + n: each.kind for each in operands if each.kind in first for n in each.registers}

    for instruction in flow.instructions.values():
        if any(writers.get(place, kind) != kind for place, kind in places(instruction.sources).items()):
            return True
        writers |= places(instruction.written)
    return False


def descriptor_place(kernel: Kernel, field: str) -> Location:
    note = f"the descriptor of {kernel.name}"
    source = f"{field} = {kernel.descriptor[field]}"
    return Location(note=note, source=source, address=kernel.descriptor_address, register=field)


def check_registers(binary: Binary, kernel: Kernel, flow: Flow) -> Iterator[Finding]:
    uses, fields = _uses(binary, flow), kernel.descriptor
    used = {kind: max((use.last + 1 for use in found), default=0) for kind, found in uses.items()}
    vgpr_field, sgpr_field = "GRANULATED_WORKITEM_VGPR_COUNT", "GRANULATED_WAVEFRONT_SGPR_COUNT"
    vgprs = (fields[vgpr_field] + 1) * VGPR_GRANULE[binary.chip.name]
    sgprs, split = binary.chip.sgprs + _SPECIAL_SGPRS, vgprs
    if binary.chip == GFX942:
        sgprs, split = (fields[sgpr_field] + 1) * SGPR_GRANULE, (fields["ACCUM_OFFSET"] + 1) * ACCUM_GRANULE

    def beyond(rule: Rule, kind: str, count: int, field: str, fix: str) -> Iterator[Finding]:
        if stray := [use for use in uses[kind] if use.last >= count]:
            has = f"only {kind}0..{kind}{count - 1}" if count > 0 else "none of them"
            message = f"{kernel.name} uses registers up to {kind}{used[kind] - 1}, but its {field} gives it {has}"
            first = locate(binary, stray[0].address, f"this uses {kind}{stray[0].last}", f"{kind}{stray[0].last}")
            yield rule.finding(message, fix, first, descriptor_place(kernel, field), count=len(stray))

    least_split = round_up(used["v"], ACCUM_GRANULE)
    total = max(split, least_split) + used["a"] if used["a"] else used["v"]
    more_vgprs = f"Set .amdhsa_next_free_vgpr to at least {total}"
    later_split = f".amdhsa_accum_offset to at least {least_split}"
    if used["v"] > vgprs:
        fix = f"{more_vgprs}, and {later_split}." if binary.chip == GFX942 else f"{more_vgprs}."
        yield from beyond(rules.REGISTER_COUNT, "v", vgprs, vgpr_field, fix)
    elif used["v"] > split:
        fix = f"Set {later_split}, which is ACCUM_OFFSET = {least_split // ACCUM_GRANULE - 1}."
        rule = rules.REGISTER_COUNT if used["a"] and _files_clash(flow, split) else rules.ACCUM_OFFSET
        yield from beyond(rule, "v", split, "ACCUM_OFFSET", fix)
    elif split > vgprs:
        message = f"the AGPRs of {kernel.name} start after {split} registers, but it has only {vgprs} in all"
        fix = "Keep .amdhsa_accum_offset within .amdhsa_next_free_vgpr."
        yield rules.REGISTER_COUNT.finding(message, fix, descriptor_place(kernel, "ACCUM_OFFSET"))
    yield from beyond(rules.REGISTER_COUNT, "a", vgprs - split, vgpr_field, f"{more_vgprs}, AGPRs included.")
    fix = f"Set .amdhsa_next_free_sgpr to at least {used['s']}."
    in_block = used["s"] + _SPECIAL_SGPRS <= round_up(sgprs, _SGPR_BLOCK)
    yield from beyond(
        rules.SGPR_COUNT if in_block else rules.REGISTER_COUNT, "s", sgprs - _SPECIAL_SGPRS, sgpr_field, fix
    )

    # A descriptor may allocate more than the metadata counts, to limit occupancy. One that is too small is named above.
    counts = {".vgpr_count": (used["v"] + used["a"], vgprs), ".sgpr_count": (used["s"], sgprs)}
    counts[".agpr_count"] = used["a"], vgprs
    wrong = [
        f"{key} is {stated}, but " + (f"the code uses {least}" if stated < least else f"the descriptor gives {most}")
        for key, (least, most) in counts.items()
        if least <= most and not least <= (stated := kernel.metadata.get(key, least)) <= most
    ]
    if wrong:
        message = f"in the metadata of {kernel.name}, {'; '.join(wrong)}"
        fix = "Write the counts again after changing the code or the descriptor."
        yield rules.METADATA_REGISTERS.finding(message, fix, descriptor_place(kernel, vgpr_field))
