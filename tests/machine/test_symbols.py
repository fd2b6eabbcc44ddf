"""A program that is recorded from NumPy code gives that code's bytes."""

import ctypes
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from chipless.machine import library
from chipless.machine.layouts import Strided
from chipless.machine.plans import Unplannable
from chipless.machine.programs import FIRST_ACCESS, Loops, Program
from chipless.machine.symbols import Symbol
from chipless.toolchain import native

FLOATS = (np.float16, bfloat16, np.float32)
INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64)


@pytest.fixture(scope="module", params=["this processor", "any processor"])
def loops(request, run_folder):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "any processor":
            patch.setattr(native, "vector_flags", lambda: ("-ffp-contract=off",))
        return Loops(library.loops_library().read_bytes())


def run(loops, function, memory, reads, write):
    """Each access is an address in the memory and a layout."""
    program = Program(loops)
    operands = [Symbol.read(program, program.access("memory", at), layout) for at, layout in reads]
    Symbol.write(program, program.access("memory", write[0]), write[1], function(*operands))
    words, bases = program.encode(), [0] * FIRST_ACCESS + [memory.ctypes.data + at for at, _ in (*reads, write)]
    loops.library.program_run(ctypes.c_void_p(words.buffer_info()[0]), (ctypes.c_uint64 * len(bases))(*bases))


@np.errstate(all="ignore")
def assert_same(loops, function, *arrays):
    expected = np.ascontiguousarray(function(*arrays))
    everything = [*map(np.ascontiguousarray, arrays), np.zeros_like(expected)]
    memory = np.frombuffer(b"".join(each.tobytes() for each in everything), np.uint8).copy()
    starts = [0, *itertools.accumulate(each.nbytes for each in everything)]
    *reads, write = (
        (at, Strided(each.dtype, each.shape, each.strides)) for at, each in zip(starts, everything, strict=False)
    )
    run(loops, function, memory, reads, write)
    assert memory[write[0] :].tobytes() == expected.tobytes()


def any_bits(dtype, shape, seed=0):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def test_casts_between_floats_keep_every_bit_of_every_nan(loops):
    for narrow in FLOATS[:2]:
        assert_same(loops, lambda x: x.astype(np.float32), np.arange(1 << 16, dtype=np.uint16).view(narrow))
        ties = (np.arange(1 << 20, dtype=np.uint32) << 12).view(np.float32)
        assert_same(loops, lambda x, narrow=narrow: x.astype(narrow), np.append(ties, any_bits(np.float32, 100_003)))


def test_casts_from_integers_and_back(loops):
    for source, target in itertools.product(INTEGERS, (*INTEGERS, *FLOATS, np.float64)):
        assert_same(loops, lambda x, target=target: x.astype(target), any_bits(source, 1003))
    for source, target in itertools.product((*FLOATS, np.float64), INTEGERS):
        assert_same(loops, lambda x, target=target: x.astype(target), np.linspace(0, 127, 1003).astype(source))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_arithmetic(loops, dtype):
    a, b = (np.nan_to_num(any_bits(dtype, (37, 70), seed), posinf=np.inf) for seed in range(2))
    x, y = np.random.default_rng(0).standard_normal((2, 37, 70)).astype(dtype)
    for function in (
        lambda a, b: a * b + a / b - 1,
        lambda a, b: np.exp(a) + np.sqrt(np.abs(b[:1])),
        lambda a, b: np.where(a > 0, a, np.maximum(a, b) * 0.5)[:, 3:8].T,
        lambda a, b: (
            np.clip(np.nan_to_num(np.log(a), neginf=-9), -2, 2) + np.pad(b[1:, ::2].repeat(2, axis=1), ((1, 0), (0, 0)))
        ),
    ):
        assert_same(loops, function, a, b)
        assert_same(loops, function, x, y)
    assert_same(loops, lambda a, b: a.astype(np.float32) @ b.astype(np.float32).T, x, y)
    assert_same(loops, lambda a: a.max(axis=0), any_bits(np.uint32, (37, 70)))
    for shape in ((3, 16, 16), (2, 8, 40), (1, 24, 12)):
        assert_same(loops, lambda a: a.swapaxes(1, 2), any_bits(dtype, shape))


@st.composite
def accesses(draw):
    """Of 48 words each, in any shape, and close enough to overlap."""
    shape = draw(st.sampled_from([(48,), (1, 48), (6, 8), (8, 6), (2, 3, 8), (4, 12), (48, 1)]))
    strides = tuple(4 * draw(st.sampled_from([0, 1, 1, 2, 3, 6, 8, 12, 24, -1])) for _ in shape)
    return 4 * draw(st.integers(48, 70)), Strided(np.int32, shape, strides)


@given(
    accesses(),
    accesses(),
    accesses(),
    st.sampled_from([np.add, lambda a, b: a, lambda a, b: a.astype("f4").view("i4")]),
)
def test_operands_may_overlap_in_any_way(loops, first, second, write, operation):
    def function(*operands):
        return operation(*(each.reshape(write[1].shape) for each in operands))

    memory = any_bits(np.uint8, 1 << 13).copy()
    expected = memory.copy()
    write[1].store(expected, write[0], function(*(layout.load(memory, at) for at, layout in (first, second))))
    if len(set(write[1].offsets().tolist())) < 48:
        with pytest.raises(Unplannable):
            run(loops, function, memory, [first, second], write)
    else:
        run(loops, function, memory, [first, second], write)
        assert np.array_equal(memory, expected)


@pytest.mark.parametrize("function", [np.asarray, bool, np.sort, lambda x: np.add(x, x, out=x), np.add.reduce])
def test_whatever_needs_the_values_has_no_plan(loops, function):
    program = Program(loops)
    with pytest.raises(Unplannable):
        function(Symbol.read(program, program.access("memory", 0), Strided(np.int32, (4,), (4,))))
