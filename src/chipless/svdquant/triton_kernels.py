# mypy: ignore-errors
# Triton reads annotations as its own types, so its kernels cannot be typed for mypy.
"""The two operators in Triton, one source for every GPU. All arrays are contiguous."""

import triton
import triton.language as tl

K_BLOCK = tl.constexpr(64)
BLOCK_BYTES = tl.constexpr(32)
RANK_STEP = tl.constexpr(16)
# This has a last place of 1, so adding it rounds to even, and leaves the integer in the low bits.
ROUNDER = tl.constexpr(1.5 * 2**23)


@triton.jit
def _narrow(values, half: tl.constexpr):
    """To nearest even. The interpreter's own conversion to bfloat16 is not, so that one is spelled out."""
    if half == tl.bfloat16:
        bits = values.to(tl.uint32, bitcast=True)
        bits = tl.where(values != values, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)
        result = bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    else:
        result = values.to(half)
    return result


@triton.jit
def _nibbles(packed, UNSIGNED: tl.constexpr):
    """The even and the odd values, as int8."""
    if UNSIGNED:
        even, odd = (packed & 15).to(tl.int8), (packed >> 4).to(tl.int8)
    else:
        signed = packed.to(tl.int8, bitcast=True)
        even, odd = (signed << 4) >> 4, signed >> 4
    return even, odd


@triton.jit
def gemm(
    act, wgt, ascales, wscales, lora_act, lora_up, bias, wcscales, out, m, n, k, rank,
    UNSIGNED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """`bias` and `wcscales` may be None. Neighbouring programs share their weights, which keeps those in cache."""
    down = tl.cdiv(m, ROWS)
    rows = (tl.program_id(0) % down * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    columns = (tl.program_id(0) // down * COLUMNS + tl.arange(0, COLUMNS)).to(tl.int64)
    # Past the edge the last row is read again, so that the loop needs no masks.
    row, column = tl.minimum(rows, m - 1), tl.minimum(columns, n - 1)

    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, rank, RANK_STEP):
        r = start + tl.arange(0, RANK_STEP)
        left = tl.load(lora_act + row[:, None] * rank + r[None, :], r[None, :] < rank, other=0.0)
        right = tl.load(lora_up + column[None, :] * rank + r[:, None], r[:, None] < rank, other=0.0)
        total = tl.dot(left, right.to(tl.float32), total, input_precision="ieee")

    act += row[:, None] * (k // 2) + tl.arange(0, BLOCK_BYTES)[None, :]
    wgt += column[None, :] * (k // 2) + tl.arange(0, BLOCK_BYTES)[:, None]
    ascales += row
    wscales += column
    for _ in range(k // K_BLOCK):
        act_even, act_odd = _nibbles(tl.load(act), UNSIGNED)
        wgt_even, wgt_odd = _nibbles(tl.load(wgt), False)
        sums = tl.dot(act_odd, wgt_odd, tl.dot(act_even, wgt_even, out_dtype=tl.int32), out_dtype=tl.int32)
        scaled = sums.to(tl.float32) * tl.load(wscales).to(tl.float32)[None, :]
        total += scaled * tl.load(ascales).to(tl.float32)[:, None]
        act += BLOCK_BYTES
        wgt += BLOCK_BYTES
        ascales += m
        wscales += n

    if wcscales is not None:
        total *= tl.load(wcscales + column).to(tl.float32)[None, :]
    if bias is not None:
        total += tl.load(bias + column).to(tl.float32)[None, :]
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(out + rows[:, None] * n + columns[None, :], _narrow(total, out.dtype.element_ty), inside)


@triton.jit
def quantize(
    x, lora_down, smooth, act, ascales, lora_act, m, k, rank, shift,
    UNSIGNED: tl.constexpr, LARGEST_SCALE: tl.constexpr, ROWS: tl.constexpr, RANKS: tl.constexpr,
):  # fmt: skip
    """`smooth` may be None. Program (i, j) projects RANKS columns from j * RANKS, and (i, 0) also quantizes."""
    lowest: tl.constexpr = 0.0 if UNSIGNED else -8.0
    highest: tl.constexpr = 15.0 if UNSIGNED else 7.0
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)
    r = tl.program_id(1) * RANKS + tl.arange(0, RANKS)
    inside = rows < m
    writes = rows < tl.where(tl.program_id(1) == 0, m, 0)

    projected = tl.zeros((ROWS, RANKS), tl.float32)
    ascales += rows
    for start in range(0, k, K_BLOCK):
        columns = start + tl.arange(0, K_BLOCK)
        values = tl.load(x + rows[:, None] * k + columns[None, :], inside[:, None], other=0.0).to(tl.float32)
        weights = tl.load(lora_down + columns[:, None] * rank + r[None, :], r[None, :] < rank, other=0.0)
        projected = tl.dot(values, weights.to(tl.float32), projected, input_precision="ieee")

        values += shift
        if smooth is not None:
            values = tl.div_rn(values, tl.load(smooth + columns).to(tl.float32)[None, :])
        # Compared as integers, a NaN wins, and so reaches the output through the scale.
        largest = tl.max(values.to(tl.int32, bitcast=True) & 0x7FFFFFFF, axis=1).to(tl.float32, bitcast=True)
        exact = tl.div_rn(largest, highest)
        scale = _narrow(tl.where(exact > LARGEST_SCALE, LARGEST_SCALE, exact), lora_down.dtype.element_ty)
        tl.store(ascales, scale, writes)
        ascales += m

        step = scale.to(tl.float32)[:, None]
        level = tl.minimum(tl.maximum(tl.div_rn(values, step), lowest), highest)
        nibbles = tl.where(step > 0, (level + ROUNDER).to(tl.int32, bitcast=True) & 15, 0)
        even, odd = tl.split(tl.reshape(nibbles, (ROWS, BLOCK_BYTES, 2)))
        target = act + rows[:, None] * (k // 2) + start // 2 + tl.arange(0, BLOCK_BYTES)[None, :]
        tl.store(target, (even | (odd << 4)).to(tl.uint8), writes[:, None])

    tl.store(lora_act + rows[:, None] * rank + r[None, :], projected, inside[:, None] & (r[None, :] < rank))
