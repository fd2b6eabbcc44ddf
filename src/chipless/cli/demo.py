"""`chipless demo`."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from chipless.cli.output import print_report

_SHAPE = {"m": 256, "n": 256, "k": 1024, "rank": 32}
_TOLERANCE = 2e-3
_DELETED_FLAG = "(PIPE_V, PIPE_MTE2,"


def demo(target: Literal["ascend"] = "ascend", /) -> int:
    """Run a real kernel against its reference, then break it and watch the bug being found.

    Args:
        target: The chip family.
    """
    # Imported here so that the other commands start without loading a target.
    from chipless.svdquant import ascend_model, reference
    from chipless.svdquant.operands import random_operands

    print("1. SVDQuant's W4A4 GEMM on a modelled Ascend 910B3: M={m}, N={n}, K={k}, rank {rank}".format(**_SHAPE))
    print("   Building and running it, with every check on...", flush=True)
    operands = random_operands(**_SHAPE)
    started = time.perf_counter()
    result, report = ascend_model.launch(operands, ascend_model.SOURCE, check=False)
    seconds = time.perf_counter() - started
    expected = reference.gemm(operands).astype(np.float32)
    error = np.abs(result - expected).max() / np.abs(expected).max()
    print(f"   Largest error against the NumPy reference: {error:.1e} of the largest value ({seconds:.1f} s)\n")
    print_report(report)

    print("\n2. The same kernel with its V->MTE2 flag deleted\n", flush=True)
    lines = ascend_model.SOURCE.read_text().split("\n")
    with tempfile.TemporaryDirectory() as folder:
        broken = Path(folder, ascend_model.SOURCE.name)
        broken.write_text("\n".join("" if _DELETED_FLAG in line else line for line in lines))
        main_branch = replace(random_operands(**_SHAPE | {"rank": 0}), bias=None)
        _, broken_report = ascend_model.launch(main_branch, broken, check=False)
    print_report(broken_report)
    for finding in broken_report.findings[:1]:
        print(f"\nFor the rule and its evidence, run: chipless explain {finding.rule}")
    return 0 if error <= _TOLERANCE and not report.findings and not broken_report.ok else 1
