import numpy as np
import pytest
from scipy import stats

from longplay.evaluation.metrics.sequential import Totals, lift, split_p_value, users_needed

LOOKS = 20
# (rng, users, 1 + the lift) -> each user's feedback; and its standard deviation over its mean
FEEDBACK = {
    "clicks": (lambda rng, n, scale: 1.0 * (rng.random(n) < 0.2 * scale), 2.0),
    "heavy-tailed": (
        lambda rng, n, scale: scale * rng.lognormal(0, 1.5, n),
        (np.e**2.25 - 1) ** 0.5,
    ),
}


def looks(*arms):
    for look in range(1, LOOKS + 1):
        yield lift(*(Totals.per_user(arm[: len(arm) * look // LOOKS]) for arm in arms))


def excludes(estimate, truth):
    return estimate.low is not None and not estimate.low <= truth <= estimate.high


@pytest.mark.parametrize(("kind", "share"), [("clicks", 0.5), ("heavy-tailed", 0.1)])
def test_equal_arms_rarely_have_a_winner_and_a_planted_lift_mostly_does(kind, share):
    (draw, variation), rng = FEEDBACK[kind], np.random.default_rng(0)
    small = users_needed(0.5, variation, share)

    def winners(scale):
        arms = (
            (draw(rng, round(small * (1 - share) / share), 1), draw(rng, small, scale))
            for _ in range(60)
        )
        return np.mean([any(excludes(at.difference, 0) for at in looks(*each)) for each in arms])

    assert winners(1) <= 0.05
    assert winners(1.5) >= 0.7


def test_the_relative_interval_holds_the_true_lift_at_every_look():
    rng = np.random.default_rng(1)
    tests = [looks(rng.exponential(1, 2000), rng.exponential(1.4, 2000)) for _ in range(60)]
    assert sum(any(excludes(at.relative, 0.4) for at in test) for test in tests) <= 3


def test_the_interval_ends_where_the_likelihood_ratio_is_twenty():
    values = np.arange(1000) % 2 * 2.0  # a mean of 1
    reach = lift(Totals.per_user(values), Totals.per_user(values)).difference.high
    error = (2 / 999) ** 0.5
    mixed = np.mean([stats.norm.pdf(reach, scale=np.hypot(error, s)) for s in (0.02, 0.1, 0.5)])
    assert mixed / stats.norm.pdf(reach, scale=error) == pytest.approx(20)


def test_a_rate_is_as_uncertain_as_its_users_are_few():
    clicks, shown = np.arange(200) % 2 * 1.0, np.ones(200)
    once, often = (Totals(clicks * times, shown * times).estimate() for times in (1, 50))
    assert (often.value, often.low, often.high) == pytest.approx((0.5, once.low, once.high))


def test_a_control_at_or_below_zero_has_a_difference_but_no_relative_lift():
    noise = np.tile([-1.0, 1], 500)
    found = lift(Totals.per_user(noise - 1), Totals.per_user(noise + 1))
    assert found.difference.value == 2 and found.difference.low > 0
    assert found.relative.value is None


@pytest.mark.parametrize(
    ("control", "challenger"), [([], [1]), ([0, 0], [0]), ([0], [1]), ([1, 1, 1], [5, 5])]
)
def test_a_handful_of_users_shows_nothing(control, challenger):
    arms = (Totals.per_user(np.array(each, float)) for each in (control, challenger))
    assert not excludes(lift(*arms).difference, 0)


def test_a_split_that_loses_users_is_noticed():
    assert split_p_value(9_000, 100_000, 0.1) < 1e-6 < 0.5 < split_p_value(10_100, 100_000, 0.1)
