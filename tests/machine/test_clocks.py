import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipless.machine.clocks import Clock
from chipless.machine.native_clocks import NativeClock

ENGINES = 150
clock_numbers = st.integers(0, 3)
news = st.dictionaries(st.integers(1, ENGINES), st.integers(1, 10**6), max_size=60)


@pytest.mark.parametrize("kind", [Clock, NativeClock])
@given(st.lists(st.tuples(clock_numbers, clock_numbers, news), max_size=12))
def test_clocks_merge_as_plain_dicts_would_and_a_copy_stays_as_it_was(machine, kind, steps):
    clocks, plain, copies = [kind() for _ in range(4)], [{} for _ in range(4)], []
    for sender, receiver, times in steps:
        for engine, time in times.items():
            clocks[sender].advance(engine, time)
            plain[sender][engine] = max(time, plain[sender].get(engine, 0))
        copies.append((clocks[sender].including(0, 0), dict(plain[sender])))
        clocks[receiver].merge(copies[-1][0])
        plain[receiver] |= {engine: max(time, plain[receiver].get(engine, 0)) for engine, time in plain[sender].items()}
    for clock, expected in [*zip(clocks, plain, strict=True), *copies]:
        assert {engine: clock[engine] for engine in range(ENGINES + 2) if clock[engine]} == expected
