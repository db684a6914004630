"""A fitted next-item model."""

import logging
import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fitting import Fit, FitOptions, Fitted
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Domain, Policy, Saved, ScoresAlong, batches
from longplay.mdp.selector import Selector
from longplay.mdp.trajectories import histories_of
from longplay.model import fitted
from longplay.model.card import Card, Origin
from longplay.model.explaining import explain_pick
from longplay.model.fitted import FittedModel, Ids
from longplay.model.joining import join_history, stored_events
from longplay.model.recipes import Recipe
from longplay.storage import Arrays, nested, section
from longplay.tables.files import Source
from longplay.tables.log import Log, complete

logger = logging.getLogger("longplay")

_STARTED_TOGETHER = 1024  # by a network, whose states are small however many items there are


@dataclass(repr=False)
class Recommender(FittedModel):
    """A policy, with the id maps and the histories that it needs to serve users by their ids."""

    card: Card
    policy: Policy
    events: Events
    domain: Domain

    @classmethod
    def fit(
        cls, recipe: Recipe, dataset: Dataset, origin: Origin, options: FitOptions
    ) -> "Recommender":
        dataset = dataset.with_episodes(getattr(recipe.config, "episode", None))
        domain, fit = dataset.domain, Fit()
        policy = recipe.build(domain, options.seed, options.device)
        if isinstance(policy, Fitted):
            train, valid = dataset.training(), dataset.validation()
            fit = fitted.timed_fit(lambda: policy.fit(train, valid, options), len(train))
        card = Card(
            task="next-item",
            model=recipe.name,
            settings=recipe.config.model_dump(mode="json"),
            seed=options.seed,
            rules=domain.rules,
            n_items=domain.n_items,
            n_users=domain.n_users,
            origin=origin,
            fit=fit,
        )
        return cls(card, policy, dataset.events, domain)

    @classmethod
    def restore(cls, recipe: Recipe, card: Card, arrays: Arrays, device: str) -> "Recommender":
        events = Events.from_arrays(section("events", arrays))
        info = ItemInfo.from_arrays(section("items", arrays))
        domain = Domain.of(events, card.n_items, card.n_users, card.rules, info)
        policy = recipe.build(domain, card.seed, device)
        if isinstance(policy, Saved):
            policy.load_arrays(section("policy", arrays))
        return cls(card, policy, events, domain)

    def to_arrays(self) -> Arrays:
        weights = self.policy.to_arrays() if isinstance(self.policy, Saved) else {}
        stored = nested("events", self.events.to_arrays()) | nested(
            "items", self.domain.items.to_arrays()
        )
        return nested("policy", weights) | stored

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
        ids, histories = self.histories(users, history)
        fitted.check_k(k, len(ids), self.card.n_items)
        selector, lists = self.selector(allow), []
        keys = _decision_keys(ids, histories)
        width = 1 if isinstance(self.policy, ScoresAlong) else self.card.n_items
        for together in batches(len(ids), width, _STARTED_TOGETHER):
            group = histories[together]
            state = self.policy.start(self.as_seen(group))
            for batch in batches(len(group), self.card.n_items):
                whole = batch.stop - batch.start == len(group)
                scores = self.policy.scores(
                    state if whole else state[np.arange(batch.start, batch.stop)]
                )
                picks = selector.top(
                    scores, selector.barred(group[batch]), k, keys[together][batch]
                )
                lists.append((picks, np.take_along_axis(scores, picks, 1)))
        return fitted.list_frame(ids, self.events.items, lists)

    def explain(
        self,
        user: str | int | None = None,
        *,
        history: Source | None = None,
        item: str | int | None = None,
    ) -> Explanation:
        """Why this user gets `item`, or their top pick."""
        ids, histories = self.histories(user, history)
        index = None if item is None else int(self.events.items.indices([str(item)])[0])
        if index is not None and not 0 <= index < self.card.n_items:
            raise LongplayError(f"The model does not know the item {item!r}.")
        selector, key = self.selector(), _decision_keys(ids, histories)
        return explain_pick(
            self.policy,
            self.domain,
            fitted.only(ids),
            self.as_seen(histories),
            index,
            selector,
            selector.barred(histories),
            key,
        )

    def histories(self, users: Ids | None, history: Source | None) -> tuple[pl.Series, Histories]:
        """The users that a request is about, and all that is known of each."""
        log = None if history is None else self.read(history)
        if log:
            return self._with_history(log, users)
        if users is None and log is not None:  # an empty history
            users = "anonymous"
        ids = self.events.users.ids if users is None else fitted.id_series(users)
        histories = self.stored(ids).with_open(self.card.rules.repeats == "never")
        fitted.note_unknown_users(ids.filter(histories.lengths == 0))
        return ids, histories

    def selector(self, allow: Ids | None = None, seed: int | None = None) -> Selector:
        card = self.card
        allowed = fitted.allowed_mask(allow, self.events.items, card.n_items)
        return Selector.of(
            self.policy,
            card.n_items,
            card.rules.repeats,
            allowed,
            card.seed if seed is None else seed,
        )

    def stored(self, users: pl.Series) -> Histories:
        """These users' stored histories. An unknown user's is empty."""
        everyone, index = self._everyone, self.events.users.indices(users)
        begin, end = (everyone.offsets[index + side] * (index >= 0) for side in (0, 1))
        return replace(everyone.spans(index, begin, end, index >= 0), user=self.domain.known(index))

    def as_seen(self, histories: Histories) -> Histories:
        """Histories as the policy may be given them: known items, in episodes like its own."""
        known = histories.known(self.card.n_items)
        return known.with_open(True) if self.card.rules.episode == "user" else known

    def shares_users_with(self, log: Log) -> bool:
        """Session ids and row numbers are not users' ids, however alike they look."""
        return log.user_is == self.card.origin.user_is != "row"

    def user_indices(self, ids: pl.Series, shared: bool) -> np.ndarray:
        return (
            self.domain.known(self.events.users.indices(ids)) if shared else np.full(len(ids), -1)
        )

    @cached_property
    def _everyone(self) -> Histories:
        known = self.domain.known(np.arange(len(self.events.users)))
        return histories_of(self.events, self.card.rules.episode, known)

    def _with_history(self, given: Log, users: Ids | None) -> tuple[pl.Series, Histories]:
        feedback = self.card.rules.feedback
        frame = fitted.with_history_user(given, users)
        usual = feedback.top if feedback.kind == "click" else feedback.mean
        frame = frame.with_columns(
            feedback=pl.col("feedback").fill_null(usual) if given.has("feedback") else usual,
            time=pl.col("time").forward_fill().backward_fill() if given.has("time") else None,
        )
        log = complete(replace(given, events=frame))
        named = given.has("user") or given.has("episode")
        shared = users is not None or (named and self.shares_users_with(log))
        stored = stored_events(self.events, log.events.head(len(log) * shared))
        events = join_history(stored, log.events, self.events.items)
        index = self.events.items.indices(log.events["item"])
        if unknown := int(((index < 0) | (index >= self.card.n_items)).sum()):
            logger.warning(f"{unknown:,} events of the history have items unknown to the model.")
        known = self.user_indices(events.users.ids, shared)
        return events.users.ids, histories_of(events, self.card.rules.episode, known)


def _decision_keys(ids: pl.Series, histories: Histories) -> np.ndarray:
    return (
        np.array([zlib.crc32(user.encode()) for user in ids], np.int64) << 20
    ) + histories.lengths
