"""One version of a model, answering requests."""

from threading import Lock
from typing import Any

import polars as pl

from longplay.datasets.log import Log
from longplay.explanations.results import Explanation
from longplay.model.predictor import Predictor
from longplay.model.requests import Request
from longplay.server.messages import (
    About,
    ExplainRequest,
    PredictRequest,
    RecommendRequest,
    nanoseconds,
)
from longplay.tasks import Model, find_task


class Service:
    def __init__(self, model: Model, version: str, explore: float = 0.0) -> None:
        self.model, self.version, self.explore = model, version, explore
        self.task, self.in_slates = find_task(model.card.task), len(model.card.rules.slate) > 1
        self.kind, self.levels = model.feedback_levels()
        titles, table = dict(model.titles.rows()), model.item_table
        self.items = table.ids.ids[: table.size].to_list()
        self.titles = {item: titles.get(item) for item in self.items}
        shown = [titles.get(item, item) for item in self.items]
        self.searched = pl.DataFrame({"item": self.items, "title": shown})
        self.lock = Lock()  # the numerical libraries have threads of their own
        # This warms the model up, and shows that it works.
        model.answer(Request(model.user_ids.ids[-1]), model.selector(), 1)

    def recommend(self, message: RecommendRequest) -> tuple[list[dict[str, Any]], list[float]]:
        """The picks, and the chance that each of a slate, or else the first, had of its place."""
        selector = self.model.selector(**message.rules())
        selector = selector.exploring(self.explore, message.k if self.in_slates else 1)
        with self.lock:
            lists = self.model.answer(self._request(message), selector, message.k)
        items = [self.items[index] for index in lists.items[0].tolist() if index >= 0]
        return [
            {"item": item, "score": score, "title": self.titles[item]}
            for item, score in zip(items, lists.scores[0].tolist(), strict=False)
        ], lists.propensities[0, : len(items)].tolist()

    def explain(self, message: ExplainRequest) -> Explanation:
        with self.lock:
            return self.model.explain_answer(self._request(message), message.item)

    def predict(self, message: PredictRequest) -> list[dict[str, Any]]:
        rows = [(pair.user, pair.item, nanoseconds(pair.time)) for pair in message.pairs]
        pairs = pl.DataFrame(
            rows, {"user": pl.String, "item": pl.String, "time": pl.Int64}, orient="row"
        )
        self.task.accept(predict=True)
        assert isinstance(self.model, Predictor)
        with self.lock:
            return self.model.predict(Log(pairs)).to_dicts()

    def knows(self, user: str | None) -> bool:
        return bool(self.model.user_ids.indices([user])[0] >= 0)

    def unknown_items(self, message: RecommendRequest) -> list[str]:
        named = (
            [e.item for e in message.history] + (message.allow or []) + (message.candidates or [])
        )
        return [item for item in dict.fromkeys(named) if item not in self.titles]

    def search(self, text: str) -> list[dict[str, str]]:
        found = pl.col("title").str.to_lowercase().str.contains(text.lower(), literal=True)
        return self.searched.filter(found).head(12).to_dicts()

    def _request(self, message: About) -> Request:
        self.task.accept(attributes=message.attributes or None, context=message.context or None)
        return message.request()
