"""Runs each Ascend trap, then its fixed twin: `python run.py [NAME ...]`."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import chipless
from chipless import ascend


class Launch(NamedTuple):
    source: str
    arguments: tuple[Any, ...]
    out: np.ndarray
    expected: np.ndarray
    blocks: int = 1


def numbers(dtype: type, *shape: int) -> np.ndarray:
    """Small whole numbers, so that every result is exact."""
    return np.random.default_rng(shape).integers(-8, 8, shape).astype(dtype)


def doubled_products(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    a, b = numbers(np.float16, count, 16, 16), numbers(np.float16, 16, 16)
    return a, b, chipless.empty(a.shape, np.float32), 2 * a.astype(np.float32) @ b.T


def block_index(fixed: bool) -> Launch:
    a, b, out, expected = doubled_products(4)
    return Launch("block_index.cpp", (a, b, np.zeros_like(expected), out), out, expected, blocks=4)


def l0c_overflow(fixed: bool) -> Launch:
    a, b, out = numbers(np.int8, 2, 128, 32), numbers(np.int8, 256, 32), chipless.empty((2, 128, 256), np.int32)
    return Launch("l0c_overflow.cpp", (a, b, out), out, a.astype(np.int32) @ b.T)


def column_load(fixed: bool) -> Launch:
    x, scales, out = numbers(np.float32, 32, 64), numbers(np.float32, 32, 1), chipless.empty((32, 64), np.float32)
    return Launch("column_load.cpp", (x, scales, out), out, x * scales)


def inherited_mask(fixed: bool) -> Launch:
    x, out = numbers(np.float32, 32, 64), chipless.empty((32, 64), np.float32)
    return Launch("inherited_mask.cpp", (x, out), out, 3 * x)


def unset_mask(fixed: bool) -> Launch:
    x, out = numbers(np.float32, 256), chipless.empty(256, np.float32)
    return Launch("unset_mask.cpp", (x, out), out, x + 1)


def missing_flag(fixed: bool) -> Launch:
    partials, out = numbers(np.int32, 4, 256), chipless.empty(256, np.float32)
    return Launch("missing_flag.cpp", (partials, out), out, partials.sum(axis=0))


def host_reads_handoff(fixed: bool) -> Launch:
    """To see the cube's product, the host marks the hand-off buffer and reads it back. The twin asks a vector core."""
    a, b, out, expected = doubled_products(1)
    handoff = np.zeros_like(expected) if fixed else np.full_like(expected, 99)
    observed = chipless.empty(expected.shape, np.float32) if fixed else None
    return Launch("handoff.cpp", (a, b, handoff, out, observed), observed if fixed else handoff, expected / 2)


def unfilled_handoff(fixed: bool) -> Launch:
    """The host allocates the hand-off buffer with empty. The twin uses zeros."""
    a, b, out, expected = doubled_products(1)
    handoff = (np.zeros if fixed else chipless.empty)(expected.shape, np.float32)
    return Launch("handoff.cpp", (a, b, handoff, out, None), out, expected)


def ring_reuse(fixed: bool) -> Launch:
    a, b, out, expected = doubled_products(6)
    return Launch("ring_reuse.cpp", (a, b, np.zeros((2, 16, 16), np.float32), out), out, expected)


def unbalanced_flag(fixed: bool) -> Launch:
    x, out = numbers(np.float32, 4, 256), chipless.empty((4, 256), np.float32)
    return Launch("unbalanced_flag.cpp", (x, out), out, x)


def early_free(fixed: bool) -> Launch:
    x, out = numbers(np.float32, 2, 4, 256), chipless.empty((2, 4, 256), np.float32)
    return Launch("early_free.cpp", (x, out), out, x * x + x, blocks=2)


EXAMPLES = {
    example.__name__: example
    for example in (
        *(block_index, l0c_overflow, column_load, inherited_mask, unset_mask, missing_flag),
        *(host_reads_handoff, unfilled_handoff, ring_reuse, unbalanced_flag, early_free),
    )
}


def run(name: str, fixed: bool, folder: Path = Path(__file__).parent) -> tuple[chipless.Report, bool]:
    """The report, and whether the result equals NumPy's."""
    launch = EXAMPLES[name](fixed)
    kernel = ascend.load(folder / launch.source, defines={"FIXED": fixed})
    report = kernel.launch(*launch.arguments, blocks=launch.blocks, check=False)
    return report, np.array_equal(launch.out, launch.expected)


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(EXAMPLES):
        sys.exit(f"no example named {', '.join(sorted(unknown))}. There are: {', '.join(EXAMPLES)}")
    for name in sys.argv[1:] or EXAMPLES:
        for fixed in (False, True):
            report, right = run(name, fixed)
            print(f"== {name}{', fixed' * fixed}: the model's result is {'right' if right else 'wrong'}\n{report}\n")
