"""AscendC's operations on tensors that share memory."""

import numpy as np
import pytest

import chipless

SIZE = 20000
RANDOM = np.random.default_rng(0)
# The tensors are given by their offsets. A mask of 0 stands for the form with a count.
REDUCE = r"""
#include "kernel_operator.h"
using namespace AscendC;
template <class T> __global__ __aicore__ void reduce(__gm__ T* all, int size, int to, int through, int which,
                                                     bool index, int n, uint64_t mask, int stride) {
    GlobalTensor<T> memory;
    memory.SetGlobalBuffer(all);
    LocalTensor<T> src(TPosition::VECCALC, 0, size), dst = src[to], work = src[through];
    uint64_t bits[] = {mask, 0};
    DataCopy(src, memory, size);
    PipeBarrier<PIPE_ALL>();
    if (which == 0) mask ? ReduceMax(dst, src, work, bits, n, stride, index) : ReduceMax(dst, src, work, n, index);
    if (which == 1) mask ? ReduceMin(dst, src, work, bits, n, stride, index) : ReduceMin(dst, src, work, n, index);
    if (which == 2) mask ? ReduceSum(dst, src, work, bits, n, stride) : ReduceSum(dst, src, work, n);
    PipeBarrier<PIPE_ALL>();
    DataCopy(memory, src, size);
}
"""
APART, FAR = SIZE + 32, SIZE + 64
PLACES = [(APART, FAR), (APART, 0), (0, FAR), (FAR, FAR), (0, 0)]
"""Of the destination and the work tensor."""


@pytest.fixture(scope="module", params=["float", "half"])
def reduce(request, build):
    kernel, dtype = build(REDUCE, f"reduce<{request.param}>"), np.dtype({"float": "f4", "half": "f2"}[request.param])

    def run(values, places, which, index, count, mask=0, stride=8):
        """The value, the index and all of the memory."""
        memory = np.full(SIZE + 1024, 77, dtype)
        memory[: len(values)] = values
        kernel.launch(memory, memory.size, *places, which, index, count, mask, stride, check="strict")
        return memory[places[0]], memory[places[0] + 1].view(f"u{dtype.itemsize}"), memory

    run.width = 256 // dtype.itemsize
    return run


