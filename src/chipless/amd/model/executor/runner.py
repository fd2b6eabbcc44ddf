"""Runs a launch's workgroups on every core, until they end or one of them may have a finding."""

import contextlib
import ctypes
import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from chipless.amd.chips import GFX942
from chipless.amd.model.executor import slots
from chipless.amd.model.executor.aftermath import Spans
from chipless.amd.model.executor.library import library
from chipless.amd.model.executor.program import MOST_BLOCKS, program_of
from chipless.amd.model.executor.regions import SPAN, Regions
from chipless.amd.model.setup import Setup
from chipless.amd.semantics.values import U8, U32
from chipless.amd.semantics.wave import NotModelled
from chipless.machine.layouts import Array
from chipless.machine.parts import sharing
from chipless.machine.progress import Progress
from chipless.machine.watchdog import Watchdog

_SLICE = 1 << 16
"""The instructions that a worker runs between two looks at the clock. A launch that is shorter has only one worker."""


class _Status(IntEnum):
    """As in wave.h."""

    DONE = 4
    PAUSED = auto()
    NEEDS_PLAN = auto()
    NEEDS_MAPPING = auto()
    NEEDS_COPY = auto()
    NEEDS_VERDICT = auto()
    WRITTEN_AFTER_ALL = auto()
    NEEDS_ORDER = auto()
    GAVE_UP = auto()


def _words(names: str) -> list[tuple[str, type[ctypes.c_uint64]]]:
    return [(name, ctypes.c_uint64) for name in names.split()]


class _Launch(ctypes.Structure):
    _fields_ = _words(
        "blocks entry registers image_address image_size lanes waves x y z lds_bytes scratch_bytes stores_need_wait "
        "mapped_group inputs mappings mapping_count has_run only_computes is_checked next_group is_shared "
        "is_in_order"
    )


class _Report(ctypes.Structure):
    _fields_ = (
        *_words("executed groups_done wave pc key address"),
        ("reason", ctypes.c_char_p),
        *_words("spans count"),
    )


class GaveUp(Exception):
    """The model must run the launch. This says why."""

    def __init__(self, reason: str, executed: int = 0) -> None:
        super().__init__(reason)
        self.executed = executed
        """The instructions that led to the cause. The model is not stopped for lack of progress within so many."""


class _Again(Exception):
    def __init__(self, in_order: bool = False) -> None:
        self.in_order = in_order


class Overdue(NamedTuple):
    wave: int
    address: int
    how_far: str


class Finished(NamedTuple):
    aftermath: Spans
    executed: int
    names: dict[int, str]
    """Of the instructions that ran, by address."""
    overdue: Overdue | None


def run_natively(setup: Setup, watchdog: Watchdog) -> Finished:
    """Raises GaveUp unless the launch has no finding, or runs out of time before it has one."""
    in_order = False
    while True:
        try:
            return _Attempt(setup, watchdog, in_order).run()
        except _Again as again:
            in_order |= again.in_order
        except NotModelled as refusal:
            raise GaveUp(str(refusal)) from None


