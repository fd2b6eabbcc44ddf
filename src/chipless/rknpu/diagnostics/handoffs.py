"""Checks that each task of a chain reads its inputs as the type that an earlier one wrote."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

from chipless.machine.faults import Fault
from chipless.rknpu import rules
from chipless.rknpu.chips import ATOM, BF16, FP16, INT16, INT32, Unit
from chipless.rknpu.model import cubes, stages
from chipless.rknpu.model.cubes import Cube
from chipless.rknpu.model.faults import at, setting
from chipless.rknpu.model.state import State

_OFFSETS_BELOW = 1 << 28
"""The driver hands out addresses from the top down. A low one is an offset into a buffer that is not yet known."""


@dataclass(frozen=True)
class _Written:
    start: int
    end: int
    cube: Cube
    state: State


class Handoffs:
    def __init__(self) -> None:
        self._written: list[_Written] = []
        """In order of address, and never overlapping."""
        self._previous: _Written | None = None

    def check(self, state: State) -> Iterator[Fault]:
        if _interprets(state):
            inputs = [cubes.features(state) if state.runs(Unit.CNA) else cubes.source(state)]
            if state.runs(Unit.DPU_RDMA) and stages.fetches_second_operand(state):
                inputs.append(cubes.operand(state))
            matches = [(cube, self._writer(cube)) for cube in inputs if state.has(cube.base)]
            wrong = [(cube, writer) for cube, writer in matches if writer and not _agree(writer, cube)]
            # Before relocation two inputs can share an offset, and only one of them need be the earlier result.
            if wrong and (len(wrong) == sum(bool(writer) for _, writer in matches) or _is_real(wrong[0][0])):
                yield _mismatch(state, *wrong[0])
        self._record(state)

    def _writer(self, cube: Cube) -> _Written | None:
        if not _is_real(cube):
            last = self._previous
            return last if last and _extent(last.cube) == _extent(cube) else None
        index = bisect.bisect_right(self._written, cube.address, key=lambda each: each.start) - 1
        if index < 0 or cube.address >= (found := self._written[index]).end:
            return None
        # A result with gaps leaves room for other data, so there only its own start counts.
        dense = found.end - found.start == found.cube.height * found.cube.width * found.cube.surfaces * ATOM
        return found if dense or cube.address == found.cube.address else None

    def _record(self, state: State) -> None:
        self._previous = None
        if not (state.runs(Unit.DPU) or state.runs(Unit.PPU)):
            return
        cube = cubes.pooling_result(state) if state.runs(Unit.PPU) else cubes.result(state)
        written = _Written(*cube.span, cube, state)
        typed = _interprets(state) and not cubes.rearranges(state) and state.has(cube.base, "OUT_PRECISION")
        self._previous = written if typed else None
        first = bisect.bisect_right(self._written, written.start, key=lambda each: each.end)
        last = bisect.bisect_left(self._written, written.end, key=lambda each: each.start)
        self._written[first:last] = [written] if typed and _is_real(cube) else []


def _interprets(state: State) -> bool:
    """The vendor fills memory with a constant by multiplying whatever is there by 0, as int16."""
    fills = any(step == stages.Step("BS", "multiply", use=stages.USE_MUL) for step in stages.steps(state))
    return stages.computes(state) and not (fills and not state["BS_MUL_OPERAND"])


def _is_real(cube: Cube) -> bool:
    return cube.address >= _OFFSETS_BELOW


def _extent(cube: Cube) -> tuple[int, int, int]:
    return cube.address, cube.height * cube.width, cube.channels


def _agree(writer: _Written, reader: Cube) -> bool:
    # The vendor's exp builds an fp16's bits with floating-point arithmetic, and stores them as int16.
    punned = writer.state.precision("DPU_PROC_PRECISION").floating and writer.cube.precision is INT16
    # Its reciprocal square root works on the bits of a bf16 as an int16.
    types = {writer.cube.precision, reader.precision}
    # Its LSTM works out addresses in one pixel of int32, and takes their halves as int16.
    if types == {INT16, INT32} and reader.height * reader.width == 1 and not writer.state.runs(Unit.CNA):
        return True
    return len(types) == 1 or types == {BF16, INT16} or (punned and reader.precision is FP16)


def _mismatch(state: State, cube: Cube, writer: _Written) -> Fault:
    given = writer.cube.precision
    if state.runs(Unit.CNA) and cube.base == "FEATURE_BASE_ADDR":
        blamed, names = "CNA_IN_PRECISION", ["CNA_IN_PRECISION", "CNA_PROC_PRECISION", "CORE_PROC_PRECISION"]
    else:
        blamed, names = "DPU_IN_PRECISION", ["DPU_RDMA_IN_PRECISION", "DPU_RDMA_PROC_PRECISION"]
    changes = dict.fromkeys(["DPU_IN_PRECISION", "DPU_PROC_PRECISION", *names], given.code)
    if not given.floating and state.precision("OUT_PRECISION").floating:
        changes |= {"OUT_PRECISION": given.code, "FP32TOFP16_EN": 0}
        changes |= {"MRDMA_FP16TOFP32_EN": 0} if state.runs(Unit.DPU_RDMA) else {}
    places = [
        at(state, blamed, f"reads {cube}"),
        at(writer.state, "OUT_PRECISION", f"wrote {writer.cube}"),
    ]
    produce = setting(writer.state, {"OUT_PRECISION": cube.precision.code})
    fix = f"in task {writer.state.number}, write {cube.precision} with {produce}"
    if cube.precision.floating != writer.state.precision("DPU_PROC_PRECISION").floating:
        fix = f"give task {writer.state.number} {'fp16' if cube.precision.floating else 'integer'} inputs, and have it "
        fix += f"write {cube.precision} (OUT_PRECISION={cube.precision.code})"
    fix += "."
    if given.bits > cube.precision.bits:
        fix += " Scale its results so that they fit."
    # The settings are for the main input. They would misread that, if it is the second operand whose type differs.
    if given.bits <= 16 and cube.base != "EW_BASE_ADDR":
        fix += f"\nOr work in {given} in task {state.number}, with its other operands and constants converted too:"
        fix += f" set\n{setting(state, changes)}."
    certain = writer.state.runs(Unit.CNA) and (given.bits != cube.precision.bits or not given.floating)
    rule = rules.CHAIN_PRECISION if certain else rules.REINTERPRETED
    return Fault.at(rule, f"a task reads as {cube.precision} what was written as {given}", places, fix)
