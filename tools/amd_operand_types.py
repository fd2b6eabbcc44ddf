"""Each operand's type, read from the mnemonic, since a disassembly shows only how many registers it takes."""

import re

_TYPE = re.compile(r"(?<=_)(bf16|[fiub](?:16|32|64)|[iu](?:4|8|24)|iu[48]|fp[468]|bf[68]|xf32|ubyte\d)(?=_|$)")

# Where the plain reading is wrong. Each pattern gives the types of vdst, src0, src1 and src2; "-" keeps the reading.
# D and S stand for the mnemonic's first and last type.
_EXCEPTIONS = {
    r"v_ldexp_f16": "- - i16 -",
    r"v_(ldexp|trig_preop)_": "- - i32 -",
    r"v_cmpx?_class_f16": "- - i16 -",
    r"v_cmpx?_class_": "- - i32 -",
    r"v_(lshl|lshr|ashr)rev_[bi]64": "- i32 - -",
    r"v_mad_[iu]32_[iu]16": "- - - i32",
    r"v_m?q?sad_": "i32 i32 i32 i32",
    r"v_pack_b32_f16": "2xf16 - - -",
    r"v_(pk_|dual_)?dot\d+(c|acc)?_": "D 2xS 2xS D",
    r"v_pk_": "2xD 2xS 2xS 2xS",
    r"v_(fma|mad)_mix_f32": "f32 S S S",
    r"v_(fma|mad)_mix(lo|hi)_": "D D D D",
    r"v_sat_pk": "i16 i32 - -",
    r"v_ashr_pk_": "i16 - - -",
    r"v_cvt_pk_u8_f32|v_cvt_pkaccum_": "i32 - i32 i32",
    r"v_cvt_pk_[fb][pf]8_f16": "i16 2xf16 - -",
    r"v_cvt_pk_[fb][pf]8_f32": "i16 - - -",
    r"v_cvt_pk_f\d+_[fb][pf]8": "2xD i16 - -",
    r"v_cvt_sr_pk_": "2xD - - i32",
    r"v_cvt_sr_": "i32 - i32 -",
    r"v_cvt_scalef32_sr_": "i32 - i32 f32",
    r"v_cvt_scalef32_": "i32 - f32 -",
    r"v_cvt_scale_": "- - i32 -",
    r"[vs]_cvt_pk(rtz|norm|_rtz|_norm)?_": "2xD - - -",
    r"v_swmmac_bf16f32_": "f32 S S i32",
    r"v_(smfmac|swmmac)_": "D S S i32",
    r"v_wmma_bf16f32_": "bf16 S S f32",
    r"v_wmma_f32_\w+f4$": "f32 i32 i32 f32",
    r"v_(mfma|wmma)_": "D S S D",
    r"v_perm_pk16_": "i32 i32 i32 2xi32",
    r"s_cvt_hi_f32_f16": "- 2xf16 - -",
    r"s_(pack|sext)_": "i32 i32 i32 -",
}
_ROLES = {"vdst": 0, "sdst": 0, "src0": 1, "src1": 2, "src2": 3, "literal": 2}


def _plain(written: str) -> str:
    if written in ("bf16", "f16", "f32", "f64"):
        return written
    return "f32" if written == "xf32" else "i16" if written.endswith("16") else "i32"


def operand_type(mnemonic: str, field: str, registers: int, scalar_only: bool) -> str:
    """`registers` is 0 for a literal."""
    written = [_plain(each) for each in _TYPE.findall(mnemonic)] or ["i32"]
    lane_mask = mnemonic.startswith("v_") and scalar_only and not mnemonic.startswith("v_s_")
    if field not in _ROLES or lane_mask or not mnemonic.startswith(("v_", "s_")):
        return f"i{32 * max(registers, 1)}"
    kind = written[-1] if _ROLES[field] else written[0]
    for pattern, kinds in _EXCEPTIONS.items():
        if re.match(pattern, mnemonic):
            chosen = kinds.split()[_ROLES[field]]
            kind = kind if chosen == "-" else chosen.replace("D", written[0]).replace("S", written[-1])
            break
    if not registers:
        return kind
    count, _, element = kind.rpartition("x")
    width = int(element.lstrip("bfi"))
    if width == 16 and registers == 1 and not count:
        return element
    if element.startswith("i") and width != 16:
        return f"2x{element}" if count and registers == 2 else f"i{32 * registers}"
    count_in_registers = 32 * registers // width
    return f"{count_in_registers}x{element}" if count_in_registers > 1 else element
