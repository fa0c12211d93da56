from hypothesis import given
from hypothesis import strategies as st

from devenv.kube.transport import warnings_in


@given(st.lists(st.lists(st.sampled_from([*'a", \\é', '299 - "'])).map("".join)))
def test_warnings_arrive_whole(texts):
    quoted = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
    assert warnings_in(", ".join(f'299 - "{text}"' for text in quoted)) == texts


def test_a_caches_own_warning_and_a_date_are_left_out():
    header = '110 proxy:80 "stale", 299 - "unknown field \\"a\\"" "Sat, 25 Aug 2012 23:34:45 GMT"'
    assert warnings_in(header) == ['unknown field "a"']
