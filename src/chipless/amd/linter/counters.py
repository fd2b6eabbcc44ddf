"""gfx1250's two waits that guard registers rather than data: s_wait_xcnt, and in expert mode s_wait_alu.

The rules are those of LLVM's SIInsertWaitcnts. Only the path that falls through each branch is followed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.instruction import VECTOR_MEMORY, Instruction
from chipless.amd.isa.locations import in_assembly, locate
from chipless.amd.isa.syntax import ALU_COUNTS, MODE, SCHED_MODE, hardware_field
from chipless.amd.linter import rules
from chipless.amd.linter.runs import Registers, Run, registers_of
from chipless.report import Finding
from chipless.report.rules import Rule

_REPLAY_BIT, _EXPERT = 25, 2
_DRAINS = ("s_branch", "s_cbranch", "s_set", "s_getreg", "s_swap", "s_call", "s_add_pc", "s_barrier", "s_sendmsg")
"""The chip waits for every translation before these."""
_MOST = {name: (1 << len(ALU_COUNTS[f"depctr_{name}"].bits)) - 1 for name in ("va_vdst", "vm_vsrc")}


class _Issued(NamedTuple):
    instruction: Instruction
    counter: str
    """The one that its data is on."""
    reads: Registers
    writes: Registers

    def harmless(self) -> "_Issued":
        """It keeps its place, since a wait counts it."""
        return self._replace(reads=frozenset())


def _issued(instruction: Instruction) -> _Issued:
    name, encoding = instruction.name, instruction.encoding
    counter = {"SMEM": "km", "DS": "ds"}.get(encoding, "")
    if encoding in VECTOR_MEMORY:
        counter = "async" if "_async_" in name else "load" if instruction.results or "_inv" in name else "store"
    reads = registers_of(each for half in instruction.halves for each in half.sources)
    return _Issued(instruction, counter, reads, registers_of(x for half in instruction.halves for x in half.written))


def _waits(instruction: Instruction) -> dict[str, int]:
    """How many it lets stay in flight, on each counter."""
    name = instruction.name
    if not name.startswith("s_wait_"):
        return {}
    if name == "s_wait_idle":
        return dict.fromkeys(("x", "load", "store", "ds", "km", "async", *_MOST), 0)
    value = instruction.operands[0].number
    if name == "s_wait_alu":
        return {each: ALU_COUNTS[f"depctr_{each}"].get(value) for each in _MOST}
    counters = [each.removesuffix("cnt") for each in name.split("_")[2:]]
    return dict(zip(counters, (value >> 8 & 63, value & 63) if counters[1:] else (value,), strict=True))


def _last(queue: list[_Issued], count: int) -> list[_Issued]:
    return queue[max(0, len(queue) - count) :]


def _unfinished(queue: list[_Issued], waits: dict[str, int], in_order: bool) -> list[_Issued]:
    """An instruction that has finished has read its registers. `in_order` says that then all before it have too."""
    for counter, most in waits.items():
        own = [index for index, each in enumerate(queue) if each.counter == counter]
        if len(own) > most and not (most and counter == "km"):
            last = own[-most - 1]
            done = [] if in_order else [x.harmless() if x.counter == counter else x for x in queue[: last + 1]]
            queue = [*done, *queue[last + 1 :]]
    return queue


class _Checker:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._replays = self._is_expert = False
        self._translating: list[_Issued] = []
        self._computing: list[_Issued] = []
        self._reading: list[_Issued] = []

    def forget(self) -> None:
        self._translating, self._computing, self._reading = [], [], []

    def check(self, instruction: Instruction) -> Iterator[Finding]:
        if instruction.name == "s_setreg_imm32_b32":
            self._follow_mode(instruction)
        if instruction.name.startswith(_DRAINS):
            self._translating = []
        if waits := _waits(instruction):
            self._wait(waits)
        elif self._replays or self._is_expert:
            now = _issued(instruction)
            if "prefetch" in instruction.name:  # It is counted, but a wrong address does no harm.
                now = now.harmless()
            yield from self._check_replay(now) if self._replays else ()
            yield from self._check_interlocks(now) if self._is_expert else ()

    def _follow_mode(self, instruction: Instruction) -> None:
        (register, first, size), value = hardware_field(instruction.operands[0].number), instruction.operands[1].number
        if register == MODE and first <= _REPLAY_BIT < first + size:
            self._replays = bool(value << first >> _REPLAY_BIT & 1)
        if register == SCHED_MODE and first == 0:
            self._is_expert = value & 3 == _EXPERT

    def _wait(self, waits: dict[str, int]) -> None:
        self._translating = _unfinished(self._translating, waits, in_order=True)
        self._reading = _last(_unfinished(self._reading, waits, in_order=False), waits.get("vm_vsrc", _MOST["vm_vsrc"]))
        self._computing = _last(self._computing, waits.get("va_vdst", _MOST["va_vdst"]))
        if "x" in waits:
            if not (waits["x"] and self._translating and self._translating[0].counter == "km"):
                self._translating = _last(self._translating, waits["x"])
            vector = _last([each for each in self._reading if each.counter != "ds"], waits["x"])
            self._reading = [x if x.counter == "ds" or x in vector else x.harmless() for x in self._reading]

    def _check_replay(self, now: _Issued) -> Iterator[Finding]:
        translates = now.counter not in ("", "ds")
        if translates and self._translating and (self._translating[0].counter == "km") != (now.counter == "km"):
            self._translating = []  # Between scalar and vector accesses the chip waits by itself.
        for behind, earlier in enumerate(reversed(self._translating)):
            if shared := now.writes & earlier.reads:
                most = 0 if earlier.counter == "km" else behind
                if now.counter == "km" or not translates:  # Vector accesses are translated in order.
                    wait = f"s_wait_xcnt {most}"
                    yield self._finding(rules.MISSING_XCNT, now, earlier, shared, "may yet reread", wait)
                self._translating = _last(self._translating, most)
                break
        if translates:  # Triton's LLVM never waits for a copy's registers.
            self._translating.append(now.harmless() if now.counter == "async" else now)

    def _check_interlocks(self, now: _Issued) -> Iterator[Finding]:
        is_memory, is_vector = now.counter not in ("", "km"), now.instruction.encoding.startswith("VOP")
        for earlier in self._computing if is_memory else ():
            if shared := {each for each in (now.reads | now.writes) & earlier.writes if each[0] == "v"}:
                wait = "s_wait_alu depctr_va_vdst(0)"
                yield self._finding(rules.MISSING_ALU_WAIT, now, earlier, frozenset(shared), "may still write", wait)
                self._computing = []
                break
        for earlier in self._reading if is_vector else ():
            if shared := {each for each in now.writes & earlier.reads if each[0] == "v"}:
                wait = "s_wait_alu depctr_vm_vsrc(0)"
                yield self._finding(rules.MISSING_ALU_WAIT, now, earlier, frozenset(shared), "may still read", wait)
                self._reading = []
                break
        # A counter that is full holds up the next instruction.
        if is_memory:
            self._reading = _last([*self._reading, now], _MOST["vm_vsrc"])
        elif is_vector:
            self._computing = _last([*self._computing, now], _MOST["va_vdst"])

    def _finding(self, rule: Rule, now: _Issued, earlier: _Issued, shared: Registers, verb: str, wait: str) -> Finding:
        register, later = "{}{}".format(*min(shared)), now.instruction
        action = "overwrites" if min(shared) in now.writes else "reads"
        return rule.finding(
            f"{later.name} {action} {register}, which {earlier.instruction.name} {verb}",
            f"Put {wait} before this {later.name}.",
            locate(self._binary, later.address, f"this {action} {register}", register),
            locate(self._binary, earlier.instruction.address, f"this {verb} it", register),
            cures=in_assembly(self._binary, later.address, wait),
        )


def missing_register_waits(binary: Binary, runs: list[Run]) -> Iterator[Finding]:
    checker = _Checker(binary)
    for run in runs:
        for instruction in run:
            yield from checker.check(instruction)
        checker.forget()
