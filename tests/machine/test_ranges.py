import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chipless.machine import ranges

SIZE = 24
masks = st.lists(st.booleans(), min_size=SIZE, max_size=SIZE).map(np.array)


def members(table):
    return [byte for start, stop, *_ in table.tolist() for byte in range(start, stop)]


@given(masks, masks)
def test_tables_of_ranges_agree_with_masks(one, other):
    ours, theirs = ranges.from_mask(one), ranges.from_mask(other)
    assert np.array_equal(ranges.to_mask(ours, SIZE), one) and ranges.total(ours) == one.sum()
    assert members(ranges.intersection(ours, theirs)) == np.flatnonzero(one & other).tolist()
    assert members(ranges.difference(ours, theirs)) == np.flatnonzero(one & ~other).tolist()
    assert ranges.meet(ours, theirs) == (one & other).any()
    assert np.array_equal(ranges.union(theirs, ours), ranges.from_mask(one | other))
    for (start, stop), our_row, their_row in zip(*ranges.overlaps(ours, theirs), strict=True):
        assert set(range(start, stop)) == set(range(*ours[our_row])) & set(range(*theirs[their_row]))
