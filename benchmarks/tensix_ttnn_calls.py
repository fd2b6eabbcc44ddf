"""Arguments for those of ttnn's operations whose signatures are no guide, and references where ttnn has none to use."""

import math
from typing import Any, NamedTuple

import torch
from torch.nn import functional

# isort: split
import ttnn

FORMS = ("plain", "odd-sized", "sharded", "row-major", "bfp8")
DEVICE = object()
ROWS, TILES = ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT
UNIT, NEAR_ONE = (0.1, 0.9), (0.9, 1.1)
SHARDS = ttnn.create_sharded_memory_config((1, 1, 64, 64), ttnn.CoreGrid(y=2, x=1), ttnn.ShardStrategy.HEIGHT)
WIDTH_SHARDS = ttnn.create_sharded_memory_config((1, 1, 64, 64), ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.WIDTH)
CHUNKS = ttnn.SDPAProgramConfig(compute_with_storage_grid_size=(2, 2), q_chunk_size=32, k_chunk_size=32)


class Given(NamedTuple):
    tensor: Any
    is_float: bool
    memory: Any = None
    on_device: bool = True


class Complex(NamedTuple):
    real: Given
    imag: Given


class Call:
    def __init__(self, *args, **options):
        self.args, self.options = args, options

    def kinds(self):
        return tuple(x.is_float if isinstance(x, Given) else type(x) for x in self.args)


class Inputs:
    """Makes tensors. `has_form` says whether any of them has been given the form."""

    def __init__(self, form):
        self.form, self.has_form = form, form == "plain"

    @property
    def shape(self):
        self.has_form |= self.form == "odd-sized"
        return (1, 2, 45, 70) if self.form in ("odd-sized", "row-major") else (1, 1, 64, 64)

    def x(self, *shape, within=(-1.5, 2.5), **options):
        return self.of(torch.rand(shape or self.shape) * (within[1] - within[0]) + within[0], **options)

    def like(self, *shape, **options):
        """A tensor that keeps the plain form."""
        return self.x(*shape, **{"layout": TILES, "dtype": ttnn.bfloat16, "memory": False, **options})

    def rows(self, *shape, **options):
        return self.like(*shape, layout=ROWS, **options)

    def index(self, limit, *shape, least=0, layout=ROWS, dtype=ttnn.uint32):
        values = torch.randint(least, limit, shape, dtype=torch.int32)
        return self.of(values, layout=layout, dtype=dtype, memory=None if layout is None else False)

    def distinct(self, limit, *shape, layout=ROWS, dtype=ttnn.int32):
        """Along the last axis."""
        values = torch.rand(*shape[:-1], limit).argsort()[..., : shape[-1]].int()
        return self.of(values, layout=layout, dtype=dtype, memory=False)

    def complex(self):
        return Complex(self.x(within=(1, 2)), self.x())

    def of(self, values, *, layout=None, dtype=None, memory=None, on_device=True):
        if layout is None and self.form == "row-major":
            layout, self.has_form = ROWS, True
        if dtype is None and self.form == "bfp8":
            dtype, self.has_form = ttnn.bfloat8_b, True
        if memory is None and self.form == "sharded" and not math.prod(values.shape[:-1]) % 64:
            memory = ttnn.create_sharded_memory_config(values.shape, ttnn.CoreGrid(y=2, x=1), ttnn.ShardStrategy.HEIGHT)
            self.has_form = True
        tensor = ttnn.from_torch(values, dtype=dtype or ttnn.bfloat16, layout=layout or TILES)
        return Given(tensor, values.is_floating_point(), memory or None, on_device)


def product(a, *, with_addend=False, rank=2):
    rows, columns = a.shape[2:]
    batch = (2,) * (rank - 2)
    return [a.x(rows, rows)] * with_addend + [a.x(*batch, rows, columns), a.x(*batch, columns, rows)]


def attention(a, rows=64):
    return [a.x(1, 2, each, 64, within=(-1, 1.5)) for each in (rows, 64, 64)]


def decoding(a, *cache):
    return [a.x(1, 1, 8, 64, within=(-1, 1.5)), a.x(*cache), a.x(*cache)]


def pooling(a, *rest, **options):
    return Call(a.x(1, 1, 64, 32, layout=ROWS), 1, 8, 8, 32, *rest, **options)


