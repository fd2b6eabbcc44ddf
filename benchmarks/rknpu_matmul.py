"""The RK3588 model's speed on an fp16 matmul and on attention, beside NumPy in fp32."""

from measure import fastest, print_ratio

# isort: split
import numpy as np

from chipless import rknpu

SIZE = 512


def finished(chain):
    chain.submit()
    return chain.output


def matmul(a, b):
    chain = rknpu.Chain()
    chain.matmul(a, b, np.float32)
    return chain


def softmax_attention(q, k, v):
    logits = q @ k.T / np.float32(np.sqrt(q.shape[1]))
    terms = np.exp(logits - logits.max(1, keepdims=True))
    return terms / terms.sum(1, keepdims=True) @ v


def compare(title, build, peer, *halves):
    singles, built = [half.astype(np.float32) for half in halves], build(*halves)
    error = np.abs(finished(built) - peer(*singles)).max()
    reference, submit, whole = fastest(lambda: peer(*singles), built.submit, lambda: finished(build(*halves)))
    print(f"{title}, {len(built.tasks)} tasks, largest error {error:.0e}")
    print_ratio("lint and run", submit, "NumPy", reference)
    print_ratio("pack, build, lint, run and unpack", whole, "NumPy", reference)


def main():
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE)).astype(np.float16)
    compare(f"{SIZE}x{SIZE}x{SIZE} matmul", matmul, np.matmul, a, b)
    compare(
        "256 queries, 512 keys, head 128", rknpu.attention, softmax_attention, a[:256, :128], b[:, :128], b[:, -128:]
    )


if __name__ == "__main__":
    main()
