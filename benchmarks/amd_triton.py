"""Triton kernels on the modelled gfx942, with every check on, beside Triton's own interpreter, which has none.

Each time is the best of a few launches, after one that compiles.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from measure import fastest, print_ratio  # isort: skip
import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, COLUMNS: tl.constexpr):
    at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))


@triton.jit
def matmul(a, b, out, N: tl.constexpr, TILE: tl.constexpr):
    steps = tl.arange(0, TILE)
    rows, columns = (tl.program_id(0) * TILE + steps)[:, None], (tl.program_id(1) * TILE + steps)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, N, TILE):
        sums += tl.dot(tl.load(a + rows * N + k + steps[None, :]), tl.load(b + (k + steps[:, None]) * N + columns))
    tl.store(out + rows * N + columns, sums)


def times(device):
    x, (a, b) = torch.randn(1024, 1024, device=device), torch.randn(2, 512, 512, device=device).half()
    rows, product = torch.empty_like(x), torch.empty(512, 512, device=device)
    works = {
        "softmax of 1024 x 1024": lambda: softmax[(1024,)](x, rows, 1024),
        "float16 matmul of 512^3": lambda: matmul[(8, 8)](a, b, product, 512, 64),
    }
    for work in works.values():
        work()
    torch.testing.assert_close(rows, x.softmax(1))
    torch.testing.assert_close(product, a.float() @ b.float(), atol=1e-3, rtol=1e-4)
    return dict(zip(works, fastest(*works.values()), strict=True))


def in_a_child(device, *prefix, **variables):
    command = [*prefix, sys.executable, __file__, device]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


if sys.argv[1:]:
    print(json.dumps(times(sys.argv[1])))
else:
    ours = in_a_child("cuda", Path(sys.executable).with_name("chipless"), "run", "--chip", "gfx942", "--")
    for name, peer in in_a_child("cpu", TRITON_INTERPRET="1").items():
        print_ratio(name, ours[name], "Triton's interpreter", peer)
