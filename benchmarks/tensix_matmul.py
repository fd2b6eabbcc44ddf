"""The Tensix model's speed and memory on one multicast matmul, beside NumPy and across grid sizes."""

from functools import partial

from measure import fastest, peak_megabytes, print_ratio

# isort: split
import numpy as np

from chipless import tensix

SIZE = 1024
SIDES = (2, 4, 8)


def main():
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    runs = [partial(tensix.matmul, a, b, grid=(side, side)) for side in SIDES]
    errors = [np.abs(run() - a @ b).max() / np.abs(a @ b).max() for run in runs]  # This also fills the build cache.
    reference, *times = fastest(lambda: a @ b, *runs)
    print(f"{SIZE}x{SIZE}x{SIZE} in bfloat16 with every check on, from host arrays to the host's result")
    for side, run, time, error in zip(SIDES, runs, times, errors, strict=True):
        print_ratio(f"{side * side} cores, {peak_megabytes(run):.0f} MB, error {error:.0e}", time, "NumPy", reference)


if __name__ == "__main__":
    main()
