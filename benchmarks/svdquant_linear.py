"""A whole svdquant.Linear, with its activation quantization and rank 32, beside its peers in the same run.

Each figure is how many times faster we are. `svdquant_linear.py SECONDS` sets the time spent on each row.
"""

import sys
import time
import warnings
from functools import partial

from measure import seconds  # isort: skip  It must come before NumPy.

import numpy as np
import onnx
import onnxruntime
import torch
from svdquant_layers import SHAPES, ours

from chipless.svdquant.cpu.library import instruction_set
from chipless.svdquant.operands import K_BLOCK


def dynamic_int8(layer):
    with warnings.catch_warnings(action="ignore"):  # It is deprecated, and still PyTorch's quickest on x86.
        return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(layer), dtype=torch.qint8)


def matmul_nbits(k, n, threads):
    random, helper = np.random.default_rng(0), onnx.helper
    constants = {
        "w": random.integers(0, 256, (n, k // K_BLOCK, K_BLOCK // 2), np.uint8),
        "scales": random.uniform(0.01, 0.02, n * k // K_BLOCK).astype(np.float32),
    }
    settings = {"K": k, "N": n, "bits": 4, "block_size": K_BLOCK, "accuracy_level": 4}
    node = helper.make_node("MatMulNBits", ["x", *constants], ["y"], domain="com.microsoft", **settings)
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["m", size]) for name, size in (("x", k), ("y", n))
    )
    graph = helper.make_graph(
        [node], "linear", [x], [y], [onnx.numpy_helper.from_array(v, name) for name, v in constants.items()]
    )
    sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = helper.make_model(graph, opset_imports=sets, ir_version=10).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x.numpy()})


def best_times(works, budget, threads):
    """They take turns. Each turn is a burst, so that a short call is timed with its weights in cache."""
    best, end, rounds = [float("inf")] * len(works), time.monotonic() + budget, 0
    while (rounds := rounds + 1) <= 3 or time.monotonic() < end:
        for index, work in enumerate(works):
            time.sleep(0.1 if threads > 1 else 0)  # Until the last one's threads stop spinning.
            turn_ends = time.monotonic() + 0.05
            while time.monotonic() < turn_ends:
                best[index] = min(best[index], seconds(work))
    return best


@torch.inference_mode()
def main(budget):
    print(f"{instruction_set()}, PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    print(f"{'M x K x N':20}{'threads':>8}{'ms':>10}{'GOPS':>7}{'fp32':>8}{'int8':>8}{'NBits':>8}")
    for m, k, n in SHAPES:
        x, plain = torch.randn(m, k), torch.nn.Linear(k, n)
        layers = [ours(k, n), plain, dynamic_int8(plain)]
        for threads in (1, 2):
            torch.set_num_threads(threads)
            works = [partial(layer, x) for layer in (*layers, matmul_nbits(k, n, threads))]
            own, *peers = best_times(works, budget, threads)
            ratios = "".join(f"{peer / own:7.2f}x" for peer in peers)
            print(
                f"{f'{m} x {k} x {n}':20}{threads:8}{own * 1e3:10.3f}{2 * m * k * n / own / 1e9:7.0f}{ratios}",
                flush=True,
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30)
