import subprocess
import sys

import numpy as np
import pytest

import chipless
from chipless import ascend


def test_importing_the_package_loads_no_target():
    code = "import sys; from chipless import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "chipless.report" in loaded
    assert not loaded & {"chipless.ascend", "chipless.tensix", "chipless.svdquant", "chipless.cli", "torch"}


def test_a_source_or_arrays_past_the_limits_are_refused(tmp_path, build):
    with (tmp_path / "huge.cpp").open("wb") as file:
        file.truncate(17 << 20)
    with pytest.raises(chipless.InputError, match="larger than the 16 MB that a source may have"):
        ascend.load(tmp_path / "huge.cpp")
    untouched = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=9 << 30)
    with pytest.raises(chipless.InputError, match="a launch takes at most 8 GB"):
        build('extern "C" __global__ [aicore] void k(__gm__ uint8_t* x) {}').launch(untouched)
    with pytest.raises(chipless.InputError, match="larger than the 1024 MB that chipless reads"):
        chipless.Report.load(tmp_path / "sparse")
