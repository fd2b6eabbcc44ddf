import errno
import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rknpu.handwritten import LOOKUP, convolution, elementwise, pooling, rules, with_tables

from chipless import rknpu
from chipless.rknpu.host.driver import Driver, RknpuFile
from chipless.rknpu.host.files import Ioctl, Refusal
from chipless.rknpu.host.npu import Npu
from chipless.rknpu.model.dma import overlapping
from chipless.runtime.host_lines import HostCall
from chipless.runtime.ledger import Ledger

ROWS = 4
X = np.random.default_rng(0).integers(-4, 4, (3, ROWS, 32)).astype(np.float16)
W = np.random.default_rng(1).integers(-2, 2, (32, 32)).astype(np.float16)


class Board:
    """Makes the ioctls of a program, straight to the model of the driver."""

    def __init__(self):
        self.captures, self.buffers = [], {}
        self.ledger = Ledger(lambda *_: None)
        npu = Npu(self.ledger, lambda _, tasks: self.captures.append(tasks), lambda *_: None)
        self.file = RknpuFile(npu, 0, Driver(npu))

    def call(self, number, layout, *values):
        payload = bytearray(struct.pack(layout, *values))
        try:
            self.file.control(Ioctl(HostCall("ioctl"), 0x6400 | number, payload, None))
        except OSError as error:
            return error.errno, payload
        except Refusal as refusal:
            self.ledger.add([refusal.rule.finding(refusal.message, refusal.fix)])
            return refusal.error, payload
        return 0, payload

    def allocate(self, data, flags=0):
        _, created = self.call(0x42, "IIQQQQ", 0, flags, len(data), 0, 0, 0)
        handle, _, _, self.last_object, address, _ = struct.unpack("IIQQQQ", created)
        offset = int.from_bytes(self.call(0x43, "IIQ", handle, 0, 0)[1][8:], "little")
        with os.fdopen(self.file.map(offset)[0], "r+b") as file:
            self.buffers[address] = np.memmap(file, np.uint8)
        self.buffers[address][: len(data)] = list(data)
        return address

    def submit(self, *chains, mask=None):
        placed, slots = [], [0] * 10
        for entry, chain in enumerate(chains, 2 * (len(chains) == 3)):
            address = self.allocate(bytes(8 * len(rknpu.Stream(chain).words)))
            stream = rknpu.Stream(chain, address=address)
            self.buffers[address].view("<u8")[: len(stream.words)] = stream.words
            slots[2 * entry : 2 * entry + 2] = len(placed), len(chain)
            placed += stream.tasks
        interrupts = {0x60: 0xC00}
        rows = [(0, 0, 0, interrupts.get(t.enable, 0x300), 0, 0, len(t.words) - 4, 0, t.address) for t in placed]
        self.allocate(b"".join(struct.pack("8IQ", *row) for row in rows), flags=8)
        job = 5, 1000, 0, len(placed), 0, 0, self.last_object, 0, 0, 0, mask or 2 ** len(chains) - 1, -1, *slots
        return self.call(0x41, "6I4QIi10I", *job)[0]

    def matrix(self, address, rows=ROWS):
        return rknpu.unpack_features(self.buffers[address], (rows, 32), np.float16)


@pytest.fixture
def board():
    yield (made := Board())
    made.file.close()


def product(source, weights, target, **fields):
    task = convolution((ROWS, 1, 32), 32, written="float16")
    return task.replace(FEATURE_BASE_ADDR=source, DECOMPRESS_ADDR0=weights, DST_BASE_ADDR=target, **fields)


def marked(task, cores):
    return task.replace({0x14: cores - 1 << 16})


def ring(board, cores, marks):
    """In each of three tasks, a core multiplies what its neighbour wrote in the task before."""
    weights = board.allocate(rknpu.pack_weights(W.T).tobytes())
    places = [[board.allocate(rknpu.pack_features(x).tobytes()) for x in X[:cores]]]
    places += [[board.allocate(bytes(256)) for _ in range(cores)] for _ in range(3)]
    chains = [
        [
            marked(product(places[step][core - 1], weights, places[step + 1][core]), marks[core][step])
            for step in range(3)
        ]
        for core in range(cores)
    ]
    return chains, places[-1]


