import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_times, top_products


@given(st.integers(0, 999), st.integers(1, 70), st.sampled_from([0.03, 0.5]), st.booleans())
def test_each_rows_largest_positive_products_are_kept_with_ties_and_signs(seed, k, density, skip):
    rng = np.random.default_rng(seed)
    table = (
        rng.integers(-1, 3, (60, 12)) * (rng.random((60, 12)) < density) * 2.0 ** (seed % 40 - 20)
    )
    rows, columns = (Rows.from_sparse(sparse.csr_array(each)) for each in (table, table.T))
    whole = table @ table.T
    assert (dense_times(rows, table.T.astype(np.float32, order="C")) == whole).all()
    if skip:
        np.fill_diagonal(whole, 0)
    found = top_products(rows, columns, 60, k, skip).toarray()
    assert (np.sort(found)[:, -k:] == np.sort(whole.clip(0))[:, -k:]).all()
    assert ((found > 0).sum(1) <= k).all() and (found[found > 0] == whole[found > 0]).all()
