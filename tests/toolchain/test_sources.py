from hypothesis import given
from hypothesis import strategies as st

from chipless.toolchain.sources import end_of_brackets, split_arguments

atoms = st.sampled_from(["x", "1'000", "')'", "','", '"a, (b"', r'"\"}"', r"'\''"])
expressions = st.recursive(
    atoms,
    lambda inner: st.builds(
        lambda pair, parts: f"f{pair[0]}{', '.join(parts)}{pair[1]}",
        st.sampled_from(["()", "[]", "{}", "<>"]),
        st.lists(inner, max_size=3),
    ),
)


@given(st.lists(expressions, min_size=1, max_size=5))
def test_arguments_split_only_at_their_own_commas(parts):
    assert split_arguments(" , ".join(parts)) == parts


@given(expressions, expressions)
def test_a_bracket_closes_where_it_was_written_to(inside, after):
    assert end_of_brackets(f"g({inside}) ({after})", 1) == len(inside) + 3
