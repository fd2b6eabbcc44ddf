"""Sets of bytes, as tables of ranges.

Each row is a start and a stop, and may go on with labels. The rows are in order and do not overlap.
"""

import numpy as np
from numpy.typing import NDArray

Ranges = NDArray[np.int64]
Indices = NDArray[np.intp]

NONE: Ranges = np.zeros((0, 2), np.int64)
_EVERYTHING = 1 << 62


def single(start: int, stop: int) -> Ranges:
    return np.array([[start, stop]], np.int64) if start < stop else NONE


def from_mask(mask: NDArray[np.bool_]) -> Ranges:
    if (is_whole := mask.all()) or not mask.any():
        return single(0, mask.size) if is_whole else NONE
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).astype(np.int64).reshape(-1, 2)


def to_mask(ranges: Ranges, size: int) -> NDArray[np.bool_]:
    if not len(ranges):
        return np.zeros(size, bool)
    lengths = np.diff(ranges[:, :2].ravel(), prepend=0, append=size)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def total(ranges: Ranges) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


def union(*tables: Ranges, gap: int = 0) -> Ranges:
    """Without labels. The rows may be in any order and overlap. Ranges no further apart than `gap` are joined."""
    rows = np.concatenate([NONE, *(table[:, :2] for table in tables)]) if tables else NONE
    if len(rows) < 2:
        return rows
    starts, stops = rows[rows[:, 0].argsort(kind="stable")].T
    stops = np.maximum.accumulate(stops)
    breaks = starts[1:] > stops[:-1] + gap
    return np.column_stack([starts[np.append(True, breaks)], stops[np.append(breaks, True)]])


def overlaps(ours: Ranges, theirs: Ranges) -> tuple[Ranges, Indices, Indices]:
    """Each range that the two share, with our labels, and the row of each table that it comes from."""
    first = theirs[:, 1].searchsorted(ours[:, 0], "right")
    counts = theirs[:, 0].searchsorted(ours[:, 1], "left") - first
    our_rows = np.repeat(np.arange(len(ours)), counts)
    their_rows = np.arange(len(our_rows)) + (first + counts - counts.cumsum())[our_rows]
    shared = ours[our_rows]
    shared[:, 0] = np.maximum(shared[:, 0], theirs[their_rows, 0])
    shared[:, 1] = np.minimum(shared[:, 1], theirs[their_rows, 1])
    return shared, our_rows, their_rows


def meet(ours: Ranges, theirs: Ranges) -> bool:
    """Whether they share any byte."""
    first = theirs[:, 1].searchsorted(ours[:, 0], "right")
    return bool((np.append(theirs[:, 0], _EVERYTHING)[first] < ours[:, 1]).any())


def intersection(ours: Ranges, theirs: Ranges) -> Ranges:
    return overlaps(ours, theirs)[0]


def complement(ranges: Ranges) -> Ranges:
    gaps = np.concatenate([[-_EVERYTHING], ranges[:, :2].ravel(), [_EVERYTHING]]).reshape(-1, 2)
    return gaps[gaps[:, 0] < gaps[:, 1]]


def difference(ours: Ranges, theirs: Ranges) -> Ranges:
    return intersection(ours, complement(theirs)) if len(ours) and len(theirs) else ours
