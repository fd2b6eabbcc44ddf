"""AMD launches with every check on, beside NumPy. With --large, also a 4096^3 GEMM, which takes 15 s a chip."""

import itertools
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
from measure import fastest, peak_megabytes, seconds

# isort: split
import numpy as np

from chipless import amd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from amd.suite import KERNELS

ADD = """
__global__ void add(const float* a, const float* b, float* c, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}
"""
CHIPS = {"gfx942": 64, "gfx1250": 32}
CORES = sorted(os.sched_getaffinity(0))
random = np.random.default_rng(0)


def on_cores(count, work):
    os.sched_setaffinity(0, CORES[:count])
    work()


def add(code, size):
    a, b, c = (random.random(size, np.float32) for _ in range(3))
    launch = partial(code.launch, "add", a, b, c, size, grid=-(-size // 256), block=256)
    return launch, partial(np.add, a, b), c


def tiled_matmul(code, size):
    a, b, c = random.random((3, size, size), np.float32)
    grid = (-(-size // 16),) * 2
    launch = partial(code.launch, "tiled_matmul", a, b, c, size, size, size, grid=grid, block=(16, 16))
    return launch, partial(np.matmul, a, b), c


def triton_matmul(chip, size):
    from amd.triton_kernels import Specialization, compiled

    types, tiles = "*fp16:16 *fp16:16 *fp32:16 i32:16 i32:16 i32:16", {"BLOCK": 128, "STEP": 32}
    path, shared_bytes = compiled("matmul", Specialization(types, tiles), chip)
    (a, b), c = random.random((2, size, size), np.float32).astype(np.float16), np.ones((size, size), np.float32)
    sizes = {"grid": (size // 128,) * 2, "block": 4 * CHIPS[chip], "shared_bytes": shared_bytes}
    launch = partial(amd.load(path).launch, "matmul", a, b, c, size, size, size, None, None, **sizes)
    return launch, partial(np.matmul, a.astype(np.float32), b.astype(np.float32)), c


def beside_numpy(what, launch, peer, result, note="", with_peak=False, once=False):
    """Gives its time on one core. The run that shows the peak is also the timed one if there is only to be one."""
    ours, theirs = partial(on_cores, 1, launch), partial(peer, out=(expected := np.ones_like(result)))
    if with_peak:
        times, before = [], psutil.Process().memory_info().rss / 1e6
        peak = peak_megabytes(lambda: times.append(seconds(ours)))
        arrays = sum(each.nbytes for each in launch.args if isinstance(each, np.ndarray)) / 1e6
        note = f"peak {peak:.0f} MB, {1 + (peak - before) / arrays:.1f} x its arrays, target 3 x"
    ours, theirs = (times[0], seconds(theirs)) if once else fastest(ours, theirs)
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    print(f"{what:24}{ours:8.3f} s {ours / theirs:6.1f} x NumPy ({theirs:.4f} s)  {note}")
    return ours


def growth(costs):
    """From the time for each unit of work, in order of size."""
    steepest = max(later / earlier for earlier, later in itertools.combinations(costs, 2))
    print(f"  a larger size costs at most {steepest:.2f} x as much for its work")


def two_cores(what, launch):
    one, two = fastest(partial(on_cores, 1, launch), partial(on_cores, 2, launch))
    print(f"{what:24}{two:8.3f} s {one / two:6.2f} x as fast on two cores, target 1.6 x")


def main(folder):
    (source := folder / "add.hip").write_text(ADD)
    for chip in CHIPS:
        print(chip)
        adder, multiplier = amd.compile(source, chip), amd.compile(KERNELS / "matmul.hip", chip)
        notes = {500_000: "", 2_000_003: "", 8_000_000: "target 40 x", 50_000_000: None}
        growth([beside_numpy(f"add of {n:,}", *add(adder, n), note, note is None) / n for n, note in notes.items()])
        notes = {128: "", 250: "target 200 x", 256: "target 200 x", 593: "target 200 x"}
        growth([beside_numpy(f"tiled matmul, {n}^3", *tiled_matmul(multiplier, n), notes[n]) / n**3 for n in notes])
        if len(CORES) > 1:
            two_cores("tiled matmul, 512^3", tiled_matmul(multiplier, 512)[0])
        if "--large" in sys.argv:
            beside_numpy("Triton GEMM, 4096^3", *triton_matmul(chip, 4096), with_peak=True, once=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
