"""Makes the plans of one program, by running each instruction's own function once on stand-ins."""

import ctypes
from collections.abc import Sequence
from typing import Any

from chipless.ascend.chips import GM
from chipless.ascend.model import native_state
from chipless.ascend.model.core import Core
from chipless.ascend.model.drafts import NOW, Draft
from chipless.ascend.model.native_state import MODES, MOST_OPERANDS, TENSORS, Action
from chipless.ascend.model.open_operands import Address, Number
from chipless.ascend.model.processor import Processor
from chipless.ascend.model.recorded_plans import RecordedPlan
from chipless.ascend.model.step import Pointer
from chipless.ascend.model.timing.recorder import Touched
from chipless.machine.calls import Call, Decoder
from chipless.machine.plans import EXACT, REFUSED, Plans, Unplannable
from chipless.machine.programs import Program, loops_of
from chipless.machine.storage import address_of, array_at
from chipless.toolchain.values import Opcode, Value

_WHICH_ARRAY = EXACT - (address_of(0) - 1)
_FAILURES_TO_LEARN_FROM = (2, 16, 128)
_COSTLY_ELEMENTS = 1 << 14
"""An instruction that touches this many takes Python longer to run than to plan."""
_OPCODE = slice(24, 32)
_SPACE, _ADDRESS = range(2)
"""The first arguments of a load or a store."""


