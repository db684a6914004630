import numpy as np
import pytest
from scipy import sparse

from longplay import LongplayError
from longplay.classic import ease


def test_items_that_always_go_together_keep_their_weights_under_a_small_penalty():
    """In single precision 400,000 + 0.01 is 400,000, and the matrix is singular."""
    weights = ease.item_weights(sparse.csr_array(np.ones((400_000, 3), np.float32)), 0.01)
    assert weights.dtype == np.float32
    np.testing.assert_allclose(weights, (1 - np.eye(3)) / 2, atol=1e-5)


def test_so_do_users_who_had_the_same_items():
    x = np.ones((3, 400_000), np.float32)
    weights, own = ease.user_weights(sparse.csr_array(x), 0.01)
    np.testing.assert_allclose(x[0] @ x.T @ weights - own, 1, atol=1e-3)


def test_a_matrix_that_cannot_be_inverted_is_an_error():
    with pytest.raises(LongplayError, match="Raise --set reg"):
        ease.regularised_inverse(sparse.csr_array(np.ones((2, 4), np.float32)), 1e-30)
