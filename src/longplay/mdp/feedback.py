"""What a log's feedback means: its kind, its default reward, and what counts as liked."""

from typing import Literal

import numpy as np
import polars as pl

from longplay.mdp.events import Events
from longplay.settings import Settings
from longplay.tables.roles import AMOUNT_NAMES, EVENT_NAMES, RATING_NAMES, fold
from longplay.tables.splits import TRAIN

Kind = Literal["rating", "click", "amount", "none"]

_GOAL_LEVELS = 64


class Feedback(Settings):
    """A summary of the training feedback, enough to interpret any later value."""

    kind: Kind = "none"
    #: The top of a rating scale; for amounts, the median of those above 0.
    scale: float = 1.0
    heavy_tailed: bool = False
    #: An event is liked from this value up, when the user gives one.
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
    ) -> "Feedback":
        """Describe the `values` of the source column named `column` (None: there is none)."""
        if column is None:
            return cls()
        kind = "rating" if scale else _kind(values, fold(column))
        top, heavy_tailed = float(values.max()), False
        if kind == "rating":
            scale = scale or next((s for s in (5, 10, 100) if top <= s), None)
            scale = scale or 10.0 ** np.ceil(np.log10(top))
        elif kind == "amount" and values.any():
            sizes = np.abs(values[values != 0])
            scale = float(np.median(sizes))
            top = float(np.quantile(values, 0.95)) or top
            # A goal's few levels are the user's own weights, and stay as they are.
            weighed = column == "goal" and len(np.unique(sizes)) <= _GOAL_LEVELS
            heavy_tailed = bool(sizes.max() > 10 * scale) and not weighed
        mean = float(values.mean(dtype=np.float64))
        return cls(
            kind=kind,
            scale=scale or 1.0,
            heavy_tailed=heavy_tailed,
            threshold=threshold,
            mean=mean,
            top=top,
        )

    def stars(self, values: np.ndarray) -> np.ndarray:
        return 5 * values / np.float32(self.scale)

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

    def good(self, values: np.ndarray) -> np.ndarray:
        """Whether each value is liked, where nothing is known of its user."""
        if self.threshold is not None:
            return (values >= np.float32(self.threshold)) & ~self.ignored(values)
        if self.kind == "rating":  # where the graded reward passes 0
            return self.stars(values) > 3.5
        return values > self.scale if self.kind == "amount" else self.reward(values) > 0

    def liked(self, events: Events) -> np.ndarray:
        values = events.feedback
        if self.kind != "amount" or self.threshold is not None:
            return self.good(values)
        trained = pl.col("value").filter("trained")
        frame = pl.DataFrame(
            {"user": events.user, "value": values, "trained": events.part == TRAIN}
        )
        median = frame.select(trained.median().over("user").fill_null(self.scale)).to_series()
        return (values > median.to_numpy()) & ~self.ignored(values)


def _kind(values: np.ndarray, name: str) -> Kind:
    levels, counts = np.unique(values, return_counts=True)
    if set(levels[:4].tolist()) <= {-1, 0, 1}:
        return "click"
    if levels[-1] <= 1:  # shares, not stars
        return "amount"
    if name in RATING_NAMES.split():
        return "rating"
    if name in AMOUNT_NAMES.split() or name in EVENT_NAMES.split() or name in ("clicks", "goal"):
        return "amount"
    # With no telling name: ratings lie on a short grid, and unlike counts do not pile up at its foot.
    on_grid = levels[0] >= 0 and 3 <= levels[-1] <= 10 and not (levels * 2 % 1).any()
    piled = levels[0] <= 1 and counts[0] > 0.4 * len(values)
    return "rating" if on_grid and not piled else "amount"