def ring_result(cores):
    return np.roll(X[:cores].astype(np.float64) @ W @ W, 3, 0).astype(np.float16).astype(np.float64) @ W


def under_shuffles(monkeypatch, scenario):
    results = []
    for seed in ["", *range(20)]:
        monkeypatch.setenv("CHIPLESS_SHUFFLE", str(seed))
        results.append(scenario(board := Board()))
        board.file.close()
    return results


@pytest.mark.parametrize("cores", [2, 3])
def test_marked_tasks_read_each_others_rows_in_any_order_of_the_cores(cores, monkeypatch):
    def scenario(board):
        chains, outputs = ring(board, cores, [[cores, cores, 1]] * cores)
        assert (board.submit(*chains), board.ledger.report().findings) == (0, [])
        return [board.matrix(each) for each in outputs]

    for outputs in under_shuffles(monkeypatch, scenario):
        np.testing.assert_allclose(outputs, ring_result(cores), rtol=1e-3)


@pytest.mark.parametrize("cores", [2, 3])
def test_unmarked_tasks_race_and_the_finding_does_not_depend_on_the_order(cores, monkeypatch):
    def scenario(board):
        chains, _ = ring(board, cores, [[1] * 3] * cores)
        assert board.submit(*chains) == 0  # A board does not notice.
        return tuple(board.ledger.report().findings), b"".join(each.tobytes() for each in board.buffers.values())

    verdicts, numbers = map(set, zip(*under_shuffles(monkeypatch, scenario), strict=True))
    ((finding,),) = verdicts
    assert len(numbers) > 1
    assert (finding.rule, finding.severity) == ("rknpu/core-race", "error")
    assert [(each.core, each.task) for each in finding.locations[:2]] == [
        ("core 0", 1),
        (f"core {cores - 1}", 0),
    ]
    assert "submit 1, core 0, task 1" in str(finding)


@pytest.mark.parametrize(
    "marks",
    [[[2, 1, 1]] * 2, [[2, 2, 1], [1, 1, 1]], [[3, 3, 1]] * 2, [[2, 2, 1]] * 3, [[2, 2, 1], [1, 2, 2]]],
    ids=["one link lacks it", "on one core", "for three of two", "for two of three", "a task late"],
)
def test_marks_that_do_not_match_leave_a_race(board, marks):
    board.submit(*ring(board, len(marks), marks)[0])
    assert rules(board.ledger.report()) == ["core-race"]


def test_marked_tasks_of_the_same_step_race(board):
    source, weights, middle, out = (board.allocate(bytes(2048)) for _ in range(4))
    board.submit([marked(product(source, weights, middle), 2)], [marked(product(middle, weights, out), 2)])
    assert rules(board.ledger.report()) == ["core-race"]


@pytest.mark.parametrize(("second_row", "found"), [(ROWS, []), (ROWS - 1, ["core-race"])])
def test_cores_may_write_interleaved_rows_but_not_the_same_one(board, second_row, found):
    weights, out = board.allocate(rknpu.pack_weights(W.T).tobytes()), board.allocate(bytes(512))
    sources = [board.allocate(rknpu.pack_features(x).tobytes()) for x in X]
    strides = {"DPU_DST_SURF_STRIDE": 2 * ROWS, "SURF_ADD": 4 * ROWS}
    board.submit(
        *([product(x, weights, out + 16 * row, **strides)] for x, row in zip(sources, (0, second_row), strict=False))
    )
    assert rules(board.ledger.report()) == found
    assert (board.matrix(out, 2 * ROWS) == np.concatenate(X[:2]) @ W).all() != bool(found)


