"""The Tensix model's speed and memory with every check on, each beside its peer in the same run.

    python benchmarks/tensix_matmul.py [PART...]

The parts are the functions in PARTS, and by default all run. Times are from host arrays to the host's result, on one of
the host's cores unless a line says otherwise.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from measure import fastest, print_ratio

# isort: split
import numpy as np
from growth import Size, memory_of, print_growth

from chipless import tensix
from chipless.machine.data import Data
from chipless.tensix import block_matmul
from chipless.tensix.model import matrix_unit
from chipless.tensix.model.configuration import ComputeSettings
from chipless.toolchain.values import BFLOAT16

TARGETS = {1024: 12, 1280: 20}
SIZES = (448, 1000, 1024, 1056, 1280, 1312, 2080)
"""The last is 100 times the work of the first. Three are one tile past a size that the grid divides."""
LARGE, LARGEST = 2560, 4096
TINY_LAUNCHES = 50
COPY = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    noc_async_read_page(0, TensorAccessor(tensor::source), get_write_ptr(0));
    noc_async_read_barrier();
    noc_async_write_page(0, TensorAccessor(tensor::result), get_write_ptr(0));
    noc_async_write_barrier();
}
"""


def operands(size):
    return np.random.default_rng(0).standard_normal((2, size, size), np.float32)


def memory(a, b):
    """The arrays are the two operands and the result."""
    time, peak, ratio = memory_of(partial(tensix.matmul, a, b), lambda: tensix.matmul([[1.0]], [[1.0]]), 3 * a.nbytes)
    return time, peak, ratio - 1 / 3  # The launch itself adds the result.


def timed(size):
    a, b = operands(size)
    exact = a @ b
    error = np.abs(tensix.matmul(a, b) - exact).max() / np.abs(exact).max()  # This also fills the build cache.
    reference, ours = fastest(lambda: a @ b, lambda: tensix.matmul(a, b))
    target = f", target {TARGETS[size]}x" if size in TARGETS else ""
    print_ratio(f"{size}^3, error {error:.0e}{target}", ours, "NumPy", reference)
    return Size(f"{size}^3", size**3, ours, memory(a, b)[2])


def sizes():
    print_growth("Matmul", [timed(size) for size in SIZES])


def limit():
    """The matrix unit's arithmetic to the bit, and nothing else. Each term is four products, each rounded."""
    size, tiles = 1024, 32
    a, b = operands(size)
    unit = matrix_unit.MatrixUnit(matrix_unit.library(), ComputeSettings(fp32_dest=True))
    left, right = (each.astype(BFLOAT16).astype(np.float32).reshape(tiles, tiles, 32, 32) for each in (a, b))

    def multiply():
        for row in left:
            held = Data(np.zeros_like(row))
            for tile, others in zip(row, right, strict=True):
                unit.add_products(held, Data(tile[None]), Data(others), 4)

    reference, ours = fastest(lambda: a @ b, multiply)
    print_ratio(f"{size}^3, the arithmetic alone", ours, "NumPy", reference)


def largest():
    time, peak, ratio = memory(*operands(LARGEST))
    print(f"{LARGEST}^3: {time:.1f} s, {peak:.0f} MB in all, {ratio:.1f} x its arrays, target 3x")


def cores():
    a, b = operands(LARGE)
    results = {}

    def run(count):
        device = tensix.Device()
        out = device.empty_tiles(a.shape)
        with mock.patch.dict(os.environ, CHIPLESS_CORES=str(count)):
            report = device.run(block_matmul.program(device, device.to_tiles(a), device.to_tiles(b), out), check=False)
        results[count] = report.findings, out.numpy().tobytes()

    one, two = fastest(partial(run, 1), partial(run, 2))
    same = "the same" if results[1] == results[2] else "DIFFERENT"
    print(f"{LARGE}^3: two cores are {one / two:.2f} x as fast as one, target 1.6x, with {same} bytes and findings")


def unchecked():
    """As a kernel runs that `--only` leaves out."""
    a, b = operands(1024)

    def run():
        with mock.patch("chipless.tensix.host.device.is_checked", return_value=False):
            tensix.matmul(a, b)

    checked, ours = fastest(lambda: tensix.matmul(a, b), run)
    print_ratio("1024^3, unchecked", ours, "checked", checked)


def tiny():
    device, program = tensix.Device(), tensix.Program()
    buffers = {"source": device.to_tiles(np.ones((32, 32))), "result": device.empty_tiles((32, 32))}
    with tempfile.TemporaryDirectory() as folder:
        (kernel := Path(folder, "copy.cpp")).write_text(COPY)
        program.circular_buffer(0, pages=1)
        program.reader(kernel, bindings=buffers)
        works = partial(subprocess.run, "/bin/true", check=True), partial(device.run, program)
        reference, ours = np.min([fastest(*works) for _ in range(TINY_LAUNCHES)], axis=0)
    print(f"A copy of one tile: {ours * 1e3:.2f} ms, {ours / reference:.1f} x starting /bin/true, target 4x")


PARTS = {part.__name__: part for part in (sizes, limit, largest, cores, unchecked, tiny)}

if __name__ == "__main__":
    os.environ["CHIPLESS_CORES"] = "1"
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
