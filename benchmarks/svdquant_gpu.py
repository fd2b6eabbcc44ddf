"""A whole svdquant.Linear on a GPU, beside PyTorch's float16 layer in the same run. Times are in microseconds."""

import copy
import statistics
import sys

import torch
import triton
from svdquant_layers import SHAPES, ours

COPIES = 16  # Of each layer, which take turns, so that the weights come from memory and not from the cache.
ROUNDS = 21


def microseconds(work):
    """The median for one call, where `work` makes COPIES of them."""
    times = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / COPIES)
    return statistics.median(times)


def replayed_and_eager(layer, x):
    """A replayed graph shows the GPU's time, and eager calls add Python's."""
    layers, graph = [copy.deepcopy(layer) for _ in range(COPIES)], torch.cuda.CUDAGraph()

    def work():
        for each in layers:
            each(x)

    work()
    with torch.cuda.graph(graph):
        work()
    return microseconds(graph.replay), microseconds(work)


@torch.no_grad()
def main():
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    print(f"{'M x K x N':20}{'graph':>9}{'fp16':>9}{'faster':>8}{'eager':>9}{'fp16':>9}{'faster':>8}")
    for m, k, n in [*SHAPES, (16, 4096, 4096), (64, 4096, 4096), (1, 8192, 28672)]:
        x = torch.randn(m, k, device="cuda").half()
        layers = ours(k, n).cuda(), torch.nn.Linear(k, n, device="cuda").half()
        pairs = zip(*(replayed_and_eager(layer, x) for layer in layers), strict=True)
        print(f"{f'{m} x {k} x {n}':20}" + "".join(f"{own:9.1f}{peer:9.1f}{peer / own:7.2f}x" for own, peer in pairs))


if __name__ == "__main__":
    main() if torch.cuda.is_available() else sys.exit("there is no GPU")
