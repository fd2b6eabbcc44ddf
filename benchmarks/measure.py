"""Timing and memory for the benchmarks. Import it before NumPy, which it holds to one thread."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

os.environ["OPENBLAS_NUM_THREADS"] = "1"

ROUNDS = 3


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def fastest(*works):
    """Each one's best time. They take turns, so that a busy moment on the machine favours none."""
    return [min(times) for times in zip(*([seconds(work) for work in works] for _ in range(ROUNDS)), strict=True)]


def peak_megabytes(work, *, shared_once=False):
    """Resident memory summed over this process and its workers. By default, shared pages count once for each."""
    me, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not running.done():
            processes = (me, *me.children(recursive=True))
            peak = max(peak, sum(resident(process, shared_once) for process in processes))
            time.sleep(0.005)
        running.result()
    return peak / 1e6


def resident(process, shared_once):
    try:
        return process.memory_full_info().pss if shared_once else process.memory_info().rss
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return 0


def print_ratio(what, ours, peer_name, peer):
    print(f"{what:34}{ours:8.3f} s {ours / peer:8.3f} x {peer_name} ({peer:.3f} s)")
