import numpy as np
import pytest

import chipless
from chipless import tensix

ARGUMENTS = """
#include "experimental/kernel_args.h"
uint32_t visits = 10;
void kernel_main() {
    const float real = get_arg_val<float>(1);
    auto* listed = reinterpret_cast<tt_l1_ptr uint32_t*>(get_arg_addr(0));
    uint32_t values[] = {
        get_compile_time_arg_val(1), get_named_compile_time_arg_val("depth"), get_arg(args::depth), get_arg(args::row),
        get_arg(args::shared), get_common_arg_val<uint32_t>(0), uint32_t(4 * real), listed[3], ++visits,
        my_x[noc_index], my_y[noc_index], get_absolute_logical_y(), get_relative_logical_y(), SCALE,
        *reinterpret_cast<volatile uint32_t*>(get_semaphore(sem::counter.id)), dfb::words,
    };
    memcpy(reinterpret_cast<void*>(get_write_ptr(dfb::words)), values, sizeof values);
    noc_async_write_page(get_arg(args::row), TensorAccessor(tensor::out), get_write_ptr(dfb::words));
    noc_async_write_barrier();
}
"""
NOTHING = "void kernel_main() {}"


@pytest.mark.parametrize(
    ("chip", "options", "grid", "logical", "physical"),
    [
        ("grayskull", {}, (12, 10), (11, 5), (12, 7)),
        ("grayskull", {"harvested_rows": [2, 10]}, (12, 8), (0, 1), (1, 3)),
        ("wormhole", {"harvested_rows": [7]}, (8, 9), (4, 5), (6, 8)),
        ("blackhole", {"harvested_columns": [1]}, (13, 10), (6, 0), (10, 2)),
    ],
)
def test_logical_cores_skip_what_is_harvested_or_not_tensix(chip, options, grid, logical, physical):
    device = tensix.Device(chip, **options)
    assert (device.grid, device.physical(logical), len(device.cores)) == (grid, physical, grid[0] * grid[1])


def test_every_kind_of_argument_arrives_and_globals_are_fresh_on_each_core(saved):
    device, program = tensix.Device(), tensix.Program([(4, 4), (4, 5)])
    out, words = device.empty_pages((2, 16), "uint32"), program.circular_buffer(7, pages=1)
    program.semaphore(1)
    program.reader(
        saved(ARGUMENTS),
        args=lambda core: [0, [np.float32(2.5), device.physical(core)], {"row": core[1] - 4}],
        common_args=[-1, {"shared": 8}],
        compile_args=[5, 6, {"depth": 7}],
        defines={"SCALE": 3},
        bindings={"out": out, "words": words, "counter": program.semaphore(9)},
    )
    for _ in range(2):
        device.run(program, check="strict")
        assert out.numpy().tolist() == [
            [6, 7, 7, row, 8, 2**32 - 1, 10, y, 11, 6, y, 4 + row, row, 3, 9, 7] for row, y in enumerate((5, 7))
        ]


