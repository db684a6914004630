import numpy as np
import pytest

from longplay.learning.effects import Regression


def test_a_planted_effect_is_found_and_noise_is_not():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40_000, 4)).astype(np.float32)
    item = rng.integers(20, size=40_000)
    effects = Regression(
        2 * features[:, 0] + 3 * (item == 7) + rng.normal(0, 10, 40_000), np.arange(40_000) // 20
    )
    effects.control_for(features[:, 1:2])
    assert effects.ridge(features[:, :2]) == pytest.approx([2, 0], abs=0.15)
    assert not effects.ridge(features[:, 2:]).any()
    assert effects.by_item(item, 20).argmax() == 7
