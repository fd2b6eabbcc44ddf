"""A kernel's plans, joined into the blocks of worker.h as waves first reach them."""

import itertools
import threading
from collections.abc import Container, Sequence

import numpy as np

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.binary.memo import per_kernel
from chipless.amd.isa.decoder import Undecodable
from chipless.amd.isa.instruction import Instruction
from chipless.amd.model.code_regions import CodeRegions
from chipless.amd.model.executor.library import step
from chipless.amd.model.executor.plans import plan_of
from chipless.amd.model.executor.recorder import Mode, Plan, Recorder
from chipless.amd.model.executor.slots import HERE, PLACES
from chipless.amd.model.fetching import fetch
from chipless.amd.semantics import entry
from chipless.amd.semantics.values import U8, U32, U64
from chipless.amd.semantics.wave import NotModelled
from chipless.machine.layouts import Array

MOST_BLOCKS = 1 << 16
_OWN_BITS, _OTHER_LOADS, _MODE_BITS = 62, 1 << 63, 24
_LDS, _SCRATCH, _NO_END = 1, 2, 1 << 30


class Program:
    """It must not keep its binary alive, so each method is given that."""

    def __init__(self, binary: Binary) -> None:
        self.heads = np.zeros(len(binary.image) // 4 + 1, U64)
        self.only_computes = np.zeros(len(self.heads), U8)
        """For every fourth byte, whether the instruction there is known to be part of an `if` that has no effect."""
        self.registers = np.zeros(1 + PLACES, U32)
        """How many the blocks write, and then their places."""
        self.names: list[dict[int, str]] = []
        """Of each block's instructions, by address."""
        self.written: set[int] = set()
        """The regions that an earlier launch read and then wrote."""
        self._entries: dict[bool, int] = {}
        self._planned: set[tuple[int, int]] = set()
        self._loads: dict[int, int] = {}
        self._modes: list[Mode] = []
        self._places: set[int] = set()
        self._kept: list[tuple[Array, list[Plan]]] = []
        self._computing: Container[int] | None = None
        self._lock = threading.Lock()

    def entry(self, binary: Binary, kernel: Kernel, follows_floats: bool) -> int:
        """The address of the block that sets a wave's first registers."""
        with self._lock:
            if follows_floats not in self._entries:
                recorder = Recorder(Mode(binary.chip, follows_floats), is_full=False, next_address=0)
                entry.start(recorder, kernel)
                recorder.wait_for_all()
                plan = recorder.plan(is_entry=True)
                block = self._block([0, 0, 0, 0, kernel.entry, self._number(plan.mode)], [plan.code], [plan], {})
                self._entries[follows_floats] = block
            return self._entries[follows_floats]

    def add_block(self, binary: Binary, kernel: Kernel, start: int, key: int) -> None:
        with self._lock, np.errstate(all="ignore"):
            if (start, key) in self._planned:
                return
            if len(self.names) >= MOST_BLOCKS:
                raise NotModelled("so many blocks")
            answer, number = divmod(key >> 1, 1 << _MODE_BITS)
            pc, mode, is_full = start, self._modes[number].given(answer), bool(key & 1)
            parts, plans, names = list[Sequence[int]]([()]), list[Plan](), dict[int, str]()
            # No load completes or starts between two changes to the queues, so one step checks all that lies between.
            check_at, unchecked, arrived = 0, set[int](), set[int]()
            unused_scc: tuple[int, Sequence[int]] | None = None
            while not plans or not plans[-1].ends_block:
                try:
                    if not (instruction := fetch(binary, kernel, pc)):
                        raise NotModelled("what is not code")
                    plan = plan_of(binary, instruction, mode, is_full)
                except (NotModelled, Undecodable):
                    parts.append([step("refuse")])
                    break
                if plan.reaches_memory:
                    parts.append([step("at"), pc, _bounds(binary, kernel, pc), self._bit_of(instruction)])
                if unused_scc and plan.without_scc is not None and not plan.uses_scc:
                    parts[unused_scc[0]] = unused_scc[1]
                if plan.uses_scc or plan.without_scc is not None:
                    unused_scc = None if plan.without_scc is None else (len(parts), _at(pc, plan.without_scc))
                parts.append(_at(pc, plan.code))
                plans.append(plan)
                if not (mode := plan.mode).asks:
                    names[pc] = instruction.name
                    pc += instruction.size
                unchecked |= plan.arrived - arrived
                if plan.joins_queue or plan.waits or plan.ends_block:
                    parts[check_at] = [step("arrived"), len(unchecked), *unchecked] if unchecked else ()
                    arrived = (arrived | unchecked) - (plan.writes if plan.joins_queue else set())
                    check_at, unchecked = len(parts), set()
                    parts.append(())
            header = [int(self.heads[start // 4]), key, len(self.names), len(names), pc, self._number(mode)]
            self.heads[start // 4] = self._block(header, parts, plans, names)
            self._planned.add((start, key))

    def may_mislead(self, binary: Binary, kernel: Kernel, address: int) -> bool:
        """Whether a value that may have raced can decide this branch, in a wave that writes nothing afterwards."""
        if self._computing is None:
            self._computing = CodeRegions(binary, kernel).computing
        self.only_computes[address // 4] = address in self._computing
        return address in self._computing

    def _block(self, header: list[int], parts: list[Sequence[int]], plans: list[Plan], names: dict[int, str]) -> int:
        block = np.fromiter(itertools.chain(header, *parts, [step("leave")]), U64)
        new, count = list(set().union(*(plan.writes for plan in plans)) - self._places), len(self._places)
        self.registers[1 + count :][: len(new)] = new
        self.registers[0] = count + len(new)
        self._places.update(new)
        self._kept.append((block, plans))
        self.names.append(names)
        return int(block.ctypes.data)

    def _bit_of(self, instruction: Instruction) -> int:
        """In a trail, if it may load from LDS."""
        if not (instruction.results and instruction.encoding in ("DS", "FLAT")):
            return _OTHER_LOADS
        number = self._loads.setdefault(instruction.address, len(self._loads))
        return 1 << number if number < _OWN_BITS else _OTHER_LOADS

    def _number(self, mode: Mode) -> int:
        if mode not in self._modes:
            self._modes.append(mode)
        return self._modes.index(mode)


@per_kernel
def program_of(binary: Binary, kernel: Kernel) -> Program:
    return Program(binary)


def _at(address: int, code: Sequence[int]) -> list[int]:
    return [address if word is HERE else word for word in code]


def _bounds(binary: Binary, kernel: Kernel, address: int) -> int:
    """As `Bounds` in worker.h."""
    if not (array := binary.bounds.get(address)):
        return 0
    start = array.start if array.size else kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]
    stop = start + array.size if array.size else _NO_END
    return (_LDS if array.in_lds else _SCRATCH) | array.may_be_merged << 2 | start << 3 | stop << 32
