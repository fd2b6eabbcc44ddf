"""What a kernel's code shows of its loops and conditions. It is read only when a finding depends on it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.isa.control_flow import reachable
from chipless.amd.isa.instruction import Instruction
from chipless.machine import ranges

_OPENS = re.compile(r"s_and_saveexec|v_cmpx")
_HAS_AN_EFFECT = re.compile(r"store|ds_(?!read|load|\w*permute|swizzle)|atomic|_lds|barrier|pc_|endpgm|trap|sendmsg")


class CodeRegions:
    def __init__(self, binary: Binary, kernel: Kernel) -> None:
        self._binary, self._kernel = binary, kernel

    @cached_property
    def code(self) -> list[Instruction]:
        return list(reachable(self._binary, self._kernel).instructions.values())

    def share_a_loop(self, one: int, other: int) -> bool:
        return any(start <= min(one, other) and max(one, other) < stop for start, stop in self._loops)

    def is_merged(self, address: int) -> bool:
        return self._binary.lines.is_merged(address)

    def only_computes(self, address: int) -> bool:
        """Whether this is part of an `if` whose branches do nothing but set registers."""
        return address in self.computing

    @cached_property
    def _loops(self) -> list[list[int]]:
        back = (ranges.single(each.target, each.address + 1) for each in self.code if each.target is not None)
        return list(ranges.union(*back).tolist())

    @cached_property
    def computing(self) -> set[int]:
        starts = (index for index, each in enumerate(self.code) if _OPENS.match(each.name))
        indices = {each.address: index for index, each in enumerate(self.code)}
        on_exec = {each.address for start in starts for each in _without_effects(self.code, indices, start)}
        return on_exec | {each.address for at, each in enumerate(self.code) if _skips_no_effect(self.code, at)}


def _without_effects(code: Sequence[Instruction], indices: Mapping[int, int], start: int) -> list[Instruction]:
    """The instructions from one that switches lanes off to the one that brings them back, or else none.

    The paths are followed, since a compiler may lay the join out first, as it does to rotate a loop.
    """
    depths, waiting = {start: 0}, [start]
    while waiting:
        each = code[index := waiting.pop()]
        if _HAS_AN_EFFECT.search(each.name):
            return []
        if not (depth := depths[index] + bool(_OPENS.match(each.name)) - _closes(each)):
            continue
        following = [index + 1] * (each.name != "s_branch")
        for after in following + ([] if each.target is None else [indices.get(each.target, len(code))]):
            is_a_loop = after <= index and not _closes(code[after])
            if after == len(code) or is_a_loop or depths.get(after, depth) != depth:
                return []
            if after not in depths:
                depths[after] = depth
                waiting.append(after)
    return [code[index] for index in depths]


def _closes(instruction: Instruction) -> bool:
    return instruction.name.startswith("s_or_b") and instruction.operands[0].kind == "exec"


def _skips_no_effect(code: Sequence[Instruction], start: int) -> bool:
    """Whether this is a branch of the whole wave, all of whose paths run forwards to one place with no effect."""
    if not code[start].name.startswith(("s_cbranch_scc", "s_cbranch_vcc")):
        return False
    join = code[start].address + 1
    for index in range(start, len(code)):
        if (each := code[index]).address >= join:
            return True
        if _HAS_AN_EFFECT.search(each.name) or (each.target is not None and each.target <= each.address):
            break
        join = max(join, each.target or 0)
    return False
