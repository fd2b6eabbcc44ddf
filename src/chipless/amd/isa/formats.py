"""Where the fields of each encoding lie. Bits count from the first word's lowest, as in AMD's ISA guides.

A format lists every meaning that its bits can have. The opcode tables say which of them an opcode uses.
"""

from collections.abc import Mapping
from functools import cache, cached_property

from chipless.amd.chips import GFX942, GFX1250


class Field:
    """Runs of bits, most significant first: "14,60:59". A trailing "<<2" stands for low zeros that are not stored."""

    def __init__(self, layout: str) -> None:
        runs, _, zeros = layout.partition("<<")
        self.bits: list[int] = []
        """The instruction's bits that hold the value, least significant first."""
        self.zeros = int(zeros or 0)
        self._runs: list[tuple[int, int, int]] = []
        for run in reversed(runs.split(",")):
            top, _, bottom = run.partition(":")
            span = range(int(bottom or top), int(top) + 1)
            self._runs.append((span.start, (1 << len(span)) - 1, self.zeros + len(self.bits)))
            self.bits += span
        self.mask = self.put(-1)

    def get(self, word: int) -> int:
        value = 0
        for start, mask, place in self._runs:
            value |= (word >> start & mask) << place
        return value

    def put(self, value: int) -> int:
        return sum((value >> place & mask) << start for start, mask, place in self._runs)


def _fields(layouts: str) -> dict[str, Field]:
    return {name: Field(layout) for name, layout in (entry.split("=") for entry in layouts.split())}


class Format:
    """`prefix` is the first word's top bits. Modifiers are in the order that LLVM prints them."""

    def __init__(self, name: str, prefix: str, size: int, opcode: str, operands: str = "", modifiers: str = "") -> None:
        self.name, self.prefix, self.size = name, prefix, size
        self.encoding = name.partition(".")[0].replace("VOPD3", "VOPD")
        self.opcode = Field(opcode)
        self._layouts = opcode, operands, modifiers
        self.variants: dict[int, Format] = {}
        """The DPP and SDWA formats, by the value in src0 that announces them."""
        self.partner: Format | None = None
        """The second half, in a dual-issue format."""

    @cached_property
    def operands(self) -> Mapping[str, Field]:
        """Operands by name, and their one-bit flags by names such as "src0.neg"."""
        return _fields(self._layouts[1])

    @cached_property
    def modifiers(self) -> Mapping[str, Field]:
        return _fields(self._layouts[2])

    def extended(self, name: str, markers: tuple[int, ...], operands: str, modifiers: str) -> "Format":
        """Add a variant with one more word, which holds the real src0."""
        opcode, own_operands, own_modifiers = self._layouts
        operands, modifiers = f"{own_operands} {operands}", f"{own_modifiers} {modifiers}"
        variant = Format(f"{self.name}.{name}", self.prefix, self.size + 4, opcode, operands, modifiers)
        self.variants |= dict.fromkeys(markers, variant)
        return self

    def paired(self, partner: "Format") -> "Format":
        self.partner = partner
        return self


SDWA, DPP16, DPP8 = (0xF9,), (0xFA,), (0xE9, 0xEA)

_DPP_SOURCES = "src0=39:32 src0.neg=52 src0.abs=53 src1.neg=54 src1.abs=55"
_DPP_CONTROLS = "dpp_ctrl=48:40 row_mask=63:60 bank_mask=59:56 bound_ctrl=51"
_SDWA_SOURCES = (
    "src0=39:32 src0.sext=51 src0.neg=52 src0.abs=53 src0.scalar=55 src1.sext=59 src1.neg=60 src1.abs=61 src1.scalar=63"
)
_SDWA_SELECTS = "src0_sel=50:48 src1_sel=58:56"
_SDWA_RESULT = "clamp=45 omod=47:46 dst_sel=42:40 dst_unused=44:43"
_SOURCES = "src0=40:32 src1=49:41 src2=58:50 src0.neg=61 src1.neg=62 src2.neg=63 src0.abs=8 src1.abs=9 src2.abs=10"
_VOP3 = f"vdst=7:0 sdst=14:8 {_SOURCES} src0.high=11 src1.high=12 src2.high=13 vdst.high=14"
_PACKED = "op_sel=13:11 op_sel_hi=14,60:59 neg_lo=63:61 neg_hi=10:8"
_DS = "addr=39:32 data0=47:40 data1=55:48 vdst=63:56"
_DS_OFFSETS = "offset=15:0 offset0=7:0 offset1=15:8"


