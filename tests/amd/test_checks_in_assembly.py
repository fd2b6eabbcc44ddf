"""Bugs that a compiler does not make. In each kernel, "WRONG | RIGHT" is one line in its buggy and its fixed form."""

import re

import numpy as np
import pytest
from amd import skeleton
from findings import summary

BOTH = ("gfx942", "gfx1250")
T = np.arange(128)
STORE = "global_store_dword v1, v2, s[6:7]"

# The chips, the kernel, and what its fixed form leaves in `out`. OTHERS adds the finding, and words of its fix.
WAITS = {
    "vector load": (
        BOTH,
        f"global_load_dword v2, v1, s[4:5] // @load; | wait_load 0; v_or_b32 v2, 0, v2 // @use; {STORE}",
        T,
    ),
    "two loads under one wait": (
        BOTH,
        "global_load_dword v2, v1, s[4:5] // @load; ds_write_b32 v1, v0; ds_read_b32 v3, v1;"
        f"global_load_dword v4, v1, s[4:5]; | wait_load 0; | wait_ds 0; v_add3_u32 v2, v2, v3, v4 // @use; {STORE}",
        3 * T,
    ),
    "count too lax": (
        BOTH,
        "global_load_dword v2, v1, s[4:5] // @load; global_load_dword v3, v1, s[4:5];"
        f"global_load_dword v4, v1, s[4:5]; wait_load 3 | wait_load 2; {STORE} // @use",
        T,
    ),
    "stores share gfx942's counter only": (
        ["gfx1250"],
        "global_load_dword v2, v1, s[4:5] // @load; global_store_dword v1, v0, s[6:7];"
        f"wait_load 1 | wait_load 0; {STORE} // @use",
        T,
    ),
    "a store counts on gfx942": (
        ["gfx942"],
        "global_load_dword v2, v1, s[4:5] // @load; global_store_dword v1, v0, s[6:7];"
        f"wait_load 2 | wait_load 1; {STORE} // @use",
        T,
    ),
    "gfx942 counts no more than 15 LDS reads": (
        ["gfx942"],
        f"ds_write_b32 v1, v0; ds_read_b32 v2, v1 // @load; {'ds_read_b32 v3, v1;' * 14} | ds_read_b32 v3, v1;"
        f"wait_load 0; {STORE} // @use",
        T,
    ),
    "a flat load from LDS counts as a load too": (
        ["gfx1250"],
        "ds_write_b32 v1, v0; s_mov_b64 s[8:9], src_shared_base; global_load_dword v2, v1, s[4:5] // @load;"
        f"flat_load_b32 v3, v1, s[8:9]; wait_load 2 | wait_load 1; {STORE} // @use",
        T,
    ),
    "scalar load": (
        BOTH,
        f"s_load_dword s8, s[4:5], 20 // @load; | wait_km 0; v_mov_b32 v2, s8 // @use; {STORE}",
        np.full(128, 5),
    ),
    "scalar loads return in any order": (
        BOTH,
        "s_load_dword s8, s[4:5], 20 // @load; s_load_dword s9, s[4:5], 24; wait_km 1 | wait_km 0;"
        f"v_mov_b32 v2, s8 // @use; {STORE}",
        np.full(128, 5),
    ),
    "a scalar load may overtake an LDS read": (
        ["gfx942"],
        "ds_write_b32 v1, v0; ds_read_b32 v2, v1 // @load; s_load_dword s8, s[4:5], 0;"
        f"wait_ds 1 | wait_ds 0; {STORE} // @use",
        T,
    ),
    "LDS read": (
        BOTH,
        f"ds_write_b32 v1, v0; ds_read_b32 v2, v1 // @load; ds_read_b32 v3, v1; wait_ds 2 | wait_ds 1; {STORE} // @use",
        T,
    ),
    "permute through the LDS unit": (
        BOTH,
        f"ds_bpermute_b32 v2, v1, v0 // @load; | wait_ds 0; {STORE} // @use",
        T,
    ),
    "wrong counter": (
        BOTH,
        f"global_load_dword v2, v1, s[4:5] // @load; wait_ds 0 | wait_load 0; {STORE} // @use",
        T,
    ),
    "s_wait_xcnt waits for no data": (
        ["gfx1250"],
        f"global_load_dword v2, v1, s[4:5] // @load; s_wait_xcnt 0 | wait_load 0; {STORE} // @use",
        T,
    ),
    "atomic's result": (
        BOTH,
        f"global_atomic_add v2, v1, v0, s[4:5] RETURN // @load; s_nop 0; | wait_load 0; {STORE} // @use",
        T,
    ),
    "overwriting a vector register": (
        BOTH,
        f"global_load_dword v2, v1, s[4:5] offset:4 // @load; | wait_load 0; v_mov_b32 v2, v0 // @use; {STORE}",
        T,
    ),
    "a second scalar load to one register": (
        BOTH,
        "s_load_dword s8, s[4:5], 0 // @load; s_nop 0; | wait_km 0; s_load_dword s8, s[4:5], 20 // @use; wait_km 0;"
        f"v_mov_b32 v2, s8; {STORE}",
        np.full(128, 5),
    ),
    "loads on two counters to one register": (
        BOTH,
        "ds_write_b32 v1, v0; global_load_dword v2, v1, s[4:5] offset:4 // @load; | wait_load 0;"
        f"ds_read_b32 v2, v1 // @use; wait_ds 0; {STORE}",
        T,
    ),
    "a load from the last pass of a loop": (
        BOTH,
        "v_mov_b32 v2, 0; v_mov_b32 v3, 0; s_mov_b32 s8, 0; .Lloop:; | wait_load 0; v_add3_u32 v2, v2, v3, 0 // @use;"
        "global_load_dword v3, v1, s[4:5] // @load; s_add_u32 s8, s8, 1; s_cmp_lt_u32 s8, 4; s_cbranch_scc1 .Lloop;"
        f"{STORE}",
        3 * T,
    ),
}
MIRROR = "v_xor_b32 v3, 508, v1"
COPY = "global_load_async_to_lds_b32 v1, v1, s[4:5] // @copy"
OTHERS = {
    "LDS write not awaited before a barrier": (
        BOTH,
        f"ds_write_b32 v1, v0 // @write; | wait_ds 0; barrier; {MIRROR}; ds_read_b32 v2, v3 // @read;"
        f"wait_ds 0; {STORE}",
        127 - T,
        ("lds-race", "read", "write"),
        r"put s_wait(cnt lgkmcnt\(0\)|_dscnt 0) before the barrier",
    ),
    "LDS read not awaited before a barrier": (
        BOTH,
        f"ds_write_b32 v1, v0; wait_ds 0; barrier; {MIRROR}; ds_read_b32 v2, v3 // @read; | wait_ds 0; barrier;"
        f"ds_write_b32 v1, v3 // @write; wait_ds 0; {STORE}",
        127 - T,
        ("lds-race", "write", "read"),
        r"put s_wait(cnt lgkmcnt\(0\)|_dscnt 0) before the barrier",
    ),
    "only the first of several readers goes to the barrier unawaited": (
        BOTH,
        "ds_write_b32 v1, v0; wait_ds 0; barrier; v_mov_b32 v3, 0; v_readfirstlane_b32 s8, v0; s_cmp_eq_u32 s8, 64;"
        "s_cbranch_scc0 .Llater; ds_read_b32 v2, v3 // @read; | wait_ds 0; barrier; s_branch .Lboth; .Llater:;"
        "ds_read_b32 v2, v3; wait_ds 0; barrier; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 .Lboth;"
        f"v_or_b32 v4, 256, v0; ds_write_b32 v1, v4 // @write; .Lboth:; wait_ds 0; {STORE}",
        0 * T,
        ("lds-race", "write", "read"),
        "before the barrier",
    ),
    "LDS write between signal and wait": (
        ["gfx1250"],
        "s_barrier_signal -1 |; ds_write_b32 v1, v0 // @write; wait_ds 0; | s_barrier_signal -1; s_barrier_wait -1;"
        f"{MIRROR}; ds_read_b32 v2, v3 // @read; wait_ds 0; {STORE}",
        127 - T,
        ("lds-race", "read", "write"),
        "between the two",
    ),
    "own copy to LDS not awaited": (
        ["gfx1250"],
        f"{COPY}; wait_load 0 | s_wait_asynccnt 0; ds_read_b32 v2, v1 // @read; wait_ds 0; {STORE}",
        T,
        ("lds-race", "read", "copy"),
        "s_wait_asynccnt",
    ),
    "count of copies too lax": (
        ["gfx1250"],
        f"{COPY}; global_load_async_to_lds_b32 v1, v1, s[4:5] offset:512; s_wait_asynccnt 2 | s_wait_asynccnt 1;"
        f"ds_read_b32 v2, v1 // @read; wait_ds 0; {STORE}",
        T,
        ("lds-race", "read", "copy"),
        "s_wait_asynccnt",
    ),
    "another wave's copy awaited after the barrier": (
        ["gfx1250"],
        f"{COPY}; | s_wait_asynccnt 0; barrier; s_wait_asynccnt 0 |; {MIRROR}; ds_read_b32 v2, v3 // @read;"
        f"wait_ds 0; {STORE}",
        127 - T,
        ("lds-race", "read", "copy"),
        "a barrier must follow that wait",
    ),
    "barrier never signalled": (
        ["gfx1250"],
        f"| s_barrier_signal -1; s_barrier_wait -1 // @wait; v_mov_b32 v2, v0; {STORE}",
        T,
        ("deadlock", "wait"),
        "s_barrier_signal before s_barrier_wait",
    ),
    "one wave skips its signal": (
        ["gfx1250"],
        "v_readfirstlane_b32 s8, v0; s_cmp_eq_u32 s8, 32; s_cbranch_scc1 .Lwait |; s_barrier_signal -1; .Lwait:;"
        f"s_barrier_wait -1 // @wait; v_mov_b32 v2, v0; {STORE}",
        T,
        ("deadlock", "wait"),
        "s_barrier_signal before s_barrier_wait",
    ),
    "vector register reaches an output": (
        BOTH,
        f"| v_mov_b32 v5, 0; v_or_b32 v2, v5, v0 // @read; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "set v5 first",
    ),
    "register set in some lanes only": (
        BOTH,
        "v_mov_b32 v3, 0; s_mov_b32 exec_lo, 1 |; v_mov_b32 v2, v0; s_mov_b32 exec_lo, -1;"
        f"v_or_b32 v2, v2, v3 // @read; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "set v2 first",
    ),
    "undefined bits that a mask leaves": (
        BOTH,
        f"v_lshl_or_b32 v2, v5, 8, v0 // @read; v_and_b32 v2, 511, v2 | v_and_b32 v2, 255, v2; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "set v5 first",
    ),
    "scalar register reaches an address": (
        BOTH,
        f"| s_mov_b32 s9, 0; v_or_b32 v3, s9, v1 // @read; global_load_dword v2, v3, s[4:5] // @use;"
        f"wait_load 0; {STORE}",
        T,
        ("undefined-register", "read", "use"),
        "set s9 first",
    ),
    "register index past every register": (
        ["gfx1250"],
        f"s_mov_b32 m0, 2000 | s_mov_b32 m0, 0; v_movrels_b32 v2, v0 // @read; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "v2000",
    ),
    "SCC reaches a branch": (
        BOTH,
        f"| s_cmp_eq_u32 0, 1; s_cbranch_scc1 .Lskip // @read; v_mov_b32 v2, v0; {STORE}; .Lskip:",
        T,
        ("undefined-register", "read"),
        "set scc first",
    ),
    "workgroup id from ttmp9 on gfx942": (
        ["gfx942"],
        f"s_mov_b32 s8, ttmp9 // @read | s_mov_b32 s8, s2; v_or_b32 v2, s8, v0; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "Read them from s2 on",
    ),
    "workgroup id that is not enabled": (
        ["gfx942"],
        f"s_mov_b32 s8, s3 // @read | s_mov_b32 s8, s2; v_or_b32 v2, s8, v0; {STORE} // @use",
        T,
        ("undefined-register", "read", "use"),
        "only the registers that its descriptor enables",
    ),
    "trap": (
        BOTH,
        f"v_mov_b32 v2, v0; {STORE}; s_trap 2 // @trap |",
        T,
        ("crash", "trap"),
        "failed assertion",
    ),
    "instruction that is not modelled": (
        BOTH,
        f"v_mov_b32 v2, v0; s_sendmsg 1 // @stop |; {STORE}",
        T,
        ("unsupported", "stop"),
        "avoid it",
    ),
}


