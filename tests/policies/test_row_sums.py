import numpy as np
import pytest

import longplay
from longplay.policies.row_sums import SumState


@pytest.mark.parametrize("items", [12, 90])  # EASE has a form for each
@pytest.mark.parametrize(
    ("name", "liked_only"), [("ease", False), ("ease", True), ("item-knn", False)]
)
def test_sums_kept_up_event_by_event_are_those_made_afresh(name, liked_only, items):
    rng = np.random.default_rng(0)
    columns = {"user": (0, 20), "item": (0, items), "rating": (1, 6)}
    log = {column: rng.integers(*span, 400) for column, span in columns.items()}
    model = longplay.train(log, name, settings={"liked_only": liked_only})
    policy = model.policy
    state = policy.start(model.users.of_tables()[1])
    before = policy.scores(state)
    for rows in range(19, 10, -1):  # with repeats and dislikes
        events = rng.integers(12, size=rows), rng.integers(1, 6, rows).astype(np.float32)
        state = policy.observe(state[np.arange(rows)], *events)
    assert state.sums is not None and not np.allclose(policy.scores(state), before[:11])
    afresh = policy.scores(SumState(state.profiles))
    np.testing.assert_allclose(policy.scores(state), afresh, atol=1e-5)
