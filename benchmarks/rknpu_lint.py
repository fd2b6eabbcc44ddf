"""How the time to read, decode and lint an RK3588 stream grows with its tasks."""

import tempfile
from functools import partial
from pathlib import Path

from measure import fastest, print_ratio

# isort: split
import numpy as np

from chipless import rknpu

TASKS = 200


def saved(count, folder):
    chain = rknpu.Chain()
    x, weights = chain.input(np.ones((8, 32), np.float16)), np.eye(32, dtype=np.float16)
    for _ in range(count // 2):
        x = chain.add(chain.matmul(x, weights), x)
    chain.stream.save(path := Path(folder, f"{count}.dump"))
    return path


def examine(path):
    stream = rknpu.load(path)
    assert str(stream) and not rknpu.lint(stream).findings


def main():
    with tempfile.TemporaryDirectory() as folder:
        few, many = fastest(*(partial(examine, saved(count, folder)) for count in (TASKS, 10 * TASKS)))
    print_ratio(f"read, decode and lint {10 * TASKS} tasks", many, f"{TASKS} tasks", few)


if __name__ == "__main__":
    main()