def kernel(chip, lines, *, fixed):
    lines = lines.replace("RETURN", "sc0" if chip == "gfx942" else "th:TH_ATOMIC_RETURN")
    return skeleton.source(chip, "\n".join(line.split("|")[-fixed].strip() for line in lines.split(";")))


def on_each_chip(table):
    return [pytest.param(chip, *rest, id=f"{name}, {chip}") for name, (chips, *rest) in table.items() for chip in chips]


def assert_sound(saved, chip, text, expected, **sizes):
    report, out = skeleton.run(saved, chip, text, **sizes)
    assert report.findings == []
    np.testing.assert_array_equal(out[: len(expected)], expected)


@pytest.mark.parametrize(("chip", "lines", "expected"), on_each_chip(WAITS))
def test_a_missing_wait_is_found_and_its_own_fix_mends_it(saved, chip, lines, expected):
    buggy = kernel(chip, lines, fixed=False)
    report, _ = skeleton.run(saved, chip, buggy)
    assert summary(report) == [("missing-wait", "use", "load")]

    (finding,), mended = report.findings, buggy.split("\n")
    waits = re.match(r"put (.*?) before", finding.fix)[1].split(" and ")
    mended[finding.locations[0].line - 1 : finding.locations[0].line - 1] = waits
    assert_sound(saved, chip, "\n".join(mended), expected)
    assert_sound(saved, chip, kernel(chip, lines, fixed=True), expected)


