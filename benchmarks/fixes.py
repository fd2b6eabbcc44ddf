"""What fix=True costs for the faulty examples, beside one build and launch. Each starts with no build of its kernel."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measure import seconds

# isort: split
from chipless import ascend

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path[:0] = [str(EXAMPLES / "ascend"), str(EXAMPLES / "tensix")]
import main as tensix_examples  # noqa: E402
import run as ascend_examples  # noqa: E402

ASCEND = "missing_flag ring_reuse unbalanced_flag early_free inherited_mask unset_mask"
TENSIX = "used_before_barrier flag_before_data write_in_flight no_wait no_pop no_commit no_init stale_pack_format"


def on_ascend(name, folder, fix):
    shutil.copytree(EXAMPLES / "ascend", folder, dirs_exist_ok=True)
    launch = ascend_examples.EXAMPLES[name](False)
    kernel = ascend.load(folder / launch.source, defines={"FIXED": False})
    return kernel.launch(*launch.arguments, blocks=launch.blocks, check=False, fix=fix)


def on_tensix(name, folder, fix):
    example = tensix_examples.prepare(name, folder)
    return example.device.run(example.program, check=False, fix=fix)


def cost(run, name, scratch):
    """The first launch builds what all kernels share."""
    reports = []
    times = [
        seconds(lambda fix=fix: reports.append(run(name, Path(tempfile.mkdtemp(dir=scratch)), fix)))
        for fix in (False, False, True)
    ]
    assert all(finding.proven for finding in reports[-1].findings), name
    print(f"{name:24}{times[2]:8.2f} s {times[2] / times[1]:6.1f} x one build and launch")
    return times[2] / times[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CHIPLESS_CACHE"] = f"{scratch}/cache"
        for run, names in ((on_ascend, ASCEND), (on_tensix, TENSIX)):
            ratios = [cost(run, name, scratch) for name in names.split()]
            print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, most {max(ratios):.1f}\n")
