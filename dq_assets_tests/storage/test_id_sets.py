import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dq_assets.storage.id_sets import IdSet

IDS = st.lists(st.integers(0, 30) | st.integers(2**40, 2**40 + 3))


@given(IDS, IDS)
def test_it_is_a_set_with_one_form_for_the_same_ids(first, second):
    one, other, a, b = IdSet.of(np.array(first)), IdSet.of(np.array(second)), set(first), set(second)
    for found, expected in ((one, a), (one | other, a | b), (one & other, a & b), (one - other, a - b)):
        assert (found.ids.tolist(), len(found)) == (sorted(expected), len(expected))
        assert found == IdSet.of(np.array(list(expected))) == IdSet.from_text(found.text)
    assert one.has(np.array(second)).tolist() == [value in a for value in second]