@pytest.mark.parametrize(("chip", "lines", "expected", "finding", "fix"), on_each_chip(OTHERS))
def test_a_bug_gives_one_finding_and_its_twin_none(saved, chip, lines, expected, finding, fix):
    report, _ = skeleton.run(saved, chip, kernel(chip, lines, fixed=False))
    assert summary(report) == [finding]
    assert re.search(fix, report.findings[0].fix)
    assert_sound(saved, chip, kernel(chip, lines, fixed=True), expected)


@pytest.mark.parametrize(
    ("chip", "switch_on", "block", "lanes"),
    [
        ("gfx942", "s_mov_b64 exec, -1", 100, "36 to 63"),
        ("gfx942", "s_not_b32 exec_hi, exec_hi", 32, "32 to 63"),
        ("gfx1250", "s_mov_b32 exec_lo, -1", 100, "4 to 31"),
    ],
)
def test_ghost_lanes_are_traced_to_the_instruction_that_switched_them_on(saved, chip, switch_on, block, lanes):
    lines = f"{switch_on} // @on |; s_and_b32 exec_lo, exec_lo, -1; v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, v0;"
    lines += f"{STORE} // @store"
    report, _ = skeleton.run(saved, chip, kernel(chip, lines, fixed=False), block=block)
    assert summary(report) == [("ghost-lanes", "store", "on")]
    assert f"lanes {lanes}" in report.findings[0].message
    assert_sound(saved, chip, kernel(chip, lines, fixed=True), T[:block], block=block)