def run(saved, describe, text=NOTHING, cores=((0, 0),), **options):
    device, program = tensix.Device(), tensix.Program(cores)
    describe(device, program)
    program.reader(saved(text), **options)
    device.run(program)


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (lambda d, p: p.circular_buffer(0, pages=700), r"circular buffer 0 overflows L1 by \d+ bytes"),
        (lambda d, p: (d.empty_tiles((640, 640), shard=[(1, 1)]), p.circular_buffer(3, 300)), "and L1 buffers 819200"),
        (lambda d, p: p.circular_buffer(0, 1, cores=[(8, 0)]), r"core \(8, 0\), which is off the grid.* to \(7, 9\)"),
        (lambda d, p: d.physical((0, 10)), "off the grid"),
        (lambda d, p: d.to_tiles([[1]], shard=[(-1, 0)]), "off the grid"),
        (lambda d, p: p.circular_buffer(32, pages=1), "circular buffers 0 to 31, not 32"),
        (lambda d, p: (p.circular_buffer(0, 1), p.circular_buffer([1, 0], 1)), "circular buffer 0 is declared twice"),
        (lambda d, p: p.circular_buffer({0: "bfloat16", 1: "float32"}, pages=3), "not whole pages of 4096"),
        (lambda d, p: p.circular_buffer(0), "pages must be"),
        (lambda d, p: p.circular_buffer(0, backed_by=d.to_tiles([[1]])), "takes a buffer in L1"),
        (lambda d, p: p.circular_buffer(0, 2, backed_by=d.to_tiles([[1]], shard=[(0, 0)])), "its backing has 2048"),
        (lambda d, p: p.circular_buffer(0, backed_by=d.to_tiles([[1]], shard=[(1, 0)])), "has no shard"),
        (lambda d, p: [p.semaphore() for _ in range(17)], "at most 16 semaphores"),
        (lambda d, p: p.reader(__file__), "already has a reader kernel"),
        (lambda d, p: p.writer("absent.cpp"), "no source file"),
        (lambda d, p: p.writer(__file__, args=[d.to_tiles([[1]])]), "Pass its .address"),
        (lambda d, p: p.writer(__file__, args=[4.0]), r"not a 32-bit integer. Pass int\(\) of it"),
        (lambda d, p: p.writer(__file__, args=[p.semaphore()]), "Pass its .id or its .address"),
        (lambda d, p: p.writer(__file__, args=[1 << 32]), "not a 32-bit integer$"),
        (lambda d, p: p.writer(__file__, args={(0, 0): [1]}), "is a dict by core"),
        (lambda d, p: p.compute(__file__, unpack_to_dest=24), "must be a list"),
        (lambda d, p: tensix.matmul([[1]], [[1]], "wormhole"), "must be a tensix.Device"),
        (lambda d, p: p.writer(__file__, args=[range(10**9)]), "more than 1024 words"),
        (lambda d, p: p.writer(__file__, compile_args={"a b": 1}), "not a C.. identifier"),
        (
            lambda d, p: p.writer(__file__, fidelity="LoFi"),
            "a writer kernel has no option fidelity=. It takes noc, args",
        ),
        (lambda d, p: p.compute(__file__, fidelity="best"), "fidelity must be one of 'LoFi'"),
        (lambda d, p: p.writer(__file__, bindings={"tensor::x": 0}), "cannot bind 'tensor::x'"),
        (lambda d, p: p.writer(__file__, bindings={"x": tensix.Device().to_tiles([[1]])}), "on another device"),
        (
            lambda d, p: p.writer(__file__, cores=[(0, 0), (1, 0)], args=lambda c: {"n": 1} if c[0] else {}),
            "missing the argument 'n'",
        ),
        (lambda d, p: d.to_pages([[1.0]], "bfp8_b"), "exists only as tiles"),
        (lambda d, p: d.to_tiles([[1]], shard=tensix.Shard([(0, 0)], (16, 32))), "multiples of 32"),
        (lambda d, p: d.empty_tiles((10**6, 10**6)), "larger than the 2 GB"),
        (lambda d, p: d.run(p), "has no kernel"),
        (lambda d, p: tensix.Device("quasar"), "chip must be one of"),
        (lambda d, p: tensix.Device(harvested_rows=[6]), "physical rows"),
        (lambda d, p: tensix.Program([]), "one or more"),
    ],
)
def test_a_bad_program_says_what_is_wrong(saved, describe, message):
    with pytest.raises(chipless.InputError, match=message):
        run(saved, describe)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void kernel_main() { constexpr auto n = get_compile_time_arg_val(1); }", "missing from compile_args"),
        ('void kernel_main() { constexpr auto n = get_named_compile_time_arg_val("n"); }', "missing_from_compile_args"),
        ("void kernel_main() { get_arg(args::rows); }", "no member named 'rows' in namespace 'args'"),
        ("void kernel_main() {\n int x = ;\n}", r"kernel.cpp:2:\d+: error"),
        ("void start() {}", "defines no kernel_main"),
    ],
)
def test_a_kernel_that_does_not_build_says_why(saved, text, message):
    with pytest.raises(chipless.CompileError, match=message):
        run(saved, lambda device, program: None, text, compile_args=[1])
