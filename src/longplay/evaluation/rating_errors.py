"""Score rating models on held-out records, frozen and streaming."""

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.evaluation.metrics.errors import error_metrics, window_figures
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.evaluation.results import ErrorProfile
from longplay.model.predictor import Predictor
from longplay.ratings.encoder import RatingLog

_EXPERIENCE = {
    "0 ratings": 1,
    "1-4 ratings": 5,
    "5-19 ratings": 20,
    "20-99 ratings": 100,
    "100+ ratings": np.inf,
}
_BINS = 33


class RatingTest:
    """Held-out ratings, and the groups that their errors are reported for."""

    def __init__(self, trained: RatingLog, held: pl.DataFrame, seed: int = 0) -> None:
        rating_log, events, rows = trained.meet(held)
        self.log, self.events = Log(held[rows]), events
        self.unit = IdMap(held["user"]).indices(held["user"])[rows]
        self.resampler, past = Resampler(self.unit, seed), trained.events
        both = past + events
        order = np.argsort(both.time, kind="stable")
        given = np.empty(len(both), int)
        given[order] = (
            pl.DataFrame({"user": both.user[order]})
            .select(pl.int_range(pl.len()).over("user"))
            .to_series()
        )
        band = np.searchsorted(list(_EXPERIENCE.values()), given[len(past) :], side="right")
        old_user = events.user < len(trained.users)
        self.groups = {
            "all": np.ones(len(events), bool),
            "old users": old_user,
            "new users": ~old_user,
            "new items": np.bincount(past.item, minlength=len(rating_log.items))[events.item] == 0,
        } | {name: band == index for index, name in enumerate(_EXPERIENCE)}

    def sizes(self) -> dict[str, int]:
        return {name: int(mask.sum()) for name, mask in self.groups.items()}

    def score(self, model: Predictor, protocol: str) -> tuple[dict[str, Draws], ErrorProfile]:
        """Metrics named `protocol/group/metric`, and how the errors are spread."""
        predictions = model.predict(self.log, stream=protocol == "stream")["prediction"].to_numpy()
        errors = predictions - self.events.rating
        draws = {
            f"{protocol}/{group}/{name}": value
            for group, mask in self.groups.items()
            for name, value in error_metrics(errors[mask], self.unit[mask], self.resampler).items()
        }
        reach = 3 * model.scale.spread
        counts, edges = np.histogram(errors.clip(-reach, reach), _BINS, (-reach, reach))
        profile = ErrorProfile(
            windows=window_figures(errors),
            bins=((edges[1:] + edges[:-1]) / 2).tolist(),
            shares=(counts / len(errors)).tolist(),
            updates=protocol == "stream" and model.model.online,
        )
        return draws, profile


def with_groups(profile: ErrorProfile, draws: dict[str, Draws], protocol: str) -> ErrorProfile:
    """`profile` with the estimates of its protocol filled in."""
    for key, value in draws.items():
        if key.startswith(f"{protocol}/"):
            _, group, name = key.split("/")
            profile.groups.setdefault(group, {})[name] = value.estimate()
    return profile
