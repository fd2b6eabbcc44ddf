import ml_dtypes
import numpy as np
import pytest

import chipless

SOURCE = """
#include "kernel_operator.h"
template <class T, int N> __global__ [aicore] void scale(__gm__ T* x, T factor, uint8_t count) {
    for (int i = 0; i < count && i < N; ++i) x[i] = x[i] * factor;
}
struct Fields { __gm__ float* in; int16_t small; float gain; __gm__ float* out; __gm__ float* optional; uint32_t n; };
extern "C" __global__ [aicore] void through_struct(GM_ADDR fields) {
    auto* p = (__gm__ const Fields*)fields;
    for (uint32_t i = 0; i < p->n; ++i) p->out[i] = p->in[i] * p->gain + p->small + (p->optional != nullptr);
}
struct Tiling { int32_t start; int64_t step; float values[2]; };
__global__ [aicore] void by_value(__gm__ float* out, Tiling tiling, bool negate, double wide) {
    out[0] = (tiling.start + tiling.step + tiling.values[1] + wide) * (negate ? -1 : 1);
}
"""


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("float", np.float32), ("half", np.float16), ("bfloat16_t", ml_dtypes.bfloat16), ("int", np.int32)],
)
def test_a_template_kernel_loads_by_its_instance_name_and_converts_scalars(build, name, dtype):
    x = np.arange(8).astype(dtype)
    build(SOURCE, f"scale<{name}, 4>").launch(x[1:], 3, np.int64(200))
    assert x.tolist() == [0, 3, 6, 9, 12, 5, 6, 7]


def test_a_tuple_is_a_struct_in_gm(build):
    x, out = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    build(SOURCE, "through_struct").launch((x, np.int16(-2), np.float32(1.5), out, None, 3))
    assert out.tolist() == [-2, -0.5, 1, 0]


def test_a_tuple_is_also_a_struct_by_value(build):
    kernel, out = build(SOURCE, "by_value"), np.zeros(1, np.float32)
    kernel.launch(out, (np.int32(1), np.int64(20), np.float32(0), np.float32(300)), True, 0.5)
    assert out[0] == -321.5
    with pytest.raises(chipless.InputError, match="struct of 24 bytes, but the fields given fill 4"):
        kernel.launch(out, (np.int32(1),), True, 0.5)


X = np.ones(8, np.float32)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, 1.0), {}, r"takes 3 arguments \(x, factor, count\), but was given 2"),
        ((X.astype(np.float16), 1.0, 1), {}, "x points to float32, but the array passed holds float16"),
        ((X[::2], 1.0, 1), {}, "x is not contiguous"),
        ((X.reshape(2, 4).T, 1.0, 1), {}, "x is not contiguous"),
        ((X.astype(">f4"), 1.0, 1), {}, "byte order"),
        (([1.0], 1.0, 1), {}, "x is a pointer.*not a list"),
        ((4096, 1.0, 1), {}, "x is a pointer.*not 4096"),
        ((X, X, 1), {}, "factor has type float32. Pass a number"),
        ((X, 1e300, 1), {}, "factor has type float32, which cannot hold"),
        ((X, 1.0, 1.5), {}, "count has type uint8. Pass an integer, not 1.5"),
        ((X, 1.0, 256), {}, "count has type uint8, which cannot hold 256"),
        ((X, 1.0, -1), {}, "cannot hold -1"),
        (((X, 1, 2), 1.0, 1), {}, r"x\[1\] needs a C type"),
        ((X, 1.0, 1), {"blocks": 0}, "blocks must be an integer from 1 to 65535"),
        ((X, 1.0, 1), {"blocks": 65536}, "blocks must be"),
        ((X, 1.0, 1), {"timeout": -1}, "timeout must be a positive"),
        ((X, 1.0, 1), {"check": "loose"}, "check must be"),
        ((X, 1.0, 1), {"watch": ["kernel.cpp"]}, "watch takes places"),
        ((X, 1.0, 1), {"watch": ["kernel.cpp:1"]}, "no code on that line"),
    ],
)
def test_a_bad_launch_says_what_is_wrong(build, arguments, options, message):
    with pytest.raises(chipless.InputError, match=message):
        build(SOURCE, "scale<float, 4>").launch(*arguments, **options)


def test_a_read_only_array_may_be_read_but_not_written(build):
    kernel, x = build(SOURCE, "scale<float, 4>"), np.ones(4, np.float32)
    x.flags.writeable = False
    assert kernel.launch(x, 2.0, 0).ok
    with pytest.raises(chipless.InputError, match="wrote to x, which is a read-only array"):
        kernel.launch(x, 2.0, 4)
    assert (x == 1).all()
