"""The scale of a column of feedback, taken from its own values, and the values that are off it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from longplay.datasets.columns.roles import AMOUNT_NAMES, EVENT_NAMES, RATING_NAMES, fold
from longplay.datasets.files.table import Table
from longplay.errors import logger

#: A rating is liked above this many stars out of five.
NEUTRAL_STARS = 3.5

_USUAL_TOPS = (5, 10, 100)
_NO_ANSWER_CODES = [sign * (10**digits - 1) for digits in range(1, 7) for sign in (1, -1)]
_MOST_STEPS = 200  # a scale with more is continuous
_ENOUGH = 20  # ratings, to tell from them that another value does not belong
_RARE = 0.01


class Histogram(NamedTuple):
    """The distinct values of some feedback in ascending order, and how often each occurs."""

    levels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Histogram:
        levels, counts = np.unique(values, return_counts=True)
        return cls(levels.astype(float), counts)

    def keep(self, which: np.ndarray | slice) -> Histogram:
        return Histogram(self.levels[which], self.counts[which])

    @property
    def low(self) -> float:
        return float(self.levels[0])

    @property
    def high(self) -> float:
        return float(self.levels[-1])

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def step(self) -> float:
        """The scale's step, or 0 if it is continuous. A rare value between two steps is ignored.

        >>> stars = np.array([1, 2, 3, 4, 5] * 30 + [3.7])
        >>> Histogram.of(stars).step, Histogram.of(np.arange(300)).step
        (1.0, 0.0)
        """
        step, common = _least_gap(self.levels), self.levels[20 * self.counts >= self.counts.max()]
        if 4 <= len(common) <= _MOST_STEPS and (coarser := _least_gap(common)):
            places = (self.levels - common[0]) / coarser
            between = ~np.isclose(places, places.round(), atol=1e-3)
            if not between[[0, -1]].any() and self.counts[between].sum() <= _RARE * self.total:
                step = coarser
        return step if self.high - self.low <= _MOST_STEPS * step else 0.0

    def is_rating(self, column: str) -> bool:
        """Whether a column of this name with these values holds ratings, and not amounts."""
        name = fold(column)
        if name in RATING_NAMES.split():
            shares = self.low >= 0 and self.high <= 1
            return not (shares or self._has_long_tail())
        if _names_amounts(name):
            return False
        # Otherwise, ratings lie on a short grid, and unlike counts do not pile up at its foot.
        on_grid = self.low >= 0 and 3 <= self.high <= 10 and not (self.levels * 2 % 1).any()
        return on_grid and not (self.low <= 1 and self.counts[0] > 0.4 * self.total)

    def ends(self, top: float | None = None) -> tuple[float, float]:
        """The ratings that stand for no star and for five. `top` is the latter, if it is known.

        >>> Histogram.of(np.arange(1, 8)).ends(), Histogram.of(np.arange(-2, 3)).ends()
        ((0.0, 7.0), (-3.0, 2.0))
        """
        step = self.step
        if top:
            return self._foot(top, step), top
        # A small log, or one on a fine scale, may never reach the top that its users were offered.
        for usual in sorted({*_USUAL_TOPS, -self.low if step else 0}):
            if usual >= self.high and usual > 0:
                foot = self._foot(usual, step)
                unused = (usual - self.high) / (usual - self.low + step or 1)
                by_chance = unused < 0.05 or (1 - unused) ** self.total > _RARE
                liked = 5 * (self.high - foot) > NEUTRAL_STARS * (usual - foot) * (1 + 1e-5)
                if (by_chance and liked) or len(self.levels) == 1:
                    return foot, float(usual)
        return self._foot(self.high, step), self.high

    def zero_means_unrated(self) -> bool:
        """Whether 0 is far commoner than the lowest real ratings, such as 1 and 2."""
        if self.low != 0 or len(self.levels) < 4:
            return False
        lowest = self.counts[1:][self.levels[1:] <= max(2, self.high / 5)].sum() / 2
        return bool(self.counts[0] > max(3 * lowest, 0.1 * self.total, _ENOUGH / 2))

    def without_strays(self) -> Histogram:
        """Without codes for "no answer", such as -1 or 99, and rare values above the scale."""
        histogram = self
        while len(histogram.levels) > 2:
            lower, upper = histogram.keep(slice(-1)), histogram.keep(slice(1, None))
            if lower._is_far(histogram.high):
                histogram = lower
            elif upper._is_far(histogram.low) or upper._is_lone_negative(histogram.low):
                histogram = upper
            elif (count := histogram._levels_up_to_ceiling()) < len(histogram.levels):
                histogram = histogram.keep(slice(count))
            else:
                break
        return histogram

    def _foot(self, top: float, step: float) -> float:
        if self.low < 0:  # such a scale reaches as far down as up
            return min(self.low, -top) - step
        # Points that begin high up, as wine's do at 80, would all be liked if counted from 0.
        begins_high = len(self.levels) > 5 and 5 * self.low > NEUTRAL_STARS * top > 0
        return self.low - step if begins_high and self.low < top else 0.0

    def _has_long_tail(self) -> bool:
        """As a count of votes has, though its column may be called `score`."""
        near_foot = (self.levels <= self.low + (self.high - self.low) / 4) & (self.levels != 0)
        rated = self.counts[self.levels != 0].sum()
        return len(self.levels) > 21 and bool(self.counts[near_foot].sum() > 0.85 * rated)

    def _is_far(self, value: float) -> bool:
        times = 1.5 if value in _NO_ANSWER_CODES else 10
        return self.total >= _ENOUGH and abs(value) >= times * max(self.high, -self.low)

    def _is_lone_negative(self, value: float) -> bool:
        """Whether `value` is the one negative beside a scale that is not built around 0."""
        around_zero = -value == self.high or (self.low == 0 and self.high <= 3)
        return (
            value < 0 <= self.low and self.high >= 3 and self.total >= _ENOUGH and not around_zero
        )

    def _levels_up_to_ceiling(self) -> int:
        """How many levels reach up to a well-used one that has only a few values above it."""
        levels, below = self.levels, self.counts.cumsum()
        above = self.total - below
        few = (above > 0) & (above <= max(_RARE * self.total, 2)) & (below >= _ENOUGH)
        span = levels - self.low
        # Ratings within a tenth of the span of each level: on a short scale, that level's own.
        near = below - np.append(0, below)[np.searchsorted(levels, levels - span / 10)]
        gap = np.diff(levels, append=np.inf)
        # A scale whose upper levels are used less and less has not ended.
        abrupt = near * np.minimum(np.arange(len(levels)) + 1, 10) >= below / 2
        usual = np.isin(levels, _USUAL_TOPS)
        ended = usual | (gap > span / 2) | (abrupt & (gap >= span / 20))
        for index in np.flatnonzero(few & ended & (near >= 10 * above) & (span > 0)):
            rest = self.keep(slice(index + 1))
            climbs = np.diff(levels[index:]).max() <= rest.step * 1.001
            if not (climbs and self.high in _USUAL_TOPS):  # else it is a rarely used top level
                return int(index) + 1
        return len(levels)


def without_non_ratings(
    table: Table,
    column: str,
    values: pl.Series,
    kept: Iterable[float] = (),
    records_picks: bool = False,
) -> pl.Series:
    """The feedback `values` of `column`, with those that are not ratings on its scale left blank.

    Each kind is named in a warning, with its first line. Values in `kept` stay, and so does 0 in a
    log that `records_picks`, where it is a recommendation that got no answer.
    """
    name = fold(column)
    if table.served or _names_amounts(name) or not values.count():
        return values
    whole = Histogram.of(values.drop_nulls().to_numpy())
    scale = whole.without_strays()
    if not scale.is_rating(column):
        return values
    strays = np.setdiff1d(whole.levels, [*kept])
    strays = strays[(strays < scale.low) | (strays > scale.high)]
    if name not in RATING_NAMES.split() and table.has_header and not whole.is_rating(column):
        # Beside small rewards, a large or a negative one may well be real.
        strays = strays[np.isin(strays, _NO_ANSWER_CODES)]
    blank = values.is_in(strays.tolist()).fill_null(False)
    if len(strays):
        _note(table, column, blank, f"is off the scale of {scale.low:g} to {scale.high:g}", values)
    if scale.zero_means_unrated() and not records_picks and 0 not in kept:
        zeros = (values == 0).fill_null(False)
        _note(table, column, zeros, "is far commoner than the lowest ratings", values)
        blank |= zeros
    return values.set(blank, None) if blank.any() else values


def just_above(value: float) -> float:
    """The least feedback above `value`. Feedback is held in 32 bits."""
    following = np.nextafter(np.float32(value), np.float32(np.inf))
    return float(following if value else np.finfo(np.float32).tiny)


def least_liked_amount(values: np.ndarray) -> float:
    """Amounts are liked above their median, or at it if none is higher.

    >>> least_liked_amount(np.array([1, 5, 5, 5])), round(least_liked_amount(np.array([1, 2, 9])))
    (5.0, 2)
    """
    low, high = float(values.min()), float(values.max())
    if low == high == 0:
        return just_above(0)
    median = float(np.quantile(values, 0.5, method="lower"))
    return min(just_above(max(median, 0)), high)


def _names_amounts(name: str) -> bool:
    return name in (*AMOUNT_NAMES.split(), *EVENT_NAMES.split(), "clicks", "goal")


def _least_gap(levels: np.ndarray) -> float:
    gaps = np.diff(levels.round(6)).round(6)
    return float(gaps[gaps > 0].min()) if gaps.any() else 0.0


def _note(table: Table, column: str, rows: pl.Series, problem: str, values: pl.Series) -> None:
    first = rows.arg_true()[0]
    place, value = table.place_of(first), f"{values[first]:g}"
    logger.warning(
        f"{place}: {value} in column {column!r} {problem}, so it is read as no rating "
        f"({rows.sum():,} of {len(rows):,} rows). If it is a real rating, give "
        f"--weights {value}={value}."
    )
