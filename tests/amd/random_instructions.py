"""Every ALU instruction that is modelled, in random encodings, and a kernel that runs them on edge values."""

import math
import random
from typing import NamedTuple

import numpy as np
from amd import assembly
from amd.pseudocode import FORMATS, number

import chipless
from chipless import amd
from chipless.amd.isa.decoder import Undecodable, decode
from chipless.amd.isa.formats import DPP8, DPP16, SDWA, formats_by_name
from chipless.amd.isa.instruction import Instruction
from chipless.amd.isa.opcodes import Form, lookup, opcodes
from chipless.amd.model.lanes import constant
from chipless.amd.semantics import execute, meaning_of
from chipless.amd.semantics.values import BOOL, U32
from chipless.amd.semantics.wave import NotModelled, Wave

# Each of four operands has a value of every type, in ten VGPRs. The SGPRs of the same numbers hold lane 0's.
_PLACES = {"f32": 0, "f64": 2, "i64": 4, "i32": 6, "i16": 7, "f16": 8, "bf16": 9}
FIRST, REGISTERS = 8, 40
RESULT, SECOND_RESULT, INDEX = 52, 56, 2
"""The registers that are written, and what M0 holds."""
VCC_FROM, EXEC_FROM, SCC_FROM = FIRST + 4, FIRST + 32, FIRST + 36
_OLD = 3
"""The operand whose value the result's register starts with."""
_SCRAP, _VGPR, _LITERAL, _ZERO = 55, 256, 255, 128
_MARKERS = {"sdwa": SDWA, "dpp": DPP16, "dpp8": DPP8}
_DPP_CONTROLS = (*range(0x100), *range(0x101, 0x110), *range(0x111, 0x120))


class Case(NamedTuple):
    instruction: Instruction
    form: Form
    code: bytes
    masked: bool
    """Some lanes are switched off."""

    @property
    def presets(self):
        """The file and number of each output that is set beforehand, and the register that it is copied from."""
        old = _register(self.form.slots[0].type, _OLD)
        return [(kind, n, old + word) for word, (kind, n) in enumerate(self.outputs) if kind in ("v", "s")]

    @property
    def outputs(self):
        """The registers to compare afterwards."""
        name, written = self.instruction.name, self.instruction.written
        written = self.instruction.operands[:1] if "movreld" in name else written
        registers = [(each.kind, n + INDEX * ("movreld" in name)) for each in written for n in each.registers]
        return registers + [("scc", 0)] * name.startswith("s_") + [("exec", 0)] * ("exec" in name or "cmpx" in name)


def _register(type, operand):
    return FIRST + 10 * operand + _PLACES["i64" if type == "2xi32" else type.rpartition("x")[2]]