def _scalar_formats() -> list[Format]:
    return [
        Format("SOP1", "101111101", 4, "15:8", "sdst=22:16 src0=7:0"),
        Format("SOPC", "101111110", 4, "22:16", "src0=7:0 src1=15:8"),
        Format("SOPP", "101111111", 4, "22:16", "simm16=15:0"),
        Format("SOPK", "1011", 4, "27:23", "sdst=22:16 simm16=15:0"),
        Format("SOP2", "10", 4, "29:23", "sdst=22:16 src0=7:0 src1=15:8"),
    ]


def _short_vector_formats() -> list[Format]:
    return [
        Format("VOP1", "0111111", 4, "16:9", "vdst=24:17 src0=8:0"),
        Format("VOPC", "0111110", 4, "24:17", "src0=8:0 src1=16:9"),
        Format("VOP2", "0", 4, "30:25", "vdst=24:17 src0=8:0 src1=16:9"),
    ]


def _gfx942() -> list[Format]:
    vop1, vopc, vop2 = (short.extended("dpp", DPP16, _DPP_SOURCES, _DPP_CONTROLS) for short in _short_vector_formats())
    flat = "vaddr=39:32 vdata=47:40 saddr=54:48 vdst=63:56 vdata.acc=55 vdst.acc=55"
    cache_policy = "sc0=16 nt=17 sc1=25"
    return [
        *_scalar_formats(),
        vop1.extended("sdwa", SDWA, _SDWA_SOURCES, f"{_SDWA_RESULT} {_SDWA_SELECTS}"),
        vopc.extended("sdwa", SDWA, f"sdst=46:40 {_SDWA_SOURCES}", f"sd=47 {_SDWA_SELECTS}"),
        vop2.extended("sdwa", SDWA, _SDWA_SOURCES, f"{_SDWA_RESULT} {_SDWA_SELECTS}"),
        Format(
            "SMEM", "110000", 8, "25:18", "sdata=12:6 sbase=5:0<<1 soffset=63:57", "offset=52:32 glc=16 imm=17 soe=14"
        ),
        Format(
            "VOP3P",
            "110100111",
            8,
            "22:16",
            f"vdst=7:0 {_SOURCES} vdst.acc=15 src0.acc=59 src1.acc=60 src2.acc=15",
            f"{_PACKED} clamp=15 cbsz=10:8 abid=14:11 blgp=63:61 neg=63:61",
        ),
        Format("VOP3", "110100", 8, "25:16", _VOP3, "op_sel=14:11 clamp=15 omod=60:59"),
        Format(
            "DS",
            "110110",
            8,
            "24:17",
            f"{_DS} data0.acc=25 data1.acc=25 vdst.acc=25 addr.acc=25",
            f"{_DS_OFFSETS} gds=16",
        ),
        Format("FLAT", "110111", 8, "15:14,24:18", flat, f"offset=12:0 {cache_policy}"),
        Format("SCRATCH", "110111", 8, "15:14,24:18", flat, f"offset=12:0 {cache_policy} sve=13"),
        Format("GLOBAL", "110111", 8, "15:14,24:18", flat, f"offset=12:0 {cache_policy}"),
        Format(
            "BUFFER",
            "111000",
            8,
            "24:18",
            "vdata=47:40 vaddr=39:32 rsrc=52:48<<2 soffset=63:56 vdata.acc=55",
            "idxen=13 offen=12 offset=11:0 sc0=14 nt=17 sc1=15 lds=16",
        ),
    ]


