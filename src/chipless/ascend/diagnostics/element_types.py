"""Compares each array's element type with the types that the kernel uses it as, which a GM_ADDR does not state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chipless.ascend import rules
from chipless.machine.arguments import is_float, retyping
from chipless.machine.clocks import Engine
from chipless.machine.log import FindingLog, Story, locate
from chipless.machine.memory import Window
from chipless.toolchain.lines import Site


class _Use(NamedTuple):
    held: np.dtype[Any]
    taken_as: np.dtype[Any]
    engine: Engine
    site: Site


@dataclass
class _Array:
    name: str
    element: np.dtype[Any] | None
    """None for bytes or a struct, and once the kernel has used the array as what it is."""
    has_data: bool
    """Whether it still holds the host's values. Zeros are the same in every type."""
    read: _Use | None = None
    written: _Use | None = None
    """Until the kernel reads the array back, which shows it to be a workspace."""


class ElementTypes:
    def __init__(self, windows: list[Window], elements: list[np.dtype[Any] | None]) -> None:
        self._arrays = [
            _Array(window.name, element, element is not None and _has_data(window))
            for window, element in zip(windows, elements, strict=True)
        ]

    def used(self, index: int, element: np.dtype[Any], engine: Engine, site: Site, *, writing: bool) -> None:
        # A program's allocations have no type.
        if not self._arrays or (held := (array := self._arrays[index]).element) is None:
            return
        if _is_alike(element, held):
            array.element = array.read = array.written = None
            return
        use = None if _is_raw(element, held) else _Use(held, element, engine, site)
        if writing:
            array.has_data, array.written = False, use
        else:
            array.read, array.written = array.read or (use if array.has_data else None), None

    def needs_every_use(self, index: int) -> bool:
        return bool(self._arrays and self._arrays[index].written)

    def ignores(self, index: int, element: np.dtype[Any], *, writing: bool) -> bool:
        if not self._arrays or (held := (array := self._arrays[index]).element) is None:
            return True
        if _is_alike(element, held):
            return False
        if writing:
            return _is_raw(element, held) and not array.has_data
        return _is_raw(element, held) or bool(array.read) or not array.has_data

    def report(self, log: FindingLog) -> None:
        brought_in = {array.read[:2] for array in self._arrays if array.read}
        sent_out = {array.written[:2] for array in self._arrays if array.written}
        for array in self._arrays:
            if use := array.read or array.written:
                held, taken_as, engine, site = use
                may_only_move = use[:2] in brought_in & sent_out and held.itemsize == taken_as.itemsize
                certain = (is_float(taken_as) and not may_only_move) or held == np.float64
                verb = "reads" if array.read else "writes"
                story = Story(
                    f"the kernel {verb} {array.name} as {taken_as}, but the array passed holds {held}",
                    [locate(engine, site, f"{engine.name} {verb} it here")],
                    f"{retyping(taken_as)}.",
                )
                log.add(rules.ARRAY_TYPE if certain else rules.ARRAY_REINTERPRETED, array.name, engine, story.itself)


def _is_alike(element: np.dtype[Any], held: np.dtype[Any]) -> bool:
    return element == held or (element.itemsize == held.itemsize and not is_float(element) and not is_float(held))


def _is_raw(element: np.dtype[Any], held: np.dtype[Any]) -> bool:
    """Libraries move any data as bytes, or as unsigned integers of its own size."""
    return element.kind == "u" and element.itemsize in (1, held.itemsize)


def _has_data(window: Window) -> bool:
    """Most arrays show it at once, and looking at the rest would map every page."""
    data = window.data[window.start :][: window.size]
    return bool(data[:256].any() or data.max(initial=0))