class Planner:
    def __init__(self, processor: Processor, decoder: Decoder) -> None:
        self._processor, self.decoder = processor, decoder
        self.plans = Plans(processor.simulation.options.planning)

    def supply(self, core: Core, record: bytes, *, only_numbers: bool) -> None:
        """What the executor has asked for, before it tries this request again."""
        if only_numbers:
            for slot in (MODES, TENSORS):
                if self.plans.reads_of(record) >> slot & 1:
                    core.number_of(slot)
            return
        call = self.decoder[record]
        for masks in self._choices(record, call):
            try:
                draft = self._draft(core, RecordedPlan(native_state.Plan(), self.decoder, record, call, masks))
            except MemoryError:
                raise
            except Exception:  # The function then runs as it is, and raises again whatever is no stand-in's fault.
                continue
            self.plans.add(record, masks, draft.core.reads, core.native.states, ctypes.addressof(draft.plan.native))
            self._processor.plans.append(draft.plan)
            if is_costly(draft.touched):
                self.plans.hasten(record)
                draft.plan.native.plans_undefined_at_once = True
            if recorder := self._processor.recorder:
                recorder.note(call, core.kind)
            return
        self.plans.refuse(record)

    def _choices(self, record: bytes, call: Call) -> list[Sequence[int]]:
        """The masks to try, with the most operands first."""
        if call.complaints or len(call.arguments) != self.plans.argument_count(record):
            return []
        if (known := self.plans.masks_of(record)) is not None:
            return [known]
        exact = [_WHICH_ARRAY if _is_in_gm(each) else EXACT for each in call.arguments]
        if accesses := int.from_bytes(record[_OPCODE], "little") in (Opcode.LOAD, Opcode.STORE):
            exact[_ADDRESS] = _WHICH_ARRAY if call.arguments[_SPACE] == GM.number else 0
        computes = accesses or call.unit is not None
        numbers = [
            0 if computes and _is_number(each) else mask for each, mask in zip(call.arguments, exact, strict=True)
        ]
        return [numbers] if numbers == exact else [numbers, exact]

    def learn_from(self, core: Core, plan: RecordedPlan) -> None:
        """Python has had to run a planned instruction. If that is for undefined data, plan for such data too."""
        plan.failures += 1
        if plan.failures in _FAILURES_TO_LEARN_FROM:
            self.plan_for_undefined(core, plan)

    def plan_for_undefined(self, core: Core, plan: RecordedPlan) -> None:
        twin = RecordedPlan(native_state.Plan(), self.decoder, plan.record, plan.call, plan.masks, plan.states, True)
        try:
            self._draft(core, twin)
        except MemoryError:
            raise
        except Exception:
            return
        plan.native.if_undefined = ctypes.addressof(twin.native)
        self._processor.plans.append(twin)

    def _draft(self, core: Core, plan: RecordedPlan) -> Draft:
        processor, native, call, masks = self._processor, plan.native, plan.call, plan.masks
        native.number, native.site, native.move_slot = len(processor.plans), call.site.index, -1
        native.claims[0][0] = native.claims[1][0] = -1
        native.tensors_used = 1
        program = Program(loops_of(processor.simulation.options.libraries.loops))
        draft = Draft(processor, core, plan, program)
        alignments: dict[int, int] = {}
        arguments = [
            each if mask == EXACT else self._opened(draft, index, each, mask, alignments)
            for index, (each, mask) in enumerate(zip(call.arguments, masks, strict=True))
        ]
        result = call.action(draft, *arguments)
        if call.unit is None:
            self._finish_on_scalar(draft, result)
        else:
            self._finish_on_pipe(draft, result)
        for slot, alignment in alignments.items():
            guards = [each for each in draft.accesses if each.operand == slot and not each.offset % alignment]
            if not guards:
                raise Unplannable
            guards[0].alignment = max(guards[0].alignment, alignment)
        table = (native_state.PlannedAccess * len(draft.accesses))(*draft.accesses)
        native.access_count, native.accesses = len(table), ctypes.addressof(table)
        draft.plan.kept.append(table)
        return draft

    def _opened(self, draft: Draft, index: int, argument: Any, mask: int, alignments: dict[int, int]) -> object:
        native, slot = draft.plan.native, draft.plan.native.operand_count
        if slot == MOST_OPERANDS:
            raise Unplannable
        native.operands[slot], native.operand_count = index, slot + 1
        if isinstance(argument, Value):
            return Number(draft.program, slot, argument)
        example = argument.address if isinstance(argument, Pointer) else argument
        if mask == _WHICH_ARRAY:
            array, offset = array_at(example)
            if offset < 0 or not self._processor.gm.window(array):
                raise Unplannable
        address: Any = Address(slot, example, alignments)
        return argument._replace(address=address) if isinstance(argument, Pointer) else address

    def _finish_on_pipe(self, draft: Draft, result: object) -> None:
        if result is not None or draft.core.changed_modes or draft.core.changed_tensors:
            raise Unplannable
        draft.core.depend_on(MODES)  # If the plan fails, the function needs the modes that it was issued under.
        native, words = draft.plan.native, draft.program.encode()
        native.action, native.pipe, native.program = Action.COMPUTE, draft.call.unit, words.buffer_info()[0]
        draft.plan.kept += words, draft.program.constants
        if recorder := self._processor.recorder:
            native.kind = recorder.kind_of(draft.call.unit, draft.call, draft.touched)

    def _finish_on_scalar(self, draft: Draft, result: object) -> None:
        native, executor, core = draft.plan.native, self._processor.executor, draft.core
        changes = result is not None or core.changed_modes or core.changed_tensors
        if not isinstance(result, int | None) or (changes and native.action != Action.ONLY_STATE):
            raise Unplannable
        if (
            native.settles
            or native.takes_turns
            or len(draft.accesses) != (native.action in (Action.LOAD, Action.STORE))
        ):
            raise Unplannable
        native.replies, native.reply = result is not None, result or 0
        if modes := core.changed_modes:
            native.new_modes, native.renews = executor.modes.number(modes), modes.renewals(draft.modes)
        if tensors := core.changed_tensors:
            native.new_tensors = executor.tensors.number(tensors)
            for key, buffer in tensors.queued_buffers().items():
                if buffer.moves and buffer.moves[-1].time == NOW:
                    native.move_slot, native.move = executor.moves.slot(key), len(executor.moves.moves)
                    executor.moves.moves.append((*buffer.moves[-1][:2], len(buffer.moves) == 1))
        takes_time = next(draft.unit.times, None) is None
        if REFUSED in (native.new_modes, native.new_tensors) or takes_time != (native.move_slot >= 0):
            raise Unplannable


def is_costly(touched: Touched) -> bool:
    return sum(layout.size for _, layout, _ in touched) >= _COSTLY_ELEMENTS


def _is_in_gm(argument: object) -> bool:
    return isinstance(argument, Pointer) and argument.space is GM


def _is_number(argument: object) -> bool:
    return isinstance(argument, Value) and not argument.unset_bytes
