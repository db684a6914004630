"""A fitted next-item model."""

import logging
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fitting import Fit, FitOptions, Fitted
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy, Saved, batches
from longplay.mdp.selector import Selector
from longplay.mdp.trajectories import histories_of
from longplay.model.card import Card, Origin
from longplay.model.joining import join_history, stored_events
from longplay.model.recipes import Recipe
from longplay.storage import Arrays, nested, section, write_file
from longplay.tables.cells import as_text
from longplay.tables.files import Source
from longplay.tables.log import Log, Reading, complete, read_events
from longplay.tables.writing import PathLike

logger = logging.getLogger("longplay")

_STARTED_TOGETHER = 1024

Ids = Iterable[str | int] | str | int


@dataclass(frozen=True, repr=False)
class Recommender:
    """A policy, with the id maps and the histories that it needs to serve users by their ids."""

    card: Card
    policy: Policy
    events: Events

    @classmethod
    def fit(
        cls, recipe: Recipe, dataset: Dataset, origin: Origin, options: FitOptions
    ) -> "Recommender":
        dataset = dataset.with_episodes(getattr(recipe.config, "episode", None))
        domain, fit = dataset.domain, Fit()
        policy = recipe.build(domain, options.seed, options.device)
        if isinstance(policy, Fitted):
            train, valid = dataset.training(), dataset.validation()
            began = time.perf_counter()
            fit = policy.fit(train, valid, options) or Fit(transitions=len(train))
            fit.seconds = time.perf_counter() - began
        card = Card(
            task="next-item",
            model=recipe.name,
            settings=recipe.config.model_dump(),
            seed=options.seed,
            rules=domain.rules,
            n_items=domain.n_items,
            n_users=domain.n_users,
            origin=origin,
            fit=fit,
        )
        return cls(card, policy, dataset.events)

    @classmethod
    def restore(cls, recipe: Recipe, card: Card, arrays: Arrays, device: str) -> "Recommender":
        policy = recipe.build(Domain(card.n_items, card.n_users, card.rules), card.seed, device)
        if isinstance(policy, Saved):
            policy.load_arrays(section("policy", arrays))
        return cls(card, policy, Events.from_arrays(section("events", arrays)))

    def save(self, path: PathLike) -> None:
        """Write one file, atomically."""
        weights = self.policy.to_arrays() if isinstance(self.policy, Saved) else {}
        arrays = nested("policy", weights) | nested("events", self.events.to_arrays())
        write_file(path, self.card.model_dump(mode="json"), arrays)

    def __repr__(self) -> str:
        card = self.card
        return f"<longplay {card.model}: {card.n_users:,} users, {card.n_items:,} items>"

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.card.n_items, self.card.n_users, self.card.rules)

    def recommend(
        self,
        users: Ids | None = None,
        *,
        history: Source | None = None,
        k: int = 10,
        allow: Ids | None = None,
    ) -> pl.DataFrame:
        """The best `k` items for each user, as `user, rank, item, score`.

        With neither `users` nor `history`, for all stored users. `history` holds recent events,
        which follow those that the model stores. `allow` limits the items.
        """
        if k < 1:
            raise LongplayError("k must be at least 1.")
        if history is not None:
            ids, histories = self._given(history, users)
        else:
            ids = (
                self.events.users.ids
                if users is None
                else id_series(users).unique(maintain_order=True)
            )
            histories = self.stored(ids).with_open(self.card.rules.repeats == "never")
            if len(cold := ids.filter(histories.lengths == 0)):
                more = f" and {len(cold) - 1:,} more" if len(cold) > 1 else ""
                logger.warning(f"Unknown user {cold[0]!r}{more}: giving the cold-start list.")
        return self._lists(ids, histories, k, self.selector(allow))

    def selector(self, allow: Ids | None = None, seed: int | None = None) -> Selector:
        n_items, allowed = self.card.n_items, None
        if allow is not None:
            index = self.events.items.indices(id_series(allow))
            known = (index >= 0) & (index < n_items)
            if not known.any():
                raise LongplayError("The model knows none of the allowed items. Check their ids.")
            if not known.all():
                logger.warning(f"{(~known).sum():,} allowed items are unknown to the model.")
            allowed = np.isin(np.arange(n_items), index)
        seed = self.card.seed if seed is None else seed
        return Selector.of(self.policy, n_items, self.card.rules.repeats, allowed, seed)

    def stored(self, users: pl.Series) -> Histories:
        """These users' stored histories. An unknown user's is empty."""
        everyone, index = self._histories, self.events.users.indices(users)
        begin, end = (
            offsets[index] * (index >= 0)
            for offsets in (everyone.offsets[:-1], everyone.offsets[1:])
        )
        return replace(everyone.spans(index, begin, end, index >= 0), user=self.domain.known(index))

    def as_seen(self, histories: Histories) -> Histories:
        """Histories as the policy may be given them: known items, in episodes like those it knows."""
        known = histories.known(self.card.n_items)
        return known.with_open(True) if self.card.rules.episode == "user" else known

    def read(self, source: Source, reading: Reading | None = None) -> Log:
        """Read further events by the rules that the training log was read by."""
        if isinstance(source, Log):
            return source
        origin = self.card.origin
        return read_events(source, reading or Reading(), origin.columns, origin.reading)

    def shares_users_with(self, log: Log) -> bool:
        """Session ids and row numbers are not users' ids, however alike they look."""
        return log.user_is == self.card.origin.user_is != "row"

    @cached_property
    def _histories(self) -> Histories:
        known = self.domain.known(np.arange(len(self.events.users)))
        return histories_of(self.events, self.card.rules.episode, known)

    def _given(self, history: Source, users: Ids | None) -> tuple[pl.Series, Histories]:
        log, feedback = self.read(history), self.card.rules.feedback
        frame, named = log.events, log.has("user") or log.has("episode")
        if users is not None and (log.has("user") or len(id_series(users)) != 1):
            raise LongplayError("With a history, give at most one user, and no user column.")
        user = "anonymous" if users is None else id_series(users)[0]
        if users is not None or not named:
            frame = frame.with_columns(user=pl.lit(user))
        if frame.is_empty():
            ids = pl.Series([user])
            return ids, self.stored(ids).with_open(self.card.rules.repeats == "never")
        usual = feedback.top if feedback.kind == "click" else feedback.mean
        values = pl.col("feedback").fill_null(usual) if log.has("feedback") else pl.lit(usual)
        frame = frame.with_columns(
            feedback=values,
            time=pl.col("time").forward_fill().backward_fill() if log.has("time") else None,
        )
        log = complete(replace(log, events=frame))
        shared = users is not None or (named and self.shares_users_with(log))
        stored = stored_events(self.events, log.events.head(len(log) if shared else 0))
        events = join_history(stored, log.events, self.events.items)
        if unknown := int(
            (self.events.items.indices(log.events["item"]) % 2**31 >= self.card.n_items).sum()
        ):
            logger.warning(f"{unknown:,} events of the history have items unknown to the model.")
        index = (
            self.events.users.indices(events.users.ids)
            if shared
            else np.full(len(events.users), -1)
        )
        return events.users.ids, histories_of(
            events, self.card.rules.episode, self.domain.known(index)
        )

    def _lists(
        self, ids: pl.Series, histories: Histories, k: int, selector: Selector
    ) -> pl.DataFrame:
        k = min(k, self.card.n_items)
        picks, values = np.empty((len(ids), k), np.int32), np.empty((len(ids), k), np.float32)
        keys = np.array([zlib.crc32(user.encode()) for user in ids], np.int64) << 20
        keys += histories.lengths
        for begin in range(0, len(ids), _STARTED_TOGETHER):
            group = histories[begin : begin + _STARTED_TOGETHER]
            state = self.policy.start(self.as_seen(group))
            for batch in batches(len(group), self.card.n_items):
                rows = np.arange(batch.start, batch.stop)
                scores = self.policy.scores(state[rows])
                top = selector.top(scores, selector.barred(group[batch]), k, keys[begin + rows])
                picks[begin + rows], values[begin + rows] = top, np.take_along_axis(scores, top, 1)
        row, place = np.nonzero(picks >= 0)
        columns: dict[str, Any] = {
            "user": ids.gather(row),
            "rank": place + 1,
            "item": self.events.items.ids.gather(picks[row, place]),
            "score": values[row, place],
        }
        return pl.DataFrame(columns)


def id_series(ids: Ids) -> pl.Series:
    """One id or many, as text: `7` finds `"7"`."""
    if not isinstance(ids, pl.Series):
        many = isinstance(ids, Iterable) and not isinstance(ids, str)
        ids = pl.Series([str(each) for each in (ids if many else [ids])], dtype=pl.String)  # type: ignore[union-attr]
    return as_text(ids).drop_nulls()
