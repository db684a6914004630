"""One version of a model, answering requests."""

from threading import Lock
from typing import Any

import polars as pl

from longplay.datasets.catalogue import read_catalogue
from longplay.datasets.columns.cells import text_of
from longplay.datasets.log import Log
from longplay.explanations.results import Explanation
from longplay.mdp.fit import FitOptions
from longplay.model.predictor import Predictor
from longplay.model.requests import LiveEvent, Request
from longplay.selection.selector import Lists, Selector
from longplay.server.feedback_scale import FeedbackScale
from longplay.server.messages import (
    MAX_K,
    ExplainRequest,
    PredictRequest,
    RecommendRequest,
    SimilarRequest,
)
from longplay.server.posted_items import PostedItems
from longplay.server.stores.protocol import Store
from longplay.tasks import Model, find_task

_ON_THE_CPU = FitOptions.parse({"device": "cpu"})
_RANKED = 100  # items kept for each stored user
_MOST_USERS, _MOST_WORK = 50_000, 200_000_000  # ranked ahead; the latter is users times items


class Service:
    """A stored user's ranking is the same until the model changes, so it is made once."""

    def __init__(self, model: Model, version: str, explore: float = 0.0) -> None:
        self.model, self.version, self.explore = model, version, explore
        self.task, self.in_slates = find_task(model.card.task), len(model.card.rules.slate) > 1
        self.kind, self.levels = model.feedback_levels()
        self.scale = FeedbackScale(model.card, self.kind, self.levels)
        titles, table = dict(model.titles.rows()), model.item_table
        self.items = table.ids.ids[: table.size].to_list()
        self.titles = {item: titles.get(item) for item in self.items}
        shown = [titles.get(item, item) for item in self.items]
        self.searched = pl.DataFrame({"item": self.items, "title": shown})
        self.posted, self.vectors_lock = PostedItems(model), Lock()
        self.lock = Lock()  # the numerical libraries have threads of their own
        self.without_rules = self._selector({})
        # For the latest users. It also warms the model up, and shows that it works.
        count = min(_MOST_WORK // (model.score_cost * table.size), _MOST_USERS)
        users = model.user_ids.ids.tail(1 if self.without_rules.exploration.share else count or 1)
        self.rankings = model.stored_lists(users, _RANKED)
        model.prepare_to_serve()
        self.ranked: dict[str | None, int] = {user: row for row, user in enumerate(users)}

    def with_posted_items(self) -> Service:
        """One that also lists the posted items that this one lacks, with no training."""
        table = self.model.item_table.cells
        rows = table.filter(~pl.col("item").is_in(self.searched["item"].implode()))
        if rows.is_empty():
            return self
        self.task.accept(posted_items=True)
        model = self.task.with_items(self.model, read_catalogue(rows, "item"), _ON_THE_CPU)
        rules = (type(rule)(rule.value, model.item_table) for rule in self.model.list_rules)
        model.list_rules = tuple(rules)
        service = Service(model, self.version, self.explore)
        service.posted.go_on_from(self.posted)
        return service

    def selector(self, request: RecommendRequest) -> Selector:
        return self._selector(rules) if (rules := request.rules()) else self.without_rules

    def table_selector(self, request: RecommendRequest, store: Store) -> Selector:
        """For rules that read the item table. It may wait for the store, or for a slow condition."""
        self.posted.refresh(store)
        return self.selector(request)

    def informed[R: Request](self, request: R, live: list[LiveEvent], now: int) -> R:
        """The request, with those of its user's live events that the model lacks."""
        if not live or not (request := request.after(live, now)).live:
            return request
        return request.after(self.task.untold_events(self.model, request), now)

    def look_up(self, request: RecommendRequest, selector: Selector) -> Lists | None:
        """The list, if the model need not run for it."""
        row = self.ranked.get(request.user)
        if row is None or any((request.history, request.live, request.attributes, request.context)):
            return None
        return selector.from_ranking(self.rankings.items[row], self.rankings.scores[row], request.k)

    def recommend(self, request: RecommendRequest, selector: Selector) -> Lists:
        self.task.accept(attributes=request.attributes or None, context=request.context or None)
        with self.lock:
            return self.model.answer(request, selector, request.k)

    def similar(self, request: SimilarRequest) -> list[dict[str, Any]]:
        with self.vectors_lock:  # the first request computes them, while lists are still served
            found = self.model.similar(request.item, k=request.k, **request.rules())
        return [
            {"item": item, "score": score, "title": self.titles[item]}
            for item, score in found["similar", "score"].rows()
        ]

    def picks(self, lists: Lists) -> list[dict[str, Any]]:
        items = [self.items[index] for index in lists.items[0].tolist() if index >= 0]
        return [
            {"item": item, "score": score, "title": self.titles[item]}
            for item, score in zip(items, lists.scores[0].tolist(), strict=False)
        ]

    def decision_line(
        self, request: RecommendRequest, items: list[str], chances: list[float]
    ) -> dict[str, Any]:
        """What the log keeps of a list. With its `request`, any model can answer the same again."""
        described = request.attributes | request.context
        context = [{"name": name, "value": text_of(described[name])} for name in described]
        line: dict[str, Any] = {"user": request.user, "episode": request.episode}
        line |= {"context": context} if context else {}
        line |= {"items": items, "propensity": chances[0]}
        line |= {"propensities": chances} if self.in_slates else {}
        asked = request.record() | ({"rules": rules} if (rules := request.rules()) else {})
        return line | {"kind": self.kind, "model": self.version, "request": asked}

    def explain(self, request: ExplainRequest) -> Explanation:
        self.task.accept(attributes=request.attributes or None, context=request.context or None)
        with self.lock:
            return self.model.explain_answer(request, request.item)

    def predict(self, request: PredictRequest) -> list[dict[str, Any]]:
        schema = {"user": pl.String, "item": pl.String, "time": pl.Int64}
        pairs = pl.DataFrame(list(map(vars, request.pairs)), schema)
        self.task.accept(predict=True)
        assert isinstance(self.model, Predictor)
        with self.lock:
            return self.model.predict(Log(pairs)).to_dicts()

    def knows(self, user: str | None) -> bool:
        return user in self.ranked or bool(self.model.user_ids.indices([user])[0] >= 0)

    def unknown_items(self, request: RecommendRequest) -> list[str]:
        listed = (request.allow or []) + (request.candidates or [])
        named = dict.fromkeys([event.item for event in request.history] + listed)
        return [item for item in named if item not in self.titles]

    def search(self, text: str) -> list[dict[str, str]]:
        found = pl.col("title").str.to_lowercase().str.contains(text.lower(), literal=True)
        return self.searched.filter(found).head(12).to_dicts()

    def _selector(self, rules: dict[str, Any]) -> Selector:
        return self.model.selector(**rules).exploring(self.explore, MAX_K if self.in_slates else 1)
