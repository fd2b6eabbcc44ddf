"""Runs in the Python that has ttnn, and prints each named call's error against NumPy."""

import sys

import numpy as np
import ttnn

DOUBLE = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    constexpr auto shape = TensorAccessorArgs<0>();
    const auto from = TensorAccessor(shape, get_common_arg_val<uint32_t>(0), 4096);
    const auto to = TensorAccessor(shape, get_common_arg_val<uint32_t>(1), 4096);
    auto* values = reinterpret_cast<float*>(get_write_ptr(0));
    noc_async_read_page(0, from, get_write_ptr(0));
    if (get_common_arg_val<uint32_t>(2)) noc_async_read_barrier();
    for (int i = 0; i < 1024; ++i) values[i] *= 2;
    noc_async_write_page(get_common_arg_val<uint32_t>(3), to, get_write_ptr(0));
    noc_async_full_barrier();
}
"""
RANDOM = np.random.default_rng(0)
device = ttnn.open_device(device_id=0)


def numbers(*shape):
    return (RANDOM.integers(-64, 64, shape) / 32).astype(np.float32)


def upload(x, dtype=ttnn.bfloat16):
    return ttnn.from_buffer(x.ravel().tolist(), list(x.shape), dtype, device, ttnn.TILE_LAYOUT)


def multiply():
    a, b = numbers(2, 1, 45, 70)
    return ttnn.multiply(upload(a), upload(b)), a * b


def matmul():
    a, b = numbers(2, 64, 64)
    return ttnn.matmul(upload(a), upload(b)), a @ b


def coarse_exp():
    """Tenstorrent's own code runs, so the result is as near as its fast mode gets and no nearer."""
    x = numbers(32, 32)
    return ttnn.exp(upload(x, ttnn.float32), fast_and_approximate_mode=True), np.exp(x)


def dropout():
    """Its kernel names rdiv_tile, whose header in the wheel lacks an include."""
    x = numbers(32, 32)
    return ttnn.experimental.dropout(upload(x), probability=0.0, scale=2.0, seed=1), 2 * x


def nonzero():
    """The indices past the count are never written."""
    x = np.arange(32, dtype=np.float32).reshape(1, 1, 1, 32) % 2
    _, indices = ttnn.nonzero(ttnn.from_buffer(x.ravel().tolist(), list(x.shape), ttnn.bfloat16, device))
    return indices, np.argwhere(x).ravel()


def own_kernel(awaits=1, page=0):
    x, core = numbers(32, 32), ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 0))])
    tensors = [upload(x, ttnn.float32), upload(0 * x, ttnn.float32)]
    kernel = ttnn.KernelDescriptor(
        kernel_source=DOUBLE,
        source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
        core_ranges=core,
        compile_time_args=ttnn.TensorAccessorArgs(tensors[0]).get_compile_time_args(),
        common_runtime_args=[*(each.buffer_address() for each in tensors), awaits, page],
        config=ttnn.ReaderConfigDescriptor(),
    )
    ring = ttnn.CBDescriptor(4096, core, [ttnn.CBFormatDescriptor(0, ttnn.float32, 4096)])
    return ttnn.generic_op(tensors, ttnn.ProgramDescriptor([kernel], [], [ring])), 2 * x  # @call


def no_barrier():
    return own_kernel(awaits=0)


def past_the_end():
    """That page's bank has the coordinates of a logical core, and its address is one that L1 has too."""
    return own_kernel(page=4)


for name in sys.argv[1:]:
    result, expected = globals()[name]()
    values = np.ravel(result.to_list())[: expected.size]
    print("error of", name, np.linalg.norm(values - expected.ravel()) / np.linalg.norm(expected))
ttnn.close_device(device)
