"""A fitted next-item model."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from longplay.datasets.candidates import CandidateTable, read_candidates
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap, Ids
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger
from longplay.explanations.results import Explanation
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fit import Fit, FitOptions, Fitted
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import Domain, Policy, Saved
from longplay.model import fitted
from longplay.model.card import Card, Origin
from longplay.model.explanations import explain_pick
from longplay.model.fitted import FittedModel
from longplay.model.recipes import Recipe
from longplay.model.requests import ANONYMOUS, Request
from longplay.model.retriever_fit import CHECKED_USERS, LEAST_ITEMS, fit_retriever
from longplay.model.similarity import vectors_of
from longplay.model.stored_users import StoredUsers, Values
from longplay.selection.retrieval import Retrievable, Retriever
from longplay.selection.rules.id_lists import Bar
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.selector import Lists, Selector
from longplay.storage.model_file import (
    Arrays,
    nested,
    pack_frame,
    pack_text,
    section,
    unpack_frame,
    unpack_text,
)


@dataclass(repr=False)
class Recommender(FittedModel):
    """A policy, with the id maps and the histories that it needs to serve users by their ids."""

    policy: Policy
    events: Events
    domain: Domain
    #: The raw attributes that the policy reads, also of users with no event.
    attributes: pl.DataFrame | None = None
    #: The ids of items that are never to be shown again.
    retired: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    #: For a large catalogue, what finds the items to score. Without one, all are scored.
    retriever: Retriever | None = None

    @classmethod
    def fit(
        cls,
        recipe: Recipe,
        dataset: Dataset,
        origin: Origin,
        options: FitOptions,
        prime: Callable[[Any], None] = lambda policy: None,
    ) -> Recommender:
        """`prime` is given the policy before it learns."""
        dataset = dataset.with_episodes(getattr(recipe.config, "episode", None))
        dataset = dataset.with_provenance(getattr(recipe.config, "recommended", "auto"))
        if not getattr(recipe.cls, "reads_attributes", True):  # so its file must not hold them
            dataset = dataset.without_attributes()
        domain, fit = dataset.domain, Fit()
        policy = recipe.build(domain, options.seed, options.device)
        prime(policy)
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
        events = replace(dataset.events, list_ids=None)
        return cls(card, policy, events, domain, dataset.attributes).indexed()

    @classmethod
    def restore(cls, recipe: Recipe, card: Card, arrays: Arrays, device: str) -> Recommender:
        events = Events.from_arrays(section("events", arrays))
        info = ItemInfo.from_arrays(section("items", arrays))
        domain = Domain.of(events, card.n_items, card.n_users, card.rules, info)
        policy = recipe.build(domain, card.seed, device)
        if isinstance(policy, Saved):
            policy.load_arrays(section("policy", arrays))
        attributes = unpack_frame(held) if (held := section("attributes", arrays)) else None
        retired, index = unpack_text(arrays["retired"]), section("retriever", arrays)
        retriever = Retriever.from_arrays(policy, index) if index else None
        return cls(card, policy, events, domain, attributes, retired, retriever)

    def to_arrays(self) -> Arrays:
        weights = self.policy.to_arrays() if isinstance(self.policy, Saved) else {}
        stored = nested("events", self.events.to_arrays())
        stored |= nested("items", self.domain.items.to_arrays())
        if self.attributes is not None:
            stored |= nested("attributes", pack_frame(self.attributes))
        if self.retriever:
            stored |= nested("retriever", self.retriever.to_arrays())
        return nested("policy", weights) | stored | {"retired": pack_text(self.retired)}

    @property
    def titles(self) -> pl.DataFrame:
        ids, titles = self.domain.item_ids, self.domain.items.titles
        return pl.DataFrame({"item": ids[: len(titles)], "title": titles}).drop_nulls()

    @cached_property
    def item_table(self) -> ItemTable:
        return ItemTable(self.events.items, self.card.n_items, self.domain.items.cells)

    @cached_property
    def vectors(self) -> np.ndarray:
        rule = self.card.rules.feedback
        taken = self.events.keep(~rule.ignored(self.events.feedback))
        liked = rule.liked(taken.feedback)
        return vectors_of(taken.user, taken.item, liked, self.domain.items, self.card.n_items)

    @property
    def user_ids(self) -> IdMap:
        return self.events.users

    @cached_property
    def users(self) -> StoredUsers:
        return StoredUsers(self.card, self.events, self.attributes)

    def everyone(self) -> pl.Series:
        return self.users.everyone()

    def feedback_levels(self) -> tuple[str, list[float]]:
        """The kind of feedback, and the values that it takes."""
        return self.card.rules.feedback.kind, np.unique(self.events.feedback).tolist()

    def exact(self) -> Self:
        return replace(self, retriever=None)

    def indexed(self) -> Recommender:
        """This model, with a new retriever if its catalogue is large enough to gain by one."""
        if self.card.n_items < LEAST_ITEMS or not isinstance(self.policy, Retrievable):
            return self
        users = self.everyone()
        users = users.sample(min(CHECKED_USERS, len(users)), seed=self.card.seed)
        histories = self.users.of_tables(users)[1]
        retriever = fit_retriever(self.policy, self.selector(), self.as_seen(histories), histories)
        return replace(self, retriever=retriever)

    def retire(self, items: Ids) -> Recommender:
        """This model, but never showing `items`. They still count in users' histories."""
        ids = self._known_items(items, "retired").rename(self.retired.name)
        return replace(self, retired=pl.concat([self.retired, ids]).unique().sort())

    def recommend(
        self,
        users: Ids | None = None,
        *,
        history: Source | None = None,
        k: int = 10,
        allow: Ids | None = None,
        candidates: Source | CandidateTable | None = None,
        attributes: Source | Mapping[str, Any] | None = None,
        context: Values | None = None,
        **rules: Any,
    ) -> pl.DataFrame:
        """The best `k` items for each user, as `user, rank, item, score`.

        With neither `users` nor `history`, for all the users of `candidates`, or else all that the
        model stores. `history` holds recent events, which follow the stored ones. `allow` limits
        everyone's items, and `candidates` each user's or slate's. `attributes` are a table, or the
        values for these users, and `context` is the request's. `rules` are those of `LIST_RULES`.
        """
        allow = None if allow is None else self._known_items(allow, "allowed")
        log, lists = None if history is None else self.read(history), None
        if candidates is None:
            ids, histories = self.users.of_tables(users, log, attributes, context)
            owners = ids.to_frame("user")
        else:
            table = read_candidates(candidates, self.card.origin.columns)
            owners, histories = self._listed(table, users, log, attributes, context)
            lists = CandidateLists.of(table, self.events.items, self.card.n_items)
        fitted.check_k(k, len(owners), self.card.n_items)
        selector = self.selector(candidate_lists=lists, allow=allow, **rules)
        return self._list_frame(owners, self._lists(owners["user"], histories, selector, k))

    def explain(
        self,
        user: str | int | None = None,
        *,
        history: Source | None = None,
        item: str | int | None = None,
        attributes: Source | Mapping[str, Any] | None = None,
        context: Values | None = None,
    ) -> Explanation:
        """Why this user gets `item`, or their top pick. `item` is an id or a title."""
        log = None if history is None else self.read(history)
        ids, histories = self.users.of_tables(user, log, attributes, context)
        return self._explain(fitted.only(ids), histories, item)

    def prepare_to_serve(self) -> None:
        if prepare := getattr(self.policy, "prepare_to_serve", None):
            prepare()

    def stored_lists(self, users: pl.Series, k: int) -> Lists:
        return self._lists(*self.users.of_tables(users), self.selector(), k)

    def answer(self, request: Request, selector: Selector, k: int) -> Lists:
        return self._lists([request.user or ANONYMOUS], self.users.of_request(request), selector, k)

    def explain_answer(self, request: Request, item: str | None) -> Explanation:
        return self._explain(request.user or ANONYMOUS, self.users.of_request(request), item)

    def selector(
        self, seed: int | None = None, candidate_lists: CandidateLists | None = None, **rules: Any
    ) -> Selector:
        return Selector(
            self.card.n_items,
            self.card.rules.repeats,
            self._rules(rules) + self._retirement,
            getattr(self.policy, "sampled", False),
            self.card.seed if seed is None else seed,
            candidate_lists,
        )

    def stored(self, users: pl.Series) -> Histories:
        """These distinct users' stored histories. An unknown user's is empty."""
        return self.users.histories(IdMap(users)).with_open(True)

    def as_seen(self, histories: Histories) -> Histories:
        """Histories as the policy may be given them: known items, in episodes like its own."""
        known = histories.known(self.card.n_items)
        return known.with_open(True) if self.card.rules.episode == "user" else known

    @cached_property
    def _retirement(self) -> tuple[Bar, ...]:
        return (Bar(self.retired, self.item_table),) if len(self.retired) else ()

    def _lists(self, ids: Iterable[str], histories: Histories, selector: Selector, k: int) -> Lists:
        seen, keys = self.as_seen(histories), _decision_keys(ids, histories)
        if self.retriever:
            return Lists.joined(self.retriever.next_lists(selector, seen, histories, k, keys))
        return Lists.joined(selector.next_lists(self.policy, seen, histories, k, keys))

    def _explain(self, user: str, histories: Histories, item: str | int | None) -> Explanation:
        index, selector = None if item is None else self._index_of(str(item)), self.selector()
        seen, key = self.as_seen(histories), _decision_keys([user], histories)
        choices = selector.choices(histories)
        return explain_pick(self.policy, self.domain, user, seen, index, selector, choices, key)

    def _listed(
        self, table: CandidateTable, users: Ids | None, history: Log | None, *about: Any
    ) -> tuple[pl.DataFrame, Histories]:
        """The lists of the users in question, and each one's user's history."""
        if "user" not in table.lists:
            raise LongplayError(
                f"{table.name} does not say whose each slate is. Add a user column."
            )
        everyone = users is None and history is None
        users = table.lists["user"] if everyone else users
        ids, histories = self.users.of_tables(users, history, *about)
        rows = IdMap(ids).indices(table.lists["user"])
        described = histories.context is not None and histories.context.any()
        if (rows < 0).all() or (everyone and not histories.lengths.any() and not described):
            raise table.unmatched((self.events.users.ids if everyone else ids)[0], "user")
        if without := len(ids) - len(np.unique(rows[rows >= 0])):
            logger.warning(f"{without:,} users have no candidates, and get no list.")
        lists = np.flatnonzero(rows >= 0)
        return table.lists[lists], replace(histories[rows[lists]], list_id=lists)


def _decision_keys(ids: Iterable[str], histories: Histories) -> np.ndarray:
    hashes = np.array([zlib.crc32(user.encode()) for user in ids], np.int64)
    return (hashes << 20) + histories.lengths
