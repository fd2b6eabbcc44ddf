"""The checks on an AMD code object that need no run."""

from chipless.report.rules import Documented, Kind, Rule

_DESCRIPTOR = Documented('LLVM\'s AMDGPUUsage, "Kernel Descriptor"')
_METADATA = Documented('LLVM\'s AMDGPUUsage, "Code Object V3 Metadata"')
_RECOGNIZER = "LLVM's GCNHazardRecognizer"
_INSERT_WAITS = "LLVM's SIInsertWaitcnts"
_WAIT_STATES = Documented(f'AMD\'s CDNA ISA guide, "Manually Inserted Wait States", and {_RECOGNIZER}')
_MATRIX_WAIT_STATES = Documented(f'AMD\'s CDNA ISA guide, "Required Independent Instructions", and {_RECOGNIZER}')
_OLD_VALUE = "The old value is used, unless other waves happen to fill the gap. So results change from run to run."

REGISTER_COUNT = Rule(
    "amd/register-count",
    Kind.OUT_OF_BOUNDS,
    _DESCRIPTOR,
    why="The code uses more registers than its descriptor allocates. On gfx942, the SGPR count includes six for VCC, "
    "FLAT_SCRATCH and XNACK_MASK. The VGPR count includes the AGPRs, which start at ACCUM_OFFSET.",
    on_silicon="The register does not keep what is written to it.",
)
ACCUM_OFFSET = Rule(
    "amd/accum-offset",
    Kind.OUT_OF_BOUNDS,
    _DESCRIPTOR,
    why="The code uses a VGPR beyond ACCUM_OFFSET. On gfx942, a wave's first (ACCUM_OFFSET + 1) * 4 vector registers "
    "are VGPRs, and the rest are AGPRs.",
    on_silicon="The register may not keep what is written to it.",
    doubt="AMD's own kernels in ROCm/aiter use such VGPRs, within the total and where no AGPR is live in their place.",
)
METADATA_MISMATCH = Rule(
    "amd/metadata-mismatch",
    Kind.BAD_CONFIG,
    _METADATA,
    why="The descriptor and the metadata disagree on the size of LDS, scratch, the arguments or a wave. Runtimes "
    "read some sizes from one and some from the other.",
    on_silicon="The kernel gets too little memory, or wrong arguments.",
)
METADATA_REGISTERS = Rule(
    "amd/metadata-registers",
    Kind.BAD_CONFIG,
    _METADATA,
    why="The metadata's register counts must cover what the code uses, and fit in what the descriptor allocates.",
    doubt="The chip reads only the descriptor. These counts may affect only a profiler or an occupancy query.",
)
USER_SGPRS = Rule(
    "amd/user-sgprs",
    Kind.BAD_CONFIG,
    _DESCRIPTOR,
    why="USER_SGPR_COUNT must cover the inputs that the descriptor enables, and the preloaded arguments. The chip "
    "fills at most 16 on gfx942 and 32 on gfx1250.",
    on_silicon="A pointer is missing, and on gfx942 the workgroup ids arrive in other registers.",
)
LDS_SIZE = Rule(
    "amd/lds-size",
    Kind.BAD_CONFIG,
    Documented("LLVM's AMDGPUUsage, and its subtarget features"),
    why="A workgroup has at most 64 KB of LDS on gfx942, and 320 KB on gfx1250.",
    on_silicon="The runtime refuses the launch.",
)
WAVE_SIZE = Rule(
    "amd/wave-size",
    Kind.BAD_CONFIG,
    _DESCRIPTOR,
    why="gfx942 has only waves of 64 lanes, and gfx1250 only waves of 32.",
)
UNDECODABLE = Rule(
    "amd/undecodable",
    Kind.UNSUPPORTED,
    Documented("chipless refuses what it does not model"),
    why="The kernel can reach bytes that are not a valid instruction, or that chipless cannot decode, such as an "
    "image or typed-buffer instruction. The code after them is not checked.",
)
SCALAR_HAZARD = Rule(
    "amd/scalar-hazard",
    Kind.STALE_STATE,
    _WAIT_STATES,
    why="gfx942 does not stall for an SGPR, VCC or EXEC that a vector instruction has just written. Another vector "
    "instruction must come 2 wait states later, a lane select or v_div_fmas 4, and a memory instruction or DPP 5. Each "
    "instruction between them is one wait state, and s_nop N is N + 1.",
    on_silicon=_OLD_VALUE,
)
FORWARDING_HAZARD = Rule(
    "amd/forwarding-hazard",
    Kind.STALE_STATE,
    _WAIT_STATES,
    why="A vector result is used too soon on gfx942. It needs 1 wait state if it comes from a transcendental, is "
    "placed by dst_sel or op_sel, or is read by v_readlane or v_readfirstlane. It needs 2 before DPP, and 3 if it "
    "comes from a dot product.",
    on_silicon=_OLD_VALUE,
)
MODE_HAZARD = Rule(
    "amd/mode-hazard",
    Kind.STALE_STATE,
    _WAIT_STATES,
    why="On gfx942, a hardware register needs 2 wait states after s_setreg. M0 needs 1 before an instruction that "
    "uses it implicitly.",
    on_silicon=_OLD_VALUE,
)
STORE_DATA_HAZARD = Rule(
    "amd/store-data-hazard",
    Kind.STALE_STATE,
    _WAIT_STATES,
    why="A store's data registers are overwritten too soon. On gfx942, a store of more than 64 bits needs 2 wait "
    "states to read them.",
    on_silicon="The new value is stored.",
)
MFMA_HAZARD = Rule(
    "amd/mfma-hazard",
    Kind.STALE_STATE,
    _MATRIX_WAIT_STATES,
    why="An instruction uses an MFMA's registers too soon. An MFMA takes 2 to 16 passes, and later instructions do "
    "not stall for it. Only another MFMA may use the whole result at once, as its accumulator. An MFMA's inputs also "
    "need 2 wait states after they are written.",
    on_silicon="Partial sums, or the old value.",
)
COEXECUTION_HAZARD = Rule(
    "amd/coexecution-hazard",
    Kind.STALE_STATE,
    Documented(_RECOGNIZER),
    why="An instruction uses a WMMA's result, or overwrites its inputs, too soon. On gfx1250 the next 1 to 8 vector "
    "instructions do not stall for it. Only vector instructions, such as v_nop, fill the gap.",
    on_silicon=_OLD_VALUE,
)
REPLAY_HAZARD = Rule(
    "amd/replay-hazard",
    Kind.STALE_STATE,
    Documented(_RECOGNIZER),
    why="In a run of adjacent memory instructions, one overwrites a register that the run reads. With XNACK on, a "
    "page fault repeats the whole run. Code built for xnack- is exempt.",
    on_silicon="After a page fault, a load uses its own result as its address.",
    doubt="It matters only where XNACK is switched on, as for managed memory.",
)
DISPUTED_HAZARD = Rule(
    "amd/disputed-hazard",
    Kind.STALE_STATE,
    _WAIT_STATES,
    why="LLVM or AMD's ISA guide asks for wait states here. If the chip needs them, the old value is used.",
    doubt="LLVM and the guide disagree, or AMD's own kernels in ROCm/aiter leave a gap this short. "
    "docs/amd-assembly.md lists those gaps. The guide asks for no wait state before a carry-in, or after a wide "
    "buffer store whose offset is in an SGPR.",
)
SGPR_COUNT = Rule(
    "amd/sgpr-count",
    Kind.OUT_OF_BOUNDS,
    _DESCRIPTOR,
    why="The code uses an SGPR beyond its descriptor's count, after six are subtracted for VCC, FLAT_SCRATCH and "
    "XNACK_MASK.",
    doubt="gfx942 hands out SGPRs in blocks of 16, and this one lies in the last block. AMD's own kernels use those.",
)
MISSING_XCNT = Rule(
    "amd/missing-xcnt",
    Kind.STALE_STATE,
    Documented(_INSERT_WAITS),
    why="A memory instruction's registers are overwritten before s_wait_xcnt, while the access may be unfinished. In "
    "the replay mode that LLVM sets, gfx1250 reads them again after a page fault.",
    on_silicon="After a page fault, the access has a wrong address or wrong data.",
    doubt="It matters only where a page can fault, as in managed memory.",
)
MISSING_ALU_WAIT = Rule(
    "amd/missing-alu-wait",
    Kind.STALE_STATE,
    Documented(_INSERT_WAITS),
    why="A vector instruction and a memory instruction use the same VGPR, with no s_wait_alu between them. In expert "
    "scheduling mode, gfx1250 does not stall either one for the other.",
    on_silicon=_OLD_VALUE,
    doubt="AMD's own kernels in ROCm/aiter leave out many of these waits.",
)
