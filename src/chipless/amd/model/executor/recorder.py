"""A wave that records what one instruction asks of it. Whatever it cannot record raises NotModelled."""

import struct
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from chipless.amd.chips import GFX942, Chip
from chipless.amd.isa.instruction import Instruction
from chipless.amd.model import lanes, memory
from chipless.amd.model.executor import products, slots
from chipless.amd.model.executor.library import step
from chipless.amd.model.executor.lowering import Words
from chipless.amd.model.executor.slots import HERE, Counter, constant, input_slot, place_of, register_slot
from chipless.amd.model.executor.steps import ALL, Steps
from chipless.amd.model.executor.values import Planned, planned
from chipless.amd.model.lanes import Lanes
from chipless.amd.model.setup import FIXED_INPUTS
from chipless.amd.model.shuffles import BELOW_THE_WAVE, WIDEST_WAVE
from chipless.amd.semantics import execute
from chipless.amd.semantics.addresses import BUFFER_LAYOUT
from chipless.amd.semantics.float_mode import FloatMode
from chipless.amd.semantics.values import BOOL, U32, U64, Type, Value
from chipless.amd.semantics.wave import EXEC_HI, EXEC_LO, SCC, Access, NotModelled, Product, Register, Wave
from chipless.machine.integers import ceil_div

_HOW = struct.Struct("BB????Bx")
"""As in access.h."""
_NEVER_LOADED = frozenset(map(place_of, (SCC, EXEC_LO, EXEC_HI)))


class Mode(NamedTuple):
    """All that a plan depends on, beside its instruction."""

    chip: Chip
    follows_floats: bool
    """Some array's type is known only from what the kernel does with it."""
    float_mode: FloatMode = FloatMode()
    banks: int = 0
    index_mode: int = 0
    answers: tuple[int, ...] = ()
    """The numbers that the next instruction has asked for so far."""
    asks: bool = False
    """It needs one more, which the wave has just worked out."""

    def given(self, answer: int) -> "Mode":
        return self._replace(answers=(*self.answers, answer), asks=False) if self.asks else self


class Plan(NamedTuple):
    code: Sequence[int]
    """It keeps its constants alive."""
    without_scc: Sequence[int] | None
    """If it sets SCC, the code for when nothing looks at that."""
    uses_scc: bool
    arrived: frozenset[int]
    """The places of the registers that no load may be in flight to."""
    writes: frozenset[int]
    joins_queue: bool
    waits: bool
    reaches_memory: bool
    ends_block: bool
    mode: Mode


class _Question(Exception):
    """Its argument is the plan that works out the answer."""


