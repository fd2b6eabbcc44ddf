"""Stand-ins for a step, its core and its scalar unit, which record what an instruction does rather than do it.

They have only what a plan can repeat. An instruction that reaches for anything else raises, and so gets no plan.
"""

import ctypes
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from chipless.ascend.chips import GM, Pipe
from chipless.ascend.model import faults, native_state
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import Event
from chipless.ascend.model.modes import Modes
from chipless.ascend.model.native_state import ALL_CALLS, IDENTITY, MODES, MOST_ACCESSES, TENSORS, Action
from chipless.ascend.model.open_operands import Address, Number
from chipless.ascend.model.polling import is_signal
from chipless.ascend.model.processor import Processor
from chipless.ascend.model.recorded_plans import RecordedPlan, Turn
from chipless.ascend.model.step import Pointer, is_poll
from chipless.ascend.model.tensors import Tensors
from chipless.ascend.model.unit_flags import require_mode
from chipless.machine.calls import Call
from chipless.machine.data import Data
from chipless.machine.layouts import Layout, Strided, contiguous
from chipless.machine.plans import REFUSED, Unplannable
from chipless.machine.programs import Program
from chipless.machine.scalars import BYTE
from chipless.machine.shadow import PEEK, READ, Writing
from chipless.machine.storage import address_of, array_at
from chipless.machine.symbols import Symbol

NOW = -1
"""The time of a move that is being planned."""


_ORIGIN = np.dtype(np.uint32)


def _address(words: Any) -> int | None:
    return ctypes.cast(words, ctypes.c_void_p).value


class _Unknown:
    def __bool__(self) -> NoReturn:
        raise Unplannable


class DraftCore:
    __slots__ = (
        "_core", "_processor", "_states", "changed_modes", "changed_tensors", "geometry", "has_twin", "kind", "program",
        "reads", "unit_flags",
    )  # fmt: skip

    def __init__(self, processor: Processor, core: Core, unit_flags: object, states: dict[int, int]) -> None:
        """`states` has the numbers that are not the core's present ones, and gains those that the plan depends on."""
        self._states = states
        self._processor, self._core, self.unit_flags = processor, core, unit_flags
        self.kind, self.geometry, self.has_twin = core.kind, core.geometry, core.has_twin
        self.program = SimpleNamespace(constant=self._constant)
        self.reads = 0
        self.changed_modes: Modes | None = None
        self.changed_tensors: Tensors | None = None

    def depend_on(self, slot: int) -> int:
        self.reads |= 1 << slot
        number = self._states[slot] = self._states.get(slot) or self._core.number_of(slot)
        if number == REFUSED:
            raise Unplannable
        return number

    @property
    def block(self) -> int:
        self.depend_on(IDENTITY)
        return self._core.block

    @property
    def index(self) -> int:
        self.depend_on(IDENTITY)
        return self._core.index

    @property
    def modes(self) -> Modes:
        return self.changed_modes or self.modes_at_issue()

    @modes.setter
    def modes(self, modes: Modes) -> None:
        self.changed_modes = modes

    def modes_at_issue(self) -> Modes:
        return self._processor.executor.modes.shared(self.depend_on(MODES))

    @property
    def tensors(self) -> Tensors:
        self.changed_tensors = self.changed_tensors or self._processor.executor.tensors.copy(self.depend_on(TENSORS))
        return self.changed_tensors

    @property
    def buffers(self) -> Tensors:
        return self.changed_tensors or self._processor.executor.tensors.shared(self.depend_on(TENSORS))

    @property
    def scalar(self) -> NoReturn:
        raise Unplannable

    def _constant(self, address: object, size: int) -> None:
        if not isinstance(address, Address):  # Those lie in arrays.
            raise Unplannable


