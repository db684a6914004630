"""One version of a model, answering requests."""

import random
from datetime import UTC, datetime
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.model.predictor import Predictor
from longplay.server.messages import About, ExplainRequest, PredictRequest, RecommendRequest
from longplay.tasks import Model, find_task

Picks = list[tuple[str, float]]

_LISTED = 100  # picks kept for each stored user
_MOST_USERS, _MOST_WORK = 50_000, 2e8  # lists made ahead; the latter is users times items
_HISTORY = pl.Schema(
    {
        "item": pl.String,
        "feedback": pl.Float64,
        "time": pl.Int64,
        "episode": pl.String,
        "slate": pl.String,
        "position": pl.Int16,
    }
)


class Service:
    """A stored user's list is the same until the model changes, so it is made once."""

    def __init__(self, model: Model, version: str, explore: float = 0.0) -> None:
        self.model, self.version, self.explore = model, version, explore
        self.task = find_task(model.card.task)
        if isinstance(model, Predictor):
            rating_log = model.rating_log
            ids = rating_log.items.ids
            self.users = rating_log.users
            self.in_slates = False
            self.kind, self.levels = "rating", model.scale.levels().tolist()
        else:
            ids, self.users = model.domain.item_ids, model.events.users
            self.in_slates = len(model.card.rules.slate) > 1
            self.kind = model.card.rules.feedback.kind
            self.levels = np.unique(model.events.feedback).tolist()
        self.titles = dict(model.titles.rows())
        self.items, self.item_set = ids, set(ids)
        self.searched = pl.DataFrame(
            {"item": ids, "title": [self.titles.get(item, item) for item in ids]}
        )
        self.lists: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.lock = Lock()  # the numerical libraries have threads of their own
        self._make_lists_ahead()

    def ready(self, request: RecommendRequest) -> tuple[Picks, list[float]] | None:
        """The picks and their propensities, if no work is needed for them."""
        described = request.history or request.attributes or request.context
        limited = request.allow is not None or request.candidates is not None
        if described or limited or self.explore or self._sampled or request.user not in self.lists:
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
        return picks[: request.k], [1.0] * len(picks[: request.k if self.in_slates else 1])

    def recommend(self, request: RecommendRequest) -> tuple[Picks, list[float]]:
        """The picks, and the chance that each of a slate, or else the first, had of its place."""
        allow: Any = None
        for listed in (request.allow, request.candidates):
            if listed is not None:
                allow = (
                    self.item_set.intersection(listed)
                    if allow is None
                    else allow.intersection(listed)
                )
        if request.bar:
            allow = (self.item_set if allow is None else allow).difference(request.bar)
        if allow is not None and not allow:
            return [], []
        # Exploring needs every item that could be shown, to draw some and to know their chances.
        explore = 1.0 if self._sampled else self.explore
        k = len(self.items) if explore else request.k
        user, about = self._about(request)
        with self.lock:
            table = self.model.recommend(user, k=k, allow=allow, **about)
        if table.is_empty():
            return [], []
        rows = list(range(min(request.k, len(table))))
        size = len(rows) if self.in_slates else 1
        drawn = random.sample(range(len(table)), size) if random.random() < explore else rows[:size]
        rows = list(dict.fromkeys(drawn + rows))[: len(rows)]
        chances = [explore / len(table) + (1 - explore) * (rows[n] == n) for n in range(size)]
        return table.select("item", "score")[rows].rows(), chances

    def explain(self, request: ExplainRequest) -> Explanation:
        user, about = self._about(request)
        with self.lock:
            return self.model.explain(user, item=request.item, **about)

    def predict(self, request: PredictRequest) -> list[dict[str, Any]]:
        rows = [(pair.user, pair.item, _nanoseconds(pair.time)) for pair in request.pairs]
        pairs = pl.DataFrame(
            rows, {"user": pl.String, "item": pl.String, "time": pl.Int64}, orient="row"
        )
        self.task.accept(predict=True)
        assert isinstance(self.model, Predictor)
        with self.lock:
            return self.model.predict(Log(pairs)).to_dicts()

    def knows(self, user: str | None) -> bool:
        return user in self.lists or (user is not None and bool(self.users.indices([user])[0] >= 0))

    def unknown_items(self, request: RecommendRequest) -> list[str]:
        named = (
            [e.item for e in request.history] + (request.allow or []) + (request.candidates or [])
        )
        return [item for item in dict.fromkeys(named) if item not in self.item_set]

    def search(self, text: str) -> list[dict[str, str]]:
        found = pl.col("title").str.to_lowercase().str.contains(text.lower(), literal=True)
        return self.searched.filter(found).head(12).to_dicts()

    @property
    def _sampled(self) -> bool:
        return getattr(getattr(self.model, "policy", None), "sampled", False)

    def _about(self, request: About) -> tuple[str, dict[str, Any]]:
        """The user, and what else the request says of them, as a model takes it."""
        given = {"attributes": request.attributes or None, "context": request.context or None}
        about = self.task.accept(**given)
        if request.history:
            rows = [
                (
                    e.item,
                    e.feedback,
                    _nanoseconds(e.time),
                    e.episode or request.episode,
                    e.slate,
                    e.position,
                )
                for e in request.history
            ]
            frame = pl.DataFrame(rows, _HISTORY, orient="row")
            filled = [column.name for column in frame if column.count()]
            about["history"] = Log(frame[filled], name="The history")
        return request.user or "\0", about  # no stored user has that id

    def _make_lists_ahead(self) -> None:
        """For the latest users. It also warms the model up, and shows that it works."""
        cost = 20 if isinstance(self.model, Predictor) else 1
        count = (
            1
            if self.explore
            else int(np.clip(_MOST_WORK / (cost * len(self.items)), 1, _MOST_USERS))
        )
        table = self.model.recommend(self.users.ids.tail(count), k=_LISTED)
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
