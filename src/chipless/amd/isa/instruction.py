"""A decoded instruction. Names, and the order of operands, are those of LLVM's assembler."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from chipless.machine.integers import ceil_div

VECTOR_MEMORY = ("GLOBAL", "FLAT", "SCRATCH", "BUFFER")
SDWA_DWORD = 6
"""The value of dst_sel or src0_sel that picks the whole register."""
SDWA_SEXT, SDWA_PRESERVE = 1, 2
"""Values of dst_unused."""
RESULT_OP_SEL = 3
"""The result's bit in VOP3's op_sel."""


@dataclass(frozen=True)
class Operand:
    kind: str
    """A register file: "v", "a", "s" or "ttmp". Or "vcc" or "exec", whose halves are numbered 0 and 1. Or another
    source by LLVM's name, such as "m0", "null", "off", "src_scc" or "src_shared_base". Or a number: "integer" (inline,
    or an immediate field), "float" (inline), "literal" (32 raw bits, however wide the operand) or "literal64" (64)."""
    number: int = 0
    """The first register, the signed integer, the literal's bits, or the float's bits as a float64."""
    bits: int = 32
    """How wide the instruction takes it to be: 16, 32, 64, 96 and so on. A packed pair counts whole."""
    floating: bool = False
    """The instruction reads it as floating point."""
    neg: bool = False
    abs: bool = False
    sext: bool = False
    high: bool = False
    """A 16-bit operand in the upper half of its register, by `.h` or by op_sel. Never set for packed instructions."""

    @property
    def registers(self) -> range:
        return range(self.number, self.number + ceil_div(self.bits, 32))


@dataclass(frozen=True)
class Instruction:
    address: int
    size: int
    name: str
    """The mnemonic, without _e32, _e64, _dpp or _sdwa."""
    encoding: str
    """SOP1, SOP2, SOPC, SOPK, SOPP, SMEM, VOP1, VOP2, VOPC, VOP3, VOP3P, VOPD, DS, GLOBAL, FLAT, SCRATCH, BUFFER
    or TENSOR."""
    operands: tuple[Operand, ...]
    """Those that are printed, so with the vcc of a short encoding. A branch has its target's address. Any other SOPP
    or SOPK field, such as a wait's counts or a hwreg, is one raw integer."""
    results: int
    """How many operands, from the first, are written."""
    modifiers: Mapping[str, int] = field(default_factory=dict)
    """Raw fields, such as offset, clamp, omod, op_sel, dpp_ctrl, scope or sc0. An absent one is 0. Lists such as
    op_sel_hi and neg_lo are bit masks, with the first source lowest. DPP always has dpp_ctrl or dpp8, and SDWA
    src0_sel."""
    partner: "Instruction | None" = None
    """The second half of a dual-issue instruction. Both halves keep their v_dual_ names."""

    def at(self, address: int) -> "Instruction":
        """The same at another address."""
        partner = self.partner and self.partner.at(address)
        return Instruction(
            address, self.size, self.name, self.encoding, self.operands, self.results, self.modifiers, partner
        )

    @property
    def written(self) -> tuple[Operand, ...]:
        return self.operands[: self.results]

    @property
    def sources(self) -> tuple[Operand, ...]:
        return self.operands[self.results :]

    @property
    def halves(self) -> tuple["Instruction", ...]:
        """Itself, and its partner if it has one."""
        return (self, self.partner) if self.partner else (self,)

    @property
    def target(self) -> int | None:
        """Where it goes, if it is a branch to a fixed place."""
        is_branch = self.encoding == "SOPP" and self.name.startswith(("s_branch", "s_cbranch"))
        return self.operands[-1].number if is_branch and self.operands else None
