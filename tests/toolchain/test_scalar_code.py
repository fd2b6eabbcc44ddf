"""The kernel's own loads, stores and arithmetic, which pass through the IR rewriting and our 16-bit float helpers."""

import ml_dtypes
import numpy as np
import pytest

import chipless
from chipless.machine.poison import unwritten_bytes

SOURCE = """
#include <math.h>
template <class From, class To> __global__ void convert(__gm__ From* in, __gm__ To* out, int count) {
    for (int i = 0; i < count; ++i) out[i] = (To)in[i];
}
typedef float Four __attribute__((vector_size(16)));
struct Record { int8_t tag; uint32_t low : 3, high : 9; double weight; __gm__ uint8_t* link; };
__global__ void shapes(__gm__ uint8_t* bytes, __gm__ float* floats) {
    __builtin_memmove(bytes + 1, bytes, 20);
    __builtin_memset(bytes + 21, 0xAB, 11);
    *(__gm__ Four*)floats *= 2;
    *(volatile __ubuf__ float*)64 = sqrtf(floats[2]);
    floats[4] = *(volatile __ubuf__ float*)64;
    __ubuf__ Record* record = (__ubuf__ Record*)0;
    record->low = 5, record->high = 300, record->weight = 0.25, record->link = bytes;
    floats[5] = record->low + record->high + record->weight + record->link[2];
    __builtin_memcpy(floats + 6, (__ubuf__ float*)64, 4);
}
__global__ void passes_on(__gm__ float* in, __gm__ float* out, __gm__ uint8_t* bytes) {
    const float value = in[0];
    const bool is_first = !get_block_idx();
    __gm__ float* own = out + 8 * 1500 * get_block_idx();
    __ubuf__ float* tile = 0;
    for (int turn = 0; turn < 1500; ++turn) {  // Several batches, with other blocks' turns between them.
        vector_dup(tile, is_first ? value : 1.f, 1, 1, 1, 8, 8);
        pipe_barrier(PIPE_ALL);
        copy_ubuf_to_gm(own + 8 * turn, tile, 0, 1, 1, 0, 0);
        pipe_barrier(PIPE_ALL);
    }
    if (is_first) __builtin_memset(bytes, *(__gm__ uint8_t*)in, 11);
}
"""
TYPES = {"half": np.float16, "bfloat16_t": ml_dtypes.bfloat16, "float": np.float32}


def test_block_copies_vectors_bit_fields_and_stored_pointers_reach_device_memory(build):
    data, floats = np.arange(32, dtype=np.uint8), np.array([1, 2, 8, 3, 0, 0, 0], np.float32)
    assert build(SOURCE, "shapes").launch(data, floats).findings == []
    assert data.tolist() == [0, *range(20), *[0xAB] * 11]
    assert floats.tolist() == [2, 4, 16, 6, 4, 306.25, 4]


def test_a_never_written_argument_keeps_its_mark_and_no_other_takes_it(build):
    out, filled = chipless.empty((2, 1500 * 8)), chipless.empty(11, np.uint8)
    report = build(SOURCE, "passes_on").launch(chipless.empty(1), out, filled, blocks=2, check=False)
    assert {finding.rule for finding in report.findings} == {"ascend/uninitialized-output"}
    assert unwritten_bytes(out[0]).all() and not unwritten_bytes(out[1]).any()
    assert unwritten_bytes(filled).all()


@pytest.mark.parametrize(("source", "target"), [("float", "half"), ("float", "bfloat16_t"), ("half", "float")])
def test_scalar_conversions_round_as_numpy_does(build, source, target):
    bits = np.random.default_rng(0).integers(0, 1 << 32, 3000, np.uint32)
    # Exact ties for each narrow type, and values around float16's largest and smallest.
    ties = np.concatenate([bits[:500] & 0xFFFF0000 | 0x8000, bits[:500] & 0x87FFE000 | 0x38001000])
    edges = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 65504, 65519.9, 65520, 2**-24, 2**-25, 1.5 * 2**-24, 3.4e38])
    values = np.concatenate([bits, ties, edges.view(np.uint32)]).view(TYPES[source])
    out = np.zeros(values.size, TYPES[target])
    build(SOURCE, f"convert<{source}, {target}>").launch(values, out, values.size)
    with np.errstate(all="ignore"):
        expected = values.astype(out.dtype).astype(np.float32)
    np.testing.assert_array_equal(out.astype(np.float32), expected)
    assert np.array_equal(np.signbit(out.astype(np.float32)), np.signbit(expected))


def test_copying_a_bfloat16_keeps_every_bit(build):
    bits, out = np.arange(0xFF70, 0x10000, dtype=np.uint16), np.zeros(0x90, ml_dtypes.bfloat16)
    build(SOURCE, "convert<bfloat16_t, bfloat16_t>").launch(bits.view(ml_dtypes.bfloat16), out, out.size)
    assert np.array_equal(out.view(np.uint16), bits)
