"""Finds the loops in which one half of a wave may wait for the other to write LDS.

The halves take turns, so the writer would never run. Which wave writes is not known, so such a loop may be harmless. A
wait on global memory does not count, since that is how workgroups wait for each other.
"""

import itertools
from collections.abc import Iterable, Iterator

from chipless.amd.transpiler.graph import LOGIC, Block, Graph, Node, behind, reachable
from chipless.amd.transpiler.uniformity import Uniformity

_PASS_ON = ("phi", "select", "ballot", "any", "own_bit", *LOGIC)
"""Masks and masked writes go round a loop through these, and count nothing."""
_REPEATABLE = ("load", "xchg", "cmpxchg", "or", "and")
"""Doing these again changes nothing more."""
_ENABLE, _DATA = 3, 4
"""Places among a memory node's operands."""


def spins_apart(graph: Graph, same: dict[Node, Node], uniformity: Uniformity) -> Iterator[int]:
    """The address of each one's branch."""
    for latch, blocks in _loops(graph):
        waits_apart = uniformity.reached_apart(latch) and _Loop(blocks, same).spins_on_lds()
        # LLVM chooses which half goes first, so a write that comes before the loop is no safer than one after it.
        if waits_apart and any(_writes_lds(node) for node in _between_barriers(latch) if node.block not in blocks):
            yield latch.last_address


def _loops(graph: Graph) -> Iterator[tuple[Block, set[Block]]]:
    """Each block that branches back, with the blocks of its loop."""
    places = {block: place for place, block in enumerate(graph.blocks)}
    for latch in graph.blocks:
        for head in (target for target in latch.targets if places[target] <= places[latch]):
            yield latch, {head, *reachable([latch], avoiding=[head], backwards=True)}


def _between_barriers(start: Block) -> Iterator[Node]:
    """The effects that no barrier parts from a block that has none."""
    seen, pending = set(), [(start, True), (start, False)]
    while pending:
        if (step := pending.pop()) in seen:
            continue
        seen.add(step)
        block, from_top = step
        effects = block.effects if from_top else block.effects[::-1]
        near = list(itertools.takewhile(lambda node: node.operation != "barrier", effects))
        yield from near
        pending += [(source, False) for source in block.sources] if from_top else [(to, True) for to in block.targets]
        if len(near) == len(effects):
            pending.append((block, not from_top))


def _in_lds(access: Node) -> bool:
    """A volatile access goes through a flat pointer."""
    if access.detail.space != "flat":
        return bool(access.detail.space == "lds")
    address = behind(access.operands[:1])
    return any(node.operation == "given" and node.detail == "src_shared_base" for node in address)


def _writes_lds(node: Node) -> bool:
    return node.operation == "memory" and node.detail.action != "load" and _in_lds(node)


class _Loop:
    def __init__(self, blocks: set[Block], same: dict[Node, Node]) -> None:
        self._blocks, self._same = blocks, same

    def spins_on_lds(self) -> bool:
        """Whether only another wave's write to LDS can end it. A count, a search or a retried swap ends by itself."""
        exits = [block.condition for block in self._blocks if block.condition and set(block.targets) - self._blocks]
        deciding = self._within(exits)
        polls = {node for node in deciding if node.operation == "memory"}
        if not polls or not all(_in_lds(poll) and self._repeats(poll) for poll in polls):
            return False
        effects = {node for block in self._blocks for node in block.effects} - polls
        if any(node.operation == "barrier" or _writes_lds(node) for node in effects):
            return False
        return not any(node in self._within(self._inputs(node)) for node in deciding if node.operation not in _PASS_ON)

    def _repeats(self, poll: Node) -> bool:
        data = poll.operands[_DATA:]
        adds_zero = poll.detail.action == "add" and all(word.bits == 0 for word in data)
        is_fed = any(node.operation == "memory" for node in self._within(data))
        return (poll.detail.action in _REPEATABLE or adds_zero) and not is_fed

    def _within(self, nodes: Iterable[Node]) -> set[Node]:
        """What each pass computes afresh to get these."""
        return {node for node in behind(nodes, self._inputs) if node.block in self._blocks}

    def _inputs(self, node: Node) -> Iterable[Node]:
        if self._same.get(node, node).block not in self._blocks:
            return ()
        return (*node.operands[:_ENABLE], *node.operands[_DATA:]) if node.operation == "memory" else node.inputs()