@pytest.mark.parametrize("places", PLACES)
def test_an_extreme_and_its_first_index_wherever_the_tensors_lie(reduce, places):
    width = reduce.width
    for count in (1, 5, width, width + 1, 2 * width, 4 * width + 5, width**2 // 2 + width + 3, 16449, SIZE):
        which, index = int(RANDOM.integers(2)), bool(RANDOM.random() < 0.75)
        values = RANDOM.integers(-9, 9, count)
        values[RANDOM.choice([*RANDOM.integers(0, count, 3), 0, count - 1], 2)] = -10 if which else 10
        value, place, _ = reduce(values, places, which, index, count)
        first = values.argmin() if which else values.argmax()
        assert (value, place if index else first) == (values[first], first), count


@pytest.mark.parametrize("places", PLACES)
@pytest.mark.parametrize(("repeats", "stride"), [(1, 8), (3, 2), (300, 4)])
def test_so_with_a_mask_and_repeats_and_for_a_sum(reduce, places, repeats, stride):
    values = RANDOM.integers(-3, 4, SIZE)
    chosen = np.add.outer(np.arange(repeats) * stride * reduce.width // 8, [1, 2, 5]).ravel()
    values[chosen[-2]] = 9
    assert reduce(values, places, 0, True, repeats, 0b100110, stride)[:2] == (9, chosen[-2])
    assert reduce(values, places, 2, False, repeats, 0b100110, stride)[0] == values[chosen].sum()


def test_the_index_is_of_an_active_lane_even_if_all_are_minus_infinity(reduce):
    assert reduce(np.full(SIZE, -np.inf), PLACES[0], 0, True, 3, 0b1100)[:2] == (-np.inf, 2)


@pytest.mark.parametrize(("index", "blocks"), [(False, 1), (True, 2)])
def test_the_work_tensor_needs_only_its_documented_size(reduce, index, blocks):
    block = reduce.width // 8
    count = block // 2 * reduce.width + 3  # The pairs of its whole repeats fill one block.
    memory = reduce(RANDOM.integers(-9, 9, count), PLACES[0], 0, index, count)[2]
    assert (memory[FAR + blocks * block :] == 77).all() and memory[APART + 1 + index] == 77


def test_a_work_tensor_on_what_is_still_to_be_read_is_an_error(reduce):
    with pytest.raises(chipless.KernelFault, match="source-overwritten"):
        reduce(np.zeros(SIZE), (APART, 2 * reduce.width), 0, True, 4 * reduce.width)


# Each has x for its source, and is given a destination that is apart, and one that is ahead of its reads.
OVERLAPS = {
    "WholeReduceSum(x[at], x, 64, 2, 1, 1, 8)": 64,
    "BlockReduceMax(x[at], x, 2, 64, 1, 1, 8)": 64,
    "Brcb(x[at], x, 2, {})": 0,
    "Compare(x[at].ReinterpretCast<uint8_t>(), x, x, CMPMODE::EQ, 128)": 64,
    "Compares(x[at].ReinterpretCast<uint8_t>(), x, 0.0f, CMPMODE::EQ, 128)": 64,
    "Select(x[at], u, x, x, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128)": 64,
    "Select(x[at], x.ReinterpretCast<uint8_t>(), x[512], 1.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 128)": 0,
    "Gather(x[at], x, u, 0, 128)": 0,
    "Gather(x[at], x[512], x.ReinterpretCast<uint32_t>(), 0, 128)": 64,
    "Gatherb(x[at], x, u, 2, {})": 0,
    "uint64_t kept; GatherMask(x[at], x, 1, false, 0, {1, 2, 8, 0}, kept)": 64,
    "Sort32(x[at], x, u, 2)": 0,
    "uint16_t sizes[] = {8, 8, 0, 0}; MrgSort(x[at], {x, x[16], x, x}, {sizes, false, 3, 1})": 0,
    "DataCopy(x[at], x, 128)": 8,
    "SetMaskCount(); SetVectorMask<float>(0, 128); Copy<float, false>(x[at], x, 0, 1, {1, 1, 8, 8})": 8,
    "uint64_t to[16], from[16]; for (int n = 0; n < 16; ++n) from[n] = 32 * n, to[n] = 4 * at + 32 * n;"
    "TransDataTo5HD<half>(to, from, {false, false, 2, 16, 16})": 128,
}
IN_PLACE = {
    "WholeReduceSum(x, x, 64, 2, 1, 1, 8)": lambda x: x[:128].reshape(2, 64).sum(axis=1),
    "WholeReduceMax(x, x, 64, 2, 0, 1, 8, ReduceOrder::ORDER_ONLY_VALUE)": lambda x: [x[64:128].max()],
    "Brcb(x, x, 1, {})": lambda x: x[:8].repeat(8),
    "Select(x, u, x[512], x, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128)": lambda x: x[:128],
    "uint64_t kept; GatherMask(x, x, 2, true, 256, {1, 1, 8, 0}, kept)": lambda x: x[1:256:2],
    "DataCopy(x, x[8], 128)": lambda x: x[8:136],
    "Transpose(x.ReinterpretCast<half>(), x.ReinterpretCast<half>())": lambda x: (
        x[:128].view(np.uint16).reshape(16, 16).T.copy().view(np.float32).ravel()
    ),
    "Cast(x.ReinterpretCast<half>(), x, RoundMode::CAST_NONE, 512)": lambda x: x[:512].astype("f2").view("f4"),
    "CreateVecIndex(x, 3.0f, 8, 4, 1, 0)": lambda x: np.arange(8) + 3 + 3 * 64,
    # Each repeat adds to the one before it, and so rounds again.
    "uint64_t all[] = {~0ull, ~0ull}; auto h = x.ReinterpretCast<half>();"
    "CreateVecIndex(h, half(0.3f), all, 20, 1, 8)": lambda x: (
        np.cumsum([np.float16(0.3) + np.arange(128, dtype="f2"), *np.full((19, 128), 128)], 0, "f2").view("f4").ravel()
    ),
}
OTHERS = r"""
#include "kernel_operator.h"
using namespace AscendC;
__global__ __aicore__ void kernel(__gm__ float* all, int which, int at) {
    GlobalTensor<float> memory;
    memory.SetGlobalBuffer(all);
    LocalTensor<float> x(TPosition::VECCALC, 0, 2048);
    LocalTensor<uint32_t> u(TPosition::VECCALC, 8192, 128);
    DataCopy(x, memory, 2048), Duplicate(u, 0u, 128);
    PipeBarrier<PIPE_ALL>();
    CASES
    PipeBarrier<PIPE_ALL>();
    DataCopy(memory, x, 2048);
}
"""
WIDEN = "Cast(x, x.ReinterpretCast<half>(), RoundMode::CAST_NONE, at)"
CODES = [*OVERLAPS, *IN_PLACE, WIDEN]


@pytest.fixture(scope="module")
def others(build):
    kernel = build(
        OTHERS.replace("CASES", "\n".join(f"if (which == {n}) {{ {code}; }}" for n, code in enumerate(CODES)))
    )
    return lambda code, x, at=0: [each.rule for each in kernel.launch(x, CODES.index(code), at, check=False).findings]


@pytest.mark.parametrize(("code", "ahead"), OVERLAPS.items())
def test_overwriting_what_a_later_repeat_reads_is_an_error(others, code, ahead):
    assert others(code, np.zeros(2048, np.float32), ahead) == ["ascend/source-overwritten"]
    assert others(code, np.zeros(2048, np.float32), 1024) == []


@pytest.mark.parametrize("code", IN_PLACE)
def test_working_in_place_behind_the_reads_is_fine(others, code):
    x = RANDOM.integers(-99, 99, 2048).astype(np.float32)
    expected = np.float32(IN_PLACE[code](x.copy()))
    assert others(code, x) == []
    assert x[: expected.size].tobytes() == expected.tobytes()


def test_widening_many_repeats_in_place_goes_repeat_by_repeat(others):
    x = np.arange(4096, dtype=np.float16).view(np.float32)
    expected = x.copy()
    for at in range(0, 512, 64):
        expected[at : at + 64] = expected.view(np.float16)[at : at + 64].copy()
    assert others(WIDEN, x, 512) == ["ascend/operand-overlap"]
    np.testing.assert_array_equal(x, expected)