def test_ghost_lanes_that_are_switched_off_again_do_no_harm(saved):
    lines = f"s_or_saveexec_b64 s[8:9], -1; v_mov_b32 v2, v0; s_mov_b64 exec, s[8:9]; {STORE}"
    assert_sound(saved, "gfx942", kernel("gfx942", lines, fixed=True), T[:100], block=100)


@pytest.mark.parametrize("chip", BOTH)
def test_a_kernel_without_an_end_crashes(saved, chip):
    report, _ = skeleton.run(saved, chip, skeleton.source(chip, "v_mov_b32 v2, v0 // @last", end=""))
    assert summary(report) == [("crash", "last")]


def test_a_loop_that_counts_only_in_scratch_is_no_deadlock(saved):
    """At the branch, every register is as it was a pass ago."""
    keep, fetch = "scratch_store_dword off, v2, off", "scratch_load_dword v2, off, off; wait_load 0"
    lines = (
        f"v_mov_b32 v2, 0; {keep}; .Lloop:; {fetch}; v_add_u32 v2, 1, v2; {keep};"
        f"v_cmp_gt_u32 vcc, 50, v2; v_mov_b32 v2, 0; s_cbranch_vccnz .Lloop; {fetch}; {STORE}"
    )
    assert_sound(saved, "gfx942", kernel("gfx942", lines, fixed=True), np.full(128, 50))
