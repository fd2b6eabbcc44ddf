"""Finds the values that may differ between the 64 lanes, and refuses what the two halves must not reach apart."""

from collections.abc import Iterable

from chipless.amd.transpiler.graph import Block, Graph, Node, reachable
from chipless.amd.transpiler.refusal import Refusal

_VARYING_INPUTS = ("lane", "wave", "item_x", "item_y", "item_z")


class Uniformity:
    def __init__(self, graph: Graph, live: dict[Block, list[Node]], same: dict[Node, Node]) -> None:
        self._graph, self._live, self._same = graph, live, same
        self.varying: set[Node] = set()
        self._regions: dict[Block, set[Block]] = {}
        """For each branch that lanes may take apart, the blocks that they pass before they meet again."""
        self._after = _post_dominators(graph)
        users: dict[Node, list[Node]] = {node: [] for nodes in live.values() for node in nodes}
        for node in users:
            for source in node.inputs():
                users[source].append(node)
        branches: dict[Node | None, list[Block]] = {}
        for block in graph.blocks:
            branches.setdefault(block.condition, []).append(block)
        pending = list(filter(_varies_by_itself, users))
        while pending:
            if (node := pending.pop()) not in self.varying:
                self.varying.add(node)
                pending += users[node]
                for block in branches.get(node, ()):
                    pending += self._parted_by(block)

    def reached_apart(self, block: Block) -> bool:
        return any(block in region for region in self._regions.values())

    def refuse_barriers_apart(self) -> None:
        """A half that meets no more barriers is like one that has ended."""
        for branch, region in self._regions.items():
            barriers = _barriers(block for block in self._graph.blocks if block in region)
            if barriers and all(_barriers(reachable([target])) for target in branch.targets):
                reason = "the two waves that share a gfx942 wave may reach this barrier apart"
                raise Refusal(barriers[0].detail, f"{reason}, after the branch at {branch.last_address:#x}")

    def _parted_by(self, branch: Block) -> list[Node]:
        """The phis whose value depends on which way a lane went."""
        later = self._after[branch] - {branch}
        meeting = next((block for block in later if self._after[block] == later), None)
        region = self._regions[branch] = set(reachable(branch.targets, [meeting]))
        one, other = (set(reachable([target], [meeting, branch])) for target in branch.targets)
        joins = one & other | {meeting} if meeting else one & other
        if branch in region:  # Lanes leave a loop at different times, by any of its exits.
            loop = {block for block in region if branch in reachable([block], [meeting])}
            joins |= {target for block in loop for target in block.targets} - loop
            joins |= {branch} if all(branch in reachable([target], [meeting]) for target in branch.targets) else set()
        phis = [node for block in joins for node in self._live[block] if node.operation == "phi"]
        return [phi for phi in phis if self._same[phi].block in region or self._same[phi].block in joins]


def _barriers(blocks: Iterable[Block]) -> list[Node]:
    return [node for block in blocks for node in block.effects if node.operation == "barrier"]


def _varies_by_itself(node: Node) -> bool:
    if node.operation == "memory":
        return node.detail.action != "load" or node.detail.space in ("scratch", "flat")
    return node.operation in ("ballot", "own_bit", "multiply") or (
        node.operation == "given" and node.detail in _VARYING_INPUTS
    )


def _post_dominators(graph: Graph) -> dict[Block, frozenset[Block]]:
    """A path into a trap does not count, since nothing follows it."""
    everything = frozenset(graph.blocks)
    after = dict.fromkeys(graph.blocks, everything)
    changed = True
    while changed:
        changed = False
        for block in reversed(graph.blocks):
            common = everything if block.targets or block.trapped else frozenset[Block]()
            common = common.intersection(*(after[target] for target in block.targets)) | {block}
            changed |= common != after[block]
            after[block] = common
    return after
