"""A transformer block in ttnn, against PyTorch. It needs both, and is timed from outside:

    time chipless run -- python benchmarks/tensix_block.py

An empty CHIPLESS_CACHE shows the first run, with every build. It prints how long PyTorch and ttnn took to start.
"""

import time

STARTED = time.perf_counter()

import torch  # noqa: E402
from torch.nn import functional  # noqa: E402

# isort: split
import ttnn  # noqa: E402

TOKENS, WIDTH, HEADS = 64, 128, 2


def random(*shape):
    return torch.randn(*shape).bfloat16().float()


def on_the_model(device, x, weights, gain, shift, bias):
    def tensor(values):
        return ttnn.from_torch(values, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)

    def normed(values):
        return ttnn.layer_norm(values, weight=tensor(gain[None]), bias=tensor(shift[None]))

    x, (qkv, out, up, down), attention = tensor(x), map(tensor, weights), ttnn.transformer
    heads = attention.split_query_key_value_and_split_heads(
        ttnn.linear(normed(x), qkv), num_heads=HEADS, transpose_key=False
    )
    x = x + ttnn.linear(
        attention.concatenate_heads(attention.scaled_dot_product_attention(*heads, is_causal=True)), out
    )
    return ttnn.to_torch(x + ttnn.linear(ttnn.gelu(ttnn.linear(normed(x), up, bias=tensor(bias[None]))), down))


def in_pytorch(x, weights, gain, shift, bias):
    qkv, out, up, down = weights
    heads = (functional.layer_norm(x, [WIDTH], gain, shift) @ qkv).reshape(1, TOKENS, 3, HEADS, -1)
    attended = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4), is_causal=True)
    x = x + attended.transpose(1, 2).reshape(x.shape) @ out
    return x + functional.gelu(functional.layer_norm(x, [WIDTH], gain, shift) @ up + bias) @ down


def main():
    device = ttnn.open_device(device_id=0)
    opened = time.perf_counter()
    torch.manual_seed(0)
    shapes = (WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 2 * WIDTH), (2 * WIDTH, WIDTH)
    weights = [random(*shape) / shape[0] ** 0.5 for shape in shapes]
    inputs = random(1, TOKENS, WIDTH), weights, 1 + random(WIDTH) / 8, random(WIDTH) / 8, random(2 * WIDTH) / 8
    result, expected = on_the_model(device, *inputs).float(), in_pytorch(*inputs)
    error = (result - expected).norm() / expected.norm()
    print(f"start {opened - STARTED:.1f} s, block {time.perf_counter() - opened:.1f} s, relative error {error:.1e}")
    ttnn.close_device(device)


if __name__ == "__main__":
    main()
