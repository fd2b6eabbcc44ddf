"""Branches, waits, barriers, cache control and modes."""

from chipless.amd.isa.instruction import Operand
from chipless.amd.isa.syntax import WAIT_COUNTS
from chipless.amd.semantics.step import Step
from chipless.amd.semantics.table import each, instruction
from chipless.amd.semantics.values import I64, U64
from chipless.amd.semantics.wave import DEVICE_SCOPE, SCC, NotModelled

_RELEASE_VGPRS = 3
_WORKGROUP, _CLUSTER = 0xFFFF, 0xFFFD
"""The numbers of their barriers: -1 and -3, in 16 bits."""


def _immediate(step: Step) -> int:
    return step.instruction.operands[-1].number


@instruction(
    "s_nop v_nop s_clause s_delay_alu s_wait_alu s_wait_xcnt s_wait_expcnt s_sleep s_setprio s_setprio_inc_wg "
    "s_icache_inv s_dcache_inv s_set_inst_prefetch_distance s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data "
    "s_prefetch_data_pc_rel global_prefetch_b8 flat_prefetch_b8 s_buffer_prefetch_data s_version s_sleep_var "
    "s_monitor_sleep s_wakeup s_incperflevel s_decperflevel s_ttracedata s_ttracedata_imm s_dcache_inv_vol s_dcache_wb "
    "s_dcache_wb_vol s_atc_probe s_atc_probe_buffer v_pipeflush v_clrexcp ds_nop"
)
def only_timing(step: Step) -> None:
    """s_wait_xcnt waits for address translation, and so for no data."""


@instruction("s_branch")
def branch(step: Step) -> None:
    step.wave.branch(_immediate(step))


@instruction(each("s_cbranch_*", "scc0 scc1 vccz vccnz execz execnz"))
def branch_if(step: Step) -> None:
    wave, test = step.wave, step.instruction.name.removeprefix("s_cbranch_")
    if test.startswith("scc"):
        is_set = wave.get(SCC)
    else:
        is_set = step.value(Operand("vcc" if test.startswith("vcc") else "exec"), wave.mask_type).ne(0)
    wave.branch(_immediate(step), is_set if test.endswith(("1", "nz")) else ~is_set)


@instruction("s_getpc_b64 s_get_pc_i64")
def next_address(step: Step) -> None:
    step.write(step.wave.given("image") + (step.instruction.address + step.instruction.size))


@instruction("s_setpc_b64 s_set_pc_i64 s_swappc_b64 s_swap_pc_i64")
def jump(step: Step) -> None:
    step.wave.jump(step.read(0, U64))
    if step.instruction.results:
        next_address(step)


@instruction("s_call_b64 s_call_i64")
def call(step: Step) -> None:
    step.wave.jump(step.wave.given("image") + _immediate(step))
    next_address(step)


@instruction("s_add_pc_i64")
def branch_far(step: Step) -> None:
    after = step.instruction.address + step.instruction.size
    step.wave.jump(step.wave.given("image") + after + step.read(0, I64).view(U64))


@instruction("s_endpgm")
def end(step: Step) -> None:
    step.wave.end()


@instruction("s_trap v_illegal s_code_end")
def trap(step: Step) -> None:
    step.wave.end(trapped=True)


@instruction("s_sendmsg")
def send_message(step: Step) -> None:
    if _immediate(step) != _RELEASE_VGPRS:
        raise NotModelled(f"the message {_immediate(step)}")


@instruction("s_waitcnt")
def wait_for_all_kinds(step: Step) -> None:
    counts = _immediate(step)
    for counter, name in (("load", "vmcnt"), ("ds", "lgkmcnt"), ("km", "lgkmcnt")):
        # The highest count stands for no wait. But the counter holds no more, and LLVM relies on that for LDS.
        if ~counts & WAIT_COUNTS[name].mask or counter == "ds":
            step.wave.wait(counter, WAIT_COUNTS[name].get(counts))


@instruction(each("s_wait_*cnt", "load store ds km async tensor"))
def wait_for_one_kind(step: Step) -> None:
    step.wave.wait(step.instruction.name.removeprefix("s_wait_").removesuffix("cnt"), _immediate(step))


@instruction("s_wait_loadcnt_dscnt s_wait_storecnt_dscnt")
def wait_for_two_kinds(step: Step) -> None:
    step.wave.wait("load" if "load" in step.instruction.name else "store", _immediate(step) >> 8 & 63)
    step.wave.wait("ds", _immediate(step) & 63)


@instruction("s_wait_idle")
def wait_for_everything(step: Step) -> None:
    for counter in ("load", "store", "ds", "km", "async", "tensor"):
        step.wave.wait(counter, 0)


@instruction("s_barrier s_barrier_signal s_barrier_wait")
def barrier(step: Step) -> None:
    """Outside a cluster, which no launch here has, the cluster's barrier does nothing."""
    name, which = step.instruction.name, step.sources[0] if step.sources else Operand("integer", _WORKGROUP)
    if which.kind != "integer" or which.number & 0xFFFF not in (_WORKGROUP, _CLUSTER):
        raise NotModelled("a named barrier")
    if which.number & 0xFFFF == _WORKGROUP:
        step.wave.barrier(signal=name != "s_barrier_wait", wait=name != "s_barrier_signal")


@instruction("buffer_wbl2 global_wb global_wbinv buffer_inv global_inv")
def maintain_cache(step: Step) -> None:
    fence = step.wave.fence if step["sc1"] or step["scope"] >= DEVICE_SCOPE else step.wave.narrow_fence
    if "wb" in step.instruction.name:
        fence("release")
    if "inv" in step.instruction.name:
        fence("acquire")
