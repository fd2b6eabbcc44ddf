"""The steps of one instruction's plan, and their encoding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chipless.amd.model.executor.library import step
from chipless.amd.model.executor.slots import bits_in, constant, temporary_slot

ALL = 0xFFFFFFFF
_OPPOSITES = {
    f"{one} {type}": f"{other} {type}" for one, other in (("eq", "ne"), ("ne", "eq")) for type in ("u32", "u64")
}


class _Step(NamedTuple):
    name: str
    numbers: Sequence[int]
    results: Sequence[int]
    sources: Sequence[int]
    has_effect: bool


class Steps:
    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._makers: dict[int, _Step] = {}
        self._temporaries = 0

    def add(
        self, name: str, sources: Sequence[int], results: int = 1, numbers: Sequence[int] = (), has_effect: bool = False
    ) -> tuple[int, ...]:
        """Gives the slots of its results."""
        slots = tuple(map(temporary_slot, range(self._temporaries, self._temporaries + results)))
        self._temporaries += results
        self._steps.append(added := _Step(name, numbers, slots, sources, has_effect))
        if results == 1:
            self._makers[slots[0]] = added
        return slots

    def sources_of(self, slot: int, name: str) -> Sequence[int]:
        """Nothing, unless a step of this name made it."""
        maker = self._makers.get(slot)
        return maker.sources if maker and maker.name == name else ()

    def negated(self, truth: int) -> int:
        for name, opposite in _OPPOSITES.items():
            if sources := self.sources_of(truth, name):
                return self.add(opposite, sources)[0]
        return self.logic("xor", truth, constant(ALL))

    def do(self, name: str, *numbers: int, sources: Sequence[int] = (), results: int = 0) -> tuple[int, ...]:
        """A step that is run even if nothing uses its results."""
        return self.add(name, sources, results, numbers, has_effect=True)

    def drop_effects(self) -> None:
        self._steps = [each for each in self._steps if not each.has_effect]

    def logic(self, operation: str, a: int, b: int) -> int:
        """And, or or xor. What a constant decides takes no step."""
        for one, other in ((a, b), (b, a)):
            if (bits := bits_in(one)) == (ALL if operation == "and" else 0):
                return other
            if operation != "xor" and bits == (0 if operation == "and" else ALL):
                return one
        return self.add(f"{operation} u32", (a, b))[0]

    def shifted(self, name: str, word: int, count: int) -> int:
        return self.add(name, (word, constant(count)))[0] if count and bits_in(word) != 0 else word

    def select(self, which: int, yes: int, no: int) -> int:
        if (bits := bits_in(which)) is not None:
            return yes if bits else no
        return self.add("select u32", (which, yes, no))[0]

    def encoded(self, writes: Mapping[int, int]) -> list[int]:
        """The code, after which each of these registers holds what its slot did."""
        needed, kept = set(writes.values()), []
        for each in reversed(self._steps):
            if each.has_effect or not needed.isdisjoint(each.results):
                needed.update(each.sources)
                kept.append(each)
        kept.reverse()
        made_at = {result: index for index, each in enumerate(kept) for result in each.results}
        last_read = {source: index for index, each in enumerate(kept) for source in each.sources}
        last_read.update(dict.fromkeys(writes.values(), len(kept)))
        # A step writes straight to its register, unless a later one needs the old value.
        renamed: dict[int, int] = {}
        copies: list[tuple[int, int]] = []
        for register, slot in writes.items():
            if slot in made_at and slot not in renamed and made_at[slot] >= last_read.get(register, 0):
                renamed[slot] = register
            elif slot in writes and slot != register:
                self._temporaries += 1
                saved = temporary_slot(self._temporaries)
                copies = [(saved, slot), *copies, (register, saved)]
            elif slot != register:
                copies.append((register, slot))
        code = []
        for name, numbers, results, sources, _ in kept:
            code += [step(name), *numbers, *[renamed.get(slot, slot) for slot in (*results, *sources)]]
        for register, slot in copies:
            code += [step("copy"), register, renamed.get(slot, slot)]
        return code
