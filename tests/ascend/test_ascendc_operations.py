"""AscendC's operations against NumPy. Each is one case of a shared kernel."""

import numpy as np
import pytest

import chipless

COUNT = 8384
"""131 repeats, so that a reduction takes three passes."""
RANDOM = np.random.default_rng(0)
A, B = (RANDOM.permutation(COUNT).astype(np.float32) / 4 - 1000 for _ in range(2))
A100, B100 = A[:100], B[:100]
MASK = (np.arange(128) % 64 < 20).astype(bool)
ROWS = A[:128].reshape(2, 64)


def pair(values, index):
    return [values[index], np.uint32(index).view(np.float32)]


# The statements, which read a and b and write to the zeroed z, and what z then starts with. It stays 0 after that.
CASES = {
    "Sub(z, a, b, 100)": A100 - B100,
    "Max(z, a, b, 20, 2, {})": np.maximum(A, B)[:128] * MASK,
    "uint64_t m[] = {5, 0}; Mul(z, a, b, m, 1, {})": (A * B)[:3] * [1, 0, 1],
    "Add(z, a, b, 64, 2, {1, 1, 1, 8, 8, 0})": (ROWS + B[:64]).ravel(),
    "Abs(z, a, 100); Sqrt(z, z, 100)": np.sqrt(abs(A100)),
    "LeakyRelu(z, a, 0.5f, 100)": np.where(A100 > 0, A100, A100 / 2),
    "Adds(z, a, 1.f, 20, 1, {}); Muls<float, false>(z[64], a[64], 2.f, KEEP, 1, {})": np.r_[A[:64] + 1, A[64:128] * 2]
    * MASK,
    "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(100); Relu<float, false>(z, a, KEEP, 1, {})": A100.clip(0),
    "Cast(h, a, RoundMode::CAST_NONE, 100); Axpy(z, h, half(2), 100)": A100.astype(np.float16) * 2,
    "Cast(i, a, RoundMode::CAST_FLOOR, 100); Cast(z, i, RoundMode::CAST_NONE, 100)": np.floor(A100),
    "Brcb(z, a, 2, {})": A[:16].repeat(8),
    "CreateVecIndex(z, 3.f, 100)": np.arange(3, 103),
    "CreateVecIndex(z, 3.f, 20, 2, 1, 8)": np.arange(3, 131) * MASK,
    "DataCopy(z, a, DataCopyParams{2, 1, 1, 0})": np.r_[A[:8], A[16:24]],
    "PipeBarrier<PIPE_ALL>(); DataCopyPad(z, input, DataCopyExtParams{1, 12, 0, 0, 0}, {true, 1, 4, 9})": [
        9,
        *A[:3],
        9,
        9,
        9,
        9,
    ],
    "WholeReduceMax(z, a, 64, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE)": ROWS.max(axis=1),
    "BlockReduceSum(z, a, 2, 64, 1, 1, 8)": ROWS.reshape(-1, 8).sum(axis=1),
    "ReduceSum(z, a, b, 100)": [A100.sum()],
    "ReduceSum(z, a, b, 20, 2, 8)": [A[:128][MASK].sum()],
    "ReduceMin(z, a, b, COUNT - 5)": [A[:-5].min()],
    "ReduceMax(z, a, b, COUNT - 5, true)": pair(A, A[:-5].argmax()),
    "ReduceMin(z, a, b, 20, 2, 8, true)": pair(A, np.where(MASK, A[:128], np.inf).argmin()),
    "Compare(bits, a, b, CMPMODE::LT, 128); Select(z, bits, b, a, BOTH, 100)": np.maximum(A100, B100),
    "Compares(bits, a, 0.f, CMPMODE::GT, 128); Select(z, bits, a, 7.f, SCALAR, 100)": np.where(A100 > 0, A100, 7),
    "CreateVecIndex(i, 0, 100); Muls(i, i, 8, 100); Gather(z, a, i.ReinterpretCast<uint32_t>(), 4, 100)": A[1:200:2],
    "uint64_t kept; GatherMask(z, a, 2, false, 0, {1, 2, 8, 0}, kept); z.SetValue(64, kept)": [*A[1:128:2], 64],
}
VECTOR = r"""
#include "kernel_operator.h"
using namespace AscendC;
constexpr uint64_t KEEP = MASK_PLACEHOLDER;
constexpr auto BOTH = SELMODE::VSEL_TENSOR_TENSOR_MODE, SCALAR = SELMODE::VSEL_TENSOR_SCALAR_MODE;
__global__ __aicore__ void kernel(int which, __gm__ float* x, __gm__ float* y, __gm__ float* out) {
    GlobalTensor<float> input, other, output;
    input.SetGlobalBuffer(x), other.SetGlobalBuffer(y), output.SetGlobalBuffer(out);
    TPipe pipe;
    LocalMemAllocator<> ub;
    auto a = ub.Alloc<float>(COUNT), b = ub.Alloc<float>(COUNT), z = ub.Alloc<float, 256>();
    const auto h = ub.Alloc<half, 256>();
    const auto i = ub.Alloc<int32_t, 256>();
    const auto bits = ub.Alloc<uint8_t, 32>();
    DataCopy(a, input, COUNT), DataCopy(b, other, COUNT);
    Duplicate(z, 0.f, 256);
    SetFlag<HardEvent::MTE2_V>(0), WaitFlag<HardEvent::MTE2_V>(0);
    CASES
    PipeBarrier<PIPE_ALL>();
    DataCopy(output, z, 256);
}
"""