class Draft:
    """In the place of a Step, of its engine and of its core's unit flags."""

    __slots__ = ("_processor", "accesses", "atomic", "call", "core", "plan", "program", "touched", "unit")

    def __init__(self, processor: Processor, core: Core, plan: RecordedPlan, program: Program) -> None:
        self._processor, self.plan, self.program, self.call = processor, plan, program, plan.call
        self.core = DraftCore(processor, core, self, plan.states)
        self.atomic = False
        self.accesses: list[native_state.PlannedAccess] = []
        self.touched: list[tuple[Pointer, Layout, bool]] = []
        if plan.call.unit is None:
            self.unit = _DraftUnit(self)

    @property
    def modes(self) -> Modes:
        return self.core.modes_at_issue()

    @property
    def engine(self) -> "Draft":
        return self

    def settle(self) -> None:
        """It must follow the last access."""
        self.plan.native.settles = True

    def await_turn(self, engine: object, call: Call, mode: int, units: int, *, writing: bool) -> None:
        require_mode(call, mode)
        if self.accesses:
            raise Unplannable
        self.plan.turn, self.plan.native.takes_turns = Turn(mode, units, writing), True

    def end_turn(self, engine: object, call: Call, mode: int, units: int, *, writing: bool) -> None:
        if mode and self.plan.turn != (mode, units, writing):
            raise Unplannable

    def inherits(self, setting: int, shared: int, calls_that_excuse: Callable[[], int]) -> bool:
        self.plan.native.claims[setting][:] = shared, ALL_CALLS + 1
        return False

    def read(self, pointer: Pointer, layout: Layout, alignment: int | None = None) -> Data:
        mode = PEEK if self.atomic and pointer.space is GM else READ
        if self.plan.native.origin_count and any(wrote for _, wrote in self.plan.accesses):
            raise Unplannable
        values = Symbol.read(self.program, base := self.access(pointer, layout, alignment, mode), layout)
        if not self.plan.reads_origins:
            return Data(values)
        place, _ = self.plan.accesses[-1]
        self.accesses[-1].never_written = self._processor.memory.known_origin(self.call.site, place.name)
        return Data(values, Symbol.read(self.program, base + 1, self._origins_of(layout)))

    def write(self, pointer: Pointer, layout: Layout, data: Data, alignment: int | None = None) -> _Unknown:
        base = self.access(pointer, layout, alignment, self.writing(pointer))
        Symbol.write(self.program, base, layout, data.values)
        if data.origins is not None:
            Symbol.write(self.program, base + 1, self._origins_of(layout), data.origins)
        wrote = [wrote for _, wrote in self.plan.accesses]
        if self.plan.native.origin_count and wrote != sorted(wrote):
            raise Unplannable
        return _Unknown()

    def filler(self, pointer: Pointer) -> int:
        if not (origin := self._processor.memory.known_origin(self.call.site, pointer.space.name)):
            raise Unplannable
        return origin

    def _origins_of(self, layout: Layout) -> Layout:
        """Have the latest access carry origins. Returns how those lie."""
        access, size = self.accesses[-1], layout.dtype.itemsize
        access.ordered, access.elements, access.element_size = _address(layout.ordered_footprint), layout.size, size
        self.plan.native.origin_count += layout.size
        strides = tuple(_ORIGIN.itemsize * math.prod(layout.shape[axis + 1 :]) for axis in range(len(layout.shape)))
        return Strided(_ORIGIN, layout.shape, strides)

    def writing(self, pointer: Pointer) -> Writing:
        if pointer.space is not GM:
            return Writing.ALONE
        return Writing.ATOMIC if self.atomic else Writing.SHARED if self.core.has_twin else Writing.ALONE

    def access(self, pointer: Pointer, layout: Layout, alignment: int | None, mode: int) -> int:
        """Returns its base in the program."""
        if len(self.accesses) == MOST_ACCESSES or self.plan.native.settles:
            raise Unplannable
        address: Any = pointer.address
        wrote, is_open = mode not in (READ, PEEK), isinstance(address, Address)
        access = native_state.PlannedAccess(space=pointer.space.number, low=layout.low, high=layout.high, mode=mode)
        fields = (address.slot, address.added, 1) if is_open else (-1, address, 1)
        access.operand, access.offset, access.alignment = fields
        access.footprint = _address(layout.footprint)
        if pointer.space is GM:
            self._place_in_gm(access, pointer, layout, wrote=wrote)
        else:
            self._place_on_chip(access, pointer, layout, alignment or pointer.space.alignment, wrote=wrote)
        self.accesses.append(access)
        self.touched.append((pointer, layout, wrote))
        self.plan.kept.append(layout)
        base = self.program.access(pointer.space, None if is_open else address)
        self.program.access(base, 0)  # Its origins.
        return base

    def _place_in_gm(
        self, access: native_state.PlannedAccess, pointer: Pointer, layout: Layout, *, wrote: bool
    ) -> None:
        processor, address = self._processor, pointer.address
        if not isinstance(address, Address):
            raise Unplannable
        index, _ = array_at(address.example)
        if not processor.gm.types.ignores(index, pointer.dtype, writing=wrote):
            raise Unplannable
        window = processor.gm.windows[index]
        access.area, access.offset = (
            ctypes.addressof(processor.contention.area(window)),
            address.added - address_of(index),
        )
        if access.mode == PEEK:
            processor.simulation.entangle()
        if wrote:
            access.small = is_signal(layout, atomic=self.atomic)
        elif access.mode == READ:
            access.small = is_poll(self.core.kind, layout.size * layout.dtype.itemsize, scalar=self.call.unit is None)
        if access.small:
            (processor.polled_words.signals if wrote else processor.polled_words.polls).add(self.call.site)
        if processor.recorder:
            access.timeline_footprint = processor.recorder.timeline.footprint_of(layout)
        self.plan.accesses.append((window, wrote))

    def _place_on_chip(
        self, access: native_state.PlannedAccess, pointer: Pointer, layout: Layout, alignment: int, *, wrote: bool
    ) -> None:
        space, address, buffers = pointer.space, pointer.address, self.core.buffers
        if isinstance(address, Address):
            # An aligned scalar cannot cross the end of a buffer, if that is aligned too.
            size = layout.high
            access.alignment = max(access.alignment, size if buffers.used else 1)
            crooked = size & size - 1 or any((each.address + each.size) % size for each in buffers.live.values())
            doubtful = buffers.used and (crooked or buffers.strays)
        else:
            stray = (space.number, address) in buffers.strays
            doubtful = (
                address % alignment
                or address > space.size
                or stray
                or faults.overrun_of(buffers, space, address, layout)
            )
        if doubtful or space.core is not self.core.kind:
            raise Unplannable
        self._processor.executor.spaces[space.number] = space
        self.plan.native.tensors_used = 1 + buffers.used
        self.plan.accesses.append((space, wrote))


