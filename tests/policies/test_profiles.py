import numpy as np
from scipy import sparse

from longplay.policies.profiles import Profiles


def test_a_mean_of_zero_keeps_its_entry():
    def profiles(counts, sums):
        return Profiles(*(sparse.csr_array(np.array([each], float)) for each in (counts, sums)))

    both = profiles([1, 0, 2], [-1, 0, 6]) + profiles([1, 0, 1], [1, 0, 3])
    means = both.mean_feedback(lambda values: values + 10)
    assert means.toarray().tolist() == [[10, 0, 13]]
    assert both.had().toarray().tolist() == [[1, 0, 1]]