# Each block's cube multiplies, and after a barrier each vector core doubles half of the next block's product.
MIXED = r"""
#include "kernel_operator.h"
using namespace AscendC;
template <class Queue, class Fill> auto through(TPipe& pipe, Queue& queue, int size, Fill fill) {
    pipe.InitBuffer(queue, 1, size);
    auto tensor = queue.template AllocTensor<half>();
    fill(tensor);
    queue.EnQue(tensor);
    return queue.template DeQue<half>();
}
__global__ __aicore__ void kernel(__gm__ half* x, __gm__ half* y, __gm__ float* product, __gm__ float* out, bool sync) {
    GlobalTensor<half> a, b;
    GlobalTensor<float> c, output;
    a.SetGlobalBuffer(x + get_block_idx() * 16 * 32), b.SetGlobalBuffer(y);
    c.SetGlobalBuffer(product), output.SetGlobalBuffer(out);
    TPipe pipe;
    TQue<TPosition::A1, 1> a1;
    TQue<TPosition::B1, 1> b1;
    TQue<TPosition::A2, 1> a2;
    TQue<TPosition::B2, 1> b2;
    TQue<TPosition::CO1, 1> c1;
    auto left = through(pipe, a1, 1024, [&](auto to) { DataCopy(to, a, {1, 16, 32, 0, 32, 16, 1, 0}); });
    auto right = through(pipe, b1, 1024, [&](auto to) { DataCopy(to, b, {1, 32, 16, 0, 16, 32, 1, 0}); });
    auto rows = through(pipe, a2, 1024, [&](auto to) { LoadData(to, left, {0, 2, 1, 0, 0, false, 0}); });
    auto columns = through(pipe, b2, 1024, [&](auto to) { LoadData(to, right, {0, 2, 1, 0, 0, true, 0}); });
    auto sums = through(pipe, c1, 1024, [&](auto to) {
        Mmad(to.template ReinterpretCast<float>(), rows, columns, {16, 16, 32, 0, false, true});
    });
    Fixpipe(c[get_block_idx() * 256], sums.ReinterpretCast<float>(), {16, 16, 16, 16, true});
    a1.FreeTensor(left), b1.FreeTensor(right), a2.FreeTensor(rows), b2.FreeTensor(columns), c1.FreeTensor(sums);
    if (sync) SyncAll<false>();
    if ASCEND_IS_AIV {
        TQue<TPosition::VECIN, 0> in;
        pipe.InitBuffer(in, 1, 512);
        LocalTensor<float> tile;
        in.AllocTensor(tile);
        DataCopy(tile, c[(GetBlockIdx() + 2) % 4 * 128], 128);
        in.EnQue(tile), in.DeQue(tile);
        Muls(tile, tile, 2.0f, 128);
        SetFlag<HardEvent::V_MTE3>(0), WaitFlag<HardEvent::V_MTE3>(0);
        DataCopy(output[GetBlockIdx() * 128], tile, 128);
        in.FreeTensor(tile);
    }
}
"""


@pytest.fixture(scope="module")
def vector(build, headers):
    cases = "\n".join(f"if (which == {which}) {{ {code}; }}" for which, code in enumerate(CASES))
    defines = {"COUNT": COUNT} | ({} if headers else {"T": "float"})  # Huawei's templates would not survive that.
    return build(VECTOR.replace("CASES", cases), defines=defines, include=headers)


@pytest.mark.parametrize("code", CASES)
def test_a_vector_operation_matches_numpy(vector, code):
    out, expected = chipless.empty(256, np.float32), np.zeros(256, np.float32)
    expected[: len(CASES[code])] = CASES[code]
    vector.launch(list(CASES).index(code), A, B, out, check="strict")
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("barrier", [True, False])
def test_a_product_goes_through_the_cube_queues_and_needs_sync_all_to_reach_other_cores(build, barrier):
    a, b = (RANDOM.integers(-8, 8, shape).astype(np.float16) for shape in ((2, 16, 32), (32, 16)))
    product, out = np.zeros((2, 16, 16), np.float32), chipless.empty((2, 16, 16), np.float32)
    report = build(MIXED, cores="mix").launch(a, b, product, out, barrier, blocks=2, check=False)
    assert {finding.rule for finding in report.findings} == (set() if barrier else {"ascend/core-race"})
    if barrier:
        np.testing.assert_array_equal(out[::-1], 2 * (a.astype(np.float32) @ b).clip(0))
