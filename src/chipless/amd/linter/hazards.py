"""gfx942's software wait states: what each instruction leaves unsettled, and how each one uses its registers.

A set of registers is a bit mask. An instruction's uses are such masks by role, and a hazard names the role that must
keep its distance.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, partial

from chipless.amd.isa.instruction import RESULT_OP_SEL, SDWA_DWORD, SDWA_PRESERVE, VECTOR_MEMORY, Instruction, Operand
from chipless.amd.isa.syntax import hardware_field
from chipless.amd.linter import rules
from chipless.report.rules import Rule

_FILES = {"v": 256, "a": 256, "s": 102, "ttmp": 16, "vcc": 2, "exec": 2, "flat_scratch": 2, "xnack_mask": 2, "m0": 1}
_FILES |= {"hwreg": 64, "the matrix unit": 1}
_FIRST_BIT = {kind: sum(list(_FILES.values())[:index]) for index, kind in enumerate(_FILES)}


def _whole(*kinds: str) -> int:
    return sum((1 << _FILES[kind]) - 1 << _FIRST_BIT[kind] for kind in kinds)


_VECTOR, _VCC, _EXEC, _M0 = _whole("v", "a"), _whole("vcc"), _whole("exec"), _whole("m0")
_SCALAR = _whole("s", "ttmp", "vcc", "exec", "flat_scratch", "xnack_mask", "m0")
_MATRIX_UNIT = _whole("the matrix unit")


def mask_of(operands: Iterable[Operand]) -> int:
    mask = 0
    for operand in operands:
        if operand.kind in _FIRST_BIT:
            mask |= (1 << (operand.bits + 31 >> 5)) - 1 << _FIRST_BIT[operand.kind] + operand.number
    return mask


def first_register(mask: int) -> str:
    bit = (mask & -mask).bit_length() - 1
    kind = max((kind for kind, first in _FIRST_BIT.items() if first <= bit), key=_FIRST_BIT.__getitem__)
    number = bit - _FIRST_BIT[kind]
    return f"hwreg({number})" if kind == "hwreg" else f"{kind}{number}" if _FILES[kind] > 2 else kind


class Role(Enum):
    """Each value completes "the later instruction ..."."""

    READS = "reads it"
    READS_PLAINLY = "reads it, and is no transcendental"
    READS_SCALAR = "reads it as a scalar"
    CARRIES = "takes it as the carry-in"
    WRITES = "overwrites it"
    CLOBBERS = "writes to it"
    ADDRESSES = "takes its address from it"
    SENDS = "reads it for a memory access"
    SELECTS_LANE = "picks a lane with it"
    READS_LANE = "reads one lane of it"
    CROSSES_LANES = "is a lane operation, which depends on it"
    SHUFFLES = "reads it through DPP"
    READS_BESIDE_DPP = "reads it beside the source that DPP moves"
    KEEPS_OLD = "keeps it in the lanes that DPP skips"
    SCALES = "scales its result by it"
    TESTS_ZERO = "tests it for zero"
    IMPLIES = "uses it without naming it"
    FILLS_LDS = "takes its address in LDS from it"
    DOTS = "takes it as a factor"
    MULTIPLIES = "takes it as a matrix to multiply"
    FEEDS_MATRIX = "takes it into the matrix unit"
    ACCUMULATES = "takes it as the accumulator"
    ACCUMULATES_WIDE = "takes it as the accumulator of a 32- or 64-bit MFMA"
    MATRIX_WRITES = "writes a matrix to it"

    __hash__ = object.__hash__  # Enum's own is written in Python, and roles are looked up at every step.


class Match(Enum):
    ANY = auto()
    EXACT = auto()
    """Only if the later instruction's operand is exactly these registers."""
    INEXACT = auto()
    OTHER_OPCODE = auto()


@dataclass(frozen=True)
class Hazard:
    rule: Rule
    role: Role
    states: int
    match: Match = Match.ANY
    until: Role | None = None
    """A register that is used this way becomes that instruction's concern."""
    verb: str = "writes"
    shipped: int | None = None
    """The fewest wait states that AMD's own kernels in ROCm/aiter leave. From there on the hazard is disputed."""


Uses = dict[Role, int]
Unsettled = Sequence[tuple[tuple[Hazard, ...], int]]

