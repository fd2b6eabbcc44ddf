"""How the RK3588 model's time and memory grow with a matmul's size, up to 4096³, beside NumPy in fp32."""

import os
import subprocess
import sys
import time
import tracemalloc

import measure  # noqa: F401  It holds NumPy to one thread.

# isort: split
CORES = sorted(os.sched_getaffinity(0))
THREADS = sys.argv[2] if sys.argv[1:] else "1"
"""Given a type and a number of cores, it only times the largest size's submit."""
os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "CHIPLESS_CORES"), THREADS)

import numpy as np  # noqa: E402

from chipless import rknpu  # noqa: E402

SIZES, ROUNDS = (512, 1000, 1025, 2048, 4096), 3


def product(a, b):
    chain = rknpu.Chain()
    chain.matmul(a, b)
    chain.submit()
    return chain.output


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def factors(size, dtype):
    return np.random.default_rng(0).integers(-3, 4, (2, size, size), np.int8).astype(dtype)


def main():
    for dtype in ("float16", "int8"):
        product(*factors(SIZES[0], dtype))  # It builds what it needs.
        for size in SIZES:
            a, b = factors(size, dtype)
            expected, peer = timed(np.matmul, a.astype(np.float32), b.astype(np.float32))
            result, ours = timed(product, a, b)
            assert (result == expected.astype(result.dtype)).all()
            tracemalloc.start()  # It sees NumPy's arrays, and slows Python down, so it has a run of its own.
            product(a, b)
            peak, given = tracemalloc.get_traced_memory()[1], a.nbytes + b.nbytes
            tracemalloc.stop()
            memory = f"{(peak + given) / 1e6:5.0f} MB, {(peak + given) / (given + result.nbytes):.1f} x its arrays"
            print(f"{a.dtype} {size}³".ljust(14), f"{ours:7.3f} s {ours / peer:6.1f} x NumPy ({peer:.3f} s) {memory}")
        if len(CORES) > 1:
            runs = [float(subprocess.check_output([sys.executable, __file__, dtype, cores])) for cores in "12" * ROUNDS]
            one, two = min(runs[::2]), min(runs[1::2])
            print(f"  its submit   {one:7.3f} s, and {one / two:.2f} x as fast on two cores, target 1.6 x")


if sys.argv[1:]:
    product(*factors(SIZES[0], sys.argv[1]))
    (largest := rknpu.Chain()).matmul(*factors(SIZES[-1], sys.argv[1]))
    print(timed(largest.submit)[1])
else:
    main()
