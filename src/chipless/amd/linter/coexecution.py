"""gfx1250's wait states. A WMMA runs beside the vector instructions after it.

The rules are those of LLVM's GCNHazardRecognizer, and where its versions differ, the lower. Only vector instructions
count as wait states, and only the path that falls through each branch is followed.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.instruction import Instruction
from chipless.amd.isa.locations import in_assembly, locate
from chipless.amd.linter import rules
from chipless.amd.linter.runs import Registers, Run, registers_of
from chipless.report import Finding
from chipless.report.text import counted

_TRANSCENDENTAL = re.compile(r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_")
_FP4 = 4
_SHIPPED = 3
"""The fewest wait states that AMD's own kernels in ROCm/aiter leave after a WMMA's result."""


class _Running(NamedTuple):
    instruction: Instruction
    reads: Registers
    writes: Registers
    states: int
    """Before a plain vector instruction. A WMMA that multiplies its result needs one more."""
    issued: int


def _is_wmma(instruction: Instruction) -> bool:
    return instruction.name.startswith(("v_wmma_", "v_swmmac_"))


def _states(instruction: Instruction) -> int:
    name, modifiers = instruction.name, instruction.modifiers
    if not _is_wmma(instruction):
        return 0
    if name.startswith("v_swmmac_"):
        return 4 if name.endswith("iu8") else 2
    if re.search("16x16x64_[fb][pf]8", name) or modifiers.get("matrix_a_fmt") == modifiers.get("matrix_b_fmt") == _FP4:
        return 1
    return 8 if name.endswith("iu8") else 0 if name.endswith("x4_f32") else 4


def _reads(instruction: Instruction) -> Registers:
    """Without a WMMA's accumulator, which is interlocked."""
    if _is_wmma(instruction):
        return registers_of(instruction.sources[: 3 if instruction.name.startswith("v_swmmac_") else 2])
    return registers_of(each for half in instruction.halves for each in half.sources)


def _clash(earlier: _Running, now: _Running) -> tuple[Registers, int]:
    """The registers, and how many wait states they need."""
    if _is_wmma(now.instruction):
        return earlier.writes & now.reads, earlier.states + 1 if now.states else 0
    clashing = earlier.writes & (now.reads | now.writes) | earlier.reads & now.writes
    return clashing, 0 if _TRANSCENDENTAL.match(now.instruction.name) else earlier.states


def missing_vector_nops(binary: Binary, runs: list[Run]) -> list[Finding]:
    return [finding for run in runs for finding in _check(binary, run)]


def _check(binary: Binary, run: Run) -> Iterator[Finding]:
    running: list[_Running] = []
    for issued, instruction in enumerate(each for each in run if each.encoding.startswith("VOP")):
        running = [each for each in running if issued - each.issued <= each.states + 1]
        if not (states := _states(instruction)) and not running:
            continue
        writes = registers_of(each for half in instruction.halves for each in half.written)
        now = _Running(instruction, _reads(instruction), writes, states, issued)
        for earlier in reversed(running):
            registers, needed = _clash(earlier, now)
            if (vector := {each for each in registers if each[0] == "v"}) and issued - earlier.issued <= needed:
                yield _finding(binary, earlier, now, min(vector), needed)
                running = []
                break
        running += [now] * bool(states)


def _finding(binary: Binary, earlier: _Running, now: _Running, shared: tuple[str, int], needed: int) -> Finding:
    first, second, register = earlier.instruction, now.instruction, "{}{}".format(*shared)
    verb, elapsed = "writes" if shared in earlier.writes else "reads", now.issued - earlier.issued - 1
    is_certain = verb == "writes" and elapsed < min(needed, _SHIPPED)
    return (rules.COEXECUTION_HAZARD if is_certain else rules.DISPUTED_HAZARD).finding(
        f"{second.name} needs {counted(needed, 'wait state')} after {first.name} {verb} {register}, and has {elapsed}",
        f"Put {needed - elapsed} v_nop before this {second.name}, or move other vector instructions between the two.",
        locate(binary, second.address, f"this {'writes' if shared in now.writes else 'reads'} it", register),
        locate(binary, first.address, f"this {verb} {register}", register),
        cures=in_assembly(binary, second.address, "\n".join(["v_nop"] * (needed - elapsed))),
    )