_SCALAR_RESULT = (
    Hazard(rules.SCALAR_HAZARD, Role.ADDRESSES, 5, shipped=2),
    Hazard(rules.SCALAR_HAZARD, Role.TESTS_ZERO, 5),
    Hazard(rules.SCALAR_HAZARD, Role.SELECTS_LANE, 4),
    Hazard(rules.SCALAR_HAZARD, Role.SCALES, 4),
    Hazard(rules.SCALAR_HAZARD, Role.READS_SCALAR, 2, shipped=0),
    Hazard(rules.DISPUTED_HAZARD, Role.CARRIES, 2),
)
_EXEC_RESULT = (
    Hazard(rules.SCALAR_HAZARD, Role.SHUFFLES, 5),
    Hazard(rules.SCALAR_HAZARD, Role.CROSSES_LANES, 4),
    Hazard(rules.MFMA_HAZARD, Role.FEEDS_MATRIX, 4),
)
_VECTOR_RESULT = (
    Hazard(rules.FORWARDING_HAZARD, Role.SHUFFLES, 2, shipped=1),
    Hazard(rules.DISPUTED_HAZARD, Role.READS_BESIDE_DPP, 2),
    Hazard(rules.FORWARDING_HAZARD, Role.READS_LANE, 1),
    Hazard(rules.DISPUTED_HAZARD, Role.KEEPS_OLD, 2),
)
_PLAIN_RESULT = (*_VECTOR_RESULT, Hazard(rules.MFMA_HAZARD, Role.FEEDS_MATRIX, 2))
_COPIED_RESULT = (replace(_PLAIN_RESULT[0], shipped=0), *_PLAIN_RESULT[1:])
_TRANSCENDENTAL_RESULT = (Hazard(rules.FORWARDING_HAZARD, Role.READS_PLAINLY, 1),)
_MOVED_RESULT = (Hazard(rules.FORWARDING_HAZARD, Role.READS, 1), Hazard(rules.DISPUTED_HAZARD, Role.WRITES, 1))
_DOT_RESULT = (
    *_VECTOR_RESULT,
    *(Hazard(rules.FORWARDING_HAZARD, role, 3, Match.OTHER_OPCODE) for role in (Role.READS, Role.CLOBBERS)),
    Hazard(rules.FORWARDING_HAZARD, Role.SENDS, 3),
    Hazard(rules.FORWARDING_HAZARD, Role.DOTS, 3),
)
_STORED_DATA = tuple(
    Hazard(rules.STORE_DATA_HAZARD, role, 2, verb="is still reading") for role in (Role.WRITES, Role.MATRIX_WRITES)
)
_STORED_LATE = tuple(replace(each, rule=rules.DISPUTED_HAZARD, states=1) for each in _STORED_DATA)
_HWREG_RESULT = (Hazard(rules.MODE_HAZARD, Role.IMPLIES, 2),)
_M0_RESULT = (Hazard(rules.MODE_HAZARD, Role.IMPLIES, 1), Hazard(rules.MODE_HAZARD, Role.FILLS_LDS, 1, shipped=0))
_DOUBLE_MATRIX = (Hazard(rules.MFMA_HAZARD, Role.IMPLIES, 2, verb="occupies"),)

