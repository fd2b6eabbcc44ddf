import runpy
from pathlib import Path

import pytest

from chipless import amd
from chipless.cli.main import main

ROOT = Path(__file__).parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples" / "amd" / "main.py"))


@pytest.fixture(scope="module")
def sound_forms():
    return EXAMPLE["sound_forms"]()


@pytest.mark.parametrize(("k", "splits"), [(1, 4), (2, 4), (3, 4), (4, 4), (32, 4), (64, 4), (256, 4), (1000, 7)])
def test_every_sound_form_is_silent_and_matches_numpy(sound_forms, k, splits):
    assert [code.chip for code in sound_forms.values()] == ["gfx1250", "gfx942", "gfx942"]
    for code in sound_forms.values():
        report, error = EXAMPLE["run"](code, k, splits)
        assert report.findings == []
        assert error < 2e-6


@pytest.mark.parametrize(
    ("defect", "rule", "instruction", "without_running"),
    [
        (1, "amd/undefined-register", "s_and_b32 s5, ttmp7, 0xffff", False),
        (2, "amd/forwarding-hazard", "v_readfirstlane_b32 s7, v19", True),
        (3, "amd/accum-offset", "v_cvt_f32_u32 v19, s19", True),
    ],
)
def test_a_defect_is_pinned_to_its_instruction_as_the_page_shows(defect, rule, instruction, without_running):
    code = EXAMPLE["assembled"](defect)
    report, error = EXAMPLE["run"](code)
    (finding,) = report.findings
    assert finding.rule == rule
    assert finding.locations[0].source.startswith(instruction)
    assert amd.lint(code).findings == [finding] * without_running
    assert (error < 2e-6) == without_running
    assert str(report).split("\n\n")[0] in (ROOT / "docs" / "amd-split-k.md").read_text(encoding="utf-8")


def test_the_demo_shows_a_clean_run_and_then_one_race(capsys):
    assert main(["demo", "amd"]) == 0
    clean, broken = capsys.readouterr().out.split("\n2. ")
    assert "transpiled to gfx942" in clean
    assert "no findings" in clean
    assert "error[amd/lds-race]" in broken
    assert "1 error, 0 warnings" in broken
