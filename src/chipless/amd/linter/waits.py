"""Follows every path from each instruction that leaves something unsettled, until enough wait states have passed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from chipless.amd.binary.contents import Binary
from chipless.amd.isa.control_flow import Flow
from chipless.amd.isa.instruction import Instruction
from chipless.amd.isa.locations import in_assembly, locate
from chipless.amd.linter import rules
from chipless.amd.linter.hazards import Hazard, Match, Role, Uses, effects, first_register, passes_of
from chipless.amd.linter.repeats import per_encoding
from chipless.report import Finding, Location
from chipless.report.rules import Rule, Severity
from chipless.report.text import counted

_LONGEST_NOP = 16


@dataclass(frozen=True)
class _Shortfall:
    hazard: Hazard
    first: Instruction
    second: Instruction
    registers: int
    elapsed: int
    stalled: int
    """How many more pass while MFMAs in between wait for the matrix unit. The ISA guide does not count those."""

    @property
    def rule(self) -> Rule:
        shipped, states = self.hazard.shipped, self.hazard.states
        is_disputed = self.elapsed + self.stalled >= (states if shipped is None else shipped)
        return rules.DISPUTED_HAZARD if is_disputed else self.hazard.rule

    @property
    def missing(self) -> int:
        return self.hazard.states - self.elapsed


_effects = per_encoding(effects)


def missing_wait_states(binary: Binary, flow: Flow) -> list[Finding]:
    known = {address: _effects(binary, instruction) for address, instruction in flow.instructions.items()}
    uses = {address: used for address, (used, _) in known.items()}
    reach = _Reach(flow, uses)
    shortfalls = [
        shortfall
        for address, (_, unsettled) in known.items()
        for hazards, registers in unsettled
        if registers and address in reach.of(hazards)
        for shortfall in _follow(flow, uses, flow.instructions[address], hazards, registers)
    ]
    return [_finding(binary, gap) for gap in _gaps(shortfalls)]


class _Reach:
    """Most instructions leave something unsettled, but few are close before one with a role that it would harm."""

    def __init__(self, flow: Flow, uses: dict[int, Uses]) -> None:
        self._before, self._users = defaultdict[int, list[int]](list), defaultdict[Role, set[int]](set)
        self._known: dict[int, tuple[tuple[Hazard, ...], set[int]]] = {}
        for address, used in uses.items():
            for following in flow.successors[address]:
                self._before[following].append(address)
            for role, registers in used.items():
                if registers:
                    self._users[role].add(address)

    def of(self, hazards: tuple[Hazard, ...]) -> set[int]:
        """The addresses at which these could begin and do harm. Each instruction takes at least one wait state."""
        if id(hazards) not in self._known:  # Hashing them takes longer than most paths do.
            found, latest = set[int](), set[int]().union(*(self._users[each.role] for each in hazards))
            for _ in range(max(each.states for each in hazards)):
                latest = {earlier for address in latest for earlier in self._before[address]} - found
                found |= latest
            self._known[id(hazards)] = hazards, found
        return self._known[id(hazards)][1]


def _follow(
    flow: Flow, uses: dict[int, Uses], first: Instruction, hazards: tuple[Hazard, ...], registers: int
) -> Iterator[_Shortfall]:
    longest, until = max([hazard.states for hazard in hazards]), hazards[0].until
    pending = [(address, 0, 0, max(0, passes_of(first) - 1), registers) for address in flow.successors[first.address]]
    seen = set()
    while pending:
        step = address, elapsed, stalled, busy, unsettled = pending.pop()
        if step in seen or address not in uses:
            continue
        seen.add(step)
        second, used = flow.instructions[address], uses[address]
        if Role.MULTIPLIES in used:
            stalled, busy = stalled + busy, passes_of(second)
        for hazard in hazards:
            operand = used.get(hazard.role, 0)
            if (
                operand & unsettled
                and elapsed < hazard.states
                and _matches(hazard, first, second, operand == registers)
            ):
                yield _Shortfall(hazard, first, second, operand & unsettled, elapsed, stalled)
        states = second.operands[0].number % _LONGEST_NOP + 1 if second.name == "s_nop" else 1
        elapsed, busy = elapsed + states, max(0, busy - states)
        if until:
            unsettled &= ~used.get(until, 0)
        if elapsed < longest and unsettled:
            pending += [(following, elapsed, stalled, busy, unsettled) for following in flow.successors[address]]


def _matches(hazard: Hazard, first: Instruction, second: Instruction, exact: bool) -> bool:
    if hazard.match is Match.OTHER_OPCODE:
        return first.name != second.name
    return hazard.match is Match.ANY or exact == (hazard.match is Match.EXACT)


def _gaps(shortfalls: list[_Shortfall]) -> list[list[_Shortfall]]:
    """Those that one s_nop would cure have one cause. A doubtful one is dropped where a certain one covers it."""
    gaps: list[list[_Shortfall]] = []
    for each in sorted(shortfalls, key=lambda each: (each.second.address, bool(each.rule.doubt), -each.missing)):
        lead = gaps[-1][0] if gaps else None
        spans = lead and (each.first.address < lead.second.address or each.second is lead.second)
        if lead and spans and (each.rule.doubt or not lead.rule.doubt):
            gaps[-1].append(each)
        else:
            gaps.append([each])
    return gaps


def _finding(binary: Binary, gap: list[_Shortfall]) -> Finding:
    lead = gap[0]
    hazard, register, missing = lead.hazard, first_register(lead.registers), max(each.missing for each in gap)
    nops = [f"s_nop {min(left, _LONGEST_NOP) - 1}" for left in range(missing, 0, -_LONGEST_NOP)]
    needed = counted(hazard.states, "wait state")
    return lead.rule.finding(
        f"{lead.second.name} needs {needed} after {lead.first.name} {hazard.verb} {register}, and has {lead.elapsed}",
        f"Put {' and '.join(nops)} before this {lead.second.name}, or move other instructions between the two.",
        locate(binary, lead.second.address, f"this {hazard.role.value}", register),
        locate(binary, lead.first.address, f"this {hazard.verb} {register}", register),
        cures=in_assembly(binary, lead.second.address, "\n".join(nops)),
    )


def merged(findings: list[Finding]) -> list[Finding]:
    """The copies of one source line, as in an unrolled loop, become one finding with a count.

    Without a line table, so do the warnings about one pair of opcodes.
    """
    by_cause: dict[object, Finding] = {}
    for each in findings:
        cause = each.rule, *(_origin(place, each.severity == Severity.WARNING) for place in each.locations)
        earlier = by_cause.get(cause)
        by_cause[cause] = replace(earlier, count=earlier.count + each.count) if earlier else each
    return list(by_cause.values())


def _origin(place: Location, by_opcode: bool) -> object:
    if place.line:
        return place.file, place.line
    return str(place.source).split()[0] if by_opcode else place.address