_MATRIX = re.compile(r"v_(?:mfma|smfmac)_[fi]\d\d_(\d+)x\d+x(\d+)_(?:(\d+)b_)?(\w+)")
_TRANSCENDENTAL = re.compile(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_")
_READS_RESULT = re.compile(r"v_(pk_)?f?mac_|v_dot\dc_|v_writelane|v_swap|v_fma_mix(lo|hi)|v_cvt_(pk|sr)_[fb][pf]8_f32")
_CARRIES = ("v_addc_", "v_subb_", "v_subbrev_")
_IMPLIES_M0 = re.compile(r"s_movrel|s_sendmsg|s_ttracedata|ds_gws|ds_\w+_addtid|\w+_lds_")

# Multiply-adds in one pass of four clocks, by the type of the factors. They give the passes in LLVM's schedule.
_RATES = {"f64": 128, "f32": 128, "xf32": 512, "f16": 1024, "bf16": 1024}
_BYTE_RATE, _BLOCKED_RATE = 2048, 512


@dataclass(frozen=True)
class _Matrix:
    passes: int
    factors: str

    @property
    def wide(self) -> bool:
        """The guide's SGEMM and DGEMM. It calls all the others XDL."""
        return self.factors in ("f32", "f64")


@cache
def _matrix(name: str) -> _Matrix | None:
    if not (found := _MATRIX.match(name)):
        return None
    side, depth, blocks, factors = int(found[1]), int(found[2]), int(found[3] or 1), found[4]
    rate = _RATES.get(factors, _BYTE_RATE)
    if blocks > 1:
        rate = min(rate, _BLOCKED_RATE) // (2 if factors == "f64" else 1)
    skipped = 2 if "smfmac" in name else 1  # A sparse matrix is half zeros.
    return _Matrix(side * side * depth * blocks // skipped // rate, factors)


def passes_of(instruction: Instruction) -> int:
    """For how many wait states it keeps the matrix unit busy."""
    return matrix.passes if (matrix := _matrix(instruction.name)) else 0


@cache
def _matrix_result(matrix: _Matrix) -> tuple[Hazard, ...]:
    passes = matrix.passes
    done = passes + (2 if matrix.wide else 3)
    stored, overlapped, chained = done, done - 2, 2 * (passes == 2)
    if matrix.factors == "f64":
        done, stored, overlapped, chained = (6, 9, 4, 4) if passes == 4 else (11, 18, 9, 0)
    waits = [(role, done, Match.ANY) for role in (Role.READS, Role.CLOBBERS, Role.MULTIPLIES)]
    waits.append((Role.SENDS, stored, Match.ANY))
    waits.append((Role.ACCUMULATES_WIDE if matrix.wide else Role.ACCUMULATES, overlapped, Match.INEXACT))
    waits.append((Role.ACCUMULATES_WIDE if matrix.factors == "f64" else Role.ACCUMULATES, chained, Match.EXACT))
    shipped = {} if matrix.wide else {Role.READS: 2, Role.CLOBBERS: 2}
    hazard = partial(Hazard, rules.MFMA_HAZARD, until=Role.MATRIX_WRITES)
    return tuple(hazard(*wait, shipped=shipped.get(wait[0])) for wait in waits if wait[1])


@cache
def _matrix_accumulator(matrix: _Matrix) -> tuple[Hazard, ...]:
    states = matrix.passes - 1
    return (Hazard(rules.MFMA_HAZARD, Role.CLOBBERS, states, until=Role.ACCUMULATES, verb="is still reading"),)


def effects(instruction: Instruction) -> tuple[Uses, Unsettled]:
    """How it uses registers, and the hazards that it starts, each with its registers."""
    results, sources = mask_of(instruction.written), instruction.sources
    if matrix := _matrix(instruction.name):
        return _of_matrix(instruction, matrix, results, sources)
    if instruction.encoding.startswith("VOP"):
        results |= _EXEC * instruction.name.startswith("v_cmpx")
        return _vector_uses(instruction, results, sources), tuple(_vector_hazards(instruction, results))
    if instruction.encoding in (*VECTOR_MEMORY, "DS"):
        return _of_memory(instruction, results, sources)
    return _of_scalar(instruction, results, sources)


def _of_matrix(
    instruction: Instruction, matrix: _Matrix, results: int, sources: tuple[Operand, ...]
) -> tuple[Uses, Unsettled]:
    sparse = "smfmac" in instruction.name
    factors, accumulator = (mask_of(sources), results) if sparse else (mask_of(sources[:2]), mask_of(sources[2:]))
    uses = {
        Role.FEEDS_MATRIX: factors | accumulator | _EXEC,
        Role.MULTIPLIES: factors,
        Role.ACCUMULATES: accumulator,
        Role.ACCUMULATES_WIDE: accumulator * matrix.wide,
        Role.MATRIX_WRITES: results,
    }
    return uses, (
        (_matrix_result(matrix), results),
        (_matrix_accumulator(matrix), accumulator * (not matrix.wide)),
        (_DOUBLE_MATRIX, _MATRIX_UNIT * (matrix.factors == "f64")),
    )


def _vector_uses(instruction: Instruction, results: int, sources: tuple[Operand, ...]) -> Uses:
    name, modifiers = instruction.name, instruction.modifiers
    uses = {Role.WRITES: results & _VECTOR, Role.CLOBBERS: results & _VECTOR}
    if name.startswith(_CARRIES):
        uses[Role.CARRIES], sources = mask_of(sources[2:]), sources[:2]
    reads = mask_of(sources)
    if _READS_RESULT.match(name) or modifiers.get("dst_unused") == SDWA_PRESERVE:
        reads |= results & _VECTOR
    uses[Role.READS], uses[Role.READS_SCALAR] = reads, reads & _SCALAR
    if not _TRANSCENDENTAL.match(name):
        uses[Role.READS_PLAINLY] = reads
    if "dpp_ctrl" in modifiers:
        moved = mask_of(sources[: 2 if "rev" in name else 1]) & _VECTOR
        uses[Role.SHUFFLES], uses[Role.READS_BESIDE_DPP] = moved | _EXEC, reads & _VECTOR & ~moved
        uses[Role.KEEPS_OLD] = results & _VECTOR
    if name.startswith(("v_readlane", "v_readfirstlane", "v_writelane")):
        uses[Role.CROSSES_LANES], uses[Role.SELECTS_LANE] = _EXEC, mask_of(sources[1:])
        uses[Role.READS_LANE] = mask_of(sources[:1]) & _VECTOR
    elif name.startswith("v_div_fmas"):
        uses[Role.SCALES] = _VCC
    elif name.startswith("v_dot"):
        uses[Role.DOTS] = mask_of(sources[:2])
    elif name in ("v_fma_f64", "v_fmac_f64"):
        uses[Role.IMPLIES] = _MATRIX_UNIT
    if any(source.kind in ("src_vccz", "src_execz") for source in sources):
        uses[Role.TESTS_ZERO] = _VCC | _EXEC
    return uses


def _moves_result(instruction: Instruction) -> bool:
    """LLVM also pads after any packed instruction with op_sel_hi[0], whose bit it confuses with the result's op_sel."""
    op_sel = instruction.modifiers.get("op_sel", 0)
    if instruction.encoding == "VOP3":
        return bool(op_sel >> 2 if instruction.name.startswith("v_cvt_sr_") else op_sel >> RESULT_OP_SEL & 1)
    if instruction.name == "v_fma_mixhi_f16":
        return bool(instruction.modifiers.get("op_sel_hi", 0) & 1)
    return instruction.modifiers.get("dst_sel", SDWA_DWORD) != SDWA_DWORD


def _vector_hazards(instruction: Instruction, results: int) -> Iterator[tuple[tuple[Hazard, ...], int]]:
    if results & _SCALAR:
        yield _SCALAR_RESULT, results & _SCALAR
        yield _EXEC_RESULT, results & _EXEC
    plain = _COPIED_RESULT if instruction.name == "v_mov_b32" and not instruction.modifiers else _PLAIN_RESULT
    yield _DOT_RESULT if instruction.name.startswith("v_dot") else plain, results & _VECTOR
    if _TRANSCENDENTAL.match(instruction.name):
        yield _TRANSCENDENTAL_RESULT, results
    if instruction.modifiers and _moves_result(instruction):
        yield _MOVED_RESULT, results & _VECTOR


def _of_memory(instruction: Instruction, results: int, sources: tuple[Operand, ...]) -> tuple[Uses, Unsettled]:
    name, encoding = instruction.name, instruction.encoding
    implied = _M0 * bool("lds" in instruction.modifiers or "gds" in instruction.modifiers or _IMPLIES_M0.match(name))
    reads = mask_of(sources) | results * (encoding == "BUFFER" and "_atomic_" in name)
    uses = {Role.SENDS: reads & _VECTOR, Role.CLOBBERS: results}
    uses[Role.IMPLIES if encoding == "DS" else Role.FILLS_LDS] = implied
    if encoding == "DS":
        return uses, ()
    uses[Role.ADDRESSES] = reads & _SCALAR | implied
    if not writes_memory(instruction):
        return uses, ()
    data = instruction.operands[0] if encoding == "BUFFER" else sources[1]
    # The ISA guide says that a buffer store which takes its offset from an SGPR starts late enough.
    late = encoding == "BUFFER" and mask_of(sources[-1:])
    return uses, ((_STORED_LATE if late else _STORED_DATA, mask_of([data]) & _VECTOR * (data.bits > 64)),)


def writes_memory(instruction: Instruction) -> bool:
    return "_store_" in instruction.name or "_atomic_" in instruction.name


def _of_scalar(instruction: Instruction, results: int, sources: tuple[Operand, ...]) -> tuple[Uses, Unsettled]:
    name = instruction.name
    if name.startswith(("s_getreg", "s_setreg")):
        register = 1 << _FIRST_BIT["hwreg"] + hardware_field(sources[0].number)[0]
        unsettled = (_HWREG_RESULT, register) if name.startswith("s_setreg") else (_M0_RESULT, results & _M0)
        return {Role.IMPLIES: register}, (unsettled,)
    return {Role.IMPLIES: _M0 * bool(_IMPLIES_M0.match(name))}, ((_M0_RESULT, results & _M0),)
