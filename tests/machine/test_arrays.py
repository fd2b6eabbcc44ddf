import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chipless.machine import arrays


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 20)), max_size=6))
def test_writes_through_packed_slices_match_writes_through_the_slices_themselves(spans):
    whole, expected = np.zeros(64, np.uint8), np.zeros(64, np.uint8)
    slices = [whole[start : start + size] for start, size in spans]
    segments, placements = arrays.pack([("slice", each) for each in slices])
    for (start, size), place in zip(spans, placements, strict=True):
        expected[start : start + size] += 1
        segments[place.segment].data[place.start : place.start + place.size] += 1
    arrays.unpack(slices, placements, dict(enumerate(segments)))
    assert np.array_equal(whole, expected)
