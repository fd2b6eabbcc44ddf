import json
import subprocess
import sys
from pathlib import Path

import pytest

import chipless
from chipless import Finding, Report
from chipless.cli.main import main
from chipless.cli.registry import all_rules

SAVED = str(Path(__file__).parents[1] / "report" / "version_1.json")


@pytest.mark.parametrize(("target", "rule"), [([], "ascend/pipe-race"), (["tensix"], "tensix/read-not-awaited")])
def test_the_demo_shows_a_clean_run_and_then_one_race(capsys, target, rule):
    assert main(["demo", *target]) == 0
    clean, broken = capsys.readouterr().out.split("\n2. ")
    assert "Largest error against the NumPy reference" in clean
    assert "no findings" in clean
    assert f"error[{rule}]" in broken
    assert "1 error, 0 warnings" in broken


def test_every_rule_is_listed_and_explained_with_its_evidence(capsys):
    assert main(["explain"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == list(all_rules())
    for name in listed:
        assert main(["explain", name]) == 0
        assert "Evidence:" in capsys.readouterr().out


def test_view_gives_text_or_json_and_exits_1_on_an_error(capsys, tmp_path):
    assert main(["view", SAVED]) == 1
    assert capsys.readouterr().out == f"{Report.load(SAVED)}\n"
    assert main(["view", SAVED, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["version"] == 1
    assert main(["view", SAVED, "-o", str(tmp_path / "r.txt")]) == 1
    assert (tmp_path / "r.txt").read_text() == f"{Report.load(SAVED)}\n"


def test_a_warning_fails_only_a_strict_view_and_its_markup_stays_text(capsys, tmp_path):
    finding = Finding(kind="race", rule="a/b", severity="warning", message="[red]x[/red] \x1b[2J :smile:", fix="")
    Report(findings=[finding]).save(path := str(tmp_path / "r.json"))
    assert main(["view", path]) == 0
    assert r"[red]x[/red] \x1b[2J :smile:" in capsys.readouterr().out
    assert main(["view", path, "--strict"]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "pipe-rase"], "Did you mean ascend/pipe-race"),
        (["view", "absent.json"], "cannot read absent.json"),
        (["view", SAVED, "-o", SAVED], "would replace the report"),
        (["demo", "tpu"], "tpu"),
        (["frobnicate"], "frobnicate"),
    ],
)
def test_bad_input_exits_2_with_its_cause(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def loaded_by(code):
    listing = f"import sys; {code}; print(*sys.modules)"
    return subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()


def test_a_run_loads_no_model_that_its_program_does_not_use():
    loaded = loaded_by("from chipless.cli.main import main; main(['run', '--', 'true'])")
    assert "chipless.tensix.rules" in loaded
    assert [name for name in loaded if name.startswith("chipless.") and ".model" in name] == []


def test_the_pytest_plugin_and_the_packages_load_nothing_until_they_are_used():
    assert "numpy" not in loaded_by(
        "import chipless.cli.pytest_plugin; from chipless import amd, ascend, rknpu, tensix"
    )
    assert {*chipless.__all__} <= {*dir(chipless)} and not hasattr(chipless, "np")


def test_ctrl_c_during_the_first_imports_ends_the_command_quietly():
    interrupting = """if True:
        import os, signal, sys
        sys.addaudithook(lambda event, of: event == "import" and of[0] == "numpy" and os.kill(os.getpid(), 2))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        from chipless.cli.main import main
        sys.exit(main(["explain"]))"""
    ended = subprocess.run([sys.executable, "-c", interrupting], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, "", "")
