"""A fitted rating model."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.columns.completion import complete
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap, Ids, id_series
from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.mdp.fit import FitOptions
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import batches
from longplay.model import fitted
from longplay.model.card import Card, Origin
from longplay.model.event_merge import already_held
from longplay.model.explanations import explain_rating, none_left
from longplay.model.fitted import FittedModel
from longplay.model.recipes import Recipe
from longplay.model.requests import ANONYMOUS, Request
from longplay.model.similarity import vectors_of
from longplay.ratings.encoder import RatingLog, need_ratings
from longplay.ratings.events import RatingEvents, RatingModel, Scale
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.selector import Lists, Selector
from longplay.storage.model_file import Arrays, nested, section

_STATE_WIDTH = 8  # scales the score budget down to what a batch of pairs' states may take


@dataclass(repr=False)
class Predictor(FittedModel):
    """A rating model, with the ratings and tags that it has been given."""

    score_cost = 20

    model: RatingModel
    rating_log: RatingLog
    scale: Scale

    @classmethod
    def fit(
        cls, recipe: Recipe, rating_log: RatingLog, origin: Origin, options: FitOptions
    ) -> Predictor:
        scale, data = Scale.of(rating_log.events.rating), rating_log.data()
        model = recipe.build(scale, options.seed, options.device)
        fit = fitted.timed_fit(lambda: model.fit(data, options), len(data.events))
        if not all(np.isfinite(array).all() for array in model.to_arrays().values()):
            raise LongplayError(f"{recipe.name} turned NaN or infinite. Lower --set learning_rate.")
        card = Card(
            task="ratings",
            model=recipe.name,
            settings=recipe.config.model_dump(mode="json"),
            seed=options.seed,
            scale=scale,
            n_items=data.n_items,
            n_users=data.n_users,
            origin=origin,
            fit=fit,
        )
        return cls(card, model, rating_log, scale)

    @classmethod
    def restore(cls, recipe: Recipe, card: Card, arrays: Arrays, device: str) -> Predictor:
        assert card.scale
        model = recipe.build(card.scale, card.seed, device)
        model.load_arrays(section("model", arrays))
        return cls(card, model, RatingLog.from_arrays(section("ledger", arrays)), card.scale)

    def to_arrays(self) -> Arrays:
        weights, ratings = self.model.to_arrays(), self.rating_log.to_arrays()
        return nested("model", weights) | nested("ledger", ratings)

    @property
    def titles(self) -> pl.DataFrame:
        return self.rating_log.labels.titles.drop_nulls()

    @cached_property
    def item_table(self) -> ItemTable:
        items = self.rating_log.items
        return ItemTable(items, len(items), self.rating_log.labels.cells)

    @cached_property
    def vectors(self) -> np.ndarray:
        events, items = self.rating_log.events, self.rating_log.items
        info = ItemInfo.of(self.rating_log.labels, items, 0, None)
        liked = events.rating >= self.scale.mean
        return vectors_of(events.user, events.item, liked, info, len(items))

    @property
    def user_ids(self) -> IdMap:
        return self.rating_log.users

    def everyone(self) -> pl.Series:
        return self.user_ids.ids

    def feedback_levels(self) -> tuple[str, list[float]]:
        return "rating", self.scale.levels().tolist()

    def predict(
        self, pairs: Source, *, stream: bool = False, rounded: bool = False
    ) -> pl.DataFrame:
        """`user, item, prediction`, in the order of `pairs`. The model stays as it is.

        With `stream`, pairs are taken in time order, and each one's rating is used for those after
        it. Without, ratings are ignored. With `rounded`, predictions are steps of the log's scale.
        """
        log = self.read(pairs, without=[] if stream else ["feedback"])
        if not log.has("user"):
            raise LongplayError(f"{log.name} has no user column. Name it with --columns user=NAME.")
        if stream:
            need_ratings(log)
            if missing := log.events["feedback"].null_count():
                raise LongplayError(
                    f"--stream needs every rating, and {log.name} lacks {missing:,}."
                )
        frame = log.events.with_columns(pl.col("user", "item").fill_null(""))
        rating_log, events, rows = self.rating_log.meet(frame)
        predictions = np.empty(len(frame))
        predictions[rows] = self.scale.fitted(
            self.model.predict(rating_log.data(), events, stream), rounded
        )
        return log.events.select("user", "item", prediction=pl.Series(predictions))

    def observe(self, ratings: Source) -> None:
        """Take new ratings into the state, without retraining. Any already held are passed over."""
        log = self.read(ratings)
        if len(log) and len(new := (log := complete(log)).events.filter(~self.holds(log))):
            rating_log, events, _ = self.rating_log.meet(new)
            self.model.observe(rating_log.data(), events)
            self.rating_log = rating_log.holding(events)
            for outdated in ("item_table", "vectors"):
                vars(self).pop(outdated, None)

    def holds(self, log: Log) -> np.ndarray:
        """Which of the log's ratings the model has been given already."""
        need_ratings(log)
        stored, given = self.rating_log.events, log.events
        timed = self.rating_log.timed and log.has("time")
        return already_held(
            *[(stored.time, given["time"].to_numpy())] if timed else [],
            (stored.rating, given["feedback"].cast(pl.Float32).to_numpy()),
            (stored.item, self.rating_log.items.indices(given["item"])),
            (stored.user, self.rating_log.users.indices(given["user"])),
        )

    def recommend(
        self,
        users: Ids | None = None,
        *,
        history: Source | None = None,
        k: int = 10,
        allow: Ids | None = None,
        **rules: Any,
    ) -> pl.DataFrame:
        """The `k` unrated items with the highest predicted ratings, as `user, rank, item, score`."""
        informed, ids = self._informed(users, history)
        fitted.check_k(k, len(ids), len(self.rating_log.items))
        allow = None if allow is None else self._known_items(allow, "allowed")
        lists = informed._lists(ids, self.selector(allow=allow, **rules), k)
        return self._list_frame(ids.to_frame("user"), lists)

    def explain(
        self,
        user: str | int | None = None,
        *,
        history: Source | None = None,
        item: str | int | None = None,
    ) -> Explanation:
        """Each feature's and tag's share of the prediction for `item`, or for the top pick."""
        informed, ids = self._informed(user, history)
        one = fitted.only(ids)
        if item is None:
            if (top := informed._lists(ids, self.selector(), 1).items[0, 0]) < 0:
                raise none_left(one)
            item = self.rating_log.items.ids[int(top)]
        item = self._item_named(str(item))
        return explain_rating(informed.model, self.scale, informed.rating_log, one, item)

    def stored_lists(self, users: pl.Series, k: int) -> Lists:
        return self._lists(users, self.selector(), k)

    def answer(self, request: Request, selector: Selector, k: int) -> Lists:
        informed, ids = self._informed(self._user_of(request), request.log())
        return informed._lists(ids, selector, k)

    def explain_answer(self, request: Request, item: str | None) -> Explanation:
        return self.explain(self._user_of(request), history=request.log(), item=item)

    def _user_of(self, request: Request) -> str:
        return request.user or self.user_ids.unused(ANONYMOUS)

    def _informed(self, users: Ids | None, history: Source | None) -> tuple[Predictor, pl.Series]:
        """This model, or a copy that has seen `history`; and the users in question."""
        if history is None:
            ids = self.everyone() if users is None else id_series(users)
            fitted.note_unknown_users(ids.filter(self.rating_log.users.indices(ids) < 0))
            return self, ids
        log = fitted.completed_history(self.read(history), users, pl.lit(self.scale.mean))
        informed = replace(self, model=deepcopy(self.model))
        informed.observe(log)
        return informed, id_series(log.events["user"])

    def _lists(self, ids: pl.Series, selector: Selector, k: int) -> Lists:
        rating_log = replace(self.rating_log, users=self.rating_log.users.extended(ids))
        data, index, lists = rating_log.data(), rating_log.users.indices(ids), []
        rated, n_items = data.histories(), selector.n_items
        for batch in batches(len(ids), n_items * _STATE_WIDTH):
            user = np.repeat(index[batch], n_items)
            item = np.resize(np.arange(n_items, dtype=np.int32), len(index[batch]) * n_items)
            now = np.full(len(user), data.events.time[-1])
            pairs = RatingEvents(user, item, np.zeros(len(user), np.float32), now)
            scores = self.model.predict(data, pairs, False).reshape(-1, n_items)
            choices = selector.choices(rated[index[batch]])
            lists.append(selector.lists(scores, choices, k, index[batch]))
        found = Lists.joined(lists)
        return found._replace(scores=self.scale.fitted(found.scores))
