"""Today's classes for kernels: Noc, DataflowBuffer, CircularBuffer, TensorAccessor, Semaphore and named arguments."""

import numpy as np
import pytest

from chipless import tensix

INCLUDES = """
#include "api/core_local_mem.h"
#include "api/dataflow/dataflow_buffer.h"
#include "experimental/kernel_args.h"
"""
READER = """
void kernel_main() {
    const Noc noc;
    DataflowBuffer in(dfb::in);
    const TensorAccessor source(tensor::source);
    const uint32_t size = in.get_entry_size(), first = get_arg(args::first);
    for (uint32_t page = first; page < first + get_arg(args::pages); page += 2) {
        in.reserve_back(2);
        noc.async_read(source, in, size, {.page_id = page}, {.offset_bytes = size});
        noc.async_read(source, in, size, {.page_id = page + 1}, {});
        if (get_arg(args::barrier)) noc.async_read_barrier();
        in.push_back(2);
    }
    noc.async_read_barrier();
}
"""
WRITER = """
void kernel_main() {
    const Noc noc;
    CircularBuffer in(dfb::in);
    const TensorAccessor result(tensor::result);
    for (const auto& page : result.pages(get_arg(args::first), get_arg(args::first) + get_arg(args::pages))) {
        in.wait_front(1);
        noc.async_write(use<CircularBuffer::AddrSelector::READ_PTR>(in), page, in.get_tile_size(), {}, {});
        if (get_arg(args::flush)) noc.async_writes_flushed();
        in.pop_front(1);
    }
    noc.async_write_barrier();
}
"""
# Each case leaves words in the core's shard of `out`. `in` has rows of 16 words.
CASES = {
    "arguments": """
        constexpr uint32_t fixed = get_arg(args::fixed), by_string = get_named_compile_time_arg_val("fixed");
        put(fixed, by_string, get_compile_time_arg_val(1), get_arg(args::own), get_arg(args::shared), get_vararg(0),
            get_common_vararg(0), 4 * get_arg_val<float>(1), *reinterpret_cast<uint32_t*>(get_arg_addr(0)),
            kernel_compile_time_args[0], VALID);""",
    "geometry": """
        const CircularBuffer plain(3);
        put(ring.get_id(), ring.get_entry_size(), ring.get_total_num_entries(), ring.get_total_size_bytes(),
            plain.get_cb_id(), plain.get_tile_size(), plain.get_dataformat() == DataFormat::Float32);""",
    "pointers": """
        const uint32_t start = ring.get_write_ptr();
        for (uint32_t lap = 0; lap < 2; ++lap) {
            ring.reserve_back(2), ring.push_back(2);
            put(ring.get_write_ptr() - start, ring.get_read_ptr() - start, ring.pages_reservable_at_back(3),
                ring.pages_available_at_front(2), ring.pages_available_at_front(3));
            ring.wait_front(2), ring.pop_front(2);
        }""",
    "shards": """
        put(in.dspec().rank(), in.dspec().tensor_shape()[0], in.dspec().shard_shape()[0], in.dspec().num_banks());
        for (uint32_t shard = 0; shard < 3; ++shard) put(in.is_local_shard(shard));
        for (const auto& page : in.shard_pages(2)) put(page.page_id());""",
    "part of a page": "noc.async_read(in, out, 32, {.page_id = 4, .offset_bytes = 16}, {});",
    "whole shard": "noc.async_read(ShardView(in), out, 128, {.shard_id = 1}, {});",
    "core": """
        const uint32_t address = in.get_bank_base_address();
        noc.async_read(UnicastEndpoint{}, out, 64, {.noc_x = x, .noc_y = y, .addr = address}, {});""",
    "read state": """
        noc.set_async_read_state(in, 32, {.page_id = 2});
        noc.async_read_with_state<NocOptions::DEFAULT, 32>(in, out, 0, {.page_id = 3}, {});
        noc.async_read_with_state<NocOptions::DEFAULT, 32>(in, out + 8, 0, {.page_id = 2}, {});""",
    "sequence": """
        const auto tensors = make_tensor_accessors(tensor::both);
        uint32_t done = 0;
        for (const auto& each : make_abstract_tensor_accessor_wrappers(tensors))
            noc.async_read(each, out + 16 * done++, 64, {.page_id = 1}, {});""",
    "zeros": "put(1, 2, 3, 4, 5, 6), noc.async_write_zeros(out, 16), noc.write_zeros_l1_barrier();",
    "transactions": """
        const CoreLocalMem<uint32_t> landed(ring.get_write_ptr());
        noc.async_read<NocOptions::TXN_ID>(in, landed, 64, {.page_id = 1}, {}, {.trid = 1});
        noc.async_read<NocOptions::TXN_ID>(in, landed + 16, 64, {.page_id = 2}, {}, {.trid = 2});
        noc.async_read_barrier<NocOptions::TXN_ID>({.trid = get_arg(args::option)});
        put(landed[17]);""",
    "multicast": """
        Semaphore<> flag(sem::flag);
        if (get_absolute_logical_x() == 0) {
            noc.async_read(in, ring, 64, {.page_id = 3}, {}), noc.async_read_barrier();
            noc.async_write_multicast<NocOptions::MCAST_INCL_SRC>(
                ring, MulticastEndpoint{}, 64, get_arg(args::option), {},
                {.noc_x_start = my_x[0], .noc_y_start = y, .noc_x_end = x, .noc_y_end = y, .addr = out.get_address()});
            flag.set(1), flag.set_multicast(noc, x, y, x, y, 1);
        } else {
            flag.wait(1), out[0] = out[15];
        }""",
    "count": """
        Semaphore<> count(sem::flag);
        count.up(noc, x, y, 3 + get_absolute_logical_x());
        if (get_absolute_logical_x()) count.down(7), count.up(2), put(count.value());""",
}
SWITCH = """
void kernel_main() {
    const Noc noc;
    DataflowBuffer ring(dfb::ring);
    const TensorAccessor in(tensor::in);
    const CoreLocalMem<uint32_t> out = LocalTensorAccessor<uint32_t>(tensor::out).local_mem();
    const uint32_t x = get_arg(args::x), y = get_arg(args::y);
    uint32_t written = 0;
    const auto put = [&](auto... words) { ((out[written++] = words), ...); };
    switch (get_arg(args::which)) {
CASES
    }
    noc.async_full_barrier();
}
"""
LOOKUP = """
#include "api/compute/tile_move_copy.h"
void kernel_main() {
    DataflowBuffer in(dfb::in), indices(dfb::indices), out(dfb::out);
    compute_kernel_hw_startup(dfb::in, dfb::out), copy_init(dfb::in);
    in.push_back(4), indices.push_back(1), in.wait_front(4), indices.wait_front(1), out.reserve_back(3);
    for (uint32_t i = 0; i < 3; ++i) {
        uint32_t index = i ? indices.read_tile_value(0, i) : read_tile_value(dfb::indices, 0, i);
        if (volatile uint32_t* older; i == 2)
            cb_get_tile(dfb::indices, 0, &older), index = older[4 + i], cb_release_tile(dfb::indices);
        tile_regs_acquire(), copy_tile(dfb::in, index, index), tile_regs_commit();
        tile_regs_wait(), pack_tile(index, dfb::out), tile_regs_release();
    }
    out.push_back(3);
}
"""
CORES = [(0, 0), (1, 0)]
TILES = (np.arange(12 * 1024) % 251).reshape(12, 32, 32)
ROWS = np.arange(100, 180).reshape(5, 16)