class _Attempt:
    def __init__(self, setup: Setup, watchdog: Watchdog, in_order: bool) -> None:
        binary = setup.binary
        self._setup, self._watchdog, self._program = setup, watchdog, program_of(binary, setup.kernel)
        self._regions = Regions(setup, self._program.written)
        self._inputs, self._has_run = _inputs(setup), np.zeros(MOST_BLOCKS + 2, U8)
        self._workers: list[_Report] = []
        self._stop = threading.Event()
        self._launch = _Launch(
            self._program.heads.ctypes.data,
            self._program.entry(binary, setup.kernel, any(each.is_untyped for each in setup.space.buffers)),
            self._program.registers.ctypes.data,
            *(setup.image_address, len(binary.image), binary.chip.lanes, setup.waves_per_group, *setup.geometry.grid),
            *(setup.lds_bytes, setup.scratch_bytes, binary.chip is not GFX942),
            (setup.groups - 1) // setup.groups_in_a_batch() * setup.groups_in_a_batch(),
            *(self._inputs.ctypes.data, self._regions.mappings.ctypes.data, self._regions.count),
            *(self._has_run.ctypes.data, self._program.only_computes.ctypes.data),
            setup.checked,
            is_in_order=in_order,
        )

    def run(self) -> Finished:
        self._watchdog.restart()
        with contextlib.ExitStack() as self._exits:
            overdue = self._lead()
            if self._regions.has_misread_floats():
                raise GaveUp("an array that is used as another type")
            spans = [_spans(worker) for worker in self._workers if worker.spans]
            aftermath = Spans(self._setup, self._regions, np.concatenate([np.zeros(0, SPAN), *spans]))
            blocks = itertools.compress(self._program.names, self._has_run)
            names = {address: name for block in blocks for address, name in block.items()}
            return Finished(aftermath, sum(worker.executed for worker in self._workers), names, overdue)

    def _lead(self) -> Overdue | None:
        """The caller's thread is the first worker. Only it looks at the clock, and it takes the interrupts."""
        launch, own, helping = self._launch, self._new_worker(), []
        helpers = sharing().cores - 1
        with ThreadPoolExecutor(max(helpers, 1)) as pool, Progress() as progress:
            try:
                for _ in self._slices(own):
                    if not (launch.is_shared or launch.is_in_order) and helpers:
                        launch.is_shared, wanted = True, min(helpers, self._setup.groups - launch.next_group)
                        helping = [pool.submit(self._help, self._new_worker()) for _ in range(wanted)]
                    progress.show(self._how_far())
                    if self._watchdog.expired(lambda: (sum(each.executed for each in self._workers), [])):
                        return Overdue(own.wave, own.pc, self._how_far())
                for each in helping:
                    each.result()
            finally:
                self._stop.set()
        return None

    def _help(self, worker: _Report) -> None:
        try:
            for _ in self._slices(worker):
                pass
        except BaseException:
            self._stop.set()
            raise

    def _slices(self, worker: _Report) -> Iterator[None]:
        setup, address = self._setup, ctypes.addressof(worker)
        while not self._stop.is_set():
            match library().run_worker(address, _SLICE):
                case _Status.DONE:
                    return
                case _Status.PAUSED:
                    yield
                case _Status.NEEDS_PLAN:
                    self._program.add_block(setup.binary, setup.kernel, worker.pc, worker.key)
                case _Status.NEEDS_MAPPING:
                    if not self._regions.reach(worker.address):
                        raise GaveUp("an access out of bounds", worker.executed)
                    self._launch.mapping_count = self._regions.count
                case _Status.NEEDS_COPY:
                    self._regions.make_private(worker.address)
                case _Status.NEEDS_VERDICT:
                    if not self._program.may_mislead(setup.binary, setup.kernel, worker.address):
                        raise GaveUp("a branch on a load that may race", worker.executed)
                case _Status.WRITTEN_AFTER_ALL:
                    self._program.written.add(worker.address)
                    raise _Again(self._launch.is_in_order)
                case _Status.NEEDS_ORDER:
                    raise _Again(in_order=True)
                case _:
                    raise GaveUp(worker.reason.decode(), worker.executed)

    def _new_worker(self) -> _Report:
        if not (address := library().open_worker(ctypes.addressof(self._launch))):
            raise MemoryError
        self._exits.callback(library().close_worker, address)
        self._workers.append(_Report.from_address(address))
        return self._workers[-1]

    def _how_far(self) -> str:
        groups, executed = (sum(getattr(each, name) for each in self._workers) for name in ("groups_done", "executed"))
        return self._setup.how_far(groups * self._setup.waves_per_group, executed)


def _spans(worker: _Report) -> Array:
    """A view of the worker's own."""
    return np.frombuffer((ctypes.c_char * (worker.count * SPAN.itemsize)).from_address(worker.spans), SPAN)[1:]


def _inputs(setup: Setup) -> Array:
    waves = np.arange(setup.waves_per_group, dtype=U32)
    inputs = np.empty((len(waves), len(slots.INPUTS), setup.binary.chip.lanes), U32)
    for index, name in enumerate(slots.INPUTS):
        inputs[:, index] = setup.image_address >> 32 if name == "image_high" else setup.given(name, waves)
    inputs[:, 0] = -inputs[:, 0]
    return inputs
