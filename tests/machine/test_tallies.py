import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipless.machine.native_clocks import NativeClock
from chipless.machine.tallies import Audit, Tally

pytestmark = pytest.mark.usefixtures("machine")

ENGINES = range(1, 5)
signals = st.lists(
    st.tuples(st.lists(st.integers(0, 5), min_size=4, max_size=4), st.integers(1, 3)), min_size=1, max_size=6
)


def credited(sent, count, known):
    """What a wait that ends as early as it can is told, and what the audit then asks for."""
    tally, proof = Tally(audit := Audit(known)), None
    for number, (times, amount) in enumerate(sent):
        clock = NativeClock()
        for engine, time in zip(ENGINES, times, strict=True):
            clock.advance(engine, time)
        tally.add(number, number, clock, amount)
        if proof is None and tally.total >= count:
            proof = tally.proof_of(count)
    return [proof[engine] for engine in ENGINES], audit.corrected()


@settings(max_examples=300)
@given(signals, st.data())
def test_a_wait_proves_what_every_way_of_reaching_its_count_has_in_common(sent, data):
    count = data.draw(st.integers(1, sum(amount for _, amount in sent)))
    subsets = (chosen for size in range(len(sent)) for chosen in itertools.combinations(sent, size + 1))
    enough = [chosen for chosen in subsets if sum(amount for _, amount in chosen) >= count]
    common = [min(max(times[index] for times, _ in chosen) for chosen in enough) for index in range(len(ENGINES))]
    first, correction = credited(sent, count, {})
    assert (correction is None) == (first == common)
    assert credited(sent, count, correction or {}) == (common, None)
