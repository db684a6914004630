"""A fitted next-item model."""

import logging
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.candidates import CandidateTable, read_candidates
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.explanations.results import Explanation
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fit import Fit, FitOptions, Fitted
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import FEW_ROWS, Domain, Policy, Saved, ScoresAlong, batches
from longplay.mdp.trajectories import histories_of
from longplay.model import fitted
from longplay.model.card import Card, Origin
from longplay.model.explanations import explain_pick
from longplay.model.fitted import FittedModel, Ids
from longplay.model.recipes import Recipe
from longplay.model.requests import Request, Values
from longplay.model.titles import item_titled
from longplay.selection.selector import Selector
from longplay.storage.model_file import (
    Arrays,
    nested,
    pack_frame,
    pack_text,
    section,
    unpack_frame,
    unpack_text,
)

logger = logging.getLogger("longplay")

_STARTED_TOGETHER = 1024  # by a network, whose states are small however many items there are


@dataclass(repr=False)
class Recommender(FittedModel):
    """A policy, with the id maps and the histories that it needs to serve users by their ids."""

    card: Card
    policy: Policy
    events: Events
    domain: Domain
    #: The raw attributes that the policy reads, also of users with no event.
    attributes: pl.DataFrame | None = None
    #: The ids of items that are never to be shown again.
    retired: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))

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
        return cls(card, policy, replace(dataset.events, list_ids=None), domain, dataset.attributes)

    @classmethod
    def restore(cls, recipe: Recipe, card: Card, arrays: Arrays, device: str) -> Recommender:
        events = Events.from_arrays(section("events", arrays))
        info = ItemInfo.from_arrays(section("items", arrays))
        domain = Domain.of(events, card.n_items, card.n_users, card.rules, info)
        policy = recipe.build(domain, card.seed, device)
        if isinstance(policy, Saved):
            policy.load_arrays(section("policy", arrays))
        attributes = unpack_frame(held) if (held := section("attributes", arrays)) else None
        return cls(card, policy, events, domain, attributes, unpack_text(arrays["retired"]))

    def to_arrays(self) -> Arrays:
        weights = self.policy.to_arrays() if isinstance(self.policy, Saved) else {}
        stored = nested("events", self.events.to_arrays()) | nested(
            "items", self.domain.items.to_arrays()
        )
        if self.attributes is not None:
            stored |= nested("attributes", pack_frame(self.attributes))
        return nested("policy", weights) | stored | {"retired": pack_text(self.retired)}

    @property
    def titles(self) -> pl.DataFrame:
        ids, titles = self.domain.item_ids, self.domain.items.titles
        return pl.DataFrame({"item": ids[: len(titles)], "title": titles}).drop_nulls()

    def retire(self, items: Ids) -> Recommender:
        """This model, but never showing `items`. They still count in users' histories."""
        ids = self.events.items.ids.gather(
            fitted.known_items(items, self.events.items, self.card.n_items, "retired")
        )
        return replace(
            self, retired=pl.concat([self.retired, ids.rename(self.retired.name)]).unique().sort()
        )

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
    ) -> pl.DataFrame:
        """The best `k` items for each user, as `user, rank, item, score`.

        With neither `users` nor `history`, for all the users of `candidates`, or else all that the
        model stores. `history` holds recent events, which follow the stored ones. `allow` limits
        everyone's items, and `candidates` each user's or slate's. `attributes` are a table, or the
        values for these users, and `context` is the request's.
        """
        request, n_items = Request(users, history, attributes, context), self.card.n_items
        if candidates is not None:
            table = read_candidates(candidates, self.card.origin.columns)
            owners, histories = self._listed(request, table)
            selector = self.selector(
                allow, candidate_lists=CandidateLists.of(table, self.events.items, n_items)
            )
        else:
            ids, histories = request.resolve(self)
            owners, selector = ids.to_frame("user"), self.selector()
            if allow is not None:  # one list of candidates for all
                items = fitted.known_items(allow, self.events.items, n_items)
                selector = replace(
                    selector, candidate_lists=CandidateLists(np.array([0, len(items)]), items)
                )
                histories = replace(histories, list_id=np.zeros(len(ids), int))
        fitted.check_k(k, len(owners), n_items)
        keys = _decision_keys(owners["user"], histories)
        return fitted.list_frame(
            owners, self.events.items, self._lists(histories, selector, k, keys)
        )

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
        ids, histories = Request(user, history, attributes, context).resolve(self)
        index = None if item is None else self._index_of(str(item))
        selector, key = self.selector(), _decision_keys(ids, histories)
        return explain_pick(
            self.policy,
            self.domain,
            fitted.only(ids),
            self.as_seen(histories),
            index,
            selector,
            selector.choices(histories),
            key,
        )

    def selector(
        self,
        allow: Ids | None = None,
        seed: int | None = None,
        candidate_lists: CandidateLists | None = None,
    ) -> Selector:
        card = self.card
        allowed = fitted.allowed_mask(allow, self.events.items, card.n_items)
        if len(self.retired):
            allowed = self._in_service if allowed is None else allowed & self._in_service
        seed = card.seed if seed is None else seed
        return Selector.of(
            self.policy, card.n_items, card.rules.repeats, allowed, seed, candidate_lists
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

    @cached_property
    def _in_service(self) -> np.ndarray:
        return ~self.domain.item_ids.is_in(self.retired.implode()).to_numpy()

    def _index_of(self, item: str) -> int:
        index = int(self.events.items.indices([item])[0])
        if 0 <= index < self.card.n_items:
            return index
        if titled := item_titled(item, self.titles):
            return self._index_of(titled)
        raise LongplayError(f"The model does not know the item {item!r}, as an id or as a title.")

    def _listed(self, request: Request, table: CandidateTable) -> tuple[pl.DataFrame, Histories]:
        """The lists of the users in question, and each one's user's history."""
        if "user" not in table.lists:
            raise LongplayError(
                f"{table.name} does not say whose each slate is. Add a user column."
            )
        everyone = request.users is None and request.history is None
        ids, histories = replace(
            request, users=table.lists["user"] if everyone else request.users
        ).resolve(self)
        rows = IdMap(ids).indices(table.lists["user"])
        described = histories.context is not None and histories.context.any()
        if (rows < 0).all() or (everyone and not histories.lengths.any() and not described):
            raise table.unmatched((self.events.users.ids if everyone else ids)[0], "user")
        if without := len(ids) - len(np.unique(rows[rows >= 0])):
            logger.warning(f"{without:,} users have no candidates, and get no list.")
        lists = np.flatnonzero(rows >= 0)
        return table.lists[lists], replace(histories[rows[lists]], list_id=lists)

    def _lists(
        self, histories: Histories, selector: Selector, k: int, keys: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        width, lists = selector.width(self.policy), []
        together = 1 if isinstance(self.policy, ScoresAlong) else width
        for rows in batches(len(histories), together, _STARTED_TOGETHER):
            group = histories[rows]
            state = self.policy.start(self.as_seen(group))
            for batch in batches(len(group), width, least=FEW_ROWS):
                whole = batch.stop - batch.start == len(group)
                choices = selector.choices(group if whole else group[batch])
                own = state if whole else state[np.arange(batch.start, batch.stop)]
                scores = choices.scores(self.policy, own)
                columns = selector.top(scores, choices, k, keys[rows][batch])
                lists.append((choices.at(columns), np.take_along_axis(scores, columns, 1)))
        return lists


def _decision_keys(ids: pl.Series, histories: Histories) -> np.ndarray:
    return (
        np.array([zlib.crc32(user.encode()) for user in ids], np.int64) << 20
    ) + histories.lengths
