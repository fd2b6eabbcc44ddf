"""Runs two code objects on the same inputs, and finds where they first differ."""

import numbers
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from chipless.amd.binary.names import plain_name
from chipless.amd.host.code import CodeObject, run
from chipless.amd.model.dispatch import Dispatch
from chipless.amd.model.geometry import Sizes
from chipless.machine.layouts import Array
from chipless.machine.watchdog import Timeout
from chipless.report import InputError, Location, Report
from chipless.report.errors import entry_point
from chipless.report.text import counted, printable
from chipless.runtime.python_api import conclude


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The first element of one array that differs. Each pair is of the first code object, and then the second."""

    argument: str
    index: tuple[int, ...]
    values: tuple[Any, Any]
    """None for an element of a `chipless.empty` array that was never written."""
    written_at: tuple[Location | None, Location | None]
    count: int
    """How many elements of the array differ."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    differences: list[Difference]
    reports: tuple[Report, Report]

    @property
    def ok(self) -> bool:
        """True when the results agree, and neither run has an error."""
        return not self.differences and all(report.ok for report in self.reports)

    def __str__(self) -> str:
        lines = []
        for each in self.differences:
            lines += [f"{each.argument} differs in {counted(each.count, 'element')}, first at {list(each.index)}"]
            for side, value, place in zip(_SIDES, each.values, each.written_at, strict=True):
                lines += [printable(f"  {side}: {'nothing' if value is None else value}, {_written(place)}")]
        parts = ["\n".join(lines) or ("the results agree" if self.ok else "the results agree, but a run has errors")]
        parts += [f"{side}:\n{report}" for side, report in zip(_SIDES, self.reports, strict=True) if report.findings]
        return "\n\n".join(parts)


_SIDES = ("first", "second")


@entry_point
def compare(
    first: CodeObject,
    second: CodeObject,
    kernel: str,
    /,
    *arguments: Any,
    grid: Sizes,
    block: Sizes,
    shared_bytes: int = 0,
    tolerance: float = 0.0,
    timeout: Timeout = "auto",
) -> Comparison:
    """Run `kernel` of both, each on copies of the arguments. No finding raises, and no array of the caller's changes.

    Floats may differ by `tolerance` times their array's largest finite value. Any NaN equals any other.
    """
    if not isinstance(tolerance, numbers.Real) or not tolerance >= 0:
        raise InputError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    # Only the model keeps which wave wrote each element.
    runs = (
        run(code, kernel, arguments, grid, block, shared_bytes, timeout, natively=False) for code in (first, second)
    )
    (one, ours), (other, theirs) = runs
    for each in (one, other):
        conclude(each.report, False, [plain_name(each.memory.setup.kernel.name)], finished=each.finished)
    differences, (left, right) = [], (cast(Dispatch, each.memory) for each in (one, other))
    for (name, array), here, there in zip(ours.arrays, ours.placements, theirs.placements, strict=True):
        a, a_unwritten = left.result(here, array.dtype)
        b, b_unwritten = right.result(there, array.dtype)
        unequal = (a_unwritten != b_unwritten) | (_unequal(a, b, tolerance) & ~a_unwritten)
        if unequal.any():
            at = int(unequal.argmax())
            difference = Difference(
                argument=name,
                index=tuple(map(int, np.unravel_index(at, array.shape))),
                values=(None if a_unwritten[at] else a[at].item(), None if b_unwritten[at] else b[at].item()),
                written_at=(left.last_write(here, at), right.last_write(there, at)),
                count=int(unequal.sum()),
            )
            differences.append(difference)
    return Comparison(differences=differences, reports=(one.report, other.report))


def _unequal(a: Array, b: Array, tolerance: float) -> Any:
    if a.dtype.kind in "iub" or not np.can_cast(a.dtype, np.float64):
        return (a.view(np.uint8) != b.view(np.uint8)).reshape(-1, a.itemsize).any(axis=1)
    with np.errstate(all="ignore"):
        a, b = a.astype(np.float64), b.astype(np.float64)
        allowed = tolerance * np.abs(a[np.isfinite(a)]).max(initial=0)
        return ~np.isclose(a, b, rtol=0, atol=allowed, equal_nan=True)


def _written(place: Location | None) -> str:
    if place is None:
        return "which the kernel did not write"
    return f"{place.note} at {place.short}: {place.source}"
