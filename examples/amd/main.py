"""Runs the split-K kernel in each sound form, and then with each defect: `python main.py`."""

from pathlib import Path

import numpy as np

import chipless
from chipless import amd

HERE = Path(__file__).parent
DEFECTS = {
    1: "a workgroup id read from where gfx1250 keeps it",
    2: "a wait state missing in the integer division",
    3: "an ACCUM_OFFSET that leaves too few VGPRs",
}


def assembled(defect: int) -> amd.CodeObject:
    return amd.compile(HERE / "split_k.s", "gfx942", defines={"DEFECT": defect})


def sound_forms() -> dict[str, amd.CodeObject]:
    original = amd.compile(HERE / "split_k.hip", "gfx1250")
    return {"HIP for gfx1250": original, "transpiled to gfx942": amd.transpile(original), "assembly": assembled(0)}


def run(code: amd.CodeObject, k: int = 256, splits: int = 4) -> tuple[chipless.Report, float]:
    """The report, and the largest error as a share of NumPy's largest value."""
    m, n, random = 3, 70, np.random.default_rng(k)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    partial, expected = chipless.empty((splits, m, n), np.float32), a.astype(np.float64) @ b
    report = code.launch("split_k", a, b, partial, m, n, k, splits, grid=(2, splits, m), block=64, check=False)
    with np.errstate(invalid="ignore"):  # What a kernel leaves unwritten is a NaN.
        return report, np.abs(partial.sum(axis=0) - expected).max() / np.abs(expected).max()


if __name__ == "__main__":
    for name, code in sound_forms().items():
        report, error = run(code)
        print(f"== {name}: largest error {error:.1e}\n{report}\n")
    for defect, what in DEFECTS.items():
        print(f"== defect {defect}: {what}\n{run(assembled(defect))[0]}\n")
