"""The state of one core: its registers, memories and flags."""

import ctypes
from collections.abc import Callable

from chipless.ascend import rules
from chipless.ascend.chips import CoreKind, Pipe, Space
from chipless.ascend.model import native_state
from chipless.ascend.model.clues import Events
from chipless.ascend.model.contention import area_of
from chipless.ascend.model.executor import Executor
from chipless.ascend.model.flags import Flags
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.modes import Modes
from chipless.ascend.model.native_state import IDENTITY, MODES, MOVES_KEPT, SETTINGS, TENSORS
from chipless.ascend.model.places import Place
from chipless.ascend.model.tensors import Move, Tensors
from chipless.ascend.model.timing.recorder import Recorder
from chipless.ascend.model.unit_flags import UnitFlags
from chipless.machine.clocks import Clock
from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.memory import Window
from chipless.machine.plans import REFUSED, UNNUMBERED, Plans
from chipless.machine.simulation import Simulation
from chipless.report.memory_use import MemoryMap
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Program
from chipless.toolchain.values import Value

INTRINSIC_FRAMES = 1
"""The innermost frame of a site is the intrinsic's declaration, which has no line."""


class Core:
    def __init__(
        self, simulation: Simulation, executor: Executor, recorder: Recorder | None, events_used: Events,
        geometry: Geometry, block: int, place: int, place_on_chip: Place, program: Program, plans: Plans,
    ) -> None:  # fmt: skip
        """`place` counts all the cores of the block, and `index` those of one kind."""
        kinds = geometry.task_type.value
        self.geometry, self.block, self.place_on_chip, self.program = geometry, block, place_on_chip, program
        self.kind: CoreKind = kinds[place]
        self.index: int = kinds[:place].count(self.kind)
        self.has_twin = geometry.mixed and self.kind is CoreKind.VECTOR
        self.name = f"block {block} {self.kind}" + f" {self.index}" * self.has_twin
        self._modes = Modes.at_entry(mask_known=not geometry.mixed)
        self.unit_flags = UnitFlags(simulation.scheduler)
        self._tensors = Tensors()
        self.to_print: list[Value | str] = []
        """The arguments of the printf that is being made."""
        self.ascendc_index: tuple[int, Site] | None = None
        """What AscendC::GetBlockIdx() returned, and where, if that was not the block's number."""
        self.counts: dict[str, int | Callable[[], Data]] = {}
        """What vector instructions have left for the scalar unit, by the intrinsic that reads it."""
        self.loaded_addresses: dict[int, tuple[int, ...]] = {}
        """What vld_va_reg has put in each VA register."""
        self._system = simulation.memory
        self._memories: dict[int, Window] = {}
        # A scalar load is over before the next instruction is issued, but a store reaches other pipes only by a flag.
        # So they are two engines, which share a clock.
        self.scalar = self._system.add_engine(self, Pipe.S.name, in_order=True)
        self.scalar_stores = self._system.add_engine(self, Pipe.S.name, in_order=True)
        self.scalar_stores.pair_with(self.scalar)
        self._executor, self.thread = executor, program.start()
        self.thread.hide_stack()
        first = recorder.add_track(self.scalar, block) if recorder else 0
        parts = executor.address, plans.address, self.thread.address, self.scalar.address, self.scalar_stores.address
        self.address: int = executor.functions.executor_add_core(*parts, first)
        self.native = native_state.Core.from_address(self.address)
        """Its `writes`, `progress` and `answers` tell a spin from work. They count all writes, the accesses to GM that
        no spin makes, and the scalar unit's loads."""
        self._states = self.native.states
        self.native.number = self._states[IDENTITY] = block * len(kinds) + place + 1
        self.flags = Flags(simulation, self.native, events_used)

    @property
    def modes(self) -> Modes:
        number = self._states[MODES]
        return self._modes if number in (UNNUMBERED, REFUSED) else self._executor.modes.shared(number)

    @modes.setter
    def modes(self, modes: Modes) -> None:
        native, renewals = self.native, modes.renewals(self.modes)
        for setting in range(SETTINGS if renewals else 0):
            if renewals >> setting & 1:
                native.stamps[setting] = native.serial = native.serial + 1
        self._modes, self._states[MODES] = modes, UNNUMBERED

    @property
    def tensors(self) -> Tensors:
        if self._states[TENSORS] not in (UNNUMBERED, REFUSED):
            self._restore_tensors()
        self._states[TENSORS] = UNNUMBERED
        return self._tensors

    @property
    def buffers(self) -> Tensors:
        """The same but quicker, for whoever changes nothing and needs no buffer's moves."""
        number = self._states[TENSORS]
        return self._tensors if number in (UNNUMBERED, REFUSED) else self._executor.tensors.shared(number)

    @property
    def frames(self) -> tuple[int, ...]:
        """A number for each call that leads to the intrinsic, outermost first. No two calls get the same one."""
        return tuple(self.native.frames[: self.native.depth])

    def number_of(self, slot: int) -> int:
        """Of one of the states that plans depend on."""
        if self._states[slot] == UNNUMBERED:
            executor = self._executor
            self._states[slot] = (
                executor.modes.number(self._modes) if slot == MODES else executor.tensors.number(self._tensors)
            )
        return int(self._states[slot])

    def memory(self, space: Space) -> Window:
        if space.number not in self._memories:
            if space.core is not self.kind:
                raise self.lacks(space)
            self._memories[space.number] = window = self._system.allocate(space.name, space.size, holds_results=False)
            self.native.memories[space.number] = area_of(window)
        return self._memories[space.number]

    def scalar_proof(self) -> Clock:
        """All that the scalar unit has done, its stores included."""
        proof = self.scalar.release()
        proof.advance(self.scalar_stores.id, self.scalar_stores.time)
        return proof

    def owns(self, window: Window) -> bool:
        return any(window is own for own in self._memories.values())

    def lacks(self, space: Space) -> Fault:
        if self.geometry.mixed:
            fix = f"put this code under `if ASCEND_IS_{'AIC' if space.core is CoreKind.CUBE else 'AIV'}`."
        else:
            fix = f'state the task type in the source, or load the kernel with cores="{space.core}" or cores="mix".'
        return Fault(rules.WRONG_UNIT, f"a {self.kind} core has no {space.name}", fix)

    def memory_maps(self) -> list[MemoryMap]:
        """Only the first core of each kind is shown."""
        windows = () if self.block or self.index else self._memories.values()
        return [self._system.writers(each).as_map(f"{each.name} of {self.name}", each.size) for each in windows]

    def close(self) -> None:
        for window in self._memories.values():
            self._system.free(window)
        self.thread.discard()
        self.flags.note_events()
        self._modes, self._tensors, self._states = self.modes, self.buffers, [UNNUMBERED] * len(self._states)
        self._executor.functions.executor_remove_core(self.address)
        # Engines outlive the core, to name it in findings. It must not keep the rest alive.
        del self._memories, self.flags, self.unit_flags, self.native, self.thread

    def _restore_tensors(self) -> None:
        """Each buffer's moves are those that Python last saw, and then those that the executor has kept."""
        numbers, native = self._executor.moves, self.native
        earlier = self._tensors.queued_buffers()
        self._tensors = self._executor.tensors.copy(self._states[TENSORS])
        for key, buffer in self._tensors.queued_buffers().items():
            if not buffer.moves:
                continue
            buffer.moves.clear()
            buffer.moves.extend(earlier[key].moves if key in earlier else ())
            if (slot := numbers.slot(key)) < native.move_slots:
                kept = native_state.Moves.from_address(native.moves + slot * ctypes.sizeof(native_state.Moves))
                for number, time in (kept.moves[each % MOVES_KEPT] for each in range(kept.count)[-MOVES_KEPT:]):
                    operation, site, is_first = numbers.moves[number]
                    if is_first:
                        buffer.moves.clear()
                    buffer.moves.append(Move(operation, site, time))
        native.move_slots = 0