@pytest.mark.parametrize(
    ("task", "found"),
    [(pooling((1, 1, 32), "int8", 1, 1, 1), []), (elementwise((1, 1, 8), ew_cfg=0x108202C0), ["core-race"])],
    ids=["the vendor's dummy", "a sum in place"],
)
def test_one_task_on_every_core_races_only_if_repeating_it_changes_something(board, task, found):
    data = board.allocate(np.ones(16, np.float16).tobytes())
    task = task.replace(dict.fromkeys({0x4020, 0x5018, 0x5038, 0x6070, 0x701C} & set(task.registers), data))
    board.submit([task], [task], [task])
    assert set(rules(board.ledger.report())) == set(found)


def test_each_core_has_its_own_tables_cbuf_and_registers(board):
    x, *outs = (board.allocate(bytes(2048)) for _ in range(3))
    lookups = [elementwise((1, 1, 8), "int16").replace(LOOKUP | {0x5018: x, 0x4020: out}) for out in outs]
    loaded = [with_tables(task, np.full((2, 513), 5 + core)) for core, task in enumerate(lookups)]
    assert board.submit(*([marked(loaded[core], 2), lookups[core]] for core in range(2))) == 0
    assert [board.buffers[out].view(np.int16)[0] for out in outs] == [5, 6]

    first, second = (product(x, x, out) for out in outs)
    assert board.submit([first], [second.replace(WEIGHT_REUSE=1)]) == errno.ETIMEDOUT
    assert board.submit([lookups[0]], [lookups[1]], [rknpu.Task(0x18, {0x4020: x})]) == errno.ETIMEDOUT
    reuse, inherit = board.ledger.report().findings
    assert (reuse.rule, inherit.rule) == ("rknpu/not-loaded", "rknpu/unsupported")


@pytest.mark.parametrize("mask", [5, 6])
def test_the_driver_starts_no_other_pair_of_cores(board, mask):
    task = elementwise((1, 1, 8))
    assert board.submit([task], [task], mask=mask) == errno.EINVAL
    assert f"core_mask {mask:#x}" in board.ledger.report().findings[0].message


@pytest.mark.parametrize("cores", [2, 3])
def test_a_capture_of_several_cores_runs_in_lock_step_too(board, cores, tmp_path):
    chains, outputs = ring(board, cores, [[cores, cores, 1]] * cores)
    before = {address: np.array(data) for address, data in board.buffers.items()}
    board.submit(*chains)
    rknpu.Stream(board.captures[0], link=False).save(tmp_path / "submit.dump")
    stream = rknpu.load(tmp_path / "submit.dump")
    assert f"once {cores} cores have met" in str(stream)
    assert stream.run(before).findings == []
    results = [rknpu.unpack_features(before[each], (ROWS, 32), np.float16) for each in outputs]
    np.testing.assert_allclose(results, ring_result(cores), rtol=1e-3)


RUNS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)).map(lambda run: (run[0], sum(run))), min_size=1)


@given(RUNS, RUNS)
def test_runs_overlap_when_they_share_a_byte(runs, others):
    taken = {byte for run in others for byte in range(*run)}
    assert overlapping(np.array(runs), np.array(others)).tolist() == [bool(taken & {*range(*run)}) for run in runs]


@pytest.mark.parametrize(
    ("sharing", "found"), [((5, 5, 5), []), ((5, 0, 5), ["core-race"]), ((0, 0, 0), ["core-race"])]
)
def test_cores_start_a_shared_convolution_together(board, sharing, found):
    chains, results = ring(board, 3, [[1, 3, 3]] * 3)
    for chain, mode in zip(chains, sharing, strict=True):
        chain[1] = chain[1].replace({0x1010: mode << 28 | 0x20})
        chain[0], chain[2] = (task.replace({0x1010: 0x20}) for task in chain[::2])
    assert (board.submit(*chains), rules(board.ledger.report())) == (0, found)
    assert found or (np.array([board.matrix(each) for each in results]) == ring_result(3).astype(np.float16)).all()
