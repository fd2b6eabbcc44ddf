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
from chipless.tensix.model.tiles import to_faces
from chipless.toolchain import isolation
from chipless.toolchain.values import BFLOAT16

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
        {"noc_async_read": 3, "noc_async_write_multicast": 3, "noc_async_write": 1},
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
uint32_t own(uint32_t index) { return get_arg_val<uint32_t>(index); }
uint32_t common(uint32_t index) { return get_common_arg_val<uint32_t>(index); }
void kernel_main() {
    const uint32_t base = get_write_ptr(0), flag = get_semaphore(0), done = get_semaphore(1);
    const auto everyone = [](uint32_t at) { return get_noc_multicast_addr(own(2), own(4), own(3), own(4), at); };
    auto* sent = reinterpret_cast<volatile uint32_t*>(flag);
    for (uint32_t turn = 0, at = 0; turn < TURNS; ++turn, at += 6) {
        if (own(0)) {
            noc_semaphore_wait(sent, turn + 1);
            noc_async_read(get_noc_addr(base + common(at + 3)), base + common(at + 4), common(at + 5));
            noc_async_read_barrier();
            if (turn % 5 == own(0)) *reinterpret_cast<uint32_t*>(base + common(at + 1)) += 1;
            noc_semaphore_inc(get_noc_addr(own(1), own(4), done), 1), noc_async_atomic_barrier();
        } else {
            noc_async_write_multicast(base + common(at), everyone(base + common(at + 1)), common(at + 2), 2);
            noc_semaphore_set(sent, turn + 1), noc_semaphore_set_multicast(flag, everyone(flag), 2);
            noc_async_write_barrier();
            noc_semaphore_wait(reinterpret_cast<volatile uint32_t*>(done), 2 * turn + 2);
        }
    }
}
"""


@pytest.mark.parametrize("seed", range(4))
def test_long_multicasts_at_any_offset_leave_each_core_a_copy_of_its_own(saved, seed):
    """The receivers share one copy until they write to it, or read across its edge."""
    random, cores, room, turns = np.random.default_rng(seed), [(0, 0), (1, 0), (2, 0)], 160_000, []
    device, program = tensix.Device(), tensix.Program(cores)
    expected = random.integers(0, 1 << 31, (3, room // 4), np.uint32)
    program.circular_buffer(0, backed_by=(buffer := device.to_pages(expected, shard=cores)))
    program.semaphore(), program.semaphore()
    for turn in range(40):
        sent, copied = random.choice([4096, 8192, 20_000, 30_000]), random.choice([16, 4096, 12_000])
        source, target = random.integers(0, (room - sent) // 2000, 2) * 2000
        near = max(0, min(target + 16 * random.integers(-300, 1200), room - copied))
        start, end = random.permutation([near, (near + room // 2) % (room - copied)])
        turns += [source, target, sent, start, end, copied]
        expected[1:, target // 4 :][:, : sent // 4] = expected[0, source // 4 :][: sent // 4]
        expected[1:, end // 4 :][:, : copied // 4] = expected[1:, start // 4 :][:, : copied // 4]
        expected[1:, target // 4] += [turn % 5 == 1, turn % 5 == 2]
    places = *(device.physical(core)[0] for core in cores), device.physical((0, 0))[1]
    program.reader(saved(SPREADS), args=lambda core: [core[0], *places], common_args=turns, defines={"TURNS": 40})
    assert device.run(program).findings == []
    assert np.array_equal(buffer.numpy(), expected)


LEAVES = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const uint32_t base = get_write_ptr(0), x = get_arg_val<uint32_t>(1), y = get_arg_val<uint32_t>(2);
    const TensorAccessor pages(tensor::pages);
    for (uint32_t page = 0; page < 30; ++page)
        if (get_arg_val<uint32_t>(0)) noc_async_write_page(page, pages, base + 1024 * page);
        else noc_async_read_page(page, pages, base + 1024 * page);
    noc_async_full_barrier();
    if (!get_arg_val<uint32_t>(0)) noc_async_write_multicast(base, get_noc_multicast_addr(x, y, x, y, base), 30720, 1);
    noc_async_full_barrier();
}
"""


@pytest.mark.parametrize("looked_at", [(0, 0), (1, 0)])
def test_what_one_launch_leaves_in_l1_is_gone_in_the_next(saved, monkeypatch, looked_at):
    """A worker keeps the host's pages. The second launch is unchecked, so it copies out whatever they hold."""
    monkeypatch.setattr(launcher, "in_worker", IN_WORKER)
    device, kernel = tensix.Device(), saved(LEAVES)
    buffer = device.to_pages(np.ones((30, 256), np.float32))
    for looks, core in enumerate([(0, 0), looked_at]):
        program = tensix.Program([(0, 0), (1, 0)])
        program.circular_buffer(0, pages=15)
        program.reader(kernel, args=[looks, device.physical((1, 0))], bindings={"pages": buffer}, cores=[core])
        assert device.run(program).findings == []
        monkeypatch.setattr("chipless.tensix.host.device.is_checked", lambda _: False)
    assert np.isnan(buffer.numpy()).all()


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
        for by in (1, scale):  # Either operand may come as bfloat16.
            narrow = [(left * by).astype(BFLOAT16), right.astype(BFLOAT16)]
            widened = [each.astype(np.float32) for each in narrow]
            faces = [to_faces(each).reshape(each.shape) for each in narrow]
            mixed = [(faces, widened)[turn % 3 == side][side] for side in (0, 1)]
            assert product(held, *mixed)[0].tobytes() == product(held, *widened)[0].tobytes()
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
