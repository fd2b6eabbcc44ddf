"""Attention as one submit. With a device as its argument, such as /dev/dri/card1, it goes through the driver."""

import sys

import numpy as np

from chipless import rknpu


def reference(q, k, v):
    logits = q.astype(np.float64) @ k.T.astype(np.float64) / np.sqrt(q.shape[1])
    terms = np.exp(logits - logits.max(1, keepdims=True))
    return terms / terms.sum(1, keepdims=True) @ v


def main(device=None):
    q, k, v = np.random.default_rng(0).standard_normal((3, 128, 64)).astype(np.float16)
    chain = rknpu.attention(q, k, v)
    chain.submit(device)
    error = np.abs(chain.output - reference(q, k, v)).max()
    print(f"{len(chain.tasks)} tasks in one submit, largest error {error:.1e}")
    return 0 if error < 1e-2 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
