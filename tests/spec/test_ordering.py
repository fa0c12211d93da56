import itertools

from hypothesis import given
from hypothesis import strategies as st

from devenv.spec.ordering import ancestors, foundation

NAMES = "abcde"
WAITS = st.fixed_dictionaries(
    {
        name: st.lists(st.sampled_from(NAMES[:i]) if i else st.nothing())
        for i, name in enumerate(NAMES)
    }
)


@given(WAITS, st.sets(st.sampled_from(NAMES)))
def test_the_foundation_is_the_largest_set_that_all_the_rest_wait_for(waits, barred):
    allowed = [name for name in NAMES if name not in barred]
    sound = [
        set(chosen)
        for size in range(len(allowed) + 1)
        for chosen in itertools.combinations(allowed, size)
        if all(ancestors(waits, waits[name]) >= {*chosen} for name in NAMES if name not in chosen)
    ]
    assert foundation(waits, barred) == sound[-1]
