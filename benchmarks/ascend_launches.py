"""The Ascend model's speed and memory with every check on, each beside its peer in the same run.

    python benchmarks/ascend_launches.py [PART...]

The parts are the functions in PARTS, and by default all run. Times are from host arrays to the host's result, on one of
the host's cores unless a line says otherwise. ascend_w4a4.py has the W4A4 GEMM.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

from measure import fastest, print_ratio

# isort: split
import numpy as np
from growth import Size, memory_of, print_growth

from chipless import ascend

SOURCE = Path(__file__).with_name("ascend_kernels.cpp")
TILE, VALUES = 256, 1 << 23
"""In floats."""
SIZES = (448, 1001, 1024, 1025, 2048, 2081)
"""The last is 100 times the work of the first."""
LARGE, LARGEST = 3072, 4096
TINY_LAUNCHES = 100


def adding(name, size, tile=TILE, blocks=40):
    """NumPy's sum, the kernel's, and the bytes of the arrays. The kernel has been checked once."""
    kernel, rng = ascend.load(SOURCE, name, cores="vector"), np.random.default_rng(0)
    x, y, z = rng.random(size, np.float32), rng.random(size, np.float32), np.zeros(size, np.float32)
    launch = partial(kernel.launch, x, y, z, size, tile, blocks=blocks, check="strict")
    launch()
    assert np.array_equal(z, x + y)
    return partial(np.add, x, y, out=z), launch, 3 * z.nbytes


def multiplying(size):
    """NumPy's product in float32, the kernel's, and its result."""
    kernel, rng = ascend.load(SOURCE, "gemm", cores="cube"), np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, (size, size), np.int8).astype(np.float16) for _ in range(2))
    c = np.zeros_like(a)
    launch = partial(kernel.launch, a, b, c, size, size, size, blocks=20, check="strict")
    return partial(np.matmul, a.astype(np.float32), b.astype(np.float32).T), launch, c


def elementwise():
    for name, note in (("add", "on intrinsics"), ("add_on_queues", "on AscendC")):
        reference, ours = fastest(*adding(name, VALUES)[:2])
        print_ratio(f"1 KB tiles {note}, target 200x", ours, "NumPy", reference)
    reference, ours = fastest(*adding("add_on_queues", VALUES // 4, TILE - 5)[:2])
    print_ratio("tiles of 251 floats, padded", ours, "NumPy", reference)
    reference, ours = fastest(*adding("add_by_scalars", VALUES // 32)[:2])
    print_ratio("by scalar loads and stores", ours, "NumPy", reference)


def sizes():
    smallest, added, multiplied = adding("add", TILE)[1], [], []
    for size in (VALUES // 25 // 8 * 8, VALUES // 4 + 8, VALUES * 4):
        _, launch, arrays = adding("add", size)
        added.append(Size(f"{size:,}", size, *fastest(launch), memory_of(launch, smallest, arrays)[2]))
    print_growth("An add in 1 KB tiles", added)
    for size in SIZES:
        numpy, launch, c = multiplying(size)
        reference, ours = fastest(numpy, launch)
        assert np.array_equal(c, numpy().astype(np.float16))
        print_ratio(f"GEMM {size}^3", ours, "NumPy", reference)
        multiplied.append(Size(f"{size}^3", size**3, ours, memory_of(launch, smallest, 3 * c.nbytes)[2]))
    print_growth("GEMM", multiplied)


def largest():
    _, launch, c = multiplying(LARGEST)
    del _
    time, peak, ratio = memory_of(launch, adding("add", TILE)[1], 3 * c.nbytes)
    print(f"GEMM {LARGEST}^3: {time:.1f} s, {peak:.0f} MB in all, {ratio:.1f} x its arrays, target 3x")


def cores():
    def run(count, launch, reports):
        with mock.patch.dict(os.environ, CHIPLESS_CORES=str(count)):
            reports[count] = launch()

    for what, launch in (
        (f"GEMM {LARGE}^3", multiplying(LARGE)[1]),
        ("1 KB tiles", adding("add_on_queues", 2 * VALUES)[1]),
    ):
        reports = {}
        one, two = fastest(partial(run, 1, launch, reports), partial(run, 2, launch, reports))
        same = "the same" if reports[1] == reports[2] else "a DIFFERENT"
        print(f"{what}: two cores are {one / two:.2f} x as fast as one, target 1.6x, with {same} report")


def unchecked():
    """As a kernel runs that `--only` leaves out."""

    def run(launch):
        with mock.patch("chipless.ascend.host.kernel.is_checked", return_value=False):
            launch()

    for what, launch in (("GEMM 1024^3", multiplying(1024)[1]), ("GEMM 1001^3, padded", multiplying(1001)[1])):
        checked, ours = fastest(launch, partial(run, launch))
        print_ratio(f"{what}, unchecked", ours, "checked", checked)


def tiny():
    works = partial(subprocess.run, "/bin/true", check=True), adding("add", TILE, blocks=1)[1]
    reference, ours = np.min([fastest(*works) for _ in range(TINY_LAUNCHES)], axis=0)
    print(f"An add of one tile: {ours * 1e3:.2f} ms, {ours / reference:.1f} x starting /bin/true, target 4x")


PARTS = {part.__name__: part for part in (elementwise, sizes, largest, cores, unchecked, tiny)}

if __name__ == "__main__":
    os.environ["CHIPLESS_CORES"] = "1"
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
