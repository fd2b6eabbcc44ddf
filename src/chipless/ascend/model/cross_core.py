"""Signals between cores."""

from collections import deque

from chipless.ascend import rules
from chipless.ascend.chips import CROSS_CORE_COUNT, CoreKind
from chipless.ascend.model.core import Core
from chipless.ascend.model.flags import ALL_OF_A_KIND, CUBE_AND_VECTORS, Group, report_left_set, wait_fix
from chipless.ascend.model.geometry import Geometry
from chipless.ascend.model.library import Library
from chipless.machine.clocks import Engine
from chipless.machine.faults import Fault
from chipless.machine.scheduler import Token
from chipless.machine.simulation import Simulation
from chipless.toolchain.lines import Site


class CrossCore:
    """Gathers a signal from each core of a group, then counts one on each receiver."""

    def __init__(self, simulation: Simulation, geometry: Geometry, library: Library) -> None:
        self._library = library
        self._simulation, self._blocks = simulation, geometry.blocks
        self._per_block = {kind: geometry.cores_per_block(kind) for kind in CoreKind}
        self.running: dict[int, list[Core]] = {}
        """The cores of each block that has started and not yet ended."""
        self._gathering: dict[Group, dict[Core, deque[Token]]] = {}

    def send(self, core: Core, engine: Engine, site: Site, mode: int, flag: int) -> None:
        log = self._simulation.log
        if mode == ALL_OF_A_KIND:
            self._simulation.entangle()
        senders = self._per_block[core.kind] * (self._blocks if mode == ALL_OF_A_KIND else 1)
        key, time = Group(flag, mode, core.kind, None if mode == ALL_OF_A_KIND else core.block), engine.time
        token = Token(engine.release(), site, engine)
        proof = core.flags.sent[key].pass_on(engine, time, token.proof)
        if senders > 1:
            arrived = self._gathering.setdefault(key, {})
            arrived.setdefault(core, deque()).append(Token(proof, site, engine))
            if len(arrived) < senders:
                return
            first, *others = [tokens.popleft().proof for tokens in arrived.values()]
            proof = first.copy()
            for other in others:
                proof.merge(other)
            self._gathering[key] = {sender: tokens for sender, tokens in arrived.items() if tokens}
            if not self._gathering[key]:
                del self._gathering[key]
        if mode == ALL_OF_A_KIND and len(self.running) < self._blocks and not self._simulation.cut_short:
            # Some block has sent it and ended.
            report_left_set(log, f"cross-core flag {flag}", [token], wait_fix(flag))
        for receiver in self._receivers(core, mode):
            counter = receiver.flags.core_flag(flag)
            counter.tally.add(key, time, proof)
            counter.post(token)
            if counter.may_overflow(receiver.scalar, proof) and not self._library.signals_unheard(site):
                message = (
                    f"{counter.name} can be signalled more than {CROSS_CORE_COUNT} times before its receiver waits"
                )
                fix = f"have the receiver signal back, and wait for that at least every {CROSS_CORE_COUNT} signals."
                Fault(rules.SIGNAL_OVERFLOW, message, fix, note="signalled here").report(log, engine, site)

    def partly_sent(self, flag: int) -> list[Token]:
        """Signals on this flag that still lack the rest of their group."""
        groups = (arrived for group, arrived in self._gathering.items() if group.flag == flag)
        return [tokens[0] for arrived in groups for tokens in arrived.values()]

    def gathers_all_blocks(self, flag: int) -> bool:
        return any(group.flag == flag and group.mode == ALL_OF_A_KIND for group in self._gathering)

    def report_unanswered(self) -> None:
        for (flag, *_), arrived in self._gathering.items():
            for tokens in arrived.values():
                fix = "send the signal from every core of its group equally often, and wait for each one."
                report_left_set(self._simulation.log, f"cross-core flag {flag}", tokens, fix)

    def _receivers(self, sender: Core, mode: int) -> list[Core]:
        if mode == ALL_OF_A_KIND:
            return [core for cores in self.running.values() for core in cores if core.kind is sender.kind]
        from_vectors = mode == CUBE_AND_VECTORS and sender.kind is CoreKind.VECTOR
        kind = CoreKind.CUBE if from_vectors else CoreKind.VECTOR
        return [core for core in self.running[sender.block] if core.kind is kind]
