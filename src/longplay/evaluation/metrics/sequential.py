"""Tests of two arms that stay valid however often one looks, and the users that they need.

They are mixture sequential probability ratio tests (Robbins, 1970). With equal arms, the
likelihood of the data averaged over a prior on the lift, divided by that with no lift, is a
martingale. By Ville's inequality, the chance that it ever reaches 1 / alpha is at most alpha.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln, ndtri, xlog1py, xlogy

from longplay.evaluation.metrics.intervals import Estimate

ALPHA, POWER = 0.05, 0.8
#: The prior on a relative lift is an even mix of centred normals with these standard deviations.
#: It decides only how soon a lift is found: about equally soon, for any from 1% to 100%.
_LIFTS = np.array([0.02, 0.1, 0.5])


@dataclass(frozen=True)
class Totals:
    """One entry for each user of an arm. Its metric is sum(numerator) / sum(denominator)."""

    numerator: np.ndarray
    denominator: np.ndarray

    @classmethod
    def per_user(cls, values: np.ndarray) -> Totals:
        return cls(values, np.ones(len(values)))

    def __len__(self) -> int:
        return len(self.numerator)

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            np.r_[self.numerator, other.numerator], np.r_[self.denominator, other.denominator]
        )

    @property
    def mean(self) -> float:
        return float(self.numerator.sum() / self.denominator.sum())

    @property
    def magnitude(self) -> float:
        """`mean`, if no feedback is negative."""
        return float(np.abs(self.numerator).sum() / self.denominator.sum())

    @property
    def variance(self) -> float:
        """Of `mean`, times the number of users, by the delta method."""
        residuals = (self.numerator - self.mean * self.denominator) / self.denominator.mean()
        return float(residuals @ residuals / max(len(self) - 1, 1))

    def estimate(self, most: float = math.inf) -> Estimate:
        """The metric, with an interval that holds at every look and ends at `most` at the latest."""
        if not self.denominator.any():
            return Estimate(reason="There is nothing to average.")
        if len(self) < 2 or not self.variance:
            return Estimate(value=self.mean)
        reach = _reach(self.variance / len(self), self.magnitude)
        low = self.mean - reach if self.numerator.min() < 0 else max(self.mean - reach, 0)
        return Estimate(value=self.mean, low=low, high=min(self.mean + reach, most))


class Lift(NamedTuple):
    difference: Estimate  # the challenger's mean less the control's
    relative: Estimate  # that, over the control's; it excludes 0 only if `difference` does


def lift(control: Totals, challenger: Totals) -> Lift:
    """The challenger's gain, with 95% intervals that hold at every look at once.

    An arm's variance is taken as at least that of both arms together. With heavy tails, a small
    arm that has met no heavy user yet has both too low a mean and too low a variance, and would
    lose for it. The relative interval is Fieller's (1954).

    >>> clicks = (Totals.per_user(np.arange(5000) % each == 0) for each in (10, 5))
    >>> found = lift(*clicks).relative
    >>> round(found.value, 2), round(found.low, 2), round(found.high, 2)
    (1.0, 0.66, 1.45)
    """
    if not (control.denominator.any() and challenger.denominator.any()):
        return Lift(*[Estimate(reason="An arm has nothing to average.")] * 2)
    both = control + challenger
    if not both.variance:
        return Lift(*[Estimate(reason="Every user has the same value.")] * 2)
    base, new = control.mean, challenger.mean
    base_noise, new_noise = (
        max(arm.variance, both.variance) / len(arm) for arm in (control, challenger)
    )
    gain, reach = new - base, _reach(base_noise + new_noise, both.magnitude)
    difference = Estimate(value=gain, low=gain - reach, high=gain + reach)
    if base <= 0:
        return Lift(difference, Estimate(reason="The control's mean is not above 0."))
    # The ratios r at which (new - r * base)² is at most z² * (new_noise + r² * base_noise).
    z_squared = reach**2 / (base_noise + new_noise)
    curvature = base**2 - z_squared * base_noise
    if curvature <= 0:  # the control's mean may be 0, so the ratio has no bounds
        return Lift(difference, Estimate(value=gain / base))
    root = math.sqrt((base * new) ** 2 - curvature * (new**2 - z_squared * new_noise))
    low, high = ((base * new + side * root) / curvature - 1 for side in (-1, 1))
    low = low if both.numerator.min() < 0 else max(low, -1)
    return Lift(difference, Estimate(value=gain / base, low=low, high=high))


def users_needed(gain: float, variation: float, share: float = 0.5) -> int:
    """The users for each arm with which `lift` shows a relative `gain`, with a power of 80%.

    `variation` is the standard deviation of a user's total feedback, over its mean. The challenger
    gets a `share` of the users; unless that is half, the count is that of the smaller arm.
    A test that is looked at only once, at its end, would need about 40% as many.

    >>> users_needed(0.1, variation=1.0)
    3961
    """
    if not gain or variation <= 0:
        raise ValueError("No number of users shows a gain of 0, or one in a constant feedback.")
    shares = np.array([1 - share, share])
    # A gain is taken to scale the feedback, and so its spread. A loss may leave the spread as it is.
    variances = (variation * np.array([1, 1 + max(gain, 0)])) ** 2
    pooled = shares @ variances + shares.prod() * gain**2
    true, assumed = ((each / shares).sum() for each in (variances, variances.clip(pooled)))
    magnitude = shares @ [1, abs(1 + gain)]

    def shortfall(log_users: float) -> float:
        users = math.exp(log_users)
        return _reach(assumed / users, magnitude) + ndtri(POWER) * (true / users) ** 0.5 - abs(gain)

    return math.ceil(math.exp(brentq(shortfall, -20, 200)) * shares.min())


def split_p_value(challengers: int, users: int, share: float) -> float:
    """For the hypothesis that each user joins the challenger with a chance of `share`.

    The prior on the true share is uniform. By hand, for 9 of 9 at a half: 0.5⁹ / (1 / 10).

    >>> round(split_p_value(9, 9, 0.5), 4), split_p_value(103, 1000, 0.1)
    (0.0195, 1.0)
    """
    controls = users - challengers
    as_planned = xlogy(challengers, share) + xlog1py(controls, -share)
    return math.exp(min(as_planned - betaln(challengers + 1, controls + 1), 0))


def _reach(variance: float, magnitude: float) -> float:
    """The error of a mean with this `variance` at which the likelihood ratio is 1 / ALPHA."""
    information = (_LIFTS * magnitude) ** 2 / variance
    slopes, penalties = information / (1 + information) / 2, np.log1p(information) / 2
    needed = math.log(len(_LIFTS) / ALPHA)
    one_suffices = ((needed + penalties) / slopes).min()
    z_squared = brentq(
        lambda z2: np.logaddexp.reduce(slopes * z2 - penalties) - needed, 0, 2 * one_suffices
    )
    return math.sqrt(z_squared * variance)
