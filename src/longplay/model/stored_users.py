"""What a model stores of its users, and their histories once a request has added to that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.attributes import read_attributes
from longplay.datasets.columns.cells import text_of
from longplay.datasets.columns.roles import fold, parse_pairs
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap, Ids, id_series
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger, unknown
from longplay.mdp.context import coded
from longplay.mdp.events import Events
from longplay.mdp.histories import Histories
from longplay.mdp.trajectories import histories_of
from longplay.model import fitted
from longplay.model.card import Card
from longplay.model.event_merge import NEW, append_history, matches
from longplay.model.live_events import corrected, encode_live, goes_on
from longplay.model.requests import ANONYMOUS, Request

#: One value for each of some columns, as a mapping or as `a=b,c=d`.
Values = Mapping[str, Any] | str


@dataclass(frozen=True)
class StoredUsers:
    card: Card
    events: Events
    attributes: pl.DataFrame | None

    def histories(self, users: IdMap, new: Events | None = None, shared: bool = True) -> Histories:
        """Their stored events, and then any `new` ones. Ids that are not `shared` are strangers'."""
        return self._followed_by(*self._stored(users, shared), new)

    def _stored(self, users: IdMap, shared: bool) -> tuple[Events, np.ndarray]:
        """Their events, and the policy's index for each of them."""
        index = self.events.users.indices(users.ids) if shared else np.full(len(users), -1)
        return self.events.of_users(users, index), np.where(index < self.card.n_users, index, -1)

    def _followed_by(self, events: Events, known: np.ndarray, new: Events | None) -> Histories:
        rules = self.card.rules
        if new is None:
            return histories_of(events, rules.episode, known).with_open(rules.repeats == "never")
        if events.own is None and new.own is not None:
            events = replace(events, own=np.full(len(events), not rules.recommended))
        return histories_of(append_history(events, new), rules.episode, known)

    def of_request(self, request: Request) -> Histories:
        """One row, made in integers."""
        user, rules = IdMap([request.user or ANONYMOUS]), self.card.rules
        new = request.encode(user, self.events.items, rules.feedback)
        if new is None and request.history and (log := request.after((), 0).log()):
            new = self._encoded(self._completed(log, user.ids))
        stored, known = self._stored(user, shared=request.user is not None)
        if request.live:
            new = encode_live(request, stored, new, rules)
            stored = corrected(stored, new)
        histories = self._followed_by(stored, known, new)
        if request.live and not request.history and rules.repeats != "never":
            histories = histories.with_open(goes_on(request))
        stated = self._stated(request.attributes, request.context)
        if not rules.context_features:
            return histories
        described, codes = self._attribute_codes
        codes = codes[described.indices([request.user])]
        for n, feature in enumerate(rules.context_features):
            if (text := stated.get(feature.column)) is not None:
                codes[:, n] = feature.code(text)
        return replace(histories, context=codes)

    def readable(self, request: Request) -> Request:
        """Without the attributes and context that this model does not read."""
        names = {fold(feature.name) for feature in self.card.rules.context_features}
        given = request.attributes | request.context
        kept = {name: value for name, value in given.items() if fold(name) in names}
        return request.model_copy(update={"attributes": {}, "context": kept})

    def of_tables(
        self,
        users: Ids | None = None,
        history: Log | None = None,
        attributes: Source | Mapping[str, Any] | None = None,
        context: Values | None = None,
    ) -> tuple[pl.Series, Histories]:
        """The ids of `users`, or of those in `history`, or else of everyone; and a row for each."""
        table = None
        if attributes is not None and not isinstance(attributes, Mapping):
            table, attributes = self._read_attributes(attributes), None
        if history:
            log = self._completed(history, users)
            named = history.has("user") or history.has("episode")
            new, shared = self._encoded(log), users is not None or (named and self.shared_with(log))
            if strange := (new.item >= self.card.n_items).sum():
                logger.warning(
                    f"{strange:,} events of the history have items unknown to the model."
                )
            histories = self.histories(new.users, new, shared)
            last = pl.selectors.starts_with("context:").last()
            rows = log.events.group_by("user", maintain_order=True).agg(last)
        else:
            users = ANONYMOUS if users is None and history is not None else users
            ids = self.everyone(table) if users is None else id_series(users)
            rows, histories = ids.to_frame("user"), self.histories(IdMap(ids))
            cold = rows.filter(histories.lengths == 0)
            for described in (self.attributes, table) if len(cold) else ():
                cold = cold if described is None else cold.join(described, "user", "anti")
            fitted.note_unknown_users(cold["user"])
        if table is not None:
            rows = rows.join(table, "user", "left", maintain_order="left")
        stated = self._stated(attributes or {}, parse_pairs(context, "--context"))
        rows = rows.with_columns(**{name: pl.lit(stated[name], pl.String) for name in stated})
        if features := self.card.rules.context_features:
            histories = replace(histories, context=coded(features, rows, self.attributes))
        return rows["user"], histories

    def everyone(self, given: pl.DataFrame | None = None) -> pl.Series:
        users = self.events.users
        for table in (self.attributes, given):
            users = users if table is None else users.extended(table["user"])
        return users.ids

    def shared_with(self, log: Log) -> bool:
        """Session ids and row numbers are not users' ids, however alike they look."""
        return log.user_is == self.card.origin.user_is != "row"

    def hold(self, log: Log) -> np.ndarray:
        """Which of the log's events are stored already."""
        return self.rows_of(log) >= 0

    def rows_of(self, log: Log) -> np.ndarray:
        """Each of the log's events' row among the stored ones, or -1."""
        stored = self.events
        if log.traffic and stored.time is None:  # a model that has learned from traffic has times
            return np.full(len(log), -1)
        keys = [(stored.item, stored.items.indices(log.events["item"]))]
        if stored.time is not None and log.has("time"):
            keys.append((stored.time, log.events["time"].to_numpy()))
        if self.shared_with(log):
            keys.append((stored.user, stored.users.indices(log.events["user"])))
        return matches(*keys) if len(keys) > 1 else np.full(len(log), -1)

    def _completed(self, history: Log, users: Ids | None) -> Log:
        usual = pl.lit(self.card.rules.feedback.usual)
        if history.has("slate") and history.has("feedback"):  # no answer in a slate is no click
            usual = usual * pl.col("slate").is_null()
        return fitted.completed_history(history, users, usual)

    def _encoded(self, log: Log) -> Events:
        frame = log.events.drop("goal", strict=False)
        return Events.encode(frame, np.full(len(log), NEW, np.uint8), self.events.items)

    @cached_property
    def _attribute_codes(self) -> tuple[IdMap, np.ndarray]:
        """Those who have attributes, and their codes. A last row of zeros is for everyone else."""
        users = IdMap(() if self.attributes is None else self.attributes["user"])
        codes = coded(self.card.rules.context_features, users.ids.to_frame("user"), self.attributes)
        return users, np.pad(codes, ((0, 1), (0, 0)))

    def _read_attributes(self, source: Source) -> pl.DataFrame:
        """The columns that the model reads, by its own names."""
        table = read_attributes(source, self.card.origin.columns.get("user"))
        names = {fold(f.column): f.column for f in self.card.rules.context_features if f.of_user}
        if not (kept := {c: names[fold(c)] for c in table.columns if fold(c) in names}):
            raise self._unread("attribute", table.columns[1].partition(":")[2])
        return table.select("user", *kept).rename(kept)

    def _stated(
        self, attributes: Mapping[str, Any], context: Mapping[str, Any]
    ) -> dict[str, str | None]:
        """The values as text, by their features' columns."""
        features, stated = self.card.rules.context_features, {}
        for kind, values in (("attribute", attributes), ("context", context)):
            for name, value in values.items():
                column = next((f.column for f in features if fold(f.name) == fold(name)), None)
                if column is None:
                    raise self._unread(kind, name)
                stated[column] = value if isinstance(value, str) else text_of(value)
        return stated

    def _unread(self, kind: str, name: str) -> LongplayError:
        if features := self.card.rules.context_features:
            return unknown(kind, name, [feature.name for feature in features])
        return LongplayError(f"This model reads no {kind}. Train one with --users or --context.")