def convolution(a, weights, **options):
    sizes = {"in_channels": 32, "out_channels": 32, "batch_size": 1, **options}
    if len(weights) == 2:
        sizes |= {"input_height": 8, "input_width": 8, "kernel_size": weights, "stride": (1, 1), "padding": (1, 1)}
    image = a.x(*((1, 8, 8, 32) if len(weights) == 2 else (1, 64, 32)), layout=ROWS)
    return Call(input_tensor=image, weight_tensor=a.rows(32, 32, *weights, on_device=False), device=DEVICE, **sizes)


def statistics(a, columns):
    """A tensor, and the sums of its squares and of its values as the first half of a norm leaves them."""
    x = torch.rand(a.shape).bfloat16().float() * 4 - 1.5
    sums = torch.zeros(*x.shape[:-1], columns)
    sums[..., ::32] = torch.stack([x.square().sum(-1), x.sum(-1)], -1)[..., : columns // 32]
    return Call(a.of(x), a.of(sums, dtype=ttnn.bfloat16))


def norm_backward(a, shape, groups, *rest, **options):
    x = torch.rand(shape).bfloat16().float() * 4 - 1.5
    parts = x.reshape(*groups, -1)
    moments = a.of(parts.mean(-1)), a.of(parts.var(-1, correction=0).rsqrt())
    return Call(a.x(*shape), a.of(x), *moments, *rest, input_grad=a.x(*shape), **options)


def softmax_backward(a, function):
    return Call(a.of(function(torch.rand(a.shape) * 4, -1)), a.x(), 3)


def norm_of(a):
    x = torch.rand(a.shape).bfloat16().float() + 0.5
    norms = x.norm(dim=3, keepdim=True)
    return Call(a.of(x), a.of(norms), a.x(*norms.shape), 2.0, dim=3, keepdim=True, input_grad=a.x())


def masked(a, *between, **options):
    return Call(a.x(1, 1, 64, 64), *between, a.x(1, 1, 32, 64, memory=False), **options)


def row_mask(a):
    return a.of(torch.rand(1, 1, 1, 64), layout=TILES, dtype=ttnn.bfloat16, memory=False)


def delta_rule(a, length):
    keys = [a.of(functional.normalize(torch.randn(1, length, 1, 32), dim=-1)) for _ in "qk"]
    return Call(*keys, a.x(1, length, 1, 32), a.x(1, length, 1, within=(-0.5, 0)), a.x(1, length, 1, within=UNIT))


def table(a, pages):
    return a.distinct(pages, 1, pages)


def shard_call(a, *between):
    cores = ttnn.CoreCoord(1, 2)
    return Call(
        a.x(1, 1, 64 * (1 + bool(between)), 64),
        cores,
        [32, 64],
        *between,
        SHARDS.memory_layout,
        SHARDS.shard_spec.orientation,
    )


def each_of(names, make):
    return dict.fromkeys(names.split(), make)


CALLS = {
    **each_of("matmul linear moreh_matmul experimental.minimal_matmul", lambda a: Call(*product(a))),
    **each_of(
        "angle conj imag is_imag is_real polar real", lambda a: Call(a.complex(), memory_config=ttnn.DRAM_MEMORY_CONFIG)
    ),
    **each_of("angle_bw imag_bw real_bw", lambda a: Call(a.x(), a.complex(), memory_config=ttnn.DRAM_MEMORY_CONFIG)),
    **each_of("conj_bw polar_bw", lambda a: Call(a.complex(), a.complex(), memory_config=ttnn.DRAM_MEMORY_CONFIG)),
    **each_of("clamp clip", lambda a: Call(a.x(), 0.25, 0.75)),
    **each_of("clamp_bw clip_bw", lambda a: Call(a.x(), a.x(), 0.25, 0.75)),
    **each_of("adaptive_avg_pool2d adaptive_max_pool2d", lambda a: pooling(a, [4, 4])),
    **each_of("ones zeros", lambda a: Call(list(a.shape), layout=TILES, device=DEVICE)),
    **each_of("rand randn", lambda a: Call(ttnn.Shape(a.shape), DEVICE)),
    **each_of(
        "scatter scatter_add",
        lambda a: Call(a.x(), 3, a.distinct(64, *a.shape[:3], 32, layout=TILES), a.x(*a.shape[:3], 32)),
    ),
    **each_of(
        "moreh_adam moreh_adamw",
        lambda a: Call(
            a.x(), a.x(), a.x(), a.x(within=UNIT), lr=0.1, beta1=0.5, beta2=0.75, eps=1e-6, weight_decay=0.25, step=2
        ),
    ),
    **each_of("fill_cache kv_cache.fill_cache_for_user_", lambda a: Call(a.x(2, 2, 64, 64), a.x(1, 2, 32, 64), 1)),
    **each_of(
        "update_cache kv_cache.update_cache_for_token_", lambda a: Call(a.x(32, 1, 64, 32), a.like(1, 1, 32, 32), 37)
    ),
    **each_of("scale_mask_softmax scale_mask_softmax_in_place", lambda a: Call(a.x(1, 1, 64, 64), 0.5, row_mask(a))),
    **each_of(
        "transformer.attention_softmax transformer.attention_softmax_",
        lambda a: Call(a.x(1, 1, 64, 64), head_size=4, attention_mask=row_mask(a)),
    ),
    **each_of("moreh_cumsum moreh_cumsum_backward", lambda a: Call(a.x(2, 3, 32, 64), 1)),
    **each_of("tilize tilize_with_zero_padding", lambda a: Call(a.x(layout=ROWS))),
    **each_of("typecast experimental.typecast", lambda a: Call(a.x(), ttnn.float32)),
    **each_of("view experimental.view", lambda a: Call(a.x(1, 2, 64, 64), [2, 1, 64, 64])),
    **each_of("moreh_mean moreh_sum", lambda a: Call(a.x(), dim=2)),
    **each_of("glu geglu reglu swiglu", lambda a: Call(a.x(1, 1, 64, 64), 3)),
    **each_of("experimental.nlp_concat_heads transformer.concatenate_heads", lambda a: Call(a.x(1, 2, 64, 32))),
    "acosh_bw": lambda a: Call(a.x(), a.x(within=(1.5, 4))),
    "addmm": lambda a: Call(*product(a, with_addend=True), alpha=0.5, beta=2.0),
    "arange": lambda _: Call(3, 203, 2, device=DEVICE),
    "argmax": lambda a: Call(a.x(), 3),
    "avg_pool2d": lambda a: pooling(a, [3, 3], [2, 2], [1, 1]),
    "batch_norm": lambda a: Call(
        a.x(2, 3, *a.shape[2:]), training=True, weight=a.like(1, 3, 1, 1), bias=a.like(1, 3, 1, 1)
    ),
    "bcast": lambda a: Call(a.x(), a.like(1, 1, 1, a.shape[3]), ttnn.BcastOpMath.MUL, ttnn.BcastOpDim.H),
    "bernoulli": lambda a: Call(a.x(within=UNIT)),
    "bitcast": lambda a: Call(a.x(dtype=ttnn.float32), ttnn.uint32),
    "chunk": lambda a: Call(a.x(), 2, 3),
    "concat": lambda a: Call([a.x(), a.x()], 3),
    "concat_bw": lambda a: Call(a.x(2, *a.shape[1:]), a.x(), a.x(), 0),
    "conv1d": lambda a: convolution(a, (3,), input_length=64, kernel_size=3, padding=1),
    "conv2d": lambda a: convolution(a, (3, 3)),
    "conv_transpose2d": lambda a: convolution(a, (3, 3)),
    "cumprod": lambda a: Call(a.x(within=NEAR_ONE), 2),
    "dequantize": lambda a: Call(a.index(100, *a.shape, layout=None, dtype=ttnn.int32), 0.5, 3),
    "ema": lambda a: Call(a.x(1, 2, 32, 64), 0.5),
    "embedding": lambda a: Call(a.index(64, 2, 32), a.x(64, 64)),
    "embedding_bw": lambda a: Call(a.index(64, 1, 1, 1, 32), a.like(64, 64), a.x(1, 1, 32, 64), dtype=ttnn.bfloat16),
    "expand": lambda a: Call(a.x(1, 1, *a.shape[2:]), [2, 3, *a.shape[2:]]),
    "experimental.attn_matmul": lambda a: Call(
        a.x(1, 2, 32, 32), a.x(32, 1, 32, 32), compute_with_storage_grid_size=ttnn.CoreCoord(2, 1)
    ),
    "experimental.broadcast_to": lambda a: Call(a.x(1, 1, 1, a.shape[3]), ttnn.Shape(a.shape)),
    "experimental.dropout": lambda a: Call(a.x(within=NEAR_ONE), probability=0.5, scale=2.0, seed=7),
    "experimental.fast_reduce_nc": lambda a: Call(a.x(3, *a.shape[1:]), dims=[0]),
    "experimental.hc_sum_reduce": lambda a: Call(a.x(1, 1, 32, 1024)),
    "experimental.isin": lambda a: Call(a.index(99, 40, 8, dtype=ttnn.int32), a.index(99, 32, dtype=ttnn.int32)),
    "experimental.nlp_create_qkv_heads": lambda a: Call(a.x(1, 1, 64, 192), num_heads=2, transpose_k_heads=True),
    "experimental.paged_fill_cache": lambda a: Call(a.x(2, 1, 32, 64), a.x(1, 1, 64, 64), table(a, 2), batch_idx=0),
    "experimental.rotary_embedding": lambda a: Call(a.x(1, 1, 32, 64), a.x(1, 1, 64, 64), a.x(1, 1, 64, 64), 37),
    "experimental.rotary_embedding_llama": lambda a: Call(
        a.x(1, 2, 64, 64), a.x(1, 1, 64, 64), a.x(1, 1, 64, 64), a.x(1, 1, 32, 32)
    ),
    "experimental.rotate_half": lambda a: Call(a.x(1, 1, 64, 128)),
    "experimental.slice_write": lambda a: Call(
        a.rows(1, 1, 20, 32), a.rows(1, 2, 45, 64), [0, 1, 3, 16], [1, 2, 23, 48], [1] * 4
    ),
    "fill_ones_rm": lambda a: Call(1, 2, 32, 32, 20, 10, a.rows(1, 1, 32, 32)),
    "fill_rm": lambda a: Call(1, 2, 32, 32, 20, 10, a.rows(1, 1, 32, 32), 3.0, -1.0),
    "fold": lambda a: Call(a.rows(1, 8, 8, 32), 2, 2),
    "full": lambda a: Call(list(a.shape), 2.5, layout=TILES, device=DEVICE),
    "gather": lambda a: Call(a.x(), 3, a.index(64, *a.shape[:3], 32, layout=TILES)),
    "grid_sample": lambda a: Call(a.rows(1, 8, 8, 32), a.rows(1, 4, 4, 2, within=(-1, 1))),
    "group_norm": lambda a: Call(a.x(1, 1, 64, 64), num_groups=2, core_grid=ttnn.CoreGrid(y=1, x=1), inplace=False),
    "index_fill": lambda a: Call(a.x(layout=ROWS), 2, a.distinct(45, 5, dtype=ttnn.uint32), 7.0),
    "indexed_fill": lambda a: Call(
        a.distinct(8, 1, 1, 1, 3, dtype=ttnn.uint32), a.rows(8, 1, 4, 32), a.rows(3, 1, 4, 32)
    ),
    "interleaved_to_sharded": lambda a: Call(a.x(1, 1, 64, 64, memory=False), SHARDS),
    "interleaved_to_sharded_partial": lambda a: shard_call(a, 2, 1),
    "layer_norm_post_all_gather": lambda a: statistics(a, 64),
    "max_pool2d": lambda a: pooling(a, [3, 3], [2, 2], [1, 1], [1, 1]),
    "moe": lambda a: Call(
        a.like(1, 1, 32, 64),
        *(a.of(torch.where(torch.arange(n) < k, 0, -torch.inf).reshape(1, 1, 1, n)) for n, k in ((64, 8), (32, 2))),
        32,
    ),
    "moreh_arange": lambda _: Call(start=3, end=203, step=2, device=DEVICE),
    "moreh_bmm": lambda a: Call(*product(a, rank=3)),
    "moreh_bmm_backward": lambda a: Call(
        *(a.x(2, 64, 64) for _ in "gxy"), input_grad=a.x(2, 64, 64), mat2_grad=a.x(2, 64, 64)
    ),
    "moreh_clip_grad_norm": lambda a: Call([a.x(), a.x()], 2.0),
    "moreh_dot": lambda a: Call(a.x(1, 1, 1, a.shape[3]), a.x(1, 1, 1, a.shape[3])),
    "moreh_dot_backward": lambda a: Call(
        a.x(1, 1, 1, 1), a.x(1, 1, 1, 70), a.x(1, 1, 1, 70), input_grad=a.x(1, 1, 1, 70), other_grad=a.x(1, 1, 1, 70)
    ),
    "moreh_fold": lambda a: Call(
        a.rows(1, 32, 16), output_size=[5, 5], kernel_size=[2, 2], dilation=[1, 1], padding=[0, 0], stride=[1, 1]
    ),
    "moreh_full": lambda a: Call(list(a.shape), 2.5, DEVICE),
    "moreh_getitem": lambda a: Call(a.x(layout=ROWS), [a.index(45, 5, dtype=ttnn.int32)], [2]),
    "moreh_group_norm": lambda a: Call(a.x(2, 4, *a.shape[2:]), 2),
    "moreh_group_norm_backward": lambda a: norm_backward(
        a, (2, 4, *a.shape[2:]), (1, 1, 2, 2), 2, are_required_outputs=[True, False, False]
    ),
    "moreh_layer_norm": lambda a: Call(a.x(), 1),
    "moreh_layer_norm_backward": lambda a: norm_backward(a, a.shape, a.shape[:3], 1),
    "moreh_linear": lambda a: Call(a.x(*a.shape[2:]), a.x(*a.shape[2:]), bias=a.like(1, a.shape[2])),
    "moreh_linear_backward": lambda a: Call(
        *(a.x(64, 64) for _ in "gxw"),
        bias=a.x(1, 64),
        input_grad=a.x(64, 64),
        weight_grad=a.x(64, 64),
        bias_grad=a.x(1, 64),
    ),
    "moreh_logsoftmax_backward": lambda a: softmax_backward(a, torch.log_softmax),
    "moreh_matmul_backward": lambda a: Call(
        *(a.x(64, 64) for _ in "gxy"), input_a_grad=a.x(64, 64), input_b_grad=a.x(64, 64)
    ),
    "moreh_mean_backward": lambda a: Call(a.x(*a.shape[:3], 1), dim=3, keepdim=True, input_grad=a.x()),
    "moreh_nll_loss": lambda a: Call(a.x(*a.shape[2:]), a.index(64, a.shape[2], layout=TILES, dtype=ttnn.int32), "sum"),
    "moreh_nll_loss_backward": lambda a: Call(
        a.index(64, 45, layout=TILES, dtype=ttnn.int32), a.x(1), False, input_grad_tensor=a.x(45, 64)
    ),
    "moreh_nll_loss_unreduced_backward": lambda a: Call(
        a.index(64, 45, layout=TILES, dtype=ttnn.int32), a.x(45), input_grad_tensor=a.x(45, 64)
    ),
    "moreh_norm": lambda a: Call(a.x(), 2.0, dim=3),
    "moreh_norm_backward": norm_of,
    "moreh_sgd": lambda a: Call(a.x(), a.x(), lr=0.5, weight_decay=0.25, momentum_initialized=False),
    "moreh_softmax_backward": lambda a: softmax_backward(a, torch.softmax),
    "moreh_softmin_backward": lambda a: softmax_backward(a, functional.softmin),
    "moreh_sum_backward": lambda a: Call(a.x(*a.shape[:3], 1), input=a.x(), dim=3, keepdim=True),
    "narrow": lambda a: Call(a.x(2, 1, 384, 64), 0, 1, 1),
    "nonzero": lambda a: Call(a.of(torch.randn(1, 1, 1, 64).relu(), layout=ROWS)),
    "outer": lambda a: Call(a.x(a.shape[2]), a.x(a.shape[3])),
    "pad": lambda a: Call(a.x(), [(0, 0), (0, 1), (0, 19), (0, 26)], 1.5),
    "permute": lambda a: Call(a.x(), (0, 3, 1, 2)),
    "plus_one": lambda a: Call(a.index(99, 32, dtype=ttnn.int32)),
    "polyval": lambda a: Call(a.x(), [0.5, -1.0, 2.0]),
    "prod": lambda a: Call(a.x(4, *a.shape[1:]), 0),
    "prod_bw": lambda a: Call(a.x(1, *a.shape[1:]), a.x(4, *a.shape[1:], within=(0.5, 2)), dim=0),
    "quantize": lambda a: Call(a.x(), 0.03125, 3),
    "repeat": lambda a: Call(a.x(), [1, 2, 1, 2]),
    "repeat_bw": lambda a: Call(a.x(3, 1, 64, 64), a.x(1, 1, 64, 64), ttnn.Shape([3, 1, 1, 1])),
    "requantize": lambda a: Call(a.index(100, *a.shape, layout=None, dtype=ttnn.int32), 0.5, 3, 0.25, 7),
    "reshape": lambda a: Call(a.x(), (a.shape[3], -1)),
    "reshape_on_device": lambda a: Call(a.x(1, 1, 64, 64), 1, 1, 32, 128),
    "reshard": lambda a: Call(a.x(1, 1, 64, 64, memory=SHARDS), WIDTH_SHARDS),
    "rms_norm_post_all_gather": lambda a: statistics(a, 32),
    "roll": lambda a: Call(a.x(), 5, 3),
    "rotate": lambda a: Call(a.rows(1, 8, 8, 32), 90.0),
    "sampling": lambda a: Call(
        a.like(1, 1, 32, 64),
        a.of(torch.arange(64).repeat(1, 1, 32, 1).int(), layout=ROWS, dtype=ttnn.int32),
        k=a.index(2, 32, least=1),
        p=a.rows(32, within=(1, 1)),
        temp=a.rows(32, within=(1, 1)),
    ),
    "sharded_to_interleaved": lambda a: Call(a.x(1, 1, 64, 64, memory=SHARDS)),
    "sharded_to_interleaved_partial": lambda a: Call(
        a.x(1, 1, 64, 64, memory=SHARDS), a.x(1, 1, 128, 64, memory=False), 2, 1
    ),
    "slice": lambda a: Call(a.x(), [0, 0, 3, 5], [1, 1, 40, 62]),
    "snake_beta": lambda a: Call(a.x(), a.like(a.shape[3]), a.like(a.shape[3], within=UNIT)),
    "split": lambda a: Call(a.x(), 32, 3),
    "squeeze": lambda a: Call(a.x(), 0),
    "stack": lambda a: Call([a.x(), a.x()], 2),
    "tilize_with_val_padding": lambda a: Call(a.x(layout=ROWS), ttnn.Shape([*a.shape[:2], 64, 96]), 1.5),
    "to_layout": lambda a: Call(a.x(), ROWS if a.form != "row-major" else TILES),
    "to_memory_config": lambda a: Call(a.x(), ttnn.L1_MEMORY_CONFIG),
    "tosa_gather": lambda a: Call(a.x(2, 40, 32), a.index(40, 2, 8, layout=TILES)),
    "tosa_scatter": lambda a: Call(a.x(2, 40, 32), a.distinct(40, 2, 8, dtype=ttnn.uint32), a.x(2, 8, 32)),
    "transformer.chunk_gated_delta_rule": lambda a: delta_rule(a, 64),
    "transformer.chunked_flash_mla_prefill": lambda a: Call(
        a.x(1, 2, 32, 64), a.x(2, 1, 32, 64), 32, table(a, 2), 32, program_config=CHUNKS
    ),
    "transformer.chunked_scaled_dot_product_attention": lambda a: Call(
        a.x(1, 2, 32, 64), a.x(2, 1, 32, 64), a.x(2, 1, 32, 64), table(a, 2), 32, program_config=CHUNKS
    ),
    "transformer.flash_mla_prefill": lambda a: Call(a.x(1, 2, 64, 64), a.x(1, 1, 64, 64), 32, program_config=CHUNKS),
    "transformer.flash_multi_latent_attention_decode": lambda a: Call(
        *decoding(a, 1, 1, 128, 64)[:2], head_dim_v=32, cur_pos=[70], program_config=CHUNKS
    ),
    "transformer.fused_recurrent_gated_delta_rule": lambda a: delta_rule(a, 2),
    "transformer.joint_scaled_dot_product_attention": lambda a: Call(
        *attention(a), *attention(a), joint_strategy="rear", program_config=CHUNKS
    ),
    "transformer.paged_flash_multi_latent_attention_decode": lambda a: Call(
        *decoding(a, 4, 1, 32, 64)[:2],
        head_dim_v=32,
        page_table_tensor=table(a, 4),
        cur_pos_tensor=a.index(71, 1, least=70, dtype=ttnn.int32),
        program_config=CHUNKS,
    ),
    "transformer.paged_scaled_dot_product_attention_decode": lambda a: Call(
        *decoding(a, 4, 1, 32, 64),
        table(a, 4),
        cur_pos_tensor=a.index(71, 1, least=70, dtype=ttnn.int32),
        program_config=CHUNKS,
    ),
    "transformer.scaled_dot_product_attention": lambda a: Call(*attention(a), is_causal=True),
    "transformer.scaled_dot_product_attention_decode": lambda a: Call(
        *decoding(a, 1, 1, 128, 64), cur_pos=[70], program_config=CHUNKS
    ),
    "transformer.split_query_key_value_and_split_heads": lambda a: Call(a.x(1, 64, 192), num_heads=2),
    "unary_chain": lambda a: Call(
        a.x(), [ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU), ttnn.UnaryWithParam(ttnn.UnaryOpType.SQRT, 0)]
    ),
    "untilize_with_unpadding": lambda a: Call(a.x(), ttnn.Shape([0, 0, 39, 49])),
    "upsample": lambda a: Call(a.x(1, 8, 8, 32, layout=ROWS), 2),
}


