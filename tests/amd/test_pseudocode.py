"""Every modelled ALU instruction against AMD's pseudocode, with random modifiers and on edge values.

For a longer search, run this file with the seeds to try: `PYTHONPATH=tests python tests/amd/test_pseudocode.py 1 2 3`.
"""

import random
import re
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from amd import assembly, oracle, random_instructions

from chipless.amd.chips import GFX942, GFX1250
from chipless.amd.isa.decoder import decode
from chipless.amd.isa.printer import text
from chipless.amd.model.executor import plans
from chipless.amd.semantics.table import MEANINGS

NOT_COMPARED = {
    r"v_(mfma|wmma|smfmac|swmmac)_.*": "The text is a sketch of a product. test_matrices.py has each against NumPy.",
    r"v_cvt_.*(sr_|[fb][pf][468](_|$)).*": "The text only names a function. test_small_floats.py has each.",
    r"v_permlane_.*|v_sat_pk4_.*|v_illegal": "There is no text. See test_edge_values.py.",
    r"v_div_scale_.*": "The text leaves the result unset, and gives no right quotient. See test_edge_values.py.",
    r"v_trig_preop_f64": "The text keeps the wrong end of 2/pi. See test_edge_values.py.",
    r"v_accvgpr_.*|v_permlane16_swap_b32|v_nop": "There is no text for such a wave. See test_edge_values.py.",
    r"v_lerp_u8": "The text adds and shifts in 8 bits. See test_instructions.py.",
    r"s_set_gpr_idx_.*|s_barrier_signal": "They set no register. See test_edge_values.py and test_suite.py.",
    r"s_version|s_sleep_var|v_pipeflush|v_clrexcp": "They do nothing.",
    r"s_(get|set|swap|add)_?pc_.64|s_call_.*": "These steer the wave. See test_edge_values.py.",
    r"s_[gs]etreg_.*|s_setvskip|s_sendmsg_.*|s_get_shader.*": "These use the wave's state. See test_modes.py.",
}
# The transpiler refuses 64 bits of EXEC.
NOT_TRANSPILED = re.compile(r".*exec_b64")
_WAVES, _LANES, _IN_ONE_KERNEL = 32, 64, 150


def compared(chip):
    instructions = random_instructions.modelled(chip).items()
    return {name: each for name, each in instructions if not any(re.fullmatch(key, name) for key in NOT_COMPARED)}


def search(folder, form, names, seed, rounds, **modes):
    """The mismatches, and how many results of each instruction were compared. `rounds` says which are plain."""
    chip, rng = GFX942 if form == "gfx942" else GFX1250, random.Random(seed)
    encodings = {name: each for name, each in compared(chip).items() if re.fullmatch(names, name)}
    if form == "transpiled":
        encodings = {name: each for name, each in encodings.items() if not NOT_TRANSPILED.fullmatch(name)}
    cases = [random_instructions.case(chip, each, rng, plain) for plain in rounds for each in encodings.values()]
    rng.shuffle(cases)  # Or else LLVM would share the work of related instructions, and never see one alone.
    # A scalar instruction sees one value in each wave.
    values, copies = (_WAVES, chip.lanes) if names.startswith("s_") else (_LANES, 1)
    inputs, step = random_instructions.edge_values(seed, values), chip.lanes // copies
    spread = inputs.repeat(copies, axis=1) if copies > 1 else np.tile(inputs, assembly.LANES // values)
    settings = "\n".join(f".amdhsa_{mode} {int(value)}" for mode, value in modes.items())
    # LLVM may pass on a signalling NaN, and quiets it where that matters.
    modes |= {"ieee_mode": False} if form == "transpiled" else {}
    wrong, counts = {}, Counter(dict.fromkeys(encodings, 0))
    for start in range(0, len(cases), _IN_ONE_KERNEL):
        some = cases[start : start + _IN_ONE_KERNEL]
        results = random_instructions.results(folder, form, some, spread, settings)
        for (case, got), first in product(zip(some, results, strict=True), range(0, values, step)):
            wave = oracle.Wave(chip, case, inputs[:, first : first + step], **modes)
            if found := wave.mismatches(got[:, ::copies][:, first : first + step]):
                wrong[text(chip, decode(chip, case.code, 0))] = found[0]
            counts[case.instruction.name] += wave.compared
    return wrong, counts


@pytest.mark.parametrize("names", ["s_.*", "v_.*"])
@pytest.mark.parametrize(("form", "rounds"), [("gfx942", [True, False]), ("gfx1250", [False]), ("transpiled", [True])])
def test_every_instruction_does_what_its_pseudocode_says(tmp_path, form, names, rounds):
    wrong, counts = search(tmp_path, form, names, 0, rounds)
    assert wrong == {}
    assert True not in rounds or min(counts.values()) > 0


def test_so_they_do_outside_ieee_mode(tmp_path):
    names = r"v_(pk_)?(min|max|med|add)3?_f.."
    assert search(tmp_path, "gfx942", names, 1, [True, False], ieee_mode=False, dx10_clamp=False)[0] == {}


@pytest.mark.parametrize(("form", "single", "others"), [("gfx942", 0, 1), ("gfx1250", 2, 0)])
def test_so_they_do_when_denormals_are_flushed(tmp_path, form, single, others):
    modes = {"float_denorm_mode_32": single, "float_denorm_mode_16_64": others}
    modes |= {"ieee_mode": False} if form == "gfx942" else {}  # Then omod counts.
    names = r"v_(?!cmpx|dual|dot|.*mix|cmp_(?!lt|eq|class)).*_f(16|32|64)"
    assert search(tmp_path, form, names, 2, [form == "gfx1250"], **modes)[0] == {}


def test_a_wrong_meaning_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "_plans", {})
    monkeypatch.setitem(MEANINGS, "v_min_f32", MEANINGS["v_max_f32"])
    monkeypatch.setitem(MEANINGS, "s_max_i32", MEANINGS["s_or_b32"])
    for name in ("v_min_f32", "s_max_i32"):
        assert [each.startswith(name) for each in search(tmp_path, "gfx942", name, 0, [True])[0]] == [True]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for seed, form, names in product(sys.argv[1:], ("gfx942", "gfx1250", "transpiled"), ("s_.*", "v_.*")):
            wrong, counts = search(Path(folder), form, names, int(seed), [True, False, False, False])
            print(f"seed {seed}, {form} {names}: {counts.total():,} results of {len(counts)} instructions", flush=True)
            for instruction, mismatch in wrong.items():
                print(f"  {instruction} on {mismatch}")
