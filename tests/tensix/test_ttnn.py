"""The ttnn wheel under `chipless run`. CHIPLESS_TTNN_PYTHON names a Python that has it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHIPLESS = Path(sys.executable).with_name("chipless")
SCRIPT = Path(__file__).with_name("ttnn_calls.py")
PYTHON = os.environ.get("CHIPLESS_TTNN_PYTHON")
needs_ttnn = pytest.mark.skipif(not PYTHON, reason="needs the ttnn wheel")


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    """ttnn writes its logs into the current folder."""
    monkeypatch.chdir(tmp_path)


def run(*command, chip="wormhole"):
    words = [CHIPLESS, "run", "--chip", chip, "--", *command]
    return subprocess.run(words, capture_output=True, text=True, check=False)


@needs_ttnn
@pytest.mark.parametrize(
    ("chip", "calls"), [("wormhole", ["multiply", "matmul", "dropout", "own_kernel"]), ("blackhole", ["multiply"])]
)
def test_ttnns_kernels_and_the_users_own_give_numpys_results(chip, calls):
    result = run(PYTHON, SCRIPT, *calls, chip=chip)
    errors = dict(re.findall(r"error of (\w+) (\S+)", result.stdout))
    assert result.returncode == 0, result.stderr
    assert [name for name, error in errors.items() if float(error) < 1e-2] == calls, errors
    assert "unwritten-output" not in result.stderr, "padding is not part of a tensor"


@needs_ttnn
def test_an_approximation_is_the_wheels_own_and_undefined_elements_are_counted():
    result = run(PYTHON, SCRIPT, "coarse_exp", "nonzero")
    errors = {name: float(error) for name, error in re.findall(r"error of (\w+) (\S+)", result.stdout)}
    assert 1e-3 < errors["coarse_exp"] < 5e-2 and errors["nonzero"] == 0, result.stderr
    assert "64 of the 128 elements" in result.stderr.partition("unwritten-output")[2], result.stderr


@needs_ttnn
def test_a_finding_names_the_kernels_line_and_the_scripts():
    result, line = run(PYTHON, SCRIPT, "no_barrier"), SCRIPT.read_text().partition("@call")[0].count("\n") + 1
    assert result.returncode == 1
    assert all(text in result.stderr for text in ("read-not-awaited", "values[i] *= 2", f"ttnn_calls.py:{line}"))


@needs_ttnn
def test_an_overrun_of_a_tensor_is_not_taken_for_a_wrong_core():
    assert "dram-out-of-bounds" in run(PYTHON, SCRIPT, "past_the_end").stderr


@pytest.mark.parametrize(
    ("version", "chip", "message"),
    [
        ("9.9.0", "wormhole", "does not understand ttnn 9.9.0"),
        ("0.81.1", "wormhole", "libtt_metal.so"),
        ("0.81.1", "grayskull", "does not run on a grayskull"),
    ],
)
def test_a_wheel_that_is_not_understood_is_refused_as_it_is_imported(tmp_path, version, chip, message):
    (tmp_path / "ttnn").mkdir(), (tmp_path / f"ttnn-{version}.dist-info").mkdir()
    (tmp_path / "ttnn" / "__init__.py").write_text("import ttnn._ttnn")
    (tmp_path / f"ttnn-{version}.dist-info" / "METADATA").write_text(f"Name: ttnn\nVersion: {version}\n")
    result = run(sys.executable, "-c", "import ttnn", chip=chip)
    assert result.returncode == 1 and message in result.stderr.partition("ImportError")[2], result.stderr