def rules(report):
    return [finding.rule for finding in report.findings]


@pytest.fixture
def swap_pairs(saved):
    def run(barrier=True, flush=True):
        device, program = tensix.Device(), tensix.Program(CORES)
        source, result = device.to_tiles(TILES, "bfloat16"), device.empty_tiles(TILES.shape, "bfloat16")
        options = {
            "args": lambda core: {"first": 6 * core[0]},
            "common_args": {"barrier": barrier, "flush": flush},
            "compile_args": {"pages": 6},
            "bindings": {"in": program.circular_buffer(5, 2, "bfloat16"), "source": source, "result": result},
        }
        program.reader(saved(INCLUDES + READER), **options), program.writer(saved(INCLUDES + WRITER), **options)
        return device.run(program, check=False), result.numpy()

    return run


@pytest.fixture
def run(saved):
    cases = "\n".join(f"case {index}: {{ {text}\n break; }}" for index, text in enumerate(CASES.values()))

    def run(case, option=0, expect=()):
        device, program = tensix.Device(), tensix.Program(CORES)
        rows = device.to_pages(ROWS, "uint32", shard=tensix.Shard(CORES, (2, 16)))
        out = device.to_pages(np.zeros((2, 32)), "uint32", shard=CORES)
        both = [device.to_pages(ROWS + 100, "uint32"), rows]
        ring, (x, y) = program.circular_buffer(9, 4, page_size=64), device.physical(CORES[1])
        program.circular_buffer(3, 1, "float32")
        program.reader(
            saved(INCLUDES + SWITCH.replace("CASES", cases)),
            args=lambda core: [50 + core[0], np.float32(1.5), {"own": 30 + core[0]}],
            common_args=[60, {"shared": 40, "which": list(CASES).index(case), "option": option, "x": x, "y": y}],
            compile_args=[20, 21, {"fixed": 10}],
            bindings={"ring": ring, "in": rows, "both": both, "out": out, "flag": program.semaphore()},
        )
        assert rules(device.run(program, check=False)) == list(expect)
        return [np.trim_zeros(words, "b").tolist() for words in out.numpy()]

    return run


