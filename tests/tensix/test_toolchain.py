"""What tt-metal's own toolchain accepts."""

import numpy as np
import pytest

from chipless import tensix

LIKELY_MACROS = (
    "FIXED HEX BF16 WIDTH SIZE COUNT M N K T BLOCK TILE LANES LOAD STORE ADD MUL REDUCE NOTHING POSTED DEBUG"
)
UNUSED = """
#include "api/compute/situ_glu.h"
#include "api/compute/eltwise_unary/snake_beta.h"
#include "api/compute/topk.h"
#include "api/compute/welford.h"
#include "api/compute/cumsum.h"
#include "api/debug/dprint.h"
#include "debug/debug.h"
static_assert(%s == %d);
void kernel_main() {
    if (get_arg_val<uint32_t>(0)) cumsum_tile_init();
}
"""


@pytest.mark.parametrize(("calls", "expected"), [(0, []), (1, ["tensix/unsupported"])])
def test_headers_resolve_under_any_macros_and_only_a_call_that_runs_is_refused(saved, calls, expected):
    names, program = LIKELY_MACROS.split(), tensix.Program()
    program.compute(saved(UNUSED % (" + ".join(names), len(names))), args=[calls], defines=dict.fromkeys(names, 1))
    assert [finding.rule for finding in tensix.Device().run(program, check=False).findings] == expected


GATHER = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const TensorAccessor source(TensorAccessorArgs<0, 0>(), get_arg_val<uint32_t>(0));
    for (uint32_t page = 0; page < 12; ++page) noc_async_read_page(page, source, get_write_ptr(0) + page * 2048);
    noc_async_read_barrier();
}
"""
RANK, BANKS, SHAPE, SHARD_SHAPE, PLACES = 4, 8, 16, 32, 64


@pytest.mark.parametrize("late", [SHAPE, RANK | BANKS | SHAPE | SHARD_SHAPE | PLACES], ids=["shape", "everything"])
def test_an_accessor_takes_its_shapes_at_run_time(saved, late):
    x, device, program = np.arange(96 * 128).reshape(96, 128) % 251, tensix.Device(), tensix.Program()
    source = device.to_tiles(x, shard=tensix.Shard([(0, 1), (2, 0), (1, 1)], (64, 64)))
    out = device.empty_tiles(x.shape, shard=[(0, 0)])
    flags, pitch, rank, banks, *rest = source.accessor_args
    parts = {RANK: [rank], BANKS: [banks], SHAPE: rest[:2], SHARD_SHAPE: rest[2:4], PLACES: rest[4:]}
    fixed, common = ([words for bit, words in parts.items() if bool(late & bit) == when] for when in (False, True))
    program.circular_buffer(0, backed_by=out)
    program.reader(saved(GATHER), compile_args=[flags | late, pitch, fixed], common_args=common, args=[source.address])
    device.run(program)
    assert np.array_equal(out.numpy(), x)


DIVIDE = r"""
#include "debug/dprint.h"
#include "offset.h"
void kernel_main() {
    uint32_t a = get_compile_time_arg_val(0) + OFFSET, b = get_named_compile_time_arg_val("divisor");
    DPRINT("{} {} {} {} {}\n", a / b, a % b, int32_t(a) / int32_t(b), int32_t(a) % int32_t(b), uint64_t(a) / b);
}
"""


def test_each_build_of_a_kernel_has_its_own_arguments_and_headers_and_divides_as_risc_v_does(tmp_path):
    def printed(a, b):
        program = tensix.Program()
        program.reader(tmp_path / "kernel.cpp", compile_args=[a, {"divisor": b}])
        return [int(word) for word in tensix.Device().run(program).printed[0].partition(": ")[2].split()]

    (tmp_path / "kernel.cpp").write_text(DIVIDE)
    (tmp_path / "offset.h").write_text("#define OFFSET 0\n")
    assert printed(7, 0) == [2**32 - 1, 7, -1, 7, 2**64 - 1]
    assert printed(2**31, 2**32 - 1) == [0, 2**31, -(2**31), 0, 0]
    (tmp_path / "offset.h").write_text("#define OFFSET 10\n")
    assert printed(7, 3) == [5, 2, 5, 2, 5]


SEARCHES = """
#include <algorithm>
#include <cstring>
#include <cwchar>
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const auto words = reinterpret_cast<const uint32_t*>(get_write_ptr(0));
    const auto bytes = reinterpret_cast<const uint8_t*>(words);
    const uint32_t count = get_arg_val<uint32_t>(0), own[] = {0x0201, 7, 0xFF000009};
    ASSERT(std::find(words, words + count, 7u) == words + 1 && std::find(words, words + count, 8u) == words + count);
    ASSERT(std::find(bytes, bytes + 12, uint8_t(0xFF)) == bytes + 11 && !memchr(bytes, 0xFF, 11));
    ASSERT(std::equal(words, words + 3, own) && !std::equal(words + 1, words + 3, own));
    ASSERT(memcmp(bytes + 11, bytes, 1) > 0 && memcmp(bytes, bytes + 4, 4) < 0);
    ASSERT(wmemcmp(reinterpret_cast<const wchar_t*>(words + 2), reinterpret_cast<const wchar_t*>(own), 1) < 0);
    ASSERT(strlen(reinterpret_cast<const char*>(bytes)) == 2 && strlen(reinterpret_cast<const char*>(own + 1)) == 1);
}
"""


@pytest.mark.parametrize(("count", "expected"), [(4, []), (5, ["tensix/uninitialized-decision"])])
def test_the_standard_library_searches_and_compares_l1(saved, count, expected):
    device, program = tensix.Device(), tensix.Program()
    device.empty_pages((1, 8), "uint32", shard=[(0, 0)])  # L1 fills from the top, so this follows the words.
    words = device.to_pages(np.array([[0x0201, 7, 0xFF000009, 0]], np.uint32), shard=[(0, 0)])
    program.circular_buffer(0, backed_by=words)
    program.reader(saved(SEARCHES), args=[count])
    assert [finding.rule for finding in device.run(program, check=False).findings] == expected