def edge(rng, type):
    kind, width = type[:-2], int(type[-2:])
    if kind == "i":
        near = rng.choice((0, 0, 0, 1 << 7, 1 << 8, 1 << 15, 1 << 16, 1 << 23, 1 << 24, 1 << 31, 1 << 32, 1 << 63))
        small = rng.randrange(70) | rng.randrange(70) << 16 * rng.randrange(2)
        edges = (near * rng.choice((1, -1)) + rng.randrange(-1, 2), small, rng.getrandbits(64) >> rng.randrange(64))
        return rng.choice((*edges, edges[0], rng.getrandbits(64))) % (1 << width)
    size, places = FORMATS[kind, width]
    infinity, unit = (1 << size) - 1 << places, 1 << places
    special = rng.choice((0, 0, 0, 1, unit - 1, unit, infinity - 1, infinity, infinity + 1, infinity + unit // 2))
    value = rng.choice((0.25, 0.5, 1, 1.5, 2.5, 255, 2**15, 65504, 65520, 2**places, 2**31, 2**32, 2**-14, 2**-25))
    near = number(kind, width, float(value)).bits + rng.choice((0, 0, -1, 1))
    ordinary = number(kind, width, math.exp(rng.gauss(0, 2))).bits
    return (
        rng.choice((special, special, near, ordinary, rng.getrandbits(width))) & ~(-1 << width - 1)
        | rng.getrandbits(1) << width - 1
    )


def edge_values(seed, lanes):
    """A row for each register. A source often has the value of the one before it, so that there are ties."""
    rng, rows = random.Random(seed), np.zeros((REGISTERS, lanes), np.uint32)
    for type, place in _PLACES.items():
        width = int(type[-2:])
        count = 2 if width == 16 or type == "f32" else 1
        for lane in range(lanes):
            for operand in range(4):
                if not operand or rng.random() > 0.1:
                    bits = sum(edge(rng, type) << width * each for each in range(count))
                for word in range(width * count // 32):
                    rows[10 * operand + place + word, lane] = bits >> 32 * word & 0xFFFFFFFF
    return rows


def modelled(chip):
    """The formats and opcodes of each modelled instruction of the two ALUs, the shortest encoding first."""
    found = {}
    for name, layout in sorted(formats_by_name(chip.name).items(), key=lambda item: (item[1].size, item[0])):
        for opcode, (mnemonic, _) in opcodes(chip.name, name).items():
            if layout.encoding[1:3] == "OP" and layout.encoding != "SOPP" and meaning_of(mnemonic):
                found.setdefault(mnemonic, []).append((name, opcode))
    return found


class _Zeros(Wave):
    """Enough of a wave to learn whether an encoding is refused."""

    active = constant(1, BOOL)

    def __init__(self, chip):
        self.chip = chip

    def get(self, register, every_lane=False):
        return constant(0, BOOL if register == ("scc", 0) else U32)

    def ballot(self, bit):
        return constant(0, self.mask_type)

    def own_bit(self, mask):
        return self.active

    def indices(self, index, first):
        return []

    given = kept = first_active = from_lane = get


_Zeros.__abstractmethods__ = frozenset()


def case(chip, encodings, rng, plain):
    """With registers alone and no modifier, or else at random among the encodings that are not refused."""
    for _ in range(200):
        layout, opcode = encodings[0] if plain else rng.choice(encodings)
        name, form = lookup(chip.name, layout, opcode)
        code = _encoding(chip, name, form, opcode, rng, plain)
        try:
            whole = decode(chip, code, 0)
            with np.errstate(all="ignore"):
                execute(_Zeros(chip), whole)
        except (Undecodable, NotModelled):
            if plain:
                raise
            continue
        masked = not plain and "permlane" not in name and rng.random() < 0.3
        return Case(whole.halves[layout.endswith(".y")], form, code[: whole.size], masked)
    raise AssertionError(f"every encoding of {name} is refused")


def _encoding(chip, name, form, opcode, rng, plain):
    layout = form.format
    variant = layout.name.partition(".")[2]
    word = int(layout.prefix, 2) << 32 - len(layout.prefix) | layout.opcode.put(opcode)
    for key, field, mask in form.modifiers:
        word |= field.put(_modifier(name, key, len(field.bits), rng, plain) & mask)
    odd_one = None if plain or "mov" in name.replace("_mov_", "") or name.startswith("v_swap") else rng.randrange(5)
    for index, slot in enumerate(form.slots):
        flags = {flag: not plain and rng.random() < 0.3 for flag, _ in slot.flags}
        if slot.field:
            code = _operand(name, slot, index, form.results, rng, index - form.results == odd_one)
            flags["scalar"] = code < _VGPR
            code += 128 * (slot.halved and code >= _VGPR and not plain and rng.random() < 0.5)
            word |= slot.field.put(code)
        for flag, bit in slot.flags:
            word = word | bit if flags[flag] else word & ~bit
    if variant in _MARKERS:
        word |= formats_by_name(chip.name)[layout.encoding].operands["src0"].put(rng.choice(_MARKERS[variant]))
    elif variant:
        other = formats_by_name(chip.name)[layout.name[:-1] + "xy"[variant == "x"]]
        move = next(code for code, (each, _) in opcodes(chip.name, other.name).items() if each == "v_dual_mov_b32")
        word |= other.opcode.put(move) | other.operands["vdst"].put(_SCRAP) | other.operands["src0"].put(_ZERO)
    literal = edge(rng, rng.choice(("f32", "i32"))) | edge(rng, "i32") << 32
    return (word & ~form.fixed_mask | form.fixed_value | literal << 8 * layout.size).to_bytes(20, "little")


def _modifier(name, key, width, rng, plain):
    usual = {"op_sel_hi": 0 if "mix" in name else 7, "row_mask": 15, "bank_mask": 15}.get(key, 0)
    if key == "dpp_ctrl":
        return rng.choice(_DPP_CONTROLS)
    always = key.endswith("_sel") and key != "op_sel"
    return usual if plain or not (always or key == "bitop3" or rng.random() < 0.4) else rng.getrandbits(width)


def _operand(name, slot, index, results, rng, unusual):
    file = _VGPR if slot.accepts[0] in "va" else 0
    if slot.accepts == "n":
        return edge(rng, "i16")
    if "movreld" in name and index == 0:
        return file + RESULT - INDEX
    if index < results or (slot.name == "sdst" and name.startswith(("s_addk", "s_mulk", "s_cmovk"))):
        return file + (SECOND_RESULT if index else RESULT)
    if slot.name == "src2" and any(word in name for word in ("cndmask", "_co_u32", "_co_ci")):
        return VCC_FROM
    register = _register("f16" if "mix" in name and rng.random() < 0.5 else slot.type, index - results)
    if not unusual or not {"s", "c"} & set(slot.accepts):
        return file + register
    constants = (rng.randrange(_ZERO, 209), rng.randrange(240, 249), _LITERAL, _LITERAL - 1)
    return rng.choice((register, *constants * ("c" in slot.accepts)))


def results(folder, form, cases, inputs, settings=""):
    """For each case, a row of lanes for each of its outputs."""
    chip = "gfx942" if form == "gfx942" else "gfx1250"
    lanes = inputs.shape[1]
    lines = _prologue(chip, 4 * lanes)
    for each in cases:
        lines += _lines(chip, each, 4 * lanes)
    code = assembly.kernel(folder, chip, lines, settings=settings, whole_waves=True)
    outputs = chipless.empty((sum(len(each.outputs) for each in cases), lanes), np.uint32)
    code = amd.transpile(code) if form == "transpiled" else code
    assert code.launch("test", inputs, outputs, grid=lanes // assembly.LANES, block=assembly.LANES).findings == []
    return np.split(outputs, np.cumsum([len(each.outputs) for each in cases])[:-1])


def _prologue(chip, row_bytes):
    wait, group = ("s_waitcnt vmcnt(0) lgkmcnt(0)", "s2") if chip == "gfx942" else ("s_wait_idle", "ttmp9")
    lines = ["s_load_dwordx4 s[60:63], s[0:1], 0", f"v_lshl_add_u32 v63, {group}, 7, v0", "v_lshlrev_b32 v63, 2, v63"]
    lines += [f"s_mov_b32 m0, {INDEX}", f"s_mov_b32 s7, {row_bytes}", "v_mov_b32 v62, v63", wait]
    for register in range(FIRST, FIRST + REGISTERS):
        lines += [f"global_load_dword v{register}, v62, s[60:61]", "v_lshl_add_u32 v62, s7, 0, v62"]
    return [*lines, wait, *(f"v_readfirstlane_b32 s{n}, v{n}" for n in range(FIRST, FIRST + REGISTERS)), "s_nop 4"]


def _lines(chip, case, row_bytes):
    wide, instruction = chip == "gfx942", case.instruction
    move = "s_mov_b64 {}, s[{n}:{n}+1]" if wide else "s_mov_b32 {}_lo, s{n}"
    lines = [move.format("vcc", n=VCC_FROM)] * instruction.name.startswith("v_")
    lines += [f"s_bitcmp1_b32 s{SCC_FROM}, 0"] * instruction.name.startswith("s_")
    lines += [f"{kind}_mov_b32 {kind}{register}, {kind}{old}" for kind, register, old in case.presets]
    lines += ["s_mov_b32 exec_hi, 0"] * (not wide and instruction.name.endswith("exec_b64"))
    lines += [move.format("exec", n=EXEC_FROM)] * case.masked + ["s_nop 4"] * wide
    lines += [".byte " + ", ".join(map(str, case.code))] + ["s_nop 4"] * wide
    changes_exec = ("exec", 0) in case.outputs
    lines += ["s_cselect_b32 s4, 1, 0"] * (("scc", 0) in case.outputs) + ["s_mov_b32 s5, exec_lo"] * changes_exec
    lines += ["s_mov_b64 exec, -1" if wide else "s_mov_b32 exec_lo, -1"] * (changes_exec or case.masked)
    for kind, register in case.outputs:
        source = {"scc": "s4", "exec": "s5", "vcc": ("vcc_lo", "vcc_hi")[register % 2]}.get(kind, f"{kind}{register}")
        lines += [f"v_mov_b32 v62, {source}"] * (kind != "v")
        lines += [f"global_store_dword v63, {source if kind == 'v' else 'v62'}, s[62:63]"]
        lines += ["v_lshl_add_u32 v63, s7, 0, v63"]
    return lines
