"""What makes a launch fast. conftest.py compares plans with Python on every launch of these tests."""

import numpy as np
import pytest
from tensix.counting import counting

from chipless import tensix
from chipless.machine import launcher
from chipless.machine.data import Data
from chipless.tensix import block_matmul
from chipless.tensix.host import launch
from chipless.tensix.model import matrix_unit
from chipless.tensix.model.configuration import ComputeSettings
from chipless.toolchain import isolation

IN_WORKER = launcher.in_worker
"""Runs a launch once, with the default planning."""


def test_of_a_matmul_no_more_than_each_thread_s_first_transfers_run_in_python(monkeypatch):
    """There are three steps along K. The second launch has the first's plans, and buffers at other addresses."""
    monkeypatch.setattr(launch, "run", counting)
    isolation.dismiss_workers()
    device, a, b = tensix.Device(), np.ones((97, 1100)), np.eye(1100, 161)
    counts = []
    for scale in (1, 2):
        buffers = device.to_tiles(scale * a), device.to_tiles(b), device.empty_tiles((97, 161))
        counts.append(device.run(block_matmul.program(device, *buffers, grid=(3, 2))).approximate)
        assert np.array_equal(buffers[-1].numpy(), scale * a @ b)
    senders = 2 + 3
    assert counts == [
        {"noc_async_read": senders, "noc_async_write_multicast": senders, "noc_async_write": 3},
        {"noc_async_read": 3, "noc_async_write_multicast": senders, "noc_async_write": 1},
    ]


COPIES = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    for (uint32_t page = 0; page < 40; ++page) {
        noc_async_read_page(page, TensorAccessor(tensor::source), get_write_ptr(0));
        if (page != get_arg_val<uint32_t>(0)) noc_async_read_barrier();
        noc_async_write_page(page, TensorAccessor(tensor::result), get_write_ptr(0));
        noc_async_write_barrier();
    }
}
"""


@pytest.mark.parametrize(
    ("pages", "skipped", "expected"),
    [(40, 40, []), (24, 40, ["tensix/dram-out-of-bounds"]), (40, 30, ["tensix/read-not-awaited"])],
)
def test_plans_from_an_earlier_launch_hide_no_fault_of_a_later_one(saved, monkeypatch, pages, skipped, expected):
    monkeypatch.setattr(launcher, "in_worker", IN_WORKER)
    device, kernel = tensix.Device(), saved(COPIES)

    def copy(values, pages, skipped):
        program, source = tensix.Program(), device.to_tiles(values)
        result = device.empty_tiles((32, 32 * pages))
        program.circular_buffer(0, pages=1)
        program.reader(kernel, args=[skipped], bindings={"source": source, "result": result})
        return [finding.rule for finding in device.run(program, check=False).findings], result

    values = np.random.default_rng(0).integers(-99, 99, (32, 32 * 40)).astype(np.float32)
    assert copy(-values, 40, 40)[0] == []
    rules, result = copy(values, pages, skipped)
    assert rules[:1] == expected
    assert expected or np.array_equal(result.numpy(), values)


def test_products_that_other_cores_finish_give_the_same_bytes_and_errata(monkeypatch):
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    a[300], b[:, 400] = 0, 0
    a[300, [0, 8, 32]], b[[0, 8, 32], 400] = [-1, -(2**-23), 1], 1
    outcomes = []
    for cores in ("1", "3"):
        monkeypatch.setenv("CHIPLESS_CORES", cores)
        device = tensix.Device()
        buffers = device.to_tiles(a), device.to_tiles(b), device.empty_tiles(a.shape)
        report = device.run(block_matmul.program(device, *buffers, grid=(2, 2)), check=False)
        outcomes.append((report.findings, buffers[-1].numpy().tobytes()))
        assert [finding.rule for finding in report.findings] == ["tensix/accumulator-erratum"]
        assert buffers[-1].numpy()[300, 400] == -(2**-23)
    assert outcomes[0] == outcomes[1]


SPREADS = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const uint32_t own = get_arg_val<uint32_t>(0), base = get_write_ptr(0), flag = get_semaphore(0);
    const auto everyone = [](uint32_t address) {
        return get_noc_multicast_addr(get_arg_val<uint32_t>(1), get_arg_val<uint32_t>(2), get_arg_val<uint32_t>(3),
                                      get_arg_val<uint32_t>(2), address);
    };
    for (uint32_t turn = 0; !own && turn < 3; ++turn) {
        noc_async_write_multicast(base + 48 * turn, everyone(base + OFFSETS[turn]), SIZE, 2);
        noc_async_write_barrier();
    }
    auto* arrived = reinterpret_cast<volatile uint32_t*>(flag);
    if (own) noc_semaphore_wait(arrived, 1);
    else noc_semaphore_set(arrived, 1), noc_semaphore_set_multicast(flag, everyone(flag), 2), noc_async_write_barrier();
    reinterpret_cast<uint32_t*>(base)[5000 + 1000 * own] = own;
}
"""


