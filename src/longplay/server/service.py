"""One version of a model, answering requests."""

import random
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.model.loading import Model
from longplay.model.predictor import Predictor
from longplay.server.messages import About, ExplainRequest, PredictRequest, RecommendRequest
from longplay.tables.log import Log

Picks = list[tuple[str, float]]

_LISTED = 100  # picks kept for each stored user
_MOST_USERS, _MOST_WORK = 50_000, 2e8  # lists made ahead; the latter is users times items


class Service:
    """A stored user's list is the same until the model changes, so it is made once."""

    def __init__(self, model: Model, version: str, explore: float = 0.0) -> None:
        self.model, self.version, self.explore = model, version, explore
        if isinstance(model, Predictor):
            ledger = model.ledger
            ids = ledger.items.ids
            self.users = ledger.users.ids
            self.titles = dict(ledger.labels.titles.drop_nulls().rows())
            self.kind, self.levels = "rating", model.scale.levels().tolist()
        else:
            ids, self.users = model.domain.item_ids, model.events.users.ids
            self.titles = {
                item: title
                for item, title in zip(ids, model.domain.items.titles, strict=False)
                if title
            }
            self.kind = model.card.rules.feedback.kind
            self.levels = np.unique(model.events.feedback).tolist()
        self.items, self.item_set = ids, set(ids)
        self.searched = pl.DataFrame(
            {"item": ids, "title": [self.titles.get(item, item) for item in ids]}
        )
        self.lists: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.lock = Lock()  # the numerical libraries have threads of their own
        self._make_lists_ahead()

    def ready(self, request: RecommendRequest) -> tuple[Picks, float | None] | None:
        """The picks and the first one's propensity, if no work is needed for them."""
        if (
            request.history
            or request.allow is not None
            or self.explore
            or request.user not in self.lists
        ):
            return None
        index, scores = self.lists[request.user]
        most, barred = request.k + len(request.bar), set(request.bar)
        if most > _LISTED:
            return None
        picks = [
            pick
            for pick in zip(self.names[index[:most]], scores[:most].tolist(), strict=True)
            if pick[0] not in barred
        ]
        return picks[: request.k], None if self._sampled or not picks else 1.0

    def recommend(self, request: RecommendRequest) -> tuple[Picks, float | None]:
        allow: Any = request.allow
        if request.bar or allow is not None:
            allowed = self.items if allow is None else self.items.filter(self.items.is_in(allow))
            if not len(allow := allowed.filter(~allowed.is_in(request.bar))):
                return [], None
        # Exploring needs every item that could be shown, to draw one and to know its chance.
        k = len(self.items) if self.explore or self._sampled else request.k
        user, history = self._about(request)
        with self.lock:
            table = self.model.recommend(user, history=history, k=k, allow=allow)
        if table.is_empty():
            return [], None
        explore = 1.0 if self._sampled else self.explore
        first = random.randrange(len(table)) if random.random() < explore else 0
        rows = [first, *(row for row in range(min(request.k, len(table))) if row != first)][
            : request.k
        ]
        return table.select("item", "score")[rows].rows(), explore / len(table) + (1 - explore) * (
            first == 0
        )

    def explain(self, request: ExplainRequest) -> Explanation:
        user, history = self._about(request)
        with self.lock:
            return self.model.explain(user, history=history, item=request.item)

    def predict(self, request: PredictRequest) -> list[dict[str, Any]]:
        if not isinstance(self.model, Predictor):
            raise LongplayError(
                "This model ranks items. To predict ratings, train with --task ratings."
            )
        rows = [(pair.user, pair.item, _nanoseconds(pair.time)) for pair in request.pairs]
        pairs = pl.DataFrame(
            rows, {"user": pl.String, "item": pl.String, "time": pl.Int64}, orient="row"
        )
        with self.lock:
            return self.model.predict(Log(pairs)).to_dicts()

    def search(self, text: str) -> list[dict[str, str]]:
        found = pl.col("title").str.to_lowercase().str.contains(text.lower(), literal=True)
        return self.searched.filter(found).head(12).to_dicts()

    @property
    def _sampled(self) -> bool:
        return getattr(getattr(self.model, "policy", None), "sampled", False)

    def _about(self, request: About) -> tuple[str, Log | None]:
        user = request.user or "\0"  # no stored user has this id
        if not request.history:
            return user, None
        events = request.history
        rows = [
            (e.item, e.feedback, _nanoseconds(e.time), e.episode or request.episode) for e in events
        ]
        frame = pl.DataFrame(
            rows,
            {"item": pl.String, "feedback": pl.Float64, "time": pl.Int64, "episode": pl.String},
            orient="row",
        )
        return user, Log(
            frame.select(column.name for column in frame if column.count()), name="The history"
        )

    def _make_lists_ahead(self) -> None:
        """For the latest users. It also warms the model up, and shows that it works."""
        cost = 20 if isinstance(self.model, Predictor) else 1
        count = (
            1
            if self.explore
            else int(np.clip(_MOST_WORK / (cost * len(self.items)), 1, _MOST_USERS))
        )
        table = self.model.recommend(self.users.tail(count), k=_LISTED)
        self.names = self.items.to_numpy()
        index = table["item"].cast(pl.Enum(self.items)).to_physical().to_numpy()
        scores, begins = table["score"].to_numpy(), np.flatnonzero(table["rank"] == 1)
        for user, begin, end in zip(
            table["user"].gather(begins), begins, [*begins[1:], len(table)], strict=False
        ):
            self.lists[user] = index[begin:end], scores[begin:end]


def _nanoseconds(time: datetime | None) -> int | None:
    if time is None:
        return None
    if not 1700 < time.year < 2250:
        raise LongplayError(f"The time {time} is out of range.")
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1000
