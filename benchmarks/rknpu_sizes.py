"""How the RK3588 model's time and memory grow with a matmul's size, up to 4096³, beside NumPy in fp32."""

import time
import tracemalloc

import measure  # noqa: F401  It holds NumPy to one thread.

# isort: split
import numpy as np

from chipless import rknpu

SIZES = (512, 1000, 1025, 2048, 4096)


def product(a, b):
    chain = rknpu.Chain()
    chain.matmul(a, b)
    chain.submit()
    return chain.output


def timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def main():
    chance = np.random.default_rng(0)
    for dtype in (np.float16, np.int8):
        for size in SIZES:
            a, b = chance.integers(-3, 4, (2, size, size), np.int8).astype(dtype)
            expected, peer = timed(np.matmul, a.astype(np.float32), b.astype(np.float32))
            result, ours = timed(product, a, b)
            assert (result == expected.astype(result.dtype)).all()
            tracemalloc.start()  # It sees NumPy's arrays, and slows Python down, so it has a run of its own.
            product(a, b)
            peak, given = tracemalloc.get_traced_memory()[1], a.nbytes + b.nbytes
            tracemalloc.stop()
            memory = f"{(peak + given) / 1e6:5.0f} MB, {(peak + given) / (given + result.nbytes):.1f} x its arrays"
            print(f"{a.dtype} {size}³".ljust(14), f"{ours:7.3f} s {ours / peer:6.1f} x NumPy ({peer:.3f} s) {memory}")


if __name__ == "__main__":
    main()
