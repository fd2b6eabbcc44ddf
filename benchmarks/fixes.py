"""What fix=True costs, beside one build and launch. Each case starts with no build of its kernel.

A case is a faulty example, or a right kernel without the lines that hold some text. The cost is CPU time.
"""

import contextlib
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import measure  # noqa: F401
import psutil

# isort: split
import numpy as np

from chipless import amd, ascend

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path[:0] = [str(EXAMPLES / "ascend"), str(EXAMPLES / "tensix")]
import main as tensix_examples  # noqa: E402
import run as ascend_examples  # noqa: E402

ASCEND = [
    *((name, None) for name in ("missing_flag", "ring_reuse", "unbalanced_flag", "early_free", "inherited_mask")),
    ("unbalanced_flag", "set_flag(PIPE_MTE2"),
    ("ring_reuse", "to_other_side(FULL)"),
    ("ring_reuse", "to_other_side(FREE)"),
    ("ring_reuse", "wait_flag_dev(FREE)"),
]
TENSIX = [
    *(
        (name, None)
        for name in ("used_before_barrier", "flag_before_data", "no_wait", "no_pop", "no_commit", "no_init")
    ),
    ("all_to_all", "ready.wait("),
    ("all_to_all", "arrived.wait("),
]
AMD = [("matmul.hip", "__syncthreads();\n"), ("matmul.hip", "__syncthreads();  //"), ("split_k.s", "s_nop")]


def copy_without(source, text, folder):
    lines = source.read_text().splitlines(True)
    (folder / source.name).write_text("".join(line for line in lines if not (text and text in line)))
    return folder / source.name


def on_ascend(name, deleted, folder, fix):
    shutil.copytree(EXAMPLES / "ascend", folder, dirs_exist_ok=True)
    launch = ascend_examples.EXAMPLES[name](False)
    kernel = ascend.load(copy_without(folder / launch.source, deleted, folder), defines={"FIXED": bool(deleted)})
    return kernel.launch(*launch.arguments, blocks=launch.blocks, check=False, fix=fix)


def on_tensix(name, deleted, folder, fix):
    def source(file):
        path = EXAMPLES / "tensix" / file
        return copy_without(path, deleted, folder) if path.stem == name else path

    example = tensix_examples.EXAMPLES[name](source) if deleted else tensix_examples.prepare(name, folder)
    return example.device.run(example.program, check=False, fix=fix)


def on_amd(name, deleted, folder, fix):
    a, b, c = np.random.default_rng(0).standard_normal((3, 4, 64, 64), np.float32)
    if name == "split_k.s":
        code = amd.compile(copy_without(EXAMPLES / "amd" / name, deleted, folder), "gfx942", defines={"DEFECT": 0})
        return code.launch("split_k", a, b, c, 64, 64, 64, 4, grid=(1, 4, 64), block=64, check=False, fix=fix)
    code = amd.compile(copy_without(Path(amd.__file__).with_name("kernels") / name, deleted, folder), "gfx942")
    return code.launch("matmul", a, b, c, 64, 64, 64, grid=(4, 4), block=(16, 16), check=False, fix=fix)


def cpu_seconds():
    """Of this process, its workers, and the compilers that have ended."""
    me, total = psutil.Process(), 0
    for process in (me, *me.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def cost(run, name, deleted, scratch):
    """The first launch builds what all kernels share."""
    times = []
    for fix in (False, False, True):
        before = cpu_seconds()
        report = run(name, deleted, Path(tempfile.mkdtemp(dir=scratch)), fix)
        times.append(cpu_seconds() - before)
    assert report.findings and all(finding.proven for finding in report.findings), name
    case = name + f" without {deleted}".rstrip() * bool(deleted)
    print(f"{case:48}{times[2]:6.2f} s {times[2] / times[1]:5.1f} x one build and launch", flush=True)
    return times[2] / times[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CHIPLESS_CACHE"] = f"{scratch}/cache"
        for run, cases in ((on_ascend, ASCEND), (on_tensix, TENSIX), (on_amd, AMD)):
            ratios = [cost(run, *case, scratch) for case in cases]
            print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, most {max(ratios):.1f}\n")