def _gfx1250() -> list[Format]:
    short = [
        short.extended("dpp", DPP16, _DPP_SOURCES, f"{_DPP_CONTROLS} fi=50").extended(
            "dpp8", DPP8, "src0=39:32", "dpp8=63:40 fi=1"
        )
        for short in _short_vector_formats()
    ]
    vop3p = Format(
        "VOP3P",
        "11001100",
        8,
        "23:16",
        f"vdst=7:0 {_SOURCES}",
        "op_sel=13:11 op_sel_hi=14,60:59 index_key=12:11 matrix_a_fmt=13:11 matrix_b_fmt=14,60:59 matrix_a_scale=11 "
        "matrix_b_scale=59 matrix_a_scale_fmt=62:61 matrix_b_scale_fmt=9:8 matrix_a_reuse=13 matrix_b_reuse=14 "
        "neg_lo=63:61 neg_hi=10:8 clamp=15",
    )
    vop3 = Format(
        "VOP3",
        "110101",
        8,
        "25:16",
        _VOP3,
        "bitop3=60:59,10:8,63:61 op_sel=14:11 byte_sel=14:13 byte_sel.src=11,12 scale_sel=14:11 clamp=15 omod=60:59",
    )
    for long in (vop3p, vop3):
        long.extended("dpp", DPP16, "src0=71:64", "dpp_ctrl=80:72 row_mask=95:92 bank_mask=91:88 bound_ctrl=83 fi=82")
        long.extended("dpp8", DPP8, "src0=71:64", "dpp8=95:72 fi=33")
    flat = "saddr=6:0 vdst=39:32 vdata=62:55 vaddr=71:64"
    flat_modifiers = "offset=95:72 scale_offset=48 th=54:52 scope=51:50 nv=7"
    tensor = "group0=71:64 group1=79:72 group2=87:80 group3=95:88"
    vopd3_x = "vdst=71:64 src0=8:0 src1=55:48 src2=63:56 src0.neg=41 src1.neg=42 src2.neg=43"
    vopd3_y = "vdst=95:88 src0=40:32 src1=79:72 src2=87:80 src0.neg=44 src1.neg=45 src2.neg=46"
    return [
        *_scalar_formats(),
        *short,
        Format(
            "SMEM",
            "111101",
            8,
            "18:13",
            "sdata=12:6 sbase=5:0<<1 soffset=63:57",
            "offset=55:32 scale_offset=56 th=24:23 scope=22:21 nv=20",
        ),
        vop3p,
        vop3,
        Format("VOPD.x", "110010", 8, "25:22", "vdst=63:56 src0=8:0 src1=16:9").paired(
            Format("VOPD.y", "110010", 8, "21:17", "vdst=55:49<<1 src0=40:32 src1=48:41")
        ),
        Format("VOPD3.x", "11001111", 12, "23:18", vopd3_x).paired(
            Format("VOPD3.y", "11001111", 12, "17:12", vopd3_y, "bitop3=87:80")
        ),
        Format("TENSOR", "110100", 12, "21:14", tensor, "th=54:52 scope=51:50 nv=7"),
        Format("DS", "110110", 8, "25:18", _DS, _DS_OFFSETS),
        Format("FLAT", "11101100", 12, "21:14", flat, flat_modifiers),
        Format("SCRATCH", "11101101", 12, "21:14", flat, f"{flat_modifiers} sve=49"),
        Format("GLOBAL", "11101110", 12, "21:14", flat, flat_modifiers),
        Format(
            "BUFFER",
            "110001",
            12,
            "21:14",
            "vdata=39:32 vaddr=71:64 rsrc=47:41 soffset=6:0",
            "idxen=63 offen=62 offset=95:72 th=54:52 scope=51:50 nv=7 tfe=22",
        ),
    ]


_PREFIX_BITS = 9


@cache
def formats(chip: str) -> list[Format]:
    return {GFX942.name: _gfx942, GFX1250.name: _gfx1250}[chip]()


@cache
def formats_by_name(chip: str) -> dict[str, Format]:
    """With the variants and second halves."""
    found = (each for main in formats(chip) for each in (main, main.partner, *main.variants.values()))
    return {each.name: each for each in found if each}


@cache
def _formats_with_prefix(chip: str, prefix: int) -> list[Format]:
    bits = f"{prefix:0{_PREFIX_BITS}b}"
    matching = [each for each in formats(chip) if bits.startswith(each.prefix)]
    longest = max((len(each.prefix) for each in matching), default=0)
    return [each for each in matching if len(each.prefix) == longest]


def candidates(chip: str, word: int) -> list[Format]:
    """The formats that an instruction can have. Where there are several, their opcodes do not overlap."""
    return [
        each.variants.get(each.operands["src0"].get(word), each) if each.variants else each
        for each in _formats_with_prefix(chip, (word & 0xFFFFFFFF) >> 32 - _PREFIX_BITS)
    ]
