"""What a log's feedback means: its kind, its default reward, and what counts as liked."""

from typing import Literal

import numpy as np

from longplay.datasets.columns.scales import (
    NEUTRAL_STARS,
    Histogram,
    just_above,
    least_liked_amount,
)
from longplay.settings import Settings

Kind = Literal["rating", "click", "amount", "none"]

_GOAL_LEVELS = 64


class Feedback(Settings):
    """A summary of the training feedback, enough to interpret any later value."""

    kind: Kind = "none"
    #: The top of a rating scale; for amounts, the median of those above 0.
    scale: float = 1.0
    #: The rating that stands for no star: 0, unless the scale begins below that or far above.
    foot: float = 0.0
    heavy_tailed: bool = False
    #: An event is liked from this value up.
    least_liked: float = just_above(0)
    #: What the user asked that to be, if they did.
    threshold: float | None = None
    #: In a served log, a rating of 0 stands for a pick that got no answer.
    zero_is_ignored: bool = False
    mean: float = 1.0
    #: The best feedback; for amounts, the 95th percentile.
    top: float = 1.0

    @classmethod
    def describe(
        cls,
        values: np.ndarray,
        column: str | None,
        scale: float | None = None,
        threshold: float | None = None,
        zero_is_ignored: bool = False,
    ) -> Feedback:
        """Describe the `values` of the source column named `column` (None: there is none).

        `scale` and `threshold` are the user's own, where they give them.
        """
        if column is None:
            return cls(zero_is_ignored=zero_is_ignored)
        histogram = Histogram.of(values)
        kind = "rating" if scale else _kind(histogram, column)
        top, foot, heavy_tailed = histogram.high, 0.0, False
        if kind == "rating":
            foot, scale = histogram.ends(scale)
            liked = just_above(foot + (scale - foot) * NEUTRAL_STARS / 5)
            # Where the ratings differ only in their last bits, rounding could put it past them all.
            liked = min(liked, scale)
        elif kind == "click":
            liked = just_above(0) if top > 0 or histogram.low == top else top
        else:
            liked, sizes = least_liked_amount(values), np.abs(values[values != 0])
            scale = float(np.median(sizes))
            top = float(np.quantile(values, 0.95)) or top
            # A goal's few levels are the user's own weights, and stay as they are.
            weighed = column == "goal" and len(np.unique(sizes)) <= _GOAL_LEVELS
            heavy_tailed = bool(sizes.max() > 10 * scale) and not weighed
        if threshold is not None:  # what was shown and ignored is not liked, however low the bar
            ignorable = zero_is_ignored or kind != "rating"
            liked = max(threshold, just_above(0)) if ignorable and histogram.high > 0 else threshold
        return cls(
            kind=kind,
            scale=1.0 if scale is None else scale,
            foot=foot,
            heavy_tailed=heavy_tailed,
            least_liked=liked,
            threshold=threshold,
            zero_is_ignored=zero_is_ignored,
            mean=float(values.mean(dtype=np.float64)),
            top=top,
        )

    @property
    def reward_rule(self) -> Literal["graded", "one", "feedback"]:
        """The name of the default reward."""
        return "graded" if self.kind == "rating" else "one" if self.kind == "none" else "feedback"

    @property
    def usual(self) -> float:
        """What an event of a history counts as, if it gives no feedback."""
        return self.top if self.kind == "click" else self.mean

    def stars(self, values: np.ndarray) -> np.ndarray:
        """Ratings on a scale of five.

        >>> Feedback(kind="rating", foot=-3, scale=2).stars(np.array([-2, 0, 2])).tolist()
        [1.0, 3.0, 5.0]
        """
        return 5 * (values - np.float32(self.foot)) / np.float32(self.scale - self.foot)

    def rating_of(self, stars: np.ndarray) -> np.ndarray:
        """The inverse of `stars`."""
        return self.foot + (self.scale - self.foot) * (stars / 5)

    def reward(self, values: np.ndarray) -> np.ndarray:
        """The default reward: `graded` for ratings, `one` without feedback, else `feedback`.

        >>> Feedback(kind="rating", scale=10).reward(np.array([2, 6, 7, 8, 10])).tolist()
        [-1.0, -1.0, 0.0, 1.0, 2.0]
        """
        if self.kind == "rating":
            return np.interp(self.stars(values), [3, 4, 5], [-1, 1, 2]).astype(np.float32)
        return (values > 0).astype(np.float32) if self.kind == "none" else self.tamed(values)

    def tamed(self, values: np.ndarray) -> np.ndarray:
        """Amounts in units of their median, with a heavy tail drawn in by a logarithm."""
        if self.kind == "amount":
            values = values / self.scale
        if self.heavy_tailed:
            values = np.sign(values) * np.log2(1 + np.abs(values))
        return values.astype(np.float32)

    def ignored(self, values: np.ndarray) -> np.ndarray:
        """Whether each row was shown and not taken up: no click, or an amount of nothing.

        A log without feedback holds only ones, but a later one, such as a server's, may not.
        """
        return (values <= 0) & (self.zero_is_ignored or self.kind != "rating")

    def liked(self, values: np.ndarray) -> np.ndarray:
        """Whether each value is liked. Training, serving and the metrics all ask this."""
        return values.astype(np.float32, copy=False) >= np.float32(self.least_liked)


def _kind(histogram: Histogram, column: str) -> Kind:
    if set(histogram.levels[:4].tolist()) <= {-1, 0, 1}:
        return "click"
    return "rating" if histogram.is_rating(column) else "amount"