def test_tiles_flow_from_a_tensor_through_a_buffer_into_another(swap_pairs):
    report, result = swap_pairs()
    assert report.findings == []
    assert np.array_equal(result, TILES[np.arange(12) ^ 1])


@pytest.mark.parametrize(("missing", "rule"), [("barrier", "read-not-awaited"), ("flush", "source-overwritten")])
def test_a_missing_wait_is_found_at_the_line_of_the_kernel(swap_pairs, missing, rule):
    report, _ = swap_pairs(**{missing: False})
    assert rules(report) == [f"tensix/{rule}"]
    assert f"noc.async_{'read' if missing == 'barrier' else 'write'}(" in str(report)


def test_each_kind_of_argument_arrives(run):
    assert run("arguments") == [[10, 10, 21, 30, 40, 50, 60, 6, 50, 20, 1], [10, 10, 21, 31, 40, 51, 60, 6, 51, 20, 1]]


def test_the_standard_library_works_and_its_errors_stop_the_kernel(saved):
    source = "void kernel_main() { DPRINT << std::array{7, 8}.at(get_vararg(0)); }"
    program = tensix.Program(CORES)
    program.reader(saved(source), args=lambda core: [1 + core[0]])
    report = tensix.Device().run(program, check=False)
    assert report.printed == ["core (0, 0) reader: 8"]
    assert [finding.severity for finding in report.findings] == ["error"]


def test_a_buffer_knows_its_sizes(run):
    assert run("geometry")[0] == [9, 64, 4, 256, 3, 4096, 1]


def test_pointers_advance_and_wrap_and_polls_see_the_counts(run):
    assert run("pointers")[0] == [128, 0, 0, 1, 0, 0, 128, 0, 1]


def test_an_accessor_knows_its_shards_and_skips_pages_beyond_the_tensor(run):
    assert run("shards") == [[2, 5, 2, 2, 1, 0, 1, 4], [2, 5, 2, 2, 0, 1, 0, 4]]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("part of a page", ROWS[4, 4:12]),
        ("whole shard", ROWS[2:4]),
        ("core", ROWS[2]),
        ("read state", ROWS[[3, 2], :8]),
    ],
)
def test_a_read_finds_each_kind_of_endpoint(run, case, expected):
    assert run(case) == [expected.ravel().tolist()] * 2


def test_a_list_of_tensors_is_bound_in_order(run):
    assert run("sequence")[0] == [*ROWS[1] + 100, *ROWS[1]]


def test_zeros_replace_only_the_bytes_asked_for(run):
    assert run("zeros")[0] == [0, 0, 0, 0, 5, 6]


def test_a_barrier_waits_only_for_its_own_transaction(run):
    assert run("transactions", option=2)[0] == [ROWS[2, 1]]
    run("transactions", option=1, expect=["tensix/read-not-awaited"])


def test_a_multicast_with_loopback_reaches_and_counts_its_sender(run):
    assert run("multicast", option=2) == [ROWS[3].tolist(), [ROWS[3, 15], *ROWS[3, 1:]]]
    run("multicast", option=1, expect=["tensix/multicast-count"])


def test_a_semaphore_counts_up_from_any_core_and_down_on_its_own(run):
    assert run("count") == [[], [2]]


def test_a_value_read_from_a_tile_reaches_all_three_compute_threads(saved):
    device, program, core = tensix.Device(), tensix.Program(), [(0, 0)]
    buffers = {
        "in": device.to_tiles(TILES[:4], "bfloat16", shard=core),
        "indices": device.to_tiles([[3, 0, 2]], "uint32", shard=core),
        "out": device.empty_tiles((3, 32, 32), "bfloat16", shard=core),
    }
    bindings = {name: program.circular_buffer(i, backed_by=each) for i, (name, each) in enumerate(buffers.items())}
    program.compute(saved(INCLUDES + LOOKUP), bindings=bindings)
    device.run(program, check="strict")
    assert np.array_equal(buffers["out"].numpy(), TILES[[3, 0, 2]])
