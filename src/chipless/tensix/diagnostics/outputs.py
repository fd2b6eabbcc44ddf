"""The buffers, as a run leaves them."""

from collections.abc import Iterator, Set

import numpy as np

from chipless.machine.layouts import Array
from chipless.machine.memory import Window
from chipless.machine.shadow import Written
from chipless.machine.storage import Footprint
from chipless.tensix import rules
from chipless.tensix.model.card import Card
from chipless.tensix.model.origins import provenance


def report_undefined(card: Card, raced: Set[str]) -> None:
    """`raced` holds the lines that were part of a race, which explains whatever they found unwritten."""
    unpadded: dict[int, Array] = {}
    for index, offset, window, census in _written_parts(card):
        # Scratch space that a kernel reads back is not an output. What it then does with the values is followed.
        suspects = {written.origin: written for written in census if written.origin and not written.reader}
        allocation = card.allocations[index]
        if not suspects:
            continue
        if index not in unpadded:
            if any(ring.misused for core in card.cores.values() for ring in core.rings.values()):
                return
            unpadded[index] = allocation.paging.unpadded()
        for start, origins in card.memory.origins(window):
            elements = unpadded[index][offset + start : offset + start + origins.size]
            for number in set(np.unique(origins[elements]).tolist()) & set(suspects):
                origin, store = card.memory.origin(number), card.memory.writer_of(suspects[number])
                if not raced & {origin.access.site.place, store.site.place}:
                    story = provenance(origin).reaches(allocation.name, store, suspects[number].start)
                    card.log.add(rules.UNINITIALIZED_OUTPUT, origin.access.site.place, store.engine, story.itself)


def footprints(card: Card, *, reads: bool) -> dict[int, Footprint]:
    """The reads matter only if the host does not wait for each run."""
    parts: dict[int, list[tuple[int, Footprint]]] = {}
    for index, offset, window in _parts(card):
        if len((footprint := card.memory.footprint(window, reads=reads)).runs) or reads:
            parts.setdefault(card.allocations[index].storage.number, []).append((offset, footprint))
    return {number: Footprint.joined(each) for number, each in parts.items()}


def _parts(card: Card) -> Iterator[tuple[int, int, Window]]:
    """Each buffer in DRAM that was reached and each shard in L1, with its place in the buffer's storage."""
    for index, window in sorted(card.dram.reached.windows.items()):
        if not card.allocations[index].freed:
            yield index, 0, window
    for core in card.cores.values():
        for index, slot in core.shards.items():
            _, address, paging, _, freed = card.allocations[index]
            if not freed:
                core.l1_bytes(address, address + paging.bank_bytes)
                yield index, slot * paging.bank_bytes, core.l1.window._replace(start=address, size=paging.bank_bytes)


def _written_parts(card: Card) -> Iterator[tuple[int, int, Window, list[Written]]]:
    whole: dict[int, list[Written]] = {}
    for index, offset, window in _parts(card):
        if window.history not in whole:
            whole[window.history] = card.memory.census(window)
        if inside := [written for written in whole[window.history] if 0 <= written.start - window.start < window.size]:
            yield index, offset, window, inside