def test_long_multicasts_at_any_offset_leave_each_core_a_copy_of_its_own(saved):
    """The receivers share the host's pages until they write to them."""
    offsets, size, cores = (4080, 16, 9008), 50_000, [(0, 0), (1, 0), (2, 0)]
    device, program = tensix.Device(), tensix.Program(cores)
    expected = np.random.default_rng(0).integers(0, 1 << 32, (3, 16_000), np.uint32)
    program.circular_buffer(0, backed_by=(buffer := device.to_pages(expected, shard=cores)))
    program.semaphore()
    corners = *device.physical((1, 0)), device.physical((2, 0))[0]
    defines = {"OFFSETS": "((const uint32_t[]){{{}, {}, {}}})".format(*offsets), "SIZE": size}
    program.reader(saved(SPREADS), noc=0, args=lambda core: [core[0], *corners], defines=defines)
    assert device.run(program).findings == []
    for turn, offset in enumerate(offsets):
        expected[1:, offset // 4 :][:, : size // 4] = expected[0, 12 * turn :][: size // 4]
    expected[range(3), [5000, 6000, 7000]] = range(3)
    assert np.array_equal(buffer.numpy(), expected)


def numbers(random, tiles, bits, spreads=(0, 2, 3, 12)):
    shape, spread, signs = (tiles, 32, 32), random.choice(spreads), [[-1, 0, 1], [-1, 1], [1]][random.integers(3)]
    magnitudes = (1 + random.integers(0, 1 << bits, shape) / (1 << bits)) * 2.0 ** random.integers(-spread, 1, shape)
    return (magnitudes * random.choice(signs, shape)).astype(np.float32)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("phases", [1, 2, 3, 4])
def test_moderate_numbers_on_two_cores_give_the_bits_of_the_general_arithmetic(wide, phases):
    """A power of two changes only exponents, but takes the numbers out of the fast path's range."""
    random, scale, errata = np.random.default_rng(phases), np.float32(2**50), 0
    unit = matrix_unit.MatrixUnit(matrix_unit.library(), ComputeSettings(phases, wide))
    matrix_unit.start(matrix_unit.library(), 2)

    def product(held, left, right):
        values = unit.add_products(Data(held.copy()), Data(left), Data(right), phases).values
        return values, sum(erratum.value for erratum in matrix_unit.finish())

    for turn in range(300):
        left, right = (numbers(random, tiles, random.choice([1, 7, 10])) for tiles in (1, 2))
        right[1] *= turn % 10 != 0
        held = numbers(random, 2, 23 if wide else 7, (2, 30)) * np.float32(2 ** random.choice([0, 4, 12, 24]))
        if wide and turn % 4 == 0:  # The sums then cancel, to within a few of their last bits.
            cancelling, _ = product(0 * held, -left, right)
            held = cancelling + np.spacing(cancelling) * random.integers(-2, 3, held.shape, np.int8) * (cancelling != 0)
        (fast, erratum), (general, expected) = product(held, left, right), product(held * scale, left * scale, right)
        assert ((fast * scale).tobytes(), erratum * 2**50) == (general.tobytes(), expected)
        errata += bool(erratum)
    assert bool(errata) == wide


def test_an_edit_to_a_header_reaches_the_next_run(tmp_path):
    (kernel := tmp_path / "kernel.cpp").write_text('#include "n.h"\nvoid kernel_main() { ASSERT(N == 1); }')
    program = tensix.Program()
    program.reader(kernel)
    for value in (1, 2):
        (tmp_path / "n.h").write_text(f"#define N {value}")
        assert tensix.Device().run(program, check=False).ok == (value == 1)


OWN_NAME = """
constexpr auto MINE = PoolType::SUM;
#define REDUCE_OP MINE
#define REDUCE_DIM ReduceDim::REDUCE_ROW
#include "api/compute/reduce.h"
void kernel_main() {}
"""


def test_a_macro_may_put_the_kernel_s_own_name_into_a_precompiled_header(saved):
    program = tensix.Program()
    program.compute(saved(OWN_NAME))
    assert tensix.Device().run(program).findings == []


COUNTS_UP = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    auto* flag = reinterpret_cast<volatile uint32_t*>(get_semaphore(0));
    auto* data = reinterpret_cast<uint32_t*>(get_write_ptr(0));
    const uint32_t last = 5000, written_at = get_arg_val<uint32_t>(0);
    if (!written_at) return noc_semaphore_wait_min(flag, last), ASSERT(*data == 7);
    if (get_arg_val<uint32_t>(1)) noc_semaphore_wait(flag, 0);
    for (uint32_t count = 1; count <= last + 1; ++count) {
        if (count == written_at) *data = 7;
        if (count <= last) *flag = count;
    }
}
"""


@pytest.mark.parametrize("looks_first", [0, 1])
@pytest.mark.parametrize(("written_at", "expected"), [(5000, []), (5001, ["tensix/race"])])
def test_a_flag_that_is_stored_more_often_than_is_kept_orders_just_what_came_before(
    saved, looks_first, written_at, expected
):
    program = tensix.Program()
    program.semaphore(), program.circular_buffer(0, pages=1)
    program.reader(saved(COUNTS_UP), args=[written_at, looks_first]), program.writer(saved(COUNTS_UP), args=[0])
    rules = [finding.rule for finding in tensix.Device().run(program, check=False).findings]
    assert rules[:1] == expected
