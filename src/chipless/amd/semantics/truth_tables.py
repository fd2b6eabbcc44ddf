"""v_bitop3: any function of three bits, given as its truth table.

It is written with as few uses of its sources as possible. That is the shortest code, and it keeps a source's undefined
bits out of the result wherever they do not matter.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

from chipless.amd.semantics.bitwise import LOGIC
from chipless.amd.semantics.step import Step
from chipless.amd.semantics.table import instruction, type_in
from chipless.amd.semantics.values import Value

Expression = Callable[[Sequence[Value]], Value]
_SOURCE_TABLES = (0xF0, 0xCC, 0xAA)
_ALL_ROWS = 0xFF


@instruction("v_bitop3_b32 v_bitop3_b16 v_bitop2_b32")
def by_truth_table(step: Step) -> None:
    type = type_in(step.instruction.name)
    sources = [step.read(index, type) for index in range(len(step.sources))]
    step.write(_expressions()[step["bitop3"]]([*sources, step.wave.constant(0, type)]))


@functools.cache
def _expressions() -> dict[int, Expression]:
    found: dict[int, Expression] = {
        0: lambda sources: sources[0].like(0),
        _ALL_ROWS: lambda sources: sources[0].like(-1),
    }
    for index, table in enumerate(_SOURCE_TABLES):
        found[table], found[table ^ _ALL_ROWS] = _source(index, inverted=False), _source(index, inverted=True)
    by_uses = [[], list(found)[2:]]
    while len(found) <= _ALL_ROWS:
        by_uses.append([])
        uses = len(by_uses) - 1
        for name, left_uses in itertools.product(("and", "or", "xor"), range(1, uses // 2 + 1)):
            for left, right in itertools.product(by_uses[left_uses], by_uses[uses - left_uses]):
                table = {"and": left & right, "or": left | right, "xor": left ^ right}[name]
                if table not in found:
                    found[table] = _combined(LOGIC[name], found[left], found[right])
                    by_uses[uses].append(table)
    return found


def _source(index: int, *, inverted: bool) -> Expression:
    return lambda sources: ~sources[index] if inverted else sources[index]


def _combined(operation: Callable[[Value, Value], Value], left: Expression, right: Expression) -> Expression:
    return lambda sources: operation(left(sources), right(sources))