class Recorder(Wave):
    def __init__(self, mode: Mode, is_full: bool, next_address: int) -> None:
        """`is_full` says that every lane is on."""
        self.chip, self.float_mode, self.banks = mode.chip, mode.float_mode, mode.banks
        self._mode, self._answers, self.index_mode = mode, list(mode.answers), mode.index_mode
        self._follows_floats, self._is_full, self._next_address = mode.follows_floats, is_full, next_address
        self._steps = Steps()
        self._reads: set[int] = set()
        self._writes: dict[Register, Planned] = {}
        self._queues: set[Counter] = set()
        """Those that it may join."""
        self._waits = self._reaches_memory = self._ends_block = self._uses_scc = False
        self.knows_its_address = False
        self._unmade = constant(0) if mode.follows_floats else None
        self._zero = Planned(self._steps, U32, known=lanes.constant(0, U32), made=self._unmade)

    def plan(self, *, is_entry: bool = False) -> Plan:
        """What the wave loads as it starts is there at once."""
        places, switches = frozenset(map(place_of, self._writes)), EXEC_LO in self._writes or EXEC_HI in self._writes
        if switches and self._queues and not is_entry:
            raise NotModelled("a load to EXEC")
        tail = [step("take_exec")] * switches
        if self._queues:
            loaded = [] if is_entry else list(map(register_slot, self._writes))
            join = [step("retire on"), *self._queues] if len(self._queues) == 1 else [step("retire")]
            tail += [*join, len(loaded), *loaded]
        code = self._encoded(self._writes) + tail
        but_scc = {register: value for register, value in self._writes.items() if register != SCC}
        return Plan(
            code,
            self._encoded(but_scc) + tail if SCC in self._writes else None,
            self._uses_scc,
            (frozenset(self._reads) | (frozenset() if self._queues else places)) - _NEVER_LOADED,
            places,
            bool(self._queues),
            self._waits,
            self._reaches_memory,
            self._ends_block or switches,
            Mode(self.chip, self._follows_floats, self.float_mode, self.banks, self.index_mode),
        )

    def _encoded(self, values: dict[Register, Planned]) -> list[int]:
        writes = {register_slot(register): value for register, value in values.items()}
        code = self._steps.encoded({slot: value.words[0] for slot, value in writes.items()})
        if self._follows_floats and writes:
            code += [step("passed"), len(writes), *(x for slot, each in writes.items() for x in (slot, each.made or 0))]
        return code

    def _value(self, type: Type, words: Words, like: Value | None = None) -> Planned:
        return Planned(self._steps, type, words, made=self._unmade if like is None else planned(like).made)

    def constant(self, number: float, type: Type = U32) -> Value:
        return self._zero.with_bits(0, type).like(number)

    def given(self, name: str) -> Value:
        if name == "lane":
            lane = Lanes(np.arange(self.chip.lanes, dtype=U32)[None])
            return Planned(self._steps, U32, known=lane, made=self._unmade)
        if name in FIXED_INPUTS:
            return self.constant(int(FIXED_INPUTS[name]), FIXED_INPUTS[name].dtype)
        if name == "image":
            self.knows_its_address = True
            return self._value(U64, [input_slot(each) for each in ("image", "image_high")])
        if name not in slots.INPUTS and not name.startswith("group"):
            raise NotModelled(f"the input {name}")
        return self._value(BOOL if name == "launched" else U32, [input_slot(name)])

    def kept(self, register: Register) -> Value:
        if register in self._writes:
            return self._writes[register]
        if self._is_full and register in (EXEC_LO, EXEC_HI)[: self.chip.lanes // 32]:
            return self.constant(ALL)
        slot = register_slot(register)
        self._uses_scc |= register == SCC
        return Planned(self._steps, BOOL if register == SCC else U32, (slot,), None, self._unmade and slot)

    def get(self, register: Register, *, every_lane: bool = False) -> Value:
        """Undefined bits stay in the lanes that are off, from where only a move between lanes could take them."""
        self._reads.add(place_of(register))
        return self.kept(register)

    def put(self, register: Register, value: Value, enabled: Value | None = None) -> None:
        whole = planned(value if enabled is None else enabled.choose(value, self.kept(register)))
        if register in (EXEC_LO, EXEC_HI):
            self._steer(whole)
        self._writes[register] = whole

    def set_mode(self, mode: FloatMode) -> None:
        self.float_mode = mode

    def number(self, value: Value, what: str) -> int:
        if (known := planned(value).known) is not None:
            return int(known.data.flat[0])
        if what == BUFFER_LAYOUT:  # Nearly always it is 0, and every access asks.
            self.require(value.eq(0), what)
            return 0
        if self._answers:
            return self._answers.pop(0)
        self._steps.drop_effects()
        self._leave("ask", sources=planned(value.to(U32)).words)
        self._writes, self._queues = {}, set()
        raise _Question(self.plan()._replace(mode=self._mode._replace(asks=True)))

    def indices(self, index: Value, first: Register) -> Iterable[int]:
        return [self.number(index, "a register index")]

    @property
    def active(self) -> Value:
        return self.constant(True, BOOL) if self._is_full else self._value(BOOL, [register_slot(("active", 0))])

    def ballot(self, bit: Value) -> Value:
        words = self._steps.add("ballot", planned(bit).words, 2)
        return self._value(self.mask_type, words[: self.mask_type.itemsize // 4], bit)

    def own_bit(self, mask: Value) -> Value:
        return self._value(BOOL, self._steps.add("own_bit", [*planned(mask).words, constant(0)][:2]), mask)

    def from_lane(self, value: Value, lane: Value) -> Value:
        words = planned(value).words
        if planned(lane).known is not None and None not in map(slots.bits_in, words):
            return value
        index = planned(lane).words[0]
        return self._value(value.type, [self._steps.add("from_lane", (word, index))[0] for word in words], value)

    def is_active(self, lane: Value) -> Value:
        return self.active if self._is_full and planned(lane).known is not None else super().is_active(lane)

    def shuffled(self, value: Value, source: Value, *, from_any_lane: bool) -> Value:
        """A lane that is not there gives an undefined value, as in shuffles.py."""
        result, missing = super().shuffled(value, source, from_any_lane=from_any_lane), self.constant(False, BOOL)
        if self.chip.lanes < WIDEST_WAVE:
            is_above = source - self.chip.lanes < self.chip.lanes
            is_below = (source - self.given("lane")).eq(BELOW_THE_WAVE)
            missing = (self.given("wave") & 1).eq(0).choose(is_above, is_below)
        if not (from_any_lane or self._is_full):
            missing |= ~self.is_active(source & self.chip.lanes - 1)
        if slots.bits_in(wrong := planned(missing & self.active).words[0]) == 0:
            return result
        return self._value(U32, self._steps.add("misread", (*planned(result).words, wrong)), result)

    def first_active(self, value: Value) -> Value:
        return self._value(value.type, self._steps.add("first_active", planned(value).words), value)

    def multiply(self, shape: Product, a: Sequence[Value], b: Sequence[Value], c: Sequence[Value]) -> list[Value]:
        table, sources = products.tables(shape, self.chip.lanes)[0], _words((*a, *b, *c))
        sums = self._steps.add(f"multiply {self.chip.lanes}", sources, len(c), [table.ctypes.data])
        return [self._value(U32, [word]) for word in sums]

    def load(self, access: Access) -> list[Value]:
        how, count = self._aim(access, "load"), ceil_div(access.size, 4)
        if access.enabled is None:
            address = _words((access.base, access.offset))
            words = self._steps.do("load scalar", how, access.size, sources=address, results=count)
        else:
            words = self._steps.do(self._name("load", access), how, results=count)
        made: int | None = self._unmade
        if made and access.space not in ("lds", "scratch"):
            self._steps.do("loaded")
            made = register_slot(("loaded", 0))
        return [Planned(self._steps, U32, (word,), None, made) for word in words]

    def store(self, access: Access, words: Sequence[Value]) -> None:
        self._write(access, "store", words)

    def update(self, access: Access, operation: str, words: Sequence[Value], returns: bool) -> list[Value]:
        """What an atomic gives back, or an exchange leaves, depends on the order of waves."""
        if returns or "xchg" in operation:
            raise NotModelled("an atomic that waves may signal by")
        self._write(access, operation, words)
        return []

    def _write(self, access: Access, action: str, words: Sequence[Value]) -> None:
        if access.enabled is None or len(words) != ceil_div(access.size, 4):
            raise NotModelled("a scalar write")
        name = self._name("store" if action == "store" else "update", access)
        self._steps.do(name, self._aim(access, action), sources=_words(words))
        for word in words if access.space not in ("lds", "scratch") else ():
            if made := planned(word).made:
                self._steps.do("stored", made)

    def _name(self, step: str, access: Access) -> str:
        is_word = access.size == 4 and step != "update"
        return f"{step}{' word' * is_word}{' lds' * (access.space == 'lds')} {self.chip.lanes}"

    def _aim(self, access: Access, action: str) -> int:
        """Gives the `How` of the step that follows."""
        self._reaches_memory = True
        if access.enabled is not None:
            space = "buffer" if access.limit is not None else access.space
            kind = f"lds {action if action in ('load', 'store') else 'update'}" if space == "lds" else space
            parts = (access.enabled, access.base, access.offset, *([] if access.limit is None else [access.limit]))
            self._steps.do(f"aim {kind} {self.chip.lanes}", access.size, sources=_words(parts))
        in_lds, elsewhere = "ds", "km" if access.space == "constant" else "load" if action == "load" else "store"
        if access.asynchronous:
            in_lds = elsewhere = access.counter
        counters = self._counter(in_lds), 0 if access.space == "lds" else self._counter(elsewhere)
        self._queues.update(map(Counter, counters if access.space == "flat" else [counters[1] or counters[0]]))
        flags = access.space == "flat", access.asynchronous, access.coherent, access.narrow
        return int.from_bytes(_HOW.pack(*counters, *flags, memory.ACTIONS.index(action)), "little")

    def _counter(self, name: str) -> Counter:
        return Counter.LOAD if name == "store" and self.chip is GFX942 else Counter[name.upper()]

    def fence(self, order: Literal["acquire", "release"]) -> None:
        self.count("store" if order == "release" else "load")

    def wait(self, counter: str, most: int) -> None:
        if not (most and counter == "km"):  # Scalar loads return in any order.
            self._waits = True
            self._steps.do("wait", Counter[counter.upper()], most)

    def wait_for_all(self) -> None:
        for counter in self._queues:
            self.wait(counter.name.lower(), 0)

    def count(self, counter: str) -> None:
        self._queues.add(self._counter(counter))
        self._steps.do("count", self._counter(counter))

    def barrier(self, *, signal: bool, wait: bool) -> None:
        if signal:
            self._steps.do("signal")
        if wait:
            self._leave("await")

    def branch(self, target: int, condition: Value | None = None) -> None:
        taken = [constant(ALL)] if condition is None else planned(condition).words
        if slots.bits_in(taken[0]) != 0:
            self._leave("branch", HERE, (target - self._next_address) % (1 << 64), sources=taken)

    def jump(self, pointer: Value) -> None:
        self._leave("jump", sources=planned(pointer).words)

    def require(self, condition: Value, otherwise: str) -> None:
        self._steer(condition)
        self._steps.do("expect", sources=planned(condition).words)

    def end(self, *, trapped: bool = False) -> None:
        if trapped:
            raise NotModelled("a trap")
        self._leave("end")

    def _steer(self, value: Value) -> None:
        self._steps.do("steer", HERE, sources=planned(value).words)

    def _leave(self, name: str, *numbers: int, sources: Words = ()) -> None:
        self._ends_block = True
        self._steps.do(name, *numbers, sources=sources)


def record(instruction: Instruction, mode: Mode, is_full: bool) -> tuple[Plan, bool]:
    """With whether the plan holds only at this address."""
    recorder = Recorder(mode, is_full, instruction.address + instruction.size)
    try:
        execute(recorder, instruction)
    except _Question as question:
        return question.args[0], recorder.knows_its_address
    return recorder.plan(), recorder.knows_its_address


def _words(values: Iterable[Value]) -> list[int]:
    return [word for value in values for word in planned(value).words]
