"""The Ascend model's speed and memory, each as a ratio to a peer that is measured in the same run."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from measure import ROUNDS, fastest, peak_megabytes, print_ratio, seconds

sys.modules["torch"] = None  # Or svdquant would import it, and its memory would count as the model's.

from chipless.svdquant import ascend_model, gemm_w4a4  # noqa: E402
from chipless.svdquant.operands import random_operands  # noqa: E402

M, N, K, RANK = 2048, 256, 2048, 32


def gemm(m, backend):
    return partial(gemm_w4a4, **vars(random_operands(m, N, K, RANK)), backend=backend)


def build_and_empty_launch():
    ascend_model.launch(random_operands(0, N, K, RANK), ascend_model.SOURCE, check="strict")


def main():
    os.environ["CHIPLESS_CORES"] = "1"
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
        operands = random_operands(M, N, K, RANK)
        (estimated,) = fastest(lambda: ascend_model.launch(operands, ascend_model.SOURCE, check="strict")[1].timing)
    print(f"W4A4 at {M}x{N}x{K}, rank {RANK}, with every check on")
    print_ratio("model, target 6x", model, "NumPy reference", reference)
    print_ratio("with its time estimate", estimated, "NumPy reference", reference)
    print_ratio("ten times the M", larger, "model", model)
    print_ratio("cached build and empty launch", cached, "cold", cold)
    print_ratio("the same, first in its process", in_new_process, "cold", cold)
    print(f"peak memory: {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
