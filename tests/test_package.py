import subprocess
import sys


def test_importing_the_package_loads_no_target():
    code = "import sys, chipless; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "chipless.report" in loaded
    assert not loaded & {"chipless.ascend", "chipless.tensix", "chipless.svdquant", "chipless.cli", "torch"}