def image(x, *_):
    return x.reshape(1, 8, 8, 32).permute(0, 3, 1, 2)


def pooled(function):
    return lambda x, *rest: function(image(x), *rest[4:]).permute(0, 2, 3, 1)


def convolved(function):
    return lambda input_tensor, weight_tensor, **_: function(image(input_tensor), weight_tensor, padding=1).permute(
        0, 2, 3, 1
    )


def at_random(values):
    """Marks a result of which only the distribution counts, as ttnn's own references do."""
    ttnn.decorators.set_golden_comparison_config(values, method="skip", scope="all")
    return values


def heads(x, **_):
    q, k, v = x.reshape(1, 64, 3, 2, 32).permute(2, 0, 3, 1, 4)
    return q, k.mT, v


def filled_pages(cache, x, pages, **_):
    cache[pages[0].long()] = x.reshape(cache.shape)
    return cache


REFERENCES = {
    "acosh_bw": lambda grad, x: grad * (x * x - 1).rsqrt(),
    "adaptive_avg_pool2d": pooled(functional.adaptive_avg_pool2d),
    "adaptive_max_pool2d": pooled(functional.adaptive_max_pool2d),
    "avg_pool2d": pooled(functional.avg_pool2d),
    "conv1d": lambda input_tensor, weight_tensor, **_: functional.conv1d(input_tensor.mT, weight_tensor, padding=1).mT,
    "conv2d": convolved(functional.conv2d),
    "conv_transpose2d": convolved(functional.conv_transpose2d),
    "experimental.attn_matmul": lambda x, y, **_: (x.transpose(0, 2) @ y).transpose(0, 2),
    "experimental.dropout": lambda x, **_: at_random(functional.dropout(x)),
    "experimental.fast_reduce_nc": lambda x, dims: x.sum(dims),
    "experimental.hc_sum_reduce": lambda x: x.reshape(32, 32, 32).sum(-1),
    "experimental.isin": lambda x, among: torch.isin(x, among) * (2**32 - 1.0),
    "experimental.minimal_matmul": torch.matmul,
    "experimental.nlp_concat_heads": lambda x: x.transpose(1, 2),
    "experimental.nlp_create_qkv_heads": heads,
    "experimental.paged_fill_cache": filled_pages,
    "experimental.rotary_embedding_llama": lambda x, cos, sin, turn: (
        x * cos + (x.reshape(-1, 32) @ turn).reshape(x.shape) * sin
    ),
    "experimental.rotate_half": lambda x: torch.cat([-x[..., 64:], x[..., :64]], -1),
    "experimental.typecast": lambda x, _: x,
    "experimental.view": torch.reshape,
    "grid_sample": lambda x, grid: functional.grid_sample(image(x), grid, align_corners=False).permute(0, 2, 3, 1),
    "max_pool2d": pooled(functional.max_pool2d),
    "rotate": lambda x, _: x.rot90(1, (1, 2)),
    "sampling": lambda x, *_, **__: x.argmax(-1),
}
