"""Score rating models on held-out ratings, frozen and streaming."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.evaluation.metrics.errors import error_metrics, window_figures
from longplay.evaluation.metrics.intervals import Resampler
from longplay.evaluation.metrics.names import ERRORS
from longplay.evaluation.results import ErrorProfile, Scores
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


class RatingEvaluator:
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

    def score(self, model: Predictor, main: str, protocols: Sequence[str] = ()) -> Scores:
        """Each `protocol/group/metric`, for `protocols` or else `main`; and `main`'s by plain name."""
        found, reach = Scores(), 3 * model.scale.spread
        for protocol in protocols or [main]:
            stream = protocol == "stream"
            predictions = model.predict(self.log, stream=stream)["prediction"].to_numpy()
            errors = predictions - self.events.rating
            for group, mask in self.groups.items():
                metrics = error_metrics(errors[mask], self.unit[mask], self.resampler)
                found.test |= {f"{protocol}/{group}/{name}": metrics[name] for name in metrics}
            counts, edges = np.histogram(errors.clip(-reach, reach), _BINS, (-reach, reach))
            found.protocols[protocol] = ErrorProfile(
                windows=window_figures(errors),
                bins=((edges[1:] + edges[:-1]) / 2).tolist(),
                shares=(counts / len(errors)).tolist(),
                updates=stream and model.model.online,
            )
        found.test |= {name: found.test[f"{main}/all/{name}"] for name in ERRORS}
        return found
