"""The Ascend model's speed and memory, each as a ratio to a peer that is measured in the same run."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads this as it loads.

import psutil

from chipless.svdquant import ascend_model, gemm_w4a4
from chipless.svdquant.operands import random_operands

M, N, K, RANK = 2048, 256, 2048, 32
ROUNDS = 3


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fastest(*works):
    """Each one's best time. They take turns, so that a busy moment on the machine favours none."""
    return [min(times) for times in zip(*([seconds(work) for work in works] for _ in range(ROUNDS)), strict=True)]


def peak_megabytes(work):
    """Resident memory summed over this process and its workers. Shared pages count once for each."""
    me, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            processes = (me, *me.children(recursive=True))
            peak = max(peak, sum(resident(process) for process in processes))
            time.sleep(0.005)
        running.result()
    return peak / 1e6


def resident(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def gemm(m, backend):
    return partial(gemm_w4a4, **vars(random_operands(m, N, K, RANK)), backend=backend)


def build_and_empty_launch():
    ascend_model.launch(random_operands(0, N, K, RANK), ascend_model.SOURCE, check="strict")


def main():
    if sys.argv[1:] == ["--start-up"]:
        print(seconds(build_and_empty_launch))
        return
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CHIPLESS_CACHE"] = cache
        cold = seconds(build_and_empty_launch)
        (cached,) = fastest(build_and_empty_launch)
        command = [sys.executable, __file__, "--start-up"]
        in_new_process = min(float(subprocess.check_output(command)) for _ in range(ROUNDS))
        megabytes = peak_megabytes(gemm(M, "ascend-model"))
        reference, model, larger = fastest(gemm(M, "reference"), gemm(M, "ascend-model"), gemm(10 * M, "ascend-model"))
    print(f"W4A4 at {M}x{N}x{K}, rank {RANK}, with every check on")
    for what, ours, peer_name, peer in (
        ("model", model, "NumPy reference", reference),
        ("ten times the M", larger, "model", model),
        ("cached build and empty launch", cached, "cold", cold),
        ("the same, first in its process", in_new_process, "cold", cold),
    ):
        print(f"{what:32}{ours:8.3f} s {ours / peer:8.3f} x {peer_name} ({peer:.3f} s)")
    print(f"{'peak memory':32}{megabytes:8.0f} MB")


if __name__ == "__main__":
    main()