class _DraftUnit:
    """A plan does at most one of these things."""

    __slots__ = ("_draft", "_native", "times")

    def __init__(self, draft: Draft) -> None:
        self._draft, self._native, self.times = draft, draft.plan.native, iter([NOW])

    def set_flag(self, event: Event) -> None:
        self._do(Action.SET_FLAG, *event)

    def wait_flag(self, event: Event, site: object) -> None:
        self._do(Action.WAIT_FLAG, *event)

    def barrier(self, pipe: Pipe) -> None:
        self._do(Action.BARRIER, pipe)

    def signal_cores_after(self, pipe: Pipe, call: Call, mode: int, flag: int) -> None:
        self._do(Action.SIGNAL_CORES, pipe, mode, flag)

    def wait_for_cores(self, flag: int, site: object) -> None:
        self._do(Action.WAIT_FOR_CORES, event=flag)

    def drain(self) -> None:
        self._do(Action.DRAIN)

    def load(self, call: Call, pointer: Pointer, size: int, *, cached: bool) -> None:
        self._do(Action.LOAD)
        self._draft.access(pointer, contiguous(BYTE, size), 1, READ)

    def store(self, call: Call, pointer: Pointer, size: int, element: int, value: object) -> None:
        if not (isinstance(value, Number) and value.slot == 1):
            raise Unplannable
        self._do(Action.STORE)
        self._draft.access(pointer, contiguous(BYTE, size), 1, self._draft.writing(pointer))

    def _do(self, action: Action, pipe: int = 0, target: int = 0, event: int = 0) -> None:
        native = self._native
        if native.action != Action.ONLY_STATE:
            raise Unplannable
        native.action, native.pipe, native.target, native.event = action, pipe, target, event
